import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import minigraph as mg
from minigraph.support.errors import CheckpointError


def saved(path, *values):
    """Saves unnamed variables with these values, and starts a new graph."""
    for value in values:
        mg.Variable(value)
    with mg.Session() as session:
        mg.global_variables_initializer().run()
        mg.train.Saver().save(session, path)
    mg.reset_default_graph()


def assert_refused(path, values, match):
    variables, session = [mg.Variable(value) for value in values], mg.Session()
    session.run(mg.global_variables_initializer())
    with pytest.raises(CheckpointError, match=match):
        mg.train.Saver().restore(session, path)
    assert [x.tolist() for x in session.run(variables)] == values
    mg.reset_default_graph()


def test_training_resumes_bit_for_bit_dropout_included(tmp_path, path):
    mg.set_random_seed(3)
    hidden = mg.nn.dropout(mg.layers.dense(mg.ones([4, 3]), 5, name="a/..\\:0"), 0.5)
    step = mg.train.get_or_create_global_step()
    train = mg.train.AdamOptimizer(0.1).minimize(mg.nn.l2_loss(hidden - 1), step)
    saver, first, second = (
        mg.train.Saver(),
        mg.Session(**path),
        mg.Session(**path),
    )
    first.run(mg.global_variables_initializer())
    for _ in range(3):
        first.run(train)
    assert saver.save(first, tmp_path / "new" / "model", step) == str(tmp_path / "new" / "model-3")
    saver.restore(second, mg.train.latest_checkpoint(tmp_path / "new"))
    for session in (first, second) * 3:
        session.run(train)
    ours, theirs = (session.run(mg.global_variables()) for session in (first, second))
    assert [x.tobytes() for x in ours] == [x.tobytes() for x in theirs]


def test_format_1_opens():
    w, step = mg.Variable(np.zeros((2, 2), "f"), name="w"), mg.Variable(np.int64(0), name="step")
    session = mg.Session()
    mg.train.Saver().restore(session, Path(__file__).with_name("checkpoint-format-1.npz"))
    assert (session.run(w).tolist(), session.run(step)) == ([[1.5, -2], [0, 4]], 7)


@pytest.mark.parametrize(
    ("built", "match"),
    [
        ([0.0, [0.0, 0.0, 0.0]], r"shape \(2,\)"),
        ([0.0, [0, 0]], "dtype float32"),
        ([0.0, [0.0, 0.0], 0.0], "no variable named 'Variable_2'"),
        ([0.0], "more unnamed variables"),
    ],
)
def test_a_mismatch_changes_nothing(tmp_path, built, match):
    saved(tmp_path / "model", 1.0, [2.0, 3.0])
    assert_refused(tmp_path / "model", built, match)


def test_a_model_restores_without_its_optimizer_or_averages(tmp_path):
    loss = mg.Variable(4.0)
    with mg.variable_scope("train"):
        mg.train.AdamOptimizer().minimize(loss), mg.train.ExponentialMovingAverage(0.9).apply()
    saved(tmp_path / "model")
    w, session = mg.Variable(0.0), mg.Session()
    mg.train.Saver().restore(session, tmp_path / "model")
    assert session.run(w) == 4


def test_a_missing_checkpoint(tmp_path):
    assert_refused(tmp_path / "nothing", [0.0], "No such file")
    assert_refused(mg.train.latest_checkpoint(tmp_path), [0.0], "found no checkpoint")


def test_every_truncation_is_refused_and_no_flipped_byte_gives_a_wrong_value(tmp_path):
    file = tmp_path / "model.npz"
    saved(file, [1.0, 2.0])
    whole = file.read_bytes()
    w, session, saver = mg.Variable([0.0, 0.0]), mg.Session(), mg.train.Saver()
    for at in range(len(whole)):
        file.write_bytes(whole[:at])
        with pytest.raises(CheckpointError):
            saver.restore(session, file)
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            saver.restore(session, file)
        except CheckpointError:
            continue
        assert session.run(w).tolist() == [1, 2]


@pytest.mark.parametrize("member", ["0.npy", "header.npy"])
@pytest.mark.parametrize(
    "claim", [{"descr": "|u1", "shape": (10**13,)}, {"descr": "|O", "shape": ()}]
)
def test_a_file_that_claims_terabytes_or_holds_a_pickle(tmp_path, member, claim):
    saved(tmp_path / "good", 1.0)
    forged = io.BytesIO()
    np.lib.format.write_array_header_1_0(forged, {"fortran_order": False, **claim})
    with (
        zipfile.ZipFile(tmp_path / "good.npz") as good,
        zipfile.ZipFile(tmp_path / "bad.npz", "w") as bad,
    ):
        for name in good.namelist():
            bad.writestr(name, forged.getvalue() if name == member else good.read(name))
    assert_refused(tmp_path / "bad", [0.0], "Cannot restore")


def test_a_newer_format_is_named(tmp_path):
    header = json.dumps({"format": "minigraph checkpoint", "version": 2}).encode()
    np.savez(tmp_path / "new", header=np.frombuffer(header, np.uint8))
    assert_refused(tmp_path / "new", [0.0], "newer minigraph")


