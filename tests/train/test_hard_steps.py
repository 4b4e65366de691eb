"""Optimizers on rows that `gather` read, in float16, and under gradients that never change."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimizer_table import MORE_OPTIMIZERS, OPTIMIZERS, ROWS_READ, sparse_path

import minigraph as mg

MAKERS = {name: make for name, (make, _) in OPTIMIZERS.items()} | MORE_OPTIMIZERS


def started(**options):
    session = mg.Session(**options)
    session.run(mg.global_variables_initializer())
    return session


@pytest.mark.parametrize("name", MAKERS)
def test_a_row_steps_only_when_it_is_read(name, path):
    """TF1 adds up a row's gradients and steps it as if it were a variable of its own, with no step
    at all when it is not read. Only Adam steps such a row, with a gradient of 0."""
    found = sparse_path(mg, MAKERS[name], **path)
    rows, uses = [mg.Variable(row) for row in found[0]], mg.placeholder(mg.float64)
    steps = [MAKERS[name](mg, 0.1).minimize(uses * row * row) for row in rows]
    session = started(compile=False)
    for (once, twice), table in zip(ROWS_READ, found[1:], strict=True):
        for at, step in enumerate(steps):
            count = once.count(at) + 2 * np.ravel(twice).tolist().count(at)
            if count or "adam" in name:
                session.run(step, {uses: count})
        assert_allclose(table, session.run(rows), rtol=1e-12)


def test_a_table_that_is_also_used_whole_steps_whole(path):
    table, i = mg.Variable([0.0, 0.0]), mg.placeholder(mg.int32)
    train = mg.train.MomentumOptimizer(1, 0.5).minimize(mg.gather(table, i) + 0 * table[0])
    session = started(**path)
    assert [session.run([train, table], {i: row})[1][0] for row in (0, 1)] == [-1, -1.5]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_centred_rmsprop_under_a_steady_gradient(dtype, path):
    w = mg.Variable(np.zeros(3, dtype))
    train = mg.train.RMSPropOptimizer(1e-6, centered=True).minimize([3.9, 0.7, 11.3] * w)
    session = started(**path)
    for _ in range(400):
        session.run(train)
    assert (session.run(w) < 0).all()


@pytest.mark.parametrize("name", MAKERS)
def test_float16_steps_as_float64_does(name, path):
    """The squares of these gradients, like every `epsilon`, are out of float16's range."""
    gradient = np.float16([0, 1e-4, 300])
    variables = [mg.Variable(np.zeros(3, dtype)) for dtype in (np.float16, np.float64)]
    steps = [MAKERS[name](mg, 0.1).minimize(gradient * w) for w in variables]
    session = started(**path)
    for _ in range(3):
        session.run(steps)
    assert_allclose(*session.run(variables), rtol=3e-3, atol=1e-7)


def test_state_saved_as_float16_restores(tmp_path):
    header = {"format": "minigraph checkpoint", "version": 1, "draws": {}}
    text = json.dumps(header | {"variables": ["w", "w/Momentum"]}).encode()
    arrays = {"0": np.float16([1]), "1": np.float16([0.5])}
    np.savez(tmp_path / "old.npz", header=np.frombuffer(text, np.uint8), **arrays)
    w = mg.Variable(np.float16([0]), name="w")
    train, session = mg.train.MomentumOptimizer(1, 0.5).minimize(w), mg.Session()
    mg.train.Saver().restore(session, tmp_path / "old")
    assert session.run([train, w])[1] == -0.25
