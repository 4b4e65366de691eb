import gc
import logging
import os
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import minigraph as mg
from minigraph.support.extras import installed

needs_llvm = pytest.mark.skipif(not installed("llvmlite"), reason="needs the `fast` extra")


def pytest_configure(config):
    # xdist's workers inherit this. They fill the cores, so BLAS's threads would only spin.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    # Every full collection would otherwise walk the tests and the libraries that they import.
    gc.collect()
    gc.freeze()


def started(**options):
    session = mg.Session(**options)
    session.run(mg.global_variables_initializer())
    return session


def python(script):
    """What a file or some source prints in a process of its own."""
    program = [script] if isinstance(script, Path) else ["-c", textwrap.dedent(script)]
    command = [sys.executable, "-W", "error::RuntimeWarning", *program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(autouse=True)
def fresh_graph():
    mg.reset_default_graph()


PATHS = {
    "interpreter": {"compile": False},
    "numpy": {"kernels": "never"},
    "kernels": {"kernels": "always"},
}


@pytest.fixture(params=["interpreter", "numpy", pytest.param("kernels", marks=needs_llvm)])
def path(request):
    """Runs a test on each code path, as `Session(**path)`."""
    return PATHS[request.param]


@pytest.fixture(params=["never", pytest.param("always", marks=needs_llvm)])
def kernels(request):
    """Runs a test on each kind of plan, as `Session(kernels=kernels)`."""
    return request.param


@pytest.fixture
def eager_tiles(monkeypatch):
    """Cuts a few thousand rows into tiles, as would be done with millions."""
    monkeypatch.setattr("minigraph.compiler.plan._WORTH_TILING", -np.inf)
    monkeypatch.setattr("minigraph.compiler.tile_size._NUMPY_TILE_BYTES", 2**13)
    monkeypatch.setattr("minigraph.compiler.tile_size._WAVE_WORK_BYTES", 2**20)


@pytest.fixture
def some_on_threads(request, monkeypatch):
    """For three seeds in seven, from two to four threads share even the smallest loops."""
    seed = getattr(getattr(request.node, "callspec", None), "params", {}).get("seed")
    if isinstance(seed, int) and seed % 7 < 3 and installed("llvmlite"):
        monkeypatch.setenv("MINIGRAPH_THREADS", str(2 + seed % 7))
        monkeypatch.setattr("minigraph.compiler.kernels.llvm.measures._HANDING_OVER", 1)


@pytest.fixture
def ctrl_c(monkeypatch):
    """`ctrl_c(seconds)` presses it after that long."""

    def press(seconds):
        threading.Timer(seconds, signal.raise_signal, [signal.SIGINT]).start()

    # Python drops an interrupt that lands in a finalizer, such as one of an earlier test's objects.
    def unraisable(event, report=sys.unraisablehook):
        return press(0.5) if event.exc_type is KeyboardInterrupt else report(event)

    monkeypatch.setattr(sys, "unraisablehook", unraisable)
    # A process that was started in the background ignores the signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield press
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback, which every test of Dask shares."""
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **settings) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Makes the cluster Dask's default scheduler for one test."""
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def reference_data():
    """The folder of data sets that are for checking only, and are not part of the project."""
    folder = os.environ.get("MINIGRAPH_REFERENCE_DATA")
    if not folder:
        pytest.skip("set MINIGRAPH_REFERENCE_DATA to the folder of reference data sets")
    assert Path(folder).is_dir(), f"MINIGRAPH_REFERENCE_DATA is {folder}, which is not a folder"
    return Path(folder).resolve()
