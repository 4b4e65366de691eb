"""Asking for shapes, and reshaping, joining, cutting and picking from tensors."""

import builtins
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from numbers import Integral
from typing import Any

from .. import primitives as p
from ..core import DTypeLike, Size, Tensor, TensorLike, shapes
from ..core.dtypes import as_dtype, int32
from ..core.errors import InvalidArgumentError, ShapeError, refuse
from ..core.graph import convert_to_tensor, shared_dtype
from ..support.arguments import renamed
from .graphs import apply, name_scope, op_scope
from .math import cast
from .sizes import AxesLike, ShapeLike, all_sizes, fixed_axes, fixed_axis, one_size

__all__ = [
    "concat", "diag", "expand_dims", "gather", "identity", "newaxis", "rank", "reshape", "shape",
    "size", "slice", "split", "squeeze", "stack", "stop_gradient", "tile", "transpose",
    "unsorted_segment_sum", "unstack",
]  # fmt: skip

newaxis = None


def identity(input: TensorLike, name: str | None = None) -> Tensor:
    """The same value, under another name."""
    return apply(p.IDENTITY, input, name=name)


def stop_gradient(input: TensorLike, name: str | None = None) -> Tensor:
    """The same value, which gradients treat as a constant."""
    return apply(p.STOP_GRADIENT, input, name=name)


def shape(input: TensorLike, name: str | None = None, out_type: DTypeLike = int32) -> Tensor:
    """The shape at run time, as a vector."""
    x = convert_to_tensor(input)
    return x.graph.apply(p.SHAPE, shape=x.sizes, dtype=as_dtype(out_type), name=name)


def size(input: TensorLike, name: str | None = None, out_type: DTypeLike = int32) -> Tensor:
    """The number of elements."""
    x = convert_to_tensor(input)
    return x.graph.apply(p.COUNT, shape=x.sizes, axes=None, dtype=as_dtype(out_type), name=name)


def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """The number of axes."""
    return size(shape(input), name or "Rank")


def reshape(tensor: TensorLike, shape: ShapeLike, name: str | None = None) -> Tensor:
    """The same elements in another shape. One size may be -1, for whatever fits."""
    return apply(p.RESHAPE, tensor, shape=all_sizes(shape), name=name)


def transpose(
    a: TensorLike, perm: AxesLike = None, name: str = "transpose", conjugate: bool = False
) -> Tensor:
    """The axes in the order `perm`, or reversed. Real numbers are their own conjugates."""
    return apply(p.TRANSPOSE, a, perm=fixed_axes(perm), name=name)


def expand_dims(
    input: TensorLike, axis: AxesLike = None, name: str | None = None, dim: AxesLike = None
) -> Tensor:
    """A new axis of size 1."""
    axes = (fixed_axis(renamed("axis", axis, "dim", dim)),)
    return apply(p.EXPAND_DIMS, input, axes=axes, name=name)


def squeeze(
    input: TensorLike, axis: AxesLike = None, name: str | None = None, squeeze_dims: AxesLike = None
) -> Tensor:
    """Without the given axes of size 1, or without all of them."""
    axes = fixed_axes(renamed("axis", axis, "squeeze_dims", squeeze_dims))
    return apply(p.SQUEEZE, input, axes=axes or None, name=name)


def in_one_dtype(values: Sequence[TensorLike]) -> list[Tensor]:
    dtype = shared_dtype(values)
    return [convert_to_tensor(value, dtype) for value in values]


def _parts(values: Any, function: str) -> list[Tensor]:
    items = list(values) if hasattr(values, "__iter__") else []
    if not items:
        raise InvalidArgumentError(f"{function}() takes a list of tensors first, not {values!r}.")
    return in_one_dtype(items)


def concat(values: Sequence[TensorLike], axis: AxesLike, name: str = "concat") -> Tensor:
    """Tensors joined along an axis that they have."""
    with name_scope(name, "concat", values) as scope:
        parts = [values] if isinstance(values, Tensor) else _parts(values, "concat")
        return apply(p.CONCAT, *parts, axis=fixed_axis(axis), name=scope)


def stack(values: Sequence[TensorLike], axis: int = 0, name: str = "stack") -> Tensor:
    """Tensors of one shape joined along a new axis."""
    with name_scope(name, "stack", values) as scope:
        return concat([expand_dims(x, axis) for x in _parts(values, "stack")], axis, scope)


def unstack(
    value: TensorLike, num: int | None = None, axis: int = 0, name: str = "unstack"
) -> list[Tensor]:
    """The slices along an axis, each without that axis."""
    x, axis = convert_to_tensor(value), fixed_axis(axis)
    length = x.size_along(axis)
    if isinstance(count := length if num is None else num, Tensor):
        raise ShapeError(f"The size of axis {axis} is unknown, so unstack() needs num.{x.built_at}")
    problem = f"unstack() expected {count} slices along axis {axis}."
    x = _checked(x, length == shapes.few_pieces(count), problem)
    return [x.apply(p.INDEX, key=p.along(axis, at), name=name) for at in range(count)]


