"""A matrix product, a tile at a time, with the tile's sums held in registers."""

import math
from functools import partial
from itertools import accumulate as running_sums
from typing import Any

import numpy as np

from ....core.rules import LONG_PRODUCT, SHORT_SUM
from ...sizes import Extent
from ..ir import Product, View
from .code import Code, Index, Vector
from .places import LoopContext, Stretch, fixed_stretches, stretches, upper_bound
from .sums import Total, accumulate


class _Matrix:
    def __init__(self, around: LoopContext, view: View) -> None:
        self.code, self.itemsize = around.code, view.dtype.itemsize
        self.start, self.strides = around.pointer(view), [*map(around.any_index, view.strides)]

    def down(self, rows: Index, pointer: str = "") -> str:
        step = self.code.times(rows, self.strides[0])
        return self.code.moved(pointer or self.start, step, self.itemsize)

    def right(self, columns: Index, pointer: str = "") -> str:
        step = self.code.times(columns, self.strides[1])
        return self.code.moved(pointer or self.start, step, self.itemsize)


def _add_product(code: Code, kind: Vector, a: str, b: str, total: str) -> str:
    return code.intrinsic(f"fmuladd.{kind.suffix}", kind, (kind, a), (kind, b), (kind, total))


def panels(product: Product, vector_bytes: int, registers: int) -> list[Product]:
    """The product as ranges of columns that each have one shape of tile. There are few such shapes,
    so products of any sizes share their functions."""
    out, a, b, by_dots, _ = product
    n, lanes = b.shape[1], vector_bytes // out.dtype.itemsize
    if by_dots or not isinstance(n, int):
        return [product]
    parts: Any = fixed_stretches(n, lanes, _vectors_wide(n, lanes, registers))
    cuts = [(1, start, stop - start) for start, stop, _ in parts]
    return [Product(out.cut(*x), a, b.cut(*x), False, y.widths) for x, y in zip(cuts, parts)]


def write_by_rows(around: LoopContext, product: Product) -> None:
    """Vectors run along the rows of b, and each is multiplied by elements of a few rows of a."""
    code, dtype = around.code, product.out.dtype
    out, a, b = (_Matrix(around, view) for view in product[:3])
    (m, k), n = product.a.shape, product.b.shape[1]
    lanes, rows = around.vector_bytes // dtype.itemsize, around.any_index(m)
    depth, in_blocks = around.any_index(k), upper_bound(k) > 4 * SHORT_SUM
    # Long sums go by blocks that stay in the cache. Adding up no more than a short sum's worth of
    # those loses no digits.
    block = code.plus(code.divided(depth, SHORT_SUM), SHORT_SUM)

    def tile(stretch: Stretch, height: int, low: Index, j: Index, i: Index) -> None:
        # Past the last row, the tile does the last row again.
        exact = isinstance(m, int) and m % height == 0
        each = [code.plus(i, r) for r in range(height)]
        each = each if exact else [each[0], *(code.least(x, code.plus(rows, -1)) for x in each[1:])]
        of_a, of_b = [a.down(row) for row in each], b.right(j)
        kinds = [Vector(dtype, width) for width in stretch.widths]
        firsts = list(running_sums(stretch.widths[:-1], initial=0))

        def term(at: Index, totals: list[str]) -> list[str]:
            row = b.down(at, of_b)
            vectors = [code.load(kind, b.right(first, row)) for kind, first in zip(kinds, firsts)]
            found, earlier = [], iter(totals)
            for start in of_a:
                factor = code.load(Vector(dtype), a.right(at, start))
                spread = {kind: code.spread(kind, factor) for kind in dict.fromkeys(kinds)}
                found += [
                    _add_product(code, x, spread[x], y, next(earlier))
                    for x, y in zip(kinds, vectors)
                ]
            return found

        totals = [Total(kind, np.add) for kind in kinds] * height
        span = (low, code.least(code.plus(low, block), depth) if in_blocks else depth, 1)
        rounds = upper_bound(k) / SHORT_SUM + SHORT_SUM if in_blocks else upper_bound(k)
        found = accumulate(code, span, rounds, totals, term, LONG_PRODUCT + 1)
        starts = [out.right(j, out.down(row)) for row in each]
        places = [(x, out.right(first, y)) for y in starts for x, first in zip(kinds, firsts)]
        if in_blocks:
            later = code.let(f"icmp ne i64 {low}, 0")
            for at, (kind, place) in enumerate(places):
                more = totals[at].combined(code, code.load(kind, place), found[at])
                found[at] = code.let(f"select i1 {later}, {kind} {more}, {kind} {found[at]}")
        for (kind, place), value in zip(places, found):
            code.store(kind, value, place)

    if not product.widths:
        parts = stretches(around, n, lanes, 2)
    else:
        parts = [
            Stretch(0, int(n) if n == sum(product.widths) else around.any_index(n), product.widths)
        ]
    for stretch in parts:
        height = _rows_high(m, len(stretch.widths), around.registers)
        blocks = (0, depth, block) if in_blocks else (0, 1, 1)
        code.loops(
            [blocks, stretch.span, around.own_part(0, rows, height)], partial(tile, stretch, height)
        )


def _vectors_wide(n: int, lanes: int, registers: int) -> int:
    most = 3 if registers < 32 else 4
    vectors = math.ceil(n / lanes)
    return vectors if vectors <= most else 2 if vectors % most == 1 or vectors % 2 == 0 else most


def _rows_high(m: Extent, wide: int, registers: int) -> int:
    """As many as the registers hold. Fewer than 8 sums would wait on each other."""
    most = min((registers - wide - 1) // wide, 8)
    if not isinstance(m, int):
        return min(most, 6) if wide > 1 else most
    return min(
        range(most, 0, -1), key=lambda h: math.ceil(m / h) * max(h * wide, h + wide, 8) + h / 99
    )


def write_by_dots(around: LoopContext, product: Product) -> None:
    """Vectors run along the sums, for a vector's worth of rows of a at a time."""
    code, dtype = around.code, product.out.dtype
    out, a, b = (_Matrix(around, view) for view in product[:3])
    m, k, n = product.a.shape[0], int(product.a.shape[1]), product.b.shape[1]
    lanes = min(around.vector_bytes // dtype.itemsize, 1 << (k - 1).bit_length())
    kind, zero = Vector(dtype, lanes), Vector(dtype, lanes).literal(0)

    def dots(height: int, i: Index, j: Index) -> None:
        top, of_b = a.down(i), b.right(j)
        of_a = [a.down(row, top) for row in range(height)]
        totals = [zero] * height
        for stretch in fixed_stretches(k, lanes, 1):
            part = Vector(dtype, stretch.step)

            def term(at: Index, totals: list[str], part: Vector = part) -> list[str]:
                column, *rows = (
                    code.widened(part, code.load(part, code.moved(x, at, dtype.itemsize)), lanes, 0)
                    for x in (of_b, *of_a)
                )
                return [_add_product(code, kind, x, column, y) for x, y in zip(rows, totals)]

            carried = [(kind, total) for total in totals]
            totals = code.loop(*stretch.span, term, carried, unroll=2)
        value = Total(kind, np.add).of_lanes(code, *totals)
        code.store(Vector(dtype, height), value, out.right(j, out.down(i)))

    tall, rows = min(lanes, 8), around.index(m)
    whole = code.rounded_down(rows, tall)
    for start, stop, height in [(0, whole, tall), (whole, rows, 1)]:
        code.loops(
            [around.own_part(start, stop, height), (0, around.index(n), 1)], partial(dots, height)
        )
