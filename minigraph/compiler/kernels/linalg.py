"""Lowers solves, inverses, determinants and Cholesky factors of small matrices.

All but the triangular solve work in float64, as NumPy's do. A matrix that is singular to rounding
or not finite fails a check, so that NumPy code takes the step, and gives its usual error or NaN.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ... import primitives as p
from ...core.dtypes import float64, int64
from ..program import Node
from ..sizes import Extent, hint
from .ir import Map, Product, Store, View, constant, load
from .movement import number
from .writer import Writer

# A pivot that is less than this share of what it was made from may be rounding alone.
_LOST = 1e-13
_BLOCK = 12


def lower(writer: Writer, node: Node) -> None:
    a, out = writer.view(node.inputs[0]), writer.room_for(node)
    batch = node.shape[: len(a.shape) - 2 if not node.inputs[1:] else -2]
    views = [writer.view(x).stretched((*batch, *x.shape[-2:])) for x in node.inputs]
    with writer.each_matrix(batch, out, *views) as (result, *operands):
        value = METHODS[node.primitive](writer, *operands, **node.attrs)
        value = (load(value) if isinstance(value, View) else value).astype(node.dtype)
        writer.add(Map(result.shape, [Store(result, value)], [np.isfinite(value)]))


def _wide(writer: Writer, *parts: View) -> View:
    """A copy in float64 of these matrices, side by side."""
    copy = writer.scratch(float64, (parts[0].shape[0], sum(x.shape[1] for x in parts)))
    first: Extent = 0
    for part in parts:
        writer.assign(copy.cut(1, first, part.shape[1]), part)
        first += part.shape[1]
    return copy


def _identity(writer: Writer, n: Extent) -> View:
    matrix = writer.scratch(float64, (n, n))
    writer.assign(matrix, 0)
    writer.assign(_diagonal(matrix), 1)
    return matrix


def _diagonal(a: View) -> View:
    return a._replace(shape=a.shape[:1], strides=(sum(a.strides),))


def _after(x: View, axis: int, index: Extent) -> View:
    return x.cut(axis, index + 1, x.shape[axis] - index - 1)


def _subtract_multiples(writer: Writer, rows: View, factors: View, row: View) -> None:
    """Takes `factors[i] * row` from each of `rows`."""
    with writer.repeat(rows.shape[0]) as i:
        factor = load(factors.at(0, i).stretched(row.shape))
        writer.assign(rows.at(0, i), load(rows.at(0, i)) - factor * load(row))


@contextmanager
def _row_by_row(writer: Writer, a: View, x: View, upper: bool = False) -> Iterator[Extent]:
    """A loop that gives each j once `a[j, :j] @ x[:j]` has been taken from row j of x.

    The rows above a block of rows are taken from it in one product. An `upper` x has nothing to
    the left of its diagonal.
    """
    (n, width), count = x.shape, x.shape[0]
    first: Extent = 0
    with ExitStack() as blocks:
        if not isinstance(n, int) or n > _BLOCK:
            sums = writer.scratch(x.dtype, (_BLOCK, x.buffer.count // n))
            times = writer.scalar(np.ceil(number(n).astype(float64) / _BLOCK).astype(int64))
            each = writer.repeat(writer.let(times, about=hint(n) // _BLOCK))
            first = _BLOCK * blocks.enter_context(each)
            count = writer.let(writer.scalar(np.minimum(number(n - first), _BLOCK)), about=_BLOCK)
            x = x.cut(1, first, width - first) if upper else x
            rows, sums = x.cut(0, first, count), sums._replace(shape=(count, x.shape[1]))
            with writer.only_if(number(first) > 0):
                factors = a.cut(0, first, count).cut(1, 0, first)
                writer.add(Product(sums, factors, x.cut(0, 0, first), by_dots=False))
                writer.assign(rows, load(rows) - load(sums))
        with writer.repeat(count) as i:
            yield (j := first + i)
            below, factors = (y.cut(0, j + 1, count - i - 1) for y in (x, a.at(1, j)))
            _subtract_multiples(writer, below, factors, x.at(0, j))


def _substituted(writer: Writer, a: View, b: View, lower: bool) -> View:
    """The solution for one triangle of a. An upper one is a lower one backwards."""
    (n, width), x = b.shape, writer.scratch(b.dtype, (b.shape[0], b.shape[1] + 16))
    # Long rows are padded to whole cache lines, so that products need no loop for what is left.
    lines = writer.let(writer.scalar(number(width + 15) >> 4), about=hint(width) // 16)
    pitch = 16 * lines if hint(width) > 64 else width
    x = x._replace(shape=(n, pitch), strides=(pitch, 1))
    writer.assign(x.cut(1, width, pitch - width), 0)
    writer.assign(x.cut(1, 0, width), b)
    order = (0, n, 1) if lower else (n - 1, n, -1)
    a, rows = a.cut(0, *order).cut(1, *order), x.cut(0, *order)
    with _row_by_row(writer, a, rows) as j:
        row = rows.at(0, j)
        writer.assign(row, load(row) / load(a.at(0, j).at(0, j).stretched(row.shape)))
    return x.cut(1, 0, width)


def _eliminate(writer: Writer, a: View) -> View:
    """Makes the square at the left of `a` upper triangular. Returns the sign of its row swaps."""
    n = a.shape[0]
    scales, factors = writer.scratch(float64, (n,)), writer.scratch(float64, (n,))
    sign, best, place = (writer.scratch(dtype, ()) for dtype in (float64, float64, int64))
    sizes = np.abs(load(a.cut(1, 0, n)))
    writer.map((n, n), Store(scales.stretched((n, n)), sizes, np.maximum), reduced=(0,))
    writer.assign(sign, 1)
    with writer.repeat(n) as j:
        writer.map((), Store(best, constant(0, float64)), Store(place, number(j)))
        with writer.repeat(n - j) as i:
            size = np.abs(load(a.at(0, j + i).at(0, j)))
            new: Any = [
                np.where(size > load(best), x, load(y))
                for x, y in [(size, best), (number(j + i), place)]
            ]
            writer.map((), Store(best, new[0]), Store(place, new[1]))
        swapped: Any = np.where(load(place) == number(j), load(sign), -load(sign))
        writer.add(Map((), [Store(sign, swapped)], [load(best) > load(scales.at(0, j)) * _LOST]))
        row, other = a.at(0, j), a.at(0, writer.let(place, n - 1))
        writer.map(row.shape, Store(row, load(other)), Store(other, load(row)))
        column, below = _after(a.at(1, j), 0, j), _after(factors, 0, j)
        writer.assign(below, load(column) / load(row.at(0, j).stretched(column.shape)))
        _subtract_multiples(writer, _after(a, 0, j), below, row)
    return sign


def _solved(writer: Writer, a: View, b: View | None = None) -> tuple[View, View, View]:
    """The solution or the inverse, and the pivots and the sign whose product is the determinant."""
    n = a.shape[0]
    both = _wide(writer, a, b or _identity(writer, n))
    sign = _eliminate(writer, both)
    return _substituted(writer, both, _after(both, 1, n - 1), False), _diagonal(both), sign


def _product(writer: Writer, terms: Any, n: Extent, combine: np.ufunc = np.multiply) -> View:
    total = writer.scratch(float64, ())
    writer.map((n,), Store(total.stretched((n,)), terms, combine), reduced=(0,))
    return total


def _determinant(combine: np.ufunc, term: Callable[[Any], Any]) -> Callable[..., Any]:
    def method(writer: Writer, a: View) -> Any:
        sign = _eliminate(writer, upper := _wide(writer, a))
        total = load(_product(writer, term(load(_diagonal(upper))), a.shape[0], combine))
        if combine is np.add:
            return total
        writer.add(Map((), [], [total != 0]))  # It may have underflowed on the way.
        return total * load(sign)

    return method


def _cofactors(writer: Writer, a: View) -> Any:
    inverse, pivots, sign = _solved(writer, a)
    size = _product(writer, load(pivots), a.shape[0])
    writer.add(Map((), [], [np.abs(load(size)) > np.finfo(float64).tiny]))
    return load(inverse.T) * (load(size.stretched(a.shape)) * load(sign.stretched(a.shape)))


def _cholesky(writer: Writer, a: View) -> View:
    """It makes the transposed factor a row at a time, each from the rows above it."""
    upper, root = _wide(writer, a.T), writer.scratch(float64, ())
    with _row_by_row(writer, upper.T, upper, upper=True) as j:
        row, given = _after(upper.at(0, j), 0, j - 1), load(a.at(0, j).at(0, j))
        pivot = load(row.at(0, 0))
        positive = pivot > np.abs(given).astype(float64) * _LOST
        writer.add(Map((), [Store(root, np.sqrt(pivot))], [positive]))
        writer.assign(upper.at(0, j).cut(0, 0, j), 0)
        writer.assign(row, load(row) / load(root.stretched(row.shape)))
    return upper.T


METHODS: dict[p.Primitive, Callable[..., Any]] = {
    **dict.fromkeys((p.SOLVE, p.INVERSE, p.INVERSE_OR_NAN), lambda *given: _solved(*given)[0]),
    p.TRIANGULAR_SOLVE: _substituted,
    p.CHOLESKY: _cholesky,
    p.COFACTORS: _cofactors,
    p.DETERMINANT: _determinant(np.multiply, lambda pivot: pivot),
    p.DETERMINANT_SIGN: _determinant(np.multiply, np.sign),
    p.LOG_ABS_DETERMINANT: _determinant(np.add, lambda pivot: np.log(np.abs(pivot))),
}
