"""`tf.linalg`: shorter names for the ops on matrices."""

from ..ops import arrays as _arrays
from ..ops import linalg as _long
from ..ops.clipping import global_norm as global_norm
from ..ops.contraction import *
from ..ops.nn import l2_normalize as l2_normalize
from ..ops.reductions import norm as norm
from ..ops.sources import eye as eye

matmul, trace, cross, svd = _long.matmul, _long.trace, _long.cross, _long.svd
cholesky, cholesky_solve = _long.cholesky, _long.cholesky_solve
logdet, slogdet = _long.logdet, _long.slogdet
det, inv, solve = _long.matrix_determinant, _long.matrix_inverse, _long.matrix_solve
triangular_solve, band_part = _long.matrix_triangular_solve, _long.matrix_band_part
eigh, eigvalsh = _long.self_adjoint_eig, _long.self_adjoint_eigvals
tensor_diag, tensor_diag_part = _arrays.diag, _long.diag_part
diag, diag_part = _long.matrix_diag, _long.matrix_diag_part
transpose = matrix_transpose = _long.matrix_transpose
