import doctest
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigraph as mg
from minigraph.models import CurveFit, FitWarning
from minigraph.models.fitting.curves import curve_fit

optimize = pytest.importorskip("scipy.optimize")
pytestmark = pytest.mark.filterwarnings("ignore:The fit is as good")

T = np.linspace(0, 5, 40)
NOISY = 3 * np.exp(-0.7 * T) + np.random.default_rng(0).normal(0, 0.05, 40)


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


def test_a_constant_formula():
    model = CurveFit(lambda x, c: c, 0).fit(T, T)
    assert model.params_ == pytest.approx([2.5]) and model.converged_


@pytest.mark.parametrize(
    "bounds",
    [
        ([0, 1.2], None),
        ([None, 1.2], [np.inf, 5]),
        optimize.Bounds([0, 1.2], [9, 9]),
        {"rate": (1.2, None)},
    ],
)
def test_ways_to_give_bounds(bounds):
    shape = np.exp(-1.2 * T)
    with pytest.warns(FitWarning, match="with 'rate' on a bound"):
        model = CurveFit(decay, [1, 2], bounds=bounds).fit(T, np.exp(-T))
    assert_allclose(model.params_, [shape @ np.exp(-T) / (shape @ shape), 1.2], rtol=1e-7)


@pytest.mark.parametrize("held", [{"fixed": {"rate": 0.7}}, {"bounds": ([0, 0.7], [9, 0.7])}])
def test_a_fixed_parameter(held):
    params, covariance = optimize.curve_fit(lambda t, a: a * np.exp(-0.7 * t), T, NOISY)
    model = CurveFit(decay, [1, 1], **held).fit(T, NOISY)
    assert_allclose(model.params_, [params[0], 0.7], rtol=1e-7)
    assert_allclose(model.params_stderr_, [covariance[0, 0] ** 0.5, 0], rtol=1e-6)
    assert model.summary().dof == 39


def test_every_parameter_fixed():
    model = CurveFit(decay, fixed={"height": 3, "rate": 0.7}).fit(T, NOISY)
    assert model.summary().mse == pytest.approx(np.mean((NOISY - 3 * np.exp(-0.7 * T)) ** 2))


@pytest.mark.filterwarnings("error")
def test_a_peak_far_from_zero_is_not_on_its_bound():
    x = 1.7e9 + np.linspace(-10, 10, 81)
    y = 3 * np.exp(-((x - 1.7e9 - 4) ** 2) / 4) + np.random.default_rng(0).normal(0, 0.01, 81)
    bounds = {"c": (1.7e9 - 10, 1.7e9 + 10)}
    model = CurveFit("a*exp(-(x-c)^2/w^2)", [1, 1.7e9 + 3, 1], bounds=bounds).fit(x, y)
    assert_allclose(model.params_ - [0, 1.7e9, 0], [3, 4, 2], atol=0.02)


def test_a_start_that_leads_across_a_pole():
    # Treloar's puromycin rates, as in Bates and Watts (1988).
    s = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.10], 2)
    rate = [76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200]
    model = CurveFit(lambda s, Vm, K: Vm * s / (K + s), [1, 1]).fit(s, rate)
    assert model.converged_ and model.params_ == pytest.approx([212.68, 0.06412], rel=1e-4)


@pytest.mark.parametrize(
    "formula, start, truth",
    [
        ("a * exp(-(x - c)^2 / (2 * w^2))", [1, 1, 1], [12, 520, 15]),
        ("a * exp(-(x - c)^2 / (2 * w^2))", None, [12, 520, 15]),
        ("a / (1 + exp(-k * (x - c)))", [1, 1, 1], [800, 0.05, 600]),
        ("a * exp(-k * x)", [1, 10], [50, 0.01]),
        ("a * exp(k * x)", [1, 10], [50, 0.01]),
        ("a * sin(w * x) + c", [1, 0.01, 0], [3, 0.07, 5]),
        ("a * log(x - c)", {"a": 1}, [2, 390]),
    ],
)
def test_poor_starts_end_at_the_truth_every_time(formula, start, truth):
    x = np.linspace(400, 700, 80)
    names = dict.fromkeys(re.findall(r"\b[ackw]\b", formula))
    y = eval(formula.replace("^", "**"), vars(np) | dict(zip(names, truth), x=x))
    first, again = (CurveFit(formula, start).fit(x, y) for _ in range(2))
    assert first.converged_ and first.params_ == pytest.approx(truth, rel=1e-7)
    assert first.params_.tolist() == again.params_.tolist()


