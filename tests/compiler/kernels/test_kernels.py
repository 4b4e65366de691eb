"""What becomes a kernel, on which machines, and what happens where none can be made."""

import os
import textwrap

import numpy as np
import pytest
from conftest import python, started
from random_steps import random_step

import minigraph as mg

llvm = pytest.importorskip("llvmlite.binding")

posix = pytest.mark.skipif(os.name != "posix", reason="forks")


def deep_step(depth):
    x = h = mg.placeholder(mg.float32, [None, 16])
    for _ in range(depth):
        h = mg.layers.dense(h, 16, mg.tanh)
    return mg.train.AdamOptimizer().minimize(mg.reduce_mean(h**2)), {x: np.ones((4, 16))}


def test_forward_backward_and_update_are_one_kernel_with_one_loop():
    x, y = mg.placeholder(mg.float32, [None]), mg.placeholder(mg.float32, [None])
    loss = mg.reduce_mean((sum(mg.Variable(0.0) * x**k for k in range(4)) - y) ** 2)
    train = mg.train.GradientDescentOptimizer(0.01).minimize(loss)
    kernel = started(kernels="always").plan([train, loss], {x: np.ones(50), y: np.ones(50)})
    assert (kernel.kind, len(kernel.groups)) == ("kernel", 1)


def test_equal_layers_share_their_loops():
    from minigraph.compiler.kernels.llvm.jit import host

    def functions(depth):
        train, feed = deep_step(depth)
        return len(started(kernels="always").plan(train, feed).module(host()).functions)

    assert functions(40) < functions(4) + 20


@pytest.mark.parametrize("bits", ["128", "256", "512"])
@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [(1, 20), (3, 1), (70, 1), (17, 5), (21, 70), (300, 3), (601, 256), (750, 730)],
)
def test_products_of_every_form(inputs, outputs, bits, monkeypatch):
    monkeypatch.setenv("MINIGRAPH_VECTOR_BITS", bits)
    random, session = np.random.default_rng(0), mg.Session(kernels="always")
    x, g = mg.placeholder(mg.float32, [None, inputs]), mg.placeholder(mg.float32, [None, outputs])
    ws = random.normal(size=(inputs, outputs))
    w = mg.constant(ws, mg.float32)
    fetches = [-(x @ w), *mg.gradients(x @ w, [x, w], [g]), mg.matmul(x, x, transpose_b=True)]
    for rows in (1, 2, 5, 37):
        xs, gs = random.normal(size=(rows, inputs)), random.normal(size=(rows, outputs))
        found = session.run(fetches, {x: xs, g: gs})
        for got, expected in zip(found, [-xs @ ws, gs @ ws.T, xs.T @ gs, xs @ xs.T]):
            np.testing.assert_allclose(got, expected, atol=3e-4)


def test_what_no_kernel_can_take_runs_between_kernels():
    a = mg.placeholder(mg.float64, [3, 3])
    y = mg.exp(mg.self_adjoint_eigvals(a @ a + mg.tanh(a)) * 0.5 + 1)
    session, value = mg.Session(kernels="always"), np.diag([1.0, 2.0, 3.0])
    assert [part.kind for part in session.plan(y, {a: value}).parts] == ["kernel"] * 2
    expected = np.exp(np.linalg.eigvalsh(value @ value + np.tanh(value)) * 0.5 + 1)
    np.testing.assert_allclose(session.run(y, {a: value}), expected)


@pytest.mark.parametrize(
    ("triple", "cpu", "vector_bytes", "register"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", 16, ".4s"),
        ("arm64-apple-macosx14.0.0", "apple-m1", 16, ".4s"),
        ("x86_64-pc-windows-msvc", "skylake-avx512", 64, "zmm"),
    ],
)
def test_code_for_other_machines_compiles(triple, cpu, vector_bytes, register):
    from minigraph.compiler.kernels.llvm import jit

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine, assembly = jit.Machine(triple, cpu, "", vector_bytes, 32), ""
    for seed in range(3):
        fetches, feeds = random_step(seed, np.float32)
        module = mg.Session(kernels="always").plan(fetches, feeds(5)).module(machine)
        for text in jit.module_texts(module.declarations, module.functions):
            assembly += jit.target_machine(machine).emit_assembly(llvm.parse_assembly(text))
    assert register in assembly


