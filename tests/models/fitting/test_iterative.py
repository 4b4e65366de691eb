import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigraph as mg
from minigraph.models import FitWarning, LinearRegression, PolynomialRegression, datasets

FEATURES, VALUE = datasets.load_boston_489()
ROOMS = FEATURES["RM"]
SOLVERS = ["gd", "sgd", "adam", "coordinate"]


def raw(solver, rate, epochs, **settings):
    return LinearRegression(
        solver=solver, learning_rate=rate, epochs=epochs, standardize=False, tol=None, **settings
    ).fit(ROOMS, VALUE)


@pytest.mark.parametrize(
    "rate, epochs, w, b",
    [
        (0.01, 20_000, 177324.196045616, -652096.523673282),
        (0.001, 40_000, 131957.709901379, -366065.403519428),
        (0.001, 100_000, 165316.057432225, -576386.420677191),
    ],
)
def test_published_descents(rate, epochs, w, b):
    model = raw("gd", rate, epochs)
    assert (model.coef_[0], model.intercept_) == pytest.approx((w, b), rel=1e-9)
    assert model.n_iter_ == epochs


@pytest.mark.parametrize(
    "search, early",
    [("first", (74750, -5250, 18568893742.920372)), ("best", (74650, -5350, 18568104283.896935))],
)
def test_published_searches(search, early):
    history = raw("coordinate", 50, 10**6, search=search).history_
    states = np.column_stack([history.coef, history.intercept, history.loss])
    assert_allclose(states[1600], early, rtol=1e-12)
    assert_allclose(states[16400], (176050, -643950, 14023883638.344421), rtol=1e-12)
    assert_array_equal(states[-1, :2], (176500, -647050))


@pytest.mark.parametrize("rate, epochs", [(50, 1000), (50, 2), (0.0248, 1000)])
def test_divergence_names_the_largest_stable_rate(rate, epochs):
    with pytest.raises(mg.DivergenceError, match=r"0\.0247866"):
        raw("gd", rate, epochs)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("units", [1, 1e-15])
def test_default_settings_reach_the_weighted_penalised_optimum(solver, units):
    X, y = np.column_stack(list(FEATURES.values())), VALUE * units
    weights, terms = 1 + np.arange(489) % 3, np.column_stack([np.ones(489), X])
    normal = terms.T * weights @ terms + np.diag([0, 200, 200, 200])
    best = np.linalg.solve(normal, terms.T * weights @ y)
    model = LinearRegression(solver=solver, l2=200).fit(X, y, weights)
    assert model.converged_
    assert_allclose([model.intercept_, *model.coef_], best, rtol=2e-2 if solver == "sgd" else 1e-7)

    history = model.history_
    errors = history.intercept[:, None] + history.coef @ X.T - y
    losses = (errors**2 @ weights + 200 * np.sum(history.coef**2, axis=1)) / weights.sum()
    assert_allclose(history.loss, losses, rtol=1e-10)
    assert model.summary().mse == pytest.approx(
        np.average(errors[-1] ** 2, weights=weights), 1e-12, 0
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_zero_epochs_predict_zeros(solver):
    model = PolynomialRegression(3, solver=solver, epochs=0).fit(FEATURES, VALUE)
    assert not model.predict(FEATURES).any()
    assert_allclose(model.history_.loss, [np.mean(VALUE**2)])


@pytest.mark.parametrize("solver", SOLVERS)
def test_stopping_short_is_said(solver):
    with pytest.warns(FitWarning, match="stopped short after 2 epochs"):
        model = LinearRegression(solver=solver, epochs=2).fit(FEATURES, VALUE)
    assert not model.converged_ and "stopped short" in str(model.summary())


def test_sgd_converges_on_many_rows():
    generator = np.random.default_rng(0)
    x = generator.normal(size=20_000)
    y = 3 * x + generator.normal(size=20_000)
    model = LinearRegression(solver="sgd").fit(x, y)
    assert model.converged_ and model.coef_[0] == pytest.approx(np.polyfit(x, y, 1)[0], rel=2e-3)


def test_the_seed_decides_the_batches():
    first, again, other = (raw("sgd", 0.001, 3, seed=seed).coef_[0] for seed in (1, 1, 2))
    assert first == again != other
