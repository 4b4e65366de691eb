"""Runs one pass over tiles: shares the tiles among threads, and adds up their sums.

Each tile writes its own sums, and those are added in order, in float64 if there are many.
The tiles depend only on the shapes, so the result has the same bits however many threads there are.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Array
from . import workers
from .costs import Costs
from .program import Program, Runner
from .rows import Rows
from .sizes import Symbol, formula
from .tile_size import Tiling, tiling_for
from .tiles import Pass, combined

_FEWEST_TILES, _MANY_TILES, _FEW_ROWS = 3, 16, 32
_MICROSECONDS_AN_ARRAY = 6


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
        self._threads, self._compiled, self._make_runner = threads, compiled, runner
        self._rows_at = formula([rows.count], program.symbols)
        self._shapes_at = formula([x.shape for x in program.results], program.symbols)
        self._axes = [rows.axis(x) for x in program.feeds]
        ends = [(x, rows.axis(x)) for x in (*program.feeds, *program.results)]
        each = [1 if at is None else rows.per_row(x.shape[at]) for x, at in ends]
        self._per_row_at = formula(each, program.symbols)
        self._sums = defaultdict(list)
        """The results without rows, by how they combine. Each group is one array in a tile."""
        for at, node in enumerate(program.results):
            if not rows.touches(node):
                self._sums[node.primitive.combine, node.dtype].append(at)
        self._tiling, self.costs = tiling_for(self.tile, compiled), Costs(program)
        if compiled and self._tiling.size < _FEW_ROWS:  # Kernels choose their layouts by this hint.
            self.tile = rows.for_any_number(program, Symbol("rows", self._tiling.size))

    @cached_property
    def runner(self) -> Any:
        return self._make_runner(self.tile, self._compiled)

    @property
    def source(self) -> str:  # type: ignore[override]
        return f"# For each tile of {self._tiling.size} rows:\n{self.runner.source}"

    def repays(self, work: float, *sizes: int) -> bool:
        """`work` is the microseconds that the passes take, beyond those for waking a thread."""
        if work < _MICROSECONDS_AN_ARRAY * (len(self.program.feeds) + len(self.program.results)):
            return False
        # Kernels gain by a second thread, so for them two tiles of half the size will do.
        fewest = 1 if self._tiling.most_threads > _MANY_TILES else _FEWEST_TILES
        rows, size = self._rows_at(*sizes)[0], self._tiling.size
        return bool(rows >= max(fewest * size, 2 * min(size, 16)))

    def bind(self, *sizes: int) -> Callable[..., Sequence[Any]]:
        shapes, columns = self._shapes_at(*sizes), dict[int, slice]()
        for group in self._sums.values():
            ends = list(accumulate((math.prod(shapes[at]) for at in group), initial=0))
            columns.update(zip(group, map(slice, ends, ends[1:])))
        return partial(self._run, sizes, shapes, columns)

    def _run(
        self, sizes: Sequence[int], shapes: Any, columns: dict[int, slice], *values: Array
    ) -> list[Array]:
        """`columns` says where each sum is in its group's table, which has a row for each tile."""
        nodes, tiling, (rows,) = self.program.results, self._tiling, self._rows_at(*sizes)
        # Every tile reads all of a feed without rows, such as transposed weights.
        orders: Any = ["C" if axis is None else None for axis in self._axes]
        feeds = [*map(np.asarray, values, [x.dtype for x in self.program.feeds], orders)]
        by_columns = any(
            axis is not None and x.size > rows and x.strides[axis] == x.itemsize
            for x, axis in zip(feeds, self._axes)
        )
        size = tiling.size_by_columns if by_columns else tiling.size
        if rows < _MANY_TILES * size:  # An even number of equal tiles shares out best.
            size = math.ceil(rows / (2 * math.ceil(rows / (2 * size))))
        results: list[Any] = [
            None if at in columns else np.empty(shapes[at], x.dtype) for at, x in enumerate(nodes)
        ]
        totals: dict[Any, Array] = {}
        each = self._per_row_at(*sizes)[len(feeds) :]
        for start, tiles, last in _waves(rows, size, tiling):
            outputs: list[Any] = [x if x is None else x[start * k :] for x, k in zip(results, each)]
            tables: dict[Any, Array] = {}
            for key, group in self._sums.items():
                tables[key] = np.empty((tiles + bool(last), columns[group[-1]].stop), key[1])
                for at in group:
                    outputs[at] = tables[key][:, columns[at]]
            self._wave(sizes, feeds, outputs, columns, start, tiles, size, last)
            for key, table in tables.items():
                total = combined(key[0], table, wide=rows > _MANY_TILES * size)
                totals[key] = key[0](totals[key], total) if start else total
        for key, group in self._sums.items():
            flat = totals[key].astype(key[1], copy=False)
            for at in group:
                results[at] = flat[columns[at]].reshape(shapes[at])[()]
        return results

    def _wave(
        self,
        sizes: Sequence[int],
        feeds: Sequence[Array],
        outputs: Sequence[Array],
        summed: Container[int],
        start: int,
        tiles: int,
        size: int,
        last: int,
    ) -> None:
        """Each thread takes a stretch of whole tiles, and this one the odd last tile too. All is
        made ready here first, so that the others need the GIL only to start and to stop."""
        threads = max(1, min(tiles, self._threads or workers.count(), self._tiling.most_threads))
        in_place = self.runner.for_arrays(feeds) if hasattr(self.runner, "for_arrays") else None
        per_row = self._per_row_at(*sizes)
        fed = list(zip(feeds, self._axes, per_row))
        row_strides = [0 if axis is None else x.strides[axis] * k for x, axis, k in fed]
        # How much of each output's first axis a whole tile fills.
        entries = [1 if at in summed else size * k for at, k in enumerate(per_row[len(fed) :])]
        pitches = [x.strides[0] * n for x, n in zip(outputs, entries)]

        def stretch(first: int, count: int, length: int) -> Callable[[], None]:
            row, sweep = start + first * size, None
            if in_place is not None:
                every_size = (*sizes, length, *in_place[1])
                sweep = in_place[0].sweep(every_size, feeds, row_strides, length, outputs, pitches)

            def work() -> None:
                # A kernel stops at a tile that fails a check, which is then run here for its error.
                for tile in range(sweep(row, count, 0, count, first) if sweep else 0, count):
                    low, high = row + tile * length, row + (tile + 1) * length
                    pieces = [
                        x if axis is None else x[p.along(axis, slice(low * k, high * k))]
                        for x, axis, k in fed
                    ]
                    for at, value in enumerate(self.runner.bind(*sizes, length)(*pieces)):
                        part = np.reshape(value, (1, -1)) if at in summed else value
                        outputs[at][(first + tile) * entries[at] :][: len(part)] = part

            return work

        ends = [tiles * worker // threads for worker in range(threads + 1)]
        works = [stretch(first, end - first, size) for first, end in zip(ends, ends[1:])]
        if last:
            odd, whole = stretch(tiles, 1, last), works[0]
            works[0] = lambda: whole() or odd()
        workers.run_all(works)


def _waves(rows: int, size: int, tiling: Tiling) -> list[tuple[int, int, int]]:
    """For each wave of tiles: its first row, its whole tiles, and the rows of any odd tile."""
    tiles, last = divmod(rows, size)
    if last == 1:  # One row would need a plan of its own.
        tiles, last = tiles - 1, size + 1
    firsts = range(0, max(tiles, 1), tiling.tiles_a_wave)
    counts = [min(tiling.tiles_a_wave, tiles - first) for first in firsts]
    return [(at * size, n, last if at + n == tiles else 0) for at, n in zip(firsts, counts)]