def _checked(x: Tensor, holds: bool | Tensor, problem: str) -> Tensor:
    """`x`, once a condition on its sizes holds. If they are unknown, the run checks it."""
    if holds is False:
        raise ShapeError(f"{problem} The shape is {x.shape}.{x.built_at}")
    return x if holds is True else x.apply(p.REQUIRE, holds, problem=problem)


def _long(size: Any) -> Any:
    return cast(size, "int64") if isinstance(size, Tensor) else size


def split(
    value: TensorLike,
    num_or_size_splits: Any,
    axis: int = 0,
    num: int | None = None,
    name: str = "split",
) -> list[Tensor]:
    """That many equal pieces along an axis, or pieces of those sizes. One size may be -1."""
    x, axis = convert_to_tensor(value), fixed_axis(axis)
    length = x.size_along(axis)
    if isinstance(num_or_size_splits, Integral):
        count = shapes.few_pieces(int(num_or_size_splits))
        sizes = [length // max(count, 1)] * count
    else:
        sizes = [_long(size) for size in all_sizes(num_or_size_splits)]
        rest = length - sum(size for size in sizes if size != -1)
        sizes = [rest if size == -1 else size for size in sizes]
    if num not in (None, len(sizes)) or any(isinstance(size, int) and size < 0 for size in sizes):
        raise ShapeError(f"split() cannot make the pieces {num_or_size_splits}.{x.built_at}")
    ends = list(accumulate(sizes, initial=0))
    problem = f"The pieces of split() must add up to the size of axis {axis}."
    x = _checked(x, length == ends[-1], problem)
    keys = [p.along(axis, builtins.slice(*cut)) for cut in zip(ends, ends[1:])]
    return [x.apply(p.INDEX, key=key, name=name) for key in keys]


def slice(input_: TensorLike, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of shape `size` that starts at `begin`. A size of -1 reaches the end."""
    x = convert_to_tensor(input_)
    begins, sizes = (list(map(_long, all_sizes(list(each)))) for each in (begin, size))
    if len(begins) != len(sizes) or x.shape.ndims not in (None, len(sizes)):
        raise ShapeError(f"slice() needs a begin and a size for each axis of {x}.{x.built_at}")
    key = []
    for axis, (start, count) in enumerate(zip(begins, sizes)):
        length = x.size_along(axis)
        if isinstance(count, Tensor):
            end: Size = apply(p.EQUAL, count, -1).apply(p.WHERE, length, start + count)
        else:
            end = length if count == -1 else start + count
        inside = (start >= 0) & (start <= end) & (end <= length)
        x = _checked(x, inside, f"slice() reaches outside axis {axis}.")
        key.append(builtins.slice(start, end))
    return identity(x[tuple(key)], name or "Slice")


def tile(input: TensorLike, multiples: Iterable[Size], name: str | None = None) -> Tensor:
    """The whole tensor repeated `multiples[i]` times along each axis i."""
    with name_scope(name, "Tile", [input, multiples]) as scope:
        x, times = convert_to_tensor(input), list(map(_long, all_sizes(list(multiples))))
        x = x.apply(p.ENSURE_SHAPE, shape=(None,) * len(times))
        sizes = [x.size_along(axis) for axis in range(len(times))]
        spaced = x.apply(p.EXPAND_DIMS, axes=tuple(range(0, 2 * len(times), 2)))
        copies = spaced.apply(p.BROADCAST, shape=tuple(chain(*zip(times, sizes))))
        return reshape(copies, [count * size for count, size in zip(times, sizes)], scope)


def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: bool | None = None,
    name: str | None = None,
    axis: AxesLike = None,
    batch_dims: int = 0,
) -> Tensor:
    """The slices at `indices` along an axis. An index out of range is always an error."""
    refuse("gather", batch_dims=batch_dims or None, validate_indices=validate_indices is False)
    return apply(p.GATHER, params, indices, axis=fixed_axis(axis, default=0), name=name)


def unsorted_segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: Size, name: str | None = None
) -> Tensor:
    """Row i is the sum of the rows of `data` whose id is i. Negative ids are left out."""
    with op_scope(name, "UnsortedSegmentSum", segment_ids, data, num_segments) as (ids, scope):
        count, ids = one_size(num_segments), cast(ids, "int64")
        ids = ids.apply(p.REQUIRE, ids < _long(count), problem="A segment id is too large.")
        # Row 0 collects the negative ids, and is then dropped.
        rows = (ids < 0).apply(p.WHERE, 0, ids + 1)
        sums = apply(p.SCATTER, data, rows, axis=0, size=count + 1)
        return sums.apply(p.INDEX, key=(builtins.slice(1, None),), name=scope)


def diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    """A matrix with this vector on its diagonal and zeros elsewhere."""
    with op_scope(name, "Diag", diagonal) as (x, scope):
        flat = reshape(x, [-1])
        at = apply(p.RANGE, size=flat.size_along(0), dtype=int32)
        return reshape((at[:, None] == at).apply(p.WHERE, flat, 0), joined_shape(x, x), scope)


def joined_shape(a: Tensor, b: Tensor) -> Tensor | list[Size]:
    """The sizes of a, and then those of b."""
    if a.dims is None or b.dims is None:
        return concat([shape(a), shape(b)], 0)
    return [x.size_along(axis) for x in (a, b) for axis in range(len(x.shape))]
