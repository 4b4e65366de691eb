"""erf, lgamma and digamma, in arithmetic that vectors can do. float32 has shorter series.
The last two are for arguments that are not negative."""

import math
from functools import cache
from typing import Any

import numpy as np

from ...primitives import gamma
from .ir import series

# From here on Stirling's series reaches float64's last digit, and from half of it float32's. Below
# that, x is brought near a zero of the function by gamma(x + 1) = x gamma(x).
_STIRLING = 8


def _terms(x: Any, for_float64: int) -> int:
    return for_float64 if x.dtype.itemsize == 8 else (for_float64 + 1) // 2


@cache
def _scaled_erfc(terms: int) -> list[float]:
    """erfc(x) exp(x^2) from x = 1 to 6, as a polynomial in 8 / (x + 2) - 11 / 6."""
    from numpy.polynomial import Chebyshev, Polynomial

    def exact(t: float) -> float:
        x = 8 / (t + 11 / 6) - 2
        return math.erfc(x) * math.exp(x * x)

    points = np.cos(np.linspace(0, math.pi, 400)) * 5 / 6
    fit = Chebyshev.fit(points, list(map(exact, points)), terms)
    return list(fit.convert(kind=Polynomial).coef)


def erf(x: Any) -> Any:
    terms = _terms(x, 18)
    size = np.minimum(np.abs(x), 6)
    taylor = [
        2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1)
        for n in range(terms + 1)
    ]
    far = 1 - np.exp(-size * size) * series(8 / (size + 2) - 11 / 6, _scaled_erfc(terms))
    return np.where(size < 1, x * series(x * x, taylor), np.where(x < 0, -far, far))


def _steps_down(x: Any, count: Any) -> tuple[Any, Any]:
    """(x - 1) (x - 2) ... (x - count), and its slope."""
    product, slope = np.where(count >= 1, x - 1, 1), (count >= 1).astype(x.dtype)
    for k in range(2, _terms(x, _STIRLING)):
        slope = np.where(count >= k, slope * (x - k) + product, slope)
        product = np.where(count >= k, product * (x - k), product)
    return product, slope


def lgamma(x: Any) -> Any:
    whole, far = np.rint(x), x >= _terms(x, _STIRLING)
    steps = np.where(whole < 2, np.where(whole < 1, x * (x + 1), x), _steps_down(x, whole - 2)[0])
    log, step = np.log(np.where(far, x, steps)), x - whole
    near = step * series(step, gamma.taylor(2.0, 0)[::-1][: _terms(x, 27)])
    weights = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(gamma.BERNOULLI[: _terms(x, 8)], 1)]
    r = 1 / x
    stirling = (x - 0.5) * (log - 1) + (
        r * series(r * r, weights) + (math.log(2 * math.pi) - 1) / 2
    )
    return np.where(far, stirling, near + np.where(whole < 2, -log, log))


def digamma(x: Any) -> Any:
    count, far = np.rint(x - gamma.ROOT), x >= _terms(x, _STIRLING)
    product, slope = _steps_down(x, count)
    by_x = far | (count < 0)
    r = np.where(by_x, 1, slope) / np.where(by_x, x, product)
    root = float(x.dtype.type(gamma.ROOT))
    step = np.where(count < 0, x - (root - 1), x - count - root) - (
        gamma.ROOT - root + gamma.ROOT_REST
    )
    near = step * series(step, gamma.taylor(gamma.ROOT, 1)[::-1][: _terms(x, 36)])
    weights = [b / (2 * k) for k, b in enumerate(gamma.BERNOULLI[: _terms(x, 8)], 1)]
    stirling = np.log(x) - r * (0.5 + r * series(r * r, weights))
    value = np.where(far, stirling, near + np.where(count < 0, -r, r))
    return np.where(x == 0, np.nan, value)
