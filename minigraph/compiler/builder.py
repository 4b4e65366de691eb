"""Makes a program's nodes, each as cheaply as it can be had.

Before a node is added it is looked up among those made already, expanded if its primitive is
defined by others, offered to `simplify`, and computed on the spot if its inputs are constants.
So there is no separate optimising pass, and compiling stays linear in the size of the graph.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from .. import primitives as p
from ..dtypes import Array, DType, as_dtype
from .program import Node, Rows
from .simplify import simplified

# A larger constant is computed in each run, so that cached plans hold little memory.
_LARGEST_FOLDED = 2**14
_COMMUTATIVE = (p.MULTIPLY, p.AND, p.OR, p.EQUAL, p.NOT_EQUAL)
_dtype = lru_cache(as_dtype)


class Builder:
    def __init__(self) -> None:
        # The tensor being translated, which errors will point to.
        self.origin: Any = None
        self._made: dict[Any, Node] = {}

    def source(
        self, primitive: p.Primitive, shape: tuple[int, ...], dtype: DType, value: Any = None
    ) -> Node:
        node = Node(self, primitive, (), {}, shape, _dtype(dtype))
        node.value = value
        return node

    def constant(self, value: Array) -> Node:
        key = (value.dtype, value.shape, value.tobytes()) if value.size == 1 else id(value)
        if key not in self._made:
            self._made[key] = self.source(p.CONSTANT, value.shape, value.dtype, value)
        return self._made[key]

    def apply(self, primitive: p.Primitive, *operands: Any, **attrs: Any) -> Node:
        letters = primitive.takes.ljust(len(operands), primitive.takes[-1])
        typed = [x for x, kind in zip(operands, letters) if isinstance(x, Node) and kind in "fna"]
        shared = typed[0].dtype if typed else None
        inputs = tuple(
            x if isinstance(x, Node) else self.constant(np.array(x, shared)) for x in operands
        )
        key = (primitive, frozenset(inputs) if primitive in _COMMUTATIVE else inputs, repr(attrs))
        if key not in self._made:
            dtype = attrs.get("dtype", shared) if primitive.gives is None else primitive.gives
            self._made[key] = self._new(primitive, inputs, attrs, _dtype(dtype))
        return self._made[key]

    def _new(
        self, primitive: p.Primitive, inputs: tuple[Node, ...], attrs: dict[str, Any], dtype: DType
    ) -> Node:
        shape: Any = primitive.shape(*[x.shape for x in inputs], **attrs)
        if callable(primitive.value):
            expanded: Node = primitive.value(*inputs, **attrs)
            return expanded
        if primitive is p.RESHAPE:
            shape = _with_rows_marked(shape, attrs["shape"], inputs[0])
            attrs = {"shape": shape}
        node = Node(self, primitive, inputs, attrs, shape, dtype)
        return simplified(node) or self._folded(node) or node

    def _folded(self, node: Node) -> Node | None:
        foldable = node.primitive is not p.BROADCAST and node.size <= _LARGEST_FOLDED
        if not foldable or node.primitive.requires:
            return None
        if any(x.primitive is not p.CONSTANT for x in node.inputs):
            return None
        value = p.evaluate(node, [x.value for x in node.inputs])
        follows_rows = any(x.follows_rows for x in node.inputs) or _counts_rows(node)
        if not follows_rows:
            return self.constant(value)
        folded = self.source(p.CONSTANT, node.shape, node.dtype, value)
        folded.follows_rows = True
        return folded


def _with_rows_marked(shape: tuple[int, ...], asked: tuple[int, ...], x: Node) -> tuple[int, ...]:
    """A size asked for as -1 comes back as a plain int, even when it is the batch size."""
    rows = [size for size in x.shape if isinstance(size, Rows)]
    return tuple(Rows(n) if m == -1 and n in rows else n for n, m in zip(shape, asked))


def _counts_rows(node: Node) -> bool:
    return any(isinstance(size, Rows) for size in node.attrs.get("shape", ()))
