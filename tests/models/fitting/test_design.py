"""From tables to terms: categories, dates, expressions and missing values."""

import datetime
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from minigraph.models import FitWarning, LinearRegression, PolynomialRegression

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::minigraph.models.FitWarning")

GENERATOR = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "kind": GENERATOR.choice(["oak", "ash", "elm"], 40),
        "size": GENERATOR.uniform(1, 9, 40),
        "plot": pd.Categorical(GENERATOR.choice([10, 2, 5], 40)),
        "y": GENERATOR.uniform(1, 9, 40),
    }
)


@pytest.mark.parametrize(
    "model, target, formula",
    [
        (LinearRegression(), "y", "y ~ kind + size + plot"),
        (LinearRegression(solver="gd"), "y", "y ~ kind + size + plot"),
        (LinearRegression(fit_intercept=False), "y", "y ~ 0 + kind + size + plot"),
        (PolynomialRegression(2), "y", "y ~ kind + size + I(size**2) + plot"),
        (LinearRegression(features=["kind", "1/size"]), "log(y)", "np.log(y) ~ kind + I(1/size)"),
        (LinearRegression(features=["size", "kind", "size*kind"]), "y", "y ~ size * kind"),
        (LinearRegression(features=["kind", "plot", "plot*kind"]), "y", "y ~ plot * kind"),
        (LinearRegression(features=["1/size", "kind/size"]), "y", "y ~ I(1/size) + I(1/size):kind"),
    ],
)
def test_agrees_with_statsmodels_formulas(model, target, formula):
    theirs = pytest.importorskip("statsmodels.formula.api").ols(formula, TABLE).fit()
    ours = model.fit(TABLE, target).summary()
    assert_allclose(sorted(ours.estimates), sorted(theirs.params), rtol=1e-6)
    assert_allclose(sorted(ours.stderrs), sorted(theirs.bse), rtol=1e-6)
    assert (ours.r2, ours.aic) == pytest.approx((theirs.rsquared, theirs.aic))
    assert_allclose(model.predict(TABLE.iloc[:1, ::-1]), theirs.fittedvalues[:1], rtol=1e-6)


def test_terms_are_named_and_an_unseen_level_is_refused():
    model = LinearRegression().fit(TABLE, "y")
    assert model.terms_ == ["kind[elm]", "kind[oak]", "size", "plot[5]", "plot[10]"]
    row = {"kind": ["oak"], "size": [2], "plot": [10.0]}
    assert_allclose(model.predict(row), model.intercept_ + model.coef_ @ [0, 1, 2, 0, 1])
    with pytest.raises(ValueError, match=r"'yew' in row 0.*not seen"):
        model.predict(row | {"kind": ["yew"]})
    squared = PolynomialRegression(features=["log(size)", "1/size"]).fit(TABLE, "y")
    assert squared.terms_ == ["log(size)", "log(size)^2", "1/size", "(1/size)^2"]


@pytest.mark.parametrize("package, make", [("polars", "DataFrame"), ("pyarrow", "table")])
def test_other_libraries_tables(package, make):
    table = getattr(pytest.importorskip(package), make)(
        {"kind": ["a", "b", None, "a", "b"], "x": [1, 2, 3, None, 5], "y": [1, 12, 0, 0, 15]}
    )
    model = LinearRegression(missing="drop").fit(table, "y")
    assert dict(zip(model.terms_, model.coef_)) == pytest.approx({"kind[b]": 10, "x": 1})


def test_names_and_ids_are_left_out():
    others = {
        "Unnamed: 0": range(40),
        "tree_id": range(100, 140),
        "name": [f"tree {k}" for k in range(40)],
        "remark": ["lame", "tall", "tall"] + [None] * 37,
        "wood": "north",
    }
    model = LinearRegression().fit(TABLE[["size", "y"]].assign(step=range(40), **others), "y")
    assert model.terms_ == ["size", "step"]
    assert all(repr(name) in str(model.summary()) for name in others)
    with pytest.warns(FitWarning, match="'name' is not a feature"):
        model.fit({name: others[name] for name in ("tree_id", "name")}, TABLE["y"])
    assert model.terms_ == ["tree_id"]


