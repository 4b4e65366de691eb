"""Primitives that cut, pick and join. The gradient of each moves the elements back."""

import math
from collections.abc import Sequence
from itertools import accumulate
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from ..core import Array, Axes, Shape, Tensor, shapes
from ..core.dtypes import int64
from ..core.errors import InvalidArgumentError, ShapeError
from ..core.primitive import Gradients, Primitive
from ..core.rules import movement, reshaping
from ..core.shapes import UNKNOWN_BOUND, show

Key: TypeAlias = tuple[Any, ...]
MOVEMENTS = ("movement", "reshape", "selection")


def full_key(key: Key, rank: int) -> Key:
    """An index with an item for every axis, in place of `...` or a short end."""
    missing = rank - sum(item is not None and item is not ... for item in key)
    if missing < 0:
        raise ShapeError(f"There are more indices than the tensor has axes ({rank}).")
    at = key.index(...) if ... in key else len(key)
    return key[:at] + (slice(None),) * missing + key[at + 1 :]


def along(axis: int, item: object) -> Key:
    """The index that applies `item` to one axis."""
    everything = (slice(None),)
    return everything * axis + (item,) if axis >= 0 else (..., item) + everything * (-axis - 1)


def cut_axes(key: Key, shape: Key, without_axis: type = NoneType) -> tuple[int, ...]:
    """The axes that are not taken whole: those of the tensor, or with `int`, those of the part."""
    items = [item for item in full_key(key, len(shape)) if not isinstance(item, without_axis)]
    return tuple(axis for axis, item in enumerate(items) if item not in (None, slice(None)))


