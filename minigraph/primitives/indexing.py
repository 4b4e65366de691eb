"""`x[...]`: NumPy's indexing, as slices and gathers."""

import operator
from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from ..core import Tensor
from ..core.dtypes import int64
from ..core.errors import DTypeError, ShapeError, UnsupportedError
from ..core.rules import CAST, ENSURE_SHAPE, REQUIRE, SUM, WHERE
from ..support.arguments import has_tensors
from .movement import ARGWHERE, GATHER, INDEX, MERGE_AXES, along
from .reductions import cast_to


def indexed(x: Tensor, key: object) -> Tensor:
    """With ints, slices, `None`, `...` and tensors or arrays of indices, or by one mask."""
    items = [_index_item(x, item) for item in (key if type(key) is tuple else [key])]
    picks = {at: item for at, item in enumerate(items) if isinstance(item, Tensor)}
    if any(item.dtype.kind == "b" for item in picks.values()):
        if len(items) > 1:
            raise UnsupportedError(f"A mask stands alone. Use boolean_mask(axis=).{x.built_at}")
        return masked(x, items[0], 0)
    points = [at for at, item in enumerate(items) if isinstance(item, int | Tensor)]
    arrays = any(item.dims != () for item in picks.values())
    # With a slice among them, NumPy would move the arrays' axes to the front, which few expect.
    if items.count(...) > 1 or (arrays and points[-1] - points[0] >= len(points)):
        raise UnsupportedError(
            f"Index in two steps, as x[0][:, indices] for x[0, :, indices].{x.built_at}"
        )

    def axis_of(at: int, without_axis: type = NoneType) -> int:
        has_axis = [not isinstance(item, without_axis) for item in items]
        return -sum(has_axis[at:]) if ... in items[:at] else sum(has_axis[:at])

    # What moves from run to run goes first, one axis at a time. A loop that reads x[i, 0] or
    # x[i : i + 2, 0] then has a sparse gradient.
    given = x
    for at, item in reversed(list(enumerate(items))):
        if isinstance(item, slice) and has_tensors(item):
            x, items[at] = x.apply(INDEX, key=along(axis_of(at), item)), slice(None)
        elif at in picks and not arrays:
            x = at_points(x, axis_of(at), [item], from_end=True)
            del items[at]
    rest = tuple(slice(None) if isinstance(item, Tensor) else item for item in items)
    if not ((arrays or x is not given) and all(item in (..., slice(None)) for item in rest)):
        x = x.apply(INDEX, key=rest)
    return at_points(x, axis_of(min(picks), int), [*picks.values()], True) if arrays else x


def _index_item(x: Tensor, item: Any) -> Any:
    if isinstance(item, slice):
        ends = (item.start, item.stop, item.step)
        return slice(*(y if isinstance(y, Tensor | None) else operator.index(y) for y in ends))
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    return item if isinstance(item, Tensor | EllipsisType | None) else x.graph.convert(item)


def at_points(x: Tensor, axis: int, coordinates: Sequence[Tensor], from_end: bool) -> Tensor:
    """What lies at these coordinates of the axes from `axis` on, which broadcast together.
    `from_end` lets a negative coordinate count from the end."""
    count, places = len(coordinates), list[Tensor]()
    for each, at in enumerate(coordinates, axis):
        if at.dtype.kind not in "iu":
            raise DTypeError(f"Indices must be integers, not {at.dtype}. Use cast().{at.built_at}")
        at, size = cast_to(at, int64), x.size_along(each)
        at = (at < 0).apply(WHERE, at + size, at) if from_end else at
        if count > 1:
            problem = f"An index is out of range for axis {each}."
            at = at.apply(REQUIRE, (at >= 0) & (at < size), problem=problem)
        places.append(places[-1] * size + at if places else at)
    axis = axis + count - 1 if axis < 0 else axis
    x = x.apply(MERGE_AXES, axis=axis, count=count) if count > 1 else x
    return x.apply(GATHER, places[-1], axis=axis)


def argwhere(condition: Tensor, name: str | None = None) -> Tensor:
    count = condition.apply(CAST, dtype=int64).apply(SUM, axes=None, keepdims=False)
    return condition.apply(ARGWHERE, count=count, name=name)


def masked(x: Tensor, mask: Tensor, axis: int) -> Tensor:
    """What lies where `mask`, which covers the axes from `axis` on, is true."""
    if not mask.dims:
        raise ShapeError(
            f"A mask needs to have a known rank, and cannot be a scalar.{mask.built_at}"
        )
    count = len(mask.dims)
    mask = mask.apply(ENSURE_SHAPE, shape=tuple(x.size_along(axis + at) for at in range(count)))
    if count > 1:
        x, mask = (y.apply(MERGE_AXES, axis=at, count=count) for y, at in [(x, axis), (mask, 0)])
    return x.apply(GATHER, argwhere(mask)[:, 0], axis=axis)
