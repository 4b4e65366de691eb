"""Tensors that start from nothing: placeholders, constants, fills and ranges."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import DTypeLike, Size, Tensor, TensorLike, dtypes, shapes
from ..core.dtypes import as_dtype, float32, int32, to_array
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError, user_line
from ..core.graph import convert_to_tensor, shared_dtype
from .graphs import apply, name_scope, op_scope
from .math import cast, ceil, equal, maximum, not_equal
from .sizes import ShapeLike, all_sizes, fixed_axis, known_rank, one_size

__all__ = [
    "constant", "eye", "fill", "linspace", "one_hot", "ones", "ones_like",
    "placeholder_with_default", "range", "zeros", "zeros_like",
]  # fmt: skip


def placeholder_with_default(
    input: TensorLike, shape: ShapeLike, name: str | None = None
) -> Tensor:
    """An input that is `input` unless it is fed."""
    x, dims = apply(p.DEFAULT, input, name=name), shapes.as_shape(shape)
    x.set_shape(dims)
    x.dims = dims  # A feed may have any shape that this allows.
    return x


def constant(
    value: Any,
    dtype: DTypeLike = None,
    shape: ShapeLike | None = None,
    name: str = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A copy of `value`. With a `shape`, one value fills it, or the values are laid out in it."""
    if shape is None:
        return convert_to_tensor(value, dtype, name)
    array = to_array(value, None if dtype is None else as_dtype(dtype))
    sizes = all_sizes(shape)
    if sizes != array.shape and (verify_shape or array.size not in (1, shapes.size(sizes))):
        raise ShapeError(
            f"A value of shape {array.shape} does not fill {sizes}.\n  built at {user_line()}"
        )
    if array.size == 1 and shapes.size(sizes) != 1:
        return fill(sizes, array.reshape(()), name)
    return convert_to_tensor(array.reshape(sizes), name=name)


def fill(dims: ShapeLike, value: TensorLike, name: str | None = None) -> Tensor:
    """The scalar `value` in every element of the shape `dims`."""
    with op_scope(name, "Fill", value, dims) as (scalar, scope):
        if scalar.dims != ():
            scalar = scalar.apply(p.ENSURE_SHAPE, shape=())
        return scalar.apply(p.BROADCAST, shape=all_sizes(dims), name=scope)


def zeros(shape: ShapeLike, dtype: DTypeLike = float32, name: str | None = None) -> Tensor:
    """All 0."""
    return fill(shape, to_array(0, as_dtype(dtype)), name or "zeros")


def ones(shape: ShapeLike, dtype: DTypeLike = float32, name: str | None = None) -> Tensor:
    """All 1."""
    return fill(shape, to_array(1, as_dtype(dtype)), name or "ones")


def _like(tensor: TensorLike, value: int, dtype: DTypeLike, name: str) -> Tensor:
    x = convert_to_tensor(tensor)
    scalar = x.graph.convert(value, x.dtype if dtype is None else as_dtype(dtype))
    return scalar.apply(p.BROADCAST, shape=x.sizes, name=name)


