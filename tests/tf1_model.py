"""Models for either library, whose checkpoints TensorFlow wrote."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "tf1" / "from_tensorflow"


def trained_model(m):
    """A training step with three optimizers, among variables of each dtype."""
    x, step = m.constant([[0.5], [-1.0], [2.0]]), m.train.get_or_create_global_step()
    for dtype in ("float16", "float64", "int8", "int16", "int32", "uint8", "bool"):
        m.Variable(np.array([[0, 1, 1]], dtype), False, name=f"of_each_dtype/{dtype}")
    m.Variable(np.zeros((0, 2)), False)
    with m.variable_scope("net", initializer=m.constant_initializer(0.25)):
        y = m.layers.dense(x, 2, m.tanh)
        loss = m.reduce_sum(m.square(m.layers.dense(y, 1) - x))
    with m.variable_scope("a"), m.name_scope("b"):
        steps = [m.train.AdamOptimizer(0.1, beta).minimize(loss, step) for beta in (0.9, 0.0)]
    return [*steps, m.train.AdadeltaOptimizer(1.0, epsilon=0.01).minimize(loss)], loss


def losses_of_training(session, steps, loss):
    return [[session.run(step), float(session.run(loss))][1] for step in steps * 2]


def tagger(m):
    """A recurrent network's predictions for three padded sequences, and its training step."""
    cells, ids = m.nn.rnn_cell, np.arange(12).reshape(3, 4) ** 2 % 5
    with m.variable_scope("tagger"):
        x = m.nn.embedding_lookup(m.get_variable("words", [5, 2]), ids)
        stack = cells.MultiRNNCell([cells.LSTMCell(3, True, num_proj=2), cells.GRUCell(2)])
        both, _ = m.nn.bidirectional_dynamic_rnn(
            stack, cells.DropoutWrapper(cells.BasicLSTMCell(2)), x, [4, 1, 3], dtype=m.float32
        )
        logits = m.layers.Dense(2)(m.concat(both, 2))
    loss = m.losses.sparse_softmax_cross_entropy(ids % 2, logits)
    return m.nn.softmax(logits), m.train.AdamOptimizer(0.05).minimize(loss)


def predictions_around_a_step(session, predictions, step):
    before, _ = session.run(predictions), session.run(step)
    return [before.tolist(), session.run(predictions).tolist()]
