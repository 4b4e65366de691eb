"""The default solver and the estimator's conventions, against NumPy, scikit-learn, statsmodels."""

import doctest
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigraph as mg
from minigraph.models import (
    FitWarning,
    LinearRegression,
    PolynomialRegression,
    datasets,
)
from minigraph.models.fitting import regression
from minigraph.models.fitting.basis import Basis
from minigraph.models.fitting.data import Data
from minigraph.models.fitting.objective import Objective

FIRES, THEFTS = datasets.load_fire_theft()


def noisy(rows=60, features=3):
    generator = np.random.default_rng(1)
    X = generator.normal(3, 2, (rows, features))
    y = 4 + X @ generator.normal(size=features) + generator.normal(size=rows)
    return X, y, generator.uniform(0.2, 3, rows)


def powers(X, degree):
    return np.column_stack([x**k for x in X.T for k in range(1, degree + 1)])


def test_docstring_examples():
    result = doctest.testmod(regression)
    assert result.attempted and not result.failed


def test_published_cubic_in_the_datas_own_units():
    model = PolynomialRegression(3).fit(FIRES, THEFTS)
    assert model.intercept_ == pytest.approx(-15.1136093402, rel=1e-10)
    assert_allclose(model.coef_, [11.8474046636, -0.777694397968, 0.0144023911800], rtol=1e-10)


def test_bundled_sets_are_the_reference_ones(reference_data):
    features, value = datasets.load_boston()
    for name, columns in [("fire_theft", [FIRES, THEFTS]), ("boston", [*features.values(), value])]:
        table = np.loadtxt(reference_data / f"{name}.csv", delimiter=",", skiprows=1)
        assert_array_equal(columns, table.T)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("degree", [1, 3, 5])
