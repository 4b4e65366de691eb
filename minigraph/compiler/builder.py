"""Makes a program's nodes, each as cheaply as it can be had.

Before a node is added it is looked up among those made already, offered to `simplify`, and computed
on the spot if its inputs are constants. So there is no separate optimising pass, and compiling
stays linear in the size of the graph.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from .. import primitives as p
from ..core.interpreter import Run
from ..support.dtypes import IEEE_ARITHMETIC, Array, DType, as_dtype
from ..support.errors import FAILURES
from ..support.operands import letters_for
from .program import SIZE, Node
from .simplify import simplified
from .sizes import Extent, NumberNeeded, Size
from .traits import traits

# A larger constant is computed in each run, so that cached plans hold little memory.
_LARGEST_FOLDED = 2**14
_COMMUTATIVE = (p.MULTIPLY, p.AND, p.OR, p.EQUAL, p.NOT_EQUAL)
# These work on object arrays of named sizes, so that a size computed from others keeps a formula.
_ON_SIZES = (p.ADD, p.SUBTRACT, p.MULTIPLY, p.NEGATIVE, p.MAXIMUM, p.MINIMUM, p.FLOOR_DIVIDE)
_ON_SIZES_TOO = (p.RESHAPE, p.INDEX, p.CONCAT, p.PRODUCT)
_dtype = lru_cache(as_dtype)


class Builder:
    def __init__(self) -> None:
        self.origin: Any = None
        """The tensor being translated."""
        self.checks: list[Node] = []
        self._made: dict[Any, Node] = {}

    def close(self) -> None:
        """Nodes refer to their builder. In a cycle, they would hold on to variables' arrays."""
        self._made, self.checks = {}, []

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Later nodes will not reuse those made here, which belong to a body that may never run."""
        count = len(self._made)
        yield
        while len(self._made) > count:
            self._made.popitem()

    def source(
        self, primitive: p.Primitive, shape: tuple[Extent, ...], dtype: DType, value: Any = None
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
        if not isinstance(size, Size):
            return self.constant(IEEE_ARITHMETIC.copy().run(np.array(size).astype, dtype))
        node = self.apply(SIZE, size=size, dtype=dtype)
        node.known = np.array(size, object) if dtype.kind == "i" else None
        return node

    def check(self, primitive: p.Primitive, *inputs: Node, **attrs: Any) -> None:
        if inputs[0].primitive is not p.CONSTANT or inputs[1:] or not inputs[0].value.all():
            count = len(self._made)
            node = self.apply(primitive, *inputs, **attrs)
            # A body must not take up a check from outside, as if that had a value to pass in.
            self.checks += [node] * (len(self._made) > count)

    def apply(self, primitive: p.Primitive, *operands: Any, **attrs: Any) -> Node:
        letters = letters_for(primitive.takes, operands)
        typed = [x for x, kind in zip(operands, letters) if isinstance(x, Node) and kind in "fna"]
        shared = typed[0].dtype if typed else None
        inputs = tuple(
            x if isinstance(x, Node) else self.constant(np.array(x, shared)) for x in operands
        )
        spelt = repr(attrs) if attrs else None
        key = (primitive, frozenset(inputs) if primitive in _COMMUTATIVE else inputs, spelt)
        if key not in self._made:
            dtype = attrs.get("dtype", shared) if primitive.gives is None else primitive.gives
            shape: Any = primitive.shape(*[x.shape for x in inputs], **attrs)
            node = Node(self, primitive, inputs, attrs, shape, _dtype(dtype))
            if not all(n >= 2 for n in shape if type(n) is Size):
                raise NumberNeeded
            self._made[key] = simplified(node) or self._folded(node) or self._sized(node) or node
        return self._made[key]

    def _folded(self, node: Node) -> Node | None:
        if any(x.primitive is not p.CONSTANT for x in node.inputs) or _has_names(node.attrs):
            return None
        if node.primitive is p.BROADCAST or traits(node).form == "check":
            return None
        if node.size > _LARGEST_FOLDED:
            return None
        values: Any = {x: x.value for x in node.inputs}
        try:
            value = IEEE_ARITHMETIC.copy().run(Run({}).compute, node, values)  # type: ignore[arg-type]
        except FAILURES:
            return None  # The run will raise it, unless it is in a branch that is not taken.
        return self.constant(np.array(value, order="C"))

    def _sized(self, node: Node) -> Node | None:
        """Notes the formula of integer arithmetic on named sizes. A scalar becomes that formula."""
        if all(x.known is None for x in node.inputs) or _has_names(node.attrs):
            return None
        if not all(x.known is not None or x.primitive is p.CONSTANT for x in node.inputs):
            return None
        values = [x.value.astype(object) if x.known is None else x.known for x in node.inputs]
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
        node.known = known
        return None if node.shape else self.size(known[()], node.dtype)


def _has_names(item: Any) -> bool:
    if isinstance(item, dict):
        item = tuple(item.values())
    elif isinstance(item, slice):
        item = (item.start, item.stop, item.step)
    return any(map(_has_names, item)) if type(item) is tuple else isinstance(item, Size)
