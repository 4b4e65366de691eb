"""Intervals, known errors and derived values, which every model has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from minigraph.models import CurveFit, LinearRegression, PolynomialRegression

sm = pytest.importorskip("statsmodels.api")

X, NEW = np.linspace(1, 9, 15), np.array([0, 4.5, 12])
SIGMA = 0.1 + X / 20
Y = 2 + X - 0.1 * X**2 + np.random.default_rng(0).normal(0, SIGMA)
PARABOLAS = pytest.mark.parametrize(
    "model", [PolynomialRegression(2), CurveFit("a + b*x + c*x^2", [1, 1, 1])], ids=repr
)


def terms(x):
    return np.vander(x, 3, increasing=True)


@PARABOLAS
@pytest.mark.parametrize("weights", [np.ones(15), SIGMA**-2])
def test_intervals_agree_with_statsmodels(model, weights):
    theirs = sm.WLS(Y, terms(X), weights).fit().get_prediction(terms(NEW), weights=weights.mean())
    model.fit(X, Y, weights)
    assert_allclose(
        model.predict_interval(NEW, 0.9, "confidence"), theirs.conf_int(alpha=0.1), 1e-7
    )
    assert_allclose(model.predict_interval(NEW), theirs.conf_int(obs=True), 1e-7)
    assert model.outside_range(NEW).tolist() == [True, False, True]
    assert not model.outside_range(X).any()


@PARABOLAS
def test_known_errors_are_taken_as_they_are(model):
    theirs = sm.WLS(Y, terms(X), SIGMA**-2).fit(cov_type="fixed scale")
    ours = model.fit(X, Y, sigma=SIGMA).summary()
    assert_allclose([ours.stderrs, ours.p_values], [theirs.bse, theirs.pvalues], rtol=1e-6)
    assert_allclose(ours.intervals, theirs.conf_int(), rtol=1e-7)
    assert ours.chi2 == pytest.approx(theirs.ssr) and "chi^2" in str(ours)
    assert ours.aic == pytest.approx(theirs.ssr + np.log(2 * np.pi * SIGMA**2).sum() + 6)
    lower, upper = model.predict_interval([0], sigma=2)[0]
    assert (upper - lower) / 2 == pytest.approx(1.959964 * np.hypot(2, theirs.bse[0]))


@PARABOLAS
def test_a_derived_value_has_the_delta_methods_error(model):
    theirs = sm.OLS(Y, terms(X)).fit()
    _, b, c = theirs.params
    slopes = np.array([0, -1 / (2 * c), b / (2 * c**2)])
    expected = pytest.approx((-b / (2 * c), (slopes @ theirs.cov_params() @ slopes) ** 0.5))
    assert model.fit(X, Y).derived(lambda a, b, c: -b / (2 * c)) == expected
    assert model.derived("-`{1}` / (2 * `{2}`)".format(*model.summary().names)) == expected


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: LinearRegression().fit(X, Y, SIGMA, sigma=SIGMA), "not both"),
        (lambda: LinearRegression().fit(X, Y, sigma=X - 1), "sigma is 0 in row 0"),
        (lambda: LinearRegression(l2=1).fit(X, Y).predict_interval(X), "no l2"),
        (lambda: LinearRegression().fit([1, 2], [1, 3]).predict_interval(X), "more rows"),
        (lambda: LinearRegression().fit(X, Y).predict_interval(X, 95), "between 0 and 1"),
        (lambda: LinearRegression().fit(X, Y).predict_interval(X, kind="mean"), "'confidence'"),
        (lambda: LinearRegression().fit(X, Y).derived("slope"), "'intercept', 'x', not 'slope'"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
