"""What the compiler does to a graph, and when it spends time on kernels."""

import gc
import linecache
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from conftest import needs_llvm

import minigraph as mg
from minigraph.session.plans import MAX_PLANS


def python(script, **environment):
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", textwrap.dedent(script)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def cubic():
    x, y = mg.placeholder(mg.float32, [None], "x"), mg.placeholder(mg.float32, [None], "y")
    loss = mg.reduce_mean((sum(mg.Variable(0.0) * x**k for k in range(4)) - y) ** 2)
    return x, y, mg.train.GradientDescentOptimizer(0.01).minimize(loss)


def started(**options):
    session = mg.Session(**options)
    session.run(mg.global_variables_initializer())
    return session


def test_pruning_merging_and_folding():
    x, never_fed = mg.placeholder(mg.float32, name="x"), mg.placeholder(mg.float32)
    mg.sin(never_fed)
    y = mg.exp(x) * mg.exp(x) + mg.log(mg.constant(2.0) * 4)
    source = mg.Session().explain(y, {x: 1})
    assert (source.count("exp("), source.count("log("), source.count("sin(")) == (1, 0, 0)


def test_gradients_cost_nothing_for_broadcasts_that_did_not_happen():
    a, b = mg.placeholder(mg.float32), mg.placeholder(mg.float32)
    gradients, session = mg.gradients(mg.tanh(a * b), [a, b]), mg.Session()
    assert session.explain(gradients, {a: [1, 2], b: [3, 4]}).count("total(") == 0
    assert session.explain(gradients, {a: [1, 2], b: [3]}).count("total(") == 1


def test_plans_and_their_source_are_let_go():
    x, session = mg.placeholder(mg.float32), mg.Session()
    y = mg.reduce_mean(x)
    gc.collect()
    before = len(linecache.cache)
    assert all(session.run(y, {x: np.ones(n)}) == 1 for n in range(1, 5 * MAX_PLANS))
    assert all(session.run(y + n, {x: 0}) == n for n in range(5 * MAX_PLANS))
    gc.collect()
    assert len(linecache.cache) - before <= 2 * 2 * MAX_PLANS


def test_a_short_script_loads_no_extra():
    loaded = python("""
        import sys, minigraph as mg
        x, w = mg.placeholder(mg.float32), mg.Variable(1.0)
        train = mg.train.AdamOptimizer().minimize(mg.square(w * x))
        with mg.Session() as session:
            session.run(mg.global_variables_initializer())
            for _ in range(5000):
                session.run(train, {x: 1.0})
            session.run_epochs(train, {x: [1.0] * 50}, epochs=20, batch_size=1)
        print(sorted({"numba", "graphviz", "scipy", "pandas", "tqdm"} & set(sys.modules)))
    """)
    assert loaded == "[]"


@needs_llvm
def test_forward_backward_and_update_are_one_kernel_with_one_loop():
    x, y, train = cubic()
    plan = started(kernels="always").plan(train, {x: np.ones(50), y: np.ones(50)})
    assert [len(region.groups) for region in plan.regions] == [1]


@needs_llvm
def test_batch_sizes_share_a_kernel():
    x, y = mg.placeholder(mg.float32, [None, 4]), mg.placeholder(mg.int32, [None])
    logits = mg.layers.dense(mg.layers.dense(x, 8, mg.nn.relu), 3)
    loss = mg.reduce_mean(mg.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits))
    train, session = (
        mg.train.GradientDescentOptimizer(0.1).minimize(loss),
        started(kernels="always"),
    )
    feeds = [{x: np.ones((n, 4)), y: np.ones(n)} for n in (*range(2, 40), 128, 1000)]
    assert len({session.explain(train, feed) for feed in feeds}) == 1


@needs_llvm
@pytest.mark.parametrize("rows", [1, 5, 37])
@pytest.mark.parametrize(
    ("inputs", "outputs"), [(1, 20), (3, 1), (70, 1), (17, 5), (21, 70), (150, 130)]
)
def test_products_of_every_form(rows, inputs, outputs):
    random = np.random.default_rng(0)
    xs, ws, gs = (
        random.normal(size=s) for s in [(rows, inputs), (inputs, outputs), (rows, outputs)]
    )
    x, g = mg.placeholder(mg.float32, [None, inputs]), mg.placeholder(mg.float32, [None, outputs])
    w = mg.constant(ws, mg.float32)
    fetches = [x @ w, *mg.gradients(x @ w, [x, w], [g]), mg.matmul(x, x, transpose_b=True)]
    found = mg.Session(kernels="always").run(fetches, {x: xs, g: gs})
    for got, expected in zip(found, [xs @ ws, gs @ ws.T, xs.T @ gs, xs @ xs.T]):
        np.testing.assert_allclose(got, expected, atol=2e-4)


