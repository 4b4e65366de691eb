"""`tf.linalg`: shorter names for the ops on matrices."""

from ..ops import linalg as _long
from ..ops.arrays import diag as tensor_diag
from ..ops.clipping import global_norm
from ..ops.contraction import einsum, tensordot
from ..ops.linalg import *
from ..ops.linalg import logdet, slogdet
from ..ops.nn import l2_normalize
from ..ops.reductions import norm
from ..ops.sources import eye

__all__ = [
    "band_part", "cholesky", "cholesky_solve", "cross", "det", "diag", "diag_part", "eigh",
    "eigvalsh", "einsum", "eye", "global_norm", "inv", "l2_normalize", "logdet", "matmul",
    "matrix_transpose", "norm", "slogdet", "solve", "svd", "tensor_diag", "tensor_diag_part",
    "tensordot", "trace", "transpose", "triangular_solve",
]  # fmt: skip


det, inv, solve = _long.matrix_determinant, _long.matrix_inverse, _long.matrix_solve
triangular_solve, band_part = _long.matrix_triangular_solve, _long.matrix_band_part
eigh, eigvalsh = _long.self_adjoint_eig, _long.self_adjoint_eigvals
diag, tensor_diag_part = _long.matrix_diag, _long.diag_part
diag_part = _long.matrix_diag_part  # type: ignore[assignment]
transpose = matrix_transpose