def test_summary_agrees_with_statsmodels(degree, weighted, intercept):
    sm = pytest.importorskip("statsmodels.api")
    X, y, weights = noisy()
    terms = sm.add_constant(powers(X, degree)) if intercept else powers(X, degree)
    theirs = sm.WLS(y, terms, weights if weighted else 1.0).fit()
    model = PolynomialRegression(degree, fit_intercept=intercept)
    ours = model.fit(X, y, weights if weighted else None).summary(level=0.9)
    assert_allclose(ours.estimates, theirs.params, rtol=1e-7)
    assert_allclose(ours.stderrs, theirs.bse, rtol=1e-7)
    assert_allclose(ours.intervals, theirs.conf_int(0.1), rtol=1e-6)
    assert_allclose(ours.p_values, theirs.pvalues, rtol=1e-6)
    assert (ours.r2, ours.dof) == pytest.approx((theirs.rsquared, theirs.df_resid))
    assert (ours.adjusted_r2, ours.aic) == pytest.approx((theirs.rsquared_adj, theirs.aic))
    assert ours.residual_stderr**2 == pytest.approx(theirs.scale)
    assert ours.rmse**2 == pytest.approx(theirs.ssr / (weights.sum() if weighted else len(y)))
    assert_allclose(model.predict(X), theirs.fittedvalues, atol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape, degree", [((60, 3), 1), ((60, 2), 3), ((8, 20), 1)])
@pytest.mark.parametrize("l2", [1e-6, 5.0])
def test_l2_is_ridges_alpha(l2, shape, degree, intercept):
    linear_model = pytest.importorskip("sklearn.linear_model")
    X, y, weights = noisy(*shape)
    ridge = linear_model.Ridge(l2, fit_intercept=intercept, solver="svd")
    ridge.fit(powers(X, degree), y, weights)
    model = PolynomialRegression(degree, l2=l2, fit_intercept=intercept).fit(X, y, weights)
    assert_allclose([model.intercept_, *model.coef_], [ridge.intercept_, *ridge.coef_], atol=1e-7)
    assert model.score(X, y, weights) == pytest.approx(ridge.score(powers(X, degree), y, weights))
    assert np.isnan(model.coef_stderr_).all()


def test_cubic_on_years():
    years = np.arange(1990, 2021)
    model = PolynomialRegression(3).fit(years, (years - 2005) ** 3 / 100)
    assert_allclose(model.predict([1990, 2005, 2030]), [-33.75, 0, 156.25], atol=1e-12)
    assert_allclose(model.coef_, [3 * 2005**2 / 100, -60.15, 0.01], rtol=1e-12)


@pytest.mark.parametrize("spread", [1e7, 1e-200, 1e200])
def test_features_of_very_different_spreads(spread):
    X = noisy(features=2)[0]
    model = LinearRegression().fit(X * [spread, 1], X @ [3, 5])
    assert_allclose(model.coef_, [3 / spread, 5], rtol=1e-13)
    assert np.isfinite(model.coef_stderr_).all()


@pytest.mark.parametrize("start", [1.7e9, 1.7e12, 1e15])
def test_slope_on_timestamps(start):
    model = LinearRegression().fit(start + np.arange(10), 2 * np.arange(10))
    assert model.coef_[0] == pytest.approx(2, rel=1e-14)
    assert model.predict([start + 20])[0] == pytest.approx(40, rel=1e-14)


@pytest.mark.parametrize("dtype", [np.int64, np.int16, np.uint16, np.float32])
def test_powers_of_integers_do_not_overflow(dtype):
    x, y = np.arange(2000, 2021), [float(year**6) for year in range(2000, 2021)]
    assert_allclose(PolynomialRegression(6).fit(x.astype(dtype), y).predict(x), y, rtol=1e-13)


A, B = noisy(features=2)[0].T
DEFICIENT = {
    "constant": ({"a": A, "k": np.full(60, 0.1), "b": B}, "'k':"),
    "huge constant": ({"a": A, "k": np.full(60, 1e18), "b": B}, "'k':"),
    "repeated": ({"a": A, "again": A, "b": B}, "'a', 'again':"),
    "multiple": ({"a": A, "feet": A * 3.28, "b": B}, "'a', 'feet':"),
    "shifted": ({"celsius": A, "kelvin": A + 273.15, "b": B}, "'celsius', 'kelvin':"),
    "one-hot": ({"yes": A > 3, "no": A <= 3, "b": B}, "'yes', 'no':"),
    "wide": ({f"c{k}": np.sin(A * k) * k for k in range(1, 10)} | {"b": B}, "'c1', 'c2'"),
}


@pytest.mark.parametrize("solver", ["exact", "gd", "coordinate"])
@pytest.mark.parametrize("kind", DEFICIENT)
def test_rank_deficient_fits_have_the_least_norm_and_name_the_columns(kind, solver):
    rows = 5 if kind == "wide" else 60
    columns = {name: x[:rows] for name, x in DEFICIENT[kind][0].items()}
    y = (A - 2 * B + np.cos(A))[:rows]
    X = np.column_stack(list(columns.values())).astype(float)
    shifted = X - X[0]
    shortest = np.linalg.pinv(shifted - shifted.mean(axis=0), rcond=1e-10) @ (y - y.mean())
    with pytest.warns(FitWarning, match=DEFICIENT[kind][1]):
        model = LinearRegression(solver=solver).fit(columns, y)
    assert_allclose(model.coef_, shortest, atol=1e-11 if solver == "exact" else 1e-7)
    assert model.predict(columns).mean() == pytest.approx(y.mean())
    assert np.isnan(model.coef_stderr_[1]) and np.isnan(model.coef_stderr_[-1]) == (kind == "wide")


def test_a_repeated_large_column_does_not_swamp_a_small_one():
    with pytest.warns(FitWarning, match="'x0', 'x1':"):
        model = LinearRegression().fit(np.column_stack([A * 1e9, A * 1e9, B * 1e-9]), 2 * A + B)
    assert_allclose(model.coef_, [1e-9, 1e-9, 1e9], rtol=1e-12)


@pytest.mark.parametrize("solver", ["exact", "gd"])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_feature_gets_only_the_powers_that_its_values_allow(solver, intercept):
    flag, three = A > 3, np.arange(60) % 3
    X, y = {"flag": flag, "size": B, "three": three}, intercept + B**3 + 6 * flag + three**2
    model = PolynomialRegression(3, solver=solver, fit_intercept=intercept).fit(X, y)
    assert model.terms_ == ["flag", "size", "size^2", "size^3", "three", "three^2"]
    assert_allclose([model.intercept_, *model.coef_], [intercept, 6, 0, 0, 1, 0, 1], atol=1e-6)
    assert np.isfinite(model.coef_stderr_).all() and model.check_gradients(X, y).ok


def test_dependent_features_of_unequal_degrees():
    X = {"flag": A > 3, "size": B, "again": A > 3}
    with pytest.warns(FitWarning, match="'flag', 'again':"):
        model = PolynomialRegression(2).fit(X, 1 + B**2 + 6 * (A > 3))
    assert_allclose([model.intercept_, *model.coef_], [1, 3, 0, 1, 3], atol=1e-11)


@pytest.mark.parametrize("ones", [[np.ones(5)], [[1, 0, 1, 0, 0], [0, 2, 0, 2, 2]]])
def test_r2_is_from_the_mean_when_the_features_hold_an_intercept(ones):
    X, y = np.column_stack([*ones, np.arange(1, 6)]), np.array([10, 12, 9, 11, 10.5])
    r2 = 1 - np.linalg.lstsq(X, y)[1][0] / 5
    assert LinearRegression(fit_intercept=False).fit(X, y).summary().r2 == pytest.approx(
        r2, abs=1e-9
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_small_coefficients_of_a_large_polynomial_have_all_their_digits(intercept, weighted):
    # The seventh difference is at right angles to every polynomial up to degree 6.
    x, weights = np.arange(100.0, 108), 2.0 ** (np.arange(8) % 3) if weighted else np.ones(8)
    residuals = 1000 * np.array([1, -7, 21, -35, 35, -21, 7, -1]) / weights
    y = np.polyval([1, 2, 3, 4, 5 * intercept], x) + residuals
    model = PolynomialRegression(4, fit_intercept=intercept).fit(x, y, weights)
    assert_allclose([model.intercept_, *model.coef_], [5 * intercept, 4, 3, 2, 1], rtol=1e-13)


@pytest.mark.parametrize(
    "model, X, y, message",
    [
        (PolynomialRegression(5), [1, 2, 3], [1, 2, 3], "Degree 5 needs 6 distinct.*Use degree 2"),
        (PolynomialRegression(2), [1, 1, 2, 2], [1, 2, 3, 4], "needs 3 distinct"),
        (PolynomialRegression(2, fit_intercept=False), [0, 1], [1, 2], "2 distinct non-zero"),
        (PolynomialRegression(10**6), [1, 2], [1, 2], "from 1 to 30"),
        (PolynomialRegression(1e6), [1, 2], [1, 2], "from 1 to 30"),
        (LinearRegression(), np.ones((1, 5001)), [1], "limit of 5,000"),
        (LinearRegression(), np.ones((1, 10**6)), [1], "limit of 100,000"),
        (PolynomialRegression(20), 2.0 ** np.arange(30), np.arange(30), "too bunched"),
        (LinearRegression(), [1, 2], [1e200, 1], "Rescale y"),
        (LinearRegression(), [1, 2, 3], [1, np.nan, 3], "y has NaN in row 1"),
        (LinearRegression(), [[1, 2], [3, np.inf]], [1, 2], "'x1' has infinity in row 1"),
        (LinearRegression(), {"a": [1, None]}, [1, 2], "Column 'a' has NaN in row 1"),
        (LinearRegression(), {"a": ["1", "two"]}, [1, 2], "'two' in row 1"),
        (LinearRegression(), np.ma.array([1, 2], mask=[0, 1]), [1, 2], "NaN in row 1"),
        (LinearRegression(), ["a", "b"], [1, 2], "'a' in row 0"),
        (LinearRegression(missing="skip"), [1, 2], [1, 2], "'drop'"),
        (LinearRegression(), [[1, 2], [3]], [1, 2], "one length"),
        (LinearRegression(), [1, 2, 3], [1, 2], "3 rows"),
        (LinearRegression(), [], [], "0 sample"),
        (LinearRegression(), 3.0, 1.0, r"shape \(\)"),
        (LinearRegression(l2=-1), [1, 2], [1, 2], "l2 is a number from 0"),
        (LinearRegression(solver="newton"), [1, 2], [1, 2], "'gd'"),
        (LinearRegression(epochs=5), [1, 2], [1, 2], "has no epochs"),
        (LinearRegression(solver="gd", epochs=10**12), [1, 2], [1, 2], "epochs is a whole number"),
    ],
)
def test_bad_input_is_explained(model, X, y, message):
    with pytest.raises(mg.MinigraphError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("solver", ["exact", "gd"])
@pytest.mark.parametrize("intercept, expected", [(True, 4.5), (False, 0)])
def test_a_feature_that_says_nothing(intercept, expected, solver):
    with pytest.warns(FitWarning, match="'x'"):
        model = LinearRegression(fit_intercept=intercept, solver=solver).fit([0, 0], [4, 5])
    assert model.predict([7])[0] == pytest.approx(expected)


def test_a_failed_fit_leaves_the_last_one():
    model = PolynomialRegression(2).fit([0, 1, 2], [0, 1, 4])
    with pytest.raises(ValueError, match="distinct"):
        model.fit([[0, 0], [1, 1]], [0, 1])
    assert model.predict([3])[0] == pytest.approx(9)


def test_dataframe_columns_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"a": A, "b": B, "street": "Long", "price": 1 + 2 * A + 3 * B})
    model = LinearRegression().fit(table[["a", "b"]], table["price"])
    assert_allclose(model.predict(table.iloc[:, ::-1]), table["price"])
    with pytest.raises(ValueError, match="column 'b'"):
        model.predict(table[["a", "price"]])
    with pytest.raises(ValueError, match="'n' has NaN in row 1"):
        model.fit(pd.DataFrame({"m": [1.0, 2], "n": pd.array([1, None], "Int64")}), [1, 2])
    assert model.fit(table["a"], B).terms_ == ["a"]
    assert model.fit(A, B).terms_ == ["x"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("model", [LinearRegression(), PolynomialRegression()], ids=repr)
def test_scikit_learns_own_checks(model):
    checks = pytest.importorskip("sklearn.utils.estimator_checks")
    results = checks.check_estimator(model, on_fail=None)
    assert [x["check_name"] for x in results if x["status"] == "failed"] == ["check_fit1d"]


def test_grid_search_over_a_pipeline():
    pytest.importorskip("sklearn")
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    pipeline = make_pipeline(StandardScaler(), PolynomialRegression())
    search = GridSearchCV(pipeline, {"polynomialregression__degree": [1, 2, 3]})
    search.fit(A[:, None], A**3)
    assert search.best_params_ == {"polynomialregression__degree": 3}
    assert pickle.loads(pickle.dumps(search)).predict([[2]])[0] == pytest.approx(8)


def test_a_pipeline_with_metadata_routing():
    sklearn = pytest.importorskip("sklearn")
    from sklearn.pipeline import make_pipeline

    X, y, weights = noisy()
    theirs = pytest.importorskip("sklearn.linear_model").LinearRegression().fit(X, y, weights)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(LinearRegression()).fit(X, y, sample_weight=weights)
        assert pipeline.score(X, y) == pytest.approx(theirs.score(X, y))
        assert pipeline.score(X, y, sample_weight=weights) == pytest.approx(
            theirs.score(X, y, weights)
        )


@pytest.mark.parametrize("degree", [1, 3])
def test_autodiff_equals_the_analytic_gradient(degree):
    x, y = FIRES / 20, THEFTS / 50
    terms, point = np.vander(x, degree + 1, increasing=True), np.linspace(-1, 2, degree + 1)
    residuals = np.polyval(point[::-1], x) - y
    by_hand = [2 * np.mean(residuals * x**k) for k in range(degree + 1)]
    objective = Objective(
        Basis(np.zeros(1), np.ones(1), np.array([degree]), True), point, False, None
    )
    with mg.Session(graph=objective.graph) as session:
        session.run(objective.parameters.initializer)
        found = session.run(objective.gradient, {objective.x: x[:, None], objective.y: y})
    assert_allclose(found, by_hand, rtol=1e-12)
    assert_allclose(objective.analytic_gradient(point, terms, Data(x, y)), by_hand, rtol=1e-12)


@pytest.mark.parametrize("model", [LinearRegression(), PolynomialRegression(3, l2=2)], ids=repr)
def test_check_gradients_passes_and_catches_a_wrong_formula(model, monkeypatch):
    assert model.check_gradients(*noisy()).ok
    right = Objective.analytic_gradient
    monkeypatch.setattr(Objective, "analytic_gradient", lambda *given: 1.001 * right(*given))
    assert not model.check_gradients(*noisy()).ok


@pytest.mark.parametrize("repeated", [False, True], ids=["cholesky", "qr"])
@pytest.mark.filterwarnings("ignore::minigraph.models.FitWarning")
def test_many_rows_are_read_in_place(repeated):
    X = np.random.default_rng(0).normal(size=(200_000, 20)).astype(np.float32)
    X[:, 1] = X[:, 0] if repeated else X[:, 1]
    y = X.sum(axis=1, dtype=np.float64)
    X.flags.writeable = False
    tracemalloc.start()
    model = LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_allclose(model.coef_, 1, rtol=1e-12)


def test_threads_get_their_own_answers_and_the_default_graph_stays_empty():
    def slope(k):
        return LinearRegression(solver="gd" if k % 8 else "exact").fit(A[k:], k * A[k:]).coef_[0]

    with ThreadPoolExecutor(8) as pool:
        assert_allclose(list(pool.map(slope, range(32))), range(32), rtol=1e-8)
    assert not mg.get_default_graph().nodes
