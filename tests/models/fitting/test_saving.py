import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from minigraph.models import LinearRegression, PolynomialRegression, datasets, load
from minigraph.support.errors import CheckpointError

VERSION_1 = Path(__file__).with_name("model-version-1.json")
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


@pytest.mark.parametrize(
    "model",
    [LinearRegression(l2=1, solver="gd"), PolynomialRegression(np.int64(4), fit_intercept=False)],
    ids=["line", "polynomial"],
)
def test_a_loaded_model_is_the_same_to_the_bit(tmp_path, model):
    model.fit(X, Y).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert str(loaded.summary()) == str(model.summary())


def test_a_file_cut_anywhere_is_refused(tmp_path):
    text = VERSION_1.read_bytes().strip()
    for end in range(0, len(text), 7):
        (tmp_path / "cut").write_bytes(text[:end])
        with pytest.raises(CheckpointError, match="damaged"):
            load(tmp_path / "cut")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 2}, "Upgrade"),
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
