"""Random training steps do the same on the interpreter, as NumPy code and as kernels."""

import os
from itertools import combinations

import numpy as np
import pytest
from conftest import needs_llvm
from random_movements import random_movements
from random_steps import assert_alike, outcome, random_step

import minigraph as mg
from minigraph.support.extras import installed

pytestmark = pytest.mark.usefixtures("some_on_threads")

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
@pytest.mark.parametrize("seed", range(9000, 9000 + 12 * SCALE))
def test_steps_give_the_same_bits_on_any_number_of_threads(seed):
    fetches, feeds = random_step(seed, [np.float64, np.float32][seed % 2])
    batches, found = [feeds(rows) for rows in (700, 131, 5003)], set()
    for count in 1, 2, 5:
        config = mg.ConfigProto(intra_op_parallelism_threads=count)
        values = outcome(mg.Session(kernels="always", config=config), fetches, batches)
        found.add(b"".join(np.asarray(x).tobytes() for x in values))
    assert len(found) == 1


@needs_llvm
@pytest.mark.parametrize("seed", range(10))
def test_each_is_one_kernel(seed):
    fetches, feeds = random_step(seed, np.float32)
    assert mg.Session(kernels="always").plan(fetches, feeds(7)).kind == "kernel"


@pytest.mark.parametrize("seed", range(33 * SCALE))
def test_views_and_swaps_in_every_dtype(seed, monkeypatch):
    monkeypatch.setenv("MINIGRAPH_VECTOR_BITS", ["128", "256", "512"][seed % 3])
    fetches, feeds = random_movements(seed)
    batches = [feeds(5, 2), feeds(2, 0), feeds(1, 1), feeds(19, 3)]
    expected = outcome(mg.Session(compile=False), fetches, batches)
    for kernels in PLANS:
        found = outcome(mg.Session(kernels=kernels), fetches, batches)
        for got, wanted in zip(found, expected, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
        fed = [x for feed in batches for x in feed.values()]
        assert not any(np.shares_memory(*pair) for pair in combinations(found + fed, 2))
