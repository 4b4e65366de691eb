"""Products, inverses and factors of matrices."""

from .. import primitives as p
from ..core.graph import Tensor, TensorLike, apply, graph_of
from ..support.errors import InvalidArgumentError, refuse
from ..support.operands import shared_dtype
from .tensors import convert_to_tensor, name_scope

__all__ = ["cholesky", "matmul", "matrix_determinant", "matrix_inverse", "matrix_solve"]


def _transposed(wanted: bool, x: TensorLike, other: TensorLike) -> TensorLike:
    if not wanted:
        return x
    if not isinstance(x, Tensor):
        x = graph_of([other]).convert(x, shared_dtype([x, other], floats=False))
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
        sign, size = slogdet(matrix)
        return apply(p.ADD, size, sign.apply(p.LOG), name=scope)


def cholesky(input: TensorLike, name: str | None = None) -> Tensor:
    """The lower-triangular L for which L @ L.T is the symmetric, positive definite input."""
    return apply(p.CHOLESKY, input, name=name)
