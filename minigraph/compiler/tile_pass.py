"""Runs one pass over tiles: shares the tiles among threads, and adds up their sums.

Each tile writes its own sums, and those are added in order, in float64 if there are many.
The tiles depend only on the shapes, so the result has the same bits however many threads there are.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .. import primitives as p
from ..core import Array, DType
from ..core.rules import SHORT_SUM
from . import workers
from .costs import Costs
from .program import Program, Runner
from .rows import Rows
from .sizes import Symbol, formula
from .tile_size import tiling_for
from .tiles import Pass, combined

_FEWEST_TILES, _MANY_TILES, _FEW_ROWS = 3, 16, 32
_MICROSECONDS_AN_ARRAY, _MICROSECONDS_TO_WAKE = 6, 80


class TilePass(Pass):
    kind = "tiles"

    def __init__(
        self,
        program: Program,
        rows: Rows,
        compiled: bool,
        runner: Callable[[Program, bool], Runner],
        threads: int = 0,
    ) -> None:
        super().__init__(program, rows)
        self.threads, self._compiled, self._make_runner = threads, compiled, runner
        ends = [(x, rows.axis(x)) for x in (*program.feeds, *program.results)]
        each = [1 if at is None else rows.per_row(x.shape[at]) for x, at in ends]
        shapes = [x.shape for x in program.results]
        self.sizes_at = formula([rows.count, shapes, each], program.symbols)
        self.tiling, self.costs = tiling_for(self.tile, compiled), Costs(program)
        if compiled and self.tiling.size < _FEW_ROWS:  # Kernels choose their layouts by this hint.
            self.tile = rows.for_any_number(program, Symbol("rows", self.tiling.size))

    @cached_property
    def runner(self) -> Any:
        return self._make_runner(self.tile, self._compiled)

    @property
    def source(self) -> str:  # type: ignore[override]
        return f"# For each tile of {self.tiling.size} rows:\n{self.runner.source}"

    def repays(self, work: float, *sizes: int) -> bool:
        """`work` is the microseconds that the passes take, beyond those for waking a thread."""
        if work < _MICROSECONDS_AN_ARRAY * (len(self.program.feeds) + len(self.program.results)):
            return False
        # Kernels gain by a second thread, so for them two tiles of half the size will do.
        fewest = 1 if self.tiling.most_threads > _MANY_TILES else _FEWEST_TILES
        rows, size = self.sizes_at(*sizes)[0], self.tiling.size
        return bool(rows >= max(fewest * size, 2 * min(size, 16)))

    def bind(self, *sizes: int) -> Callable[..., Sequence[Any]]:
        return _BoundPass(self, sizes)


class _Stretch(NamedTuple):
    """Tiles of one `length` that one thread takes in turn. `first` counts from its wave's first."""

    first: int
    tiles: int
    row: int
    length: int
    sweep: Callable[..., int] | None


class _Wave(NamedTuple):
    row: int
    tiles: int
    entries: list[int]
    """How much of each output's first axis a whole tile fills."""
    shares: list[list[_Stretch]]
    """What each thread does."""


