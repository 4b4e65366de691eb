"""`x[...]`: NumPy's indexing, as slices and gathers."""

import operator
from typing import Any

import numpy as np

from .. import primitives as p
from ..core.graph import Graph, Tensor
from ..support import dtypes
from ..support.errors import DTypeError, ShapeError, UnsupportedError, user_line


def indexed(x: Any, key: Any) -> Tensor:
    """NumPy's indexing, with ints, slices, `None`, `...` and at most one array of indices."""
    items = [_index_item(x.graph, item) for item in (key if type(key) is tuple else [key])]
    picks = [(at, item) for at, item in enumerate(items) if isinstance(item, Tensor)]
    if items.count(...) > 1 or sum(item.dims != () for _, item in picks) > 1:
        raise UnsupportedError(f"Index with one `...` and one array at most.{x.built_at}")
    points = [at for at, item in enumerate(items) if isinstance(item, int | Tensor)]
    if any(item.dims != () for _, item in picks) and points[-1] - points[0] >= len(points):
        # NumPy would move the array's axes to the front, which few people expect.
        raise UnsupportedError(
            f"Index in two steps, as x[0][:, indices] for x[0, :, indices].{x.built_at}"
        )
    basic = tuple(slice(None) if isinstance(item, Tensor) else item for item in items)
    result: Tensor = x.apply(p.INDEX, key=basic)
    # Each pick leaves the axes of the picks still to come where they were.
    after_ellipsis = [pick for pick in picks if ... in items[: pick[0]]]
    for at, indices in after_ellipsis + [z for z in picks[::-1] if z not in after_ellipsis]:
        if ... in items[:at]:
            axis = -sum(not isinstance(item, int) for item in items[at:])
        else:
            axis = sum(not isinstance(item, int) for item in items[:at])
        wrapped = (indices < 0).apply(
            p.WHERE, indices + result.count((axis,), indices.dtype), indices
        )
        result = result.apply(p.GATHER, wrapped, axis=axis)
    return result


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
    indices = item if isinstance(item, Tensor) else graph.convert(item)
    if indices.dtype.kind not in "iu":
        raise DTypeError(
            f"Indices must be integers, not {indices.dtype}. To select by a condition, use where()."
            f"\n  built at {user_line()}"
        )
    return indices.apply(p.CAST, dtype=dtypes.int64)
