"""How many rows make a tile, and how many threads should share the tiles.

A kernel's tile should stay close to the first-level cache. NumPy needs larger ones to make up for
the cost of its calls, and BLAS larger still to make up for its packing.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import primitives as p
from .costs import goes_to_blas
from .program import Node, Program
from .rows import Rows
from .sizes import hint

_KERNEL_TILE_BYTES, _NUMPY_TILE_BYTES, _BLAS_TILE_BYTES = 2**15, 2**19, 2**23
_BY_COLUMNS_TILE_BYTES = 2**20
# So many rows keep a loop and the hardware's prefetching busy. More would only spill the cache.
_LONG_RUN, _SHORT_RUN = 1024, 128
# A row as large as this, such as an image, fills vectors by itself.
_WIDE_ROW_BYTES = 2**14
# From about this many multiplications BLAS uses threads of its own, which ours would fight with.
_BLAS_THREADS_FROM = 400_000
# Python code holds the GIL between its calls, so more threads would only queue for it.
_MOST_PYTHON_THREADS = 4
# Tiles go in waves. That bounds the memory for their sums, and the wait after a Ctrl-C.
_WAVE_SUMS_BYTES, _WAVE_WORK_BYTES = 2**22, 2**30


class Tiling(NamedTuple):
    size: int
    size_by_columns: int
    """In Fortran order each column of a tile lies apart, and needs length to be read fast."""
    most_threads: int
    tiles_a_wave: int


def tiling_for(tile: Program, compiled: bool) -> Tiling:
    """`tile` is the program of one tile, whose last symbol is its number of rows."""
    symbol = tile.symbols[-1]
    rows = Rows(symbol.size)

    def row_bytes(nodes: Sequence[Node]) -> list[int]:
        return [1, *(hint(x.nbytes) // symbol.hint for x in nodes if rows.touches(x))]

    every = row_bytes([*tile.feeds, *tile.nodes])
    widest = max(every)
    products = [
        (*x.inputs[0].shape[-2:], x.shape[-1]) for x in tile.nodes if x.primitive is p.MATMUL
    ]
    if any(goes_to_blas(*sizes) for sizes in products):
        size, threads = _BLAS_TILE_BYTES // widest, 1
    elif compiled and _fits_one_kernel(tile):
        # Without products nearly all is one fused loop, which keeps little between its rows.
        size, threads = min(_KERNEL_TILE_BYTES // widest, _LONG_RUN * (1 if products else 4)), 2**16
        # Wide rows have long sums to write out, which a few rows would not repay.
        size = max(size, min(4 * _KERNEL_TILE_BYTES // widest, _SHORT_RUN))
    else:
        made = max(row_bytes([x for x in tile.nodes if x.primitive.form != "view"]))
        size = min(_NUMPY_TILE_BYTES // made, _BLAS_TILE_BYTES // widest)
        largest = max((hint(math.prod(x)) // symbol.hint * size for x in products), default=0)
        threads = _MOST_PYTHON_THREADS if compiled or largest < _BLAS_THREADS_FROM else 1
    _keep_freed_memory()

    # Writing out a tile's sums must be little work beside finding them.
    unit = 16 if widest < _WIDE_ROW_BYTES else 2
    sums_bytes = 1 + sum(hint(x.nbytes) for x in tile.results if not rows.touches(x))
    size = max(size, min(32 * sums_bytes, _BLAS_TILE_BYTES) // sum(every), unit) // unit * unit
    by_columns = max(size, min(_LONG_RUN, _BY_COLUMNS_TILE_BYTES // widest // 16 * 16))
    tiles = min(_WAVE_SUMS_BYTES // sums_bytes, _WAVE_WORK_BYTES // (size * sum(every)))
    return Tiling(size, by_columns, threads, max(tiles, 2))


def _fits_one_kernel(program: Program) -> bool:
    from .kernels import fits_one_kernel

    return fits_one_kernel(program)


@cache
def _keep_freed_memory() -> None:
    """glibc hands freed blocks back to the system, to be faulted in again for each tile, until it
    has seen a larger one freed (M_MMAP_THRESHOLD in mallopt(3)). That can triple a pass's time.
    This is about the largest block that it heeds."""
    np.empty(2**25 - 2**17, np.uint8)
