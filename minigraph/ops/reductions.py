"""Sums, means, extremes and norms over some axes, or over all."""

import math
from collections.abc import Callable
from typing import Protocol

from .. import primitives as p
from ..core import Axes, DTypeLike, Tensor, TensorLike, dtypes
from ..core.errors import DTypeError, InvalidArgumentError, UnsupportedError
from ..core.graph import convert_to_tensor
from ..support.arguments import renamed
from .arrays import reshape
from .graphs import apply, name_scope, op_scope
from .math import abs, cast, equal, exp, narrowed, published, square, widened
from .sizes import AxesLike, fixed_axes, fixed_axis

__all__ = [
    "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "norm", "reduce_all", "reduce_any",
    "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum",
]  # fmt: skip


class _Reduction(Protocol):
    def __call__(
        self,
        input_tensor: TensorLike,
        axis: AxesLike = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: AxesLike = None,
        keep_dims: bool | None = None,
    ) -> Tensor: ...


def _reduction(build: Callable[[Tensor, Axes, bool, str | None], Tensor]) -> _Reduction:
    """Give `build` the signature that TF1's reductions share, old argument names included."""

    def function(
        input_tensor: TensorLike,
        axis: AxesLike = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: AxesLike = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axes = fixed_axes(renamed("axis", axis, "reduction_indices", reduction_indices))
        keep = bool(renamed("keepdims", keepdims, "keep_dims", keep_dims))
        return build(convert_to_tensor(input_tensor), axes, keep, name)

    return published(function, build.__name__, build.__doc__ or "")


def _checked(x: Tensor, booleans: bool = False) -> Tensor:
    kinds, described = ("b", "booleans") if booleans else ("fiu", "numbers")
    if x.dtype.kind not in kinds:
        raise DTypeError(f"Expected {described}, not {x}. Use cast().{x.built_at}")
    return x


def _one_op(public_name: str, primitive: p.Primitive, doc: str, logical: str = "") -> _Reduction:
    """A reduction of numbers, or if `logical` gives its node a name, of booleans."""

    def build(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
        x = _checked(x, booleans=bool(logical))
        return x.apply(primitive, axes=axes, keepdims=keepdims, name=name or logical)

    return _reduction(published(build, public_name, doc))


reduce_sum = _one_op("reduce_sum", p.SUM, "The sum.")
reduce_max = _one_op("reduce_max", p.MAX, "The largest element. Ties share the gradient equally.")
reduce_min = _one_op("reduce_min", p.MIN, "The smallest element. Ties share the gradient equally.")
reduce_any = _one_op("reduce_any", p.MAX, "Whether any element is true.", logical="Any")
reduce_all = _one_op("reduce_all", p.MIN, "Whether every element is true.", logical="All")


@_reduction
def reduce_mean(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """The mean. That of integers is a float64."""
    x = cast(x, dtypes.float64) if x.dtype.kind in "iu" else x
    if x.dtype == dtypes.float16:
        # Neither the sum nor the count would fit.
        return cast(reduce_mean(widened(x), axes, keepdims), x.dtype, name)
    return x.apply(p.MEAN, axes=axes, keepdims=keepdims, name=name)


@_reduction
def reduce_prod(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """The product. Its gradient is right when some factors are 0."""
    with name_scope(name, "Prod", [x]) as scope:
        result_like = x.apply(p.SUM, axes=axes, keepdims=keepdims)
        product = widened(reshape(x, [-1]) if axes is None else x)
        for axis in (0,) if axes is None else axes:
            product = product.apply(p.PRODUCT, axes=(axis,), keepdims=True)
        return narrowed(product.apply(p.RESHAPE, shape=result_like.sizes), x, scope)


@_reduction
def reduce_logsumexp(x: Tensor, axes: Axes, keepdims: bool, name: str | None) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    with name_scope(name, "ReduceLogSumExp", [x]) as scope:
        wide = widened(x)
        top = p.finite_max(wide, axes)
        total = p.log_of_odds(reduce_sum(exp(wide - top), axes, keepdims=True)) + top
        return narrowed(reduce_sum(total, axes, keepdims), x, scope)


def norm(
    tensor: TensorLike,
    ord: float | str = "euclidean",
    axis: AxesLike = None,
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
    with op_scope(name, "norm", tensor) as (given, scope):
        x = widened(given)
        if axes is not None and len(axes) == 2 and not isinstance(ord, str):
            if ord not in (1, math.inf):
                raise UnsupportedError('The norm() of a matrix takes ord="fro", 1 or inf.')
            sums = reduce_sum(abs(x), axes[0 if ord == 1 else 1], keepdims=True)
            return narrowed(reduce_max(sums, axes, keep), given, scope)
        if power in (1, math.inf):
            combined = reduce_sum if power == 1 else reduce_max
            return narrowed(combined(abs(x), axes, keep), given, scope)
        top = p.finite_max(abs(x), axes)
        scale = (top > 0).apply(p.WHERE, top, 1)
        if power == 2:
            root = reduce_sum(square(x / scale), axes, keepdims=True).apply(p.ROOT_OF_SQUARES)
        else:
            terms = abs(x / scale) ** power
            # At 0 the slope is taken as 0, though it is infinite below the power 1.
            terms = terms if 1 < power < 2 else equal(x, 0).apply(p.WHERE, 0, terms)
            total = reduce_sum(terms, axes, keepdims=True)
            root = equal(total, 0).apply(p.WHERE, 0, total ** (1 / power))
        return narrowed(reduce_sum(root * scale, axes, keep), given, scope)


def _position(public_name: str, primitive: p.Primitive, which: str) -> Callable[..., Tensor]:
    def position(
        input: TensorLike,
        axis: AxesLike = None,
        name: str | None = None,
        dimension: AxesLike = None,
        output_type: DTypeLike = dtypes.int64,
    ) -> Tensor:
        axis = fixed_axis(renamed("axis", axis, "dimension", dimension), default=0)
        if dtypes.as_dtype(output_type) == dtypes.int64:
            return apply(primitive, input, axis=axis, name=name)
        return cast(apply(primitive, input, axis=axis), output_type, name)

    doc = f"The index of the {which} element along an axis, by default 0. A tie gives the first."
    return published(position, public_name, doc)


argmax, argmin = _position("argmax", p.ARGMAX, "largest"), _position("argmin", p.ARGMIN, "smallest")


def cumsum(
    x: TensorLike,
    axis: AxesLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Running totals. `exclusive` leaves each element out of its own total."""
    x, options = convert_to_tensor(x), {"exclusive": bool(exclusive), "reverse": bool(reverse)}
    return _checked(x).apply(p.CUMSUM, axis=fixed_axis(axis), name=name, **options)


def cumprod(
    x: TensorLike,
    axis: AxesLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Running products. Their gradient is right when some factors are 0."""
    with op_scope(name, "Cumprod", x) as (x, scope):
        wide, options = widened(x), {"axis": fixed_axis(axis), "reverse": bool(reverse)}
        before = wide.apply(p.RECURRENCE, wide.filled(0), start=1, **options)
        return narrowed(before if exclusive else before * wide, x, scope)


def count_nonzero(
    input_tensor: TensorLike | None = None,
    axis: AxesLike = None,
    keepdims: bool | None = None,
    dtype: DTypeLike = dtypes.int64,
    name: str | None = None,
    reduction_indices: AxesLike = None,
    keep_dims: bool | None = None,
    input: TensorLike | None = None,
) -> Tensor:
    """How many elements are not 0, or not false."""
    x = renamed("input", input, "input_tensor", input_tensor)
    with name_scope(name, "count_nonzero", [x]):
        ones = cast(cast(x, dtypes.bool_), dtypes.int64)
        return cast(reduce_sum(ones, axis, keepdims, None, reduction_indices, keep_dims), dtype)
