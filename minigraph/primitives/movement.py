"""Primitives that move elements about. The gradient of each moves them back.

A rule often needs a shape that is unknown until the run. It writes `x.sizes` or
`x.size_along(axis)` in an attribute, and the Session fills in the numbers.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from .. import shapes
from ..dtypes import Array
from ..errors import InvalidArgumentError, ShapeError
from ..shapes import Axes, Dims, Shape, show
from .record import Primitive, Term, callable_in_expressions


def _reshaped(x: Shape, shape: Shape) -> Shape:
    if shape is None:
        return None
    if shape.count(-1) > 1:
        raise ShapeError(f"Only one size of {show(shape)} can be -1.")
    have = shapes.size(x)
    fixed = shapes.size(shapes.valid(tuple(size for size in shape if size != -1)))
    spare = None
    if have is not None and fixed is not None:
        spare = have // fixed if fixed else 1
        if have != fixed * (spare if -1 in shape else 1):
            raise ShapeError(f"The {have} elements of shape {show(x)} do not fill {show(shape)}.")
    return tuple(spare if size == -1 else size for size in shape)


def _reshape_back(g: Term, y: Term, x: Term, **_: object) -> Term:
    return g.apply(RESHAPE, shape=x.sizes)


RESHAPE = Primitive("Reshape", "{0}.reshape({shape})", [_reshape_back], _reshaped, "movement", "a")


def _reshaping(name: str, rule: Callable[..., Dims]) -> Primitive:
    """A reshape whose new shape follows from the old one, whenever that becomes known."""
    return Primitive(
        name,
        lambda x, **attrs: x.apply(RESHAPE, shape=rule(x.sizes, **attrs)),
        [_reshape_back],
        lambda x, **attrs: None if x is None else rule(x, **attrs),
        "movement",
        "a",
    )


def _expanded(x: Dims, axes: tuple[int, ...]) -> Dims:
    rank = len(x) + len(axes)
    new, old = shapes.axes_of(axes, rank), iter(x)
    return tuple(1 if axis in new else next(old) for axis in range(rank))


def _squeezed(x: Shape, axes: Axes) -> Shape:
    if x is None or (axes is None and None in x):
        return None
    gone = [a for a in shapes.axes_of(axes, len(x)) if axes is not None or x[a] == 1]
    if any(x[axis] not in (1, None) for axis in gone):
        raise ShapeError(f"Only axes of size 1 can be squeezed, not {axes} of {show(x)}.")
    return tuple(size for axis, size in enumerate(x) if axis not in gone)


EXPAND_DIMS = _reshaping("ExpandDims", _expanded)
AS_MATRIX = _reshaping("AsMatrix", lambda x, axis: _expanded(x, (axis,)) if len(x) == 1 else x)
SQUEEZE = Primitive(
    "Squeeze",
    lambda x, axes: x.apply(RESHAPE, shape=_squeezed(x.sizes, axes)),
    [_reshape_back],
    _squeezed,
    "movement",
    "a",
)


def _lined_up_with_rows(condition: Shape, branches: tuple[Shape, Shape]) -> Shape:
    if condition is None or len(condition) != 1:
        return condition
    both = shapes.broadcast(*branches)
    return None if both is None else condition + (1,) * (len(both) - 1)


# TF1's `where` reads a vector condition as choosing rows, where broadcasting would choose columns.
ROW_CONDITION = Primitive(
    "RowCondition",
    lambda c, branches: c.apply(RESHAPE, shape=_lined_up_with_rows(c.sizes, branches)),
    shape=_lined_up_with_rows,
    kind="movement",
    takes="a",
)
ENSURE_SHAPE = Primitive(
    "EnsureShape",
    lambda x, shape: x,
    [lambda g, y, x, shape: g],
    lambda x, shape: shapes.merge(x, shape),
    "movement",
    "a",
)


def _transposed(x: Shape, perm: Axes) -> Shape:
    if x is None:
        return None if perm is None else (None,) * len(perm)
    if perm is not None and len(perm) != len(x):
        raise ShapeError(f"The order {perm} must name each axis of {show(x)} once.")
    return x[::-1] if perm is None else tuple(x[axis] for axis in shapes.axes_of(perm, len(x)))


def _transpose_back(g: Term, y: Term, x: Term, perm: Axes) -> Term:
    inverse = perm and tuple(np.argsort(shapes.axes_of(perm, len(perm))).tolist())
    return g.apply(TRANSPOSE, perm=inverse)


TRANSPOSE = Primitive(
    "transpose", "{0}.transpose({perm})", [_transpose_back], _transposed, "movement", "a"
)


def _broadcast_to(x: Shape, shape: Shape) -> Shape:
    if not shapes.compatible(shapes.broadcast(x, shapes.valid(shape)), shape):
        raise ShapeError(f"The shape {show(x)} does not broadcast to {show(shape)}.")
    return shape


# The gradient is g itself because `autodiff` sums it back to the shape of x, as for any broadcast.
BROADCAST = Primitive(
    "BroadcastTo",
    "np.broadcast_to({0}, {shape})",
    [lambda g, y, x, shape: g],
    _broadcast_to,
    takes="a",
)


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
                result.append(size if item == slice(None) else len(range(size)[item]))
        elif size is not None and not -size <= item < size:
            raise ShapeError(f"Index {item} is out of range for an axis of size {size}.")
    return tuple(result)


@callable_in_expressions
def placed(x: Array, key: tuple[Any, ...], shape: tuple[int, ...]) -> Array:
    result = np.zeros(shape, x.dtype)
    result[key] = x
    return result


INDEX = Primitive(
    "strided_slice",
    "{0}[{key}]",
    [lambda g, y, x, key: g.apply(PLACE, key=key, shape=x.sizes)],
    _indexed,
    "movement",
    "a",
)
PLACE: Primitive = Primitive(
    "Place",
    "placed({0}, {key}, {shape})",
    [lambda g, y, x, key, shape: g.apply(INDEX, key=key)],
    lambda x, key, shape: shape,
    "movement",
    "a",
)


@callable_in_expressions
def all_placed(parts: list[Array], keys: tuple[Any, ...], shape: tuple[int, ...]) -> Array:
    result = np.zeros(shape, parts[0].dtype)
    for key, part in zip(keys, parts):
        result[key] += part
    return result


# The sum of many PLACEs, without a whole array for each.
PLACE_ALL = Primitive(
    "PlaceAll",
    "all_placed([{inputs}], {keys}, {shape})",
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
    sizes = [part and part[axis] for part in parts]
    total = None if None in sizes else sum(size for size in sizes if isinstance(size, int))
    return rest[:axis] + (total,) + rest[axis + 1 :]


def _cut_apart(g: Term, y: Term, *parts: Term, axis: int) -> list[Term]:
    ends = list(accumulate(part.size_along(axis) for part in parts))
    return [g.apply(INDEX, key=along(axis, slice(*cut))) for cut in zip([0, *ends], ends)]


CONCAT = Primitive(
    "concat", "np.concatenate([{inputs}], {axis})", _cut_apart, _concatenated, "movement", "a"
)


def _check_indices(indices: Array, size: int) -> None:
    outside = np.ravel(indices)[np.ravel((indices < 0) | (indices >= size))]
    if outside.size:
        raise InvalidArgumentError(f"Index {outside[0]} is not in the range [0, {size}).")


@callable_in_expressions
def gathered(x: Array, indices: Array, axis: int) -> Any:
    _check_indices(indices, x.shape[axis])
    return x.take(indices, axis)


@callable_in_expressions
def scattered(x: Array, indices: Array, axis: int, size: int) -> Array:
    _check_indices(indices, size)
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
    "gathered({0}, {1}, {axis})",
    [lambda g, y, x, i, axis: g.apply(SCATTER, i, axis=axis, size=x.size_along(axis))],
    _gathered,
    "movement",
    "ai",
)
SCATTER: Primitive = Primitive(
    "ScatterAdd",
    "scattered({0}, {1}, {axis}, {size})",
    [lambda g, y, x, i, axis, size: g.apply(GATHER, i, axis=axis)],
    _scattered,
    "movement",
    "ai",
)
