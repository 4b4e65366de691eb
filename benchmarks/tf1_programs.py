"""Two TF1 programs, on minigraph beside TensorFlow: an LSTM and a sparse graph convolution.

    TF_USE_LEGACY_KERAS=1 python benchmarks/tf1_programs.py [--steps 300]

It needs the `fast` extra and the dependency group `tensorflow`. Both start from the same weights,
and must reach the same loss. The time is that of the steps after as many to warm up.
"""

import argparse
import time

import numpy as np
import tensorflow.compat.v1 as tf

import minigraph as mg


def lstm(m, random):
    """32 sequences of 30 steps and 4 features, through 32 units."""
    x, y = m.placeholder(m.float32, [None, 30, 4]), m.placeholder(m.float32, [None, 1])
    _, state = m.nn.dynamic_rnn(m.nn.rnn_cell.LSTMCell(32), x, dtype=m.float32)
    series = random.standard_normal((32, 30, 4), np.float32)
    loss = m.reduce_mean(m.square(m.layers.dense(state.h, 1) - y))
    return loss, {x: series, y: series[:, -3:, 0].sum(1, keepdims=True)}


def graph_convolution(m, random):
    """Two layers on 2,700 nodes with 13,500 links, which is about the size of Cora."""
    nodes, links, features, words, classes = 2700, 13500, 1400, 50000, 7

    def matrix(columns, count):
        places = np.sort(random.choice(nodes * columns, count, replace=False))
        indices, values = np.stack(np.divmod(places, columns), 1), np.full(count, 0.2, np.float32)
        return m.SparseTensorValue(indices, values, np.array([nodes, columns]))

    a, x = m.sparse_placeholder(m.float32), m.sparse_placeholder(m.float32)
    labels, product = m.placeholder(m.int32, [None]), m.sparse_tensor_dense_matmul
    hidden = m.nn.relu(product(a, product(x, m.get_variable("first", [features, 16]))))
    logits = product(a, hidden @ m.get_variable("second", [16, classes]))
    loss = m.reduce_mean(
        m.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    )
    answers = random.integers(classes, size=nodes, dtype=np.int32)
    return loss, {a: matrix(nodes, links), x: matrix(features, words), labels: answers}


def trained(m, program, steps):
    """The seconds for each step, and the first losses."""
    random = np.random.default_rng(0)
    with m.Graph().as_default(), m.Session() as session:
        loss, feed = program(m, random)
        train = m.train.AdamOptimizer(0.003).minimize(loss)
        session.run(m.global_variables_initializer())
        for variable in m.trainable_variables():
            variable.load(random.normal(0, 0.1, variable.shape.as_list()), session)
        losses = [session.run([train, loss], feed)[1] for _ in range(steps)]
        start = time.perf_counter()
        for _ in range(steps):
            session.run([train, loss], feed)
        return (time.perf_counter() - start) / steps, losses[:30]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps
    tf.disable_v2_behavior()
    for program in (lstm, graph_convolution):
        (ours, our_losses), (theirs, their_losses) = (trained(m, program, steps) for m in (mg, tf))
        np.testing.assert_allclose(our_losses, their_losses, 1e-3)
        print(
            f"{program.__name__}: minigraph {ours * 1e3:.2f} ms a step, TensorFlow "
            f"{theirs * 1e3:.2f} ms, ratio {theirs / ours:.1f}; loss {our_losses[-1]:.5f}"
        )
