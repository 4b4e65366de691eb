import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minigraph.models import CurveFit, LinearRegression, PolynomialRegression, datasets, load
from minigraph.models.fitting.model_files import to_json
from minigraph.support.errors import CheckpointError, InvalidArgumentError

# All but by_hand.json were written by commit e8699bf, and results.json has what it made of them.
FORMAT_1 = Path(__file__).with_name("saved_in_format_1")
VERSION_1 = FORMAT_1 / "by_hand.json"
X, Y = datasets.load_boston_489()


def test_version_1_still_opens():
    # 1 + 2z + 4z**2 with z = (size - 10) / 2 is 91 - 19 size + size**2.
    model = load(VERSION_1)
    assert (model.intercept_, *model.coef_) == (91, -19, 1)
    assert model.predict({"size": [10, 14]}).tolist() == [1, 21]
    assert (model.terms_, model.target_name_, model.summary().rmse) == (
        ["size", "size^2"],
        "price",
        2,
    )


@pytest.mark.parametrize("name", ["line", "flag_squared", "through_zero", "ridge_by_descent"])
def test_models_of_an_earlier_release_open_whole(name, tmp_path):
    features, _ = datasets.load_boston()
    then = json.loads((FORMAT_1 / "results.json").read_text())[name]
    stored = json.loads((FORMAT_1 / f"{name}.json").read_text())
    load(FORMAT_1 / f"{name}.json").save(tmp_path / "again")
    for model in map(load, [FORMAT_1 / f"{name}.json", tmp_path / "again"]):
        predictions = model.predict(features["RM"] if name == "line" else features)[[0, 142, 505]]
        assert predictions == pytest.approx(then["predictions"], rel=1e-14)
        assert [model.intercept_, *model.coef_] == pytest.approx(then["estimates"], rel=1e-14)
        assert model.terms_ == then["terms"]
        assert stored["settings"].items() <= model.get_params().items()
        assert stored["quality"].items() <= vars(model.summary()).items()
        assert_array_equal(model.coef_stderr_, np.array(stored["stderrs"][1:], float))


def test_version_1_has_no_intervals_and_says_why():
    with pytest.raises(ValueError, match=r"format 1.*fit it again"):
        load(VERSION_1).predict_interval({"size": [10]})


# These were written by commit 2a49609, and results.json has what it made of them.
FORMAT_2 = Path(__file__).with_name("saved_in_format_2")
RESULTS_2 = json.loads((FORMAT_2 / "results.json").read_text())


@pytest.mark.parametrize("name", RESULTS_2)
def test_models_of_format_2_open_whole(name, tmp_path):
    pytest.importorskip("scipy")
    then, stored = RESULTS_2[name], json.loads((FORMAT_2 / f"{name}.json").read_text())
    rows = {key: x[[0, 142, 488]] for key, x in (TABLE | {"twice": 2 * X["RM"]}).items()}
    load(FORMAT_2 / f"{name}.json").save(tmp_path / "again")
    for model in map(load, [FORMAT_2 / f"{name}.json", tmp_path / "again"]):
        summary = model.summary()
        assert (summary.names, summary.estimates.tolist()) == (then["names"], then["estimates"])
        assert model.get_params() == stored["settings"]
        assert json.loads(to_json(vars(model.quality_))) == stored["quality"]
        assert_allclose(model.predict(rows), then["predictions"], 1e-13)
        assert_allclose(np.nan_to_num(summary.intervals), then["intervals"], 1e-12)
        assert ("no profile" in str(summary)) == ("f" in stored["settings"])
        # The file does not say which combinations of dependent columns are determined.
        known = np.nan if name == "dependent" else 1
        found = model.predict_interval(rows, kind="confidence")
        assert_allclose(found, known * np.array(then["confidence"]), 1e-12)
        if name == "weighted":
            with pytest.raises(ValueError, match="give the new rows' own sigma or weights"):
                model.predict_interval(rows)
            average = model.predict_interval(rows, sample_weight=np.mean(1 / X["LSTAT"]))
            assert_allclose(average, then["prediction"], 1e-12)
        else:
            assert_allclose(
                model.predict_interval(rows), known * np.array(then["prediction"]), 1e-12
            )


