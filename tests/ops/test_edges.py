"""Every function of one number and its first two derivatives, at the edges of each float type."""

from functools import cache, reduce

import numpy as np
import pytest

import minigraph as mg

mp = pytest.importorskip("mpmath").mp.clone()
mp.dps = 40


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def bell(x):
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


def near(x):
    """mpmath's error functions overflow far out, where they are flat."""
    return max(-99, min(x, 99))


# fmt: off
EXACT = {
    "exp": (mp.exp, mp.exp, mp.exp),
    "expm1": (mp.expm1, mp.exp, mp.exp),
    "log": (mp.log, lambda x: 1 / x, lambda x: -1 / x**2),
    "log1p": (mp.log1p, lambda x: 1 / (1 + x), lambda x: -1 / (1 + x) ** 2),
    "log2": (lambda x: mp.log(x, 2), lambda x: 1 / x / mp.ln2, lambda x: -1 / x**2 / mp.ln2),
    "log10": (mp.log10, lambda x: 1 / x / mp.ln10, lambda x: -1 / x**2 / mp.ln10),
    "sqrt": (mp.sqrt, lambda x: x**-0.5 / 2, lambda x: -(x**-1.5) / 4),
    "rsqrt": (lambda x: x**-0.5, lambda x: -(x**-1.5) / 2, lambda x: 0.75 * x**-2.5),
    "reciprocal": (lambda x: 1 / x, lambda x: -1 / x**2, lambda x: 2 / x**3),
    "square": (lambda x: x * x, lambda x: 2 * x, lambda x: 2),
    "tanh": (mp.tanh, lambda x: mp.sech(x) ** 2, lambda x: -2 * mp.tanh(x) * mp.sech(x) ** 2),
    "sigmoid": (logistic, lambda x: logistic(x) * logistic(-x),
                lambda x: -logistic(x) * logistic(-x) * mp.tanh(x / 2)),
    "nn.softplus": (lambda x: mp.log1p(mp.exp(x)), logistic, lambda x: logistic(x) * logistic(-x)),
    "log_sigmoid": (lambda x: -mp.log1p(mp.exp(-x)), lambda x: logistic(-x),
                    lambda x: -logistic(x) * logistic(-x)),
    "nn.softsign": (lambda x: x / (1 + abs(x)), lambda x: (1 + abs(x)) ** -2,
                    lambda x: -2 * mp.sign(x) * (1 + abs(x)) ** -3),
    "nn.elu": (lambda x: x if x > 0 else mp.expm1(x), lambda x: mp.exp(min(x, 0)),
               lambda x: 0 if x > 0 else mp.exp(x)),
    "atan": (mp.atan, lambda x: 1 / (1 + x * x), lambda x: -2 * x / (1 + x * x) ** 2),
    "asin": (mp.asin, lambda x: (1 - x * x) ** -0.5, lambda x: x * (1 - x * x) ** -1.5),
    "acos": (mp.acos, lambda x: -((1 - x * x) ** -0.5), lambda x: -x * (1 - x * x) ** -1.5),
    "sinh": (mp.sinh, mp.cosh, mp.sinh),
    "cosh": (mp.cosh, mp.sinh, mp.cosh),
    "asinh": (mp.asinh, lambda x: (1 + x * x) ** -0.5, lambda x: -x * (1 + x * x) ** -1.5),
    "acosh": (mp.acosh, lambda x: (x * x - 1) ** -0.5, lambda x: -x * (x * x - 1) ** -1.5),
    "atanh": (mp.atanh, lambda x: 1 / (1 - x * x), lambda x: 2 * x / (1 - x * x) ** 2),
    "erf": (lambda x: mp.erf(near(x)), bell, lambda x: -2 * x * bell(x)),
    "erfc": (lambda x: mp.erfc(near(x)), lambda x: -bell(x), lambda x: 2 * x * bell(x)),
    "lgamma": (mp.loggamma, lambda x: mp.psi(0, x), lambda x: mp.psi(1, x)),
    "digamma": (lambda x: mp.psi(0, x), lambda x: mp.psi(1, x), lambda x: mp.psi(2, x)),
}
# fmt: on
POSITIVE = ("log", "log2", "log10", "sqrt", "rsqrt", "lgamma", "digamma")
# Where the slopes are infinite. These points have a test of their own.
POLES = dict.fromkeys(("asin", "acos", "atanh", "acosh"), (-1, 1)) | {"log1p": (-1,)}
POLES |= dict.fromkeys((*POSITIVE, "reciprocal"), (0,))


def two_orders(name, x):
    results = [reduce(getattr, name.split("."), mg)(x)]
    for _ in range(2):
        results += mg.gradients(results[-1], x, unconnected_gradients="zero")
    return results


@cache
def exact_values(name, dtype):
    """The points at which the function is real, and its three values at each."""
    least, most = float(np.finfo(dtype).tiny), float(np.finfo(dtype).max)
    sizes = [least, least**0.6, 0.01, 0.5, 1, 5, 20, 300, most**0.6, most, np.inf]
    found = {}
    negatives = [] if name in POSITIVE else [-size for size in sizes]
    for point in np.array([0, *sizes, *negatives], dtype):
        far = np.isinf(point)
        x = mp.sign(float(point)) * mp.mpf(10) ** 1000 if far else mp.mpf(float(point))
        if point not in POLES.get(name, ()) and mp.im(EXACT[name][0](x)) == 0:
            values = np.array([float(f(x)) for f in EXACT[name]])
            # A logarithm gets no further than this by 1e1000, on its way to infinity.
            found[point] = np.where(far & (abs(values) > 500), np.copysign(np.inf, values), values)
    with np.errstate(over="ignore"):
        return np.array([*found]), np.array([*found.values()]).T.astype(dtype)


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_against_mpmath(name, dtype, path):
    points, expected = exact_values(name, dtype)
    x, precision = mg.placeholder(dtype, [None]), np.finfo(dtype)
    found = mg.Session(**path).run(two_orders(name, x), {x: points})
    # These two take their slopes from their values, which have rounded to 1 far out.
    floor = precision.eps if name in ("tanh", "sigmoid") else precision.tiny
    np.testing.assert_allclose(np.float64(found), expected, 16 * precision.eps, 2 * floor)


@pytest.mark.parametrize(
    ("name", "point", "signs"),
    [
        ("log", 0, [1, -1]),
        ("log1p", -1, [1, -1]),
        ("sqrt", 0, [1, -1]),
        ("rsqrt", 0, [-1, 1]),
        ("reciprocal", 0, [-1, 1]),
        ("asin", 1, [1, 1]),
        ("acos", -1, [-1, 1]),
        ("acosh", 1, [1, -1]),
        ("atanh", -1, [1, -1]),
    ],
)
def test_slopes_at_the_end_of_a_domain(name, point, signs, path):
    x = mg.placeholder(mg.float64, [])
    found = mg.Session(**path).run(two_orders(name, x)[1:], {x: point})
    assert found == [sign * np.inf for sign in signs]
