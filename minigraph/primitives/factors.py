"""Primitives on triangular matrices, and for eigenvalues and singular values."""

from typing import Any

import numpy as np

from ..core.primitive import Primitive, Term
from ..core.rules import EQUAL, EXPAND_DIMS, SUM_TO, WHERE
from ..core.rules import transposed as _t
from ..support import matrices, shapes
from ..support.dtypes import Array, int64
from .elementwise import WEIGH
from .linalg import SOLVE
from .state import RANGE

# Up to this size a general solver's extra work costs less than another Python call does.
_SMALL_TRIANGLE = 48


def diagonals(a: Term) -> Term:
    """Which diagonal each element of a matrix is on: 0 for the main one, and more above it."""
    rows, columns = (a.graph.apply(RANGE, size=a.size_along(at), dtype=int64) for at in (-2, -1))
    return columns - rows.apply(EXPAND_DIMS, axes=(1,))


def solve_triangle(a: Array, b: Array, lower: bool) -> Any:
    """Substitution by halves, since NumPy has only the general solver, whose time is cubic."""
    if lower:
        return solve_triangle(a[..., ::-1, ::-1], b[..., ::-1, :], False)[..., ::-1, :].copy()
    if a.shape[-1] <= _SMALL_TRIANGLE:
        return matrices.solve(np.triu(a), b)  # It finds no rows to swap in an upper triangle.
    half = a.shape[-1] // 2
    bottom = solve_triangle(a[..., half:, half:], b[..., half:, :], False)
    rest = b[..., :half, :] - np.ascontiguousarray(a[..., :half, half:]) @ bottom
    return np.concatenate([solve_triangle(a[..., :half, :half], rest, False), bottom], -2)


def _solve_back(g: Term, x: Term, a: Term, b: Term, lower: bool) -> list[Term]:
    by_b = _t(a).apply(TRIANGULAR_SOLVE, g, lower=not lower)
    read = diagonals(a) <= 0 if lower else diagonals(a) >= 0
    by_a = read.apply(WHERE, -by_b @ _t(x), 0)
    return [by_a.apply(SUM_TO, shape=a.sizes), by_b.apply(SUM_TO, shape=b.sizes)]


TRIANGULAR_SOLVE: Primitive = Primitive(
    "MatrixTriangularSolve",
    solve_triangle,
    _solve_back,
    lambda a, b, lower: SOLVE.shape(a, b),
    "other",
    "f",
)


def _onto_lower_triangle(g: Term, a: Term) -> Term:
    """Only the lower triangle is read, where each element stands for its mirror image too."""
    return (diagonals(a) < 0).apply(WHERE, g + _t(g), (diagonals(a) > 0).apply(WHERE, 0, g))


def _by_eigenvalues(g: Term, values: Term, a: Term) -> Term:
    vectors = a.apply(EIGENVECTORS)
    return _onto_lower_triangle(vectors * g.apply(EXPAND_DIMS, axes=(-2,)) @ _t(vectors), a)


def _by_eigenvectors(g: Term, vectors: Term, a: Term) -> Term:
    """Each vector turns toward the others, the faster the nearer their eigenvalues are."""
    values = a.apply(EIGENVALUES).apply(EXPAND_DIMS, axes=(-2,))
    nearness = diagonals(a).apply(EQUAL, 0).apply(WHERE, 0, 1 / (values - _t(values)))
    # Equal eigenvalues do no harm as long as their vectors are not used.
    turns = (_t(vectors) @ g).apply(WEIGH, nearness)
    return _onto_lower_triangle(vectors @ turns @ _t(vectors), a)


EIGENVALUES = Primitive(
    "SelfAdjointEigenvalues",
    matrices.eigenvalues,
    [_by_eigenvalues],
    lambda a: shapes.matrix(a, square=True) and a[:-1],
    "other",
    "f",
)
EIGENVECTORS: Primitive = Primitive(
    "SelfAdjointEigenvectors",
    matrices.eigenvectors,
    [_by_eigenvectors],
    lambda a: shapes.matrix(a, square=True),
    "other",
    "f",
)


def _singular_shape(a: shapes.Shape, left: bool | None = None) -> shapes.Shape:
    """That of the values, or of the left or right vectors."""
    if shapes.matrix(a) is None or a is None:
        return None
    rows, columns = a[-2:]
    count = None if rows is None or columns is None else min(rows, columns)
    return (*a[:-2], count) if left is None else (*a[:-2], rows if left else columns, count)


def _by_singular_values(g: Term, values: Term, a: Term) -> Term:
    u, v = (a.apply(SINGULAR_VECTORS, left=left) for left in (True, False))
    return u * g.apply(EXPAND_DIMS, axes=(-2,)) @ _t(v)


def _by_singular_vectors(g: Term, u: Term, a: Term, left: bool) -> Term:
    """The right vectors are the left ones of the transpose, so one formula serves both."""
    v = a.apply(SINGULAR_VECTORS, left=not left)
    s = a.apply(SINGULAR_VALUES).apply(EXPAND_DIMS, axes=(-2,))
    within = _t(u) @ g
    nearness = diagonals(within).apply(EQUAL, 0).apply(WHERE, 0, 1 / (s - _t(s)) / (s + _t(s)))
    turns = (within - _t(within)).apply(WEIGH, nearness * s)
    # In a tall matrix the vectors can also turn out of the space that they span.
    tall = u.size_along(-2) > u.size_along(-1)
    outward = u.graph.apply(WHERE, tall, g - u @ within, 0).apply(WEIGH, 1 / s)
    whole = (u @ turns + outward) @ _t(v)
    return whole if left else _t(whole)


SINGULAR_VALUES = Primitive(
    "SingularValues", matrices.singular_values, [_by_singular_values], _singular_shape, "other", "f"
)
SINGULAR_VECTORS: Primitive = Primitive(
    "SingularVectors",
    matrices.singular_vectors,
    [_by_singular_vectors],
    _singular_shape,
    "other",
    "f",
)
