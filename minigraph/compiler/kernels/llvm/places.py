"""What a loop's text needs from its surroundings, and how a run of elements is cut into vectors."""

from typing import NamedTuple, Protocol

from ...sizes import Extent
from ..ir import Buffer, View
from .code import Code, Index

# From this length on, a loop gains little by knowing it.
LONG_AXIS = 256


class LoopContext(Protocol):
    code: Code
    vector_bytes: int
    registers: int
    held: dict[Buffer, str]
    """The scalars whose values are in registers as well as in memory."""

    def pointer(self, view: View) -> str: ...

    def index(self, size: Extent) -> Index: ...

    def any_index(self, size: Extent) -> Index:
        """`size` as a parameter even if it is known, so that more loops share one function."""

    def most(self, size: Extent) -> float:
        """A number that `size` is never above."""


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
    for widths in dict.fromkeys([(lanes,) * (1 << together.bit_length() - 1), (lanes,), (1,)]):
        stop = around.code.rounded_down(length, sum(widths))
        result.append(Stretch(result[-1].stop if result else 0, stop, widths))
        if all(factor % sum(widths) == 0 for factor in factors):
            break
    return result
