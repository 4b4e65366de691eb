"""Gives each scratch buffer a place, reusing those whose values are no longer needed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from ..sizes import Extent, Polynomial, Symbol, formula
from .ir import Buffer, Statement, nested_in, views_of

# Arrays start on cache lines, and one line apart, so that equal sizes do not share cache sets.
LINE = 64
SCALAR = 8


class Scratch:
    """First the scalars and the arrays of fixed size. Then, for each size that has a symbol in it,
    a pool of equal blocks, whose start and pitch are worked out for each batch size."""

    def __init__(
        self, statements: Sequence[Statement], symbols: Sequence[Symbol], head: int
    ) -> None:
        self.offsets: dict[Buffer, int] = {}
        self.pooled: dict[Buffer, tuple[int, int]] = {}
        """The number of its pool, and its place there."""
        self._pool_sizes: Counter[Polynomial] = Counter()
        """How many blocks there are of each size in bytes."""
        spans: dict[Buffer, list[int]] = {}
        _note_uses(statements, 0, count(), spans)
        for buffer in (x for x in spans if x.count == 1):
            self.offsets[buffer], head = head, head + SCALAR
        self._fixed_bytes = _padded(head)
        free: dict[Extent, list[Buffer]] = defaultdict(list)
        arrays = {x: span for x, span in spans.items() if x.count != 1}
        events = [(at, ends, x) for x, span in arrays.items() for ends, at in enumerate(span)]
        for _, ends, buffer in sorted(events, key=lambda event: event[:2]):
            nbytes = buffer.count * buffer.dtype.itemsize
            places: Any = self.pooled if isinstance(nbytes, Polynomial) else self.offsets
            if ends:
                free[nbytes].append(buffer)
            elif free[nbytes]:
                places[buffer] = places[free[nbytes].pop()]
            elif isinstance(nbytes, Polynomial):
                self._pool_sizes[nbytes] += 1
                places[buffer] = [*self._pool_sizes].index(nbytes), self._pool_sizes[nbytes] - 1
            else:
                places[buffer] = self._fixed_bytes
                self._fixed_bytes += _padded(nbytes)
        self.pools = len(self._pool_sizes)
        self._block_bytes = formula(self._pool_sizes, symbols)

    def layout(self, *sizes: int) -> tuple[int, list[int]]:
        """The bytes in all, and each pool's start and pitch."""
        total, pools = self._fixed_bytes, list[int]()
        for nbytes, blocks in zip(self._block_bytes(*sizes), self._pool_sizes.values()):
            pools += total, _padded(nbytes)
            total += blocks * pools[-1]
        return total, pools


def _padded(nbytes: int) -> int:
    return (nbytes + 2 * LINE - 1) // LINE * LINE


# As a closure this would refer to itself, and hold the variables until a garbage collection.
def _note_uses(
    body: Sequence[Statement], depth: int, clock: Iterator[int], spans: dict[Buffer, list[int]]
) -> set[Buffer]:
    """Notes in `spans` the first and last moment of each scratch buffer, and returns all that
    `body` uses. One that is used both inside a loop and outside lives as long as the loop."""
    used: set[Buffer] = set()
    for statement in body:
        start = next(clock)
        own = [x.buffer for x in views_of(statement)]
        for buffer in own:
            if buffer.is_scratch:
                spans.setdefault(buffer, [start, start])[1] = start
        bodies = nested_in(statement)
        inside = set(own).union(*(_note_uses(x, depth + 1, clock, spans) for x in bodies))
        if bodies:
            end = next(clock)
            for buffer in inside:
                if buffer in spans and buffer.depth <= depth:
                    spans[buffer] = [min(start, spans[buffer][0]), end]
        used |= inside
    return used
