"""Primitives on matrices. Axes before the last two are a batch of matrices, and broadcast."""

from functools import partial
from typing import Any

import numpy as np

from .. import shapes
from ..dtypes import Array
from ..errors import ShapeError
from ..shapes import Shape, show
from .elementwise import CAST, LESS
from .movement import AS_MATRIX, EXPAND_DIMS, RESHAPE, TRANSPOSE
from .record import Primitive, Term, callable_in_expressions
from .reductions import SUM, SUM_TO
from .state import RANGE

# A float32 product adds this many terms at most before its sums go on in float64.
LONG_PRODUCT = 1024


def _matrix(x: Shape, square: bool = False) -> Shape:
    if x is not None and (len(x) < 2 or (square and not shapes.compatible(x[-1:], x[-2:-1]))):
        raise ShapeError(f"Expected a {'square ' * square}matrix, but the shape is {show(x)}.")
    return x


def _square(x: Shape) -> Shape:
    return _matrix(x, square=True)


def _swap_last_two(x: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    return x and x[:-2] + (x[-1], x[-2])


def _t(x: Term) -> Term:
    return x.apply(MATRIX_TRANSPOSE)


MATRIX_TRANSPOSE = Primitive(
    "matrix_transpose",
    lambda x: x.apply(TRANSPOSE, perm=_swap_last_two(tuple(range(len(x.sizes))))),
    [lambda g, y, x: _t(g)],
    lambda x: _swap_last_two(_matrix(x)),
    "movement",
    "a",
)


def _product(a: Shape, b: Shape) -> Shape:
    if a == () or b == ():
        raise ShapeError("A scalar has no matrix product. Use * to multiply by it.")
    if a is None or b is None:
        return None
    inner = b[-2:-1] or b
    if not shapes.compatible(a[-1:], inner):
        raise ShapeError(
            f"Cannot multiply {show(a)} by {show(b)}: the inner sizes {a[-1]} and {inner[0]} "
            "must be equal. Transpose or reshape one of them."
        )
    batch = shapes.broadcast(a[:-2], b[:-2]) or ()
    return batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


@callable_in_expressions
def matrix_product(a: Array, b: Array) -> Any:
    """a @ b. On thin matrices BLAS adds float32 terms one by one, so long sums go by blocks."""
    if a.shape[-1] <= LONG_PRODUCT or a.dtype != np.float32 or not a.ndim == b.ndim == 2:
        return a @ b
    (m, k), n = a.shape, b.shape[1]
    if min(m, n) > 64:
        return a @ b
    blocks, end = k // LONG_PRODUCT, k - k % LONG_PRODUCT
    parts = a[:, :end].reshape(m, blocks, LONG_PRODUCT).swapaxes(0, 1) @ b[:end].reshape(
        blocks, LONG_PRODUCT, n
    )
    return (parts.sum(0, np.float64) + a[:, end:] @ b[end:]).astype(np.float32)


def _matmul_gradient(g: Term, y: Term, a: Term, b: Term, side: int) -> Term:
    if len(a.dims or ()) == len(b.dims or ()) == 2:
        return _t(a) @ g if side else g @ _t(b)
    # A vector counts as a row on the left and as a column on the right.
    left, right = a.apply(AS_MATRIX, axis=0), b.apply(AS_MATRIX, axis=1)
    g = g.apply(RESHAPE, shape=(left @ right).sizes)
    full = _t(left) @ g if side else g @ _t(right)
    if a.dims is None or b.dims is None or max(len(a.dims), len(b.dims)) > 2:
        full = full.apply(SUM_TO, shape=(left, right)[side].sizes)
    return full.apply(RESHAPE, shape=(a, b)[side].sizes)


MATMUL = Primitive(
    "MatMul",
    "matrix_product({0}, {1})",
    [partial(_matmul_gradient, side=0), partial(_matmul_gradient, side=1)],
    _product,
    "other",
)

SOLVE: Primitive = Primitive(
    "MatrixSolve",
    "np.linalg.solve({0}, {1})",
    [
        lambda g, x, a, b: (-_t(a).apply(SOLVE, g) @ _t(x)).apply(SUM_TO, shape=a.sizes),
        lambda g, x, a, b: _t(a).apply(SOLVE, g).apply(SUM_TO, shape=b.sizes),
    ],
    lambda a, b: _product(_square(a), _matrix(b)),
    "other",
    "f",
)
INVERSE = Primitive(
    "MatrixInverse",
    "np.linalg.inv({0})",
    [lambda g, y, a: -_t(y) @ g @ _t(y)],
    _square,
    "other",
    "f",
)


@callable_in_expressions
def cofactors(a: Array) -> Any:
    """det(a) * inv(a).T, by way of the SVD so that it exists for a singular matrix too."""
    u, singular_values, vt = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, singular_values[..., None, :]).prod(-1)
    sign = np.sign(np.linalg.det(u @ vt))
    return sign[..., None, None] * (u * others[..., None, :]) @ vt


def _per_matrix(x: Term) -> Term:
    return x.apply(EXPAND_DIMS, axes=(-2, -1))


def _cofactor_gradient(g: Term, c: Term, a: Term) -> Term:
    trace = (g * c).apply(SUM, axes=(-2, -1), keepdims=True)
    return (trace * c - c @ _t(g) @ c) / _per_matrix(a.apply(DETERMINANT))


COFACTORS = Primitive("Cofactors", "cofactors({0})", [_cofactor_gradient], _square, "other", "f")
DETERMINANT = Primitive(
    "MatrixDeterminant",
    "np.linalg.det({0})",
    [lambda g, y, a: _per_matrix(g) * a.apply(COFACTORS)],
    lambda a: _square(a) and a[:-2],
    "other",
    "f",
)


def _cholesky_gradient(g: Term, factor: Term, a: Term) -> Term:
    """From dA = dL L' + L dL'. As in TF1 it is symmetric, since only a symmetric A is meant."""
    columns = a.graph.apply(RANGE, size=a.size_along(-1), dtype=a.dtype)
    rows = columns.apply(EXPAND_DIMS, axes=(1,))
    below, above = (
        p.apply(LESS, q).apply(CAST, dtype=a.dtype) for p, q in [(columns, rows), (rows, columns)]
    )
    lower_with_half_diagonal = (_t(factor) @ g) * ((1 + below - above) * 0.5)
    inverse = factor.apply(INVERSE)
    one_sided = _t(inverse) @ lower_with_half_diagonal @ inverse
    return (one_sided + _t(one_sided)) * 0.5


CHOLESKY = Primitive(
    "Cholesky", "np.linalg.cholesky({0})", [_cholesky_gradient], _square, "other", "f"
)
