"""Primitives that move elements about. The gradient of each moves them back.

A rule often needs a shape that is unknown until the run. It writes `x.sizes` or
`x.size_along(axis)` in an attribute, and the Session fills in the numbers.
"""

import math
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from ..core.primitive import Primitive, Term
from ..core.rules import BROADCAST, CONSTANT, reshaping
from ..support import shapes
from ..support.attributes import tensors_in
from ..support.dtypes import Array, int64
from ..support.errors import ShapeError
from ..support.numerics import check_indices, gathered, with_rows
from ..support.shapes import Axes, Shape, show

_FEW_SLICES = 16


def _squeezed(x: Shape, axes: Axes) -> Shape:
    if x is None or (axes is None and None in x):
        return None
    gone = [a for a in shapes.axes_of(axes, len(x)) if axes is not None or x[a] == 1]
    if any(x[axis] not in (1, None) for axis in gone):
        raise ShapeError(f"Only axes of size 1 can be squeezed, not {axes} of {show(x)}.")
    return tuple(size for axis, size in enumerate(x) if axis not in gone)


SQUEEZE = reshaping("Squeeze", _squeezed)


def _lined_up_with_rows(condition: Shape, branches: tuple[Shape, Shape]) -> Shape:
    if condition is None or len(condition) != 1:
        return condition
    both = shapes.broadcast(*branches)
    return None if both is None else condition + (1,) * (len(both) - 1)


# TF1's `where` reads a vector condition as choosing rows, where broadcasting would choose columns.
ROW_CONDITION = replace(reshaping("RowCondition", _lined_up_with_rows), gradient=())


def _with_rank_of_logits(labels: Shape, logits: Shape) -> Shape:
    if labels is None or logits is None:
        return None
    spare = [at for at, size in enumerate(labels[:-1]) if size == 1][
        : max(len(labels) - len(logits), 0)
    ]
    kept = tuple(size for at, size in enumerate(labels) if at not in spare)
    return None if len(kept) > len(logits) and None in kept else kept


# TF1's softmax cross-entropy takes labels with spare axes of size 1, such as (1, n, k) for (n, k).
LABEL_ROWS = reshaping("LabelRows", _with_rank_of_logits)


def _transposed(x: Shape, perm: Axes) -> Shape:
    if x is None:
        return None if perm is None else (None,) * len(perm)
    if perm is not None and len(perm) != len(x):
        raise ShapeError(f"The order {perm} must name each axis of {show(x)} once.")
    return x[::-1] if perm is None else tuple(x[axis] for axis in shapes.axes_of(perm, len(x)))


def _transpose_back(g: Term, y: Term, x: Term, perm: Axes) -> Term:
    inverse = perm and tuple(np.argsort(shapes.axes_of(perm, len(perm))).tolist())
    return g.apply(TRANSPOSE, perm=inverse)


def transpose(x: Array, perm: Axes) -> Array:
    return x.transpose(perm)


TRANSPOSE = Primitive("transpose", transpose, [_transpose_back], _transposed, "movement", "a")


