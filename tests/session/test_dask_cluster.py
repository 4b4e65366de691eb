"""Steps on a real cluster of worker processes, where workers die and users press Ctrl-C."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigraph as mg
from minigraph import errors
from minigraph.core.primitive import Primitive

da = pytest.importorskip("dask.array")

X = np.random.default_rng(0).normal(size=(4000, 3)).astype(np.float32)
LABELS = (X[:, 0] > X[:, 1]).astype(np.int32)


class Network:
    """Its step takes several passes over the rows."""

    def __init__(self, keep_prob=1.0):
        mg.set_random_seed(0)
        self.x, self.labels = (
            mg.placeholder(mg.float32, [None, 3]),
            mg.placeholder(mg.int32, [None]),
        )
        hidden = mg.layers.dense(self.x, 5, mg.tanh)
        hidden = mg.nn.dropout(hidden - mg.reduce_mean(hidden, 0), keep_prob)
        self.logits = mg.layers.dense(hidden, 2)
        losses = mg.nn.sparse_softmax_cross_entropy_with_logits(
            labels=self.labels, logits=self.logits
        )
        self.train = mg.train.AdamOptimizer(0.1).minimize(mg.reduce_mean(losses))

    def session(self, **options):
        session = mg.Session(**options)
        session.run(mg.global_variables_initializer())
        return session

    def feed(self, labels=LABELS, on_reading=None):
        """`on_reading(number)` is called on a worker whenever it reads a chunk."""

        def read(block, block_id):
            on_reading(block_id[0])
            return block

        x = da.from_array(X, (400, 3))
        x = x.map_blocks(read, meta=X[:0]) if on_reading else x
        return {self.x: x, self.labels: da.from_array(labels, 1500)}


def state(session):
    return np.concatenate([np.ravel(x) for x in session.run(mg.global_variables())])


def test_steps_and_lazy_results_agree_with_the_interpreter(client, kernels):
    network = Network()
    here, there = network.session(compile=False), network.session(kernels=kernels)
    here.run_epochs(network.train, {network.x: X, network.labels: LABELS}, epochs=2)
    there.run_epochs(network.train, network.feed(), epochs=2)
    logits = there.run(network.logits, network.feed())
    assert_allclose(logits.compute(), here.run(network.logits, {network.x: X}), atol=1e-4)


def test_a_worker_that_dies_in_mid_step_changes_no_bit(client, tmp_path):
    def die_in_the_second_pass(number):
        with open(tmp_path / str(number), "a") as readings:
            readings.write("x")
            count = readings.tell()
        if (number, count) == (7, 2):
            (tmp_path / "victim").write_text(str(os.getpid()))
            os._exit(1)

    network = Network(keep_prob=0.8)
    calm, troubled = network.session(), network.session()
    calm.run(network.train, network.feed())
    troubled.run(network.train, network.feed(on_reading=die_in_the_second_pass))
    assert int((tmp_path / "victim").read_text()) != os.getpid()
    assert_array_equal(state(troubled), state(calm))


def test_an_error_on_a_worker_leaves_the_variables_as_they_were(client):
    def unreadable(number):
        if number == 7:
            raise ValueError("The file is cut short.")

    network = Network()
    session = network.session()
    before, wrong = state(session), np.append(LABELS[:-1], 2)
    with pytest.raises(
        errors.InvalidArgumentError, match=r"(?s)not a class.*test_dask_cluster\.py"
    ):
        session.run(network.train, network.feed(wrong))
    with pytest.raises(ValueError, match=r"^The file is cut short\.$") as caught:
        session.run(network.train, network.feed(on_reading=unreadable))
    assert type(caught.value) is ValueError
    assert_array_equal(state(session), before)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_leaves_the_variables_and_the_draws_as_they_were(client, tmp_path):
    def wait_for(name):
        deadline = time.monotonic() + 60
        while not (tmp_path / name).exists() and time.monotonic() < deadline:
            time.sleep(0.01)

    def stall(number):
        if number == 7:
            (tmp_path / "stalled").touch()
            wait_for("interrupted")

    def press_ctrl_c():
        wait_for("stalled")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    network = Network(keep_prob=0.8)
    calm, troubled = network.session(), network.session()
    # A process that was started in the background ignores the signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=press_ctrl_c).start()
            troubled.run(network.train, network.feed(on_reading=stall))
    finally:
        signal.signal(signal.SIGINT, handler)
        (tmp_path / "interrupted").touch()
    assert_array_equal(state(troubled), state(calm))
    for session in (calm, troubled):
        session.run(network.train, network.feed())
    assert_array_equal(state(troubled), state(calm))


def test_a_primitive_that_workers_cannot_import_travels_with_the_plan(client):
    root = Primitive("CubeRoot", np.cbrt, [lambda g, y, x: g / (3 * y * y)])
    x = mg.placeholder(mg.float64, [None])
    total = mg.Session().run(mg.reduce_sum(x.apply(root)), {x: da.arange(101, chunks=30) ** 3})
    assert total == pytest.approx(5050, rel=1e-14)
    # Any other function might mix rows, whatever its record says.
    centred = x.apply(Primitive("Centred", lambda x: x - x.mean()))
    with pytest.raises(mg.errors.UnsupportedError, match="Centred"):
        mg.Session().run(centred, {x: da.arange(101, chunks=30)})
