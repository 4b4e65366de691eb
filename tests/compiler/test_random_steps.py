"""Random training steps do the same on the interpreter, as NumPy code and as kernels."""

import os

import numpy as np
import pytest
from conftest import needs_llvm
from random_steps import assert_alike, outcome, random_step

import minigraph as mg
from minigraph.support.extras import installed

SCALE = int(os.environ.get("MINIGRAPH_RANDOM_GRAPHS", "1"))
PLANS = ["never", "always"] if installed("llvmlite") else ["never"]


def assert_paths_agree(seed, batch_sizes):
    dtype = [np.float64, np.float32][seed % 2]
    fetches, feeds = random_step(seed, dtype, across_rows=0 not in batch_sizes)
    batches = list(map(feeds, batch_sizes))
    expected = outcome(mg.Session(compile=False), fetches, batches)
    for kernels in PLANS:
        assert_alike(outcome(mg.Session(kernels=kernels), fetches, batches), expected, dtype)


@pytest.mark.parametrize("seed", range(120 * SCALE))
def test_steps_at_several_batch_sizes(seed, monkeypatch):
    monkeypatch.setenv("MINIGRAPH_VECTOR_BITS", ["128", "256", "512"][seed % 3])
    assert_paths_agree(seed, [19, 2, 43] + [1, 0] * (seed % 10 == 0))


@pytest.mark.parametrize("seed", range(0, 16 * SCALE, 2))
def test_steps_by_tiles(seed, eager_tiles):
    assert_paths_agree(seed + 10**6, [3073, 1500])


@needs_llvm
@pytest.mark.parametrize("seed", range(10))
def test_each_is_one_kernel(seed):
    fetches, feeds = random_step(seed, np.float32)
    assert mg.Session(kernels="always").plan(fetches, feeds(7)).kind == "kernel"
