"""Runs one pass of `tile`: sizes the tiles, shares them among threads, and adds up their sums.

Each tile writes its own sums, and those are added in order in float64. The tiles depend only on
the shapes, so the result has the same bits however many threads there are.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import primitives as p
from ..dtypes import Array, float64
from . import workers
from .builder import Builder
from .program import VIEWS, Node, Program, Rows, goes_to_blas

# A kernel's tile should stay close to the first-level cache. NumPy needs larger ones to make up
# for the cost of its calls, and BLAS larger still to make up for its packing.
_KERNEL_TILE_BYTES, _NUMPY_TILE_BYTES, _BLAS_TILE_BYTES = 2**15, 2**19, 2**23
_COLUMNS_TILE_BYTES = 2**20
# From about this many multiplications, BLAS puts a product on threads of its own.
_BLAS_THREADS_FROM = 400_000
_FEWEST_TILES = 3
# So many rows keep a loop and the hardware's prefetching busy. More would only spill the cache.
_LONG_RUN = 1024
# Tiles go in rounds. That bounds the memory for their sums, and the wait after a Ctrl-C.
_ROUND_SUMS_BYTES, _ROUND_BYTES = 2**22, 2**30
# Python code holds the GIL between its calls, so more threads would only queue for it.
_MOST_PYTHON_THREADS = 4

_COMBINE = {
    p.SUM: np.add,
    p.MATMUL: np.add,
    p.SCATTER: np.add,
    p.MAX: np.maximum,
    p.MIN: np.minimum,
}


def _fits_one_kernel(program: Program) -> bool:
    from .fuse import fits_one_kernel  # It imports Numba.

    return fits_one_kernel(program)


def _tile_size_and_threads(
    program: Program, rows: int, axes: Mapping[Node, int], hot: bool
) -> tuple[int, int | None]:
    """How many rows make a tile, and the most threads that should share the tiles."""

    def rows_that_fit(nbytes: int, nodes: Sequence[Node]) -> int:
        return nbytes // max([1, *(x.nbytes // rows for x in nodes if x in axes)])

    products = [
        [Rows(n) if n == rows else n for n in (*x.inputs[0].shape, x.shape[1])]
        for x in program.nodes
        if x.primitive is p.MATMUL
    ]
    everything = [*program.feeds, *program.nodes]
    threads: int | None
    if any(goes_to_blas(*sizes) for sizes in products):
        # BLAS has threads of its own, which ours would fight with.
        size, threads = rows_that_fit(_BLAS_TILE_BYTES, everything), 1
    elif hot and _fits_one_kernel(program):
        size, threads = min(rows_that_fit(_KERNEL_TILE_BYTES, everything), _LONG_RUN), None
    else:
        made = [x for x in program.nodes if x.primitive not in VIEWS]
        size = min(
            rows_that_fit(_NUMPY_TILE_BYTES, made), rows_that_fit(_BLAS_TILE_BYTES, everything)
        )
        largest = max((math.prod(sizes) // rows * size for sizes in products), default=0)
        threads = _MOST_PYTHON_THREADS if hot or largest < _BLAS_THREADS_FROM else 1
    # Writing out a tile's sums must be little work beside finding them.
    sums_bytes = sum(x.nbytes for x in program.results if x not in axes)
    size = max(size, rows_that_fit(min(32 * sums_bytes, _BLAS_TILE_BYTES), everything))
    return max(16, size // 16 * 16), threads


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

        self._size, self._threads = _tile_size_and_threads(program, rows, axes, hot)
        self.worthwhile = rows >= _FEWEST_TILES * self._size
        sums_bytes = sum(program.results[at].nbytes for at in self._sums)
        tile_bytes = sum(
            x.nbytes * self._size // rows for x in program.nodes + [*program.feeds] if x in axes
        )
        self._round = max(
            1, min(_ROUND_SUMS_BYTES // (sums_bytes + 1), _ROUND_BYTES // (tile_bytes + 1))
        )

    @property
    def source(self) -> str:
        return f"# For each tile of {self._size} rows:\n{self._plan(self._size).source}"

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

    def _size_for(self, feeds: Sequence[Array]) -> int:
        """In Fortran order each column of a tile lies apart, and needs length to be read fast."""
        by_columns = [
            x.nbytes // self._rows
            for x, axis in zip(feeds, self._axes)
            if axis is not None and x.size > self._rows and x.strides[axis] == x.itemsize
        ]
        if not by_columns:
            return self._size
        return max(self._size, min(_LONG_RUN, _COLUMNS_TILE_BYTES // max(by_columns) // 16 * 16))

    def run(self, *values: Any) -> list[Any]:
        feeds = [np.asarray(x, node.dtype) for x, node in zip(values, self._program.feeds)]
        nodes = self._program.results
        results: list[Any] = [
            None if at in self._sums else np.empty(x.shape, x.dtype) for at, x in enumerate(nodes)
        ]
        start, full = 0, self._size_for(feeds)
        while start < self._rows:
            size = min(full, self._rows - start)
            tiles = min(self._round, (self._rows - start) // size)
            outputs = [
                np.empty((tiles, *node.shape), node.dtype)
                if at in self._sums
                else results[at][start : start + tiles * size].reshape(tiles, size, *node.shape[1:])
                for at, node in enumerate(nodes)
            ]
            kernel = self._kernel(size, feeds)
            threads = min(tiles, workers.count(), self._threads or tiles)
            cuts = [tiles * at // threads for at in range(threads + 1)]
            work = partial(self._work, kernel, feeds, outputs, start, size)
            workers.run_all([partial(work, at, *cut) for at, cut in enumerate(zip(cuts, cuts[1:]))])
            for at in self._sums:
                combine, dtype = _COMBINE[nodes[at].primitive], nodes[at].dtype
                total = combine.reduce(outputs[at], 0, float64 if dtype.kind == "f" else dtype)
                results[at] = combine(results[at], total) if start else total
            start += tiles * size
        return [x.astype(node.dtype, copy=False) for x, node in zip(results, nodes)]

    def _work(
        self,
        kernel: Any,
        feeds: Sequence[Array],
        outputs: Sequence[Array],
        start: int,
        size: int,
        worker: int,
        first: int,
        last: int,
    ) -> None:
        if kernel is not None:
            sweep = kernel.sweep(feeds, self._axes, size, outputs)
            first += sweep(start, last, first, last - first, first)
        # A kernel stops at a tile that fails a check, which is then run here to raise the error.
        for tile in range(first, last):
            rows = slice(start + tile * size, start + (tile + 1) * size)
            pieces = [
                x if axis is None else x[p.along(axis, rows)] for x, axis in zip(feeds, self._axes)
            ]
            for output, value in zip(outputs, self._plan(size, worker).run(*pieces)):
                output[tile] = value
