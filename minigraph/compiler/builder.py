"""Makes a program's nodes, each as cheaply as it can be had.

Before a node is added it is looked up among those made already, offered to `simplify`, and computed
on the spot if its inputs are constants. So there is no separate optimising pass, and compiling
stays linear in the size of the graph.
"""

import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Array, DType, Tensor
from ..core.dtypes import as_dtype
from ..core.errors import FAILURES
from ..core.interpreter import as_declared
from .program import SIZE, CannotPlan, Extents, Node
from .simplify import simplified
from .sizes import Extent, NumberNeeded, Polynomial

# A larger constant is computed in each run, so that cached plans hold little memory.
_LARGEST_FOLDED = 2**14
_COMMUTATIVE = (p.MULTIPLY, p.AND, p.OR, p.EQUAL, p.NOT_EQUAL)
# These work on object arrays of symbolic sizes, so that a size computed from others keeps a
# formula.
_ON_SIZES = (p.ADD, p.SUBTRACT, p.MULTIPLY, p.NEGATIVE, p.MAXIMUM, p.MINIMUM, p.FLOOR_DIVIDE)
_ON_SIZES_TOO = (p.RESHAPE, p.INDEX, p.CONCAT, p.PRODUCT)
_dtype = lru_cache(as_dtype)


class Builder:
    origin: Tensor = None  # type: ignore[assignment]
    """The tensor being translated."""

    def __init__(self) -> None:
        self.checks: list[Node] = []
        self._made: dict[Hashable, Node] = {}
        self._kept: list[Node] = []

    def close(self) -> None:
        """Nodes refer to their builder. In a cycle, they would hold on to variables' arrays."""
        self._made, self._kept, self.checks = {}, [], []
        vars(self).pop("origin", None)

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Later nodes will not reuse those made here, which belong to a body that may never run."""
        count = len(self._made)
        yield
        while len(self._made) > count:
            self._made.popitem()

    def source(
        self, primitive: p.Primitive, shape: Extents, dtype: DType, value: Any = None
    ) -> Node:
        node = Node(self, primitive, (), {}, shape, _dtype(dtype))
        node.value = value
        return node

    def constant(self, value: Array) -> Node:
        key = (value.dtype, value.shape, value.tobytes()) if value.size == 1 else id(value)
        if key not in self._made:
            self._made[key] = self.source(p.CONSTANT, value.shape, value.dtype, value)
        return self._made[key]

    def size(self, size: Extent, dtype: DType) -> Node:
        """A scalar whose value is `size`."""
        if not isinstance(size, Polynomial):
            return self.constant(np.array(size).astype(dtype))
        node = self.apply(SIZE, size=size, dtype=dtype)
        node.formula = np.array(size, object) if dtype.kind == "i" else None
        return node

    def check(self, primitive: p.Primitive, *inputs: Node, **attrs: Any) -> None:
        if inputs[0].primitive is not p.CONSTANT or inputs[1:] or not inputs[0].value.all():
            count = len(self._made)
            node = self.apply(primitive, *inputs, **attrs)
            # A body must not take up a check from outside, as if that had a value to pass in.
            if len(self._made) > count:
                self.checks.append(node)

    def apply(self, primitive: p.Primitive, *operands: Any, **attrs: Any) -> Node:
        letters = primitive.input_types.ljust(len(operands), primitive.input_types[-1])
        typed = [x for x, kind in zip(operands, letters) if isinstance(x, Node) and kind in "fna"]
        shared = typed[0].dtype if typed else None
        inputs = tuple(
            x if isinstance(x, Node) else self.constant(np.array(x, shared)) for x in operands
        )
        settings = as_key(tuple(attrs.items())) if attrs else None
        key = (primitive, frozenset(inputs) if primitive in _COMMUTATIVE else inputs, settings)
        if key not in self._made:
            dtype = primitive.output_dtype or attrs.get("dtype", shared)
            shape: Any = primitive.shape(*[x.shape for x in inputs], **attrs)
            node = Node(self, primitive, inputs, attrs, shape, _dtype(dtype))
            if not all(n >= 2 for n in shape if type(n) is Polynomial):
                raise NumberNeeded
            self._made[key] = simplified(node) or self._folded(node) or self._sized(node) or node
        return self._made[key]

    def several(
        self,
        primitive: p.Primitive,
        inputs: Sequence[Node],
        attrs: dict[str, Any],
        kinds: Iterable[tuple[Any, DType]],
    ) -> list[Node]:
        """The outputs of one op, given the shape and the dtype of each."""
        nodes = [
            Node(self, primitive, (*inputs,), attrs, shape, _dtype(dtype)) for shape, dtype in kinds
        ]
        if any(x is None for node in nodes for x in node.shape):
            raise CannotPlan
        references = list(map(weakref.ref, nodes))
        for node in nodes:
            node.sibling_references = references
        self._kept += nodes
        return nodes

    def _folded(self, node: Node) -> Node | None:
        if any(x.primitive is not p.CONSTANT for x in node.inputs) or _has_symbols(node.attrs):
            return None
        if node.primitive is p.BROADCAST or node.primitive.kind == "check":
            return None
        if node.size > _LARGEST_FOLDED:
            return None
        try:
            inputs = [x.value for x in node.inputs]
            value = as_declared(node.primitive.value(*inputs, **node.attrs), node.shape, node.dtype)
        except FAILURES:
            return None  # The run will raise it, unless it is in a branch that is not taken.
        return self.constant(np.array(value, order="C"))

    def _sized(self, node: Node) -> Node | None:
        """Notes the formula of integer arithmetic on symbolic sizes, and returns a scalar's."""
        if all(x.formula is None for x in node.inputs) or _has_symbols(node.attrs):
            return None
        if not all(x.formula is not None or x.primitive is p.CONSTANT for x in node.inputs):
            return None
        values = [x.value.astype(object) if x.formula is None else x.formula for x in node.inputs]
        if node.primitive is p.CAST and node.dtype.kind == "f" and not node.shape:
            return self.size(values[0].item(), node.dtype)
        if node.dtype.kind != "i" or node.primitive not in (p.CAST, *_ON_SIZES, *_ON_SIZES_TOO):
            return None
        try:
            cast = node.primitive is p.CAST
            known = np.array(
                values[0] if cast else node.primitive.value(*values, **node.attrs), "O"
            )
        except (NumberNeeded, ZeroDivisionError):
            return None
        limits = np.iinfo(node.dtype)
        moved = node.primitive in (p.RESHAPE, p.INDEX, p.CONCAT)
        if not moved and not all(limits.min <= size <= limits.max for size in known.flat):
            return None  # Integers wrap round, and a formula does not.
        node.formula = known
        return None if node.shape else self.size(known.item(), node.dtype)


def as_key(item: Any) -> Hashable:
    """Equal for two attributes only if they are. All but the plainest go by identity."""
    if type(item) in (tuple, slice):
        parts = item if type(item) is tuple else (item.start, item.stop, item.step)
        return type(item), *[as_key(x) for x in parts]
    if isinstance(item, int | str | Polynomial | np.dtype):
        return type(item), item  # type: ignore[return-value]
    return item.hex() if type(item) is float else id(item)


def _has_symbols(item: Any) -> bool:
    if isinstance(item, dict):
        item = tuple(item.values())
    elif isinstance(item, slice):
        item = (item.start, item.stop, item.step)
    return any(map(_has_symbols, item)) if type(item) is tuple else isinstance(item, Polynomial)
