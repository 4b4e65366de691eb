"""Products, inverses, factors and diagonals of matrices."""

import math
from typing import Any

from .. import primitives as p
from ..core import Size, Tensor, TensorLike
from ..core.dtypes import int64
from ..core.errors import InvalidArgumentError, refuse
from ..core.graph import convert_to_tensor, graph_of, shared_dtype
from ..primitives.indexing import at_points
from .arrays import concat, gather, identity, in_one_dtype, rank, reshape, shape
from .graphs import apply, name_scope, op_scope
from .math import cast, equal, minimum
from .reductions import reduce_prod, reduce_sum
from .sizes import one_size

__all__ = [
    "cholesky", "cholesky_solve", "cross", "diag_part", "matmul", "matrix_band_part",
    "matrix_determinant", "matrix_diag", "matrix_diag_part", "matrix_inverse", "matrix_solve",
    "matrix_transpose", "matrix_triangular_solve", "self_adjoint_eig", "self_adjoint_eigvals",
    "svd", "trace",
]  # fmt: skip


def _transposed(wanted: bool, x: TensorLike, other: TensorLike) -> TensorLike:
    if not wanted:
        return x
    if not isinstance(x, Tensor):
        x = graph_of([other]).convert(x, shared_dtype([x, other]))
    return x.apply(p.MATRIX_TRANSPOSE)


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """a @ b, by NumPy's rules: vectors are allowed, and leading axes are a batch."""
    refuse("matmul", a_is_sparse=a_is_sparse, b_is_sparse=b_is_sparse)
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise InvalidArgumentError("matmul() takes transpose or adjoint for a matrix, not both.")
    left = _transposed(transpose_a or adjoint_a, a, b)
    return apply(p.MATMUL, left, _transposed(transpose_b or adjoint_b, b, a), name=name)


