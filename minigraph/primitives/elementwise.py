"""Primitives that work on each element alone. `record` explains the fields."""

from typing import Any

import numpy as np

from ..dtypes import Array, bool_
from .record import Primitive, Term, callable_in_expressions


@callable_in_expressions
def where(condition: Array, a: Array, b: Array) -> Any:
    """`np.where` branches on each element. On a long, irregular condition this is faster."""
    if condition.size < 2048 or a.dtype.kind != "f":
        return np.where(condition, a, b)
    bits = f"i{a.dtype.itemsize}"
    differences = (a.view(bits) ^ b.view(bits)) * condition
    differences ^= b.view(bits)
    return differences.view(a.dtype)


@callable_in_expressions
def cast(x: Array, dtype: Any) -> Array:
    return x.astype(dtype)


def _same(g: Term, *_: Term, **attrs: object) -> Term:
    return g


def _zero(g: Term, y: Term, *_: Term) -> Term:
    return y.filled(0)


def _power_by_base(g: Term, y: Term, x: Term, p: Term) -> Term:
    # x**0 is flat everywhere, but p * x**(p - 1) would be 0 * inf at x = 0.
    flat = p.apply(EQUAL, 0) & x.apply(EQUAL, 0)
    return g * p * flat.apply(WHERE, 1, x) ** (p - 1)


def _power_by_exponent(g: Term, y: Term, x: Term, p: Term) -> Term:
    # 0**p is flat for p > 0, but y * log(x) would be 0 * -inf.
    return g * y * x.apply(EQUAL, 0).apply(WHERE, 1, x).apply(LOG)


def _half_on_ties(g: Term, y: Term, a: Term, b: Term) -> Term:
    return a.apply(EQUAL, b).apply(WHERE, g * 0.5, g)


def _softplus_tail(x: Term) -> Term:
    """softplus(x) - max(x, 0), which cannot overflow."""
    return (-x.apply(ABS)).apply(EXP).apply(LOG1P)


# fmt: off
IDENTITY = Primitive("Identity", lambda x: x, [_same], takes="a")
STOP_GRADIENT = Primitive("StopGradient", lambda x: x, takes="a")
CAST: Primitive = Primitive("Cast", "cast({0}, {dtype})",
                            [lambda g, y, x, dtype: g.apply(CAST, dtype=x.dtype)], takes="a")

ADD = Primitive("add", "{0} + {1}", [_same, _same], takes="a")
SUBTRACT = Primitive("sub", "{0} - {1}", [_same, lambda g, y, a, b: -g], compares=True)
MULTIPLY = Primitive("mul", "{0} * {1}", [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a])
# -y / b, not -a / b**2, whose square can leave the range of floats.
DIVIDE = Primitive("truediv", "{0} / {1}",
                   [lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (y / b)], takes="f")