def test_a_start_that_overflows():
    years = np.linspace(1990, 1995, 30)
    model = CurveFit("a * exp(k * x)", [1, 1]).fit(years, np.exp(0.03 * (years - 1990)))
    assert model.params_[1] == pytest.approx(0.03)


def test_a_good_start_keeps_its_own_peak():
    y = np.exp(-((T - 1) ** 2) / 0.1) + 1.2 * np.exp(-((T - 4) ** 2) / 0.1)
    model = CurveFit("a * exp(-(x - c)^2 / w)", [1, 1.1, 0.2]).fit(T, y)
    assert_allclose(model.params_, [1, 1, 0.1], rtol=1e-6)


@pytest.mark.parametrize(
    "formula, message",
    [
        ("-a^2 * x - 1", "worse than a flat line"),
        ("x + 0 * a", "determine 'a'"),
        ("a*x / (b+x)", "determine|short"),
    ],
)
@pytest.mark.filterwarnings("ignore::minigraph.models.FitWarning")
def test_a_hopeless_end_is_not_called_converged(formula, message):
    with pytest.warns(FitWarning, match=message):
        assert not CurveFit(formula, max_evaluations=600).fit(T, T + 0.01 * T**2).converged_


@pytest.mark.parametrize("kind", ["plain", "bounded", "closed over rows"])
def test_many_rows(kind):
    t = np.linspace(0, 5, 20_000)
    y = 3 * np.exp(-0.7 * t) + np.random.default_rng(0).normal(0, 0.3, len(t))
    params, covariance = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), t, y, ftol=1e-14)
    f = (lambda _, a, k: decay(t, a, k)) if kind == "closed over rows" else decay
    model = CurveFit(f, [1, 1], bounds=(0, 9) if kind == "bounded" else None).fit(t, y)
    assert_allclose(model.params_, params, rtol=1e-7)
    assert_allclose(model.covariance_, covariance, rtol=1e-5)


def decay_by_steps(t, height, rate):
    later = mg.scan(lambda y, step: y * mg.exp(-rate * step), t[1:] - t[:-1], height)
    return mg.concat([[height], later], 0)


def decay_from_its_mean(t, height, rate):
    curve = decay(t, height, rate)
    return curve * height / curve[0] + mg.reduce_mean(curve) - mg.reduce_mean(curve[::-1])


@pytest.mark.parametrize("f", [decay_by_steps, decay_from_its_mean])
def test_a_formula_whose_rows_depend_on_each_other(f):
    params, covariance = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), T, NOISY)
    model = CurveFit(f, [1, 1]).fit(T, NOISY)
    assert_allclose(model.params_, params, rtol=1e-6)
    assert_allclose(model.covariance_, covariance, rtol=1e-4)


def test_a_branch_that_is_not_taken_has_no_say():
    model = CurveFit(lambda x, a, c: mg.where(x > c, a * mg.sqrt(x - c), 0), [1, 1.5])
    assert_allclose(model.fit(T, 3 * np.sqrt(np.maximum(T - 2, 0))).params_, [3, 2], rtol=1e-9)


def test_a_refit_sees_what_the_formula_closes_over():
    held = {"op": mg.exp, "factor": 1.0, "column": np.ones(40), "part": 0}

    def f(x, a):
        return a * held["factor"] * held["column"] * held["op"](mg.stack([x, 2 * x])[held["part"]])

    model = CurveFit(f, [1])
    for change in [{}, {"factor": 2.0}, {"op": mg.tanh}, {"part": 1}, {"column": 1 + T}, {}]:
        held |= change
        held["column"][3] += 1
        shape = (
            held["factor"] * held["column"] * getattr(np, held["op"].__name__)(T + T * held["part"])
        )
        assert model.fit(T, 5 * shape).params_ == pytest.approx([5])


