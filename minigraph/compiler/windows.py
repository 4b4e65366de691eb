"""Slices whose start is known only at run time, but whose length is fixed, such as `x[i : i + 32]`.

They become gathers, so that a new start needs no new plan. That assumes that the slice stays inside
the tensor. If one does not, it gets a plan for each size from then on.
"""

from collections.abc import Mapping
from typing import Any

from .. import primitives as p
from ..core.graph import Tensor
from ..support.attributes import map_attrs
from ..support.dtypes import int64
from .program import ASSUMED, Node
from .sizes import Extent


def moving_window(tensor: Tensor, nodes: Mapping[Tensor, Node]) -> Node | None:
    """The value of such a slice or of its gradient, or None if `tensor` is anything else."""
    if tensor.primitive not in (p.INDEX, p.PLACE):
        return None
    attrs = map_attrs(tensor.attrs, lambda x: _formula(nodes[x]), lambda x: nodes[x].shape)
    x = nodes[tensor.inputs[0]]
    shape = x.shape if tensor.primitive is p.INDEX else attrs["shape"]
    key, moves, sizes, axis = [], [], iter(shape), 0
    for item in p.spelt_out(attrs["key"], len(shape)):
        size = 1 if item is None else next(sizes)
        if isinstance(item, slice) and Node in map(type, (item.start, item.stop, item.step)):
            indices = _indices(item, size)
            if indices is None:
                return None
            moves.append((axis, indices, size))
            item = slice(None)
        key.append(item)
        axis += not isinstance(item, int)
    if not moves:
        return None
    if tensor.primitive is p.INDEX:
        x = x.apply(p.INDEX, key=tuple(key))
    for axis, indices, size in moves:
        first, last = indices.apply(p.INDEX, key=(0,)), indices.apply(p.INDEX, key=(-1,))
        inside = last.apply(p.LESS, x.builder.size(size, int64))
        x.builder.check(ASSUMED, first.apply(p.GREATER_EQUAL, 0).apply(p.AND, inside))
        if tensor.primitive is p.INDEX:
            x = x.apply(p.GATHER, indices, axis=axis)
        else:
            x = x.apply(p.SCATTER, indices, axis=axis, size=size)
    return x if tensor.primitive is p.INDEX else x.apply(p.PLACE, key=tuple(key), shape=shape)


def _formula(node: Node) -> Any:
    value = node.before_the_run
    return node if value is None or node.shape or node.dtype.kind not in "iu" else value.item()


def _indices(item: slice, size: Extent) -> Node | None:
    if not (
        isinstance(item.start, Node) and isinstance(item.stop, Node) and item.step in (None, 1)
    ):
        return None
    (base, start), (other, stop) = _base_and_offset(item.start), _base_and_offset(item.stop)
    if base is not other or base.shape or base.dtype.kind not in "iu" or stop - start < 1:
        return None
    steps: Node = base.builder.apply(p.RANGE, size=stop - start, dtype=int64)
    return steps + item.start.cast(int64)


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
