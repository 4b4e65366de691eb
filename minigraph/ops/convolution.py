"""Convolutions and pooling. A convolution is the product of its windows and its filters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Size, Tensor, TensorLike, shapes
from ..core.errors import InvalidArgumentError, ShapeError, refuse, user_line
from ..core.graph import convert_to_tensor
from ..support.arguments import renamed
from .arrays import identity, reshape
from .graphs import name_scope
from .math import cast, maximum, published, widened
from .reductions import reduce_sum
from .selection import pad
from .sizes import AxesLike, ShapeLike, fixed_axes, one_size


class _Sliding:
    """How windows move over an image with `rank` axes of places, from TF1's arguments."""

    def __init__(self, rank: int, strides: AxesLike, padding: Any, layout: str | None) -> None:
        places = "HW"[-rank:]
        last, first = (None, f"N{places}C", "NHWC"), (f"NC{places}", "NCHW")
        if layout not in last + first:
            raise InvalidArgumentError(f"data_format is {last[1]} or {first[0]}, not {layout!r}.")
        self.rank, self.padding = rank, padding
        self.order = (*range(rank + 2),) if layout in last else (0, *range(2, rank + 2), 1)
        self.strides = self.steps(strides)

    def steps(self, given: AxesLike) -> tuple[int, ...]:
        """One for all places, one for each, or one for every axis."""
        steps = fixed_axes(1 if given is None else given) or ()
        whole = len(steps) == self.rank + 2 and steps[0] == steps[self.order[-1]] == 1
        steps = tuple(steps[axis] for axis in self.order[1:-1]) if whole else steps
        if len(steps) not in (1, self.rank) or min(steps) < 1:
            raise InvalidArgumentError(
                f"Expected 1, {self.rank} or {self.rank + 2} positive numbers, with 1 for the "
                f"batch and the channels, not {given}.\n  at {user_line()}"
            )
        return steps * (self.rank // len(steps))

    def channels_last(self, value: TensorLike) -> Tensor:
        x = convert_to_tensor(value).apply(p.ENSURE_SHAPE, shape=(None,) * (self.rank + 2))
        return x if self.order[1] == 1 else x.apply(p.TRANSPOSE, perm=self.order)

    def result(self, y: Tensor, name: str) -> Tensor:
        back = tuple(np.argsort(self.order).tolist())
        return identity(y if self.order[1] == 1 else y.apply(p.TRANSPOSE, perm=back), name)

    def margins(self, places: Any, sizes: Any, dilations: Any) -> list[Any]:
        """The padding before and after each axis. SAME puts an odd element after."""
        if not isinstance(self.padding, str):
            return [self.padding[axis] for axis in self.order]
        if self.padding.upper() not in ("SAME", "VALID"):
            raise InvalidArgumentError(f'padding is "SAME" or "VALID", not {self.padding!r}.')
        pairs: list[tuple[Size, Size]] = []
        for place, size, stride, dilation in zip(places, sizes, self.strides, dilations):
            need = (size - 1) * dilation - ((place - 1) % stride if stride > 1 else 0)
            need = maximum(need, 0) if isinstance(need, Tensor) else max(need, 0)
            pairs.append(
                (need // 2, need - need // 2) if self.padding.upper() == "SAME" else (0, 0)
            )
        return [(0, 0), *pairs, (0, 0)]

    def windows(self, x: Tensor, sizes: Any, dilations: Any, fill: float = 0) -> Tensor:
        margins = self.margins(_sizes(x)[1:-1], sizes, dilations)
        how = {"sizes": sizes, "strides": self.strides, "dilations": dilations}
        return pad(x, margins, constant_values=fill).apply(p.WINDOWS, **how)


def _sizes(x: Tensor) -> list[Size]:
    return [x.size_along(axis) for axis in range(len(x.shape))]


def _filters(value: TensorLike, x: Tensor, axis: int) -> tuple[Any, Tensor]:
    """Their shape, and a matrix with a column for each. Their `axis` meets the image's channels."""
    filters, channels = convert_to_tensor(value, x.dtype), x.shape[-1]
    dims = filters.dims or ()
    if shapes.size(dims) is None or len(dims) != len(x.shape) or channels not in (None, dims[axis]):
        raise ShapeError(
            f"The filters need a known shape of {len(x.shape)} axes, with the image's {channels} "
            f"channels in axis {axis}, but have {filters.shape}.\n  at {user_line()}"
        )
    return dims, reshape(filters, [-1, dims[-1]])


def _convolved(value: TensorLike, filters: Any, how: _Sliding, dilations: Any, name: str) -> Tensor:
    with name_scope(name, values=[value, filters]) as scope:
        x = how.channels_last(value)
        dims, matrix = _filters(filters, x, -2)
        parts = how.windows(x, dims[:-2], how.steps(dilations))
        rows = parts.apply(p.MERGE_AXES, axis=0, count=how.rank + 1)
        y = rows.apply(p.MERGE_AXES, axis=1, count=how.rank + 1) @ matrix
        return how.result(reshape(y, [*_sizes(parts)[: how.rank + 1], dims[-1]]), scope)


def conv1d(
    value: TensorLike | None = None,
    filters: TensorLike | None = None,
    stride: AxesLike = None,
    padding: str | None = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: TensorLike | None = None,
    dilations: AxesLike = None,
) -> Tensor:
    """Sequences (batch, width, channels) by filters (width, channels, outputs)."""
    x, how = renamed("input", input, "value", value), _Sliding(1, stride, str(padding), data_format)
    return _convolved(x, filters, how, dilations, name or "conv1d")


def conv2d(
    input: TensorLike,
    filter: TensorLike | None = None,
    strides: AxesLike = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: AxesLike = (1, 1, 1, 1),
    name: str | None = None,
    filters: TensorLike | None = None,
) -> Tensor:
    """Images (batch, height, width, channels) by filters (height, width, channels, outputs)."""
    how = _Sliding(2, strides, padding or "", data_format)
    filters = renamed("filters", filters, "filter", filter)
    return _convolved(input, filters, how, dilations, name or "Conv2D")


def conv2d_transpose(
    value: TensorLike | None = None,
    filter: TensorLike | None = None,
    output_shape: ShapeLike | None = None,
    strides: AxesLike = None,
    padding: str = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: TensorLike | None = None,
    filters: TensorLike | None = None,
    dilations: AxesLike = None,
) -> Tensor:
    """The gradient of `conv2d` by an image of `output_shape`, with `value` for the adjoint."""
    value, how = renamed("input", input, "value", value), _Sliding(2, strides, padding, data_format)
    with name_scope(name, "conv2d_transpose", [value, filter, filters]) as scope:
        x, gaps = how.channels_last(value), how.steps(dilations)
        wanted = [one_size(size) for size in output_shape]  # type: ignore[union-attr]
        dims, matrix = _filters(renamed("filters", filters, "filter", filter), x, -1)
        *places, channels = (wanted[axis] for axis in how.order[1:])
        margins = how.margins(places, dims[:2], gaps)[1:-1]
        rows = x.apply(p.MERGE_AXES, axis=0, count=3) @ p.transposed(matrix)
        parts = reshape(rows, [*_sizes(x)[:3], *dims[:3]])
        padded = [place + before + after for place, (before, after) in zip(places, margins)]
        shape = (x.size_along(0), *padded, dims[2])
        y = parts.apply(p.OVERLAP, shape=shape, sizes=dims[:2], strides=how.strides, dilations=gaps)
        inside = [slice(before, before + place) for place, (before, _) in zip(places, margins)]
        y = y[:, *inside].apply(p.ENSURE_SHAPE, shape=(wanted[0], *places, channels))
        return how.result(y, scope)


def _pooling(public_name: str, default: str, pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(
        value: TensorLike,
        ksize: AxesLike,
        strides: AxesLike,
        padding: str,
        data_format: str = "NHWC",
        name: str | None = None,
        input: None = None,
    ) -> Tensor:
        refuse(public_name, input=input)
        with name_scope(name, default, [value]) as scope:
            how = _Sliding(2, strides, str(padding), data_format)
            return how.result(pool(how.channels_last(value), how, how.steps(ksize)), scope)

    return published(function, public_name, pool.__doc__ or "")


def _largest(x: Tensor, how: _Sliding, sizes: Any) -> Tensor:
    """The largest element of each window. The first of a tie gets the gradient."""
    parts = how.windows(x, sizes, (1, 1), p.lowest_and_highest(x.dtype)[0])
    return parts.apply(p.FIRST_MAX, axes=(3, 4), keepdims=False)


def _mean(x: Tensor, how: _Sliding, sizes: Any) -> Tensor:
    """The mean of each window, in which padding does not count."""
    wide = widened(x)
    ones = x.graph.convert(1, wide.dtype).apply(p.BROADCAST, shape=(1, *_sizes(x)[1:3], 1))
    total, count = (reduce_sum(how.windows(each, sizes, (1, 1)), [3, 4]) for each in (wide, ones))
    return cast(total / count, x.dtype)


max_pool = _pooling("max_pool", "MaxPool", _largest)
avg_pool = _pooling("avg_pool", "AvgPool", _mean)
