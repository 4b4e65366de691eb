"""Shapes that are only partly known: `None` is an unknown size, or a shape of unknown rank.

Shape rules run twice: on what is declared when the graph is built, and on the real sizes in a run.
"""

import math
import operator
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, TypeAlias

from .errors import ResourceExhaustedError, ShapeError, user_line

Shape: TypeAlias = tuple[int | None, ...] | None
Axes: TypeAlias = tuple[int, ...] | None

# A tensor that has to be held whole may take this much. Feeds that go by tiles may be larger.
MAX_TENSOR_BYTES = 64 * 2**30
# While a graph is built, this stands for a slice bound that is a tensor. None is an open end.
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


def declared(*_: Shape, shape: Shape, **attrs: object) -> Shape:
    return valid(shape)


def show(shape: tuple[object, ...] | None) -> str:
    return "<unknown>" if shape is None else str(tuple(shape)).replace("None", "?")


def size(shape: Shape) -> int | None:
    """The number of elements, if it is known."""
    return None if shape is None or None in shape else math.prod(size or 0 for size in shape)


def check_size(shape: Shape, itemsize: int) -> None:
    if (nbytes := (size(shape) or 0) * itemsize) > MAX_TENSOR_BYTES:
        raise ResourceExhaustedError(
            f"A tensor of shape {show(shape)} would take {nbytes / 2**30:,.0f} GiB, and the limit "
            f"is {MAX_TENSOR_BYTES >> 30} GiB. Check for a wrong size or an unintended broadcast."
        )


def few_pieces(count: int) -> int:
    if count > 1_000_000:  # They would take minutes and gigabytes to build.
        raise ShapeError(
            f"Cannot make {count:,} tensors of one: the limit is 1,000,000. Work on it whole, or "
            f"with scan().\n  built at {user_line()}"
        )
    return count


def compatible(a: Shape, b: Shape) -> bool:
    """Whether one array could have both shapes."""
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in zip(a, b))


def merge(a: Shape, b: Shape) -> Shape:
    """All that is known of an array that has both shapes."""
    if a is None or b is None:
        return b if a is None else a
    if compatible(a, b):
        return tuple(n if m is None else m for m, n in zip(a, b))
    problem = f"The shapes {show(a)} and {show(b)} must be equal."
    if compatible((*a, 1), b) or compatible(a, (*b, 1)):
        problem += (
            " Flatten the column with reshape(x, [-1]), or make the other one with x[:, None]."
        )
    raise ShapeError(problem)


def broadcast(*shapes: Shape, **_: object) -> Shape:
    if len(shapes) == 1 or (len(shapes) == 2 and (shapes[1] == () or shapes[0] == shapes[1])):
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


class Dimension(int):
    """A known size. TF1 programs read it as `.value`."""

    value = property(int)


class TensorShape:
    """What is known of a tensor's shape before it runs. It compares equal to a tuple or list."""

    def __init__(self, dims: object) -> None:
        self.sizes = as_shape(dims)
        self.ndims = self.rank = None if self.sizes is None else len(self.sizes)
        self.dims = None if self.sizes is None else list(self)

    def as_list(self) -> list[Any]:
        if self.sizes is None:
            raise ShapeError("The rank is unknown. Give the placeholder a shape.")
        return list(self.sizes)

    def num_elements(self) -> int | None:
        return size(self.sizes)

    def is_fully_defined(self) -> bool:
        return size(self.sizes) is not None

    def is_compatible_with(self, other: object) -> bool:
        return compatible(self.sizes, as_shape(other))

    def with_rank(self, rank: int) -> "TensorShape":
        return TensorShape(merge(self.sizes, (None,) * rank))

    def __getitem__(self, key: int | slice) -> Any:
        return TensorShape(self.as_list()[key]) if isinstance(key, slice) else [*self][key]

    def __iter__(self) -> Iterator[Any]:
        return (None if size is None else Dimension(size) for size in self.as_list())

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __eq__(self, other: object) -> bool:
        other = other.sizes if isinstance(other, TensorShape) else other
        return self.sizes == (tuple(other) if isinstance(other, list) else other)

    def __hash__(self) -> int:
        return hash(self.sizes)

    def __str__(self) -> str:
        return show(self.sizes)

    def __repr__(self) -> str:
        return f"TensorShape({None if self.sizes is None else list(self.sizes)})"
