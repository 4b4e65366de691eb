"""What `tf1_table.py` cannot show: feeding a state, dropout, and mistakes."""

import numpy as np
import pytest
from conftest import started

import minigraph as tf
from minigraph.contrib import rnn


def test_a_fetched_state_is_fed_back(path):
    x = tf.placeholder(tf.float32, [2, None, 1])
    cell = rnn.MultiRNNCell([rnn.BasicLSTMCell(3), rnn.GRUCell(2)])
    start = cell.zero_state(2, tf.float32)
    _, last = tf.nn.dynamic_rnn(cell, x, initial_state=start)
    session, data = started(**path), np.arange(12).reshape(2, 6, 1) / 9
    halfway, whole = (session.run(last, {x: data[:, :steps]}) for steps in (2, 6))
    resumed = session.run(last, {x: data[:, 2:], start: halfway})
    np.testing.assert_allclose(resumed[0].c, whole[0].c, 1e-5)
    np.testing.assert_allclose(resumed[1], whole[1], 1e-5)
    assert len(cell.trainable_variables) == 6 and cell.state_size == ((3, 3), 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="needs 2 values"):
        session.run(last, {x: data, start: halfway[:1]})


def test_dropout_is_fresh_at_each_step_and_spares_an_lstms_memory():
    keep, cell, x = tf.placeholder(tf.float32), rnn.LSTMCell(50), tf.ones([20, 2, 1])
    plain, _ = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)
    dropped, _ = tf.nn.dynamic_rnn(rnn.DropoutWrapper(cell, 1.0, keep, seed=1), x, dtype="float")
    _, state = tf.nn.dynamic_rnn(rnn.DropoutWrapper(cell, state_keep_prob=keep), x, dtype="float")
    plain, dropped, state = started().run([plain, dropped, state], {keep: 0.5})
    kept = dropped != 0
    np.testing.assert_allclose(dropped[kept], 2 * plain[kept], 1e-5)
    assert 0.4 < kept.mean() < 0.6 and 0.4 < (kept[:, 0] == kept[:, 1]).mean() < 0.6
    assert rnn.DropoutWrapper(cell).trainable_variables == tf.global_variables()
    assert state.c.all() and not state.h.all()


def test_mistakes():
    x = tf.ones([1, 2, 1])
    with pytest.raises(ValueError, match="initial_state, or a dtype"):
        tf.nn.dynamic_rnn(rnn.GRUCell(1), x)
    with pytest.raises(ValueError, match="list of inputs"):
        tf.nn.static_rnn(rnn.GRUCell(1), x, dtype=tf.float32)
    with pytest.raises(tf.errors.ShapeError):
        tf.nn.dynamic_rnn(rnn.GRUCell(1), tf.ones([3, 2, 1]), [1], dtype=tf.float32)
    with pytest.raises(ValueError, match="no activation called 'tan h'"):
        rnn.GRUCell(1, "tan h")
    with pytest.raises(NotImplementedError, match="variational_recurrent"):
        rnn.DropoutWrapper(rnn.GRUCell(1), variational_recurrent=True)
