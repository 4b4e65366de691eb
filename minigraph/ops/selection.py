"""Picking, padding and ranking the elements of tensors."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from .. import primitives as p
from ..core import DTypeLike, Size, Tensor, TensorLike, shapes
from ..core.dtypes import bool_, int32, int64
from ..core.errors import InvalidArgumentError, ShapeError, refuse
from ..core.graph import convert_to_tensor
from ..primitives.indexing import at_points, masked
from ..support.arguments import building
from .arrays import concat, gather, identity, reshape, shape, unstack
from .graphs import apply, name_scope, op_scope
from .math import cast, equal, maximum, minimum
from .reductions import cumsum, reduce_max
from .sizes import AxesLike, fixed_axes, fixed_axis, known_rank, one_size
from .sources import fill

__all__ = [
    "boolean_mask", "gather_nd", "pad", "reverse", "segment_max", "segment_sum", "sequence_mask",
    "unique",
]  # fmt: skip


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def gather_nd(
    params: TensorLike, indices: TensorLike, name: str | None = None, batch_dims: int = 0
) -> Tensor:
    """The elements or slices whose coordinates lie along the last axis of `indices`."""
    refuse("gather_nd", batch_dims=batch_dims or None)
    with name_scope(name, "GatherNd", [params, indices]) as scope:
        x, points = convert_to_tensor(params), convert_to_tensor(indices)
        if not points.dims or not points.dims[-1]:
            raise ShapeError(
                f"gather_nd() needs to know the last size of {points}. Give it a shape such as "
                f"[None, 2].{points.built_at}"
            )
        return identity(at_points(x, 0, unstack(points, axis=-1), from_end=False), scope)


def boolean_mask(
    tensor: TensorLike, mask: TensorLike, name: str = "boolean_mask", axis: AxesLike = None
) -> Tensor:
    """The slices where the mask is true. It covers the first axes, or those from `axis` on."""
    with name_scope(name, values=[tensor, mask]) as scope:
        x, axis = convert_to_tensor(tensor), fixed_axis(axis, default=0)
        axis = axis if axis >= 0 else shapes.axis_of(axis, known_rank(x, "boolean_mask"))
        return identity(masked(x, cast(mask, bool_), axis), scope)


def reverse(tensor: TensorLike, axis: AxesLike, name: str | None = None) -> Tensor:
    """The elements in the opposite order along each of a list of axes."""
    with name_scope(name, "ReverseV2", [tensor]) as scope, building("reverse"):
        x, axes = convert_to_tensor(tensor), fixed_axes(axis) or ()
        for each in axes if x.dims is None else shapes.axes_of(axes, len(x.dims)):
            x = x.apply(p.INDEX, key=p.along(each, slice(None, None, -1)))
        return identity(x, scope)


def pad(
    tensor: TensorLike,
    paddings: Iterable[Iterable[Size]],
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: TensorLike = 0,
) -> Tensor:
    """More elements before and after, as `paddings[axis]` says: a constant, or a mirror image.

    The mode "SYMMETRIC" repeats the edge in the mirror, and "REFLECT" does not.
    """
    if mode.upper() not in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        raise InvalidArgumentError(f'mode is "CONSTANT", "REFLECT" or "SYMMETRIC", not {mode!r}.')
    with name_scope(name, "Pad", [tensor, paddings]) as scope:
        pairs = [(one_size(before), one_size(after)) for before, after in paddings]
        x = convert_to_tensor(tensor).apply(p.ENSURE_SHAPE, shape=(None,) * len(pairs))
        for axis, pair in enumerate(pairs):
            if pair != (0, 0) and mode.upper() == "CONSTANT":
                x = _framed(x, axis, pair, convert_to_tensor(constant_values, x.dtype))
            elif pair != (0, 0):
                x = _mirrored(x, axis, pair, edge=int(mode.upper() == "SYMMETRIC"))
        return identity(x, scope)


def _framed(x: Tensor, axis: int, pair: tuple[Size, Size], value: Tensor) -> Tensor:
    sizes = [x.size_along(at) for at in range(len(x.shape))]
    before, after = (fill([*sizes[:axis], size, *sizes[axis + 1 :]], value) for size in pair)
    return concat([before, x, after], axis)


def _mirrored(x: Tensor, axis: int, pair: tuple[Size, Size], edge: int) -> Tensor:
    length = x.size_along(axis)
    before, after = (cast(size, int64) if isinstance(size, Tensor) else size for size in pair)
    fits = (before >= 0) & (after >= 0) & (before < length + edge) & (after < length + edge)
    x = x.apply(p.REQUIRE, fits, problem=f"pad() cannot mirror more of axis {axis} than there is.")
    at = apply(p.RANGE, size=before + length + after, dtype=int64) - before
    return gather(x, minimum(maximum(at, -at - edge), 2 * length - 2 + edge - at), axis=axis)


def unique(x: TensorLike, out_idx: DTypeLike = int32, name: str | None = None) -> Unique:
    """A vector's values in the order that they first appear, and which of them each element is."""
    with op_scope(name, "Unique", x) as (x, scope):
        first = x.apply(p.FIRST_PLACES)
        new = equal(first, apply(p.RANGE, size=first.size_along(0), dtype=int64))
        numbers = cumsum(cast(new, out_idx), exclusive=True)
        return Unique(identity(masked(x, new, 0), scope), gather(numbers, first))


def _by_segment(how: p.Primitive, data: TensorLike, ids: Tensor, **attrs: Any) -> Tensor:
    ids = ids.apply(p.ENSURE_SHAPE, shape=(None,))
    return apply(how, data, ids, size=maximum(reduce_max(cast(ids, int64)) + 1, 0), **attrs)


def segment_sum(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Row i is the sum of the rows of `data` whose id is i, up to the largest id."""
    with op_scope(name, "SegmentSum", segment_ids, data) as (ids, scope):
        return _by_segment(p.SCATTER, data, ids, axis=0, name=scope)


def segment_max(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Row i has the largest of the rows whose id is i, or 0 if there are none."""
    with op_scope(name, "SegmentMax", segment_ids, data) as (ids, scope):
        return _by_segment(p.SEGMENT_MAX, data, ids, name=scope)


def top_k(input: TensorLike, k: Size = 1, sorted: bool = True, name: str | None = None) -> TopK:
    """The k largest along the last axis, and their indices. They always come largest first."""
    with op_scope(name, "TopKV2", input, k) as (x, scope):
        places = x.apply(p.LARGEST_PLACES, count=one_size(k))
        firsts = x[..., :1]
        rows = apply(p.RANGE, size=firsts.count(None, int64), dtype=int64)
        starts = reshape(rows, shape(firsts)) * x.size_along(-1)
        values = gather(reshape(x, [-1]), starts + places, name=scope)
        return TopK(values.apply(p.ENSURE_SHAPE, shape=places.sizes), cast(places, int32))


def sequence_mask(
    lengths: TensorLike,
    maxlen: Size | None = None,
    dtype: DTypeLike = bool_,
    name: str | None = None,
) -> Tensor:
    """For each length, a row of `maxlen` that starts with so many trues. The default fits all."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]) as scope:
        ends = cast(lengths, int64)
        size = one_size(maximum(reduce_max(ends), 0) if maxlen is None else maxlen)
        places = ends.graph.apply(p.RANGE, size=size, dtype=int64)
        return identity(cast(places < ends[..., None], dtype), scope)
