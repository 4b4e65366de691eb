"""`x[...]`: NumPy's indexing, as slices and gathers."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import primitives as p
from ..core.graph import Graph, Tensor
from ..support import dtypes
from ..support.errors import DTypeError, ShapeError, UnsupportedError, user_line
from .arrays import concat, reshape, shape
from .math import cast, where
from .sizes import known_rank


def indexed(x: Any, key: Any) -> Tensor:
    """NumPy's indexing, with ints, slices, `None`, `...` and arrays of indices, or by one mask."""
    items = [_index_item(x.graph, item) for item in (key if type(key) is tuple else [key])]
    picks = [(at, item) for at, item in enumerate(items) if isinstance(item, Tensor)]
    if any(item.dtype.kind == "b" for _, item in picks):
        if len(items) > 1:
            raise UnsupportedError(f"A mask stands alone. Use boolean_mask(axis=).{x.built_at}")
        return masked(x, items[0], 0)
    if items.count(...) > 1:
        raise UnsupportedError(f"Index with one `...` at most.{x.built_at}")
    points = [at for at, item in enumerate(items) if isinstance(item, int | Tensor)]
    arrays = any(item.dims != () for _, item in picks)
    if arrays and points[-1] - points[0] >= len(points):
        # NumPy would move the array's axes to the front, which few people expect.
        raise UnsupportedError(
            f"Index in two steps, as x[0][:, indices] for x[0, :, indices].{x.built_at}"
        )
    basic = tuple(slice(None) if isinstance(item, Tensor) else item for item in items)
    result: Tensor = x.apply(p.INDEX, key=basic)

    def axis_of(at: int) -> int:
        if ... in items[:at]:
            return -sum(not isinstance(item, int) for item in items[at:])
        return sum(not isinstance(item, int) for item in items[:at])

    if arrays:
        return at_points(result, axis_of(picks[0][0]), [item for _, item in picks], from_end=True)
    # Each pick leaves the axes of the picks still to come where they were.
    after_ellipsis = [pick for pick in picks if ... in items[: pick[0]]]
    for at, index in after_ellipsis + [z for z in picks[::-1] if z not in after_ellipsis]:
        result = at_points(result, axis_of(at), [index], from_end=True)
    return result


def at_points(x: Tensor, axis: int, coordinates: Sequence[Tensor], from_end: bool) -> Tensor:
    """What lies at these coordinates of the axes from `axis` on. They broadcast together.

    `from_end` lets a negative coordinate count from the end.
    """
    flat = None
    for each, at in enumerate(coordinates, axis):
        at, size = _long(at), x.size_along(each)
        at = (at < 0).apply(p.WHERE, at + size, at) if from_end else at
        if len(coordinates) > 1:
            problem = f"An index is out of range for axis {each}."
            at = at.apply(p.REQUIRE, (at >= 0) & (at < size), problem=problem)
        flat = at if flat is None else flat * size + at
    joined = axis if axis >= 0 else axis + len(coordinates) - 1
    return _joined(x, axis, len(coordinates)).apply(p.GATHER, flat, axis=joined)


def masked(x: Tensor, mask: Tensor, axis: int) -> Tensor:
    """What lies where `mask`, which covers the axes from `axis` on, is true."""
    rank = known_rank(mask, "boolean_mask")
    if not rank:
        raise ShapeError(f"A mask cannot be a scalar.{mask.built_at}")
    sizes = tuple(x.size_along(axis + at) for at in range(rank))
    hits = where(_joined(mask.apply(p.ENSURE_SHAPE, shape=sizes), 0, rank))
    return _joined(x, axis, rank).apply(p.GATHER, hits[:, 0], axis=axis)


def _joined(x: Tensor, axis: int, count: int) -> Tensor:
    """`x` with `count` of its axes made into one."""
    if count == 1:
        return x
    end = axis + count
    size = math.prod(map(x.size_along, range(axis, end)))
    if x.dims is None:
        old = shape(x, out_type=dtypes.int64)
        return reshape(x, concat([old[:axis], [size], old[end:] if end else old[:0]], 0))
    sizes = list(map(x.size_along, range(len(x.dims))))
    sizes[axis : end or None] = [size]
    return reshape(x, sizes)


def _long(indices: Tensor) -> Tensor:
    if indices.dtype.kind not in "iu":
        raise DTypeError(
            f"Indices must be integers, not {indices.dtype}. Use cast().\n  built at {user_line()}"
        )
    return cast(indices, dtypes.int64)


def _index_item(graph: Graph, item: Any) -> Any:
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        if item.step == 0:
            raise ShapeError(f"A slice cannot have step 0.\n  built at {user_line()}")
        return slice(
            *[x if x is None or isinstance(x, Tensor) else operator.index(x) for x in bounds]
        )
    if item is None or item is ...:
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    return item if isinstance(item, Tensor) else graph.convert(item)
