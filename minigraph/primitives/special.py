"""The elementwise functions of statistics and geometry that a small network can do without."""

import math

import numpy as np

from ..core.primitive import Primitive, Term
from ..support import special
from .elementwise import EXP, FAR_SQUARE, SQRT, WEIGH


def one_less_square(x: Term) -> Term:
    # 1 - x * x would lose its digits near 1.
    return (1 - x) * (1 + x)


def _root_of_one_less_square(x: Term) -> Term:
    return x.apply(ONE_LESS_SQUARE).apply(SQRT)


def _over_squared_distance(top: Term, a: Term, b: Term) -> Term:
    # a * a + b * b can leave the range of floats where the result does not.
    distance = a.apply(HYPOT, b)
    return (1 / distance).apply(WEIGH, top / distance)


def _bell(x: Term) -> Term:
    return (-x.apply(FAR_SQUARE)).apply(EXP) * (2 / math.sqrt(math.pi))


# fmt: off
LOG2 = Primitive("Log2", np.log2, [lambda g, y, x: g / math.log(2) / x], takes="f")
LOG10 = Primitive("Log10", np.log10, [lambda g, y, x: g / math.log(10) / x], takes="f")
FMOD = Primitive("TruncateMod", np.fmod, [lambda g, y, a, b: g, lambda g, y, a, b: g * (y - a) / b])

HYPOT = Primitive("Hypot", np.hypot, [lambda g, y, a, b: g.apply(WEIGH, a / y),
                                      lambda g, y, a, b: g.apply(WEIGH, b / y)], takes="f")
ONE_LESS_SQUARE = Primitive("OneLessSquare", one_less_square, [lambda g, y, x: g * -2 * x])
ASIN = Primitive("Asin", np.arcsin, [lambda g, y, x: g / _root_of_one_less_square(x)], takes="f")
ACOS = Primitive("Acos", np.arccos, [lambda g, y, x: -g / _root_of_one_less_square(x)], takes="f")
ATAN2 = Primitive("Atan2", np.arctan2,
                  [lambda g, y, a, b: g * _over_squared_distance(b, a, b),
                   lambda g, y, a, b: -g * _over_squared_distance(a, a, b)], takes="f")
SINH = Primitive("Sinh", np.sinh, [lambda g, y, x: g * x.apply(COSH)], takes="f")
COSH: Primitive = Primitive("Cosh", np.cosh, [lambda g, y, x: g * x.apply(SINH)], takes="f")
ASINH = Primitive("Asinh", np.arcsinh, [lambda g, y, x: g / x.apply(HYPOT, 1)], takes="f")
ACOSH = Primitive("Acosh", np.arccosh,
                  [lambda g, y, x: g / (x - 1).apply(SQRT) / (x + 1).apply(SQRT)], takes="f")
ATANH = Primitive("Atanh", np.arctanh, [lambda g, y, x: g / x.apply(ONE_LESS_SQUARE)], takes="f")

ERF = Primitive("Erf", special.erf, [lambda g, y, x: g * _bell(x)], takes="f")
ERFC = Primitive("Erfc", special.erfc, [lambda g, y, x: -g * _bell(x)], takes="f")
LGAMMA = Primitive("Lgamma", special.lgamma,
                   [lambda g, y, x: g * x.apply(POLYGAMMA, order=0)], takes="f")
POLYGAMMA: Primitive = Primitive("Polygamma", special.polygamma,
                                 [lambda g, y, x, order: g * x.apply(POLYGAMMA, order=order + 1)],
                                 takes="f")
# fmt: on
