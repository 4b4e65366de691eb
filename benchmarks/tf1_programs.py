"""Two TF1 programs, on minigraph beside TensorFlow: an LSTM and a sparse graph convolution.

    TF_USE_LEGACY_KERAS=1 python benchmarks/tf1_programs.py [--one-thread]

Each job runs in a process of its own, which is timed whole, and whose last steps give the time of
a warm one. Both libraries start from the same weights, and must give the same first losses.
`--one-thread` compares CPU times on one thread, which suits a busy machine.
"""

import importlib
import importlib.util
import json
import os
import sys
import time

import numpy as np
from processes import process_output

ONE_THREAD = "--one-thread" in sys.argv


def lstm(tf, random, rows, length, features, units):
    x, y = tf.placeholder(tf.float32, [None, None, features]), tf.placeholder(tf.float32, [None, 1])
    _, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(units), x, dtype=tf.float32)
    loss = tf.reduce_mean(tf.square(tf.layers.dense(state.h, 1) - y))
    series = random.standard_normal((rows, length, features), np.float32)
    return loss, {x: series, y: series[:, -3:, 0].sum(1, keepdims=True)}, {}


def graph_convolution(tf, random, nodes, links, features, words, dropout):
    """Two layers, whose features are sparse too. Dropout changes their number in every step."""

    def matrix(columns, count):
        places = np.sort(random.choice(nodes * columns, count, replace=False))
        indices, values = np.stack(np.divmod(places, columns), 1), np.full(count, 0.2, np.float32)
        return tf.SparseTensorValue(indices, values, np.array([nodes, columns]))

    a, x = tf.sparse_placeholder(tf.float32), tf.sparse_placeholder(tf.float32)
    labels, product = tf.placeholder(tf.int32, [None]), tf.sparse_tensor_dense_matmul
    keep, kept = tf.placeholder(tf.float32, []), x
    if dropout:
        kept = tf.sparse_retain(x, tf.random_uniform([words]) < keep) * (1 / keep)
    hidden = tf.nn.relu(product(a, product(kept, tf.get_variable("first", [features, 16]))))
    logits = product(a, hidden @ tf.get_variable("second", [16, 7]))
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    feed = {a: matrix(nodes, links), x: matrix(features, words), keep: 1.0}
    feed[labels] = random.integers(7, size=nodes, dtype=np.int32)
    return tf.reduce_mean(losses), feed, {keep: 1.0 - dropout}


# The number of steps, the program and its sizes. The graphs are the size of Cora and of PubMed.
JOBS = {
    "LSTM, 32 units, 32 sequences of 30": (1000, lstm, 32, 30, 4, 32),
    "LSTM, 128 units, 64 sequences of 100": (200, lstm, 64, 100, 16, 128),
    "graph convolution, 2,700 nodes": (200, graph_convolution, 2700, 13500, 1400, 50000, 0),
    "the same with sparse dropout": (200, graph_convolution, 2700, 13500, 1400, 50000, 0.5),
    "graph convolution, 20,000 nodes": (200, graph_convolution, 20000, 110000, 500, 10**6, 0),
    "that with sparse dropout": (200, graph_convolution, 20000, 110000, 500, 10**6, 0.5),
}


def trained(library, steps, program, *sizes):
    """The seconds of CPU so far, those of a warm step, and the first losses."""
    tf, random = importlib.import_module(library), np.random.default_rng(0)
    tf.disable_v2_behavior()
    loss, feed, later = program(tf, random, *sizes)
    train = tf.train.AdamOptimizer(0.003).minimize(loss)
    threads = dict.fromkeys(["intra_op_parallelism_threads", "inter_op_parallelism_threads"], 1)
    session = tf.Session(config=tf.ConfigProto(**threads) if ONE_THREAD else None)
    session.run(tf.global_variables_initializer())
    for variable in tf.trainable_variables():
        variable.load(random.normal(0, 0.1, variable.shape.as_list()), session)
    losses, times = [], []
    for step in range(steps):
        times.append(time.process_time() if ONE_THREAD else time.perf_counter())
        losses.append(float(session.run([train, loss], feed if step < 5 else feed | later)[1]))
    return time.process_time(), float(np.median(np.diff(times[steps // 2 :]))), losses[:5]


def measured(title, library):
    """The seconds of a warm step and of the whole process, and the first losses."""
    whole, said = process_output(__file__, title, library, *sys.argv[1:])
    cpu, step, losses = json.loads(said)
    return step, cpu if ONE_THREAD else whole, losses


if __name__ == "__main__" and sys.argv[2:]:
    print(json.dumps(trained(sys.argv[2], *JOBS[sys.argv[1]])))
elif __name__ == "__main__":
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    if ONE_THREAD:
        os.environ["OMP_NUM_THREADS"] = "1"
    print("| Program | Step, ms | TensorFlow | Ratio | Script, s | TensorFlow | Ratio |")
    print("| --- " * 7 + "|")
    for title in JOBS:
        (*ours, losses), theirs = measured(title, "minigraph"), [np.nan] * 2
        if importlib.util.find_spec("tensorflow"):
            *theirs, expected = measured(title, "tensorflow.compat.v1")
            np.testing.assert_allclose(losses, expected, 1e-3)
        pairs = zip(np.multiply(ours, [1e3, 1]), np.multiply(theirs, [1e3, 1]))
        cells = " | ".join(f"{a:.2f} | {b:.2f} | {b / a:.1f}" for a, b in pairs)
        print(f"| {title} | {cells} |", flush=True)
