"""Fits on Dask, on a cluster of worker processes, against the same fits in memory."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minigraph.models import (
    CurveFit,
    LinearRegression,
    PolynomialRegression,
    cross_validate_degrees,
    train_test_split,
)

da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
dask, pd = pytest.importorskip("dask"), pytest.importorskip("pandas")

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal([2000, 0, 5], [9, 1, 2], (300, 3))
Y, WEIGHTS = X @ [1, 2, 3] + GENERATOR.normal(size=300), GENERATOR.uniform(0.5, 2, 300)
LAZY_X, LAZY_Y = da.from_array(X, ((100, 0, 1, 199), (2, 1))), da.from_array(Y, 70)

pytestmark = pytest.mark.usefixtures("client")


def assert_same_fit(ours, theirs):
    ours, theirs = ours.summary(), theirs.summary()
    assert (ours.names, ours.rows) == (theirs.names, theirs.rows)
    assert_allclose([ours.estimates, ours.stderrs], [theirs.estimates, theirs.stderrs], rtol=1e-9)
    assert_allclose([ours.r2, ours.aic], [theirs.r2, theirs.aic], rtol=1e-10)


@pytest.mark.parametrize(
    "settings, weights",
    [({"degree": 1}, None), ({"degree": 3}, WEIGHTS), ({"l2": 2, "fit_intercept": False}, None)],
)
def test_uneven_chunks_give_the_fit_in_memory(settings, weights):
    model = PolynomialRegression(**settings).fit(LAZY_X, LAZY_Y, weights)
    in_memory = PolynomialRegression(**settings).fit(X, Y, weights)
    assert_same_fit(model, in_memory)
    assert model.target_name_ == "y"
    assert model.score(LAZY_X, LAZY_Y) == pytest.approx(in_memory.score(X, Y))


@pytest.mark.filterwarnings("ignore::minigraph.models.FitWarning")
def test_hard_problems_keep_their_digits():
    x = np.arange(21.0)
    model = PolynomialRegression(5).fit(da.from_array(x, 4), np.polyval(np.ones(6), x))
    assert_allclose([model.intercept_, *model.coef_], 1, rtol=1e-13)
    repeated = LinearRegression().fit(da.from_array(np.column_stack([x, x]), 4), 2 * x)
    assert_allclose(repeated.coef_, 1, rtol=1e-12)


def test_a_dataframe_with_expressions_and_missing_values():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y, "name": "text"})
    table.loc[:120, "a"] = np.nan
    lazy, settings = dd.from_pandas(table, 3), {"features": ["log(a)", "b"], "missing": "drop"}
    model, in_memory = LinearRegression(**settings), LinearRegression(**settings).fit(table, "y")
    for y in ("y", lazy["y"], Y):
        assert_same_fit(model.fit(lazy, y), in_memory)
    assert_allclose(model.predict(lazy[["b", "a"]]).compute(), in_memory.predict(table))
    assert_allclose(model.predict_interval(lazy).compute(), in_memory.predict_interval(table))
    with pytest.raises(ValueError, match="'name' holds text"):
        LinearRegression().fit(lazy, "y")


def test_predictions_are_lazy_and_outlive_a_refit():
    model = LinearRegression().fit(X, Y)
    expected = model.predict(X), model.predict_interval(X)
    lazy = model.predict(LAZY_X), model.predict_interval(LAZY_X)
    assert model.predict(da.zeros((10**12, 3), chunks=(10**10, 3))).shape == (10**12,)
    model.fit(X, -Y)
    for found, right in zip(lazy, expected):
        assert_allclose(found.compute(), right)


def test_a_worker_that_dies_changes_no_bit(tmp_path, client):
    flag = str(tmp_path / "alive")

    def dying(block):
        try:
            os.remove(flag)
        except FileNotFoundError:
            return block
        os._exit(1)

    before = LinearRegression().fit(LAZY_X, LAZY_Y)
    open(flag, "w").close()
    after = LinearRegression().fit(LAZY_X.map_blocks(dying, meta=X[:0]), LAZY_Y)
    assert not os.path.exists(flag)
    assert_array_equal([after.coef_, after.coef_stderr_], [before.coef_, before.coef_stderr_])


def test_an_error_names_its_chunk_and_leaves_the_last_fit():
    model = LinearRegression().fit(X, Y)
    before = model.coef_.copy()
    with pytest.raises(ValueError, match="In chunk 3: y has NaN in row 4"):
        model.fit(LAZY_X, np.where(np.arange(300) == 105, np.nan, Y))
    with pytest.raises(ValueError, match="300 rows, but y has 299"):
        model.fit(LAZY_X, LAZY_Y[1:])
    assert_array_equal(model.coef_, before)


@pytest.mark.parametrize(
    "call",
    [
        lambda: LinearRegression(solver="gd").fit(LAZY_X, LAZY_Y),
        lambda: CurveFit("a * x0").fit(LAZY_X, LAZY_Y),
        lambda: cross_validate_degrees(LAZY_X, LAZY_Y),
        lambda: train_test_split(LAZY_X),
    ],
)
def test_what_needs_all_the_rows_at_once_never_gathers_them(call):
    with pytest.raises(ValueError, match=r"in memory.*compute"):
        call()


@pytest.mark.parametrize(
    "reordered",
    [
        lambda table: table.sort_values("key"),
        lambda table: table.shuffle("key"),
        lambda table: table.merge(dd.from_dict({"key": range(9), "z": range(9)}, 3), on="key"),
    ],
    ids=["sort", "shuffle", "merge"],
)
def test_columns_of_a_shuffled_table_stay_paired_or_are_refused(reordered):
    def slope(X, y):
        return LinearRegression().fit(X, y).coef_[0]

    rows = dd.from_dict({"key": np.arange(300) % 9, "x": Y, "y": 2 * Y}, 3)
    on_cluster = reordered(rows)
    assert slope(on_cluster["x"].values, on_cluster["y"].values) == pytest.approx(2)
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        table = reordered(rows.assign(x=rows["x"] + 1))
        kept, both = table.persist(), table[["x", "y"]].values
        for X, y in [
            (table["x"], table["y"]),
            (table[["x"]], table["y"]),
            (both[:, 0], both[:, 1]),
            (kept["x"].values, kept["y"].values),
        ]:
            assert slope(X, y) == pytest.approx(2)
        for X in (table[["x"]].values, table[["x"]]):
            for y in (table["y"].values, table["y"].compute().to_numpy()):
                with pytest.raises(ValueError, match="pair their rows at random"):
                    slope(X, y)
