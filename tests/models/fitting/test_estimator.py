"""Intervals, known errors and derived values, which every model has."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from minigraph.models import CurveFit, FitWarning, LinearRegression, PolynomialRegression, load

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
    assert_allclose(
        model.predict_interval(NEW, sample_weight=weights.mean()), theirs.conf_int(obs=True), 1e-7
    )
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


TABLE = {"x": X, "y": Y, "sd": SIGMA}


@pytest.mark.parametrize("model", [LinearRegression(features=["x"]), CurveFit("a + b*x")], ids=repr)
@pytest.mark.parametrize("spec", ["1/x^2", "1/y^2"])
def test_an_expression_for_weights_gives_each_new_row_its_own_width(model, spec, tmp_path):
    new, fitted = np.array([2.0, 5, 8]), sm.WLS(Y, terms(X)[:, :2], TABLE[spec[2]] ** -2).fit()
    sizes = new if "x" in spec else fitted.predict(terms(new)[:, :2])
    theirs = fitted.get_prediction(terms(new)[:, :2], weights=sizes**-2.0).conf_int(obs=True)
    model.fit(TABLE, "y", spec).save(tmp_path / "model")
    for each in (model, load(tmp_path / "model")):
        assert_allclose(each.predict_interval({"x": new}), theirs, 1e-7)


@pytest.mark.filterwarnings("ignore:chi.2 is")
@pytest.mark.parametrize("model", [LinearRegression(features=["x"]), CurveFit("a + b*x")], ids=repr)
def test_an_error_that_the_model_cannot_know_is_asked_for(model):
    for weighting, message in [
        ({"sigma": "sd"}, "X lacks their column 'sd'"),
        ({"sigma": SIGMA}, "came as values"),
        ({"sample_weight": X}, "came as values"),
    ]:
        model.fit(TABLE, Y, **weighting)
        with pytest.raises(ValueError, match=f"{message}.*give the new rows' own sigma"):
            model.predict_interval({"x": NEW})
        assert np.isfinite(model.predict_interval({"x": NEW}, kind="confidence")).all()
    given = model.fit(TABLE, Y, sigma="sd").predict_interval({"x": [1, 2], "sd": [50, np.nan]})
    assert_allclose(np.diff(given)[:, 0], [2 * 1.96 * 50, np.nan], 1e-3)
    equal = model.fit(TABLE, Y, sigma=np.full(15, 0.4)).predict_interval({"x": NEW})
    assert_allclose(equal, model.predict_interval({"x": NEW}, sigma=0.4))


@PARABOLAS
@pytest.mark.parametrize(
    "tail, warns", [(1e-4, True), (1e-2, False), (0.99, False), (1 - 1e-5, True)]
)
def test_an_absurd_chi2_gives_a_warning(model, tail, warns):
    chi2 = pytest.importorskip("scipy.stats").chi2.isf(tail, 12)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FitWarning)
        model.fit(X, Y, sigma=(sm.OLS(Y, terms(X)).fit().ssr / chi2) ** 0.5)
    assert ["chi^2 is" in str(x.message) for x in caught] == ([True] if warns else [])


@pytest.mark.parametrize(
    "model", [LinearRegression(), CurveFit("intercept + a*celsius + b*kelvin")], ids=repr
)
def test_only_what_the_data_determine_has_an_interval(model, tmp_path):
    theirs = sm.OLS(Y, terms(X)[:, :2]).fit()
    with pytest.warns(FitWarning, match="do not determine"):
        model.fit({"celsius": X, "kelvin": X + 273.15}, Y).save(tmp_path / "model")
    new = np.array([5, 12, 5])
    expected = theirs.get_prediction(terms(new)[:, :2]).conf_int() * [[1], [1], [np.nan]]
    for each in (model, load(tmp_path / "model")):
        rows = {"celsius": new, "kelvin": new + [273.15, 273.15, 273]}
        assert_allclose(each.predict_interval(rows, kind="confidence"), expected, 1e-6)
        assert each.derived(lambda _, a, b: a + b) == pytest.approx(
            (theirs.params[1], theirs.bse[1])
        )
        assert np.isnan(each.derived(lambda _, a, b: a - b).stderr)
        assert np.isnan(each.summary().intervals).all()
