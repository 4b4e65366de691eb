"""Primitives on matrices. Axes before the last two are a batch of matrices, and broadcast."""

from typing import Any

import numpy as np

from ..core.primitive import Primitive, Term
from ..core.rules import CAST, EXPAND_DIMS, SUM, SUM_TO
from ..core.rules import transposed as _t
from ..support import shapes
from ..support.dtypes import Array
from ..support.shapes import Shape
from .elementwise import LESS
from .state import RANGE


def _square(x: Shape) -> Shape:
    return shapes.matrix(x, square=True)


SOLVE: Primitive = Primitive(
    "MatrixSolve",
    np.linalg.solve,
    [
        lambda g, x, a, b: (-_t(a).apply(SOLVE, g) @ _t(x)).apply(SUM_TO, shape=a.sizes),
        lambda g, x, a, b: _t(a).apply(SOLVE, g).apply(SUM_TO, shape=b.sizes),
    ],
    lambda a, b: shapes.matrix_product(_square(a), shapes.matrix(b)),
    "other",
    "f",
)
INVERSE = Primitive(
    "MatrixInverse",
    np.linalg.inv,
    [lambda g, y, a: -_t(y) @ g @ _t(y)],
    _square,
    "other",
    "f",
)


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


COFACTORS = Primitive("Cofactors", cofactors, [_cofactor_gradient], _square, "other", "f")
DETERMINANT = Primitive(
    "MatrixDeterminant",
    np.linalg.det,
    [lambda g, y, a: _per_matrix(g) * a.apply(COFACTORS)],
    lambda a: _square(a) and a[:-2],
    "other",
    "f",
)


def _log_abs_determinant(a: Array) -> Any:
    return np.linalg.slogdet(a).logabsdet


def _determinant_sign(a: Array) -> Any:
    return np.linalg.slogdet(a).sign


LOG_ABS_DETERMINANT = Primitive(
    "LogMatrixDeterminant",
    _log_abs_determinant,
    [lambda g, y, a: _per_matrix(g) * _t(a.apply(INVERSE))],
    DETERMINANT.shape,
    "other",
    "f",
)
DETERMINANT_SIGN = Primitive(
    "DeterminantSign", _determinant_sign, (), DETERMINANT.shape, "other", "f"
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


CHOLESKY = Primitive("Cholesky", np.linalg.cholesky, [_cholesky_gradient], _square, "other", "f")
