"""Profile-likelihood intervals, and the errors of robust fits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from minigraph.models import CurveFit, load

optimize, stats = pytest.importorskip("scipy.optimize"), pytest.importorskip("scipy.stats")

# Marske's biochemical oxygen demand, as in Bates and Watts (1988).
DAYS, DEMAND = np.array([1.0, 2, 3, 4, 5, 7]), np.array([8.3, 10.3, 19, 16, 15.6, 19.8])
SATURATION = "A*(1 - exp(-k*x))"


def least_squares_at(k, sigma=1.0):
    shape, y = (1 - np.exp(-k * DAYS)) / sigma, DEMAND / sigma
    return y @ y - (shape @ y) ** 2 / (shape @ shape)


@pytest.mark.parametrize("level", [0.68, 0.95])
@pytest.mark.parametrize("sigma", [None, 1 + DAYS / 4])
def test_an_interval_ends_where_the_profile_reaches_the_quantile(level, sigma):
    def squares(k):
        return least_squares_at(k, 1.0 if sigma is None else sigma)

    best = optimize.minimize_scalar(squares, (0.1, 0.5, 2))
    rise = best.fun / 4 * stats.f.ppf(level, 1, 4) if sigma is None else stats.chi2.ppf(level, 1)
    ends = [optimize.brentq(lambda k: squares(k) - best.fun - rise, best.x, k) for k in (1e-3, 9)]
    model = CurveFit(SATURATION, [20, 0.5]).fit(DAYS, DEMAND, sigma=sigma)
    assert_allclose(model.summary(level).intervals[1], ends, 1e-6)


def test_an_open_interval_shows_as_such_and_is_saved(tmp_path):
    x, y = np.array([1.0, 2, 3, 4, 5, 6]), np.array([1.1, 1.8, 3.2, 3.6, 5.1, 5.4])
    model = CurveFit("V*x/(K + x)", [30, 25]).fit(x, y)
    ends = model.summary().intervals
    assert (ends[:, 0] > 0).all() and np.isposinf(ends[:, 1]).all()
    model.save(tmp_path / "model")
    assert str(load(tmp_path / "model").summary()) == str(model.summary())
    assert "symmetric" in str(load(tmp_path / "model").summary(0.9))
    bounded = CurveFit(model.f, [30, 25], bounds={"K": (0, 500)}).fit(x, y).summary().intervals
    assert bounded[1] == pytest.approx([ends[1, 0], 500])


def test_an_incomplete_dose_response_has_a_positive_ic50():
    x = np.geomspace(0.1, 20, 8)
    y = 100 - 90 / (1 + 15 / x) + np.random.default_rng(3).normal(0, 3, 8)
    summary = CurveFit("low + (100 - low)/(1 + (x/IC50)^n)", [10, 15, 1]).fit(x, y).summary()
    assert summary.estimates[1] - 2 * summary.stderrs[1] < 0 < summary.intervals[1, 0]


def test_intervals_wait_until_they_are_asked_for_and_keep_their_own_rows():
    expected = CurveFit(SATURATION, [20, 0.5]).fit(DAYS, DEMAND).summary().intervals
    x, y = DAYS.copy(), DEMAND.copy()
    model = CurveFit(SATURATION, [20, 0.5]).fit(x, y)
    summary, copied = model.summary(), pickle.loads(pickle.dumps(model))
    assert not summary.profile.found
    x[:], y[:] = y, x
    model.fit(DAYS, 2 * DEMAND)
    assert_allclose([summary.intervals, copied.summary().intervals], [expected, expected])


T = np.linspace(0, 5, 40)
THRESHOLDS = {"huber": 1.345, "soft_l1": 1.287, "cauchy": 2.385}


def documented_scale(residuals, jacobian):
    leverage, order = np.square(np.linalg.qr(jacobian).Q).sum(axis=1), np.argsort(abs(residuals))
    sizes = abs(residuals)[order]
    weighted = sizes[np.searchsorted(leverage[order].cumsum(), 1)]
    return max(np.median(sizes[2:]), weighted) / stats.norm.ppf(0.75)


@pytest.mark.parametrize("loss", THRESHOLDS)
def test_a_robust_loss_is_scipys_at_the_scale_of_its_residuals(loss):
    y = 3 * np.exp(-0.7 * T) + np.random.default_rng(0).normal(0, 0.05, 40)
    y[[7, 30]] += 5

    def residuals(p):
        return p[0] * np.exp(-p[1] * T) - y

    model = CurveFit("a*exp(-k*x)", [1, 1], loss=loss).fit(T, y)
    scale = documented_scale(
        residuals(model.params_), optimize.least_squares(residuals, [3, 1]).jac
    )
    theirs = optimize.least_squares(
        residuals, [3, 0.7], loss=loss, f_scale=THRESHOLDS[loss] * scale, ftol=1e-13
    )
    assert model.converged_ and model.params_ == pytest.approx(theirs.x, rel=1e-5)
    assert_allclose(model.params_, [3, 0.7], rtol=0.03)


def test_robust_errors_agree_with_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    y, terms = 1 + 2 * T + np.random.default_rng(0).standard_t(2, 40), sm.add_constant(T)
    model = CurveFit("a + b * x", [0, 1], loss="huber").fit(T, y)
    scale = documented_scale(model.predict(T) - y, terms)
    theirs = sm.RLM(y, terms).fit(tol=1e-12, start_scale=scale, update_scale=False)
    assert_allclose([model.params_, model.params_stderr_], [theirs.params, theirs.bse], rtol=1e-5)
    half_widths = stats.t.ppf(0.975, round(theirs.weights.sum()) - 2) * theirs.bse
    assert_allclose(np.diff(model.summary().intervals)[:, 0], 2 * half_widths, rtol=1e-5)


@pytest.mark.parametrize("loss", THRESHOLDS)
@pytest.mark.parametrize("baseline", ["", " + b"])
def test_rows_of_zero_beside_a_peak_do_not_shrink_a_robust_error(loss, baseline):
    x = np.arange(61.0)
    y = np.random.default_rng(0).poisson(50 * np.exp(-((x - 30) ** 2) / 24))
    formula, start = "a*exp(-(x - c)^2/w^2)" + baseline, [50, 30, 5, 0][: 3 + bool(baseline)]
    plain = CurveFit(formula, start).fit(x, y)
    robust = CurveFit(formula, start, loss=loss).fit(x, y)
    assert np.count_nonzero(y) < 25 and robust.converged_
    assert_allclose(robust.params_stderr_, plain.params_stderr_, rtol=0.35)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_robust_intervals_cover_on_eight_rows(loss):
    x, generator, hits = np.linspace(-1, 1, 8), np.random.default_rng(0), []
    for _ in range(100):
        y = 1 + 2 * x + 3 * x**2 + 4 * x**3 + generator.normal(0, 0.1, 8)
        model = CurveFit("a + b*x + c*x^2 + d*x^3", [1, 2, 3, 4], loss=loss).fit(x, y)
        reach = stats.t.ppf(0.975, model.quality_.dof) * model.params_stderr_
        hits.append(abs(model.params_ - [1, 2, 3, 4]) <= reach)
    assert np.mean(hits) > 0.9


@pytest.mark.filterwarnings("ignore::minigraph.models.FitWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_fit_to_noise_has_intervals_round_its_estimates_or_none(seed):
    y = np.random.default_rng(seed).normal(size=30)
    model = CurveFit("a*log(x - c)", loss="cauchy").fit(np.arange(30), y, "1 + x^2")
    low, high = model.summary().intervals.T
    assert not ((low > model.params_) | (high < model.params_)).any()