def sliced(size: Any, item: slice) -> tuple[Any, int, Any]:
    """The first index, the step and the count. Unlike `slice.indices` it takes symbolic sizes."""
    step = 1 if item.step is None else int(item.step)
    if step == 0:
        raise ShapeError("A slice cannot have step 0.")
    low, high = (0, size) if step > 0 else (-1, size - 1)
    first, last = (
        end if bound is None else max(bound + size, low) if bound < 0 else min(bound, high)
        for bound, end in zip((item.start, item.stop), (low, high) if step > 0 else (high, low))
    )
    span = last - first if step > 0 else first - last
    return first, step, max(0, (span + abs(step) - 1) // abs(step))


def _indexed(x: Shape, key: Key) -> Shape:
    if x is None:
        return None
    result, sizes = list[int | None](), iter(x)
    for item in full_key(key, len(x)):
        size, item = (1, slice(None)) if item is None else (next(sizes), item)
        if isinstance(item, slice):
            unknown = size is None or UNKNOWN_BOUND in (item.start, item.stop, item.step)
            result.append(None if unknown else sliced(size, item)[2])
        elif size is not None and not -size <= item < size:
            raise ShapeError(f"Index {item} is out of range for an axis of size {size}.")
    return tuple(result)


def placed(*parts: Array, keys: Sequence[Key], shape: tuple[int, ...]) -> Array:
    """The sum of these parts, each at its own index in an array of zeros."""
    result = np.zeros(shape, parts[0].dtype)
    for key, part in zip(keys, parts):
        result[key] += part
    return result


def _concatenated(*parts: Shape, axis: int) -> Shape:
    if not (known := [part for part in parts if part is not None]):
        return None
    axis, rest = shapes.axis_of(axis, len(known[0])), (None,) * len(known[0])
    for part in known:
        if len(part) != len(rest) or not shapes.compatible(rest, with_size(part, axis, None)):
            raise ShapeError(f"{show(known[0])} and {show(part)} may differ only in axis {axis}.")
        rest = shapes.merge(rest, with_size(part, axis, None)) or ()  # type: ignore[assignment]
    sizes: list[Any] = [part and part[axis] for part in parts]
    return with_size(rest, axis, None if None in sizes else sum(sizes))


def with_size(shape: Key, axis: int, *sizes: object, count: int = 1) -> Key:
    """`shape` with `sizes` in place of `count` axes from `axis` on."""
    axis = shapes.axis_of(axis, len(shape) - count + 1)
    return shape[:axis] + sizes + shape[axis + count :]


def _cut_apart(y: Tensor, g: Any, wanted: Sequence[int]) -> Gradients:
    axis = y.attrs["axis"]
    ends = [0, *accumulate(part.size_along(axis) for part in y.inputs)]
    return [g[0].apply(INDEX, key=along(axis, slice(*ends[at : at + 2]))) for at in wanted]


def check_indices(indices: Array, size: int) -> Array:
    if (outside := np.ravel(indices)[np.ravel((indices < 0) | (indices >= size))]).size:
        raise InvalidArgumentError(f"Index {outside[0]} is not in the range [0, {size}).")
    return indices


def scattered(x: Array, indices: Array, axis: int, size: int) -> Array:
    shape = with_size(x.shape, axis, size, count=check_indices(indices, size).ndim)
    if size > indices.size:
        # Add up among the rows that are used, since a table may have millions that are not.
        used, places = np.unique(indices, return_inverse=True)
        sums = scattered(x, places.reshape(indices.shape), axis, len(used))
        return placed(sums, keys=[along(axis, used)], shape=shape)
    # Many float32 terms can land on one element, and `at` adds them one by one.
    result = np.zeros(math.prod(shape), np.float64 if x.dtype.kind == "f" else x.dtype)
    targets = np.arange(result.size).reshape(shape).take(indices, axis)
    np.add.at(result, targets.ravel(), np.asarray(x, result.dtype).ravel())
    return result.reshape(shape).astype(x.dtype, copy=False)


def _scattered(x: Shape, indices: Shape, axis: int, size: int | None) -> Shape:
    if x is None or indices is None:
        return None
    axis = shapes.axis_of(axis, len(x) - len(indices) + 1)
    shapes.merge(x[axis : axis + len(indices)], indices)
    return shapes.valid(with_size(x, axis, size, count=len(indices)))


def _merged(x: Shape, axis: int, count: int) -> Shape:
    if x is None:
        return None
    axis = shapes.axis_of(axis, len(x) - count + 1)
    return with_size(x, axis, shapes.size(x[axis : axis + count]), count=count)


def _squeezed(x: Shape, axes: Axes) -> Shape:
    if x is None or (axes is None and None in x):
        return None
    gone = [a for a in shapes.axes_of(axes, len(x)) if axes is not None or x[a] == 1]
    if any(x[axis] not in (1, None) for axis in gone):
        raise ShapeError(f"Only axes of size 1 can be squeezed, not {axes} of {show(x)}.")
    return tuple(size for axis, size in enumerate(x) if axis not in gone)


def _lined_up_with_rows(condition: Shape, branches: tuple[Shape, Shape]) -> Shape:
    """TF1's `where` reads a vector as choosing rows, where broadcasting would choose columns."""
    if condition is None or len(condition) != 1:
        return condition
    both = shapes.broadcast(*branches)
    return None if both is None else condition + (1,) * (len(both) - 1)


def _with_rank_of_logits(labels: Shape, logits: Shape) -> Shape:
    """TF1's softmax cross-entropy takes extra axes of size 1, such as (1, n, k) for (n, k)."""
    if labels is None or logits is None:
        return None
    ones = [at for at, size in enumerate(labels[:-1]) if size == 1]
    extra = ones[: max(len(labels) - len(logits), 0)]
    kept = tuple(size for at, size in enumerate(labels) if at not in extra)
    return None if len(kept) > len(logits) and None in kept else kept


def _transposed(x: Shape, perm: Axes) -> Shape:
    if x is None:
        return None if perm is None else (None,) * len(perm)
    if perm is not None and len(perm) != len(x):
        raise ShapeError(f"The order {perm} must name each axis of {show(x)} once.")
    return x[::-1] if perm is None else tuple(x[axis] for axis in shapes.axes_of(perm, len(x)))


def _transpose_back(g: Tensor, y: Tensor, x: Tensor, perm: Axes) -> Tensor:
    inverse = perm and tuple(np.argsort(shapes.axes_of(perm, len(perm))).tolist())
    return g.apply(TRANSPOSE, perm=inverse)


def overlap(a: Key, b: Key) -> Key:
    """The index of the corner that two shapes have in common."""
    return tuple(slice(min(m, n)) for m, n in zip(a, b))


def _fitted(x: Array, shape: tuple[int, ...]) -> Array:
    corner = overlap(x.shape, shape)
    return x if x.shape == shape else placed(x[corner], keys=[corner], shape=shape)


def first_places(x: Array) -> Array:
    """For each element of a vector, where its value first stands. NaN equals nothing."""
    _, first, among_unique = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
    return first[among_unique]


# fmt: off
TRANSPOSE: Primitive = movement("transpose", lambda x, perm: x.transpose(perm), [_transpose_back],
                                _transposed, mixes=lambda x, perm: [()], form="view")
# It cuts off the far ends, or pads them with zeros.
FIT: Primitive = movement("Fit", _fitted, [lambda g, y, x, shape: g.apply(FIT, shape=x.sizes)],
                          shapes.declared)
INDEX = movement("strided_slice", lambda x, key: x[key],
                 [lambda g, y, x, key: g.apply(PLACE, keys=(key,), shape=x.sizes)], _indexed,
                 kind="selection", mixes=lambda x, key: [cut_axes(key, x)], form="view")
PLACE: Primitive = movement("Place", placed, shape=shapes.declared, cost=3,
                            mixes=lambda *_, keys, shape: [cut_axes(k, shape, int) for k in keys],
                            vjp=lambda y, g, wanted: [g[0].apply(INDEX, key=y.attrs["keys"][at])
                                                      for at in wanted if g[0] is not None])
CONCAT = movement("concat", lambda *parts, axis: np.concatenate(parts, axis), (), _concatenated,
                  vjp=_cut_apart, mixes=lambda *parts, axis: [(axis,)] * len(parts), cost=3)
GATHER = movement("Gather", lambda x, i, axis: x.take(check_indices(i, x.shape[axis]), axis),
                  [lambda g, y, x, i, axis:
                   g.apply(SCATTER, i, axis=axis, size=x.size_along(axis))],
                  lambda x, i, axis: None if None in (x, i) else with_size(x, axis, *i),
                  kind="selection", input_types="ai", mixes=lambda x, i, axis: [(axis,), ()],
                  can_fail=True, cost=10)
SCATTER: Primitive = movement("ScatterAdd", scattered,
                              [lambda g, y, x, i, axis, size: g.apply(GATHER, i, axis=axis)],
                              _scattered, input_types="ai", mixes=lambda x, i, **_: [(), None],
                              combine=np.add, can_fail=True, cost=30)
ARGWHERE = Primitive("Where", lambda x, count: np.argwhere(x), None,
                     lambda x, count: (count, None if x is None else len(x)), "other", "a", int64)
FIRST_PLACES = Primitive("FirstPlaces", first_places, None, lambda x: shapes.merge(x, (None,)),
                         "other", "a", int64, can_fail=False, cost=40)
MERGE_AXES, SQUEEZE = reshaping("MergeAxes", _merged), reshaping("Squeeze", _squeezed)
ROW_CONDITION = reshaping("RowCondition", _lined_up_with_rows)
LABEL_ROWS = reshaping("LabelRows", _with_rank_of_logits)
# fmt: on
