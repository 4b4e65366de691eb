"""Arithmetic on shapes that are only partly known.

A shape is a tuple in which `None` is an unknown size, or `None` itself when even the rank is
unknown. The same rules run twice: on what is declared when the graph is built, and on the real
sizes when a Session first sees them.
"""

import math
import operator
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any, TypeAlias

from .errors import ShapeError

Dims: TypeAlias = tuple[int | None, ...]
Shape: TypeAlias = Dims | None
Axes: TypeAlias = tuple[int, ...] | None
ShapeRule: TypeAlias = Callable[..., Shape]

# Stands for a slice bound that is a tensor. None cannot: it already means an open end.
UNKNOWN_BOUND = "?"


def as_shape(spec: Any) -> Shape:
    """A shape from a list, a TensorShape, a single size or None."""
    if spec is None or isinstance(spec, TensorShape):
        return None if spec is None else spec.sizes
    sizes = spec if hasattr(spec, "__iter__") else [spec]
    try:
        return valid(tuple(None if size is None else int(operator.index(size)) for size in sizes))
    except TypeError:
        raise ShapeError(f"A shape is a list of whole numbers or None, not {spec!r}.") from None


def valid(shape: Shape) -> Shape:
    if shape is not None and any(size is not None and size < 0 for size in shape):
        raise ShapeError(f"The shape {show(shape)} has a negative size. Use None for any size.")
    return shape


def show(shape: Shape) -> str:
    return "<unknown>" if shape is None else str(tuple(shape)).replace("None", "?")


def size(shape: Shape) -> int | None:
    """The number of elements, if it is known."""
    if shape is None or None in shape:
        return None
    return math.prod(size for size in shape if size is not None)


