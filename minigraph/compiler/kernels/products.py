"""Lowers matrix products, and calls of NumPy's own loops.

For small and thin matrices BLAS spends longer on its call and on packing than on arithmetic, so
those get loops of their own. Large ones go to NumPy's BLAS.
"""

import math

import numpy as np

from ..costs import goes_to_blas
from ..program import Node
from ..sizes import hint
from .ir import Product, Store, UfuncCall, View, load
from .writer import Writer

# Sums along a row that is longer than this need the care that `Map` takes over rounding.
_LONGEST_DOT = 8192
_SUMS_THAT_REPAY_A_COPY = 64


def product(writer: Writer, node: Node) -> None:
    batch = node.shape[:-2]
    a, b = (writer.view(x).stretched((*batch, *x.shape[-2:])) for x in node.inputs)
    # A result that is computed transposed has to be copied to its place, which long sums repay.
    may_turn = node not in writer.destinations or hint(a.shape[-1]) >= _SUMS_THAT_REPAY_A_COPY
    if not batch and may_turn and _better_transposed(writer, a, b):
        out = writer.views[node] = writer.scratch(node.dtype, node.shape, (1, 0))
    else:
        out = writer.room_for(node)
    with writer.each_matrix(batch, out, a, b) as views:
        _multiply(writer, *views)


def _multiply(writer: Writer, out: View, a: View, b: View) -> None:
    (m, k), n = a.shape, b.shape[1]
    if goes_to_blas(m, k, n):
        a, b = (x if 1 in x.strides else writer.packed(x) for x in (a, b))
        strides = [stride * out.dtype.itemsize for x in (a, b, out) for stride in x.strides]
        writer.add(UfuncCall(np.matmul, (a, b, out), (1, m, k, n), (0, 0, 0, *strides)))
    elif m == 1 and n != 1:
        _multiply(writer, out.T, b.T, a.T)
    elif _suits_dots(writer, a, b) and out.strides[0] == 1:
        writer.add(Product(out, a, writer.packed(b.T).T, by_dots=True))
    elif n == 1:
        terms = load(a) * load(b.T.stretched(a.shape))
        writer.map(a.shape, Store(out.stretched(a.shape), terms, np.add), reduced=(1,))
    else:
        out, a, b = (out, a, b) if out.strides[1] == 1 else (out.T, b.T, a.T)
        # Rows that lie a multiple of 1 KB apart compete for a few sets of the cache.
        m, k, n = map(hint, (*a.shape, b.shape[1]))
        clash = n * b.dtype.itemsize % 1024 == 0 and min(2 * m, k) >= 32
        writer.add(Product(out, a, writer.packed(b, gap=16 * clash), by_dots=False))


def _suits_dots(writer: Writer, a: View, b: View) -> bool:
    """Whether vectors should run along the sums, because the result is too narrow for them."""
    (k, n), lanes = b.shape, writer.lanes(a.dtype)
    if a.strides[1] != 1 or not isinstance(k, int) or k > _LONGEST_DOT:
        return False
    if n == 1:
        return k > min(lanes // 2, 4)
    packing = 0 if b.strides[0] == 1 else k / hint(a.shape[0])
    each = math.ceil(k / lanes) * 1.15 + 3 + packing
    return bool(each * hint(n) < k * math.ceil(hint(n) / lanes))


def _better_transposed(writer: Writer, a: View, b: View) -> bool:
    """Whether the result's columns, and not its rows, should be contiguous."""
    (m, k), n = a.shape, b.shape[1]
    if goes_to_blas(m, k, n) or 1 in (m, n):
        return False

    def cost(a: View, b: View) -> float:
        m, k, n = map(hint, (*a.shape, b.shape[1]))
        packing = 0 if b.strides[1] == 1 or writer.stays(b) else 3 * k * n
        return float(m * k * math.ceil(n / writer.lanes(a.dtype)) + packing)

    return _suits_dots(writer, a, b) or cost(b.T, a.T) < 0.8 * cost(a, b)


def ufunc(writer: Writer, node: Node) -> None:
    """Every operand is made contiguous, for which NumPy's loops are fastest and all round alike."""
    views = [writer.view(x).stretched(node.shape) for x in node.inputs]
    views = [writer.reshaped(x, (node.size,)) for x in views]
    views = [x if node.size == 1 else writer.packed(x) for x in views]
    views.append(writer.room_for(node))
    strides = tuple(x.dtype.itemsize for x in views)
    writer.add(UfuncCall(node.primitive.value, views, (node.size,), strides))
