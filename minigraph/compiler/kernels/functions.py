"""exp, log, sin and their kin, in arithmetic that vectors can do.

Each takes a power of two or a multiple of pi out of its argument, and sums a Taylor series on what
is left. All agree with C at infinities, NaN, zeros and subnormals.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import special
from .ir import Expr, fma, series


class _Format(NamedTuple):
    digits: int
    bias: int
    exp_terms: int
    log_terms: int
    ln2_high: float
    """ln 2 with its last bits cleared, so that an exponent times this is exact."""
    ln2_low: float


_FORMATS = {
    4: _Format(23, 127, 7, 4, 0.693145751953125, 1.4286068203094173e-06),
    8: _Format(52, 1023, 13, 10, 0.6931471803691238, 1.9082149292705877e-10),
}
# pi in three parts. The first two have 33 bits, so that a multiple of up to 2**20 is exact.
_PI = (3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21)


def _bits(x: Any) -> Any:
    return x.view(f"u{x.dtype.itemsize}")


def _reduced(x: Any, offset: int, low: Any = None) -> tuple[Any, Any]:
    """For x + low = k ln 2 + r: expm1(r), and an integer whose low bits are k + offset."""
    f = _FORMATS[x.dtype.itemsize]
    # Adding this rounds to a whole number, and leaves that number in the low bits.
    rounder = 1.5 * 2**f.digits + offset
    shifted = fma(x, 1 / math.log(2), rounder)
    k = shifted - rounder
    r = fma(k, -f.ln2_low, fma(k, -f.ln2_high, x))
    r = r if low is None else r + low
    tail = series(r, [1 / math.factorial(n) for n in range(2, f.exp_terms + 1)])
    return fma(r * r, tail, r), _bits(shifted)


def exp(x: Any, low: Any = None) -> Any:
    f = _FORMATS[x.dtype.itemsize]
    limit = (f.bias + f.digits + 2) * math.log(2)
    small, k = _reduced(np.minimum(np.maximum(x, -limit), limit), 2 * f.bias, low)
    # 2**k in two factors, since it may be out of range by itself where the result is not.
    first, second = (((half << f.digits).view(x.dtype)) for half in (k >> 1, k - (k >> 1)))
    return fma(small, first, first) * second


def expm1(x: Any) -> Any:
    f = _FORMATS[x.dtype.itemsize]
    low, high = -(f.digits + 3) * math.log(2), (f.bias + 1.25) * math.log(2)
    small, k = _reduced(np.minimum(np.maximum(x, low), high), f.bias - 1)
    half = (k << f.digits).view(x.dtype)
    return np.where(np.abs(x) < 2.0 ** -(f.digits + 1), x, fma(small, half, half - 0.5) * 2)


def tanh(x: Any) -> Any:
    f = _FORMATS[x.dtype.itemsize]
    size = np.minimum(np.abs(x), (f.digits + 5) * math.log(2) / 2)
    small, k = _reduced(size + size, f.bias)
    scale = (k << f.digits).view(x.dtype)
    grown = fma(small, scale, scale - 1)
    sign = _bits(x) & 1 << 8 * x.dtype.itemsize - 1
    return (_bits(grown / (grown + 2)) | sign).view(x.dtype)


def _split(x: Any) -> tuple[Any, Any]:
    """For a normal float, k and the least `rest` such that it is 2**k (1 + rest)."""
    digits, whole = _FORMATS[x.dtype.itemsize].digits, f"i{x.dtype.itemsize}"
    exponent = (x.view(whole) - int(x.dtype.type(math.sqrt(0.5)).view(whole))) >> digits
    rest = (x.view(whole) - (exponent << digits)).view(x.dtype) - 1
    return exponent.astype(np.int32).astype(x.dtype), rest


def _log(x: Any, scaled: Any, correction: Any) -> Any:
    """log(x), given a normal float `scaled` whose logarithm is less by `correction`."""
    f, (k, rest) = _FORMATS[x.dtype.itemsize], _split(scaled)
    # log(1 + rest) = 2 atanh(s) = rest - s (rest - 2 s^2 / 3 - 2 s^4 / 5 - ...)
    s = rest / (rest + 2)
    z = s * s
    tail = fma(z, series(z, [2 / (2 * n + 3) for n in range(f.log_terms)]), -rest)
    value = fma(k, f.ln2_high, rest + fma(s, tail, fma(k, f.ln2_low, correction)))
    return np.where(x > 0, np.where(x < np.inf, value, x), np.where(x == 0, -np.inf, x * np.nan))


def log(x: Any) -> Any:
    digits, tiny = _FORMATS[x.dtype.itemsize].digits, x < float(np.finfo(x.dtype).tiny)
    correction = np.where(tiny, x.dtype.type(-digits * math.log(2)), 0)
    return _log(x, np.where(tiny, x * 2.0**digits, x), correction)


def log1p(x: Any) -> Any:
    rounded = x + 1
    return np.where(x == 0, x, _log(rounded, rounded, (x - (rounded - 1)) / rounded))


def _head(x: Any) -> Any:
    """The first half of the digits. The product of two such numbers is exact."""
    cut = _FORMATS[x.dtype.itemsize].digits // 2 + 1
    return (_bits(x) >> cut << cut).view(x.dtype)


def power(x: Any, y: Any) -> Any:
    """exp(y log |x|). The exponent is kept as two floats, since exp magnifies its error."""
    f, size = _FORMATS[x.dtype.itemsize], np.abs(x)
    tiny = size < float(np.finfo(x.dtype).tiny)
    k, rest = _split(np.where(tiny, size * 2.0**f.digits, size))
    k, inverse = np.where(tiny, k - f.digits, k), 1 / (rest + 2)
    s = _head(rest * inverse)
    s_low = ((rest - (s + s)) - s * _head(rest) - s * (rest - _head(rest))) * inverse
    z = (s + s_low) * (s + s_low)
    tail = (s + s_low) * z * series(z, [2 / (2 * n + 3) for n in range(f.log_terms + 1)])
    small = fma(k, f.ln2_low, s_low + s_low + tail)
    high = _head(k * f.ln2_high + (s + s) + small)
    low = (k * f.ln2_high - high) + (s + s) + small
    first, second = _head(y) * high, fma(y - _head(y), high, y * low)
    plain = (size > 0) & (size < np.inf)
    rough = y * np.where(plain, high, np.where(size == 0, -np.inf, size))
    ordinary, total = plain & (np.abs(rough) < 1000), first + second
    value = exp(np.where(ordinary, total, rough), np.where(ordinary, first - total + second, 0))
    value = np.where((y == 0) | (size == 1), 1, value)
    whole, negative = np.rint(y) == y, x.view(f"i{x.dtype.itemsize}") < 0
    value = np.where(negative & whole & (np.rint(y * 0.5) != y * 0.5), -value, value)
    return np.where(negative & plain & ~whole, np.nan, value)


def _sine(x: Any, quarters: int) -> Any:
    """sin(x + quarters * pi / 2). For x = k pi / 2 + r that is the sine or the cosine of r."""
    wide, rounder = x.astype(np.float64), 1.5 * 2**52 + quarters
    shifted = fma(wide, 2 / math.pi, rounder)
    single = x.dtype.itemsize == 4
    for part in (_PI[0], sum(_PI[1:])) if single else _PI:
        wide = fma(shifted - rounder, -part / 2, wide)
    r, k = wide.astype(x.dtype), _bits(shifted).astype(_bits(x).dtype)
    terms, z = range(1, 5 if single else 9), r * r
    sines, cosines = ([(-1) ** n / math.factorial(2 * n + odd) for n in terms] for odd in (1, 0))
    value = np.where(k & 1 == 0, fma(r * z, series(z, sines), r), fma(z, series(z, cosines), 1))
    return (_bits(value) ^ (k & 2) << 8 * x.dtype.itemsize - 2).view(x.dtype)


def sin(x: Any) -> Any:
    return np.where(x == 0, x, _sine(x, 0))


def cos(x: Any) -> Any:
    return _sine(x, 1)


def sign(x: Any) -> Any:
    rest = np.where(x < 0, x.dtype.type(-1), x + 0) if x.dtype.kind != "u" else x
    return np.where(x > 0, 1, rest)


def _extreme(beats: Any, a: Any, b: Any) -> Any:
    """A NaN on either side is the result. Against a constant that takes one instruction."""
    a, b = (b, a) if a.op == "constant" else (a, b)
    chosen = np.where(beats(b, a), b, a)
    ordered = b.dtype.kind != "f" or (b.op == "constant" and not np.isnan(b.data))
    return chosen if ordered else np.where(b != b, b, chosen)


def isfinite(x: Any) -> Any:
    zero = x - x
    return zero == zero


_OWN = (exp, expm1, tanh, log, log1p, power, sin, cos, sign, isfinite)
EXPANSIONS: dict[str, Callable[..., Expr]] = {
    **{each.__name__: each for each in (*_OWN, special.erf, special.lgamma, special.digamma)},
    "maximum": partial(_extreme, np.greater),
    "minimum": partial(_extreme, np.less),
}
"""The ops that are written in others."""
OUT_OF_RANGE: dict[str, Callable[[Any], Expr]] = {
    **dict.fromkeys(("sin", "cos"), lambda x: np.abs(x) > 2**20),
    **dict.fromkeys(("lgamma", "digamma"), lambda x: x < 0),
}
"""The rare arguments for which a kernel leaves the step to NumPy code."""
COSTLY = {"exp": 18, "expm1": 22, "tanh": 22, "log": 30, "log1p": 32, "divide": 4, "sqrt": 5}
COSTLY |= {"sin": 32, "cos": 32, "power": 90, "erf": 60, "lgamma": 100, "digamma": 100}
"""About how many simple instructions these take as long as."""
