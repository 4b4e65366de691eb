"""exp, log, tanh and their kin, in arithmetic that vectors can do.

Each takes a power of two out of its argument, and sums a Taylor series on what is left. All are
within 3 ulp, and agree with C at infinities, NaN, zeros and subnormals.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .ir import Expr, alike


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


def _fma(a: Any, b: Any, c: Any) -> Any:
    operands = alike(a, b, c)
    return Expr("fma", operands[0].dtype, *operands)


def _series(x: Any, coefficients: Sequence[float]) -> Any:
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = _fma(total, x, coefficient)
    return total


def _bits(x: Any) -> Any:
    return x.view(f"u{x.dtype.itemsize}")


def _reduced(x: Any, offset: int) -> tuple[Any, Any]:
    """For x = k ln 2 + r: expm1(r), and an integer whose low bits are k + offset."""
    f = _FORMATS[x.dtype.itemsize]
    # Adding this iterations to a whole number, and leaves that number in the low bits.
    rounder = 1.5 * 2**f.digits + offset
    shifted = _fma(x, 1 / math.log(2), rounder)
    k = shifted - rounder
    r = _fma(k, -f.ln2_low, _fma(k, -f.ln2_high, x))
    tail = _series(r, [1 / math.factorial(n) for n in range(2, f.exp_terms + 1)])
    return _fma(r * r, tail, r), _bits(shifted)


def exp(x: Any) -> Any:
    f = _FORMATS[x.dtype.itemsize]
    limit = (f.bias + f.digits + 2) * math.log(2)
    small, k = _reduced(np.minimum(np.maximum(x, -limit), limit), 2 * f.bias)
    # 2**k in two factors, since it may be out of range by itself where the result is not.
    first, second = (((half << f.digits).view(x.dtype)) for half in (k >> 1, k - (k >> 1)))
    return _fma(small, first, first) * second


def expm1(x: Any) -> Any:
    f = _FORMATS[x.dtype.itemsize]
    low, high = -(f.digits + 3) * math.log(2), (f.bias + 1.25) * math.log(2)
    small, k = _reduced(np.minimum(np.maximum(x, low), high), f.bias - 1)
    half = (k << f.digits).view(x.dtype)
    return np.where(np.abs(x) < 2.0 ** -(f.digits + 1), x, _fma(small, half, half - 0.5) * 2)


def tanh(x: Any) -> Any:
    f = _FORMATS[x.dtype.itemsize]
    size = np.minimum(np.abs(x), (f.digits + 5) * math.log(2) / 2)
    small, k = _reduced(size + size, f.bias)
    scale = (k << f.digits).view(x.dtype)
    grown = _fma(small, scale, scale - 1)
    sign = _bits(x) & 1 << 8 * x.dtype.itemsize - 1
    return (_bits(grown / (grown + 2)) | sign).view(x.dtype)


def _log(x: Any, scaled: Any, correction: Any) -> Any:
    """log(x), given a normal float `scaled` whose logarithm is less by `correction`."""
    f, whole = _FORMATS[x.dtype.itemsize], f"i{x.dtype.itemsize}"
    exponent = (scaled.view(whole) - int(x.dtype.type(math.sqrt(0.5)).view(whole))) >> f.digits
    rest = (scaled.view(whole) - (exponent << f.digits)).view(x.dtype) - 1
    # log(1 + rest) = 2 atanh(s) = rest - s (rest - 2 s^2 / 3 - 2 s^4 / 5 - ...)
    s = rest / (rest + 2)
    z, k = s * s, exponent.astype(np.int32).astype(x.dtype)
    tail = _fma(z, _series(z, [2 / (2 * n + 3) for n in range(f.log_terms)]), -rest)
    value = _fma(k, f.ln2_high, rest + _fma(s, tail, _fma(k, f.ln2_low, correction)))
    return np.where(x > 0, np.where(x < np.inf, value, x), np.where(x == 0, -np.inf, x * np.nan))


def log(x: Any) -> Any:
    digits, tiny = _FORMATS[x.dtype.itemsize].digits, x < float(np.finfo(x.dtype).tiny)
    correction = np.where(tiny, x.dtype.type(-digits * math.log(2)), 0)
    return _log(x, np.where(tiny, x * 2.0**digits, x), correction)


def log1p(x: Any) -> Any:
    rounded = x + 1
    return np.where(x == 0, x, _log(rounded, rounded, (x - (rounded - 1)) / rounded))


def sign(x: Any) -> Any:
    rest = np.where(x < 0, x.dtype.type(-1), x + 0) if x.dtype.kind != "u" else x
    return np.where(x > 0, 1, rest)


def maximum(a: Any, b: Any) -> Any:
    return _extreme(a, b, np.greater)


def minimum(a: Any, b: Any) -> Any:
    return _extreme(a, b, np.less)


def _extreme(a: Any, b: Any, beats: Any) -> Any:
    """A NaN on either side is the result. Against a constant that takes one instruction."""
    a, b = (b, a) if a.op == "constant" else (a, b)
    chosen = np.where(beats(b, a), b, a)
    ordered = b.dtype.kind != "f" or (b.op == "constant" and not np.isnan(b.data))
    return chosen if ordered else np.where(b != b, b, chosen)


def isfinite(x: Any) -> Any:
    zero = x - x
    return zero == zero


def square(x: Any) -> Any:
    return x * x


EXPANSIONS: dict[str, Callable[..., Expr]] = {
    each.__name__: each
    for each in (exp, expm1, tanh, log, log1p, sign, maximum, minimum, isfinite, square)
}
"""The ops that are written in others."""
COSTLY = {"exp": 18, "expm1": 22, "tanh": 22, "log": 30, "log1p": 32, "divide": 4, "sqrt": 5}
"""About how many simple instructions these take as long as."""
