"""More primitives that work on each element alone. `core/primitive.py` explains the fields.

A value that is written in ufuncs and `np.where` can be compiled into a kernel as it stands.
"""

from typing import Any

import numpy as np

from ..core.primitive import Primitive, Term
from ..core.rules import EQUAL, WHERE, unchanged
from ..support.dtypes import bool_
from ..support.errors import InvalidArgumentError


def _zero(g: Term, y: Term, *_: Term) -> Term:
    return y.filled(0)


def _half_on_ties(g: Term, y: Term, a: Term, b: Term) -> Term:
    return a.apply(EQUAL, b).apply(WHERE, g * 0.5, g)


def relu(x: Any) -> Any:
    return np.maximum(x, 0)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def softplus(x: Any) -> Any:
    return relu(x) + np.log1p(np.exp(-np.abs(x)))


def logistic_loss(x: Any, z: Any) -> Any:
    return weigh(np.where(x > 0, 1 - z, -z), x) + np.log1p(np.exp(-np.abs(x)))


def softsign(x: Any) -> Any:
    return np.where(np.isfinite(x), x / (1 + np.abs(x)), np.sign(x))


def weigh(a: Any, b: Any) -> Any:
    """a * b, but a weight of zero silences even an infinite b."""
    return np.where(a == 0, 0, a * b)


def require(x: Any, holds: Any, problem: str) -> Any:
    """`x`, once `holds` is known to be true everywhere."""
    if not holds.all():
        raise InvalidArgumentError(problem)
    return x


# fmt: off
STOP_GRADIENT = Primitive("StopGradient", unchanged, takes="a")

FLOOR_DIVIDE = Primitive("floordiv", np.floor_divide, [_zero, _zero])
MOD = Primitive("mod", np.remainder, [unchanged, lambda g, y, a, b: -g * (a // b)])

SQRT = Primitive("Sqrt", np.sqrt, [lambda g, y, x: g * 0.5 / y], takes="f")
# The root of a sum of squares is a cone. Its slope at the tip is taken as 0, like that of abs.
ROOT_OF_SQUARES = Primitive("RootOfSquares", np.sqrt,
                            [lambda g, y, x: y.apply(EQUAL, 0).apply(WHERE, 0, g * 0.5 / y)],
                            takes="f")
EXP = Primitive("Exp", np.exp, [lambda g, y, x: g * y], takes="f")
EXPM1 = Primitive("Expm1", np.expm1, [lambda g, y, x: g * x.apply(EXP)], takes="f")
LOG1P = Primitive("Log1p", np.log1p, [lambda g, y, x: g / (1 + x)], takes="f")
SIN = Primitive("Sin", np.sin, [lambda g, y, x: g * x.apply(COS)], takes="f")
COS: Primitive = Primitive("Cos", np.cos, [lambda g, y, x: -g * x.apply(SIN)], takes="f")
TAN = Primitive("Tan", np.tan, [lambda g, y, x: g * (1 + y * y)], takes="f")
ATAN = Primitive("Atan", np.arctan, [lambda g, y, x: g / (1 + x.apply(FAR_SQUARE))], takes="f")
TANH = Primitive("Tanh", np.tanh, [lambda g, y, x: g * (1 - y * y)], takes="f")

# Differentiating these formulas step by step would give NaN far out, or a kink at zero.
SIGMOID = Primitive("Sigmoid", sigmoid, [lambda g, y, x: g * (y * (1 - y))], takes="f")
# The same with a slope that keeps its digits where y rounds to 1, for the price of another exp.
LOGISTIC: Primitive = Primitive("Logistic", sigmoid,
                                [lambda g, y, x: g * (y * (-x).apply(LOGISTIC))], takes="f")
SOFTPLUS = Primitive("Softplus", softplus, [lambda g, y, x: g * x.apply(LOGISTIC)], takes="f")
LOGISTIC_LOSS = Primitive("logistic_loss", logistic_loss,
                          [lambda g, y, x, z: g * (x.apply(LOGISTIC) - z),
                           lambda g, y, x, z: -g * x], takes="f", compares=True)
WEIGH = Primitive("weigh", weigh, [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a], takes="f")

SOFTSIGN = Primitive("Softsign", softsign,
                     [lambda g, y, x: g / (1 + abs(x)) / (1 + abs(x))], takes="f")
# The square in a slope that flattens out. At infinity its gradient arrives as 0, and stays 0.
FAR_SQUARE: Primitive = Primitive("Square", np.square, [lambda g, y, x: g.apply(WEIGH, x) * 2])

ABS = Primitive("Abs", np.absolute, [lambda g, y, x: g * x.apply(SIGN)])
SIGN: Primitive = Primitive("Sign", np.sign, [_zero])
ROUND = Primitive("Round", np.rint, [_zero], takes="f")
FLOOR = Primitive("Floor", np.floor, [_zero], takes="f")
CEIL = Primitive("Ceil", np.ceil, [_zero], takes="f")

# ~(a < b) and not a >= b, so that a NaN counts as chosen, as it is in the value.
MAXIMUM = Primitive("Maximum", np.maximum, [_half_on_ties, _half_on_ties],
                    taken=[lambda y, a, b: ~(a < b), lambda y, a, b: ~(b < a)])
MINIMUM = Primitive("Minimum", np.minimum, [_half_on_ties, _half_on_ties],
                    taken=[lambda y, a, b: ~(b < a), lambda y, a, b: ~(a < b)])
RELU = Primitive("Relu", relu, [unchanged], taken=[lambda y, x: ~(x <= 0)])

NOT_EQUAL = Primitive("NotEqual", np.not_equal, takes="a", gives=bool_, compares=True)
LESS = Primitive("Less", np.less, gives=bool_, compares=True)
LESS_EQUAL = Primitive("LessEqual", np.less_equal, gives=bool_, compares=True)
GREATER = Primitive("Greater", np.greater, gives=bool_, compares=True)
GREATER_EQUAL = Primitive("GreaterEqual", np.greater_equal, gives=bool_, compares=True)
IS_FINITE = Primitive("IsFinite", np.isfinite, gives=bool_)

REQUIRE = Primitive("Require", require, [unchanged], lambda x, holds, problem: x, takes="ab")
# fmt: on
