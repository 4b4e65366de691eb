"""Loops that accumulate, without losing float32's digits however long they are."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ....core.dtypes import float32, float64
from ....primitives import lowest_and_highest
from .code import Code, Index, Vector
from .elements import Elements, cast

Span: TypeAlias = tuple[Index, Index, int]
Terms: TypeAlias = Callable[[Index, list[str]], Sequence[str]]


class Total(NamedTuple):
    """A vector of running sums, products or extremes."""

    kind: Vector
    combine: Any

    @property
    def nothing(self) -> Any:
        low, high = lowest_and_highest(self.kind.dtype)
        return {np.add: 0, np.multiply: 1, np.maximum: low, np.minimum: high}[self.combine]

    def combined(self, code: Code, a: str, b: str) -> str:
        elements = Elements(code, self.kind.lanes, lambda *_: "")
        return elements.value(self.combine(*(elements.given(self.kind.dtype, x) for x in (a, b))))

    def of_lanes(self, code: Code, *vectors: str) -> str:
        """One vector of each one's total. Folding them in pairs shares the shuffles."""
        each = 1 << (self.kind.lanes - 1).bit_length()
        kind = Vector(self.kind.dtype, each)
        parts = [code.widened(self.kind, x, each, self.nothing) for x in vectors]
        while each > 1:
            pairs = list(zip(parts[::2], parts[1::2])) or [(parts[0], "poison")]
            low = [x for x in range(kind.lanes * min(2, len(parts))) if x % each < each // 2]
            high = [lane + each // 2 for lane in low]
            halves = [[code.shuffle(kind, *pair, lanes) for lanes in (low, high)] for pair in pairs]
            kind, each = Vector(kind.dtype, len(low)), each // 2
            parts = [Total(kind, self.combine).combined(code, *pair) for pair in halves]
        return parts[0]


def accumulate(
    code: Code,
    span: Span,
    most_rounds: float,
    totals: Sequence[Total],
    body: Terms,
    run: int,
    unroll: int = 1,
) -> list[str]:
    """The totals after a loop over `span`. Every `run` iterations, float32 sums move to float64."""
    start, stop, step = span
    empty = [(x.kind, x.kind.literal(x.nothing)) for x in totals]
    narrow = [x.kind.dtype == float32 and x.combine is np.add for x in totals]
    if most_rounds <= run or not any(narrow):
        return code.loop(start, stop, step, body, empty, unroll)
    # An odd number of lanes would not stay in vector registers once it is twice as wide.
    padded = [Vector(x.kind.dtype, 2 ** math.ceil(math.log2(x.kind.lanes))) for x in totals]
    wide = [
        Total(kind._replace(dtype=float64), x.combine) if each else x
        for x, kind, each in zip(totals, padded, narrow)
    ]

    def one_run(first: Index, so_far: list[str]) -> list[str]:
        parts = code.loop(first, code.least(code.plus(first, run * step), stop), step, body, empty)
        for at in (at for at, each in enumerate(narrow) if each):
            part = code.widened(totals[at].kind, parts[at], padded[at].lanes, 0)
            parts[at] = cast(code, padded[at], part, wide[at].kind)
        return [total.combined(code, *pair) for total, *pair in zip(wide, so_far, parts)]

    zeros = [(x.kind, x.kind.literal(x.nothing)) for x in wide]
    found = code.loop(start, stop, run * step, one_run, zeros)
    for at in (at for at, each in enumerate(narrow) if each):
        found[at] = cast(code, wide[at].kind, found[at], padded[at])
        if padded[at] != totals[at].kind:
            found[at] = code.shuffle(padded[at], found[at], "poison", range(totals[at].kind.lanes))
    return found
