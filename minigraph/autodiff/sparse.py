"""The sparse kind of gradient: a few slices of a tensor, and zero everywhere else.

A lookup's gradient is one. It stays one through sums and scaling, and loops and branches hand it on
as its parts. So a loop adds up only the slices that it read, and an optimizer steps only those
rows. In the graph it is an ordinary dense tensor, which a run computes only if something needs it
whole.
"""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from .. import primitives as p
from ..core import Array, DType, Shape, Tensor, shapes
from ..core.dtypes import int64
from ..support.arguments import has_tensors
from .patterns import is_zero

# A branch not taken, or an iteration that never ran, leaves slices of zeros with the index -1.
WITHOUT_PADDING = replace(p.RELU, name="WithoutPadding")
_SAME = (p.ENSURE_SHAPE, p.FIT, p.IDENTITY, p.BROADCAST, p.ADD, p.OR)


class Slices(NamedTuple):
    values: Tensor
    indices: Tensor
    """A vector of int64, with an index for each slice of `values` along `axis`."""
    axis: int
    padded: bool = False


def as_slices(gradient: Tensor, like: Tensor) -> list[Slices] | None:
    """The terms of a sparse gradient or mask of the tensor `like`, or None if it is dense."""
    if not like.dims:
        return None
    terms: list[tuple[Tensor, list[Tensor]]] = []
    unvisited: list[tuple[Tensor, list[Tensor]]] = [(gradient, [])]
    while unvisited:
        node, scalings = unvisited.pop()
        parts = [x for x in node.inputs if x.dims != ()]
        if node.primitive is p.SCATTER or _is_moving_slice(node, like):
            terms.append((node, scalings))
        elif not parts or not all(shapes.compatible(x.dims, like.dims) for x in parts):
            return None
        elif node.primitive in _SAME and len(parts) == len(node.inputs):
            unvisited += [(x, scalings) for x in parts]
        elif len(parts) == 1 and _only_scales(node, parts[0]):
            unvisited.append((parts[0], [node, *scalings]))
        else:
            return None
    return [
        reduce(_scaled, scalings, x) for term, scalings in terms[::-1] for x in _parts(term, like)
    ]


def _is_moving_slice(node: Tensor, like: Tensor) -> bool:
    def moves(key: p.Key) -> bool:
        return len(p.cut_axes(key, like.dims or ())) == 1 and None not in key and has_tensors(key)

    return node.primitive is p.PLACE and all(map(moves, node.attrs["keys"]))


def _only_scales(node: Tensor, x: Tensor) -> bool:
    if node.primitive is p.WHERE:
        return x is node.inputs[1] and is_zero(node.inputs[2])
    linear = node.primitive in (p.MULTIPLY, p.NEGATIVE, p.CAST)
    return linear or (node.primitive is p.DIVIDE and x is node.inputs[0])


def _scaled(slices: Slices, node: Tensor) -> Slices:
    inputs = [x if x.dims == () else slices.values for x in node.inputs]
    return slices._replace(values=node.graph.apply(node.primitive, *inputs, **node.attrs))


def _parts(term: Tensor, like: Tensor) -> list[Slices]:
    dims = like.dims or ()
    if term.primitive is p.SCATTER:
        (values, indices), axis = term.inputs, term.attrs["axis"] % len(dims)
        padded = indices.primitive is WITHOUT_PADDING
        indices = indices.inputs[0] if padded else indices.apply(p.CAST, dtype=int64)
        indices = indices.apply(p.RESHAPE, shape=(-1,))
        values = values.apply(p.RESHAPE, shape=_shape(like, indices, axis))
        return [Slices(values, indices, axis, padded)]
    found = []
    for values, key in zip(term.inputs, term.attrs["keys"]):
        (axis,) = p.cut_axes(key, dims)
        every = like.graph.apply(p.RANGE, size=like.size_along(axis), dtype=int64)
        found.append(Slices(values, every[p.full_key(key, len(dims))[axis]], axis))
    return found


def _shape(like: Tensor, indices: Tensor, axis: int) -> p.Key:
    sizes = tuple(map(like.size_along, range(len(like.shape))))
    return p.with_size(sizes, axis, indices.size_along(0))


def handed_on(slices: Slices) -> tuple[Tensor, Tensor]:
    """The parts as results of a body. Those are padded with zeros, so the indices count from 1."""
    return slices.values, slices.indices + 1


def scattered(values: Tensor, counted_from_1: Tensor, axis: int, like: Tensor) -> Tensor:
    """The dense form of what `handed_on` gave, or of a stack of those along a new first axis."""
    if len(counted_from_1.shape) == 2:
        order = (*range(1, axis + 1), 0, *range(axis + 1, len(like.shape) + 1))
        values = values.apply(p.TRANSPOSE, perm=order).apply(p.MERGE_AXES, axis=axis, count=2)
    indices = counted_from_1.apply(p.RESHAPE, shape=(-1,)) - 1
    values = values.apply(p.FIT, shape=_shape(like, indices, axis))
    # With a row to spare, padding has somewhere to go even in an empty tensor.
    size = like.size_along(axis)
    room = size.apply(p.MAXIMUM, 1) if isinstance(size, Tensor) else max(size, 1)
    dense = values.apply(p.SCATTER, indices.apply(WITHOUT_PADDING), axis=axis, size=room)
    return dense if room is size or room == size else dense.apply(p.FIT, shape=like.sizes)


def _row_sums(*parts: Array, size: int) -> tuple[Array, Array]:
    values, rows = (np.concatenate(parts[at::2]) for at in (0, 1))
    first = p.first_places(rows)
    return p.scattered(values, first, 0, len(rows))[first], rows


def _row_sums_outputs(values: Tensor, *_: Tensor, size: int) -> list[tuple[Shape, DType]]:
    return [((None, *values.shape.as_list()[1:]), values.dtype), ((None,), int64)]


# From the values and indices of each term in turn, it lists the rows of a table of `size` rows that
# have a gradient: their gradients, and then their indices. A row may be listed several times, and
# then has its whole gradient each time.
ROW_SUMS = p.Primitive(
    "RowSums", _row_sums, None, kind="other", input_types="*", outputs=_row_sums_outputs
)
