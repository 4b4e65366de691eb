"""How many rows make a tile, and whether threads should share the tiles.

A kernel's tile should stay close to the first-level cache. NumPy needs larger ones to make up for
the cost of its calls, and BLAS larger still to make up for its packing.
"""

from collections.abc import Sequence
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
# Tiles go in waves. That bounds the memory for their sums, and the wait after a Ctrl-C.
_WAVE_SUMS_BYTES, _WAVE_WORK_BYTES = 2**22, 2**30

# glibc hands freed blocks back to the system, to be faulted in again for each tile, until it has
# seen a larger one freed (M_MMAP_THRESHOLD in mallopt(3)). That can triple a pass's time. This is
# about the largest block that it heeds.
np.empty(2**25 - 2**17, np.uint8)


class Tiling(NamedTuple):
    size: int
    size_by_columns: int
    """In Fortran order each column of a tile lies apart, and needs length to be read fast."""
    shared: bool
    """Only tiles of one kernel are. Python holds the GIL, and BLAS has threads of its own."""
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
    by_blas = any(goes_to_blas(*sizes) for sizes in products)
    if shared := compiled and not by_blas:
        from .kernels import fits_one_kernel

        shared = fits_one_kernel(tile)
    if shared:
        # Without products nearly all is one fused loop, which keeps little between its rows.
        size = min(_KERNEL_TILE_BYTES // widest, _LONG_RUN * (1 if products else 4))
        # Wide rows have long sums to write out, which a few rows would not repay.
        size = max(size, min(4 * _KERNEL_TILE_BYTES // widest, _SHORT_RUN))
    else:
        made = max(row_bytes([x for x in tile.nodes if x.primitive.form != "view"]))
        size = _BLAS_TILE_BYTES // widest
        size = size if by_blas else min(size, _NUMPY_TILE_BYTES // made)

    # Writing out a tile's sums must be little work beside finding them.
    unit = 16 if widest < _WIDE_ROW_BYTES else 2
    sums_bytes = 1 + sum(hint(x.nbytes) for x in tile.results if not rows.touches(x))
    size = max(size, min(32 * sums_bytes, _BLAS_TILE_BYTES) // sum(every), unit) // unit * unit
    by_columns = max(size, min(_LONG_RUN, _BY_COLUMNS_TILE_BYTES // widest // 16 * 16))
    tiles = min(_WAVE_SUMS_BYTES // sums_bytes, _WAVE_WORK_BYTES // (size * sum(every)))
    return Tiling(size, by_columns, shared, max(tiles, 2))
