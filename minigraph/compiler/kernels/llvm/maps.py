"""The loops of a `Map`: those over the axes that are kept, and inside them those that reduce.

Vectors run along one axis, which may be of either kind.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate as running_sums
from itertools import chain, cycle, zip_longest

import numpy as np

from ....core.dtypes import bool_, int32, int64
from ....core.rules import SHORT_SUM
from ...sizes import hint
from ..functions import COSTLY
from ..ir import Expr, Map, View
from ..loop_order import Axis, merged_axes, work
from .code import Index, Vector
from .elements import Elements, cast
from .places import LoopContext, Stretch, stretches, upper_bound
from .sums import Span, Total, accumulate

# An iteration of a loop takes several vectors if that keeps it within this many instructions.
_SMALL_ITERATION, _CHAINED_ITERATION = 40, 600


def write_map(around: LoopContext, loop: Map) -> None:
    writer = _MapWriter(around, loop)
    writer.over_kept(writer.kept, [0] * len(writer.views))


class _MapWriter:
    """`at` is always a list of each view's offset so far."""

    def __init__(self, around: LoopContext, loop: Map) -> None:
        self.around, self.code, self.loop = around, around.code, loop
        leaves = [x for x in loop.values if x.op in ("load", "place")]
        views = [x.data for x in leaves] + [x.view for x in loop.stores]
        self.views = list(dict.fromkeys(views))
        self.number = {view: at for at, view in enumerate(self.views)}
        unreal = {x.data for x in leaves if x.op == "place"}
        self.pointers = ["" if x in unreal else around.pointer(x) for x in self.views]
        axes = merged_axes(loop.shape, [x.strides for x in self.views], loop.reduced, loop.order)
        self.along = axes.pop() if axes else Axis(1, (0,) * len(self.views), False)
        self.kept = [axis for axis in axes if not axis.reduced]
        self.summed = [axis for axis in axes if axis.reduced]
        self.reductions = [store for store in loop.stores if store.combine is not None]
        self.steps = [around.index(stride) for stride in self.along.strides]
        self.stretches = stretches(around, self.along.size, *self._lanes_and_vectors())
        # LLVM could not hoist these loads, since for all it knows a store changes them.
        self.uniform = {
            self.number[x.data]: around.held.get(x.data.buffer)
            or self.code.load(Vector(x.dtype), self.pointers[self.number[x.data]])
            for x in leaves
            if x.op == "load"
            and all(n == 1 or step == 0 for n, step in zip(loop.shape, x.data.strides))
        }
        self.hoisted = self._hoist()

    def _hoist(self) -> dict[int, list[tuple[Expr, str]]]:
        """Computes just once what is the same for every element, and spreads it to each width."""
        varying: dict[int, Expr] = {}
        for x in self.loop.values:
            moves = x.op in ("load", "place") and self.number[x.data] not in self.uniform
            if moves or any(id(operand) in varying for operand in x.operands):
                varying[id(x)] = x
        steady = {id(x): x for y in varying.values() for x in y.operands if id(x) not in varying}
        scalars = Elements(self.code, 1, lambda x, kind: self._leaf(x, kind, ()))
        values = [(x, scalars.value(x)) for x in steady.values() if x.op != "constant"]
        return {
            lanes: [(x, self.code.spread(Vector(x.dtype, lanes), value)) for x, value in values]
            for lanes in dict.fromkeys(x for stretch in self.stretches for x in stretch.widths)
        }

    def _lanes_and_vectors(self) -> tuple[int, int]:
        """How wide a vector is, and how many an iteration takes."""
        values, size = self.loop.values, self.along.size
        floats = [x.dtype.itemsize for x in values if x.dtype.kind == "f"]
        lanes = self.around.vector_bytes // max(floats or [4, *(x.dtype.itemsize for x in values)])
        each = max(1, work(values) + len(self.loop.stores))
        each += lanes * sum(step not in (0, 1) for step in self.steps)
        longest = 200 if hint(size) <= 4 * lanes else 64
        if isinstance(size, int) and self.summed and each * size <= longest * lanes:
            # A whole row's sums fit in the registers, so the rows are read once and in order.
            return lanes, min(-(-size // lanes), self.around.registers // 2)
        # Sums wait on each other, and so do the steps of a function such as exp. So several at a
        # time pay for those. Elsewhere it only saves counting.
        many = hint(math.prod(self.loop.shape)) >= 64 * lanes
        chained = many and any(COSTLY.get(x.op, 0) > 10 for x in values)
        pays = chained or self.reductions or (isinstance(size, int) and each < 8)
        enough = isinstance(size, int) or hint(size) >= 8 * lanes
        most = (_CHAINED_ITERATION if chained else _SMALL_ITERATION) // each
        return lanes, max(1, min(4, most)) if pays and enough else 1

    def _advanced(self, at: Sequence[Index], axis: Axis, counter: Index) -> list[Index]:
        steps = {
            x: self.code.times(counter, self.around.index(x)) for x in dict.fromkeys(axis.strides)
        }
        pairs = list(zip(at, axis.strides))
        moved = {pair: self.code.plus(pair[0], steps[pair[1]]) for pair in dict.fromkeys(pairs)}
        return [moved[pair] for pair in pairs]

    def over_kept(self, axes: Sequence[Axis], at: Sequence[Index]) -> None:
        code = self.code
        if axes:
            span: Span = 0, self.around.index(axes[0].size), 1
            span = self.around.own_part(*span) if axes is self.kept else span
            code.loop(*span, lambda i, _: self.over_kept(axes[1:], self._advanced(at, axes[0], i)))
        elif self.along.reduced:
            self._reduce_along(at)
        else:
            for stretch in self.stretches:
                span = stretch.span if self.kept else self.around.own_part(*stretch.span)
                code.loops([span], partial(self._keep_along, stretch.widths, at))

    def _keep_along(self, widths: Sequence[int], outer: Sequence[Index], counter: Index) -> None:
        at, totals = self._advanced(outer, self.along, counter), self._totals(widths)
        found = self._over_summed(self.summed, at, totals, partial(self._iteration, widths))
        places = [x for x in self._each_vector(widths, at) for _ in self.reductions]
        for store, total, value, place in zip(cycle(self.reductions), totals, found, places):
            self._store(store.view, total.kind, value, place)

    def _reduce_along(self, outer: Sequence[Index]) -> None:
        code, count = self.code, len(self.reductions)
        parts: list[tuple[Total, str]] = []
        for stretch in self.stretches:
            totals = self._totals(stretch.widths)
            found = self._over_summed(self.summed, outer, totals, partial(self._along, stretch))
            parts += zip(totals, found)
        for number, store in enumerate(self.reductions):
            (widest, value), *others = parts[number::count]
            for total, part in others:
                part = code.widened(total.kind, part, widest.kind.lanes, total.nothing)
                value = widest.combined(code, value, part)
            self._store(store.view, Vector(widest.kind.dtype), widest.of_lanes(code, value), outer)

    def _along(self, stretch: Stretch, at: Sequence[Index], so_far: list[str] | None) -> list[str]:
        def term(i: Index, sums: list[str]) -> list[str]:
            return self._iteration(stretch.widths, self._advanced(at, self.along, i), sums)

        totals, is_first = self._totals(stretch.widths), stretch is self.stretches[0]
        rounds = upper_bound(self.along.size) / stretch.step if is_first else 1
        found = accumulate(self.code, stretch.span, rounds, totals, term, SHORT_SUM)
        return self._joined(totals, so_far, found)

    def _over_summed(
        self,
        axes: Sequence[Axis],
        at: Sequence[Index],
        totals: Sequence[Total],
        inner: Callable[[Sequence[Index], list[str] | None], list[str]],
        so_far: list[str] | None = None,
    ) -> list[str]:
        """The totals over `axes`, joined to those `so_far`. `inner` does what is inside them."""
        if not axes:
            return inner(at, so_far)

        def term(i: Index, sums: list[str]) -> list[str]:
            return self._over_summed(axes[1:], self._advanced(at, axes[0], i), totals, inner, sums)

        size, cheap = axes[0].size, work(self.loop.values) < 8
        loop = self.code, (0, self.around.index(size), 1), upper_bound(size), totals, term
        found = accumulate(*loop, SHORT_SUM // 2, unroll=4 if cheap else 1)
        return self._joined(totals, so_far, found)

    def _joined(self, totals: Sequence[Total], a: list[str] | None, b: list[str]) -> list[str]:
        return b if a is None else [x.combined(self.code, *pair) for x, *pair in zip(totals, a, b)]

    def _totals(self, widths: Sequence[int]) -> list[Total]:
        """Bools are combined as int32, whose vectors are as long as those of the floats."""
        kinds = [
            (int32, np.maximum if combine is np.add else combine)
            if value.dtype == bool_
            else (value.dtype, combine)
            for _, value, combine in self.reductions
        ]
        return [Total(Vector(dtype, lanes), how) for lanes in widths for dtype, how in kinds]

    def _each_vector(self, widths: Sequence[int], at: Sequence[Index]) -> list[list[Index]]:
        firsts = running_sums(widths[:-1], initial=0)
        return [self._advanced(at, self.along, first) for first in firsts]

    def _address(self, number: int, at: Sequence[Index]) -> str:
        return self.code.moved(self.pointers[number], at[number], self.views[number].dtype.itemsize)

    def _store(self, view: View, kind: Vector, value: str, at: Sequence[Index]) -> None:
        number, stored = self.number[view], kind._replace(dtype=view.dtype)
        if view.dtype == bool_ != kind.dtype:
            value = self.code.let(f"icmp sgt {kind} {value}, {kind.literal(0)}")
        if view.buffer in self.around.held:
            self.around.held[view.buffer] = value
        self.code.store(stored, value, self._address(number, at), self.steps[number])

    def _iteration(
        self, widths: Sequence[int], outer: Sequence[Index], so_far: list[str] | None
    ) -> list[str]:
        """One vector of each width. Returns the totals with their terms taken in."""
        code, earlier, found = self.code, iter(so_far or ()), []
        places, first_line = self._each_vector(widths, outer), len(code.lines)
        texts, ends = [], []
        for lanes, at in zip(widths, places):
            elements = Elements(code, lanes, partial(self._leaf, at=at))
            for expr, value in self.hoisted[lanes]:
                elements.known(expr, value)
            plain = [(x, elements.value(x.value)) for x in self.loop.stores if x.combine is None]
            for store, total in zip(self.reductions, self._totals([lanes])):
                before, term = elements.given(total.kind.dtype, next(earlier)), store.value
                if total.combine is np.add and term.op == "multiply" and term.dtype.kind == "f":
                    found.append(elements.value(Expr("fma", term.dtype, *term.operands, before)))
                else:
                    found.append(elements.value(total.combine(before, term.astype(before.dtype))))
            ends.append((plain, [elements.value(x) for x in self.loop.holds]))
            texts.append(code.lines[first_line:])
            del code.lines[first_line:]
        # The vectors take turns, since a core looks too short a way ahead to overlap long chains.
        code.lines += filter(None, chain(*zip_longest(*texts)))
        for lanes, at, (plain, holds) in zip(widths, places, ends):
            if holds:
                self._require(Vector(bool_, lanes), holds)
            for store, value in plain:
                self._store(store.view, Vector(store.value.dtype, lanes), value, at)
        return found

    def _leaf(self, expr: Expr, kind: Vector, at: Sequence[Index]) -> str:
        code = self.code
        if expr.op == "size":
            return code.spread(kind, self.around.index(expr.data))
        number = self.number[expr.data]
        if number in self.uniform:
            return code.spread(kind, self.uniform[number])
        if expr.op == "load":
            return code.load(kind, self._address(number, at), self.steps[number])
        first, step = (
            code.spread(kind, cast(code, Vector(int64), str(x), Vector(kind.dtype)))
            for x in (at[number], self.steps[number])
        )
        if kind.lanes == 1:
            return first
        lanes = ", ".join(f"{kind.element} {lane}" for lane in range(kind.lanes))
        return code.let(f"add {kind} {first}, {code.let(f'mul {kind} {step}, <{lanes}>')}")

    def _require(self, kind: Vector, conditions: Sequence[str]) -> None:
        code, holds = self.code, conditions[0]
        for condition in conditions[1:]:
            holds = code.let(f"and {kind} {holds}, {condition}")
        if kind.lanes > 1:
            whole = Vector(bool_, 1 << (kind.lanes - 1).bit_length())
            holds = code.widened(kind, holds, whole.lanes, True)
            holds = code.intrinsic(f"vector.reduce.and.{whole.suffix}", "i1", (whole, holds))
        code.leave_unless(holds)
