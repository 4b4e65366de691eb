"""Times whole jobs on default settings, each in a process of its own, beside a peer.

python benchmarks/scripts.py
"""

import importlib.util
import sys
import time
from dataclasses import replace

import numpy as np
from cases import squared
from processes import process_output
from programs import ADAM, deep, dropout, stack_of
from runners import graph_runner, jax_runner


def graph_library(name):
    if name == "minigraph":
        import minigraph as tf
    else:
        import tensorflow.compat.v1 as tf

        tf.disable_v2_behavior()
    return tf


def seven_layers(library):
    """Timed from outside, from the start of the process."""
    case = stack_of(deep, squared, 64, 10, *[32] * 6, 1, **ADAM)
    step, result = (jax_runner if library == "jax" else graph_runner)(case, *case.arrays())
    for _ in range(20_000):
        step()
    result()


def changing_batches(library):
    """Seconds for 20,000 steps on 2 to 500 rows, planning and compiling included."""
    tf, random = graph_library(library), np.random.default_rng(0)
    xs, ys = random.normal(size=(500, 10)).astype("f"), random.normal(size=(500, 1)).astype("f")
    x, y = tf.placeholder(tf.float32, [None, 10]), tf.placeholder(tf.float32, [None, 1])
    w = [tf.Variable(random.normal(0, 0.1, s).astype("f")) for s in [(10, 16), 16, (16, 1), 1]]
    loss = tf.reduce_mean((deep(tf, w, x) - y) ** 2)
    train, session = tf.train.GradientDescentOptimizer(0.01).minimize(loss), tf.Session()
    session.run(tf.global_variables_initializer())
    start = time.perf_counter()
    for rows in random.integers(2, 501, 20_000).tolist():
        session.run(train, {x: xs[:rows], y: ys[:rows]})
    return time.perf_counter() - start


def first_hessian(library):
    """Seconds from the library being imported to the Hessian of a recurrence of 2,000 steps."""
    data, at = np.random.default_rng(0).normal(size=2000).astype("f"), np.float32([0.1, 0.2, 0.7])

    def variance(w, before, shock):
        return w[0] + w[1] * shock**2 + w[2] * before

    if library == "jax":
        import jax

        def loss(w):
            h = jax.lax.scan(lambda h, x: (variance(w, h, x),) * 2, 1.0, data[:-1])[1]
            return (jax.numpy.log(h) + data[1:] ** 2 / h).sum()

        start = time.perf_counter()
        np.asarray(jax.jit(jax.hessian(loss))(at))
    else:
        tf, start = graph_library(library), time.perf_counter()
        w = tf.placeholder(tf.float32, [3])
        h = tf.scan(lambda h, x: variance(w, h, x), data[:-1], 1.0)
        tf.Session().run(tf.hessians(tf.reduce_sum(tf.log(h) + data[1:] ** 2 / h), w), {w: at})
    return time.perf_counter() - start


def dropout_epochs(library):
    """Seconds for 100,000 steps with dropout and sparse labels: by `run_epochs`, or one by one."""
    case = dropout(32, 20, 64, 5)
    importlib.import_module(library)
    start = time.perf_counter()
    if library == "jax":
        step, result = jax_runner(case, *case.arrays())
        for _ in range(100_000):
            step()
    else:
        case = replace(case, job="epochs", batch=32, epochs=100_000)
        step, result = graph_runner(case, *case.arrays())
        step()
    result()
    return time.perf_counter() - start


JOBS = {
    "7 layers, Adam, 20,000 steps, from process start": (seven_layers, "jax"),
    "20,000 steps whose batch size changes each time": (changing_batches, "tensorflow"),
    "first Hessian of a recurrence of 2,000 steps": (first_hessian, "jax"),
    "100,000 steps with dropout, by `run_epochs`": (dropout_epochs, "jax"),
}
PEER_NAMES = {"jax": "JAX", "tensorflow": "TensorFlow"}


def seconds(job, library):
    runs = [process_output(__file__, job.__name__, library) for _ in range(3)]
    return sorted(whole if said == "None" else float(said) for whole, said in runs)[1]


if __name__ == "__main__" and sys.argv[1:]:
    print(globals()[sys.argv[1]](sys.argv[2]))
elif __name__ == "__main__":
    print("| Job | minigraph, s | Peer | Its time, s | Ratio |\n| --- | --- | --- | --- | --- |")
    for title, (job, peer) in JOBS.items():
        ours = seconds(job, "minigraph")
        theirs = seconds(job, peer) if importlib.util.find_spec(peer) else np.nan
        cells = title, f"{ours:.2f}", PEER_NAMES[peer], f"{theirs:.2f}", f"{theirs / ours:.1f}"
        print(f"| {' | '.join(cells)} |", flush=True)