def compatible(a: Shape, b: Shape) -> bool:
    """Whether one array could have both shapes."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in zip(a, b))


def merge(a: Shape, b: Shape) -> Shape:
    """All that is known of an array that has both shapes."""
    if not compatible(a, b):
        short, long = sorted((a or (), b or ()), key=len)
        cure = " Flatten the column with reshape(x, [-1]), or make the other one with x[:, None]."
        column = long[-1] == 1 and compatible(short, long[:-1])
        raise ShapeError(f"The shapes {show(a)} and {show(b)} must be equal.{cure * column}")
    if a is None or b is None:
        return b if a is None else a
    return tuple(n if m is None else m for m, n in zip(a, b))


def broadcast(*shapes: Shape, **_: object) -> Shape:
    if len(shapes) == 1 or (len(shapes) == 2 and (shapes[1] == () or shapes[0] is shapes[1])):
        return shapes[0]
    known = [shape for shape in shapes if shape is not None]
    result: list[int | None] = []
    for sizes in zip_longest(*map(reversed, known), fillvalue=1):
        stretched = [size for size in sizes if size not in (1, None)]
        if len(set(stretched)) > 1:
            raise ShapeError(
                f"The shapes {' and '.join(map(show, shapes))} do not broadcast: counted from the "
                "right, sizes must be equal or 1. Reshape or transpose one of them."
            )
        result.append(stretched[0] if stretched else None if None in sizes else 1)
    return tuple(reversed(result)) if len(known) == len(shapes) else None


def axis_of(axis: int, rank: int) -> int:
    """`axis` counted from the left."""
    if not -rank <= axis < rank:
        raise ShapeError(f"There is no axis {axis} in a tensor of rank {rank}.")
    return axis % rank


def axes_of(axes: Axes, rank: int) -> tuple[int, ...]:
    """The axes counted from the left, where None means all of them."""
    result = tuple(range(rank)) if axes is None else tuple(axis_of(axis, rank) for axis in axes)
    if len(set(result)) < len(result):
        raise ShapeError(f"The axes {axes} name one axis twice.")
    return result


def declared(*_: Shape, shape: Shape, **attrs: object) -> Shape:
    return valid(shape)


def reshaped(x: Shape, shape: Shape) -> Shape:
    if shape is None:
        return None
    if shape.count(-1) > 1:
        raise ShapeError(f"Only one size of {show(shape)} can be -1.")
    have, fixed = size(x), size(valid(tuple(each for each in shape if each != -1)))
    spare = None
    if have is not None and fixed is not None:
        spare = (have // fixed if fixed else 1) if -1 in shape else 1
        if have != fixed * spare:
            raise ShapeError(f"The {have} elements of shape {show(x)} do not fill {show(shape)}.")
    return tuple(spare if each == -1 else each for each in shape)


def expanded(x: Shape, axes: tuple[int, ...]) -> Shape:
    if x is None:
        return None
    rank = len(x) + len(axes)
    new, old = axes_of(axes, rank), iter(x)
    return tuple(1 if axis in new else next(old) for axis in range(rank))


def as_matrix(x: Shape, axis: int) -> Shape:
    return expanded(x, (axis,)) if x is not None and len(x) == 1 else x


def stretched(x: Shape, shape: Shape) -> Shape:
    if not compatible(broadcast(x, valid(shape)), shape):
        raise ShapeError(f"The shape {show(x)} does not broadcast to {show(shape)}.")
    return shape


def reduced(x: Shape, axes: Axes, keepdims: bool) -> Shape:
    if x is None:
        return () if axes is None and not keepdims else None
    gone = axes_of(axes, len(x))
    return tuple(1 if a in gone else each for a, each in enumerate(x) if keepdims or a not in gone)


def matrix(x: Shape, square: bool = False) -> Shape:
    if x is not None and (len(x) < 2 or (square and not compatible(x[-1:], x[-2:-1]))):
        raise ShapeError(f"Expected a {'square ' * square}matrix, but the shape is {show(x)}.")
    return x


def matrix_transposed(x: Shape) -> Shape:
    return matrix(x) and x and x[:-2] + (x[-1], x[-2])


def matrix_product(a: Shape, b: Shape) -> Shape:
    if a == () or b == ():
        raise ShapeError("A scalar has no matrix product. Use * to multiply by it.")
    if a is None or b is None:
        return None
    inner = b[-2:-1] or b
    if not compatible(a[-1:], inner):
        raise ShapeError(
            f"Cannot multiply {show(a)} by {show(b)}: the inner sizes {a[-1]} and {inner[0]} "
            "must be equal. Transpose or reshape one of them."
        )
    batch = broadcast(a[:-2], b[:-2]) or ()
    return batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


def assigned(variable: Shape, value: Shape, *rows: Shape, **_: object) -> Shape:
    changed = variable and rows and rows[0] and rows[0] + variable[1:]
    if not compatible((changed or None) if rows else variable, value):
        raise ShapeError(f"The variable has shape {show(variable)} but the value {show(value)}.")
    return variable


class Dimension(int):
    """A known size. TF1 programs read it as `.value`."""

    @property
    def value(self) -> int:
        return int(self)


class TensorShape:
    """What is known of a tensor's shape before it runs. It compares equal to a tuple or list."""

    def __init__(self, dims: Any) -> None:
        self.sizes = as_shape(dims)

    @property
    def ndims(self) -> int | None:
        return None if self.sizes is None else len(self.sizes)

    rank = ndims

    def as_list(self) -> list[int | None]:
        if self.sizes is None:
            raise ShapeError("The rank is unknown. Give the placeholder a shape.")
        return list(self.sizes)

    def num_elements(self) -> int | None:
        return size(self.sizes)

    def is_fully_defined(self) -> bool:
        return size(self.sizes) is not None

    def is_compatible_with(self, other: Any) -> bool:
        return compatible(self.sizes, as_shape(other))

    def __getitem__(self, key: int | slice) -> Any:
        picked = self.as_list()[key]
        if isinstance(picked, list):
            return TensorShape(picked)
        return None if picked is None else Dimension(picked)

    def __iter__(self) -> Iterator[Any]:
        return (self[axis] for axis in range(len(self)))

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, TensorShape):
            return self.sizes == other.sizes
        return self.sizes == (tuple(other) if isinstance(other, list) else other)

    def __hash__(self) -> int:
        return hash(self.sizes)

    def __str__(self) -> str:
        return show(self.sizes)

    def __repr__(self) -> str:
        return f"TensorShape({None if self.sizes is None else list(self.sizes)})"
