import doctest
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigraph as mg
from minigraph.models import CurveFit, FitWarning
from minigraph.models.fitting import curve_fit

optimize = pytest.importorskip("scipy.optimize")

T = np.linspace(0, 5, 40)


def decay(t, height, rate):
    return height * mg.exp(-rate * t)


def test_docstring_example():
    result = doctest.testmod(curve_fit)
    assert result.attempted and not result.failed


def test_error_bars_agree_with_scipy():
    sigma = 0.05 + T / 50
    y = 3 * np.exp(-0.7 * T) + np.random.default_rng(0).normal(0, sigma)
    params, covariance = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), T, y, sigma=sigma)
    model = pickle.loads(pickle.dumps(CurveFit(decay, [1, 1]).fit(T, y, 1 / sigma**2)))
    assert_allclose(model.params_, params, rtol=1e-6)
    assert_allclose(model.covariance_, covariance, rtol=1e-4)
    assert_allclose(model.predict([0]), params[0], rtol=1e-6)
    assert model.summary().names == ["height", "rate"]
    assert not mg.get_default_graph().nodes


@pytest.mark.parametrize(
    "height, rate", [(3e-12, 0.7), (3e12, 0.7), (3, 7e8), (3e-9, 7e-9), (3e25, 1)]
)
def test_units_do_not_matter(height, rate):
    model = CurveFit(decay, [height / 3, rate * 2]).fit(T / rate, height * np.exp(-T))
    assert_allclose(model.params_, [height, rate], rtol=1e-10)


@pytest.mark.parametrize(
    "height, guess", [(3e-12, 1), (3e20, 1), (3, 1e-12), (3e6, 0), (3e-20, 0), (0, 1)]
)
@pytest.mark.filterwarnings("ignore:The data do not determine")
def test_a_guess_of_the_wrong_size(height, guess):
    model = CurveFit(decay, [guess, 0.5]).fit(T, height * np.exp(-T))
    assert model.params_[0] == pytest.approx(height, rel=1e-9, abs=0 if height else 1e-9)


def test_a_small_signal_on_a_large_offset():
    model = CurveFit(lambda t, c, a, k: c + decay(t, a, k), [1e9, 1, 2])
    assert_allclose(model.fit(T, 1e9 + 3 * np.exp(-T)).params_, [1e9, 3, 1], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The data do not determine")
def test_a_guess_that_is_already_exact():
    assert CurveFit(lambda x, a, b: a * x + b, [2, 0]).fit(T, 2 * T).params_.tolist() == [2, 0]
    assert CurveFit(decay, [0, 1]).fit(T, 0 * T).params_[0] == 0


def test_a_dose_of_zero_under_a_fractional_power():
    model = CurveFit(lambda x, k, n: 1 / (1 + (x / k) ** n), [1, 0.5])
    assert_allclose(model.fit(T, 1 / (1 + (T / 2) ** 0.8)).params_, [2, 0.8], rtol=1e-9)


def test_bounds_and_a_constant_formula():
    assert CurveFit(lambda x, c: c, 0).fit(T, T).params_ == pytest.approx([2.5])
    with pytest.warns(FitWarning, match="'c' on a bound"):
        assert CurveFit(lambda x, c: c, 0, bounds=(-1, 1)).fit(T, T).params_ == pytest.approx([1])


def test_trouble_is_named():
    with pytest.warns(FitWarning, match="do not determine 'a', 'b' at"):
        model = CurveFit(lambda x, a, b, c: a * b * x + c, [1, 2, 3]).fit(T, T + np.sin(T))
    assert np.isnan(model.params_stderr_).tolist() == [True, True, False]
    with pytest.warns(FitWarning, match="stopped short"):
        assert not CurveFit(decay, [1, 3], max_evaluations=2).fit(T, np.exp(-T)).converged_


@pytest.mark.parametrize(
    "model, message",
    [
        (CurveFit(decay, [1]), "p0 has 1 value"),
        (CurveFit(decay, [1, np.nan]), "p0 has NaN"),
        (CurveFit(decay, [1, 1], bounds=(2, 3)), "bounds"),
        (CurveFit(decay, [1, 1], bounds=[(0, 9)] * 3), "one pair"),
        (CurveFit(lambda x, a: mg.log(a * x), [1]), "row 0"),
        (CurveFit(lambda x, a: a * x[:, None], [1]), "one value a row"),
        (CurveFit(lambda x, a: np.exp(a * x), [1]), "mg.exp"),
        (CurveFit(lambda x, *p: sum(p), np.ones(41)), "41 parameters"),
    ],
)
def test_mistakes_are_explained(model, message):
    with pytest.raises(mg.MinigraphError, match=message):
        model.fit(T, T)
