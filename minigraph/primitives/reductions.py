"""Primitives that combine the elements along some axes: sums, extremes and running totals."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core import Array, Axes, DType, Shape, Tensor, shapes
from ..core.dtypes import float16, float32, int64
from ..core.errors import ShapeError
from ..core.primitive import Gradients, Primitive
from ..core.rules import (
    CAST,
    EQUAL,
    LOG,
    NOT_EQUAL,
    SUM,
    WHERE,
    long_side_contiguous,
    movement,
    reduced,
    reduction,
    spread,
    with_axes_back,
)
from .elementwise import IS_FINITE, STOP_GRADIENT


def working(dtype: DType) -> DType:
    """The dtype for sums and squares on the way to a result. float16 ends at 65,504."""
    return float32 if dtype == float16 else dtype


def cast_to(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else x.apply(CAST, dtype=dtype)


def winners_of(y: Tensor, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return x.apply(EQUAL, with_axes_back(y, axes, keepdims)) | x.apply(NOT_EQUAL, x)


def _share_among_ties(g: Tensor, y: Tensor, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    winners, wide = winners_of(y, x, axes, keepdims), working(x.dtype)
    ties = winners.apply(CAST, dtype=wide).apply(SUM, axes=axes, keepdims=keepdims)
    each = cast_to(cast_to(g, wide) / ties, x.dtype)
    return winners.apply(WHERE, spread(each, y, x, axes, keepdims), 0)


def lowest_and_highest(dtype: DType) -> tuple[Any, Any]:
    """What the maximum and the minimum of no elements are."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def _extreme(name: str, ufunc: np.ufunc) -> Primitive:
    def extreme(x: Array, axes: Axes, keepdims: Any) -> Any:
        initial = lowest_and_highest(x.dtype)[1 if ufunc is np.minimum else 0]
        return ufunc.reduce(long_side_contiguous(x), axes, keepdims=keepdims, initial=initial)

    extreme.__name__ = "reduce_" + name.lower()
    return reduction(name, extreme, [_share_among_ties], taken=[winners_of], combine=ufunc, cost=3)


MAX, MIN = _extreme("Max", np.maximum), _extreme("Min", np.minimum)


def finite_max(x: Tensor, axes: Axes) -> Tensor:
    """What to take off x so that exp() cannot overflow. It cancels, so it needs no gradient."""
    return finite_or_zero(x.apply(MAX, axes=axes, keepdims=True))


def finite_or_zero(shift: Tensor) -> Tensor:
    top = shift.apply(STOP_GRADIENT)
    return top.apply(IS_FINITE).apply(WHERE, top, 0)


def log_of_odds(total: Tensor) -> Tensor:
    """The log of a sum of exponentials. If all are 0, their exponents get 0 and not 0 * inf."""
    empty = total.apply(EQUAL, 0)
    safe = (total + empty.apply(CAST, dtype=total.dtype)).apply(LOG)
    return safe + empty.apply(WHERE, total.filled(-math.inf), 0)


def _along_axis(*inputs: Shape, axis: int, **_: object) -> list[Axes]:
    return [(axis,)] * len(inputs)


def _position(x: Shape, axis: int) -> Shape:
    if x is not None and x[shapes.axis_of(axis, len(x))] == 0:
        raise ShapeError(f"Axis {axis} is empty, so it has no largest or smallest element.")
    return reduced(x, (axis,), keepdims=False)


_arg = partial(Primitive, gradient=None, shape=_position, kind="other", input_types="a",
               output_dtype=int64, mixes=_along_axis, can_fail=False, cost=3)  # fmt: skip
ARGMAX = _arg("ArgMax", lambda x, axis: x.argmax(axis))
ARGMIN = _arg("ArgMin", lambda x, axis: x.argmin(axis))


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


CUMSUM: Primitive = movement(
    "Cumsum",
    running_total,
    [lambda g, y, x, reverse, **attrs: g.apply(CUMSUM, reverse=not reverse, **attrs)],
    _along_one_axis,
    mixes=_along_axis,
    cost=3,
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


def _recur_back(y: Tensor, g: Any, wanted: Sequence[int]) -> Gradients:
    back = {"axis": y.attrs["axis"], "reverse": not y.attrs["reverse"], "start": 0}
    by_b = y.inputs[0].apply(RECURRENCE, g[0], **back)
    return [by_b if at else by_b * y for at in wanted]


# It gives the products before and after each element, and its gradient is a recurrence too. So a
# product has derivatives of every order with no division, and a zero factor does no harm.
RECURRENCE: Primitive = Primitive(
    "Recurrence", recurrence, (), _along_one_axis, "other", vjp=_recur_back, mixes=_along_axis
)


def _product_of_the_others(
    g: Tensor, y: Tensor, x: Tensor, axes: tuple[int], keepdims: bool
) -> Tensor:
    before, after = (
        x.apply(RECURRENCE, x.filled(0), axis=axes[0], reverse=reverse, start=1)
        for reverse in (False, True)
    )
    return with_axes_back(g, axes, keepdims) * before * after


# Over one axis at a time.
PRODUCT = reduction(
    "Prod",
    lambda x, axes, keepdims: np.multiply.reduce(x, axes, x.dtype, keepdims=keepdims),
    [_product_of_the_others],
    combine=np.multiply,
    cost=3,
)
