"""Other values of the parameters that fit just as well, and which of them is the plainest.

A squared width may have either sign, two rates may swap, and a phase may gain a turn. The data
cannot choose between such twins, so the user's start does, and after that positive values.
"""

import math
from collections.abc import Iterator
from itertools import combinations, islice, product

import numpy as np

from ..checks import Array
from ..data import Data
from .descent import Solution
from .problem import Problem
from .starts import linear_parameters, solved
from .traced import as_fed

_MOST_TRIED = 300


def start_has_chosen(problem: Problem, point: Array) -> bool:
    """Whether the start is so near this end that the user evidently meant no twin of it."""
    pairs = zip(problem.start.tolist(), point.tolist())
    return bool(problem.telling.all()) and all(not a or 0.25 < b / a < 4 for a, b in pairs)


def plainest(problem: Problem, best: Solution, others: list[Array]) -> tuple[Array, Array | None]:
    """The plainest twin of `best`, and the most different one that the start has not ruled out."""
    start, telling, sample = problem.start, problem.telling, problem.sample
    norm, (swung, _) = sample.norm(best.point), swing(problem, best.point)
    linear = linear_parameters(sample, np.ones(len(start), bool))

    def is_twin(point: Array) -> bool:
        fits = math.isclose(sample.norm(point), norm, rel_tol=1e-7, abs_tol=1e-10 * sample.flat)
        return fits and math.isclose(swing(problem, point)[0], swung, rel_tol=1e-3, abs_tol=1e-6)

    def rank(point: Array) -> tuple[float, ...]:
        """Lowest for the start's signs, then nearness to it, then positive and small values."""
        sizes = abs(point) + abs(np.where(start, start, best.point)) + 1e-300
        distance = np.square((point - start) / sizes)[telling].sum()
        size = abs(point[~linear]).cumsum().sum()  # The running sum favours rising order.
        return sum(point * start * telling < 0), round(distance, 4), sum(point < 0), size

    twins, first = [best.point, *filter(is_twin, others)], np.empty(0)
    while first is not (first := min(twins, key=rank)) and len(twins) < _MOST_TRIED:
        tried = islice(_rearranged(first, np.flatnonzero(~linear)), _MOST_TRIED)
        twins += filter(is_twin, (solved(sample, point, linear) for point in tried))
    noise = 1e-2 * best.norm / problem.rows**0.5 + 1e3 * problem.rounding
    visible = 1e-6 * abs(first) + noise * np.hypot.reduce(best.svd.inverse, axis=1)
    rivals = [x for x in twins if any(abs(x - first) > visible) and rank(x)[:2] <= rank(first)[:2]]
    rivals.sort(key=lambda x: (-sum(abs(abs(x) - abs(first)) > visible), rank(x)))
    return first, rivals[0] if rivals else None


def _rearranged(point: Array, places: Array) -> Iterator[Array]:
    """The point with some of the values in these places negated, swapped or wrapped round."""
    axes, values = np.arange(len(point)), point[places]
    for flipped in [places, *places, *combinations(places, 2)]:
        yield np.where(np.isin(axes, flipped), -point, point)
    for a, b in combinations(range(len(places)), 2):
        # Two peaks swap a run of parameters at once.
        for length in range(1, min(b - a, len(places) - b) + 1):
            order, one, other = axes.copy(), places[a : a + length], places[b : b + length]
            order[one], order[other] = other, one
            yield point[order]
    for at, period in product(places, [2 * np.pi, *abs(values), *abs(2 * np.pi / values)]):
        for shift in 0, period / 2:
            yield np.where(axes == at, (point + shift) % period, point)


def swing(problem: Problem, point: Array) -> tuple[float, Problem]:
    """How far the curve strays from a linear interpolation of its values at the rows.

    Returns that as a share of the curve's spread, and the problem of fitting the interpolation.
    """
    X = problem.sample.x.reshape(problem.sample.rows, -1)
    axis = np.argmax([len(np.unique(column)) for column in X.T])
    values, places = np.unique(X[:, axis], return_inverse=True)
    gaps = np.outer(np.diff(values, append=values[-1])[places], np.arange(X.shape[1]) == axis)
    shares = np.random.default_rng(0).random((len(X), 1))
    points = [X + share * gaps for share in (0, 1, shares)]
    try:
        a, b, curve = (problem.traced(as_fed(x), problem.whole(point))[0] for x in points)
    except ValueError:  # The formula closes over an array with a value for each row.
        return 0, problem
    line = np.nan_to_num(a + shares[:, 0] * (b - a))
    joined = Problem(problem.traced, Data(points[2], line), problem.parameters)
    return float(np.nan_to_num(np.std(curve - line) / np.std(curve))), joined
