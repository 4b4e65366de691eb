"""On random graphs every code path gives the same values and derivatives, and they are right.

MINIGRAPH_RANDOM_GRAPHS=20 runs twenty times as many.
"""

import os

import numpy as np
import pytest
from conftest import needs_llvm
from derivatives import assert_derivatives, derivatives
from random_graphs import interpreted, random_graph

import minigraph as mg

pytestmark = pytest.mark.usefixtures("some_on_threads")

SCALE = int(os.environ.get("MINIGRAPH_RANDOM_GRAPHS", "1"))


def assert_paths_agree(seed, kernels, rows=None):
    dtype, tolerance = [(np.float64, 1e-9), (np.float32, 2e-3)][seed % 2 if rows is None else 0]
    y, feed = random_graph(seed, dtype, rows)
    _, orders = derivatives(y, interpreted([y], feed)[0], feed)
    fetches = [y, *(g for _, gradients in orders[: 1 if rows else 2] for g in gradients)]
    found = mg.Session(kernels=kernels).run(fetches, feed)
    for got, expected in zip(found, interpreted(fetches, feed)):
        assert np.isfinite(expected).all()
        slack = tolerance * (1 + abs(expected).max())
        np.testing.assert_allclose(got, expected, rtol=0, atol=slack, strict=True)


@pytest.mark.parametrize("seed", range(100 * SCALE))
def test_numpy_plan(seed):
    assert_paths_agree(seed, "never")


@needs_llvm
@pytest.mark.parametrize("seed", range(8 * SCALE))
def test_fused_plan(seed):
    assert_paths_agree(seed, "always")


@pytest.mark.parametrize("seed", range(40 * SCALE))
def test_numpy_tiles(seed, eager_tiles):
    assert_paths_agree(seed, "never", rows=5003)


@needs_llvm
@pytest.mark.parametrize("seed", range(4 * SCALE))
def test_fused_tiles(seed, eager_tiles):
    assert_paths_agree(seed, "always", rows=5003)


@pytest.mark.parametrize("seed", range(60 * SCALE))
def test_finite_differences(seed):
    y, feed = random_graph(seed, np.float64)
    session = mg.Session(kernels="never")
    assert_derivatives(session, *derivatives(y, session.run(y, feed), feed), feed, tolerance=1e-5)


def test_half_or_more_of_the_tall_graphs_do_go_by_tiles(eager_tiles):
    graphs = [random_graph(seed, np.float64, rows=5003) for seed in range(20)]
    assert sum("For each tile" in mg.Session().explain(y, feed) for y, feed in graphs) >= 10