@pytest.mark.parametrize("other", ["OAK", "oak.", "ｏａｋ"])
def test_two_spellings_of_a_level_are_refused(other):
    with pytest.raises(ValueError, match="Spell them alike"):
        LinearRegression().fit({"kind": ["oak", other, " oak", "ash"]}, [1, 2, 3, 4])


def test_genotypes_are_not_two_spellings():
    with pytest.warns(FitWarning, match="'AaBb' and 'aabb'"):
        model = LinearRegression().fit({"genes": ["AaBb", "aabb"] * 2}, [1, 3, 1, 3])
    assert model.coef_ == pytest.approx([2])


def test_missing_values_are_dropped_on_request():
    table = {"kind": ["a", "b", np.nan, "a", "c", "b"], "x": [1, 2, 3, 4, None, 7]}
    y = [1, 12, 0, 4, 0, np.nan]
    with pytest.raises(ValueError, match='missing="drop"'):
        LinearRegression().fit(table, y)
    model = LinearRegression(missing="drop").fit(table, y)
    assert model.terms_ == ["kind[b]", "x"] and "3 rows (2, 4, 5)" in str(model.summary())
    assert_allclose(model.predict({"kind": ["b", None], "x": [7, 1]}), [17, np.nan])
    assert_allclose(model.fit([1, np.nan, 2, 3], [2, 0, 4, 6]).predict([np.nan, 5]), [np.nan, 10])


DAYS = np.datetime64("2024-01-01") + np.arange(4)


@pytest.mark.parametrize(
    "spelt",
    [
        lambda days: days.astype("M8[ms]"),
        lambda days: days.astype("M8[ns]"),
        lambda days: days.tolist(),
        lambda days: days.astype(str),
        lambda days: pd.Series(days).dt.tz_localize("UTC").dt.tz_convert(datetime.timezone.max),
        lambda days: pytest.importorskip("polars").Series(days.astype("M8[ms]")),
    ],
)
def test_dates_are_days_in_any_unit(spelt):
    model = LinearRegression().fit({"day": DAYS.astype("M8[us]")}, [0, 0.25, 0.5, 0.75])
    assert_allclose(model.predict({"day": spelt(DAYS)}), [0, 0.25, 0.5, 0.75], atol=1e-12)
    assert model.fit(spelt(DAYS), [0, 2, 4, 6]).coef_ == pytest.approx([2])
    with pytest.raises(ValueError, match="fitted as dates"):
        model.predict([1.7e9])


@pytest.mark.parametrize(
    "features, X, message",
    [
        (None, TABLE[["size"]].sort_values("size"), "indexes differ"),
        (["kind + size"], TABLE, "a category can only multiply"),
        (["size / kind"], TABLE, "a category can only multiply"),
        (["kind * size * kind"], TABLE, "a category can only multiply"),
        (["log(kind * size)"], TABLE, "a category can only multiply"),
        (["2 * pi * size"], TABLE.assign(pi=TABLE["size"] ** 2), "pi could be a column"),
        (["intercept"], TABLE.assign(intercept=TABLE["size"]), "named 'intercept'"),
        (["kind", "kind[oak]"], TABLE.assign(**{"kind[oak]": TABLE["size"]}), "Two terms"),
        (["kind", "log(size - 5)"], TABLE, r"no finite value in row \d+.*size is"),
        (["sise"], TABLE, "no column 'sise'"),
        (["size", "size"], TABLE, "twice"),
        (["k"], {"k": ["a"] * 40}, "from 2 to 1,000 levels"),
        (None, {"x": ["?"] * 30 + [*range(10)]}, r"'\?' in row 0"),
        (None, {"x": ["1O", *range(39)]}, "'1O' in row 0"),
    ],
)
def test_mistakes_are_explained(features, X, message):
    with pytest.raises(ValueError, match=message):
        LinearRegression(features=features).fit(X, TABLE["y"])


