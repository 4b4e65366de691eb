"""The error and gamma functions, which NumPy lacks. They work in float64, and round at the end."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..core import Array

# The Bernoulli numbers B2, B4, ... of the Euler-Maclaurin formula.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
# The positive zero of the digamma function, as a float and what that float leaves over.
ROOT, ROOT_REST = 1.4616321449683622, 9.549995429965697e-17
# From here on log(gamma(x)) is beyond float64, which `math.lgamma` answers with an exception.
_LGAMMA_OVERFLOWS = 2.5599833278516383e305
# Enough for a series to reach float64's last digit wherever one is used below.
_TERMS = 36
# A block's Python floats and temporary arrays stay in the cache.
_BLOCK = 2048


def _by_blocks(function: Callable[[Array], Array], x: Any) -> Array:
    x = np.asarray(x)
    flat, result = x.ravel(), np.empty(x.size, x.dtype)
    for at in range(0, x.size, _BLOCK):
        result[at : at + _BLOCK] = function(flat[at : at + _BLOCK].astype(np.float64))
    return result.reshape(x.shape)


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.tolist()), np.float64, len(x))


def erf(x: Any) -> Array:
    return _by_blocks(lambda block: _each(math.erf, block), x)


def erfc(x: Any) -> Array:
    return _by_blocks(lambda block: _each(math.erfc, block), x)


def lgamma(x: Any) -> Array:
    return _by_blocks(_lgamma, x)


def polygamma(x: Any, order: int) -> Array:
    """Derivative number `order + 1` of `lgamma`. It is NaN at the poles, 0, -1, -2 and so on."""
    return _by_blocks(lambda block: _polygamma(block, order), x)


def _is_pole(x: Array) -> Any:
    return (x <= 0) & (x == np.floor(x))


def _lgamma(x: Array) -> Array:
    infinite = _is_pole(x) | (x > _LGAMMA_OVERFLOWS)
    result = _each(math.lgamma, np.where(infinite, np.inf, x))
    # Around the zeros at 1 and 2 that has few right digits. Gamma(x + 1) = x gamma(x) joins them.
    near = (x > 0.5) & (x < 2.75)
    if near.any():
        low = x[near] < 1.5
        step = x[near] - np.where(low, 1, 2)
        result[near] = step * np.polyval(taylor(2.0, 0), step) - low * np.log1p(step)
    return result


@cache
def taylor(centre: float, order: int) -> Array:
    """The series of f(centre + step) / step, where f is 0 there and its slope is that polygamma."""
    slopes = [_of_positive(np.array([centre]), order + k).item() for k in range(_TERMS)]
    if (centre, order) == (2, 0):  # The sum that gives this one cancels, and loses a digit.
        slopes[0] = 1 - np.euler_gamma
    return np.array([x / math.factorial(k) for k, x in enumerate(slopes, 1)][::-1])


def _polygamma(x: Array, order: int) -> Array:
    negative = x <= 0
    result = _of_positive(np.where(negative, 1 - x, x), order)
    if negative.any():
        reflected = (-1) ** order * result[negative] - _cotangent(x[negative], order)
        result[negative] = np.where(_is_pole(x[negative]), np.nan, reflected)
    if order == 0 and (near := abs(x - ROOT) < 0.5).any():
        step = x[near] - ROOT - ROOT_REST
        result[near] = step * np.polyval(taylor(ROOT, 1), step)
    return result


def _of_positive(x: Array, order: int) -> Array:
    """The sum of order! / (x + k) ** (order + 1): its first terms, and Euler-Maclaurin's rest."""
    terms = 10 + 2 * order
    first = (np.reciprocal(np.arange(terms)[::-1, None] + x) ** (order + 1)).sum(0)
    r = np.reciprocal(x + terms)
    last = r ** (order + 1)
    weights = [
        b * math.perm(2 * k + order - 1, order) / (2 * k) for k, b in enumerate(BERNOULLI, 1)
    ]
    rest = last * r * np.polyval(weights[::-1], r * r)
    integral = float(math.factorial(order - 1)) * r**order if order else np.log(r)
    whole: Array = float(math.factorial(order)) * (first + last / 2) + rest + integral
    return whole if order % 2 else -whole


def _cotangent(x: Array, order: int) -> Array:
    """Derivative number `order` of pi cot(pi x), which is a polynomial in the cotangent."""
    coefficients = np.array([math.pi, 0])
    for _ in range(order):
        coefficients = np.convolve(np.polyder(coefficients), [-math.pi, 0, -math.pi])
    part = x - np.rint(x)
    cotangent = np.sin(math.pi * (0.5 - abs(part))) / np.sin(math.pi * part)
    return np.polyval(coefficients, cotangent)
