"""The elementwise functions of statistics and geometry that a small network can do without."""

import math

import numpy as np

from ..core import Tensor
from ..core.primitive import Primitive
from ..core.rules import elementwise
from . import gamma
from .elementwise import EXP, FAR_SQUARE, SQRT, WEIGH, by_numpy, of_floats


def one_less_square(x: Tensor) -> Tensor:
    # 1 - x * x would lose its digits near 1.
    return (1 - x) * (1 + x)


def _over_squared_distance(top: Tensor, a: Tensor, b: Tensor) -> Tensor:
    # a * a + b * b can leave the range of floats where the result does not.
    distance = a.apply(HYPOT, b)
    return (1 / distance).apply(WEIGH, top / distance)


def _bell(x: Tensor) -> Tensor:
    return (-x.apply(FAR_SQUARE)).apply(EXP) * (2 / math.sqrt(math.pi))


# fmt: off
LOG2 = by_numpy("Log2", np.log2, [lambda g, y, x: g / math.log(2) / x])
LOG10 = by_numpy("Log10", np.log10, [lambda g, y, x: g / math.log(10) / x])
FMOD = elementwise("TruncateMod", np.fmod,
                   [lambda g, y, a, b: g, lambda g, y, a, b: g * (y - a) / b], form="ufunc")

HYPOT = by_numpy("Hypot", np.hypot, [lambda g, y, a, b: g.apply(WEIGH, a / y),
                                     lambda g, y, a, b: g.apply(WEIGH, b / y)])
ONE_LESS_SQUARE = elementwise("OneLessSquare", one_less_square, [lambda g, y, x: g * -2 * x])
ASIN = by_numpy("Asin", np.arcsin, [lambda g, y, x: g / x.apply(ONE_LESS_SQUARE).apply(SQRT)])
ACOS = by_numpy("Acos", np.arccos, [lambda g, y, x: -g / x.apply(ONE_LESS_SQUARE).apply(SQRT)])
ATAN2 = by_numpy("Atan2", np.arctan2, [lambda g, y, a, b: g * _over_squared_distance(b, a, b),
                                       lambda g, y, a, b: -g * _over_squared_distance(a, a, b)])
SINH = by_numpy("Sinh", np.sinh, [lambda g, y, x: g * x.apply(COSH)])
COSH: Primitive = by_numpy("Cosh", np.cosh, [lambda g, y, x: g * x.apply(SINH)])
ASINH = by_numpy("Asinh", np.arcsinh, [lambda g, y, x: g / x.apply(HYPOT, 1)])
ACOSH = by_numpy("Acosh", np.arccosh,
                 [lambda g, y, x: g / (x - 1).apply(SQRT) / (x + 1).apply(SQRT)])
ATANH = by_numpy("Atanh", np.arctanh, [lambda g, y, x: g / x.apply(ONE_LESS_SQUARE)])

ERF = of_floats("Erf", gamma.erf, [lambda g, y, x: g * _bell(x)], cost=40)
ERFC = of_floats("Erfc", gamma.erfc, [lambda g, y, x: -g * _bell(x)], form=None)
LGAMMA = of_floats("Lgamma", gamma.lgamma, [lambda g, y, x: g * x.apply(DIGAMMA)], cost=80)
DIGAMMA: Primitive = of_floats("Digamma", lambda x: gamma.polygamma(x, 0),
                               [lambda g, y, x: g * x.apply(POLYGAMMA, order=1)], cost=80)
POLYGAMMA: Primitive = of_floats("Polygamma", gamma.polygamma,
                                 [lambda g, y, x, order: g * x.apply(POLYGAMMA, order=order + 1)],
                                 form=None)
# fmt: on
