"""Sums, means, extremes and norms over some axes, or over all."""

import math
from collections.abc import Callable
from typing import Any, Protocol

from .. import primitives as p
from ..core.graph import Tensor, TensorLike, apply
from ..support import dtypes
from ..support.errors import DTypeError, InvalidArgumentError, UnsupportedError, renamed
from ..support.shapes import Axes
from .arrays import reshape, stop_gradient
from .math import abs, cast, equal, exp, is_finite, log, square, widened
from .sizes import fixed_axes, fixed_axis
from .tensors import convert_to_tensor, name_scope

__all__ = [
    "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "norm", "reduce_all", "reduce_any",
    "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum",
]  # fmt: skip


class _Reduction(Protocol):
    def __call__(
        self,
        input_tensor: TensorLike,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor: ...


def _reduction(build: Callable[[Tensor, Axes, bool, str | None], Tensor]) -> _Reduction:
    """Give `build` the signature that TF1's reductions share, old argument names included."""

    def function(
        input_tensor: TensorLike,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axes = fixed_axes(renamed("axis", axis, "reduction_indices", reduction_indices))
        keep = bool(renamed("keepdims", keepdims, "keep_dims", keep_dims))
        return build(convert_to_tensor(input_tensor), axes, keep, name)

    function.__name__ = function.__qualname__ = build.__name__
    function.__doc__ = build.__doc__
    return function


def _of_kind(x: Tensor, kinds: str, described: str) -> Tensor:
    if x.dtype.kind not in kinds:
        raise DTypeError(f"Expected {described}, not {x}. Use cast().{x.built_at}")
    return x


@_reduction
def reduce_sum(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """The sum."""
    return _of_kind(x, "fiu", "numbers").apply(p.SUM, axes=axes, keepdims=keepdims, name=name)


@_reduction
def reduce_mean(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """The mean. That of integers is a float64."""
    x = cast(x, dtypes.float64) if x.dtype.kind in "iu" else x
    if x.dtype == dtypes.float16:
        # Neither the sum nor the count would fit.
        return cast(reduce_mean(widened(x), axes, keepdims), x.dtype, name)
    return x.apply(p.MEAN, axes=axes, keepdims=keepdims, name=name)


@_reduction
def reduce_max(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """The largest element. Ties share the gradient equally."""
    return _of_kind(x, "fiu", "numbers").apply(p.MAX, axes=axes, keepdims=keepdims, name=name)


@_reduction
def reduce_min(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """The smallest element. Ties share the gradient equally."""
    return _of_kind(x, "fiu", "numbers").apply(p.MIN, axes=axes, keepdims=keepdims, name=name)


@_reduction
def reduce_any(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """Whether any element is true."""
    x = _of_kind(x, "b", "booleans")
    return x.apply(p.MAX, axes=axes, keepdims=keepdims, name=name or "Any")


@_reduction
def reduce_all(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """Whether every element is true."""
    x = _of_kind(x, "b", "booleans")
    return x.apply(p.MIN, axes=axes, keepdims=keepdims, name=name or "All")


@_reduction
def reduce_prod(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """The product. Its gradient is right when some factors are 0."""
    with name_scope(name, "Prod", [x]) as scope:
        if x.dtype == dtypes.float16:
            return cast(reduce_prod(widened(x), axes, keepdims), x.dtype, scope)
        result_like = x.apply(p.SUM, axes=axes, keepdims=keepdims)
        product = reshape(x, [-1]) if axes is None else x
        for axis in (0,) if axes is None else axes:
            product = product.apply(p.PRODUCT, axes=(axis,), keepdims=True)
        return product.apply(p.RESHAPE, shape=result_like.sizes, name=scope)


def finite_max(x: Tensor, axes: Axes) -> Tensor:
    """What to take off x so that exp() cannot overflow. It cancels, so it needs no gradient."""
    return finite_or_zero(reduce_max(x, axes, keepdims=True))


def finite_or_zero(shift: Tensor) -> Tensor:
    top = stop_gradient(shift)
    return is_finite(top).apply(p.WHERE, top, 0)


def log_of_odds(total: Tensor) -> Tensor:
    """The log of a sum of exponentials. If all are 0, their exponents get 0 and not 0 * inf."""
    empty = equal(total, 0)
    return log(total + cast(empty, total.dtype)) + empty.apply(p.WHERE, total.filled(-math.inf), 0)


@_reduction
def reduce_logsumexp(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    with name_scope(name, "ReduceLogSumExp", [x]) as scope:
        if x.dtype == dtypes.float16:
            return cast(reduce_logsumexp(widened(x), axes, keepdims), x.dtype, scope)
        top = finite_max(x, axes)
        total = log_of_odds(reduce_sum(exp(x - top), axes, keepdims=True)) + top
        return reduce_sum(total, axes, keepdims, scope)


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The p-norm of vectors, or with two axes the Frobenius, 1- or inf-norm of matrices.

    It does not overflow before its result does, and its gradient at 0 is 0.
    """
    axes, keep = fixed_axes(axis), renamed("keepdims", keepdims, "keep_dims", keep_dims)
    power = 2 if ord in ("euclidean", "fro") else ord
    if isinstance(power, str) or not power > 0 or len(axes or ()) > 2:
        raise InvalidArgumentError(f"norm() has no ord={ord!r} over the axes {axis}.")
    with name_scope(name, "norm", [tensor]) as scope:
        x = convert_to_tensor(tensor)
        if x.dtype == dtypes.float16:
            return cast(norm(widened(x), ord, axis, keep), x.dtype, scope)
        if axes is not None and len(axes) == 2 and not isinstance(ord, str):
            if ord not in (1, math.inf):
                raise UnsupportedError('The norm() of a matrix takes ord="fro", 1 or inf.')
            sums = reduce_sum(abs(x), axes[0 if ord == 1 else 1], keepdims=True)
            return reduce_max(sums, axes, keep, scope)
        if power in (1, math.inf):
            return (reduce_sum if power == 1 else reduce_max)(abs(x), axes, keep, scope)
        top = finite_max(abs(x), axes)
        scale = (top > 0).apply(p.WHERE, top, 1)
        if power == 2:
            root = reduce_sum(square(x / scale), axes, keepdims=True).apply(p.ROOT_OF_SQUARES)
        else:
            terms = abs(x / scale) ** power
            # Below the power 1 the slope at 0 is infinite. Like that of abs(), it is taken as 0.
            terms = equal(x, 0).apply(p.WHERE, 0, terms) if power < 1 else terms
            total = reduce_sum(terms, axes, keepdims=True)
            root = equal(total, 0).apply(p.WHERE, 0, total ** (1 / power))
        return reduce_sum(root * scale, axes, keep, scope)


def _position(
    primitive: p.Primitive, x: TensorLike, axis: Any, dimension: Any, dtype: Any, name: str | None
) -> Tensor:
    axis = fixed_axis(renamed("axis", axis, "dimension", dimension), default=0)
    if dtypes.as_dtype(dtype) == dtypes.int64:
        return apply(primitive, x, axis=axis, name=name)
    return cast(apply(primitive, x, axis=axis), dtype, name)


def argmax(
    input: TensorLike,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """Where along an axis, by default 0, the largest element first stands."""
    return _position(p.ARGMAX, input, axis, dimension, output_type, name)


def argmin(
    input: TensorLike,
    axis: Any = None,
    name: str | None = None,
    dimension: Any = None,
    output_type: Any = dtypes.int64,
) -> Tensor:
    """Where along an axis, by default 0, the smallest element first stands."""
    return _position(p.ARGMIN, input, axis, dimension, output_type, name)


def cumsum(
    x: TensorLike,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Running totals. `exclusive` leaves each element out of its own total."""
    options = {"exclusive": bool(exclusive), "reverse": bool(reverse)}
    return apply(
        p.CUMSUM,
        _of_kind(convert_to_tensor(x), "fiu", "numbers"),
        axis=fixed_axis(axis),
        name=name,
        **options,
    )


def cumprod(
    x: TensorLike,
    axis: Any = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Running products. Their gradient is right when some factors are 0."""
    with name_scope(name, "Cumprod", [x]) as scope:
        x, options = convert_to_tensor(x), {"axis": fixed_axis(axis), "reverse": bool(reverse)}
        if x.dtype == dtypes.float16:
            return cast(cumprod(widened(x), axis, exclusive, reverse), x.dtype, scope)
        before = x.apply(p.RECURRENCE, x.filled(0), start=1, **options)
        return apply(p.IDENTITY, before if exclusive else before * x, name=scope)


def count_nonzero(
    input_tensor: TensorLike = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: TensorLike = None,
) -> Tensor:
    """How many elements are not 0, or not false."""
    x = renamed("input", input, "input_tensor", input_tensor)
    with name_scope(name, "count_nonzero", [x]):
        ones = cast(cast(x, dtypes.bool_), dtypes.int64)
        return cast(reduce_sum(ones, axis, keepdims, None, reduction_indices, keep_dims), dtype)
