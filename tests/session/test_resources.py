"""What a Session takes from the machine: memory, threads and processes."""

import gc
import os
import tracemalloc

import numpy as np
import pytest

import minigraph as mg


@pytest.mark.parametrize("use", ["run", "make_callable", "run_epochs", "failure"])
def test_a_closed_session_frees_its_variables_at_once(path, use):
    size, x = 2**18, mg.placeholder(mg.float32, [None])
    w = mg.Variable(mg.ones([size]))
    total = mg.foldl(lambda total, each: total + each * w[0], x, 0.0)
    train = mg.train.MomentumOptimizer(0.1, 0.9).minimize(mg.reduce_sum(w * w) * total)
    initializer, kept = mg.global_variables_initializer(), []

    def whole_life():
        with mg.Session(**path) as session:
            session.run(initializer)
            if use == "run":
                session.run([train, w], {x: [1]})
            elif use == "make_callable":
                kept.append(session.make_callable(train, [x]))
                kept[-1]([1])
            elif use == "run_epochs":
                session.run_epochs(train, {x: np.ones(2, "f")}, batch_size=1)
            else:
                try:  # noqa: SIM105
                    session.run(train, {x: [np.nan]})
                except mg.DivergenceError:
                    pass
        kept.append(session)

    whole_life()
    gc.disable()
    tracemalloc.start()
    try:
        whole_life()
        assert tracemalloc.get_traced_memory()[0] < size * 4 / 2
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("seed", "distinct"), [(None, 3), (5, 1)])
def test_forked_workers_draw_alike_only_if_seeded(path, seed, distinct):
    draw, session = mg.random_normal([4], seed=seed), mg.Session(**path)
    session.run(draw)
    draws = set()
    for _ in range(2):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                os.write(writer, session.run(draw).tobytes())
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader, "rb") as pipe:
            draws.add(pipe.read())
        os.waitpid(child, 0)
    assert b"" not in draws
    assert len(draws | {session.run(draw).tobytes()}) == distinct