def test_many_levels_cost_no_matrix_of_indicators_and_too_many_are_refused():
    codes = np.arange(50_000) % 100
    X = {"k": pd.Categorical(codes)}
    tracemalloc.start()
    model = LinearRegression().fit(X, codes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 100 * 8 / 4 and model.coef_ == pytest.approx(range(1, 100))
    with pytest.raises(ValueError, match="1,000 levels"):
        LinearRegression().fit({"k": pd.Categorical(np.arange(50_000) // 9)}, codes)


def test_rows_given_one_by_one():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"size": [1, 2, 3, 4], "soil": ["clay", "sand"] * 2, "y": [2, 14, 6, 18]})
    model = LinearRegression(features=["size", "soil"]).fit(table.to_dict("records"), "y")
    row = {"soil": "sand", "size": 5}
    for X in (row, [row], pd.Series(row), pd.Series(row, name="plot 7")):
        assert model.predict(X) == pytest.approx([20])
    assert LinearRegression().fit([1, 2], [3, 5]).predict(4) == pytest.approx([9])


def test_a_category_times_a_number_has_a_term_for_each_later_level():
    model = LinearRegression(features=["size", "`kind` * log(size)"]).fit(TABLE, "y")
    assert model.terms_ == ["size", "`kind`[elm] * log(size)", "`kind`[oak] * log(size)"]
    found = model.predict({"size": [2, 2, 2], "kind": ["ash", "elm", "oak"]})
    assert_allclose(found[1:] - found[0], model.coef_[1:] * np.log(2))


def test_a_column_named_pi_is_read_in_backticks_and_one_named_intercept_without_an_intercept():
    table = {"pi": [1, 2, 4], "intercept": [1, 0, 0], "y": [11, 4, 8]}
    model = LinearRegression(features=["2*`pi`", "intercept"], fit_intercept=False).fit(table, "y")
    assert_allclose(model.coef_, [1, 9])
    for target, weights in [("y*pi", None), ("y", "1/pi")]:
        with pytest.raises(ValueError, match="pi could be a column"):
            LinearRegression().fit(table, target, weights)


def test_a_level_may_be_called_nan():
    table = {"province": ["Nan", "Loei", "NAN.", "Nan", "Loei", "nan"], "y": [5, 1, 9, 5, 1, 9]}
    model = LinearRegression(missing="drop").fit({k: v[:2] + v[3:] for k, v in table.items()}, "y")
    assert model.terms_ == ["province[Nan]"] and model.summary().rows == 4


@pytest.mark.parametrize("library", ["pandas", "series", "polars", "pyarrow"])
def test_the_first_level_of_an_ordered_categorical_is_the_reference(library):
    values, order = ["high", "low", "medium"] * 2, ["none", "low", "medium", "high"]
    grades = pd.Categorical(values, order, ordered=True)
    if library == "polars":
        polars = pytest.importorskip("polars")
        table = polars.DataFrame({"grade": polars.Series(values, dtype=polars.Enum(order))})
    elif library == "pyarrow":
        table = pytest.importorskip("pyarrow").table(pd.DataFrame({"grade": grades}))
    else:
        table = {"grade": grades if library == "pandas" else pd.Series(grades)}
    model = LinearRegression().fit(table, [7, 1, 3] * 2)
    assert model.terms_ == ["grade[medium]", "grade[high]"] and model.coef_ == pytest.approx([2, 6])


def test_a_numeric_level_is_matched_by_its_value():
    model = LinearRegression().fit({"dose": pd.Categorical(["0.125", "2"] * 2)}, [1, 5, 1, 5])
    assert_allclose(model.predict({"dose": ["0,1250", "2.0", 0.125]}), [1, 5, 1])
    versions = LinearRegression().fit({"v": pd.Categorical(["1.1", "1.10"] * 2)}, [1, 5, 1, 5])
    assert_allclose(versions.predict({"v": ["1.10", "1.1"]}), [5, 1])


@pytest.mark.parametrize("spelt", [str, lambda x: (datetime.datetime.min + x).time(), lambda x: x])
def test_times_are_durations_in_days(spelt):
    times = [spelt(datetime.timedelta(hours=hours)) for hours in (0, 6, 12, 18)]
    assert LinearRegression().fit({"t": times}, [0, 1, 2, 3]).coef_ == pytest.approx([4])
