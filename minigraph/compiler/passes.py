"""Runs one pass of `tile`: shares the tiles among threads, and adds up their sums.

Each tile writes its own sums, and those are added in order in float64. The tiles depend only on
the shapes, so the result has the same bits however many threads there are.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import primitives as p
from ..dtypes import Array, float64
from . import tile_size, workers
from .builder import Builder
from .program import Node, Program, Rows

_FEWEST_TILES = 3
_COMBINE = {
    p.SUM: np.add,
    p.MATMUL: np.add,
    p.SCATTER: np.add,
    p.MAX: np.maximum,
    p.MIN: np.minimum,
}


class TiledPass:
    def __init__(
        self,
        program: Program,
        rows: int,
        axes: Mapping[Node, int],
        hot: bool,
        make_plan: Callable[[Program, bool], Any],
    ) -> None:
        self._program, self._rows, self._hot, self._make_plan = program, rows, hot, make_plan
        self._axes = [axes.get(x) for x in program.feeds]
        self._sums = [at for at, x in enumerate(program.results) if x not in axes]
        self._plans: dict[tuple[int, int], Any] = {}
        self._kernels: dict[Any, Any] = {}

        self._tiling = tile_size.choose(program, rows, axes, hot)
        self.worthwhile = rows >= _FEWEST_TILES * self._tiling.size

    @property
    def source(self) -> str:
        size = self._tiling.size
        return f"# For each tile of {size} rows:\n{self._plan(size).source}"

    def _tile_program(self, size: int) -> Program:
        def cut(shape: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(Rows(size) if n == self._rows else int(n) for n in shape)

        builder, new = Builder(), {}
        for node in (*self._program.feeds, *self._program.stored):
            builder.origin = node.origin
            fed = node in self._program.feeds
            kind, value = (p.PLACEHOLDER, None) if fed else (node.primitive, node.value)
            new[node] = builder.source(kind, cut(node.shape), node.dtype, value)
            new[node].follows_rows = node.follows_rows
        for node in self._program.nodes:
            builder.origin = node.origin
            attrs = {key: cut(x) if key == "shape" else x for key, x in node.attrs.items()}
            new[node] = builder.apply(node.primitive, *[new[x] for x in node.inputs], **attrs)
        return Program(
            [new[x] for x in self._program.feeds], [new[x] for x in self._program.results]
        )

    def _plan(self, size: int, worker: int = 0) -> Any:
        """A kernel's `run` serves one thread at a time, so each worker has a plan of its own."""
        key = (size, worker if self._hot else 0)
        if key not in self._plans:
            # One row would need a kernel of its own.
            self._plans[key] = self._make_plan(self._tile_program(size), self._hot and size > 1)
        return self._plans[key]

    def _kernel(self, size: int, feeds: Sequence[Array]) -> Any:
        """The kernel that reads these arrays in place, whatever their strides, if there is one."""
        whole = self._plan(size).kernel
        if whole is None or not all(x.flags.aligned for x in feeds):
            return None
        layouts = {
            node: tuple(stride // x.itemsize for stride in x.strides)
            for node, x, axis in zip(whole.program.feeds, feeds, self._axes)
            if axis or not x.flags.c_contiguous
        }
        key = (size, *layouts.items())
        if layouts and key not in self._kernels:
            self._kernels = {k: v for k, v in self._kernels.items() if k[0] != size}
            self._kernels[key] = whole.for_layouts(layouts)
        return self._kernels[key] if layouts else whole

    def run(self, *values: Any) -> list[Any]:
        nodes, tiling = self._program.results, self._tiling
        feeds = [np.asarray(x, node.dtype) for x, node in zip(values, self._program.feeds)]
        by_columns = any(
            axis is not None and x.size > self._rows and x.strides[axis] == x.itemsize
            for x, axis in zip(feeds, self._axes)
        )
        size = tiling.size_by_columns if by_columns else tiling.size
        results: list[Any] = [
            None if at in self._sums else np.empty(x.shape, x.dtype) for at, x in enumerate(nodes)
        ]
        for start in range(0, self._rows, size * tiling.tiles_a_round):
            rows = min(size * tiling.tiles_a_round, self._rows - start)
            outputs = [
                np.empty((-(-rows // size), *node.shape), node.dtype)
                if at in self._sums
                else results[at][start : start + rows]
                for at, node in enumerate(nodes)
            ]
            self._round(feeds, outputs, start, rows, size)
            for at in self._sums:
                combine, dtype = _COMBINE[nodes[at].primitive], nodes[at].dtype
                total = combine.reduce(outputs[at], 0, float64 if dtype.kind == "f" else dtype)
                results[at] = combine(results[at], total) if start else total
        return [x.astype(node.dtype, copy=False) for x, node in zip(results, nodes)]

    def _round(
        self, feeds: Sequence[Array], outputs: Sequence[Array], start: int, rows: int, size: int
    ) -> None:
        """Each thread takes a stretch of whole tiles. This one also takes the short last tile."""
        tiles, short = divmod(rows, size)
        threads = max(1, min(tiles, workers.count(), self._tiling.most_threads))
        kernels = {n: self._kernel(n, feeds) for n in (size, short) if n}

        def stretch(worker: int, first: int, count: int, length: int) -> None:
            parts = [
                x[first if at in self._sums else first * size :] for at, x in enumerate(outputs)
            ]
            self._sweep(kernels[length], feeds, parts, start + first * size, count, length, worker)

        def work(worker: int) -> None:
            first, last = tiles * worker // threads, tiles * (worker + 1) // threads
            stretch(worker, first, last - first, size)
            if short and not worker:
                stretch(worker, tiles, 1, short)

        workers.run_all([partial(work, worker) for worker in range(threads)])

    def _sweep(
        self,
        kernel: Any,
        feeds: Sequence[Array],
        outputs: Sequence[Array],
        start: int,
        tiles: int,
        size: int,
        worker: int,
    ) -> None:
        done = 0
        if kernel is not None:
            done = kernel.sweep(feeds, self._axes, size, outputs)(start, tiles, 0, tiles, 0)
        # A kernel stops at a tile that fails a check, which is then run here to raise the error.
        for tile in range(done, tiles):
            rows = slice(start + tile * size, start + (tile + 1) * size)
            pieces = [
                x if axis is None else x[p.along(axis, rows)] for x, axis in zip(feeds, self._axes)
            ]
            for at, value in enumerate(self._plan(size, worker).run(*pieces)):
                outputs[at][tile if at in self._sums else slice(tile * size, (tile + 1) * size)] = (
                    value
                )