@needs_llvm
def test_counted_work_decides_when_to_compile():
    x, y, train = cubic()
    feed, switched = {x: np.ones(20_000, "f"), y: np.ones(20_000, "f")}, []
    for session in (started(), started()):
        hundreds = 0
        while "def kernel" not in session.explain(train, feed):
            hundreds += 1
            for _ in range(100):
                session.run(train, feed)
        switched.append(hundreds)
    assert switched[0] == switched[1] > 10
    session = started()
    session.run_epochs(train, feed, epochs=100, batch_size=10)
    assert "def kernel" in session.explain(train, feed)


@needs_llvm
def test_a_shape_that_needs_new_kernels_must_earn_them():
    x, session = mg.placeholder(mg.float32, [None, None]), mg.Session()
    fetches = {"shares": mg.reduce_sum(x * x + x), "does not": mg.reduce_sum(x * x[::-1] + x)}

    def compiled(name, *shape):
        return "def kernel" in session.explain(fetches[name], {x: np.ones(shape)})

    for fetch in fetches.values():
        session.run_epochs(fetch, {x: np.ones((4, 3))}, epochs=10**6)
    assert all(compiled("shares", rows, 3) for rows in range(2, 20))
    assert not compiled("shares", 4, 5)
    assert sum(compiled("does not", rows, 3) for rows in range(5, 20)) == 3


@needs_llvm
def test_training_goes_on_when_numba_cannot_compile_or_the_main_thread_has_ended():
    script = """
        import threading, numpy as np, minigraph as mg
        def work():
            threading.main_thread().join()
            x = mg.placeholder(mg.float64)
            total = mg.reduce_sum(x * x)
            print(mg.Session().run_epochs(total, {x: np.ones(10**6)}, epochs=900)[-1])
        threading.Thread(target=work).start()
    """
    assert python(script, NUMBA_DISABLE_JIT="1") == "1000000.0"


@needs_llvm
def test_a_damaged_unwritable_or_shared_cache_costs_only_time(tmp_path):
    script = """
        import numba.core.event as events, minigraph as mg
        x = mg.placeholder(mg.float32)
        with events.install_recorder("numba:compile") as compiles:
            print(mg.Session(kernels="always").run(x * x + 1, {x: 3}), bool(compiles.buffer))
    """
    cache = {"MINIGRAPH_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    racers = [
        subprocess.Popen(command, env=os.environ | cache, stdout=subprocess.PIPE) for _ in "abc"
    ]
    assert [racer.communicate()[0].split()[0] for racer in racers] == [b"10.0"] * 3
    python(script, **cache)
    assert python(script, **cache) == "10.0 False"
    (code,) = tmp_path.rglob("*.nbc")
    code.write_bytes(bytes(x ^ (300 < at < 900) for at, x in enumerate(code.read_bytes())))
    assert python(script, **cache) == "10.0 True"
    assert python(script, MINIGRAPH_CACHE_DIR=str(code / "under a file")) == "10.0 True"


@needs_llvm
@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_forked_and_spawned_workers_after_kernels_have_run(tmp_path):
    (tmp_path / "work.py").write_text(
        textwrap.dedent("""
        import multiprocessing, os, threading, numpy as np, minigraph as mg

        def total(x, y):
            session = globals().get("session") or mg.Session(graph=x.graph, kernels="always")
            return float(session.run(y.name, {x.name: np.ones(3_000_000, "f")}))

        if __name__ == "__main__":
            x = mg.placeholder(mg.float32)
            y, session, busy = mg.reduce_sum(x * x + x), mg.Session(kernels="always"), [True]
            total(x, y)
            thread = threading.Thread(target=lambda: [total(x, y) for _ in iter(lambda: busy, [])])
            thread.start()
            for _ in range(100):
                os.waitpid(os.fork() or os._exit(0), 0)
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(pool.starmap(total, [(x, y)] * 2))
            busy.clear()
        """)
    )
    done = subprocess.run([sys.executable, tmp_path / "work.py"], capture_output=True, timeout=60)
    assert done.stdout.splitlines() == [b"[6000000.0, 6000000.0]"] * 2, done.stderr
