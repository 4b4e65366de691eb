"""Primitives on matrices. Axes before the last two are a batch of matrices, and broadcast."""

from dataclasses import replace

from ..core.primitive import Primitive, Term
from ..core.rules import CAST, EXPAND_DIMS, SUM_TO
from ..core.rules import transposed as _t
from ..support import matrices, shapes
from ..support.shapes import Shape
from .elementwise import LESS
from .state import RANGE


def _square(x: Shape) -> Shape:
    return shapes.matrix(x, square=True)


SOLVE: Primitive = Primitive(
    "MatrixSolve",
    matrices.solve,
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
    matrices.inverse,
    [lambda g, y, a: -_t(y) @ g @ _t(y)],
    _square,
    "other",
    "f",
)
# For gradients. A singular matrix there may be in a branch not taken, which must not raise.
INVERSE_OR_NAN = replace(INVERSE, name="InverseOrNan", value=matrices.inverse_or_nan)


def _per_matrix(x: Term) -> Term:
    return x.apply(EXPAND_DIMS, axes=(-2, -1))


def _cofactor_gradients(g: Term, c: Term, a: Term, *directions: Term) -> list[Term]:
    """A derivative of the determinant is symmetric in its directions, and `g` is one more."""
    others = [directions[:at] + directions[at + 1 :] for at in range(len(directions))]
    return [a.apply(COFACTORS, *rest, g) for rest in (directions, *others)]


COFACTORS = Primitive(
    "Cofactors", matrices.cofactors, _cofactor_gradients, lambda a, *_: _square(a), "other", "f"
)
DETERMINANT = Primitive(
    "MatrixDeterminant",
    matrices.determinant,
    [lambda g, y, a: _per_matrix(g) * a.apply(COFACTORS)],
    lambda a: _square(a) and a[:-2],
    "other",
    "f",
)


LOG_ABS_DETERMINANT = Primitive(
    "LogMatrixDeterminant",
    matrices.log_abs_determinant,
    [lambda g, y, a: _per_matrix(g) * _t(a.apply(INVERSE_OR_NAN))],
    DETERMINANT.shape,
    "other",
    "f",
)
DETERMINANT_SIGN = Primitive(
    "DeterminantSign", matrices.determinant_sign, (), DETERMINANT.shape, "other", "f"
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


CHOLESKY = Primitive("Cholesky", matrices.cholesky, [_cholesky_gradient], _square, "other", "f")
