"""Among fits that are equally good the plain one is taken, and a false end is never converged."""

import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from minigraph.models import CurveFit, FitWarning

optimize = pytest.importorskip("scipy.optimize")

WAVE = "c + A*sin(2*pi*x/P + phi)"
MONTHS, TEMPERATURES = np.arange(1.0, 13), [4, 5, 7, 10, 13, 16, 18, 17, 15, 11, 7, 5]


def by_numpy(formula):
    words = dict.fromkeys(re.findall(r"[A-Za-z]\w*", formula))
    names = [
        word for word in words if word not in ["x", "exp", "sin", "cos", "sqrt", "pi", "log10"]
    ]
    return lambda x, *p: eval(formula.replace("^", "**"), vars(np) | dict(zip(names, p), x=x))


def noisy(formula, x, truth, noise):
    """Some y, and SciPy's fit to it from the true values."""
    y = by_numpy(formula)(x, *truth) + np.random.default_rng(0).normal(0, noise, len(x))
    return y, optimize.curve_fit(by_numpy(formula), x, y, truth, ftol=1e-14)[0]


def fitted(formula, x, y, *start, **settings):
    """The model, and the values of the twin that it warned of."""
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        model = CurveFit(formula, *start, **settings).fit(x, y)
    twins = [x for x in model.summary().warnings if "is as good" in x]
    return model, [float(x.rstrip(".")) for x in re.findall(r"= ([-+.\de]+)", "".join(twins))]


@pytest.mark.parametrize(
    "formula", ["a*exp(k*x)", "exp(k*x)/a", "a*2^(x/k)", "a*x^k", "1000/(1 + a*exp(-k*x))"]
)
def test_an_end_at_the_edge_of_the_floats_is_not_converged(formula):
    with pytest.warns(FitWarning, match="limit of float64.*subtract"):
        model = CurveFit(formula).fit(np.arange(2015, 2021), [10, 21, 39, 82, 158, 321])
    assert not model.converged_ and np.isnan(model.summary().intervals).all()


def test_subtracting_a_year_finds_the_growth_rate():
    model, _ = fitted("a*exp(k*(x - 2000))", np.arange(2015, 2021), [10, 21, 39, 82, 158, 321])
    assert model.converged_ and model.params_[1] == pytest.approx(0.695, abs=5e-4)


@pytest.mark.parametrize("start", [None, {"phi": 1}, [1, 1, 1, 1], {"A": 50, "c": 10}])
def test_the_slowest_wave_is_taken(start):
    theirs = optimize.curve_fit(by_numpy(WAVE), MONTHS, TEMPERATURES, [11, 7, 12, 4])[0]
    model, _ = fitted(WAVE, MONTHS, TEMPERATURES, start)
    assert model.converged_ and model.params_[2] == pytest.approx(11.57, abs=0.005)
    # The phase that is nearest to 1 goes with a negative height.
    assert_allclose(model.params_[:3], theirs[:3] * [1, -1 if start == {"phi": 1} else 1, 1], 1e-5)


