"""Batch normalisation, and what else a recurrent or a deep network is usually built with."""

import numpy as np
import pytest
from conftest import started

import minigraph as mg


def test_batch_normalization_moves_its_averages_only_while_training(path):
    x, training = mg.placeholder(mg.float32, [None, 2]), mg.placeholder(mg.bool)
    y = mg.layers.batch_normalization(x, momentum=0.5, epsilon=0, training=training)
    updates = mg.get_collection(mg.GraphKeys.UPDATE_OPS)
    session, rows = started(**path), [[1, 0], [3, 8]]
    assert session.run([y, updates], {x: rows, training: True})[0].tolist() == [[-1, -1], [1, 1]]
    found, _ = session.run([y, updates], {x: rows, training: False})
    np.testing.assert_allclose(found, (np.array(rows) - [1, 2]) / np.sqrt([1, 8.5]), 1e-6)
    assert [v.tolist() for v in session.run(mg.global_variables()[2:])] == [[1, 2], [1, 8.5]]
    assert [v.op.name.split("/")[1] for v in mg.trainable_variables()] == ["gamma", "beta"]


@pytest.mark.parametrize(("axis", "others"), [(1, (0, 2)), (-1, (0, 1)), ([1, 2], (0,))])
def test_batch_normalization_along_other_axes(axis, others):
    x = np.random.default_rng(0).normal(size=(4, 3, 2))
    y = mg.layers.batch_normalization(x, axis, training=True)
    expected = (x - x.mean(others, keepdims=True)) / np.sqrt(x.var(others, keepdims=True) + 1e-3)
    np.testing.assert_allclose(started().run(y), expected)


@pytest.mark.parametrize("shape", [(4, 4), (2, 5), (3, 2, 4)])
def test_an_orthogonal_start(shape):
    w = mg.get_variable("w", shape, initializer=mg.orthogonal_initializer(2, seed=0))
    matrix = started().run(w).reshape(-1, shape[-1])
    np.testing.assert_allclose(np.linalg.svdvals(matrix), 2, 1e-5)


def test_singular_values_that_repeat_or_are_not_finite(path):
    a = mg.placeholder(mg.float64, [None, 3, 2])
    s, u, _ = mg.svd(a)
    feed = {a: [np.eye(3, 2), np.full((3, 2), np.inf)]}
    values, vectors, (slope,) = mg.Session(**path).run([s, u, mg.gradients(s, a)], feed)
    np.testing.assert_allclose(values, [[1, 1], [np.nan, np.nan]])
    np.testing.assert_allclose(slope[0], np.eye(3, 2))
    assert np.isnan(vectors[1]).all()


def test_a_sequence_mask_is_as_long_as_the_longest(path):
    lengths = mg.placeholder(mg.int32, [None])
    mask = mg.sequence_mask(lengths, dtype=mg.float32)
    assert mg.Session(**path).run(mask, {lengths: [2, 1]}).tolist() == [[1, 1], [1, 0]]


def test_falling_rates():
    step = mg.placeholder(mg.int64)
    rates = [
        mg.train.polynomial_decay(1.0, step, 4, 0.2, power=2),
        mg.train.polynomial_decay(1.0, step, 4, 0.2, cycle=True),
        mg.train.inverse_time_decay(1.0, step, 4, 3, staircase=True),
    ]
    found = mg.Session().run(rates, {step: [0, 2, 6]})
    np.testing.assert_allclose(found, [[1, 0.4, 0.2], [1, 0.6, 0.4], [1, 1, 0.25]], 1e-6)
