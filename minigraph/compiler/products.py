"""Writes a kernel's matrix products.

For small and thin matrices BLAS spends longer on its call and on packing than on arithmetic. Those
are written as loops over two register-sized routines from `native`: `block`, which runs vectors
along the result, and `dots`, which runs them along the sum. Large ones go to NumPy's BLAS.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import primitives as p
from ..dtypes import float32, float64
from . import native
from .program import Node, Rows, goes_to_blas
from .schedule import space, spelt
from .ufuncs import call_inner_loop
from .writer import Place, Writer, dense_strides, offset, times

# Transposing one matrix is cheap if each of its elements is then used this often.
_USES_THAT_PAY_FOR_A_COPY = 32


class _Matrix(NamedTuple):
    place: Place
    shape: tuple[int, ...]
    strides: tuple[str, ...]

    @property
    def T(self) -> "_Matrix":
        return _Matrix(self.place, self.shape[::-1], self.strides[::-1])

    @property
    def streams(self) -> bool:
        """Whether these are rows of a feed, so that the next tile or batch follows in memory."""
        return isinstance(self.shape[0], Rows) and self.place.buffer is None

    @property
    def has_contiguous_rows(self) -> bool:
        return self.strides[1] == "1"


def _matrix(place: Place, shape: tuple[int, ...]) -> _Matrix:
    return _Matrix(place, shape, place.for_every_axis(shape))


def _new(writer: Writer, like: Place, shape: tuple[int, ...]) -> _Matrix:
    sizes = [size for size in shape if size != 1]
    return _matrix(writer.scratch(like.dtype, sizes, dense_strides(sizes)), shape)


def _with_contiguous_rows(writer: Writer, x: _Matrix) -> _Matrix:
    if x.has_contiguous_rows:
        return x
    new = _new(writer, x.place, x.shape)
    writer.copy(
        x.place._replace(strides=x.strides), new.place._replace(strides=new.strides), x.shape
    )
    return new


def _at(writer: Writer, x: _Matrix, row: str, column: str) -> str:
    return writer.address(x.place, offset((row, column), x.strides))


def write_product(writer: Writer, node: Node, left: Place, right: Place) -> Place:
    a, b = (
        _matrix(x if x.strides else writer.laid_out(x, space(y), dense_strides(space(y))), y.shape)
        for x, y in zip((left, right), node.inputs)
    )
    (m, k), n = a.shape, b.shape[1]
    if goes_to_blas(m, k, n):
        c = _new(writer, left, node.shape)
        strides = [stride for x in (a, b, c) for stride in x.strides]
        sizes = ["1", *map(spelt, (m, k, n))]
        call_inner_loop(writer, np.matmul, [x.place for x in (a, b, c)], sizes, ["0"] * 3 + strides)
    else:
        routine, x, y, transposed = _method(writer, a, b)
        multiply = partial(routine, writer, x, y)
        long = node.dtype == float32 and (isinstance(k, Rows) or k > p.LONG_PRODUCT)
        c = _by_parts(writer, k, multiply) if long else multiply("0", spelt(k))
        c = c.T if transposed else c
    return c.place.with_strides(c.strides, c.shape)


def _method(writer: Writer, a: _Matrix, b: _Matrix) -> tuple[Any, _Matrix, _Matrix, bool]:
    """The routine, its operands laid out as it needs them, and whether it gives the transpose."""
    m, n = a.shape[0], b.shape[1]
    if n == 1 and (m == 1 or not a.T.has_contiguous_rows):
        return _dots, _with_contiguous_rows(writer, a), _with_contiguous_rows(writer, b.T), False
    if m == 1 and not b.has_contiguous_rows:
        return _dots, _with_contiguous_rows(writer, b.T), _with_contiguous_rows(writer, a), True
    if _lanes_filled(a, b) >= _lanes_filled(b.T, a.T):
        return _blocks, a, _with_contiguous_rows(writer, b), False
    return _blocks, b.T, _with_contiguous_rows(writer, a.T), True


def _by_parts(writer: Writer, k: int, multiply: Callable[[str, str], _Matrix]) -> _Matrix:
    """A long float32 sum, a part at a time, with the parts added in float64."""
    terms, part = spelt(k), p.LONG_PRODUCT
    with writer.indented(f"for k in range(0, {terms}, {part}):"):
        c = multiply("k", f"min({part}, {terms} - k)")
        wide = writer.address(writer.scratch(float64, c.shape, ("1",)))
        each, narrow = f"for i in range({times(*map(spelt, c.shape))}):", c.place.name
        with writer.indented(f"if {terms} > {part}:", each):
            writer.add(f"{wide}[i] = {narrow}[i] + ({wide}[i] if k else 0.0)")
    with writer.indented(f"if {terms} > {part}:", each):
        writer.add(f"{narrow}[i] = {wide}[i]")
    return c


def _lanes_filled(a: _Matrix, b: _Matrix) -> int:
    """How well vectors along the rows of b would do."""
    uses, width = a.shape[0], b.shape[1]
    worth_copying = isinstance(uses, Rows) or uses >= _USES_THAT_PAY_FOR_A_COPY
    if not (b.has_contiguous_rows or worth_copying) or width == 1:
        return int(width > 1)
    return 16 if isinstance(width, Rows) else min(width, 16)


def _runs_of_rows(writer: Writer, total: int, lengths: Sequence[int]) -> Iterator[int]:
    """Opens a loop over `i` for runs of each length in turn, each taking what the last left."""
    size, start, runs = spelt(total), "0", []
    for rows in lengths:
        stop = (
            f"n - n % {rows}"
            if size == "n"
            else str(int(start) + (total - int(start)) // rows * rows)
        )
        runs += [(start, stop, rows)] * (start != stop)
        start = stop
    for start, stop, rows in runs:
        with writer.indented(f"for i in range({start}, {stop}, {rows}):"):
            yield rows


def _blocks(writer: Writer, a: _Matrix, b: _Matrix, first: str, terms: str) -> _Matrix:
    m, n = a.shape[0], b.shape[1]
    c = _new(writer, a.place, (m, n))
    vector_bytes, registers = native.vector_unit()
    lanes = vector_bytes // a.place.dtype.itemsize
    # Half of the registers hold sums. The other half hold what is being multiplied.
    most = registers // (2 if m == 1 else 8)
    vectors = min(most, 4) if isinstance(n, Rows) else min(most, -(-n // lanes))
    height, width = min(8, registers // 2 // vectors), vectors * lanes
    if not isinstance(n, Rows):
        width = min(width, 1 << (n - 1).bit_length())
    stream = b.streams and m <= height
    with writer.indented(f"for j in range(0, {spelt(n)}, {width}):"):
        for rows in _runs_of_rows(
            writer, m, [height, 1 if isinstance(m, Rows) else m % height or 1]
        ):
            writer.add(
                f"block({_at(writer, c, 'i', 'j')}, {c.strides[0]}, "
                f"{_at(writer, a, 'i', first)}, {', '.join(a.strides)}, "
                f"{_at(writer, b, first, 'j')}, {b.strides[0]}, "
                f"{terms}, {spelt(n)} - j, {rows}, {width}, {int(stream)})"
            )
    return c


def _dots(writer: Writer, a: _Matrix, row: _Matrix, first: str, terms: str) -> _Matrix:
    m, k = a.shape
    c = _new(writer, a.place, (m, 1))
    lanes = native.vector_unit()[0] // a.place.dtype.itemsize
    width = lanes if isinstance(k, Rows) else min(lanes, 1 << (k - 1).bit_length())
    for rows in _runs_of_rows(writer, m, [8, 1]):
        writer.add(
            f"dots({_at(writer, c, 'i', '0')}, {_at(writer, a, 'i', first)}, {a.strides[0]}, "
            f"{_at(writer, row, '0', first)}, {terms}, {rows}, {width}, {int(a.streams)})"
        )
    return c