def test_only_the_latest_are_kept(tmp_path):
    saver, session = mg.train.Saver({"w": mg.Variable(1)}, max_to_keep=2), mg.Session()
    session.run(mg.global_variables_initializer())
    for step in (1, 2, 3, 3):
        saver.save(session, tmp_path / "m", step)
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", "m-2.npz", "m-3.npz"]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_kill_during_a_save_leaves_the_old_checkpoint(tmp_path):
    saved(tmp_path / "model", 1.0)
    script = """if True:
        import os, signal, sys, numpy, minigraph as mg
        numpy.savez = lambda file, **_: (file.write(b"PK"), file.flush(), os.kill(os.getpid(), 9))
        w, session = mg.Variable(2.0), mg.Session()
        session.run(w.initializer)
        mg.train.Saver().save(session, sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "model"]).returncode == -9
    w, session = mg.Variable(0.0), mg.Session()
    mg.train.Saver().restore(session, mg.train.latest_checkpoint(tmp_path))
    assert session.run(w) == 1


def two_optimizers_and_some_noise(tf):
    tf.set_random_seed(1)
    with tf.variable_scope("net"):
        w = tf.get_variable("w", initializer=[1.0, 2.0])
        noise = [tf.nn.dropout(tf.ones([64]), 0.5), tf.random_normal([2], seed=7, name="z")]
    noise += [tf.truncated_normal([2]), tf.random_uniform([9], 0, 100, tf.int32)]
    with tf.variable_scope("train"):
        inside = tf.train.AdamOptimizer(0.1).minimize(w * w)
    return w, noise, inside, tf.train.AdamOptimizer(0.1, 0.5).minimize(w * w)


def test_state_and_draw_counts_that_version_0_1_saved(path):
    w, noise, *steps = two_optimizers_and_some_noise(mg)
    session, fresh = mg.Session(**path), mg.Session(**path)
    mg.train.Saver().restore(session, Path(__file__).with_name("checkpoint-format-1-scopes.npz"))
    for step in steps:
        session.run(step)
    # Version 0.1 went on to these values, and had drawn from its random ops 1, 2, 3 and 4 times.
    assert session.run(w) == pytest.approx([0.41181349754333496, 1.4041322469711304], rel=1e-6)
    for drawn, x in enumerate(noise, 1):
        np.testing.assert_array_equal(session.run(x), [fresh.run(x) for _ in range(drawn + 1)][-1])


@pytest.fixture
def session():
    mg.Variable(1.0, name="w")
    with mg.Session() as session:
        mg.global_variables_initializer().run()
        yield session


def test_saves_without_state_neither_count_nor_delete(tmp_path, session):
    saver = mg.train.Saver()
    best = saver.save(session, tmp_path / "best")
    snapshots = [saver.save(session, tmp_path / "m", at, write_state=False) for at in range(8)]
    assert all(map(mg.train.checkpoint_exists, [best, *snapshots]))
    assert [mg.train.latest_checkpoint(tmp_path)] == saver.last_checkpoints == [best]


@pytest.mark.parametrize("count", [-1, 0.5, float("nan")])
def test_a_count_to_keep_that_is_no_count(count, session):
    with pytest.raises(ValueError, match="max_to_keep"):
        mg.train.Saver(max_to_keep=count)


def test_the_record_of_a_folder(tmp_path, session):
    saver = mg.train.Saver(max_to_keep=2)
    assert mg.train.get_checkpoint_state(tmp_path) is None
    paths = [saver.save(session, tmp_path / "m", at) for at in range(3)]
    state = mg.train.get_checkpoint_state(tmp_path)
    assert (state.model_checkpoint_path, state.all_model_checkpoint_paths) == (paths[2], paths[1:])
    assert list(map(mg.train.checkpoint_exists, paths)) == [False, True, True]
    os.remove(paths[2] + ".npz")
    assert mg.train.latest_checkpoint(tmp_path) is None
    (tmp_path / "checkpoint").write_text('{"latest": "m-1"}')  # As version 0.1 wrote it.
    assert mg.train.latest_checkpoint(tmp_path) == paths[1]


@pytest.mark.parametrize("text", ["my notes", '{"latest": "m", "mine": 1}'])
def test_anothers_file_called_checkpoint_is_left_alone(tmp_path, session, text):
    (tmp_path / "checkpoint").write_text(text)
    with pytest.raises(CheckpointError, match="not minigraph's"):
        mg.train.latest_checkpoint(tmp_path)
    for step in (1, 2):
        path = mg.train.Saver().save(session, tmp_path / "m", step)
        assert mg.train.latest_checkpoint(tmp_path) == path
    assert (tmp_path / "checkpoint").read_text() == text


def test_a_folder_called_checkpoint(tmp_path, session):
    (tmp_path / "checkpoint").mkdir()
    assert mg.train.latest_checkpoint(tmp_path) is None
    assert mg.train.Saver().save(session, tmp_path / "m") == mg.train.latest_checkpoint(tmp_path)


def test_data_in_an_npz_file_is_neither_replaced_nor_deleted(tmp_path, session):
    saver = mg.train.Saver(max_to_keep=1)
    saver.save(session, tmp_path / "iris")
    np.savez(tmp_path / "iris", rows=[1, 2])
    with pytest.raises(CheckpointError, match="not a minigraph checkpoint"):
        saver.save(session, tmp_path / "iris")
    saver.save(session, tmp_path / "other")
    assert np.load(tmp_path / "iris.npz")["rows"].tolist() == [1, 2]


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_pruning_deletes_a_link_and_not_what_it_leads_to(tmp_path, session):
    saver = mg.train.Saver(max_to_keep=1)
    (tmp_path / "first.npz").symlink_to("archive.npz")
    (tmp_path / "third.npz").symlink_to("second.npz")
    for name in ("first", "second", "third"):
        saver.save(session, tmp_path / name)
    assert sorted(os.listdir(tmp_path)) == ["archive.npz", "checkpoint", "second.npz", "third.npz"]
