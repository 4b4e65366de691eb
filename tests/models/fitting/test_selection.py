import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minigraph.models import LinearRegression, cross_validate_degrees, datasets, train_test_split

X, Y = ((c - c.mean()) / c.std(ddof=1) for c in datasets.load_fire_theft())


@pytest.mark.parametrize("folds", [None, 42])
def test_published_leave_one_out_errors(folds):
    scores = cross_validate_degrees(X, Y, [1, 2, 3], folds=folds)
    assert_allclose(scores.train_mse, [0.679687564917, 0.626181524441, 0.236241386344], rtol=1e-10)
    assert_allclose(scores.cv_mse, [0.894953784576, 1.110618001748, 0.418980220533], rtol=1e-10)
    assert scores.best == cross_validate_degrees(X, Y).best == 3


def test_an_outlying_weighted_row_is_really_left_out():
    x, y, weights = np.append(X, 1e5), np.append(Y, 0), 1 + np.arange(43) % 4
    errors = [
        np.polyval(np.polyfit(x[rest], y[rest], 2, w=weights[rest] ** 0.5), x[~rest]) - y[~rest]
        for rest in ~np.eye(43, dtype=bool)
    ]
    scores = cross_validate_degrees(x, y, [2], sample_weight=weights)
    assert_allclose(scores.cv_mse, np.average(np.ravel(errors) ** 2, weights=weights), rtol=1e-8)


@pytest.mark.parametrize("degree", [1, 2, 4])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_true_degree_is_chosen(degree, noise):
    x = np.linspace(-2, 2, 200)
    y = (x + 0.5) ** degree + np.random.default_rng(0).normal(0, noise, 200)
    assert cross_validate_degrees(x, y).best == degree


def test_few_rows_try_few_degrees_and_absurd_ones_are_refused():
    assert cross_validate_degrees([1, 2, 3, 4], [1, 4, 9, 16]).degrees == [1, 2]
    with pytest.raises(ValueError, match="from 1 to 30"):
        cross_validate_degrees(X, Y, range(1, 10**12))


@pytest.mark.parametrize("rows, size, held", [(506, 0.2, 102), (100, 0.07, 7), (10, 3, 3)])
def test_split_keeps_rows_together_and_loses_none(rows, size, held):
    y = np.arange(rows)
    train, test, y_train, y_test = train_test_split({"a": 2 * y}, list(y), test_size=size)
    assert len(y_test) == held and sorted([*y_train, *y_test]) == list(y)
    assert_array_equal([*train["a"], *test["a"]], 2 * np.append(y_train, y_test))
    assert_array_equal(train_test_split(y, test_size=size)[1], y_test)
    assert list(train_test_split(y, test_size=size, seed=1)[1]) != list(y_test)


@pytest.mark.parametrize("size", [0, 1.0, 20.0, -1, np.nan, 42, 1e308])
def test_split_refuses_an_empty_side(size):
    with pytest.raises(ValueError, match=r"test.size"):
        train_test_split(X, test_size=size)


def test_a_degree_that_swings_between_the_data_is_not_chosen():
    ages = np.repeat([1, 3, 7, 14, 28, 56, 90, 120, 180, 270, 365], 40)
    y = 10 * np.log(ages) + np.random.default_rng(0).normal(0, 2, len(ages))
    scores, between = cross_validate_degrees(ages, y), np.arange(28, 366)
    assert scores.degrees[np.argmin(scores.cv_mse)] in scores.swinging
    curve = np.polyval(np.polyfit(ages, y, scores.best), between)
    assert abs(curve - 10 * np.log(between)).max() < 20


def test_a_row_alone_in_its_level_is_not_scored():
    sides = ["a", "b"] * 20 + ["c", "d"]
    with_them = cross_validate_degrees({"x": X, "side": sides}, Y, [1, 2])
    without = cross_validate_degrees({"x": X[:40], "side": sides[:40]}, Y[:40], [1, 2])
    assert_allclose(with_them.cv_mse, without.cv_mse)


def test_a_gap_does_not_rule_out_a_curve_that_fits_closely():
    x = np.array([1, 2, 3, 4, 5, 6, 7, 8, 100.0])
    assert cross_validate_degrees(x, x**2 + 0.01 * np.sin(9 * x)).best == 2


@pytest.mark.parametrize(
    "package, make", [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_split_keeps_a_tables_names(package, make):
    table = getattr(pytest.importorskip(package), make)
    train, _ = train_test_split(table({"a": X, "b": Y, "c": 2 * X + 3 * Y}))
    model = LinearRegression().fit(train, "c")
    assert model.predict(table({"b": [1.0], "a": [0.0]})) == pytest.approx([3])
