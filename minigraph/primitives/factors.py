"""Primitives on triangular matrices, and for eigenvalues and singular values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import Array, Tensor, shapes
from ..core.primitive import Gradients
from ..core.rules import EQUAL, EXPAND_DIMS, SUM_TO, WHERE, matrix_shape
from ..core.rules import transposed as _t
from . import matrices
from .elementwise import WEIGH
from .linalg import diagonals, on_matrices, solution_shape, square_shape

# Up to this size a general solver's extra work costs less than another Python call does.
_SMALL_TRIANGLE = 48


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


def _solve_back(x: Tensor, g: Any, wanted: Sequence[int]) -> Gradients:
    a, lower = x.inputs[0], x.attrs["lower"]
    by_b = _t(a).apply(TRIANGULAR_SOLVE, g[0], lower=not lower)
    read = diagonals(a) <= 0 if lower else diagonals(a) >= 0
    both = [read.apply(WHERE, -by_b @ _t(x), 0), by_b]
    return [both[at].apply(SUM_TO, shape=x.inputs[at].sizes) for at in wanted]


TRIANGULAR_SOLVE = on_matrices(
    "MatrixTriangularSolve", solve_triangle, (), solution_shape, vjp=_solve_back
)


def _onto_lower_triangle(g: Tensor, a: Tensor) -> Tensor:
    """Only the lower triangle is read, where each element stands for its mirror image too."""
    return (diagonals(a) < 0).apply(WHERE, g + _t(g), (diagonals(a) > 0).apply(WHERE, 0, g))


def _by_eigenvalues(g: Tensor, values: Tensor, a: Tensor) -> Tensor:
    vectors = a.apply(EIGENVECTORS)
    return _onto_lower_triangle(vectors * g.apply(EXPAND_DIMS, axes=(-2,)) @ _t(vectors), a)


def _by_eigenvectors(g: Tensor, vectors: Tensor, a: Tensor) -> Tensor:
    """Each vector turns toward the others, the faster the nearer their eigenvalues are."""
    values = a.apply(EIGENVALUES).apply(EXPAND_DIMS, axes=(-2,))
    nearness = diagonals(a).apply(EQUAL, 0).apply(WHERE, 0, 1 / (values - _t(values)))
    # Equal eigenvalues do no harm as long as their vectors are not used.
    turns = (_t(vectors) @ g).apply(WEIGH, nearness)
    return _onto_lower_triangle(vectors @ turns @ _t(vectors), a)


# fmt: off
EIGENVALUES = on_matrices("SelfAdjointEigenvalues", matrices.eigenvalues, [_by_eigenvalues],
                          lambda a: square_shape(a) and a[:-1])
EIGENVECTORS = on_matrices("SelfAdjointEigenvectors", matrices.eigenvectors, [_by_eigenvectors],
                           square_shape)
# fmt: on


def _singular_shape(a: shapes.Shape, left: bool | None = None) -> shapes.Shape:
    """That of the values, or of the left or right vectors."""
    if matrix_shape(a) is None or a is None:
        return None
    rows, columns = a[-2:]
    count = None if rows is None or columns is None else min(rows, columns)
    return (*a[:-2], count) if left is None else (*a[:-2], rows if left else columns, count)


def _by_singular_values(g: Tensor, values: Tensor, a: Tensor) -> Tensor:
    u, v = (a.apply(SINGULAR_VECTORS, left=left) for left in (True, False))
    return u * g.apply(EXPAND_DIMS, axes=(-2,)) @ _t(v)


def _by_singular_vectors(g: Tensor, u: Tensor, a: Tensor, left: bool) -> Tensor:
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


# fmt: off
SINGULAR_VALUES = on_matrices("SingularValues", matrices.singular_values, [_by_singular_values],
                              _singular_shape)
SINGULAR_VECTORS = on_matrices("SingularVectors", matrices.singular_vectors, [_by_singular_vectors],
                               _singular_shape)
# fmt: on
