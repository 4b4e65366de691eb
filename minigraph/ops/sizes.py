"""Reading the arguments that say how large something is, or which axes are meant.

A size may be a number or a tensor, as in `reshape(x, [shape(x)[0], -1])`. Where the graph already
knows a tensor's value it is used at once, so that later shapes are known too.
"""

import operator
from typing import Any

import numpy as np

from .. import primitives as p
from ..errors import DTypeError, ShapeError, user_line
from ..graph import SizesOf, Tensor
from ..shapes import Axes


def one_size(size: Any) -> Any:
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
        raise DTypeError(f"A size must be an integer scalar, not {size}.{size.where()}")
    if size.primitive is p.CONSTANT:
        return int(size.attrs["value"])
    if size.primitive is p.INDEX and size.inputs[0].primitive is p.SHAPE:
        of, (axis, *_) = size.inputs[0].attrs["shape"], size.attrs["key"]
        dims = of.tensor.dims if isinstance(of, SizesOf) else of
        if dims is not None and isinstance(axis, int) and dims[axis] is not None:
            return dims[axis]
    return size


def all_sizes(sizes: Any) -> Any:
    """A shape for an attribute, from a list of sizes, one size, or a vector tensor."""
    if not isinstance(sizes, Tensor) or sizes.dims == ():
        many = hasattr(sizes, "__iter__") and getattr(sizes, "shape", None) != ()
        return tuple(map(one_size, sizes if many else [sizes]))
    if sizes.dtype.kind not in "iu" or len(sizes.dims or ()) > 1:
        raise DTypeError(f"A shape must be an integer vector, not {sizes}.{sizes.where()}")
    if sizes.primitive is p.CONSTANT:
        return tuple(sizes.attrs["value"].tolist())
    if sizes.primitive is p.SHAPE:
        return sizes.attrs["shape"]
    if sizes.primitive is p.CONCAT and all(x.primitive is p.EXPAND_DIMS for x in sizes.inputs):
        return tuple(one_size(x.inputs[0]) for x in sizes.inputs)
    return sizes if sizes.dims is None or sizes.dims[0] is None else tuple(map(one_size, sizes))


def fixed_axes(axis: Any) -> Axes:
    """Axes as a tuple of ints. They decide the rank, so they cannot wait for the run."""
    if axis is None:
        return None
    axes = all_sizes(axis.tolist() if isinstance(axis, np.ndarray) else axis)
    if not isinstance(axes, tuple) or not all(isinstance(item, int) for item in axes):
        raise ShapeError(f"An axis must be a Python int or a constant.\n  at {user_line()}")
    return axes


def fixed_axis(axis: Any, default: int | None = None) -> int:
    axes = fixed_axes(default if axis is None else axis)
    if axes is None or len(axes) != 1:
        raise ShapeError(f"Expected one axis, not {axis!r}.\n  at {user_line()}")
    return axes[0]


def known_rank(x: Tensor, function: str) -> int:
    if x.dims is None:
        raise ShapeError(
            f"{function}() needs to know the rank of {x.name!r}. Give its placeholder a shape such "
            f"as [None, None].{x.where()}"
        )
    return len(x.dims)