def test_a_formula_in_text_finds_its_columns():
    table = {
        "K": T,
        "log P": 2 * T + np.cos(T),
        "y": 3 * T - (2 * T + np.cos(T)),
        "unused": ["a"] * 40,
    }
    assert CurveFit("a*K + b*`log P`").fit(table, "y").params_ == pytest.approx([3, -1])
    assert CurveFit("K * `log P`", {"K": 1}).fit(table, "2 * `log P`").param_names_ == ["K"]


def test_trouble_is_named():
    with pytest.warns(FitWarning, match="do not determine 'a', 'b' at"):
        model = CurveFit(lambda x, a, b, c: a * b * x + c, [1, 2, 3]).fit(T, T + np.sin(T))
    assert np.isnan(model.params_stderr_).tolist() == [True, True, False]
    with pytest.warns(FitWarning, match="stopped short|flat line"):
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
        (CurveFit(decay, {"speed": 1}), "'height', 'rate', not 'speed'"),
        (CurveFit(decay, [1, 1], bounds=(3, 2)), "above its highest"),
        (CurveFit(decay, [1, 1], loss="l1"), "'huber'"),
        (CurveFit("a * t"), "names no column"),
        (CurveFit("2 * x"), "from 1 to 500 parameters"),
        (CurveFit("log(-x * a^2 - 1)"), "every start"),
        (CurveFit(lambda x, *p: sum(p), np.ones(41)), "41 parameters"),
    ],
)
def test_mistakes_are_explained(model, message):
    with pytest.raises(mg.MinigraphError, match=message):
        model.fit(T, T)


@pytest.mark.parametrize(
    "f",
    [
        lambda m, x, a, b: a * m.exp(-((x - b) ** 2) / (2 * b**2)),
        lambda m, x, a, b: a / (1 + m.exp(-b * (x - a))),
        lambda m, x, a, b: m.log(1 + m.exp(a * x)) - b,
        lambda m, x, a, b: a * x**b + a**1 * b**0,
        lambda m, x, a, b: m.where(x > 1, a * m.sqrt(b * (x - 1)), b * x),
        lambda m, x, a, b: m.maximum(a * x, b) + m.abs(x - a) * m.tanh(b),
        lambda m, x, a, b: -(a * b) * x + m.sin(b),
    ],
)
@pytest.mark.parametrize("rows", [30, 3000])
@pytest.mark.filterwarnings("ignore:chi.2 is")
def test_the_covariance_is_that_of_central_differences(f, rows):
    x, truth = np.linspace(0.05, 4, rows), np.array([1.5, 2.0])
    with np.errstate(invalid="ignore"):
        y = f(np, x, *truth)
        slopes = [(f(np, x, *truth + h) - f(np, x, *truth - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    model = CurveFit(lambda *given: f(mg, *given), truth * 1.01).fit(x, y, sigma=1)
    np.testing.assert_allclose(model.params_, truth, rtol=1e-9)
    np.testing.assert_allclose(model.covariance_, np.linalg.inv(np.inner(slopes, slopes)), 1e-6)


def test_a_parameter_inside_py_func_is_fitted_as_scipy_fits_it():
    optimize = pytest.importorskip("scipy.optimize")

    def plain(x, a, b):
        return a * np.exp(-b * x) + b

    def called(x, a, b):
        return a * mg.py_func(np.exp, [-b * x], mg.float64) + b

    x = np.linspace(0, 4, 40)
    y = plain(x, 3, 0.7) + np.random.default_rng(0).normal(0, 0.05, 40)
    expected, covariance = optimize.curve_fit(plain, x, y, [2, 1])
    model = CurveFit(called, [2, 1]).fit(x, y)
    assert_allclose(model.params_, expected, rtol=1e-5)
    assert_allclose(model.covariance_, covariance, rtol=1e-3)
    with pytest.raises(ValueError, match="py_func lacks"):
        model.derived(lambda a, b: a * mg.py_func(np.exp, [b], mg.float64))


def test_derived_differentiates_through_print():
    x = np.linspace(0, 4, 40)
    y = 3 * x + np.random.default_rng(0).normal(0, 0.05, 40)
    model = CurveFit(lambda x, a: a * x, [1]).fit(x, y, sigma=0.05)
    value, stderr = model.derived(lambda a: 2 * mg.Print(a, [a]))
    assert_allclose([value, stderr], [2 * (x @ y) / (x @ x), 0.1 / np.linalg.norm(x)])
