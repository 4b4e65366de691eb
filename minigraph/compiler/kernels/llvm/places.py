"""What a loop's text needs from its surroundings, and how a run of elements is cut into vectors."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ...sizes import Extent, Polynomial, hint
from ..ir import Buffer
from .code import Code, Index

if TYPE_CHECKING:
    from .step import Module

# From this length on, a loop gains little by knowing it.
LONG_AXIS = 256


class LoopContext:
    """The function that a loop is written inside. `step.py` has its two kinds."""

    pointer: Callable[..., str]
    index: Callable[..., Index]
    any_index: Callable[..., Index]
    """A size as a parameter even if it is known, so that more loops share one function."""

    def __init__(self, module: "Module", parts: int = 1) -> None:
        self.module, self.code, self.parts = module, Code(module.declarations), parts
        self.vector_bytes, self.registers = module.machine.vector_bytes, module.machine.registers
        self.held: dict[Buffer, str] = {}
        """The scalars whose values are in registers as well as in memory."""

    def own_part(self, start: Index, stop: Index, step: int) -> tuple[Index, Index, int]:
        """This thread's part of a loop's iterations."""
        if self.parts == 1:
            return start, stop, step
        code, part = self.code, self.index(self.module.part.size)
        count = code.divided(code.plus(code.plus(stop, code.times(start, -1)), step - 1), step)
        ends = (code.divided(code.times(count, x), self.parts) for x in (part, code.plus(part, 1)))
        first, end = (code.plus(start, code.times(x, step)) for x in ends)
        return first, code.least(end, stop), step


def upper_bound(size: Extent) -> float:
    """A number that `size` is never above."""
    return math.inf if isinstance(size, Polynomial) else float(size)


class Stretch(NamedTuple):
    """Part of an axis. Each iteration of its loop takes one vector of each of these `widths`."""

    start: Index
    stop: Index
    widths: tuple[int, ...]

    @property
    def step(self) -> int:
        return sum(self.widths)

    @property
    def span(self) -> tuple[Index, Index, int]:
        return self.start, self.stop, self.step


def fixed_stretches(size: int, lanes: int, together: int) -> list[Stretch]:
    """Covers an axis with `together` vectors an iteration, and the rest with a narrower one."""
    whole = size - size % (lanes * together)
    vectors, odd = divmod(size - whole, lanes)
    rest = Stretch(whole, size, (lanes,) * vectors + (odd,) * bool(odd))
    return [x for x in (Stretch(0, whole, (lanes,) * together), rest) if x.start != x.stop]


def stretches(around: LoopContext, size: Extent, lanes: int, together: int) -> list[Stretch]:
    """Covers an axis of any size, which may end in a loop of scalars."""
    if isinstance(size, int) and size < LONG_AXIS:
        return fixed_stretches(size, lanes, together)
    result: list[Stretch] = []
    factors = [size] if isinstance(size, int) else size.terms.values()
    length = around.any_index(size)
    # What wide vectors leave of a short axis would be most of its work, if taken as scalars.
    narrow = 4 if lanes > 8 and hint(size) < 4 * lanes else 1
    most = (lanes,) * (1 << together.bit_length() - 1)
    for widths in dict.fromkeys([most, (lanes,), (narrow,), (1,)]):
        stop = around.code.rounded_down(length, sum(widths))
        result.append(Stretch(result[-1].stop if result else 0, stop, widths))
        if all(factor % sum(widths) == 0 for factor in factors):
            break
    return result
