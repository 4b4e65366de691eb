"""Threads share a kernel's tiles or its loops. The results do not show it, and the threads end."""

import os
import textwrap
import threading

import numpy as np
import pytest
from conftest import python, started

import minigraph as mg
from minigraph.compiler.kernels import sharing

pytest.importorskip("llvmlite")

linux = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads")
RANDOM = np.random.default_rng(0)
XS, W = RANDOM.normal(size=(6, 61, 48)), RANDOM.normal(size=(48, 48)) / 7


def recurrence():
    """Its rows cannot go by tiles, so the threads share each product and each loop."""
    x, w = mg.placeholder(mg.float64, XS.shape), mg.Variable(W)
    last = mg.scan(lambda h, x: mg.tanh(h @ w + x), x, np.zeros(XS.shape[1:]))[-1]
    return x, w, last


def on_threads(count):
    return started(kernels="always", config=mg.ConfigProto(intra_op_parallelism_threads=count))


def by_numpy(xs):
    h = np.zeros(xs.shape[1:])
    for x in xs:
        h = np.tanh(h @ W + x)
    return h


def test_training_gives_the_same_bits_on_any_number_of_threads():
    x, w, last = recurrence()
    train = mg.train.AdamOptimizer(0.01).minimize(mg.reduce_mean(last**2))
    ends = set()
    for count in 1, 2, 3, 7:
        session = on_threads(count)
        np.testing.assert_allclose(session.run(last, {x: XS}), by_numpy(XS), atol=1e-12)
        for _ in range(150):
            session.run(train, {x: XS})
        session.run_epochs(train, {x: np.tile(XS, (5, 1, 1))}, epochs=20, batch_size=len(XS))
        ends.add(session.run(w).tobytes())
    assert len(ends) == 1


def test_sessions_in_several_threads_take_turns_with_the_helpers():
    (x, _, last), worst = recurrence(), []

    def work(session, xs):
        expected = by_numpy(xs)
        worst.append(max(abs(session.run(last, {x: xs}) - expected).max() for _ in range(200)))

    threads = [threading.Thread(target=work, args=(on_threads(3), XS * k)) for k in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(worst) == 4 and max(worst) < 1e-12


@pytest.mark.parametrize("row", [0, 30, 60])
def test_a_check_that_fails_in_any_part_stops_the_step(row):
    x, w = mg.placeholder(mg.float64, [61, 480]), mg.Variable(np.ones((61, 480)))
    train = mg.train.GradientDescentOptimizer(0.1).minimize(mg.exp(w * x))
    session, xs = on_threads(3), np.zeros((61, 480))
    for _ in range(100):
        session.run(train, {x: xs})
    xs[row, 7] = 1e4
    with pytest.raises(mg.errors.DivergenceError):
        session.run(train, {x: xs})
    assert (session.run(w) == 1).all()


COUNTING = """
    import os, time, numpy as np, minigraph as mg
    x, xs = mg.placeholder(mg.float64, [None, 64]), np.ones(({}, 64))
    total = mg.reduce_sum({})

    def running():
        return set(os.listdir("/proc/self/task"))

    def has_helpers(session):
        before, seen = running(), set()
        for _ in range(100):
            assert np.isclose(session.run(total, {{x: xs}}), xs.size * np.tanh(1))
            seen |= running() - before
        while running() - before:
            time.sleep(0.01)
        return bool(seen)

    def on_threads(count):
        config = mg.ConfigProto(intra_op_parallelism_threads=count)
        return mg.Session(kernels="always", config=config)
"""
BY_TILES_AND_WHOLE = [(50_000, "mg.tanh(x)"), (500, "mg.cumsum(mg.tanh(x))[-1]")]


@linux
@pytest.mark.parametrize("work", BY_TILES_AND_WHOLE)
def test_each_session_keeps_to_its_own_thread_count_and_helpers_end(work, monkeypatch):
    monkeypatch.setenv("MINIGRAPH_THREADS", "1")
    asking = "print(*[has_helpers(on_threads(count)) for count in (1, 3, 0)])"
    assert python(textwrap.dedent(COUNTING.format(*work)) + asking) == "False True False"


@linux
def test_a_child_that_is_forked_while_helpers_wait_gets_its_own():
    forking = """
    session = on_threads(2)
    for _ in range(3):
        session.run(total, {x: xs})
    if not os.fork():
        print(has_helpers(session), flush=True)
        os._exit(0)
    os.wait()
    """
    assert python(COUNTING.format(*BY_TILES_AND_WHOLE[0]) + forking) == "True"


@linux
def test_helpers_come_back_after_none_could_be_started():
    failing = """
    import resource
    on_threads(1).run(total, {x: xs})
    session, limits = on_threads(2), resource.getrlimit(resource.RLIMIT_AS)
    session.plan(total, {x: xs})
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**21, limits[1]))  # No room for a stack.
    session.run(total, {x: xs})
    resource.setrlimit(resource.RLIMIT_AS, limits)
    print(has_helpers(session))
    """
    assert python(COUNTING.format(*BY_TILES_AND_WHOLE[0]) + failing) == "True"


@pytest.mark.parametrize("text", ["0", "two", "-1"])
def test_a_wrong_thread_count_is_refused(text, monkeypatch):
    monkeypatch.setenv("MINIGRAPH_THREADS", text)
    x, _, last = recurrence()
    with pytest.raises(ValueError, match="MINIGRAPH_THREADS is a whole number above 0"):
        started(kernels="always").run(last, {x: XS})


@pytest.mark.parametrize("step", [2e-5, 0.3])
def test_nearly_every_step_goes_the_way_that_is_quicker_at_the_time(step, monkeypatch):
    choice, now = sharing.Sharing(), [0.0]
    monkeypatch.setattr(sharing, "perf_counter", lambda: now[0])

    def take(seconds_alone, seconds_shared):
        now[0] += seconds_shared if choice.allowed else seconds_alone
        return bool(choice.allowed)

    count = 3000 if step > 0.1 else 150_000
    for shared in 0.6, 2, 0.6:
        ways = [choice.timed(take, 1, step, step * shared) for _ in range(count)]
        assert ways.count(shared < 1) > 0.9 * count


@pytest.mark.parametrize(
    ("step", "pause", "shared"), [(2e-5, 1e-5, True), (2e-5, 1e-3, False), (5e-3, 1, True)]
)
def test_short_steps_with_long_pauses_leave_the_other_cores_idle(step, pause, shared, monkeypatch):
    choice, now, ways = sharing.Sharing(), [0.0], []
    monkeypatch.setattr(sharing, "perf_counter", lambda: now[0])

    def take():
        now[0] += step
        ways.append(bool(choice.allowed))

    for _ in range(10):
        choice.timed(take, 1)
        now[0] += pause
    assert ways[1:] == [shared] * 9
