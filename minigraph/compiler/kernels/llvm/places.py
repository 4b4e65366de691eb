"""What a loop's text needs from its surroundings, and how a run of elements is cut into vectors."""

from typing import NamedTuple, Protocol

from ...sizes import Extent
from ..ir import View
from .code import Code, Index


class Surroundings(Protocol):
    code: Code
    vector_bytes: int
    registers: int

    def pointer(self, view: View) -> str: ...

    def index(self, size: Extent) -> Index: ...

    def most(self, size: Extent) -> float:
        """A number that `size` is never above."""

    def next_tile(self, view: View) -> Extent:
        """How many elements further on is memory that should be fetched now, or 0 for none."""


class Stretch(NamedTuple):
    """Part of an axis. Each round of its loop takes one vector of each of these `widths`."""

    start: Index
    stop: Index
    widths: tuple[int, ...]

    @property
    def step(self) -> int:
        return sum(self.widths)


def stretches(around: Surroundings, size: Extent, lanes: int, together: int) -> list[Stretch]:
    """Covers an axis exactly, with `together` vectors a round as far as that goes. What is left of
    a fixed size takes one round of narrower vectors, and of a named one, a loop of scalars."""
    if isinstance(size, int):
        whole = size - size % (lanes * together)
        vectors, odd = divmod(size - whole, lanes)
        parts = [
            (0, whole, (lanes,) * together),
            (whole, size, (lanes,) * vectors + (odd,) * bool(odd)),
        ]
        return [Stretch(*part) for part in parts if part[0] != part[1]]
    result: list[Stretch] = []
    for widths in dict.fromkeys([(lanes,) * (1 << together.bit_length() - 1), (lanes,), (1,)]):
        stop = around.code.rounded_down(around.index(size), sum(widths))
        result.append(Stretch(result[-1].stop if result else 0, stop, widths))
        if all(factor % sum(widths) == 0 for factor in size.terms.values()):
            break
    return result
