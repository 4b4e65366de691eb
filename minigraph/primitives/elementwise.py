"""More primitives that work on each element alone. `core/primitive.py` explains the fields.

A value that is written in ufuncs and `np.where` can be compiled into a kernel as it stands.
"""

from functools import partial
from typing import Any

import numpy as np

from ..core import Array, Tensor
from ..core.dtypes import bool_
from ..core.primitive import Primitive
from ..core.rules import EQUAL, NOT_EQUAL, WHERE, elementwise, flat, unchanged

of_floats = partial(elementwise, input_types="f")
# Kernels call NumPy's own loop for these.
by_numpy = partial(of_floats, form="ufunc")


def _unless(loses: Tensor, g: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The gradient of one side of a maximum or a minimum. A tie gives each side half."""
    return loses.apply(WHERE, 0, a.apply(EQUAL, b).apply(WHERE, g * 0.5, g))


def _leaving_the_tip(g: Tensor, y: Tensor, _: Tensor, d: Tensor, a: Tensor, tip: Tensor) -> Tensor:
    # It depends on all three, so that its own derivatives are NaN too.
    return (tip & g.apply(NOT_EQUAL, 0)).apply(WHERE, g * (d + a) * np.nan, 0)


def relu(x: Array) -> Any:
    return np.maximum(x, 0)


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def softplus(x: Array) -> Any:
    return relu(x) + np.log1p(np.exp(-np.abs(x)))


def logistic_loss(x: Array, z: Array) -> Any:
    return weigh(np.where(x > 0, 1 - z, -z), x) + np.log1p(np.exp(-np.abs(x)))


def softsign(x: Array) -> Array:
    return np.where(np.isfinite(x), x / (1 + np.abs(x)), np.sign(x))


def weigh(a: Array, b: Array) -> Array:
    """a * b, but a weight of zero silences even an infinite b."""
    return np.where(a == 0, 0, a * b)


# fmt: off
STOP_GRADIENT = elementwise("StopGradient", unchanged, None, input_types="a")

SQRT = of_floats("Sqrt", np.sqrt, [lambda g, y, x: g * 0.5 / y])
# The root of a sum of squares is a cone. Its slope at the tip is taken as 0, like that of abs.
ROOT_OF_SQUARES = of_floats("RootOfSquares", np.sqrt,
                            [lambda g, y, x: y.apply(EQUAL, 0).apply(WHERE, 0, g * 0.5 / y)])
# The gradient of d, where d is squared under such a root. The other inputs are d, the gradient of
# that square, and where the root is at its tip. Whether a function is smooth there depends on what
# uses the root, so a further derivative is NaN along any direction that moves d.
AT_TIP = of_floats("AtTip", unchanged, [unchanged, _leaving_the_tip, None, None], unchanged,
                   input_types="fffb")
EXP = of_floats("Exp", np.exp, [lambda g, y, x: g * y], cost=4)
EXPM1 = of_floats("Expm1", np.expm1, [lambda g, y, x: g * x.apply(EXP)], cost=4)
LOG1P = of_floats("Log1p", np.log1p, [lambda g, y, x: g / (1 + x)], cost=4)
SIN = of_floats("Sin", np.sin, [lambda g, y, x: g * x.apply(COS)], cost=4)
COS: Primitive = of_floats("Cos", np.cos, [lambda g, y, x: -g * x.apply(SIN)], cost=4)
TAN = by_numpy("Tan", np.tan, [lambda g, y, x: g * (1 + y * y)])
ATAN = by_numpy("Atan", np.arctan, [lambda g, y, x: g / (1 + x.apply(FAR_SQUARE))])
TANH = of_floats("Tanh", np.tanh, [lambda g, y, x: g * (1 - y * y)], cost=4)

# Differentiating these formulas step by step would give NaN far out, or a kink at zero.
SIGMOID = of_floats("Sigmoid", sigmoid, [lambda g, y, x: g * (y * (1 - y))], cost=4)
# The same with a slope that keeps its digits where y rounds to 1, for the price of another exp.
LOGISTIC: Primitive = of_floats("Logistic", sigmoid,
                                [lambda g, y, x: g * (y * (-x).apply(LOGISTIC))])
SOFTPLUS = of_floats("Softplus", softplus, [lambda g, y, x: g * x.apply(LOGISTIC)], cost=4)
LOGISTIC_LOSS = of_floats("logistic_loss", logistic_loss,
                          [lambda g, y, x, z: g * (x.apply(LOGISTIC) - z),
                           lambda g, y, x, z: -g * x], compares=True, cost=12)
WEIGH = of_floats("weigh", weigh, [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a])
SOFTSIGN = of_floats("Softsign", softsign, [lambda g, y, x: g / (1 + abs(x)) / (1 + abs(x))])
# The square in a slope that flattens out. At infinity its gradient arrives as 0, and stays 0.
FAR_SQUARE: Primitive = elementwise("Square", np.square, [lambda g, y, x: g.apply(WEIGH, x) * 2])

ROUND = of_floats("Round", np.rint, [flat])
FLOOR, CEIL = of_floats("Floor", np.floor, [flat]), of_floats("Ceil", np.ceil, [flat])
IS_FINITE = elementwise("IsFinite", np.isfinite, None, output_dtype=bool_)

# ~(a < b) and not a >= b, so that a NaN counts as chosen, as it is in the value.
MAXIMUM = elementwise("Maximum", np.maximum, [lambda g, y, a, b: _unless(a < b, g, a, b),
                                              lambda g, y, a, b: _unless(b < a, g, a, b)],
                      taken=[lambda y, a, b: ~(a < b), lambda y, a, b: ~(b < a)])
MINIMUM = elementwise("Minimum", np.minimum, [lambda g, y, a, b: _unless(b < a, g, a, b),
                                              lambda g, y, a, b: _unless(a < b, g, a, b)],
                      taken=[lambda y, a, b: ~(b < a), lambda y, a, b: ~(a < b)])
RELU = elementwise("Relu", relu, [lambda g, y, x: (~(x <= 0)).apply(WHERE, g, 0)],
                   taken=[lambda y, x: ~(x <= 0)])
# fmt: on