@pytest.mark.parametrize(
    "formula, x, truth",
    [
        ("c + b*x + A*sin(2*pi*x/P + phi)", np.arange(240.0), [300, 0.1, 3, 12, 1]),
        ("A*cos(w*x + phi)", np.arange(40.0), [2, 2.4, 2]),
        ("A*exp(-x/t)*sin(2*pi*f*x)", np.arange(50) / 1000, [2, 0.04, 130]),
        (WAVE, np.cumsum([31.0, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * 2), [9, 7, 365, 4]),
        # Rows at random times can show a wave that is shorter than the gaps between them.
        (WAVE, np.sort(np.random.default_rng(1).uniform(0, 20, 25)), [9, 7, 1.3, 4]),
    ],
)
def test_waves_of_other_kinds(formula, x, truth):
    y, theirs = noisy(formula, x, truth, 0.1)
    assert_allclose(fitted(formula, x, y)[0].params_, theirs, 1e-5)


@pytest.mark.parametrize("start", [{"P": 0.92}, [10, 7, 0.92, 4]])
def test_a_start_may_ask_for_the_alias(start):
    assert fitted(WAVE, MONTHS, TEMPERATURES, start)[0].params_[2] == pytest.approx(
        0.9204, abs=1e-4
    )


DOSES, TIMES = np.repeat(np.geomspace(0.1, 100, 7), 2), np.linspace(0.2, 20, 40)
DOSE_RESPONSE = "Bottom + (Top - Bottom)/(1 + 10^((logIC50 - log10(x))*Hill))"


@pytest.mark.parametrize(
    "formula, x, plain, other, choice",
    [
        (DOSE_RESPONSE, DOSES, [8, 0.5, 0.5, 2], lambda b, t, c, h: [t, b, c, -h], {"Top": 8}),
        (DOSE_RESPONSE, DOSES, [8, 0.5, 0.5, 2], lambda b, t, c, h: [t, b, c, -h], {"Bottom": 0}),
        (
            "a*exp(-k*x) + b*exp(-m*x)",
            TIMES,
            [2, 0.1, 5, 1],
            lambda a, k, b, m: [b, m, a, k],
            {"k": 0.8},
        ),
        ("a*exp(-(x - c)^2/w^2)", TIMES, [3, 9, 2], lambda a, c, w: [a, c, -w], {"w": -1}),
        (
            "100*ka/(V*(ka - ke))*(exp(-ke*x) - exp(-ka*x))",
            TIMES,
            [0.1, 2, 1.5],
            lambda ka, V, ke: [ke, V * ke / ka, ka],
            {"ka": 1, "ke": 0.2},
        ),
    ],
)
def test_a_twin_is_named_and_a_start_chooses_it(formula, x, plain, other, choice):
    y, theirs = noisy(formula, x, plain, 0.02)
    for start in (None, np.ones(len(plain))):
        model, twin = fitted(formula, x, y, start)
        assert_allclose(model.params_, theirs, 1e-5)
        assert_allclose(twin, other(*theirs), 1e-4)
    model, twin = fitted(formula, x, y, choice)
    assert_allclose(model.params_, other(*theirs), 1e-5)
    assert not twin and not fitted(formula, x, y, 1.2 * theirs)[1]


def test_bounds_rule_a_twin_out_and_most_formulas_have_none():
    y, _ = noisy("a*exp(-(x - c)^2/w^2)", TIMES, [3, 9, 2], 0.02)
    assert not fitted("a*exp(-(x - c)^2/w^2)", TIMES, y, bounds={"w": (0, None)})[1]
    for formula in ("a*exp(-k*x) + c", "a*x/(k + x) + c", "a + k*x + c*x^2"):
        assert not fitted(formula, TIMES, noisy(formula, TIMES, [3, 0.5, 1], 0.02)[0])[1]


def test_a_partial_start_never_ends_worse_than_none():
    peak = "A{0}/(w{0}*sqrt(2*pi))*exp(-(x - c{0})^2/(2*w{0}^2))"
    formula, x = f"a*exp(-k*x) + {peak.format(1)} + {peak.format(2)}", np.arange(1.0, 251, 2)
    y, theirs = noisy(formula, x, [99, 0.011, 4257, 16.7, 107, 2493, 13.8, 153], 2)
    for start in (None, {"c1": 105, "c2": 155}, {"k": 50, "c1": -3}):
        assert_allclose(fitted(formula, x, y, start)[0].params_, theirs, 1e-5)
    swapped = fitted(formula, x, y, {"c1": 155})[0].params_
    assert_allclose(swapped, theirs[[0, 1, 5, 6, 7, 2, 3, 4]], 1e-5)


def test_each_level_has_its_own_parameter_and_shares_the_others():
    centres, codes, x = np.array([3.0, 15, 9, 17]), np.arange(160) % 4, np.repeat(TIMES, 4)

    def peaks(_, a, *rest):
        return a * np.exp(-((x - np.array(rest[:4])[codes]) ** 2) / rest[4] ** 2)

    y = peaks(x, 3, *centres, 0.8) + np.random.default_rng(0).normal(0, 0.05, 160)
    params, covariance = optimize.curve_fit(peaks, x, y, [3, *centres, 0.8], ftol=1e-14)
    table = {"x": x, "run": codes + 1}
    model, _ = fitted("a*exp(-(x - c[run])^2/w^2)", table, y)
    assert model.param_names_ == ["a", "c[1]", "c[2]", "c[3]", "c[4]", "w"]
    assert_allclose(model.params_, params, 1e-6)
    assert_allclose(model.covariance_, covariance, atol=1e-8)
    assert model.predict({"x": [params[2]], "run": [2]}) == pytest.approx(params[0])
    assert model.derived("c[2] - c[1]").value == pytest.approx(params[2] - params[1])
    held = CurveFit(model.f, {"c": 9}, fixed={"c[2]": 15.5, "w": 0.8}).fit(table, y)
    assert_allclose(held.params_[1:5], [3, 15.5, 9, 17], atol=0.05)


@pytest.mark.parametrize(
    "formula, message", [("a[site]*x", "no column 'site'"), ("a*x*side", "outside .brackets")]
)
def test_mistakes_with_groups_are_explained(formula, message):
    with pytest.raises(ValueError, match=message):
        CurveFit(formula).fit({"x": [1, 2, 3], "side": ["l", "r", "l"]}, [1, 2, 3])


def test_pi_as_the_only_column_of_a_formula_is_explained():
    with pytest.raises(ValueError, match="pi could be a column"):
        CurveFit("a*pi").fit({"pi": [1, 2, 3]}, [1, 2, 3])


def test_the_twin_of_a_robust_fit_is_robust_too():
    y = noisy("a*exp(-(x - c)^2/w^2)", TIMES, [3, 9, 2], 0.02)[0] + 2 * (np.arange(40) == 15)
    model, twin = fitted("a*exp(-(x - c)^2/w^2)", TIMES, y, loss="cauchy")
    assert_allclose(twin, model.params_ * [1, 1, -1], 1e-4)


def test_rounding_makes_no_twin():
    assert not fitted("sqrt(a*x + b)", [0, 1, 2], [3, 3, 3], {"a": 2})[1]
