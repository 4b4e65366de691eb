"""Primitives that combine the elements along some axes: sums, extremes and running totals."""

import math
from typing import Any

import numpy as np

from .. import shapes
from ..dtypes import Array, int64
from ..errors import ShapeError
from ..shapes import Axes, Shape
from .elementwise import CAST, EQUAL, NOT_EQUAL
from .movement import BROADCAST, EXPAND_DIMS, RESHAPE
from .record import Primitive, Term, callable_in_expressions

# Adding this many float32 values one by one loses no more than NumPy's own pairwise sum does.
SHORT_SUM = 128


def _reduced(x: Shape, axes: Axes, keepdims: bool) -> Shape:
    if x is None:
        return () if axes is None and not keepdims else None
    gone = shapes.axes_of(axes, len(x))
    return tuple(1 if a in gone else size for a, size in enumerate(x) if keepdims or a not in gone)


def _with_axes_back(y: Term, axes: Axes, keepdims: bool) -> Term:
    """A reduced tensor, shaped to broadcast against what it was reduced from."""
    return y if keepdims or axes is None else y.apply(EXPAND_DIMS, axes=axes)


def spread(g: Term, y: Term, x: Term, axes: Axes, keepdims: bool) -> Term:
    return _with_axes_back(g, axes, keepdims).apply(BROADCAST, shape=x.sizes)


def _winners(y: Term, x: Term, axes: Axes, keepdims: bool) -> Term:
    return x.apply(EQUAL, _with_axes_back(y, axes, keepdims)) | x.apply(NOT_EQUAL, x)


def _share_among_ties(g: Term, y: Term, x: Term, axes: Axes, keepdims: bool) -> Term:
    winners = _winners(y, x, axes, keepdims).apply(CAST, dtype=x.dtype)
    return spread(g / winners.apply(SUM, axes=axes, keepdims=keepdims), y, x, axes, keepdims)


def _long_side_contiguous(x: Array) -> Array:
    """NumPy pays for each run along memory, so a tall and narrow array is best turned first."""
    return np.asfortranarray(x) if x.ndim == 2 and x.shape[0] > 256 and x.shape[1] < 32 else x


@callable_in_expressions
def total(x: Array, axes: tuple[int, ...], keepdims: Any) -> Any:
    """NumPy sums pairwise only along memory. In any other direction float32 needs float64."""
    if len(axes) < x.ndim:
        x = _long_side_contiguous(x)
    trailing, leading = axes[0] + len(axes) == x.ndim, axes[-1] + 1 == len(axes)
    pairwise = (trailing and x.flags.c_contiguous) or (leading and x.flags.f_contiguous)
    if pairwise or x.dtype.kind != "f" or math.prod(x.shape[a] for a in axes) <= SHORT_SUM:
        return np.add.reduce(x, axes, x.dtype, keepdims=keepdims)
    return np.add.reduce(x, axes, np.float64, keepdims=keepdims).astype(x.dtype)


def lowest_and_highest(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """What the maximum and the minimum of no elements are."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


@callable_in_expressions
def largest(x: Array, axes: tuple[int, ...], keepdims: Any) -> Any:
    lowest, _ = lowest_and_highest(x.dtype)
    return np.maximum.reduce(_long_side_contiguous(x), axes, keepdims=keepdims, initial=lowest)


@callable_in_expressions
def smallest(x: Array, axes: tuple[int, ...], keepdims: Any) -> Any:
    _, highest = lowest_and_highest(x.dtype)
    return np.minimum.reduce(_long_side_contiguous(x), axes, keepdims=keepdims, initial=highest)


SUM = Primitive("Sum", "total({0}, {axes}, {keepdims})", [spread], _reduced, "reduction", "a")
MEAN = Primitive(
    "Mean",
    lambda x, axes, keepdims: x.apply(SUM, axes=axes, keepdims=keepdims) / x.count(axes, x.dtype),
    [lambda g, y, x, axes, keepdims: spread(g / x.count(axes, x.dtype), y, x, axes, keepdims)],
    _reduced,
    "reduction",
    "f",
)


def _extreme(name: str, function: str) -> Primitive:
    value = function + "({0}, {axes}, {keepdims})"
    return Primitive(name, value, [_share_among_ties], _reduced, "reduction", "a", taken=[_winners])


MAX = _extreme("Max", "largest")
MIN = _extreme("Min", "smallest")


def _sum_to(x: Term, shape: tuple[int, ...]) -> Term:
    padded = (1,) * (len(x.sizes) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(x.sizes) if size != padded[axis])
    return x.apply(SUM, axes=axes, keepdims=False).apply(RESHAPE, shape=shape)


# Undoes a broadcast. Once the shapes are known it turns into a plain sum or, mostly, nothing.
SUM_TO = Primitive(
    "SumTo",
    _sum_to,
    [lambda g, y, x, shape: g.apply(BROADCAST, shape=x.sizes)],
    lambda x, shape: shape,
    "movement",
    "a",
)


def _position(x: Shape, axis: int) -> Shape:
    if x is not None and x[shapes.axis_of(axis, len(x))] == 0:
        raise ShapeError(f"Axis {axis} is empty, so it has no largest or smallest element.")
    return _reduced(x, (axis,), keepdims=False)


ARGMAX = Primitive("ArgMax", "{0}.argmax({axis})", (), _position, "other", "a", int64)
ARGMIN = Primitive("ArgMin", "{0}.argmin({axis})", (), _position, "other", "a", int64)
ARGWHERE = Primitive(
    "Where",
    "np.argwhere({0})",
    shape=lambda x, count: (count, None if x is None else len(x)),
    kind="other",
    takes="a",
    gives=int64,
)


def _along_one_axis(x: Shape, *_: Shape, axis: int, **attrs: object) -> Shape:
    if x is not None:
        shapes.axis_of(axis, len(x))
    return x


@callable_in_expressions
def running_total(x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    terms = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    sums = np.cumsum(terms, 0, np.float64 if x.dtype.kind == "f" else x.dtype).astype(x.dtype)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[:: -1 if reverse else 1], 0, axis)


CUMSUM: Primitive = Primitive(
    "Cumsum",
    "running_total({0}, {axis}, {exclusive}, {reverse})",
    [lambda g, y, x, reverse, **attrs: g.apply(CUMSUM, reverse=not reverse, **attrs)],
    _along_one_axis,
    "movement",
    "a",
)


@callable_in_expressions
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
    "recurrence({0}, {1}, {axis}, {reverse}, {start})",
    [lambda g, y, a, b, **attrs: _recur_back(g, y, a, b, **attrs) * y, _recur_back],
    _along_one_axis,
    "other",
    "f",
)


def _product_of_the_others(g: Term, y: Term, x: Term, axes: tuple[int], keepdims: bool) -> Term:
    before, after = (
        x.apply(RECURRENCE, x.filled(0), axis=axes[0], reverse=reverse, start=1)
        for reverse in (False, True)
    )
    return _with_axes_back(g, axes, keepdims) * before * after


# Over one axis at a time.
PRODUCT = Primitive(
    "Prod",
    "multiply.reduce({0}, {axes}, {0}.dtype, keepdims={keepdims})",
    [_product_of_the_others],
    _reduced,
    "reduction",
)