def matrix_inverse(input: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse. A singular matrix is an error."""
    return apply(p.INVERSE, _transposed(adjoint, input, input), name=name)


def matrix_solve(
    matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """The x for which matrix @ x is `rhs`. More accurate than multiplying by the inverse."""
    return apply(p.SOLVE, _transposed(adjoint, matrix, rhs), rhs, name=name)


def matrix_determinant(input: TensorLike, name: str | None = None) -> Tensor:
    """The determinant. Its gradient exists at singular matrices too."""
    return apply(p.DETERMINANT, input, name=name)


def slogdet(input: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The determinant's sign and the log of its size, which neither overflows nor underflows."""
    a = convert_to_tensor(input)
    return a.apply(p.DETERMINANT_SIGN), a.apply(p.LOG_ABS_DETERMINANT, name=name)


def logdet(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The log of the determinant. It is NaN where that is negative."""
    with name_scope(name, "logdet", [matrix]) as scope:
        return p.log_determinant(convert_to_tensor(matrix), scope)


def cholesky(input: TensorLike, name: str | None = None) -> Tensor:
    """The lower-triangular L for which L @ L.T is the symmetric, positive definite input."""
    return apply(p.CHOLESKY, input, name=name)


def matrix_triangular_solve(
    matrix: TensorLike,
    rhs: TensorLike,
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Tensor:
    """`matrix_solve` that reads only the lower or the upper triangle, and is quicker."""
    a = _transposed(adjoint, matrix, rhs)
    return apply(p.TRIANGULAR_SOLVE, a, rhs, lower=bool(lower) != bool(adjoint), name=name)


def cholesky_solve(chol: TensorLike, rhs: TensorLike, name: str | None = None) -> Tensor:
    """`matrix_solve` for the matrix whose Cholesky factor is `chol`."""
    with name_scope(name, "cholesky_solve", [chol, rhs]) as scope:
        halfway = matrix_triangular_solve(chol, rhs)
        return matrix_triangular_solve(chol, halfway, adjoint=True, name=scope)


def self_adjoint_eigvals(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The eigenvalues of a symmetric matrix, rising. Only the lower triangle is read."""
    return apply(p.EIGENVALUES, tensor, name=name)


def self_adjoint_eig(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """`self_adjoint_eigvals`, and a matrix whose columns are their eigenvectors."""
    a = convert_to_tensor(tensor)
    return self_adjoint_eigvals(a, name), a.apply(p.EIGENVECTORS)


def svd(
    tensor: TensorLike,
    full_matrices: bool = False,
    compute_uv: bool = True,
    name: str | None = None,
) -> Any:
    """The singular values s, falling, and with `compute_uv` (s, u, v): tensor = u diag(s) v'."""
    with op_scope(name, "Svd", tensor) as (a, scope):
        values = a.apply(p.SINGULAR_VALUES, name=scope)
        if not compute_uv:
            return values
        square = a.dims is not None and a.dims[-1] is not None and a.dims[-1] == a.dims[-2]
        refuse("svd", full_matrices=full_matrices and not square)
        return values, *(a.apply(p.SINGULAR_VECTORS, left=left) for left in (True, False))


def matrix_transpose(
    a: TensorLike, name: str = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """The last two axes swapped. Real numbers are their own conjugates."""
    return apply(p.MATRIX_TRANSPOSE, a, name=name)


def matrix_band_part(
    input: TensorLike, num_lower: Size, num_upper: Size, name: str | None = None
) -> Tensor:
    """Zero but for the main diagonal and so many below and above it. -1 keeps all on its side."""
    with name_scope(name, "MatrixBandPart", [input, num_lower, num_upper]) as scope:
        a, below, above = convert_to_tensor(input), cast(num_lower, int64), cast(num_upper, int64)
        at = p.diagonals(a)
        kept = ((below < 0) | (at >= -below)) & ((above < 0) | (at <= above))
        return apply(p.WHERE, kept, a, 0, name=scope)


def matrix_diag(
    diagonal: TensorLike,
    name: str = "diag",
    k: int = 0,
    num_rows: int = -1,
    num_cols: int = -1,
    padding_value: TensorLike = 0,
) -> Tensor:
    """Square matrices with the last axis of `diagonal` on their diagonals."""
    refuse("matrix_diag", k=k != 0, num_rows=num_rows != -1, num_cols=num_cols != -1)
    with op_scope(name, "diag", diagonal) as (x, scope):
        at = apply(p.RANGE, size=x.size_along(-1), dtype=int64)
        return apply(p.WHERE, equal(at[:, None], at), x[..., None], padding_value, name=scope)


def matrix_diag_part(
    input: TensorLike, name: str = "diag_part", k: int = 0, padding_value: TensorLike = 0
) -> Tensor:
    """The main diagonal of each matrix. One diagonal needs no padding."""
    refuse("matrix_diag_part", k=k != 0)
    with op_scope(name, "diag_part", input) as (a, scope):
        length = one_size(minimum(a.size_along(-2), a.size_along(-1)))
        at = apply(p.RANGE, size=length, dtype=int64)
        return identity(at_points(a, -2, [at, at], from_end=False), scope)


def diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    """The diagonal of a square matrix, or of any tensor whose shape is some shape twice."""
    with op_scope(name, "DiagPart", input) as (x, scope):
        side: Size
        if x.dims is None:
            sizes: Any = shape(x)[: rank(x) // 2]
            x, side = x.apply(p.ENSURE_SHAPE, shape=concat([sizes, sizes], 0)), reduce_prod(sizes)
        else:
            sizes = tuple(map(x.size_along, range(len(x.dims) // 2)))
            x, side = x.apply(p.ENSURE_SHAPE, shape=sizes * 2), math.prod(sizes)
        square = reshape(x, [side, side])
        return reshape(matrix_diag_part(square), sizes, scope)


def trace(x: TensorLike, name: str | None = None) -> Tensor:
    """The sum of the main diagonal of each matrix."""
    with name_scope(name, "Trace", [x]) as scope:
        return reduce_sum(matrix_diag_part(x), -1, name=scope)


def cross(a: TensorLike, b: TensorLike, name: str | None = None) -> Tensor:
    """The cross products of vectors that lie along a last axis of size 3."""
    with name_scope(name, "Cross", [a, b]) as scope:
        a, b = in_one_dtype([a, b])
        three = apply(p.EQUAL, a.size_along(-1), 3)
        a = a.apply(p.REQUIRE, three, problem="cross() needs a last axis of size 3.")
        b = b.apply(p.ENSURE_SHAPE, shape=a.sizes)
        turned = a * gather(b, [1, 2, 0], axis=-1) - gather(a, [1, 2, 0], axis=-1) * b
        return gather(turned, [1, 2, 0], name=scope, axis=-1)
