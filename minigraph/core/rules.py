"""The primitives that a regression needs, each with its value and its gradient.

In a rule, `g` is the gradient of the result `y`. The other families are in `primitives/`.
"""

import numpy as np

from ..support import numerics, shapes
from ..support.dtypes import bool_
from ..support.shapes import Axes
from .primitive import Primitive, Term


def unchanged(x: Term, *_: Term, **attrs: object) -> Term:
    """The value of an op that does nothing, or the rule of one whose slope is 1."""
    return x


# fmt: off
# Sources have no inputs. A run takes a placeholder's value from its feeds.

PLACEHOLDER = Primitive("Placeholder", unchanged, shape=shapes.declared, kind="source")
CONSTANT = Primitive("Const", lambda value, dtype: value, shape=lambda value, dtype: value.shape,
                     kind="source")
COUNT = Primitive("Size", numerics.count, shape=lambda **_: (), kind="source")

# Arithmetic, element by element.

IDENTITY = Primitive("Identity", unchanged, [unchanged], takes="a")
ADD = Primitive("add", np.add, [unchanged, unchanged], takes="a")
SUBTRACT = Primitive("sub", np.subtract, [unchanged, lambda g, y, a, b: -g], compares=True)
MULTIPLY = Primitive("mul", np.multiply, [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a],
                     compares=True)
# -y / b, not -a / b**2, whose square can leave the range of floats.
DIVIDE = Primitive("truediv", np.divide,
                   [lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (y / b)], takes="f")
NEGATIVE = Primitive("Neg", np.negative, [lambda g, y, x: -g])
SQUARE = Primitive("Square", np.square, [lambda g, y, x: g * 2 * x])
LOG = Primitive("Log", np.log, [lambda g, y, x: g / x], takes="f")
CAST: Primitive = Primitive("Cast", numerics.cast,
                            [lambda g, y, x, dtype: g.apply(CAST, dtype=x.dtype)], takes="a")

# Conditions have no gradient. `where` hands its gradient to whichever branch it took.

EQUAL = Primitive("Equal", np.equal, takes="a", gives=bool_, compares=True)
AND = Primitive("LogicalAnd", np.logical_and, takes="b", gives=bool_)
OR = Primitive("LogicalOr", np.logical_or, takes="b", gives=bool_)
NOT = Primitive("LogicalNot", np.logical_not, takes="b", gives=bool_)
WHERE = Primitive("Select", numerics.where, [None, unchanged, unchanged], takes="ba",
                  taken=[None, lambda y, c, a, b: c, lambda y, c, a, b: ~c])
# fmt: on


def _power_by_base(g: Term, y: Term, x: Term, p: Term) -> Term:
    # x**0 is flat everywhere, but p * x**(p - 1) would be 0 * inf at x = 0.
    flat = p.apply(EQUAL, 0) & x.apply(EQUAL, 0)
    return g * p * flat.apply(WHERE, 1, x) ** (p - 1)


def _power_by_exponent(g: Term, y: Term, x: Term, p: Term) -> Term:
    # 0**p and inf**-p are flat for p > 0, but y * log(x) would be 0 * inf.
    flat = x.apply(EQUAL, 0) | y.apply(EQUAL, 0)
    return g * y * flat.apply(WHERE, 1, x).apply(LOG)


POWER = Primitive("pow", numerics.power, [_power_by_base, _power_by_exponent])

# Changes of shape. The gradient of each changes it back. A rule may need a shape that is unknown
# until the run, so it writes `x.sizes`, and the run fills in the numbers.


def reshape_back(g: Term, y: Term, x: Term, **_: object) -> Term:
    return g.apply(RESHAPE, shape=x.sizes)


def reshaping(name: str, new_shape: shapes.ShapeRule) -> Primitive:
    """An op that lays out the same elements in the shape that `new_shape` gives."""
    return Primitive(
        name,
        lambda x, **attrs: x.reshape(new_shape(x.shape, **attrs)),
        [reshape_back],
        new_shape,
        "movement",
        "a",
    )


RESHAPE = reshaping("Reshape", shapes.reshaped)
EXPAND_DIMS = reshaping("ExpandDims", shapes.expanded)
AS_MATRIX = reshaping("AsMatrix", shapes.as_matrix)

# fmt: off
ENSURE_SHAPE = Primitive("EnsureShape", unchanged, [unchanged],
                         lambda x, shape: shapes.merge(x, shape), "movement", "a")
# Its rule is `unchanged` because `shares` sums the gradient of any stretched input, by SUM_TO.
BROADCAST = Primitive("BroadcastTo", np.broadcast_to, [unchanged], shapes.stretched, takes="a")
SUM_TO = Primitive("SumTo", numerics.sum_to,
                   [lambda g, y, x, shape: g.apply(BROADCAST, shape=x.sizes)],
                   lambda x, shape: shape, "movement", "a")
# fmt: on

# Sums. Each element adds itself once to its sum, so it gets a copy of that sum's gradient.


def with_axes_back(y: Term, axes: Axes, keepdims: bool) -> Term:
    """A reduced tensor, shaped to broadcast against what it was reduced from."""
    return y if keepdims or axes is None else y.apply(EXPAND_DIMS, axes=axes)


def spread(g: Term, y: Term, x: Term, axes: Axes, keepdims: bool) -> Term:
    return with_axes_back(g, axes, keepdims).apply(BROADCAST, shape=x.sizes)


def _spread_evenly(g: Term, y: Term, x: Term, axes: Axes, keepdims: bool) -> Term:
    return spread(g / x.count(axes, x.dtype), y, x, axes, keepdims)


SUM = Primitive("Sum", numerics.total, [spread], shapes.reduced, "reduction", "a")
MEAN = Primitive("Mean", numerics.mean, [_spread_evenly], shapes.reduced, "reduction", "f")

# The matrix product. For y = a @ b, a's gradient is g @ b.T and b's is a.T @ g.


def transposed(x: Term) -> Term:
    return x.apply(MATRIX_TRANSPOSE)


def _matmul_gradient(g: Term, y: Term, a: Term, b: Term, side: int) -> Term:
    if len(a.dims or ()) == len(b.dims or ()) == 2:
        return transposed(a) @ g if side else g @ transposed(b)
    # A vector counts as a row on the left and as a column on the right. Further axes broadcast.
    left, right = a.apply(AS_MATRIX, axis=0), b.apply(AS_MATRIX, axis=1)
    g = g.apply(RESHAPE, shape=(left @ right).sizes)
    full = transposed(left) @ g if side else g @ transposed(right)
    if a.dims is None or b.dims is None or max(len(a.dims), len(b.dims)) > 2:
        full = full.apply(SUM_TO, shape=(left, right)[side].sizes)
    return full.apply(RESHAPE, shape=(a, b)[side].sizes)


# fmt: off
MATRIX_TRANSPOSE = Primitive("matrix_transpose", lambda x: x.mT, [lambda g, y, x: transposed(g)],
                             shapes.matrix_transposed, "movement", "a")
MATMUL = Primitive("MatMul", numerics.matrix_product,
                   [lambda g, y, a, b: _matmul_gradient(g, y, a, b, side=0),
                    lambda g, y, a, b: _matmul_gradient(g, y, a, b, side=1)],
                   shapes.matrix_product, "other")
# fmt: on