def spelt_out(key: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    """An index with an item for every axis, in place of `...` or a short end."""
    spare = rank - sum(item is not None and item is not ... for item in key)
    if spare < 0:
        raise ShapeError(f"There are more indices than the tensor has axes ({rank}).")
    at = key.index(...) if ... in key else len(key)
    return key[:at] + (slice(None),) * spare + key[at + 1 :]


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The index that applies `item` to one axis."""
    everything = (slice(None),)
    return everything * axis + (item,) if axis >= 0 else (..., item) + everything * (-axis - 1)


def sliced(size: Any, item: slice) -> tuple[Any, int, Any]:
    """The first index, the step and the count. Unlike `slice.indices` it takes named sizes too."""
    step = 1 if item.step is None else int(item.step)
    low, high = (0, size) if step > 0 else (-1, size - 1)
    if step == 0:
        raise ShapeError("A slice cannot have step 0.")

    def clipped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        return max(bound + size, low) if bound < 0 else min(bound, high)

    first, last = (low, high) if step > 0 else (high, low)
    first, last = clipped(item.start, first), clipped(item.stop, last)
    span = (last - first) * (1 if step > 0 else -1)
    return first, step, max(0, (span + abs(step) - 1) // abs(step))


def _indexed(x: Shape, key: tuple[Any, ...]) -> Shape:
    if x is None:
        return None
    result: list[int | None] = []
    sizes = iter(x)
    for item in spelt_out(key, len(x)):
        size = 1 if item is None else next(sizes)
        if item is None:
            result.append(1)
        elif isinstance(item, slice):
            if size is None or shapes.UNKNOWN_BOUND in (item.start, item.stop, item.step):
                result.append(None)
            else:
                result.append(sliced(size, item)[2])
        elif size is not None and not -size <= item < size:
            raise ShapeError(f"Index {item} is out of range for an axis of size {size}.")
    return tuple(result)


def placed(x: Array, key: tuple[Any, ...], shape: tuple[int, ...]) -> Array:
    result = np.zeros(shape, x.dtype)
    result[key] = x
    return result


def _cover_everything(masks: list[Term]) -> bool:
    """Whether these are the masks of slices that leave nothing out, as those of `split` do."""
    dims, covered = masks[0].dims, dict[int, Array]()
    for mask in masks if dims and len(masks) > 1 else ():
        source = mask.inputs[0]
        while source.primitive is BROADCAST:
            source = source.inputs[0]
        key = [item for item in spelt_out(mask.attrs["key"], len(dims)) if item is not None]
        cuts = [axis for axis, item in enumerate(key) if item != slice(None)]
        whole = source.primitive is CONSTANT and source.attrs["value"].all()
        if whole and len(cuts) == 1 and dims[cuts[0]] and not [*tensors_in(key)]:
            if cuts[0] not in covered:
                covered[cuts[0]] = np.zeros(dims[cuts[0]], bool)
            covered[cuts[0]][key[cuts[0]]] = True
    return any(places.all() for places in covered.values())


def _placed_at_once(terms: list[Term]) -> list[Term]:
    """Each slice of a tensor hands back a whole tensor that is nearly all zeros."""
    if terms[0].dtype.kind == "b" and _cover_everything(terms):
        return [terms[0].graph.convert(True)]
    if len(terms) <= _FEW_SLICES:
        return terms
    parts, keys = zip(*((term.inputs[0], term.attrs["key"]) for term in terms))
    return [parts[0].apply(PLACE_ALL, *parts[1:], keys=keys, shape=terms[0].attrs["shape"])]


INDEX = Primitive(
    "strided_slice",
    lambda x, key: x[key],
    [lambda g, y, x, key: g.apply(PLACE, key=key, shape=x.sizes)],
    _indexed,
    "movement",
    "a",
    picks=True,
)
PLACE: Primitive = Primitive(
    "Place",
    placed,
    [lambda g, y, x, key, shape: g.apply(INDEX, key=key)],
    lambda x, key, shape: shape,
    "movement",
    "a",
    merge=_placed_at_once,
)


def all_placed(*parts: Array, keys: tuple[Any, ...], shape: tuple[int, ...]) -> Array:
    result = np.zeros(shape, parts[0].dtype)
    for key, part in zip(keys, parts):
        result[key] += part
    return result


# The sum of many PLACEs, without a whole array for each.
PLACE_ALL = Primitive(
    "PlaceAll",
    all_placed,
    lambda g, y, *parts, keys, shape: [g.apply(INDEX, key=key) for key in keys],
    lambda *parts, keys, shape: shape,
    "movement",
    "a",
)


def _concatenated(*parts: Shape, axis: int) -> Shape:
    known = [part for part in parts if part is not None]
    if not known:
        return None
    axis = shapes.axis_of(axis, len(known[0]))
    rest: Shape = None
    for part in known:
        others = part[:axis] + (None,) + part[axis + 1 :]
        if len(part) != len(known[0]) or not shapes.compatible(rest, others):
            raise ShapeError(f"{show(known[0])} and {show(part)} may differ only in axis {axis}.")
        rest = shapes.merge(rest, others)
    assert rest is not None
    sizes: list[Any] = [part and part[axis] for part in parts]
    total = None if None in sizes else sum(sizes)
    return rest[:axis] + (total,) + rest[axis + 1 :]


def _cut_apart(g: Term, y: Term, *parts: Term, axis: int) -> list[Term]:
    ends = list(accumulate(part.size_along(axis) for part in parts))
    return [g.apply(INDEX, key=along(axis, slice(*cut))) for cut in zip([0, *ends], ends)]


def concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


CONCAT = Primitive("concat", concat, _cut_apart, _concatenated, "movement", "a")


def scattered(x: Array, indices: Array, axis: int, size: int) -> Array:
    check_indices(indices, size)
    axis %= x.ndim - indices.ndim + 1
    shape = x.shape[:axis] + (size,) + x.shape[axis + indices.ndim :]
    if size > indices.size:
        # Add up among the rows that are used, since a table may have millions that are not.
        used, among_used = np.unique(indices, return_inverse=True)
        sums = scattered(x, among_used.reshape(indices.shape), axis, len(used))
        return placed(sums, along(axis, used), shape)
    # Many float32 terms can land on one element, and `at` adds them one by one.
    wide = np.float64 if x.dtype.kind == "f" else x.dtype
    targets = np.arange(math.prod(shape)).reshape(shape).take(indices, axis)
    result = np.zeros(math.prod(shape), wide)
    np.add.at(result, targets.ravel(), np.asarray(x, wide).ravel())
    return result.reshape(shape).astype(x.dtype, copy=False)


def _gathered(x: Shape, indices: Shape, axis: int) -> Shape:
    if x is None or indices is None:
        return None
    axis = shapes.axis_of(axis, len(x))
    return x[:axis] + indices + x[axis + 1 :]


def _scattered(x: Shape, indices: Shape, axis: int, size: int | None) -> Shape:
    if x is None or indices is None:
        return None
    axis = shapes.axis_of(axis, len(x) - len(indices) + 1)
    shapes.merge(x[axis : axis + len(indices)], indices)
    return shapes.valid(x[:axis] + (size,) + x[axis + len(indices) :])


GATHER = Primitive(
    "Gather",
    gathered,
    [lambda g, y, x, i, axis: g.apply(SCATTER, i, axis=axis, size=x.size_along(axis))],
    _gathered,
    "movement",
    "ai",
    picks=True,
)
SCATTER: Primitive = Primitive(
    "ScatterAdd",
    scattered,
    [lambda g, y, x, i, axis, size: g.apply(GATHER, i, axis=axis)],
    _scattered,
    "movement",
    "ai",
)


def first_places(indices: Array) -> Array:
    """For each of a vector of indices, where in the vector that index first stands."""
    _, first, among_unique = np.unique(indices, return_index=True, return_inverse=True)
    return first[among_unique]


FIRST_PLACES = Primitive("FirstPlaces", first_places, kind="other", takes="i", gives=int64)
# The compiler's form of an update of some rows. Its inputs are the table, the indices and the rows.
WITH_ROWS = Primitive("WithRows", with_rows, (), lambda table, *_: table, "other", "aia")