FLOOR_DIVIDE = Primitive("floordiv", "floor_divide({0}, {1})", [_zero, _zero])
MOD = Primitive("mod", "remainder({0}, {1})", [_same, lambda g, y, a, b: -g * (a // b)])
NEGATIVE = Primitive("Neg", "-{0}", [lambda g, y, x: -g])
POWER = Primitive("pow", "power({0}, {1})", [_power_by_base, _power_by_exponent])
SQUARE = Primitive("Square", lambda x: x * x, [lambda g, y, x: g * 2 * x])

SQRT = Primitive("Sqrt", "sqrt({0})", [lambda g, y, x: g * 0.5 / y], takes="f")
EXP = Primitive("Exp", "exp({0})", [lambda g, y, x: g * y], takes="f")
EXPM1 = Primitive("Expm1", "expm1({0})", [lambda g, y, x: g * x.apply(EXP)], takes="f")
LOG = Primitive("Log", "log({0})", [lambda g, y, x: g / x], takes="f")
LOG1P = Primitive("Log1p", "log1p({0})", [lambda g, y, x: g / (1 + x)], takes="f")
SIN = Primitive("Sin", "sin({0})", [lambda g, y, x: g * x.apply(COS)], takes="f")
COS: Primitive = Primitive("Cos", "cos({0})", [lambda g, y, x: -g * x.apply(SIN)], takes="f")
TAN = Primitive("Tan", "tan({0})", [lambda g, y, x: g * (1 + y * y)], takes="f")
ATAN = Primitive("Atan", "arctan({0})", [lambda g, y, x: g / (1 + x * x)], takes="f")
TANH = Primitive("Tanh", "tanh({0})", [lambda g, y, x: g * (1 - y * y)], takes="f")

# Differentiating these three formulas step by step would give NaN far out, or a kink at zero.
SIGMOID = Primitive("Sigmoid", lambda x: 1 / (1 + (-x).apply(EXP)),
                    [lambda g, y, x: g * (y * (1 - y))], takes="f")
SOFTPLUS = Primitive("Softplus", lambda x: x.apply(RELU) + _softplus_tail(x),
                     [lambda g, y, x: g * x.apply(SIGMOID)], takes="f")
LOGISTIC_LOSS = Primitive("logistic_loss", lambda x, z: x.apply(RELU) - x * z + _softplus_tail(x),
                          [lambda g, y, x, z: g * (x.apply(SIGMOID) - z),
                           lambda g, y, x, z: -g * x], takes="f", compares=True)
# a * b, but a weight of zero silences even an infinite b.
WEIGH = Primitive("weigh", lambda a, b: a.apply(EQUAL, 0).apply(WHERE, 0, a * b),
                  [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a], takes="f")

ABS = Primitive("Abs", "absolute({0})", [lambda g, y, x: g * x.apply(SIGN)])
SIGN: Primitive = Primitive("Sign", "sign({0})", [_zero])
ROUND = Primitive("Round", "rint({0})", [_zero], takes="f")
FLOOR = Primitive("Floor", "floor({0})", [_zero], takes="f")
CEIL = Primitive("Ceil", "ceil({0})", [_zero], takes="f")

WHERE: Primitive = Primitive("Select", "where({0}, {1}, {2})", [None, _same, _same], takes="ba",
                             taken=[None, lambda y, c, a, b: c, lambda y, c, a, b: ~c])
# ~(a < b) and not a >= b, so that a NaN counts as chosen, as it is in the value.
MAXIMUM = Primitive("Maximum", "maximum({0}, {1})", [_half_on_ties, _half_on_ties],
                    taken=[lambda y, a, b: ~(a < b), lambda y, a, b: ~(b < a)])
MINIMUM = Primitive("Minimum", "minimum({0}, {1})", [_half_on_ties, _half_on_ties],
                    taken=[lambda y, a, b: ~(b < a), lambda y, a, b: ~(a < b)])
RELU: Primitive = Primitive("Relu", lambda x: x.apply(MAXIMUM, 0), [_same],
                            taken=[lambda y, x: ~(x <= 0)])

EQUAL: Primitive = Primitive("Equal", "{0} == {1}", takes="a", gives=bool_)
NOT_EQUAL = Primitive("NotEqual", "{0} != {1}", takes="a", gives=bool_)
LESS = Primitive("Less", "{0} < {1}", gives=bool_)
LESS_EQUAL = Primitive("LessEqual", "{0} <= {1}", gives=bool_)
GREATER = Primitive("Greater", "{0} > {1}", gives=bool_)
GREATER_EQUAL = Primitive("GreaterEqual", "{0} >= {1}", gives=bool_)
IS_FINITE = Primitive("IsFinite", "isfinite({0})", gives=bool_)
AND = Primitive("LogicalAnd", "{0} & {1}", takes="b", gives=bool_)
OR = Primitive("LogicalOr", "{0} | {1}", takes="b", gives=bool_)
NOT = Primitive("LogicalNot", "~{0}", takes="b", gives=bool_)

# Its first input, once the second is known to be true everywhere. If not, `problem` is the error.
REQUIRE = Primitive("Require", "{0}", [_same], shape=lambda x, holds, problem: x, takes="ab",
                    requires="{1}")
# A variable's new value, once it is known not to have turned the old one into NaN or infinity.
STAY_FINITE = Primitive("StayFinite", "{0}", [_same], takes="f",
                        requires="isfinite({0}) | ~isfinite({1})")
# fmt: on
