"""Reading the arguments that say how large something is, or which axes are meant.

A size may be a number or a tensor, as in `reshape(x, [shape(x)[0], -1])`. Where the graph already
knows a tensor's value it is used at once, so that later shapes are known too.
"""

import operator
from collections.abc import Iterable
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from .. import primitives as p
from ..core import Array, Axes, Size, Tensor, shapes
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError, user_line
from ..core.graph import ancestors
from ..core.interpreter import Run

AxesLike: TypeAlias = Size | Iterable[Size] | None
ShapeLike: TypeAlias = Size | Iterable[Size | None]

# A size that takes more than this to work out is left for the run.
_MOST_NODES = 64


def one_size(size: Any) -> Size:
    """An int, or a scalar tensor that only the run can tell."""
    if not isinstance(size, Tensor):
        try:
            return int(operator.index(size))
        except TypeError:
            raise ShapeError(
                f"A size or an axis is a whole number, not {size!r}. For an unknown size use -1 in "
                f"reshape(), or shape(x)[0].\n  at {user_line()}"
            ) from None
    if size.dtype.kind not in "iu" or size.dims not in ((), None):
        raise DTypeError(f"A size must be an integer scalar, not {size}.{size.built_at}")
    of, key = _part_of_a_shape(size)
    if of is not None and of.dims and isinstance(key, int) and (known := of.dims[key]) is not None:
        return known
    value = _known_value(size)
    return size if value is None else int(value)


def _part_of_a_shape(x: Tensor) -> tuple[Tensor | None, Any]:
    """For `shape(of)[key]`, where only a part of the shape may be known: `of` and `key`."""
    whole = p.uncaptured(x.inputs[0]) if x.primitive is p.INDEX and not x.size_inputs else x
    if whole is x or whole.primitive is not p.SHAPE:
        return None, None
    return next(iter(whole.size_inputs), None), x.attrs["key"][0]


def _is_plain(x: Tensor) -> bool:
    small = x.dims is not None and len(x.dims) <= 2 and (shapes.size(x.dims) or 0) <= _MOST_NODES
    feedable = x.primitive in (p.IDENTITY, p.STOP_GRADIENT, p.DEFAULT)
    simple = x.primitive.kind == "elementwise" and not feedable
    listed = x.primitive in (p.CONSTANT, p.SHAPE, p.COUNT, p.RANGE, p.INDEX, p.CONCAT, p.CAPTURE)
    return (simple or listed) and small and not (x.size_inputs or x.after or x.has_effects)


def _known_value(x: Tensor) -> Array | None:
    """The value of plain arithmetic on constants and known shapes. Those then cannot be fed."""
    visits = count()
    nodes = ancestors([x], lambda node: next(visits) > _MOST_NODES or not _is_plain(node))
    if len(nodes) > _MOST_NODES + 1 or not all(map(_is_plain, nodes)):
        return None
    try:
        values: dict[Tensor, Array] = Run({}).evaluate([x], {})
    except InvalidArgumentError:
        return None  # The run will report it, if it needs this size.
    x.graph.notes["fixed sizes"].update(dict.fromkeys(nodes))
    return values[x]


def all_sizes(sizes: Any) -> Any:
    """A shape for an attribute, from a list of sizes, one size, or a vector tensor."""
    if not isinstance(sizes, Tensor) or sizes.dims == ():
        many = hasattr(sizes, "__iter__") and getattr(sizes, "shape", None) != ()
        return tuple(map(one_size, sizes if many else [sizes]))
    if sizes.dtype.kind not in "iu" or len(sizes.dims or ()) > 1:
        raise DTypeError(f"A shape must be an integer vector, not {sizes}.{sizes.built_at}")
    if sizes.primitive is p.SHAPE:
        return sizes.attrs["shape"]
    if (value := _known_value(sizes)) is not None:
        return tuple(value.tolist())
    of, key = _part_of_a_shape(sizes)
    if of is not None and of.dims is not None and isinstance(key, slice):
        return tuple(of.size_along(axis) for axis in range(len(of.dims))[key])
    if sizes.primitive is p.EXPAND_DIMS:
        return (one_size(sizes.inputs[0]),)
    if sizes.primitive is p.CONCAT and sizes.dims not in (None, (None,)):
        parts = (x[:] if x.primitive is p.SHAPE else x for x in sizes.inputs)  # To list its sizes.
        return tuple(size for part in parts for size in all_sizes(part))
    return sizes if sizes.dims is None or sizes.dims[0] is None else tuple(map(one_size, sizes))


def fixed_axes(axis: AxesLike) -> Axes:
    """Axes as a tuple of ints. They decide the rank, so they cannot wait for the run."""
    if axis is None:
        return None
    axes = all_sizes(axis.tolist() if isinstance(axis, np.ndarray) else axis)
    if not isinstance(axes, tuple) or not all(isinstance(item, int) for item in axes):
        raise ShapeError(f"An axis must be a Python int or a constant.\n  at {user_line()}")
    return axes


def fixed_axis(axis: AxesLike, default: int | None = None) -> int:
    axes = fixed_axes(default if axis is None else axis)
    if axes is None or len(axes) != 1:
        raise ShapeError(f"Expected one axis, not {axis!r}.\n  at {user_line()}")
    return axes[0]


def known_rank(x: Tensor, function: str) -> int:
    if x.dims is None:
        raise ShapeError(
            f"{function}() needs to know the rank of {x.name!r}. Give its placeholder a shape such "
            f"as [None, None].{x.built_at}"
        )
    return len(x.dims)
