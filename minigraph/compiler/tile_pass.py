"""Runs one pass over tiles: shares the tiles among threads, and adds up their sums.

Each tile writes its own sums, and those are added in order, in float64 if there are many.
The tiles depend only on the shapes, so the result has the same bits however many threads there are.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Array, DType
from ..core.rules import SHORT_SUM
from .costs import Costs
from .program import Program, Runner
from .rows import Rows
from .sizes import Symbol, formula
from .tile_size import tiling_for
from .tiles import Pass, combined

_FEWEST_TILES, _MANY_TILES, _FEW_ROWS = 3, 16, 32
_MICROSECONDS_AN_ARRAY, _MOST_JOBS = 6, 128
# The first row of each tile and the end of the last, and perhaps a kernel's sweep over them.
_Wave = tuple[list[int], Callable[..., int] | None]


class TilePass(Pass):
    kind = "tiles"

    def __init__(
        self,
        program: Program,
        rows: Rows,
        compiled: bool,
        runner: Callable[[Program, bool, int], Runner],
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
        for_each_loop = 1 if self.tiling.shared else self.threads
        return self._make_runner(self.tile, self._compiled, for_each_loop)

    @property
    def source(self) -> str:  # type: ignore[override]
        return f"# For each tile of {self.tiling.size} rows:\n{self.runner.source}"

    def repays(self, work: float, *sizes: int) -> bool:
        """`work` is the microseconds that the passes take, beyond their fixed cost."""
        if work < _MICROSECONDS_AN_ARRAY * (len(self.program.feeds) + len(self.program.results)):
            return False
        # Kernels gain by a second thread, so for them two tiles of half the size will do.
        fewest = 1 if self.tiling.shared else _FEWEST_TILES
        rows, size = self.sizes_at(*sizes)[0], self.tiling.size
        return bool(rows >= max(fewest * size, 2 * min(size, 16)))

    def bind(self, *sizes: int) -> Callable[..., Sequence[Any]]:
        return _BoundPass(self, sizes)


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
        self.last: tuple[object, list[_Wave]] = None, []

    def __call__(self, *values: Array) -> list[Array]:
        feeds = [*map(np.asarray, values, self.dtypes, self.orders)]
        layout, (known, waves) = [(x.strides, x.flags.num) for x in feeds], self.last
        if layout != known:
            self.last = layout, (waves := self._schedule(feeds))
        results: list[Any] = [
            None if at in self.columns else np.empty(self.shapes[at], x.dtype)
            for at, x in enumerate(self.nodes)
        ]
        totals: dict[Any, Array] = {}
        for edges, sweep in waves:
            tiles = len(edges) - 1
            tables = {key: np.empty((tiles, n), key[1]) for key, n in self.widths.items()}
            outputs = [x if x is None else x[edges[0] * k :] for x, k in zip(results, self.per_row)]
            for at, (key, columns) in self.columns.items():
                outputs[at] = tables[key][:, columns]
            # A kernel stops at a tile that fails a check, which is then run here for its error.
            if sweep is None or sweep(feeds + outputs) < tiles:
                self._one_by_one(edges, feeds, outputs)
            for key, table in tables.items():
                total = combined(key[0], table, wide=len(waves) * len(waves[0][0]) > SHORT_SUM)
                totals[key] = key[0](totals[key], total) if edges[0] else total
        totals = {key: total.astype(key[1], copy=False) for key, total in totals.items()}
        for at, (key, columns) in self.columns.items():
            results[at] = totals[key][columns].reshape(self.shapes[at])[()]
        return results

    def _one_by_one(self, edges: list[int], feeds: list[Array], outputs: list[Any]) -> None:
        for tile, (low, high) in enumerate(pairwise(edges)):
            pieces = [
                x if axis is None else x[p.along(axis, slice(low * k, high * k))]
                for x, (axis, k) in zip(feeds, self.cuts)
            ]
            for at, value in enumerate(self.owner.runner.bind(*self.sizes, high - low)(*pieces)):
                if at in self.columns:
                    outputs[at][tile] = np.ravel(value)
                else:
                    outputs[at][(low - edges[0]) * self.per_row[at] :][: len(value)] = value

    def _schedule(self, feeds: Sequence[Array]) -> list[_Wave]:
        runner, tiling, fed = self.owner.runner, self.owner.tiling, list(zip(feeds, self.cuts))
        by_columns = any(
            axis is not None and x.size > self.rows and x.strides[axis] == x.itemsize
            for x, (axis, _) in fed
        )
        size = tiling.size_by_columns if by_columns else tiling.size
        if self.rows < _MANY_TILES * size:  # An even number of equal tiles shares out best.
            size = math.ceil(self.rows / (2 * math.ceil(self.rows / (2 * size))))
        row_strides = [0 if axis is None else x.strides[axis] * k for x, (axis, k) in fed]
        pitches = [
            self.widths[self.columns[at][0]] if at in self.columns else size * k * math.prod(x[1:])
            for at, (x, k) in enumerate(zip(self.shapes, self.per_row))
        ]
        pitches = [n * x.dtype.itemsize for n, x in zip(pitches, self.nodes)]
        kernel, strides = (tiling.shared and runner.for_arrays(feeds)) or (None, [])
        # A last tile of one row would need a plan of its own.
        every, waves = [*range(0, self.rows - 1, size), self.rows], []
        for first in range(0, len(every) - 1, tiling.tiles_a_wave):
            edges, sweep = every[first : first + tiling.tiles_a_wave + 1], None
            if kernel:
                # The last tile may have another length, so it is a job by itself.
                tiles = len(edges) - 1
                firsts = [*range(0, tiles - 1, math.ceil(tiles / _MOST_JOBS)), tiles - 1, tiles]
                numbers = np.array([(edges[a], tiles, 0, b - a, a) for a, b in pairwise(firsts)])
                lengths = [edges[at + 1] - edges[at] for at in firsts[:-1]]
                jobs = [(n, (*self.sizes, n, *strides)) for n in lengths]
                sweep = kernel.sweeper(jobs, row_strides, pitches, self.owner.threads)
                sweep = partial(sweep, numbers=numbers)
            waves.append((edges, sweep))
        return waves
