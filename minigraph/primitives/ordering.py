"""Primitives that compare the elements of a tensor with one another."""

import numpy as np

from ..core import Array, Shape, Size, Tensor, shapes
from ..core.dtypes import int64
from ..core.errors import ShapeError
from ..core.primitive import Primitive
from ..core.rules import CAST, EQUAL, NOT_EQUAL, WHERE
from .movement import GATHER, SCATTER, check_indices


def places_of_largest(x: Array, count: int) -> Array:
    """Along the last axis, largest first. Of equal elements the earlier comes first."""
    from_the_end = np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
    return np.asarray(x.shape[-1] - 1 - from_the_end[..., :count])


def _some_of_last_axis(x: Shape, count: int | None) -> Shape:
    if x == () or (x and x[-1] is not None and count is not None and count > x[-1]):
        raise ShapeError(f"The last axis of {shapes.show(x)} does not have {count} elements.")
    return x and shapes.valid(x[:-1] + (count,))


def largest_in_segments(x: Array, ids: Array, size: int) -> Array:
    check_indices(ids, size)
    result = np.zeros((size, *x.shape[1:]), x.dtype)
    result[ids] = x
    np.maximum.at(result, ids, x)
    return result


def _winners(y: Tensor, x: Tensor, ids: Tensor, size: Size) -> Tensor:
    return x.apply(EQUAL, y.apply(GATHER, ids, axis=0)) | x.apply(NOT_EQUAL, x)


def _share_among_ties(g: Tensor, y: Tensor, x: Tensor, ids: Tensor, size: Size) -> Tensor:
    winners = _winners(y, x, ids, size)
    ties = winners.apply(CAST, dtype=x.dtype).apply(SCATTER, ids, axis=0, size=size)
    return winners.apply(WHERE, g.apply(GATHER, ids, axis=0) / ties.apply(GATHER, ids, axis=0), 0)


# fmt: off
LARGEST_PLACES = Primitive("TopKIndices", places_of_largest, None, _some_of_last_axis, "other", "n",
                           int64, mixes=lambda x, count: [(-1,)])
SEGMENT_MAX = Primitive("SegmentMax", largest_in_segments, [_share_among_ties],
                        lambda x, ids, size: SCATTER.shape(x, ids, 0, size), "other", "ni",
                        taken=[_winners])
# fmt: on
