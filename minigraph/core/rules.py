"""The primitives that a regression needs, each with its value and its gradient.

In a rule, `g` is the gradient of the result `y`. The other families are in `primitives/`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import shapes
from .dtypes import Array, DType, bool_
from .errors import InvalidArgumentError, ShapeError
from .primitive import Primitive
from .shapes import Axes, Shape, show

if TYPE_CHECKING:
    from .tensor import Tensor

elementwise = partial(Primitive, kind="elementwise", form="inline", can_fail=False)
comparison = partial(elementwise, gradient=None, output_dtype=bool_, compares=True)
movement = partial(Primitive, kind="movement", input_types="a", can_fail=False)


def unchanged(x: Any, *_: object, **attrs: object) -> Any:
    """The value of an op that does nothing, or the rule of one whose slope is 1."""
    return x


def flat(g: Tensor, y: Tensor, *_: Tensor) -> Tensor:
    return y.filled(0)


def _unfed(**_: object) -> Array:
    raise InvalidArgumentError("This placeholder needs a value. Add it to feed_dict.")


def _require(x: Array, holds: Array, problem: str) -> Array:
    if not holds.all():
        raise InvalidArgumentError(problem)
    return x


def _where(condition: Array, a: Array, b: Array) -> Array:
    """`np.where` branches on each element. On a long, irregular condition this is faster."""
    if condition.size < 2048 or a.dtype.kind != "f":
        return np.where(condition, a, b)
    a_bits, b_bits = (x.view(f"i{x.itemsize}") for x in (a, b))
    return np.asarray((a_bits ^ b_bits) * condition ^ b_bits).view(a.dtype)


def _power(x: Array, p: Array) -> Array:
    """NumPy takes a lone exponent of 0.5 as `sqrt`, which gives NaN for -inf where C gives inf."""
    root = x.dtype.kind == "f" and p.size == 1 and p == 0.5
    return np.where(x == -np.inf, -x, np.abs(np.power(x, p))) if root else np.power(x, p)


def _power_by_base(g: Tensor, y: Tensor, x: Tensor, p: Tensor) -> Tensor:
    if p.primitive is CONSTANT and p.attrs["value"].all():
        return g * p * x ** (p - 1)
    # x**0 is flat everywhere, but p * x**(p - 1) would be 0 * inf at x = 0.
    return g * p * (p.apply(EQUAL, 0) & x.apply(EQUAL, 0)).apply(WHERE, 1, x) ** (p - 1)


def _power_by_exponent(g: Tensor, y: Tensor, x: Tensor, p: Tensor) -> Tensor:
    # 0**p and inf**-p are flat for p > 0, but y * log(x) would be 0 * inf.
    return g * y * (x.apply(EQUAL, 0) | y.apply(EQUAL, 0)).apply(WHERE, 1, x).apply(LOG)


# fmt: off
PLACEHOLDER = Primitive("Placeholder", _unfed, shape=shapes.declared)
CONSTANT = Primitive("Const", lambda value, dtype: value, shape=lambda value, dtype: value.shape)

ADD = elementwise("add", np.add, [unchanged, unchanged], input_types="a")
SUBTRACT = elementwise("sub", np.subtract, [unchanged, lambda g, y, a, b: -g], compares=True)
MULTIPLY = elementwise("mul", np.multiply, [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a],
                       compares=True)
# -y / b, not -a / b**2, whose square can leave the range of floats.
DIVIDE = elementwise("truediv", np.divide,
                     [lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (y / b)], input_types="f")
NEGATIVE = elementwise("Neg", np.negative, [lambda g, y, x: -g])
SQUARE = elementwise("Square", np.square, [lambda g, y, x: g * 2 * x])
POWER = elementwise("pow", _power, [_power_by_base, _power_by_exponent], form=None, can_fail=True)
LOG = elementwise("Log", np.log, [lambda g, y, x: g / x], input_types="f", cost=4)
SIGN = elementwise("Sign", np.sign, [flat])
ABS = elementwise("Abs", np.absolute, [lambda g, y, x: g * x.apply(SIGN)])
FLOOR_DIVIDE = elementwise("floordiv", np.floor_divide, [flat, flat], form="ufunc")
MOD = elementwise("mod", np.remainder, [unchanged, lambda g, y, a, b: -g * (a // b)], form="ufunc")
IDENTITY = elementwise("Identity", unchanged, [unchanged], input_types="a")
CAST: Primitive = elementwise("Cast", lambda x, dtype: x.astype(dtype),
                              [lambda g, y, x, dtype: g.apply(CAST, dtype=x.dtype)],
                              input_types="a")

# Conditions have no gradient. `where` hands its gradient to whichever branch it took.
EQUAL = comparison("Equal", np.equal, input_types="a")
NOT_EQUAL = comparison("NotEqual", np.not_equal, input_types="a")
LESS, LESS_EQUAL = comparison("Less", np.less), comparison("LessEqual", np.less_equal)
GREATER = comparison("Greater", np.greater)
GREATER_EQUAL = comparison("GreaterEqual", np.greater_equal)
AND = elementwise("LogicalAnd", np.logical_and, input_types="b", output_dtype=bool_)
OR = elementwise("LogicalOr", np.logical_or, input_types="b", output_dtype=bool_)
NOT = elementwise("LogicalNot", np.logical_not, input_types="b", output_dtype=bool_)
WHERE: Primitive = elementwise("Select", _where,
                               [None, lambda g, y, c, a, b: c.apply(WHERE, g, 0),
                                lambda g, y, c, a, b: c.apply(WHERE, 0, g)], input_types="ba",
                               taken=[None, lambda y, c, a, b: c, lambda y, c, a, b: ~c])
# Its first input, once its second is known to be true everywhere.
REQUIRE = elementwise("Require", _require, [unchanged], unchanged, input_types="ab")
# fmt: on

# Changes of shape. The gradient of each changes it back. A rule may need a shape that is unknown
# until the run, so it writes `x.sizes`, and the run fills in the numbers.


def reshaping(name: str, new_shape: Callable[..., Shape]) -> Primitive:
    """An op that lays out the same elements in the shape that `new_shape` gives."""

    def value(x: Array, **attrs: object) -> Array:
        return x.reshape(new_shape(x.shape, **attrs))  # type: ignore[arg-type]

    def back(g: Tensor, y: Tensor, x: Tensor, **_: object) -> Tensor:
        return g if y.primitive is ENSURE_SHAPE else g.apply(RESHAPE, shape=x.sizes)

    return movement(name, value, [back], new_shape, kind="reshape", form="view")


def _reshaped(x: Shape, shape: Shape) -> Shape:
    if shape is None:
        return None
    if shape.count(-1) > 1:
        raise ShapeError(f"Only one size of {show(shape)} can be -1.")
    have, rest = shapes.size(x), None
    fixed = shapes.size(shapes.valid(tuple(size for size in shape if size != -1)))
    if x is not None and have is not None and fixed is not None:
        if -1 in shape and not fixed:  # As in TF1, an empty tensor's other sizes decide.
            have, fixed = (math.prod(n for n in sizes if n and n != -1) for sizes in (x, shape))
        rest = have // fixed if -1 in shape else 1
        if have != fixed * rest or (0 in x) != (0 in (*shape, rest)):
            raise ShapeError(f"The {have} elements of shape {show(x)} do not fill {show(shape)}.")
    return tuple(rest if size == -1 else size for size in shape)


def _expanded(x: Shape, axes: tuple[int, ...]) -> Shape:
    if x is None:
        return None
    new, old = shapes.axes_of(axes, len(x) + len(axes)), iter(x)
    return tuple(1 if axis in new else next(old) for axis in range(len(x) + len(axes)))


def _stretched(x: Shape, shape: Shape) -> Shape:
    if not shapes.compatible(shapes.broadcast(x, shapes.valid(shape)), shape):
        raise ShapeError(f"The shape {show(x)} does not broadcast to {show(shape)}.")
    return shape


RESHAPE: Primitive = reshaping("Reshape", _reshaped)
EXPAND_DIMS = reshaping("ExpandDims", _expanded)
ENSURE_SHAPE: Primitive = reshaping("EnsureShape", lambda x, shape: shapes.merge(x, shape))
# Its rule is `unchanged` because the backward pass sums the gradient of any broadcast input.
BROADCAST = elementwise(
    "BroadcastTo", np.broadcast_to, [unchanged], _stretched, input_types="a", form="view"
)

# Sums. Each element adds itself once to its sum, so it gets a copy of that sum's gradient.

# Adding this many float32 values one by one loses no more than NumPy's own pairwise sum does.
SHORT_SUM = 128
# Before 2.3, NumPy sums pairwise only within blocks of 8,192, and adds the blocks one by one.
_LONGEST_PAIRWISE = math.inf if np.lib.NumpyVersion(np.__version__) >= "2.3.0" else 2**16


def long_side_contiguous(x: Array) -> Array:
    """NumPy pays for each run along memory, so a tall and narrow array is best turned first."""
    return np.asfortranarray(x) if x.ndim == 2 and x.shape[0] > 256 and x.shape[1] < 32 else x


def total(x: Array, axes: Axes, keepdims: Any) -> Any:
    """`np.sum`. That is accurate only along memory, so other long sums go by float64."""
    if x.dtype.kind != "f" or (x.size <= SHORT_SUM and x.itemsize > 2):
        return np.add.reduce(x, axes, x.dtype, keepdims=keepdims)
    axes = tuple(sorted(shapes.axes_of(axes, x.ndim)))
    x = long_side_contiguous(x) if len(axes) < x.ndim else x
    trailing, leading = axes[:1] == (x.ndim - len(axes),), axes[-1:] == (len(axes) - 1,)
    pairwise = (trailing and x.flags.c_contiguous) or (leading and x.flags.f_contiguous)
    accurate = x.itemsize > 2 and count(x.shape, axes) <= (
        _LONGEST_PAIRWISE if pairwise else SHORT_SUM
    )
    sums = np.add.reduce(x, axes, x.dtype if accurate else np.float64, keepdims=keepdims)
    return sums.astype(x.dtype, copy=False)


def count(shape: tuple[Any, ...], axes: Axes, dtype: DType | None = None) -> Any:
    return math.prod(shape[axis] for axis in shapes.axes_of(axes, len(shape)))


def broadcast_axes(wide: tuple[object, ...], narrow: tuple[object, ...]) -> tuple[int, ...]:
    padded = (1,) * (len(wide) - len(narrow)) + narrow
    return tuple(axis for axis, size in enumerate(wide) if size != padded[axis])


def reduced(x: Shape, axes: Axes, keepdims: bool) -> Shape:
    if x is None:
        return () if axes is None and not keepdims else None
    gone = shapes.axes_of(axes, len(x))
    return tuple(1 if a in gone else size for a, size in enumerate(x) if keepdims or a not in gone)


def with_axes_back(y: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    """A reduced tensor, shaped to broadcast against what it was reduced from."""
    return y if keepdims or axes is None else y.apply(EXPAND_DIMS, axes=axes)


def spread(g: Tensor, y: Tensor, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return with_axes_back(g, axes, keepdims).apply(BROADCAST, shape=x.sizes)


# fmt: off
reduction = partial(movement, shape=reduced, kind="reduction", mixes=lambda x, axes, **_: [axes])
COUNT = Primitive("Size", count, shape=lambda **_: ())
SUM = reduction("Sum", total, [spread], combine=np.add, cost=3)
MEAN = reduction("Mean", lambda x, axes, keepdims: total(x, axes, keepdims) / count(x.shape, axes),
                 [lambda g, y, x, **how: spread(g / x.count(how["axes"], x.dtype), y, x, **how)],
                 input_types="f")
# It undoes a broadcast from `shape`, by adding up the copies.
SUM_TO = movement("SumTo",
                  lambda x, shape: total(x, broadcast_axes(x.shape, shape), False).reshape(shape),
                  [lambda g, y, x, shape: g.apply(BROADCAST, shape=x.sizes)], shapes.declared)
# fmt: on

# The matrix product. For y = a @ b, a's gradient is g @ b.T and b's is a.T @ g.

# A float32 product adds this many terms at most before its sums go on in float64.
LONG_PRODUCT = 1024


def matrix_product(a: Array, b: Array) -> Any:
    """a @ b. On thin matrices BLAS adds float32 terms one by one, so long sums go by blocks."""
    if a.shape[-1] <= LONG_PRODUCT or a.dtype != np.float32 or max(a.ndim, b.ndim) > 2:
        return a @ b
    left, right = a.reshape(-1, len(b)), b.reshape(len(b), -1)
    (m, k), n = left.shape, right.shape[1]
    if min(m, n) > 64:
        return a @ b
    blocks, end = (k // LONG_PRODUCT, LONG_PRODUCT), k - k % LONG_PRODUCT
    parts = left[:, :end].reshape(m, *blocks).swapaxes(0, 1) @ right[:end].reshape(*blocks, n)
    sums = parts.sum(0, np.float64) + left[:, end:] @ right[end:]
    return sums.astype(np.float32).reshape(a.shape[:-1] + b.shape[1:])


def product_shape(a: Shape, b: Shape) -> Shape:
    if a == () or b == ():
        raise ShapeError("A scalar has no matrix product. Use * to multiply by it.")
    if a is None or b is None:
        return None
    if not shapes.compatible(a[-1:], inner := b[-2:-1] or b):
        raise ShapeError(
            f"Cannot multiply {show(a)} by {show(b)}: the inner sizes {a[-1]} and {inner[0]} "
            "must be equal. Transpose or reshape one of them."
        )
    return (shapes.broadcast(a[:-2], b[:-2]) or ()) + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


def matrix_shape(x: Shape, square: bool = False) -> Shape:
    if x is not None and (len(x) < 2 or (square and not shapes.compatible(x[-1:], x[-2:-1]))):
        raise ShapeError(f"Expected a {'square ' if square else ''}matrix, not shape {show(x)}.")
    return x


def transposed(x: Tensor) -> Tensor:
    return x.apply(MATRIX_TRANSPOSE)


def _matmul_gradient(g: Tensor, y: Tensor, a: Tensor, b: Tensor, side: int) -> Tensor:
    if len(a.dims or ()) == len(b.dims or ()) == 2:
        return transposed(a) @ g if side else g @ transposed(b)
    # A vector counts as a row on the left and as a column on the right. Further axes broadcast.
    left, right = a.apply(AS_MATRIX, axis=0), b.apply(AS_MATRIX, axis=1)
    g = g.apply(RESHAPE, shape=(left @ right).sizes)
    full = transposed(left) @ g if side else g @ transposed(right)
    if a.dims is None or b.dims is None or max(len(a.dims), len(b.dims)) > 2:
        full = full.apply(SUM_TO, shape=(left, right)[side].sizes)
    return full.apply(RESHAPE, shape=(a, b)[side].sizes)


# fmt: off
AS_MATRIX = reshaping("AsMatrix", lambda x, axis: _expanded(x, (axis,)) if len(x or ()) == 1 else x)
MATRIX_TRANSPOSE = movement("matrix_transpose", lambda x: x.mT, [lambda g, y, x: transposed(g)],
                            lambda x: matrix_shape(x) and (*x[:-2], x[-1], x[-2]))
MATMUL = Primitive("MatMul", matrix_product, [partial(_matmul_gradient, side=k) for k in (0, 1)],
                   product_shape, "matrix", mixes=lambda a, b: [(-1,), (-2,)], combine=np.add,
                   can_fail=False, cost=3)
# fmt: on
