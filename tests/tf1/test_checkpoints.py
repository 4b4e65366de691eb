"""Checkpoints that TensorFlow wrote, by `tests/beside_tensorflow.py`."""

import json
import shutil

import numpy as np
import pytest
from conftest import started
from tf1_model import FOLDER, losses_of_training, predictions_around_a_step, tagger, trained_model

import minigraph as mg
from minigraph.train import bundles

FILES = ["checkpoint", "model-4.index", "model-4.data-00000-of-00001"]


@pytest.fixture
def prefix(tmp_path):
    for name in FILES:
        shutil.copy(FOLDER / name, tmp_path)
    return str(tmp_path / "model-4")


def test_training_goes_on_as_it_did_in_tensorflow(prefix, tmp_path):
    assert mg.train.checkpoint_exists(prefix) and mg.train.latest_checkpoint(tmp_path) == prefix
    model, session = trained_model(mg), mg.Session()
    mg.train.Saver().restore(session, prefix)
    assert session.run(mg.train.get_global_step()) == 4
    assert np.array_equal(session.run(mg.global_variables("of_each")), [[[0, 1, 1]]] * 7)
    expected = json.loads((FOLDER / "losses.json").read_text())
    np.testing.assert_allclose(losses_of_training(session, *model), expected, 1e-4)


def test_names_shapes_and_files_must_be_there(prefix, tmp_path):
    step, session = mg.Variable(np.int64(0), name="mine"), mg.Session()
    mg.train.Saver({"global_step": step}).restore(session, prefix)
    assert session.run(step) == 4
    for name, problem in [("mine", "no variable named 'mine'"), ("Variable", r"shape \(0, 2\)")]:
        with pytest.raises(mg.errors.CheckpointError, match=problem):
            mg.train.Saver({name: step}).restore(session, prefix)
    (tmp_path / FILES[2]).unlink()
    with pytest.raises(mg.errors.CheckpointError, match=FILES[2]):
        mg.train.Saver({"global_step": step}).restore(session, prefix)


def test_saving_leaves_its_files_alone(prefix, tmp_path):
    step = mg.train.create_global_step()
    session, saver = started(), mg.train.Saver(max_to_keep=1)
    saver.restore(session, saver.save(session, prefix))
    assert session.run(step) == 0
    assert saver.save(session, prefix, 5) == mg.train.latest_checkpoint(tmp_path)
    assert all((tmp_path / x).read_bytes() == (FOLDER / x).read_bytes() for x in FILES)


def test_its_record_has_escapes_and_whole_paths(tmp_path):
    (tmp_path / "checkpoint").write_text(
        'model_checkpoint_path: "caf\\303\\251 \\"2\\""\nall_model_checkpoint_paths: "/old/m"\n'
    )
    paths = mg.train.get_checkpoint_state(tmp_path).all_model_checkpoint_paths
    assert paths == ["/old/m", str(tmp_path / 'café "2"')]
    assert mg.train.latest_checkpoint(tmp_path) is None


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_fuzzed_files(prefix, tmp_path, name, checksums, monkeypatch):
    """Without checksums the damage reaches the parser, which must still raise only our error."""
    trained_model(mg)
    session, saver, variables = started(), mg.train.Saver(), mg.global_variables()
    start, whole = session.run(variables), (tmp_path / name).read_bytes()
    saver.restore(session, prefix)
    saved, random, refusals = session.run(variables), np.random.default_rng(0), 0
    if not checksums:
        monkeypatch.setattr(bundles, "_checked", lambda data, checksum: data)
    for trial in range(40):
        at, junk = random.integers(len(whole)), random.bytes(random.integers(1, 4))
        (tmp_path / name).write_bytes(
            whole[:at] + (junk + whole[at + len(junk) :]) * (trial % 4 > 0)
        )
        session.load(dict(zip(variables, start)))
        try:
            saver.restore(session, mg.train.latest_checkpoint(tmp_path))
            expected = saved if checksums else []
        except mg.errors.CheckpointError:
            expected, refusals = start, refusals + 1
        assert all(map(np.array_equal, session.run(variables), expected))
    assert refusals >= 5


def test_one_checkpoint_stays_for_each_period(tmp_path, monkeypatch):
    mg.Variable(0)
    monkeypatch.setattr("time.time", lambda: minutes * 60)
    minutes, session = 0, started()
    saver = mg.train.Saver(max_to_keep=1, keep_checkpoint_every_n_hours=1)
    for minutes in range(25, 200, 25):
        saver.save(session, tmp_path / "m", minutes)
    assert {x.stem for x in tmp_path.glob("*.npz")} == {"m-75", "m-125", "m-175"}


def test_a_recurrent_network_predicts_and_learns_as_it_did_in_tensorflow(path):
    model, session = tagger(mg), mg.Session(**path)
    mg.train.Saver().restore(session, FOLDER / "tagger")
    expected = json.loads((FOLDER / "predictions.json").read_text())
    np.testing.assert_allclose(predictions_around_a_step(session, *model), expected, 1e-4)


def test_a_missing_variable_is_shown_beside_the_nearest_names():
    saver = mg.train.Saver([mg.get_variable("model/words", [5, 2])])
    with pytest.raises(mg.errors.CheckpointError, match=r"nearest names are \['tagger/words'"):
        saver.restore(mg.Session(), FOLDER / "tagger")
