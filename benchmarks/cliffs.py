"""Times the uses that could be far slower than their neighbours, each on default settings.

python benchmarks/cliffs.py [FUNCTION ...]
"""

import importlib.util
import sys
import tempfile
import time
from functools import partial

import numpy as np
from processes import process_output
from scripts import graph_library

import minigraph as mg

RANDOM = np.random.default_rng(0)


def seconds(work, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def best(work, repeats=1):
    return min(seconds(work, repeats) for _ in range(5))


def started(tf=mg, **options):
    session = tf.Session(**options)
    session.run(tf.global_variables_initializer())
    return session


def table(*header):
    print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")


def row(title, *figures):
    cells = (f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in figures)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def loop_gradients():
    table("The gradient of a loop that reads", "1,000 iterations, µs", "10,000, µs", "Ratio")
    for title, read in {
        "`x[:, i]`": lambda x, i: x[:, i],
        "`x[i, 0]`": lambda x, i: x[i, 0],
        "`x[i : i + 2]`": lambda x, i: x[i : i + 2],
        "`gather(x, i, axis=1)`": lambda x, i: mg.gather(x, i, axis=1),
        "`x[i]` in a `cond`": lambda x, i: mg.cond(i % 3 > 0, lambda: x[i], lambda: mg.ones([4])),
    }.items():
        times = []
        for n in 1000, 10_000:
            mg.reset_default_graph()
            x = mg.Variable(mg.ones([4, n + 1] if "1)" in title or ":, " in title else [n + 1, 4]))
            total = mg.while_loop(
                lambda i, _: i < n,
                lambda i, h: (i + 1, mg.tanh(h + mg.reduce_mean(read(x, i)))),
                [0, 0.0],
            )[1]
            times.append(best(started().make_callable(mg.gradients(total, x), [])) * 1e6)
        row(title, *times, times[1] / times[0])

    n, w = mg.placeholder(mg.int32, []), mg.Variable(0.5)
    y = mg.while_loop(lambda i, _: i < n, lambda i, h: (i + 1, mg.tanh(h + w)), [0, 0.0])[1]
    step = started().make_callable(mg.gradients(y, w), [n])
    before = best(lambda: step(3), 2000)
    step(100_000)
    table("A loop's gradient", "At first, µs", "After one run of 100,000, µs")
    row("3 iterations", before * 1e6, best(lambda: step(3), 2000) * 1e6)


def changing_shapes():
    table("After 500 steps", "Default, µs", "Interpreter, µs", "Ratio")
    x, labels = mg.placeholder(mg.float32, [None, 8]), mg.placeholder(mg.int32, [None])
    h = mg.layers.dense(x, 16, mg.tanh)
    by_class = [mg.reduce_sum(mg.boolean_mask(h, labels == j) ** 2) * j for j in range(10)]
    for title, loss, sizes in [
        ("a loss over `boolean_mask` for ten classes", mg.add_n(by_class), (32, 33)),
        ("`h[::2]` with a changing batch size", mg.reduce_mean(h[::2] ** 2), (2, 1000)),
    ]:
        train = mg.train.GradientDescentOptimizer(1e-4).minimize(loss)
        counts = RANDOM.integers(*sizes, 1500)
        feeds = [
            {x: RANDOM.random((n, 8), "f"), labels: RANDOM.integers(10, size=n)} for n in counts
        ]
        sessions = started(), started(compile=False)
        # They take turns, so that a busy spell falls on both.
        turns = [[seconds(partial(x.run, train, feed)) for x in sessions] for feed in feeds]
        times = np.mean(turns[500:], axis=0) * 1e6
        row(title, *times, times[1] / times[0])


def mlp(tf, x, *widths):
    for at, width in enumerate(widths):
        start = RANDOM.normal(0, 0.2, (int(x.shape[-1]), width)).astype("f")
        x = tf.tensordot(tf.nn.relu(x) if at else x, tf.Variable(start), 1)
        x += tf.Variable(np.zeros(width, "f"))
    return x


def neural_process(tf, untimed=0):
    """3,000 steps, each with its own numbers of context points and of targets."""
    context, x, y = (tf.placeholder(tf.float32, [16, None, k]) for k in (2, 1, 1))
    summary = tf.reduce_mean(mlp(tf, context, 32, 32, 32), 1, keepdims=True)
    out = mlp(tf, tf.concat([tf.tile(summary, [1, tf.shape(x)[1], 1]), x], -1), 32, 32, 2)
    scale = 0.1 + tf.nn.softplus(out[..., 1:])
    loss = tf.reduce_mean(tf.log(scale) + ((out[..., :1] - y) / scale) ** 2 / 2)
    train, data = tf.train.AdamOptimizer().minimize(loss), RANDOM.random((16, 50, 2), "f")
    session, sizes = started(tf), iter(RANDOM.integers(3, 50, (3000 + untimed, 2)).tolist())

    def step():
        m, n = next(sizes)
        session.run(train, {context: data[:, :m], x: data[:, :n, :1], y: data[:, :n, 1:]})

    for _ in range(untimed):
        step()
    return seconds(step, 3000) * 3000


def neural_process_later(tf):
    return neural_process(tf, untimed=3000)


def galerkin(tf):
    """The first 30 steps of a gated network that solves a second-order equation."""
    t, x = (tf.placeholder(tf.float32, [None, 1]) for _ in "tx")
    both = tf.concat([t, x], 1)
    s = tf.tanh(mlp(tf, both, 50))
    for _ in range(3):
        z, g, r = (tf.tanh(mlp(tf, both, 50) + mlp(tf, s, 50)) for _ in "zgr")
        s = (1 - g) * tf.tanh(mlp(tf, both, 50) + mlp(tf, s * r, 50)) + z * s
    by_t, by_x = tf.gradients(mlp(tf, s, 1), [t, x])
    loss = tf.reduce_mean((by_t + x * by_x + x**2 * tf.gradients(by_x, x)[0]) ** 2)
    train, points = tf.train.AdamOptimizer().minimize(loss), RANDOM.random((1000, 1), "f")
    session = started(tf)
    return seconds(lambda: session.run(train, {t: points, x: points}), 30) * 30


def apart(job, library):
    """The job's seconds in a process of its own, or NaN if the library is not installed."""
    if not importlib.util.find_spec(library):
        return np.nan
    return float(process_output(__file__, job.__name__, library)[1])


def beside_tensorflow():
    table("Job", "minigraph, s", "TensorFlow, s", "Ratio")
    for title, job in {
        "the first 3,000 steps of a neural process, whose sizes change in each": neural_process,
        "its next 3,000": neural_process_later,
        "the first 30 steps of a Deep Galerkin network": galerkin,
    }.items():
        rounds = [[apart(job, x) for x in ("minigraph", "tensorflow")] for _ in range(5)]
        ours, theirs = np.median(rounds, axis=0)
        row(title, ours, theirs, theirs / ours)


def other_calls():
    table("Call", "Usual size, ms", "Ten times that, ms", "Ratio")
    times = {}
    for scale in 1, 10:
        mg.reset_default_graph()
        x, at = mg.placeholder(mg.float64, [None, 5]), RANDOM.random((8, 5))
        h = x
        for _ in range(3 * scale):
            h = mg.layers.dense(h, 10, mg.tanh)
        loss, w = mg.reduce_mean(h**2), mg.Variable(RANDOM.random(30 * scale))
        session, saver, folder = started(), mg.train.Saver(), tempfile.TemporaryDirectory()
        rows, path = RANDOM.random((10_000 * scale, 10)), folder.name + "/model"
        model = mg.models.LinearRegression().fit(rows, rows.sum(1) ** 2)
        for title, work in {
            "`predict`, 10,000 x 10": lambda: model.predict(rows),
            "`draw` to SVG, 3 layers": lambda: mg.draw(loss).save(path + ".svg"),
            "`check_gradients`, 3 layers": lambda: mg.check_gradients(
                loss, feed_dict={x: at}, session=session
            ),
            "`hessians`, 30 parameters": lambda: session.run(
                mg.hessians(mg.reduce_logsumexp(w), w)
            ),
            "`Saver` out and in, 3 layers": lambda: saver.restore(
                session, saver.save(session, path)
            ),
        }.items():
            times.setdefault(title, []).append(best(work) * 1e3)
    for title, pair in times.items():
        row(title, *pair, pair[1] / pair[0])


if __name__ == "__main__" and sys.argv[-1] in ("minigraph", "tensorflow"):
    print(globals()[sys.argv[1]](graph_library(sys.argv[2])))
elif __name__ == "__main__":
    for name in sys.argv[1:] or [
        "loop_gradients",
        "changing_shapes",
        "beside_tensorflow",
        "other_calls",
    ]:
        mg.reset_default_graph()
        globals()[name]()