@pytest.mark.parametrize("error", ["ImportError", "OSError"])
def test_training_goes_on_where_llvm_cannot_load(error, tmp_path):
    (tmp_path / "llvmlite").mkdir()
    (tmp_path / "llvmlite" / "__init__.py").write_text(f"raise {error}('it is broken')")
    script = f"""
        import sys, warnings, numpy as np, minigraph as mg
        sys.path.insert(0, {str(tmp_path)!r})
        x = mg.placeholder(mg.float64)
        with warnings.catch_warnings(record=True) as said:
            total = mg.reduce_sum(x * x)
            print(mg.Session().run_epochs(total, {{x: np.ones(10**5)}}, epochs=3000)[-1])
        print(*(each.message for each in said))
    """
    assert python(script) == "100000.0\nminigraph goes on without kernels, because of: it is broken"


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ("sys.implementation.name = 'pypy'; del ctypes.pythonapi", "64-bit CPython"),
        ("sys.maxsize = 2**31 - 1", "64-bit CPython"),
        ("sys.getobjects = list", "trace-refs"),
        ("from minigraph.compiler.kernels import objects; objects.HEADER = 32", "free-threaded"),
        ("from minigraph.compiler.kernels import objects; objects.TYPE = 0", "layout of NumPy"),
        ("from minigraph.compiler.kernels import objects; objects.FLAGS = 24", "layout of NumPy"),
        ("from minigraph.compiler.kernels import objects; objects.FLAGS = 2**40", "layout of"),
    ],
)
def test_training_goes_on_where_kernels_would_read_the_wrong_memory(difference, reason):
    script = f"""
        import ctypes, sys, warnings, numpy as np, minigraph as mg
        x = mg.placeholder(mg.float64)
        total, feed, session = mg.reduce_sum(x * x), {{x: np.ones(10**5)}}, mg.Session()
        {difference}
        with warnings.catch_warnings(record=True) as said:
            print(session.run_epochs(total, feed, epochs=3000)[-1], session.plan(total, feed).kind)
        print(*(each.message for each in said), sep="\\n")
        try:
            mg.Session(kernels="always")
        except mg.errors.UnsupportedError as error:
            print(error)
    """
    result, warning, error = python(script).splitlines()
    assert result == "100000.0 NumPy code" and reason in error
    assert warning == f"minigraph goes on without kernels, because of: {error}"


def test_kernels_and_tiles_work_after_the_main_thread_has_ended():
    script = """
        import threading, numpy as np, minigraph as mg
        def work():
            threading.main_thread().join()
            x = mg.placeholder(mg.float64)
            total = mg.reduce_sum(x * x)
            print(mg.Session().run_epochs(total, {x: np.ones(4 * 10**6)}, epochs=40)[-1])
        threading.Thread(target=work).start()
    """
    assert python(script) == "4000000.0"


def test_ctrl_c_while_compiling_is_raised_and_the_session_goes_on(ctrl_c):
    train, feed = deep_step(60)
    session, expected = started(kernels="always"), started(kernels="never")
    expected.load(dict(zip(mg.global_variables(), session.run(mg.global_variables()))))
    for delay in (0.01, 0.15, 0.3):
        with pytest.raises(KeyboardInterrupt):
            ctrl_c(delay)
            for _ in range(10**6):
                session.plan(train, feed).bind(4)
    for each in (session, expected):
        each.run(train, feed)
    kernel = mg.trainable_variables()[-2]
    np.testing.assert_allclose(session.run(kernel), expected.run(kernel), atol=1e-5)


@posix
def test_ctrl_c_inside_llvmlite_leaves_other_threads_able_to_compile():
    script = """
        import signal, threading, minigraph as mg
        from llvmlite.binding import ffi

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, session = mg.placeholder(mg.float64, []), mg.Session(kernels="always")
        session.run(x + 1, {x: 1})
        presses = [signal.SIGINT]
        ffi.register_lock_callback(lambda: presses and signal.raise_signal(presses.pop()), int)
        try:
            session.run(x + 3, {x: 1})
        except KeyboardInterrupt:
            other = threading.Thread(target=lambda: print(session.run(x + 3, {x: 1})), daemon=True)
            other.start()
            other.join(30)
    """
    assert python(script) == "4.0"


@posix
def test_ctrl_c_stops_a_loop_on_far_more_rows_than_it_was_compiled_for():
    script = """
        import signal, numpy as np, minigraph as mg

        x, end = mg.placeholder(mg.float64, [None]), mg.placeholder(mg.int32, [])
        _, y = mg.while_loop(
            lambda i, a: mg.not_equal(i, end), lambda i, a: (i + 2, a * 0.5 + 1), [0, x]
        )
        session = mg.Session(kernels="always")
        session.run(y, {x: [1, 2], end: 2})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            session.run(y, {x: np.ones(10**6), end: 1})
        except KeyboardInterrupt:
            print(session.run(y, {x: [1, 2], end: 2}).tolist())
    """
    assert python(script) == "[1.5, 2.0]"


@posix
def test_a_child_forked_during_a_compile_can_use_the_session():
    script = """
        import os, threading, numpy as np, minigraph as mg
        from llvmlite import binding

        x, rounds = mg.placeholder(mg.float64, []), mg.placeholder(mg.int32, [])
        _, y = mg.while_loop(lambda i, a: i < rounds, lambda i, a: (i + 1, a + x), [0, x])
        session, compiling, forking = mg.Session(), threading.Event(), threading.Event()
        mg.Session(kernels="always").run(x + 1, {x: 1})
        plain = binding.parse_assembly
        binding.parse_assembly = lambda *x: (compiling.set(), forking.wait(), plain(*x))[-1]
        os.register_at_fork(before=forking.set)

        def run():
            return {float(session.run(y, {x: 2, rounds: 3})) for _ in range(50)}

        threading.Thread(target=run).start()
        compiling.wait()
        if not os.fork():
            print(run(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(script) == "{8.0}"


@posix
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
            thread = threading.Thread(target=lambda: [total(x, y) for _ in iter(lambda: busy, [])])
            thread.start()
            for _ in range(50):
                os.waitpid(os.fork() or os._exit(0), 0)
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(pool.starmap(total, [(x, y)] * 2))
            busy.clear()
        """)
    )
    assert python(tmp_path / "work.py").splitlines() == ["[6000000.0, 6000000.0]"] * 2
