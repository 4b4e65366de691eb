"""The error and gamma functions, against mpmath."""

import numpy as np
import pytest

import minigraph as mg

mpmath = pytest.importorskip("mpmath")

_random = np.random.default_rng(0)
CLOSE = 10.0 ** -np.arange(1, 16)
POSITIVE = np.concatenate(
    [
        _random.uniform(0, 12, 150),
        10 ** _random.uniform(-30, 30, 40),
        *(zero + side * CLOSE for zero in (1, 2, 1.4616321449683622) for side in (1, -1)),
    ]
)
NEGATIVE = np.concatenate([-_random.uniform(0, 30, 60), -3 + CLOSE, -CLOSE, [-0.5, -1e9 - 0.5]])


def exact(function, xs):
    with mpmath.workdps(50):
        return np.array([float(mpmath.re(function(mpmath.mpf(float(x))))) for x in xs])


def derivative_of_lgamma(xs, order):
    x = mg.placeholder(xs.dtype, [None])
    y = mg.lgamma(x)
    for _ in range(order):
        (y,) = mg.gradients(y, x)
    return mg.Session(compile=False).run(y, {x: xs})


@pytest.mark.parametrize("order", range(5))
def test_lgamma_and_its_derivatives_have_all_their_digits(order):
    function = (lambda x: mpmath.psi(order - 1, x)) if order else mpmath.loggamma
    np.testing.assert_allclose(
        derivative_of_lgamma(POSITIVE, order), exact(function, POSITIVE), rtol=4e-15
    )
    # Between the poles the functions cross zero, where only the absolute error can be small.
    xs = NEGATIVE[:-1] if order > 1 else NEGATIVE
    np.testing.assert_allclose(
        derivative_of_lgamma(xs, order), exact(function, xs), rtol=4e-15, atol=4e-15
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-15), ("f4", 1e-7), ("f2", 1e-3)])
def test_error_functions(path, dtype, tolerance):
    xs = np.array([-3, -1e-3, 0, 0.5, 2, 9 if dtype != "f2" else 2.5], dtype)
    x = mg.placeholder(dtype)
    found = mg.Session(**path).run([mg.erf(x), mg.erfc(x)], {x: xs})
    for got, function in zip(found, (mpmath.erf, mpmath.erfc)):
        assert got.dtype == dtype
        np.testing.assert_allclose(got, exact(function, xs), rtol=tolerance)


def test_poles_and_infinities(path):
    x, inf, nan = mg.placeholder(mg.float64), np.inf, np.nan
    feed = {x: [0, -2, inf, -inf, nan, 1e308, 1, 2]}
    lgamma, digamma, erf = mg.Session(**path).run([mg.lgamma(x), mg.digamma(x), mg.erf(x)], feed)
    np.testing.assert_array_equal(lgamma, [inf, inf, inf, inf, nan, inf, 0, 0])
    np.testing.assert_allclose(digamma[:6], [nan, nan, inf, nan, nan, np.log(1e308)])
    np.testing.assert_array_equal(erf[2:6], [1, -1, nan, 1])


def test_gradients_where_a_plain_formula_would_overflow_or_divide_by_zero(path):
    x = mg.placeholder(mg.float64, [None])
    for y, at, expected in [
        (mg.atan2(x, 1e200), [1e200], [5e-201]),
        (mg.asinh(x), [1e200], [1e-200]),
        (mg.log_sigmoid(x), [-1000, 1000], [1, 0]),
        (mg.cumprod(x), [2, 0, 3], [1, 8, 0]),
    ]:
        np.testing.assert_allclose(mg.Session(**path).run(mg.gradients(y, x)[0], {x: at}), expected)
