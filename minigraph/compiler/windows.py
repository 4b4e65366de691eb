"""Slices whose start is known only at run time, but whose length is fixed, such as `x[i : i + 32]`.

They become gathers, so that a new start needs no new plan. That assumes that the slice stays inside
the tensor. A run in which one does not is planned again.
"""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

from .. import primitives as p
from ..core import Tensor
from ..core.dtypes import int64
from ..core.tensor import replaced
from .program import ASSUMED, Extents, Node
from .sizes import Extent


def moving_window(tensor: Tensor, nodes: Mapping[Tensor, Node]) -> Node | None:
    """The value of such a slice or of its gradient, or None if `tensor` is anything else."""
    if tensor.primitive not in (p.INDEX, p.PLACE):
        return None
    attrs = replaced(tensor.attrs, lambda x: _formula(nodes[x]), lambda x: nodes[x].shape)
    parts = [nodes[x] for x in tensor.inputs]
    shape = attrs.get("shape", parts[0].shape)
    windows = [_window(key, shape) for key in attrs.get("keys") or [attrs["key"]]]
    if not all(windows):
        return None
    terms = []
    for x, (axis, indices) in zip(parts, filter(None, windows)):
        first, last = indices.apply(p.INDEX, key=(0,)), indices.apply(p.INDEX, key=(-1,))
        inside = last.apply(p.LESS, x.builder.size(shape[axis], int64))
        x.builder.check(ASSUMED, first.apply(p.GREATER_EQUAL, 0).apply(p.AND, inside))
        if tensor.primitive is p.INDEX:
            return x.apply(p.GATHER, indices, axis=axis)
        terms.append(x.apply(p.SCATTER, indices, axis=axis, size=shape[axis]))
    return reduce(operator.add, terms)


def _window(key: p.Key, shape: Extents) -> tuple[int, Node] | None:
    """The axis and the indices of a key that cuts one axis alone, as `x[...]` makes them."""
    key, axes = p.full_key(key, len(shape)), p.cut_axes(key, shape)
    item = key[axes[0]] if len(axes) == 1 and len(key) == len(shape) else None
    indices = _indices(item) if isinstance(item, slice) else None
    return None if indices is None else (axes[0], indices)


def _formula(node: Node) -> Any:
    value = node.static_value
    return node if value is None or node.shape or node.dtype.kind not in "iu" else value.item()


def _indices(item: slice) -> Node | None:
    first, last = item.start, item.stop
    if not (isinstance(first, Node) and isinstance(last, Node) and item.step in (None, 1)):
        return None
    (base, start), (other, stop) = _base_and_offset(first), _base_and_offset(last)
    if base is not other or base.shape or base.dtype.kind not in "iu" or stop - start < 1:
        return None
    return base.builder.apply(p.RANGE, size=stop - start, dtype=int64) + first.cast(int64)


def _base_and_offset(node: Node) -> tuple[Node, Extent]:
    offset: Extent = 0
    while True:
        parts = [_formula(x) for x in node.inputs]
        unknown = [x for x in parts if isinstance(x, Node)]
        if node.dtype.itemsize < 4:  # A sum might wrap round, and still be inside the tensor.
            return node, offset
        if node.primitive is p.CAST and node.inputs[0].dtype.kind in "iu" and node.dtype == int64:
            node = node.inputs[0]
        elif node.primitive is p.ADD and len(unknown) == 1:
            node, offset = unknown[0], offset + next(x for x in parts if x is not unknown[0])
        elif node.primitive is p.SUBTRACT and unknown == [node.inputs[0]]:
            node, offset = unknown[0], offset - parts[1]
        else:
            return node, offset
