"""Primitives that combine the elements along some axes: sums, extremes and running totals."""

from typing import Any

import numpy as np

from ..core.primitive import Primitive, Term
from ..core.rules import CAST, EQUAL, SUM, spread, with_axes_back
from ..support import shapes
from ..support.dtypes import Array, int64, working
from ..support.errors import ShapeError
from ..support.numerics import long_side_contiguous
from ..support.shapes import Axes, Shape
from .elementwise import NOT_EQUAL


def _winners(y: Term, x: Term, axes: Axes, keepdims: bool) -> Term:
    return x.apply(EQUAL, with_axes_back(y, axes, keepdims)) | x.apply(NOT_EQUAL, x)


def _share_among_ties(g: Term, y: Term, x: Term, axes: Axes, keepdims: bool) -> Term:
    wide = working(x.dtype)
    winners = _winners(y, x, axes, keepdims).apply(CAST, dtype=wide)
    ties = winners.apply(SUM, axes=axes, keepdims=keepdims)
    if wide == x.dtype:
        return spread(g / ties, y, x, axes, keepdims)
    return spread(
        (g.apply(CAST, dtype=wide) / ties).apply(CAST, dtype=x.dtype), y, x, axes, keepdims
    )


def lowest_and_highest(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """What the maximum and the minimum of no elements are."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def largest(x: Array, axes: Axes, keepdims: Any) -> Any:
    lowest, _ = lowest_and_highest(x.dtype)
    return np.maximum.reduce(long_side_contiguous(x), axes, keepdims=keepdims, initial=lowest)


def smallest(x: Array, axes: Axes, keepdims: Any) -> Any:
    _, highest = lowest_and_highest(x.dtype)
    return np.minimum.reduce(long_side_contiguous(x), axes, keepdims=keepdims, initial=highest)


def _extreme(name: str, value: Any) -> Primitive:
    rules = [_share_among_ties]
    return Primitive(name, value, rules, shapes.reduced, "reduction", "a", taken=[_winners])


MAX, MIN = _extreme("Max", largest), _extreme("Min", smallest)


def _position(x: Shape, axis: int) -> Shape:
    if x is not None and x[shapes.axis_of(axis, len(x))] == 0:
        raise ShapeError(f"Axis {axis} is empty, so it has no largest or smallest element.")
    return shapes.reduced(x, (axis,), keepdims=False)


ARGMAX = Primitive("ArgMax", np.argmax, (), _position, "other", "a", int64)
ARGMIN = Primitive("ArgMin", np.argmin, (), _position, "other", "a", int64)
ARGWHERE = Primitive(
    "Where",
    lambda x, count: np.argwhere(x),
    shape=lambda x, count: (count, None if x is None else len(x)),
    kind="other",
    takes="a",
    gives=int64,
)


def _along_one_axis(x: Shape, *_: Shape, axis: int, **attrs: object) -> Shape:
    if x is not None:
        shapes.axis_of(axis, len(x))
    return x


def running_total(x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    terms = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    sums = np.cumsum(terms, 0, np.float64 if x.dtype.kind == "f" else x.dtype).astype(x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis)


CUMSUM: Primitive = Primitive(
    "Cumsum",
    running_total,
    [lambda g, y, x, reverse, **attrs: g.apply(CUMSUM, reverse=not reverse, **attrs)],
    _along_one_axis,
    "movement",
    "a",
)


def recurrence(a: Array, b: Array, axis: int, reverse: bool, start: int) -> Array:
    """y[0] = start and y[i + 1] = a[i] * y[i] + b[i], in log2(n) steps of doubling reach."""
    a, b = (np.moveaxis(array, axis, 0)[:: -1 if reverse else 1] for array in (a, b))
    y = np.concatenate([np.full_like(b[:1], start), b[:-1]])
    factor = np.concatenate([np.ones_like(a[:1]), a[:-1]])
    reach = 1
    if start and not b.any():
        # Plain products need no doubling, whose partial ones could overflow.
        y, reach = start * np.cumprod(factor, 0), len(y)
    while reach < len(y):
        y[reach:] += np.where(y[:-reach] == 0, 0, factor[reach:] * y[:-reach])
        factor[reach:] = factor[reach:] * factor[:-reach]
        reach *= 2
    return np.moveaxis(y[:: -1 if reverse else 1], 0, axis)


def _recur_back(g: Term, y: Term, a: Term, b: Term, axis: int, reverse: bool, start: int) -> Term:
    return a.apply(RECURRENCE, g, axis=axis, reverse=not reverse, start=0)


# It gives the products before and after each element, and its gradient is a recurrence too. So a
# product has derivatives of every order with no division, and a zero factor does no harm.
RECURRENCE = Primitive(
    "Recurrence",
    recurrence,
    [lambda g, y, a, b, **attrs: _recur_back(g, y, a, b, **attrs) * y, _recur_back],
    _along_one_axis,
    "other",
)


def _product_of_the_others(g: Term, y: Term, x: Term, axes: tuple[int], keepdims: bool) -> Term:
    before, after = (
        x.apply(RECURRENCE, x.filled(0), axis=axes[0], reverse=reverse, start=1)
        for reverse in (False, True)
    )
    return with_axes_back(g, axes, keepdims) * before * after


# Over one axis at a time.
PRODUCT = Primitive(
    "Prod",
    lambda x, axes, keepdims: np.multiply.reduce(x, axes, x.dtype, keepdims=keepdims),
    [_product_of_the_others],
    shapes.reduced,
    "reduction",
)