def zeros_like(
    tensor: TensorLike, dtype: DTypeLike = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """All 0, in the shape of `tensor`. The result is the same for either `optimize`."""
    return _like(tensor, 0, dtype, name or "zeros_like")


def ones_like(
    tensor: TensorLike, dtype: DTypeLike = None, name: str | None = None, optimize: bool = True
) -> Tensor:
    """All 1, in the shape of `tensor`. The result is the same for either `optimize`."""
    return _like(tensor, 1, dtype, name or "ones_like")


def range(
    start: TensorLike,
    limit: TensorLike | None = None,
    delta: TensorLike = 1,
    dtype: DTypeLike = None,
    name: str = "range",
) -> Tensor:
    """start, start + delta, ... up to but without `limit`. With one argument, from 0 up to it."""
    ends = [0, start, delta] if limit is None else [start, limit, delta]
    with name_scope(name, "range", ends) as scope:
        natural = [shared_dtype([end]) for end in ends]
        widest = max(natural, key=lambda each: (each.kind == "f", each.itemsize))
        dtype = widest if dtype is None else as_dtype(dtype)
        if dtype.kind == "i" and widest.kind == "i" and isinstance(delta, int) and delta == 1:
            # Whole-number arithmetic lets a plan keep a size such as shape(x)[0] as a name.
            first, last = (_operand(end, dtype) for end in ends[:2])
            steps = apply(p.RANGE, size=one_size(maximum(last - first, 0)), dtype=dtype)
            return apply(p.ADD, first, steps, name=scope)
        # Counted in the result's own float type, as TF1 does, 0.9 / 0.3 is 3 and not a bit more.
        counting = dtype if dtype.kind == "f" else dtypes.float64
        first, last, step = (_operand(end, counting) for end in ends)
        if not isinstance(delta, Tensor) and delta == 0:
            raise InvalidArgumentError(f"range() cannot step by 0.\n  built at {user_line()}")
        step = step.apply(p.REQUIRE, not_equal(step, 0), problem="range() cannot step by 0.")
        size = one_size(cast(maximum(ceil((last - first) / step), 0), dtypes.int64))
        first, step = (_operand(end, dtype) for end in ends[::2])
        return apply(p.ADD, first, apply(p.RANGE, size=size, dtype=dtype) * step, name=scope)


def _operand(value: TensorLike, dtype: dtypes.DType) -> Tensor:
    return cast(value, dtype) if isinstance(value, Tensor) else convert_to_tensor(value, dtype)


def linspace(start: TensorLike, stop: TensorLike, num: Size, name: str | None = None) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, both included."""
    with name_scope(name, "LinSpace", [start, stop, num]) as scope:
        dtype = shared_dtype([start, stop], floats=True)
        steps = apply(p.RANGE, size=one_size(num), dtype=dtype)
        fraction = steps / maximum(steps.count(None, dtype) - 1, 1)
        return apply(p.ADD, start * (1 - fraction), stop * fraction, name=scope)


def eye(
    num_rows: Size,
    num_columns: Size | None = None,
    batch_shape: Iterable[Size] | None = None,
    dtype: DTypeLike = float32,
    name: str | None = None,
) -> Tensor:
    """The identity matrix, or a batch of them."""
    sizes = all_sizes([num_rows, num_rows if num_columns is None else num_columns])
    with name_scope(name, "eye", sizes) as scope:
        rows, columns = (apply(p.RANGE, size=size, dtype=int32) for size in sizes)
        batch = () if batch_shape is None else all_sizes(list(batch_shape))
        matrix = cast(equal(rows[:, None], columns), dtype)
        return matrix.apply(p.BROADCAST, shape=batch + sizes, name=scope)


def one_hot(
    indices: TensorLike,
    depth: Size,
    on_value: TensorLike | None = None,
    off_value: TensorLike | None = None,
    axis: int | None = None,
    dtype: DTypeLike = None,
    name: str | None = None,
) -> Tensor:
    """A new axis of size `depth` that is on at each index. An index out of range is all off."""
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        indices, axis = convert_to_tensor(indices), fixed_axis(axis, default=-1)
        if indices.dtype.kind not in "iu":
            raise DTypeError(f"one_hot() takes integers. Use cast().{indices.built_at}")
        given = [value for value in (on_value, off_value) if value is not None]
        dtype = shared_dtype(given or [np.float32(0)]) if dtype is None else as_dtype(dtype)
        classes = apply(p.RANGE, size=one_size(depth), dtype=dtypes.int64)
        if axis != -1:
            rank = known_rank(indices, "one_hot") + 1
            classes = classes[(slice(None),) + (None,) * (rank - 1 - shapes.axis_of(axis, rank))]
        hot = equal(cast(indices, dtypes.int64).apply(p.EXPAND_DIMS, axes=(axis,)), classes)
        on = convert_to_tensor(1 if on_value is None else on_value, dtype)
        return hot.apply(p.WHERE, on, 0 if off_value is None else off_value, name=scope)
