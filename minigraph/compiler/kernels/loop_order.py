"""Which axis of a loop its vectors should run along, and which axes can be taken as one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..program import Extents
from ..sizes import Extent, hint
from .functions import COSTLY
from .ir import Expr


class Axis(NamedTuple):
    size: Extent
    strides: Extents
    """That of each of the loop's views."""
    reduced: bool


def merged_axes(
    shape: Extents, strides: Sequence[Extents], reduced: Sequence[int], order: Sequence[int]
) -> list[Axis]:
    """The axes in `order`, with neighbours as one wherever every view runs on without a gap."""
    axes: list[Axis] = []
    for at in (at for at in order if shape[at] != 1):
        axis = Axis(shape[at], tuple(each[at] for each in strides), at in reduced)
        if axes and axes[-1][1:] == (tuple(x * axis.size for x in axis.strides), axis.reduced):
            axis = axis._replace(size=axis.size * axes.pop().size)
        axes.append(axis)
    return axes


def work(values: Sequence[Expr]) -> int:
    """About how many instructions one vector of these takes."""
    return sum(COSTLY.get(x.op, 1) for x in values if x.op != "constant")


def rereads(shape: Extents, strides: Extents) -> int:
    """How many times a loop reads each element of a view."""
    return max(1, math.prod(hint(size) for size, step in zip(shape, strides) if step == 0))


def best_order(
    shape: Extents, fixed: Sequence[Extents], reduced: Sequence[int], instructions: int, lanes: int
) -> list[int]:
    """`fixed` are the strides of the views that exist. New buffers will follow the order, and
    so will a copy of any view that is read many times."""
    natural = list(range(len(shape)))
    if len(shape) < 2 or all(size == 1 for size in shape):
        return natural

    def cost(order: list[int]) -> float:
        axis = merged_axes(shape, fixed, reduced, order)[-1]
        length = max(hint(axis.size), 1)
        strided = [x for x, stride in zip(fixed, axis.strides) if stride not in (0, 1)]
        one_by_one = sum(1 / rereads(shape, x) for x in strided) * min(lanes, length) * 1.5
        each_run = 3 + 8 * axis.reduced
        total = (math.ceil(length / lanes) * (instructions + one_by_one) + each_run) / length
        # Whoever reads the result most likely prefers it in the natural order.
        return float(total * (0.7 if order == natural else 1))

    return min(([*natural[:at], *natural[at + 1 :], at] for at in natural[::-1]), key=cost)
