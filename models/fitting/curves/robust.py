"""Losses that give a wild row less say, by fitting again and again with new weights.

Each iteration weighs a row by how far it lay from the last fit, in units of the typical distance.
The thresholds are the usual ones, which lose 5% of the efficiency where the errors are normal.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..checks import Array
from .descent import Minimizer, Solution, assess
from .problem import Problem

# For a residual z in units of the threshold: its weight, and the derivative of weight * z.
LOSSES: dict[str, tuple[float, Callable[[Array], tuple[Array, Array]]]] = {
    "huber": (1.345, lambda z: (1 / np.maximum(1, abs(z)), 1.0 * (abs(z) <= 1))),
    "soft_l1": (1.287, lambda z: ((1 + z**2) ** -0.5, (1 + z**2) ** -1.5)),
    "cauchy": (2.385, lambda z: (1 / (1 + z**2), (1 - z**2) / (1 + z**2) ** 2)),
}
_MEDIAN_OF_NORMAL_SIZES = 0.6744897501960817
_MOST_ITERATIONS = 200


def fit(
    minimizer: Minimizer, problem: Problem, plain: Solution, loss: str
) -> tuple[Solution, float]:
    """The robust fit, and the standard deviation to take for a residual."""
    # Wild rows may have pulled the least-squares fit into another valley than the user's guess.
    starts = [plain.point, *[problem.start] * (problem.norm(problem.start) < np.inf)]
    ends = [_reweighted(minimizer, problem, start, loss) for start in starts]
    end = min(ends, key=lambda x: (not x.converged, _scale(problem, x.point)))

    # Huber's (1981) covariance: that of least squares, with this in the place of the variance.
    weights, bends = _weights(problem, end.point, loss)
    pulls, count = weights * problem.evaluate(end.point)[0], len(end.point)
    correction = (1 + count / problem.rows * bends.var() / bends.mean() ** 2) / bends.mean()
    noise = correction * np.sqrt(pulls @ pulls / np.float64(problem.rows - count))
    unweighted = assess(problem, end.point, True)
    return end._replace(norm=unweighted.norm, factor=unweighted.factor), float(noise)


def _reweighted(minimizer: Minimizer, problem: Problem, point: Array, loss: str) -> Solution:
    given = 1 if problem.data.weights is None else problem.data.weights
    for _ in range(_MOST_ITERATIONS):
        data = replace(problem.data, weights=given * _weights(problem, point, loss)[0])
        before = problem.evaluate(point)[0]
        weighted = Problem(problem.traced, data, problem.parameters)
        end = minimizer.descend(weighted, point, 100 * len(point))
        if end is None:
            break
        point = end.point
        moved = np.linalg.norm(problem.evaluate(point)[0] - before)
        if moved <= 1e-7 * _scale(problem, point) + problem.rounding:
            return end
    return assess(problem, point, finished=False)


def _scale(problem: Problem, point: Array) -> float:
    typical = float(np.median(abs(problem.evaluate(point)[0]))) / _MEDIAN_OF_NORMAL_SIZES
    return max(typical, problem.rounding / problem.rows**0.5, 1e-100)


def _weights(problem: Problem, point: Array, loss: str) -> tuple[Array, Array]:
    threshold, weigh = LOSSES[loss]
    return weigh(problem.evaluate(point)[0] / (threshold * _scale(problem, point)))
