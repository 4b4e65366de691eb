"""Random nests of loops and branches give what Python's own do, and their derivatives are right.

MINIGRAPH_RANDOM_GRAPHS=20 runs twenty times as many.
"""

import os
from itertools import count

import eager
import numpy as np
import pytest
from conftest import needs_llvm
from derivatives import assert_derivatives, derivatives
from random_control_flow import random_program

import minigraph as mg

pytestmark = pytest.mark.usefixtures("some_on_threads")

SCALE = int(os.environ.get("MINIGRAPH_RANDOM_GRAPHS", "1"))


class Problem:
    """A random program, in a graph whose count of effects starts from 0 in every run."""

    def __init__(self, seed):
        program, inputs = random_program(seed, effects=seed % 3 == 0)
        ticks = count(1)
        with np.errstate(invalid="ignore"):
            self.expected = program(eager, *inputs, ticks.__next__)
        self.ticks, self.counter = next(ticks) - 1, mg.Variable(np.float64(0))
        shapes = [[None] * x.ndim if seed % 2 else x.shape for x in inputs]
        self.feed = {mg.placeholder(mg.float64, s): x for s, x in zip(shapes, inputs)}
        self.y = program(mg, *self.feed, lambda: self.counter.assign_add(1))
        self.xs, self.orders = derivatives(self.y, self.expected, self.feed)
        self.session = None

    def run(self, fetches, feed):
        self.session.load({self.counter: 0})
        return self.session.run(fetches, feed)

    def results(self, **path):
        self.session = mg.Session(**path)
        gradients = [g for _, each in self.orders for g in each]
        return self.run([self.y, self.counter, *gradients], self.feed)


def assert_paths_agree(seed, kernels):
    problem = Problem(seed)
    interpreted, planned = problem.results(compile=False), problem.results(kernels=kernels)
    np.testing.assert_allclose(interpreted[0], problem.expected, rtol=1e-12)
    assert interpreted[1] == problem.ticks
    for got, expected in zip(planned, interpreted):
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-10, strict=True)


@pytest.mark.parametrize("seed", range(12 * SCALE))
def test_numpy_plan(seed):
    assert_paths_agree(seed, "never")


@needs_llvm
@pytest.mark.parametrize("seed", range(3 * SCALE))
def test_kernels(seed):
    assert_paths_agree(seed, "always")


@pytest.mark.parametrize("seed", range(12 * SCALE, 22 * SCALE))
def test_finite_differences(seed):
    problem = Problem(seed)
    problem.session = mg.Session(kernels="never")
    assert_derivatives(problem, problem.xs, problem.orders, problem.feed, tolerance=1e-5)
