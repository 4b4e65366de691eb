"""The sliding windows of images and sequences, on which convolutions and pooling are built.

An image has the shape (batch, *places, channels), and its windows (batch, *positions, *offsets,
channels). Along each of the middle axes a window takes `sizes` elements that lie `dilations` apart,
and moves on by `strides`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core import Array, Axes, Shape, Tensor, shapes
from ..core.errors import ShapeError
from ..core.rules import EQUAL, RESHAPE, WHERE, movement, spread
from .reductions import MAX, MIN, winners_of, working
from .state import RANGE

Steps = tuple[int, ...]


def windows_shape(x: Shape, sizes: Steps, strides: Steps, dilations: Steps) -> Any:
    batch, *places, channels = shapes.merge(x, (None,) * (len(sizes) + 2)) or ()
    positions = []
    for place, size, stride, dilation in zip(places, sizes, strides, dilations):
        reach = (size - 1) * dilation + 1
        if place is not None and place < reach:
            raise ShapeError(f'A window of {reach} does not fit in {place}. Use padding="SAME".')
        positions.append(None if place is None else (place - reach) // stride + 1)
    return batch, *positions, *sizes, channels


def windows_strides(image: Sequence[Any], strides: Steps, dilations: Steps, **_: Steps) -> Any:
    """How far apart the windows' elements lie in memory, given that of the image's."""
    batch, *places, channels = image
    steps = (step * place for each in (strides, dilations) for step, place in zip(each, places))
    return batch, *steps, channels


def windows(x: Array, **how: Steps) -> Array:
    shape, strides = windows_shape(x.shape, **how), windows_strides(x.strides, **how)
    return np.lib.stride_tricks.as_strided(x, shape, strides)


def overlapped(parts: Array, shape: tuple[int, ...], **how: Steps) -> Array:
    """The image of this shape in which each element is the sum of its copies in the windows."""
    image = np.zeros(shape, working(parts.dtype))
    targets = windows(image, **how)
    for offsets in np.ndindex(how["sizes"]):
        targets[..., *offsets, :] += parts[..., *offsets, :]
    return image.astype(parts.dtype, copy=False)


def _overlapped_shape(parts: Shape, shape: Shape, **how: Steps) -> Shape:
    shapes.merge(parts, windows_shape(shape, **how))
    return shape


def _to_the_first(g: Tensor, y: Tensor, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    window = tuple(x.shape[axis] for axis in axes or ())
    count = x.graph.apply(RANGE, size=shapes.size(window), dtype=np.dtype("f4"))
    places = count.apply(RESHAPE, shape=(*window, 1))
    winners = winners_of(y, x, axes, keepdims)
    first = winners.apply(WHERE, places, np.inf).apply(MIN, axes=axes, keepdims=True)
    return places.apply(EQUAL, first).apply(WHERE, spread(g, y, x, axes, keepdims), 0)


# fmt: off
WINDOWS = movement("Windows", windows,
                   [lambda g, y, x, **how: g.apply(OVERLAP, shape=x.sizes, **how)], windows_shape,
                   mixes=lambda x, **_: [tuple(range(1, len(x) - 1))], form="view")
OVERLAP: Any = movement("Overlap", overlapped,
                        [lambda g, y, x, shape, **how: g.apply(WINDOWS, **how)], _overlapped_shape,
                        mixes=lambda x, **_: [tuple(range(1, len(x) - 1))], cost=20)
# fmt: on
# The maximum of each window. As in TF1, the first of a tie gets the whole gradient.
FIRST_MAX = replace(MAX, name="MaxPool", gradient=[_to_the_first], taken=())
