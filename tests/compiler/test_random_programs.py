"""Programs that cross features: the interpreter agrees with plain NumPy, and every path with it.

MINIGRAPH_RANDOM_GRAPHS=50 runs 2,000 of them.
"""

import os

import numpy as np
import pytest
from random_programs import Built, Program, Reference

from minigraph.support.extras import installed

SCALE = int(os.environ.get("MINIGRAPH_RANDOM_GRAPHS", "1"))
CURVATURE = 4


def assert_alike(found, expected, tolerance, of_curvature):
    for run, wanted in zip(found, expected, strict=True):
        for at, (got, value) in enumerate(zip(run, wanted, strict=True)):
            slack = (of_curvature if at == CURVATURE else tolerance) * (1 + abs(value).max())
            np.testing.assert_allclose(got, value, rtol=0, atol=slack, equal_nan=False)


@pytest.mark.parametrize("seed", range(40 * SCALE))
def test_a_program_on_every_path(seed):
    program = Program(seed)
    batches = [program.data(rows) for rows in [4, 7, [0, 1, 3, 9][seed % 4]]]
    built, reference = Built(program), Reference(program)
    interpreted = built.results(batches, compile=False)
    assert_alike(interpreted, map(reference.run, batches), 1e-9, of_curvature=1e-4)
    for kernels in ["never", "always"] if installed("llvmlite") and seed % 5 == 0 else ["never"]:
        assert_alike(built.results(batches, kernels=kernels), interpreted, 1e-9, of_curvature=1e-9)


@pytest.mark.parametrize("seed", range(6 * SCALE))
def test_a_program_by_tiles(seed, eager_tiles):
    program = Program(10**6 + seed)
    built, batches = Built(program), [program.data(2500)]
    kernels = "always" if installed("llvmlite") and seed % 3 == 0 else "never"
    found, expected = built.results(batches, kernels=kernels), built.results(batches, compile=False)
    assert_alike(found, expected, 1e-9, of_curvature=1e-9)
