"""Primitives on matrices. Axes before the last two are a batch of matrices, and broadcast."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..core import Shape, Tensor
from ..core.dtypes import int64
from ..core.primitive import Gradients, Primitive
from ..core.rules import ADD, EXPAND_DIMS, LOG, SUM_TO, matrix_shape, product_shape
from ..core.rules import transposed as _t
from . import matrices
from .state import RANGE

on_matrices = partial(
    Primitive, kind="matrix", input_types="f", mixes=lambda *xs, **_: [(-2, -1)] * len(xs), cost=10
)


def square_shape(x: Shape, *_: Shape) -> Shape:
    return matrix_shape(x, square=True)


def solution_shape(a: Shape, b: Shape, **_: object) -> Shape:
    return product_shape(square_shape(a), matrix_shape(b))


def _batch_shape(x: Shape) -> Shape:
    return square_shape(x) and x and x[:-2]


def diagonals(a: Tensor) -> Tensor:
    """Which diagonal each element of a matrix is on: 0 for the main one, and more above it."""
    rows, columns = (a.graph.apply(RANGE, size=a.size_along(at), dtype=int64) for at in (-2, -1))
    return columns - rows.apply(EXPAND_DIMS, axes=(1,))


def _per_matrix(x: Tensor) -> Tensor:
    return x.apply(EXPAND_DIMS, axes=(-2, -1))


def _cofactor_gradients(y: Tensor, g: Any, wanted: Sequence[int]) -> Gradients:
    """A derivative of the determinant is symmetric in its directions, and `g` is one more."""
    a, directions = y.inputs[0], list(enumerate(y.inputs))[1:]
    return [a.apply(COFACTORS, *(x for k, x in directions if k != at), g[0]) for at in wanted]


# fmt: off
SOLVE: Primitive = on_matrices(
    "MatrixSolve", matrices.solve,
    [lambda g, x, a, b: (-_t(a).apply(SOLVE, g) @ _t(x)).apply(SUM_TO, shape=a.sizes),
     lambda g, x, a, b: _t(a).apply(SOLVE, g).apply(SUM_TO, shape=b.sizes)], solution_shape)
INVERSE = on_matrices("MatrixInverse", matrices.inverse, [lambda g, y, a: -_t(y) @ g @ _t(y)],
                      square_shape)
# For gradients. A singular matrix there may be in a branch not taken, which must not raise.
INVERSE_OR_NAN = replace(INVERSE, name="InverseOrNan", value=matrices.inverse_or_nan)

COFACTORS = on_matrices("Cofactors", matrices.cofactors, (), square_shape, vjp=_cofactor_gradients)
DETERMINANT = on_matrices("MatrixDeterminant", matrices.determinant,
                          [lambda g, y, a: _per_matrix(g) * a.apply(COFACTORS)], _batch_shape)
LOG_ABS_DETERMINANT = on_matrices("LogMatrixDeterminant", matrices.log_abs_determinant,
                                  [lambda g, y, a: _per_matrix(g) * _t(a.apply(INVERSE_OR_NAN))],
                                  _batch_shape)
DETERMINANT_SIGN = on_matrices("DeterminantSign", matrices.determinant_sign, None, _batch_shape)
# fmt: on


def log_determinant(a: Tensor, name: str | None = None) -> Tensor:
    """It is NaN where the determinant is negative."""
    return a.apply(LOG_ABS_DETERMINANT).apply(ADD, a.apply(DETERMINANT_SIGN).apply(LOG), name=name)
