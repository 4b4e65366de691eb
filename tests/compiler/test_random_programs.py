"""Programs that cross features: the interpreter agrees with plain NumPy, and every path with it.

MINIGRAPH_RANDOM_GRAPHS=50 runs 2,000 of them.
"""

import os

import numpy as np
import pytest
from conftest import started
from random_programs import FEATURES, Built, Program, Reference

import minigraph as mg
from minigraph.support.extras import installed

pytestmark = pytest.mark.usefixtures("some_on_threads")

SCALE = int(os.environ.get("MINIGRAPH_RANDOM_GRAPHS", "1"))
CURVATURE = 4


def assert_alike(found, expected, tolerance, of_curvature):
    for run, wanted in zip(found, expected, strict=True):
        for at, (got, value) in enumerate(zip(run, wanted, strict=True)):
            slack = (of_curvature if at == CURVATURE else tolerance) * (1 + abs(value).max())
            np.testing.assert_allclose(got, value, rtol=0, atol=slack, equal_nan=False)


@pytest.mark.parametrize("seed", range(40 * SCALE))
def test_a_program_on_every_path(seed, tmp_path):
    program = Program(seed)
    batches = [program.data(rows) for rows in [4, 7, [0, 1, 3, 9][seed % 4]]]
    built, reference = Built(program), Reference(program)
    checkpoint = str(tmp_path / "model") if seed % 3 == 0 else None
    interpreted = built.results(batches, checkpoint, compile=False)
    assert_alike(interpreted, map(reference.run, batches), 1e-9, of_curvature=1e-4)
    assert built.calls == reference.calls
    for kernels in ["never", "always"] if installed("llvmlite") and seed % 5 == 0 else ["never"]:
        assert_alike(built.results(batches, kernels=kernels), interpreted, 1e-9, of_curvature=1e-9)
        assert built.calls == reference.calls


@pytest.mark.parametrize("seed", range(6 * SCALE))
def test_a_program_by_tiles(seed, eager_tiles):
    program = Program(10**6 + seed)
    built, batches = Built(program), [program.data(2500)]
    kernels = "always" if installed("llvmlite") and seed % 3 == 0 else "never"
    found, calls = built.results(batches, kernels=kernels), built.calls.copy()
    assert_alike(found, built.results(batches, compile=False), 1e-9, of_curvature=1e-9)
    assert calls == built.calls


@pytest.mark.parametrize("seed", range(6 * SCALE))
def test_a_program_by_epochs(seed):
    program = Program(2 * 10**6 + seed)
    built, data = Built(program), program.data(4)
    # Every batch has its holes in the same rows, since `whole_rows` is fed alike to each.
    batches = [data | {"x": data["x"] * k, "ids": (data["ids"] + k) % 5} for k in (1, -1, 2)]
    rows = {name: np.concatenate([x[name] for x in batches]) for name in ("x", "holed", "ids")}
    alike = built.feeds({name: x for name, x in data.items() if name not in rows})
    session = started(kernels="always" if installed("llvmlite") and seed % 2 else "never")
    found = session.run_epochs(
        built.fetches, built.feeds(rows), epochs=2, batch_size=4, feed_dict=alike
    )
    calls = built.calls.copy()
    assert_alike(zip(*found[:-1]), built.results(batches * 2, compile=False), 1e-8, 1e-8)
    assert calls == built.calls


@pytest.mark.parametrize("seed", range(6 * SCALE))
def test_a_program_on_dask_agrees_or_is_refused(seed):
    da = pytest.importorskip("dask.array")
    left_out = "slice_past_the_end across_rows while_loop scan own_primitive call_of_python"
    program = Program(3 * 10**6 + seed, [x for x in FEATURES if x.__name__ not in left_out.split()])
    built, data = Built(program), program.data(11)
    chunked = data | {name: da.from_array(data[name], 4) for name in ("x", "holed", "ids")}
    try:
        found = built.results([chunked] * 2)
    except mg.errors.UnsupportedError as error:
        assert "needs all of the rows at once" in str(error)
    else:
        assert_alike(found, built.results([data] * 2, compile=False), 1e-9, 1e-9)