DAYS = np.datetime64("2020-01-01") + np.arange(489)
TABLE = X | {"value": Y, "side": np.where(X["PTRATIO"] > 19, "east", "west"), "day": DAYS}
MODELS = {
    "line": LinearRegression(solver="gd"),
    "polynomial": PolynomialRegression(np.int64(4), fit_intercept=False),
    "expressions": PolynomialRegression(features=["log(RM)", "side"], missing="drop"),
    "formula": CurveFit("a * RM^n / LSTAT + c", {"a": 1e5}, fixed={"c": 1}, bounds={"n": [0, 9]}),
    "products": LinearRegression(features=["RM", "RM*side"]),
    "groups": CurveFit("a[side] * RM^n", {"a": 1e4, "n": 2}),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_loaded_model_is_the_same_to_the_bit(tmp_path, kind):
    pytest.importorskip("scipy")
    model = MODELS[kind].fit(TABLE, "value", sigma="LSTAT" if kind == "expressions" else None)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))
    np.testing.assert_allclose(loaded.predict_interval(TABLE), model.predict_interval(TABLE), 1e-12)
    assert loaded.outside_range(TABLE | {"RM": X["RM"] + 9}).all()
    assert str(loaded.summary()) == str(model.summary())
    loaded.draw().save(tmp_path / "graph.dot")
    assert "mse" in (tmp_path / "graph.dot").read_text("utf-8")


@pytest.mark.parametrize("kind", ["expressions", "formula"])
def test_any_wrong_value_in_a_file_is_harmless_or_refused(tmp_path, kind):
    pytest.importorskip("scipy")
    MODELS[kind].fit(TABLE, "value").save(tmp_path / "model")
    row = {name: column[:1] for name, column in TABLE.items()}
    fields, refused = json.loads((tmp_path / "model").read_text()), 0
    for owner in (fields, *(x for x in fields.values() if isinstance(x, dict))):
        for key, right in list(owner.items()):
            for owner[key] in (None, -1, "a", [], right):
                (tmp_path / "model").write_text(json.dumps(fields))
                try:
                    model = load(tmp_path / "model")
                    assert model.predict_interval(row).shape == (1, 2) and str(model.summary())
                except InvalidArgumentError:
                    pass
                except CheckpointError:
                    refused += 1
    assert refused > 60


def test_a_function_is_not_saved(tmp_path):
    pytest.importorskip("scipy")
    with pytest.raises(ValueError, match="formula as text"):
        CurveFit(lambda x, a: a * x, [1]).fit([1, 2], [2, 4]).save(tmp_path / "model")


def test_a_file_cut_anywhere_is_refused(tmp_path):
    text = VERSION_1.read_bytes().strip()
    for end in range(0, len(text), 7):
        (tmp_path / "cut").write_bytes(text[:end])
        with pytest.raises(CheckpointError, match="damaged"):
            load(tmp_path / "cut")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 4}, "Upgrade"),
        ({"format": "other"}, "not a saved minigraph model"),
        ({"basis": {"centre": [0], "scale": [1], "degree": 10**12, "intercept": True}}, "degree"),
        ({"basis": {"centre": [0], "scale": [0], "degree": 2, "intercept": True}}, "scale"),
        ({"parameters": [1, 2]}, "should be 3 numbers"),
        ({"parameters": [1, None, 3]}, "should be 3 numbers"),
        ({"features": ["a", "b"]}, "a name"),
        ({"quality": {}}, "no 'mse'"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(tmp_path, change, message):
    (tmp_path / "model").write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    with pytest.raises(CheckpointError, match=message):
        load(tmp_path / "model")


def test_an_interrupted_save_keeps_the_old_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load(VERSION_1).save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
