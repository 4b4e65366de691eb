"""Primitives that compare the elements of a tensor with one another."""

from typing import Any

import numpy as np

from ..core.primitive import Primitive, Term
from ..core.rules import CAST, EQUAL
from ..support import shapes
from ..support.dtypes import Array, int64
from ..support.errors import ShapeError
from ..support.numerics import check_indices
from ..support.shapes import Shape
from .elementwise import NOT_EQUAL
from .movement import GATHER, SCATTER


def places_of_largest(x: Array, count: int) -> Any:
    """Along the last axis, largest first. Of equal elements the earlier comes first."""
    from_the_end = np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
    return x.shape[-1] - 1 - from_the_end[..., :count]


def _some_of_last_axis(x: Shape, count: int | None) -> Shape:
    if x == () or (x and x[-1] is not None and count is not None and count > x[-1]):
        raise ShapeError(f"The last axis of {shapes.show(x)} does not have {count} elements.")
    return x and shapes.valid(x[:-1] + (count,))


def first_equal(x: Array) -> Array:
    """For each element of a vector, where its value first stands. NaN equals nothing."""
    _, first, among_unique = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
    return first[among_unique]


def largest_in_segments(x: Array, ids: Array, size: int) -> Array:
    check_indices(ids, size)
    result = np.zeros((size, *x.shape[1:]), x.dtype)
    result[ids] = x
    np.maximum.at(result, ids, x)
    return result


def _winners(y: Term, x: Term, ids: Term, size: Any) -> Term:
    return x.apply(EQUAL, y.apply(GATHER, ids, axis=0)) | x.apply(NOT_EQUAL, x)


def _share_among_ties(g: Term, y: Term, x: Term, ids: Term, size: Any) -> Term:
    winners = _winners(y, x, ids, size).apply(CAST, dtype=x.dtype)
    ties = winners.apply(SCATTER, ids, axis=0, size=size)
    return g.apply(GATHER, ids, axis=0) / ties.apply(GATHER, ids, axis=0)


# fmt: off
LARGEST_PLACES = Primitive("TopKIndices", places_of_largest, (), _some_of_last_axis, "other", "n",
                           int64)
FIRST_EQUAL = Primitive("FirstEqual", first_equal, (), lambda x: shapes.merge(x, (None,)), "other",
                        "a", int64)
SEGMENT_MAX = Primitive("SegmentMax", largest_in_segments, [_share_among_ties],
                        lambda x, ids, size: SCATTER.shape(x, ids, 0, size), "other", "ni",
                        taken=[_winners])
# fmt: on
