"""Primitives on triangular matrices, and for eigenvalues and singular values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import Array, Tensor, shapes
from ..core.primitive import Gradients
from ..core.rules import BROADCAST, EXPAND_DIMS, NOT_EQUAL, SUM, SUM_TO, WHERE, matrix_shape
from ..core.rules import transposed as _t
from . import matrices
from .linalg import diagonals, on_matrices, solution_shape, square_shape
from .reductions import MAX

# Up to this size a general solver's extra work costs less than another Python call does.
_SMALL_TRIANGLE = 32


def solve_triangle(a: Array, b: Array, lower: bool) -> Any:
    """Substitution by blocks, since NumPy has only the general solver, whose time is cubic."""
    size, wide = a.shape[-1], np.promote_types(a.dtype, np.float32)
    x = np.empty(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:], wide)
    x[...] = b
    turn = slice(None, None, -1 if lower else 1)
    for start in range(0, size, _SMALL_TRIANGLE)[:: 1 if lower else -1]:
        rows = slice(start, start + _SMALL_TRIANGLE)
        done = slice(start) if lower else slice(rows.stop, None)
        rest = x[..., rows, :] - a[..., rows, done] @ x[..., done, :]
        # LAPACK finds no rows to swap in an upper triangle, which a lower one is backwards.
        block = np.triu(a[..., rows, rows][..., turn, turn])
        if x.shape[-1] > 4 * _SMALL_TRIANGLE:  # Its substitution is far slower than a product.
            x[..., rows, :] = matrices.inverse(block)[..., turn, turn].copy() @ rest
        else:
            x[..., rows, :] = matrices.solve(block, rest[..., turn, :])[..., turn, :]
    return x.astype(a.dtype, copy=False)


def _solve_back(x: Tensor, g: Any, wanted: Sequence[int]) -> Gradients:
    a, lower = x.inputs[0], x.attrs["lower"]
    by_b = _t(a).apply(TRIANGULAR_SOLVE, g[0], lower=not lower)
    read = diagonals(a) <= 0 if lower else diagonals(a) >= 0
    both = [read.apply(WHERE, -by_b @ _t(x), 0), by_b]
    return [both[at].apply(SUM_TO, shape=x.inputs[at].sizes) for at in wanted]


TRIANGULAR_SOLVE = on_matrices(
    "MatrixTriangularSolve", solve_triangle, (), solution_shape, vjp=_solve_back
)


def _cholesky_gradient(g: Tensor, factor: Tensor, a: Tensor) -> Tensor:
    """From dA = dL L' + L dL'. As in TF1 it is symmetric, since only a symmetric A is meant."""
    upper = _t(factor)
    product = upper @ g
    middle = (diagonals(a) < 0).apply(WHERE, product, _t(product)) * 0.5
    halfway = upper.apply(TRIANGULAR_SOLVE, middle, lower=False)
    return upper.apply(TRIANGULAR_SOLVE, _t(halfway), lower=False)


CHOLESKY = on_matrices("Cholesky", matrices.cholesky, [_cholesky_gradient], square_shape)


def _onto_lower_triangle(g: Tensor, a: Tensor) -> Tensor:
    """Only the lower triangle is read, where each element stands for its mirror image too."""
    return (diagonals(a) < 0).apply(WHERE, g + _t(g), (diagonals(a) > 0).apply(WHERE, 0, g))


def _used(g: Tensor) -> Tensor:
    """Where `g` may be other than 0. Its values cannot tell, since they may be 0 by chance."""
    mask: Tensor = g.graph.notes["masks"].get(g, g.graph.convert(True))
    return mask.apply(BROADCAST, shape=g.sizes)


def _as_row(x: Tensor) -> Tensor:
    return x.apply(EXPAND_DIMS, axes=(-2,))


def _over(x: Tensor, gaps: Tensor, values: Tensor, used: Tensor) -> Tensor:
    """x / gaps where `used`. A gap that is lost in the rounding of `values` gives NaN, since the
    quotient is then 0 / 0 or noise, though the function may well be smooth."""
    rounding = abs(values).apply(MAX, axes=(-1,), keepdims=True) * np.finfo(x.dtype).eps ** 0.75
    return used.apply(WHERE, x / (abs(gaps) > rounding).apply(WHERE, gaps, gaps * np.nan), 0)


def _turning(g: Tensor, square: Tensor) -> tuple[Tensor, Tensor]:
    """Which vectors are used, and the pairs of different vectors of which either one is."""
    used = _used(g).apply(SUM, axes=(-2,), keepdims=True)
    return used, (used | _t(used)) & diagonals(square).apply(NOT_EQUAL, 0)


def _by_eigenvalues(g: Tensor, values: Tensor, a: Tensor) -> Tensor:
    vectors = _as_row(_used(g)).apply(WHERE, a.apply(EIGENVECTORS), 0)
    return _onto_lower_triangle(vectors * _as_row(g) @ _t(vectors), a)


def _by_eigenvectors(g: Tensor, vectors: Tensor, a: Tensor) -> Tensor:
    """Each vector turns toward the others, the faster the nearer their eigenvalues are."""
    values = _as_row(a.apply(EIGENVALUES))
    turns = _over(_t(vectors) @ g, values - _t(values), values, _turning(g, a)[1])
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
    used = _as_row(_used(g))
    u, v = (used.apply(WHERE, a.apply(SINGULAR_VECTORS, left=x), 0) for x in (True, False))
    return u * _as_row(g) @ _t(v)


def _by_singular_vectors(g: Tensor, u: Tensor, a: Tensor, left: bool) -> Tensor:
    """The right vectors are the left ones of the transpose, so one formula serves both."""
    v = a.apply(SINGULAR_VECTORS, left=not left)
    s, within = _as_row(a.apply(SINGULAR_VALUES)), _t(u) @ g
    used, pairs = _turning(g, within)
    turns = _over((within - _t(within)) * (s / (s + _t(s))), s - _t(s), s, pairs)
    # In a tall matrix the vectors can also turn out of the space that they span.
    outward = _over(g - u @ within, s, s, used & (u.size_along(-2) > u.size_along(-1)))
    whole = (u @ turns + outward) @ _t(v)
    return whole if left else _t(whole)


# fmt: off
SINGULAR_VALUES = on_matrices("SingularValues", matrices.singular_values, [_by_singular_values],
                              _singular_shape)
SINGULAR_VECTORS = on_matrices("SingularVectors", matrices.singular_vectors, [_by_singular_vectors],
                               _singular_shape)
# fmt: on