class _BoundPass:
    """A pass for one batch size. It keeps its last schedule, which is slow to work out."""

    def __init__(self, owner: TilePass, sizes: Sequence[int]) -> None:
        program, rows = owner.program, owner.rows
        self.owner, self.sizes, self.nodes = owner, sizes, program.results
        self.rows, self.shapes, per_row = owner.sizes_at(*sizes)
        self.cuts = list(zip(map(rows.axis, program.feeds), per_row))
        self.per_row = per_row[len(program.feeds) :]
        # Every tile reads all of a feed without rows, such as transposed weights.
        self.orders: Any = ["C" if axis is None else None for axis, _ in self.cuts]
        self.dtypes = [x.dtype for x in program.feeds]
        self.widths: dict[tuple[Any, DType], int] = defaultdict(int)
        """Sums that combine alike share a table, with a row for each tile and so many columns."""
        self.columns: dict[int, tuple[tuple[Any, DType], slice]] = {}
        for at, node in enumerate(self.nodes):
            if not rows.touches(node):
                first = self.widths[key := (node.primitive.combine, node.dtype)]
                self.widths[key] += math.prod(self.shapes[at])
                self.columns[at] = key, slice(first, self.widths[key])
        self.last: tuple[Hashable, list[_Wave]] = None, []

    def __call__(self, *values: Array) -> list[Array]:
        feeds = [*map(np.asarray, values, self.dtypes, self.orders)]
        threads = min(self.owner.threads or workers.count(), self.owner.tiling.most_threads)
        layout, (known, waves) = (threads, *[(x.strides, x.flags.num) for x in feeds]), self.last
        if layout != known:
            self.last = layout, (waves := self._schedule(feeds, threads))
        results: list[Any] = [
            None if at in self.columns else np.empty(self.shapes[at], x.dtype)
            for at, x in enumerate(self.nodes)
        ]
        totals: dict[Any, Array] = {}
        for wave in waves:
            tables = {key: np.empty((wave.tiles, n), key[1]) for key, n in self.widths.items()}
            outputs = [x if x is None else x[wave.row * k :] for x, k in zip(results, self.per_row)]
            for at, (key, columns) in self.columns.items():
                outputs[at] = tables[key][:, columns]
            workers.run_all([partial(self._work, x, wave, feeds, outputs) for x in wave.shares])
            for key, table in tables.items():
                total = combined(key[0], table, wide=len(waves) * waves[0].tiles > SHORT_SUM)
                totals[key] = key[0](totals[key], total) if wave.row else total
        totals = {key: total.astype(key[1], copy=False) for key, total in totals.items()}
        for at, (key, columns) in self.columns.items():
            results[at] = totals[key][columns].reshape(self.shapes[at])[()]
        return results

    def _work(
        self, share: Sequence[_Stretch], wave: _Wave, feeds: list[Array], outputs: list[Any]
    ) -> None:
        for first, tiles, row, length, sweep in share:
            # A kernel stops at a tile that fails a check, which is then run here for its error.
            done = sweep(feeds + outputs, row, tiles, 0, tiles, first) if sweep else 0
            for tile in range(done, tiles):
                low, high = row + tile * length, row + (tile + 1) * length
                pieces = [
                    x if axis is None else x[p.along(axis, slice(low * k, high * k))]
                    for x, (axis, k) in zip(feeds, self.cuts)
                ]
                for at, value in enumerate(self.owner.runner.bind(*self.sizes, length)(*pieces)):
                    part = np.reshape(value, (1, -1)) if at in self.columns else value
                    outputs[at][(first + tile) * wave.entries[at] :][: len(part)] = part

    def _schedule(self, feeds: Sequence[Array], most_threads: int) -> list[_Wave]:
        runner, tiling, fed = self.owner.runner, self.owner.tiling, list(zip(feeds, self.cuts))
        by_columns = any(
            axis is not None and x.size > self.rows and x.strides[axis] == x.itemsize
            for x, (axis, _) in fed
        )
        size = tiling.size_by_columns if by_columns else tiling.size
        if self.rows < _MANY_TILES * size:  # An even number of equal tiles shares out best.
            size = math.ceil(self.rows / (2 * math.ceil(self.rows / (2 * size))))
        row_strides = [0 if axis is None else x.strides[axis] * k for x, (axis, k) in fed]
        entries = [1 if at in self.columns else size * k for at, k in enumerate(self.per_row)]
        pitches = [
            x.dtype.itemsize
            * (self.widths[self.columns[at][0]] if at in self.columns else n * math.prod(shape[1:]))
            for at, (x, shape, n) in enumerate(zip(self.nodes, self.shapes, entries))
        ]
        in_place = runner.for_arrays(feeds) if runner.kind == "kernel" else None

        @cache
        def sweeper(length: int) -> Any:
            if in_place:
                kernel, strides = in_place
                return kernel.sweeper((*self.sizes, length, *strides), length, row_strides, pitches)

        # The caller takes a little more than the others, so that it need not sleep and be woken.
        time = max(self.owner.costs.at(*self.sizes).kernel, 2 * _MICROSECONDS_TO_WAKE)
        waves, lead = [], _MICROSECONDS_TO_WAKE / time * self.rows / size if in_place else 0
        whole, odd = divmod(self.rows, size)
        if odd == 1:  # One row would need a plan of its own.
            whole, odd = whole - 1, size + 1
        for at in range(0, max(whole, 1), tiling.tiles_a_wave):
            row, tiles = at * size, min(tiling.tiles_a_wave, whole - at)
            last = odd if at + tiles == whole else 0
            threads = max(1, min(tiles, most_threads))
            each = max(tiles + last / size - lead, 0) / threads
            ends = [0, *(min(round(lead + each * at), tiles) for at in range(1, threads)), tiles]
            shares = [
                [_Stretch(first, end - first, row + first * size, size, sweeper(size))]
                for first, end in zip(ends, ends[1:])
            ]
            if last:
                shares[-1].append(_Stretch(tiles, 1, row + tiles * size, last, sweeper(last)))
            waves.append(_Wave(row, tiles + bool(last), entries, shares))
        return waves
