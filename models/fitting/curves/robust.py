"""Losses that give a wild row less say, by fitting again and again with new weights.

Each iteration weighs a row by how far it lay from the last fit, in units of the typical distance.
The thresholds are the usual ones, which lose 5% of the efficiency where the errors are normal.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..checks import Array
from ..summary import Quality
from .descent import Minimizer, Solution
from .problem import Problem

# For a residual z in units of the threshold: its weight, and the derivative of weight * z.
LOSSES: dict[str, tuple[float, Callable[[Array], tuple[Array, Array]]]] = {
    "huber": (1.345, lambda z: (1 / np.maximum(1, abs(z)), 1.0 * (abs(z) <= 1))),
    "soft_l1": (1.287, lambda z: ((1 + z**2) ** -0.5, (1 + z**2) ** -1.5)),
    "cauchy": (2.385, lambda z: (1 / (1 + z**2), (1 - z**2) / (1 + z**2) ** 2)),
}
_MEDIAN_OF_NORMAL_SIZES = 0.6744897501960817
_MOST_ITERATIONS = 200


class RobustFit:
    """The `solution` under a robust loss, found by starting from the least-squares one."""

    def __init__(self, minimizer: Minimizer, problem: Problem, plain: Solution, loss: str) -> None:
        self.minimizer, self.problem, self.loss = minimizer, problem, loss
        self.leverage = _leverage(problem, plain).clip(max=0.5)
        # Wild rows may have pulled the least-squares fit into another valley than the user's guess.
        best, other = self.descend(plain.point), self.descend(problem.start)
        lower = self._scale(other.point) < 0.99 * self._scale(best.point)
        self.solution = end = other if other.converged and (lower or not best.converged) else best

        weights, slopes = self._weights(end.point)
        correction = 1 + len(end.point) / problem.rows * slopes.var() / slopes.mean() ** 2
        residuals = problem.evaluate(end.point)[0]
        self.pulls = correction * weights * residuals / slopes.mean()
        self.discounted = problem.rows - round(weights.sum())
        y = problem.data.y + (residuals - self.pulls) / problem.scales
        self.pseudo = replace(problem.data, y=y)
        """Huber's (1981) pseudo-observations: least squares on them has this fit and covariance."""

    def adjusted(self, quality: Quality) -> Quality:
        if quality.chi2 is not None:
            return replace(quality, noise=quality.noise / 0.95**0.5, aic=math.nan)
        variance = self.pulls @ self.pulls / (quality.dof or math.nan)
        # Rows of high leverage may be the noisiest, or hide an outlier that has pulled the curve to
        # itself. So the variance is at least half of their leave-one-out variance.
        leverage = _leverage(self.problem, self.solution)
        left_out = np.average(np.square(self.pulls / (1 - leverage)), weights=leverage)
        noise = self.problem.unit * math.sqrt(max(variance, left_out / 2))
        # Each row counts towards the degrees of freedom by its final weight.
        dof = min(quality.dof, max(1, quality.dof - self.discounted))
        scatter = self.problem.unit * math.sqrt(variance * self.problem.data.stats.mean_weight)
        return replace(quality, noise=noise, residual_stderr=scatter, dof=dof, aic=math.nan)

    def descend(self, point: Array) -> Solution:
        problem, minimizer = self.problem, self.minimizer
        for _ in range(_MOST_ITERATIONS if problem.norm(point) < math.inf else 0):
            before, weights = problem.evaluate(point)[0], self._weights(point)[0]
            data = replace(problem.data, weights=problem.data.relative_weights * weights)
            weighted = Problem(problem.traced, data, problem.parameters)
            point, finished = minimizer.minimum(weighted, point, 100 * len(point))
            moved = np.linalg.norm(problem.evaluate(point)[0] - before)
            if moved <= 1e-7 * self._scale(point) + problem.rounding:
                end, plain = Solution(weighted, point, finished), Solution(problem, point, True)
                end.norm, end.svd = plain.norm, plain.svd
                return end
        return Solution(problem, point, finished=False)

    def _scale(self, point: Array) -> float:
        """The standard deviation of a typical residual."""
        sizes = abs(self.problem.evaluate(point)[0])
        # Each parameter can make one residual zero, so that many of the smallest say nothing.
        overall = np.median(np.sort(sizes)[min(len(point), len(sizes) - 1) :])
        # Quiet rows far from a peak would shrink the scale, so a median by leverage counts too.
        settling = np.quantile(sizes, 0.5, weights=self.leverage, method="inverted_cdf")
        least = self.problem.rounding / self.problem.rows**0.5
        return max(float(max(overall, settling)) / _MEDIAN_OF_NORMAL_SIZES, least, 1e-100)

    def _weights(self, point: Array) -> tuple[Array, Array]:
        threshold, weigh = LOSSES[self.loss]
        return weigh(self.problem.evaluate(point)[0] / (threshold * self._scale(point)))


def _leverage(problem: Problem, end: Solution) -> Array:
    whitened = end.svd.inverse.T @ problem.evaluate(end.point)[1:]
    return np.asarray(np.nan_to_num(np.square(whitened).sum(axis=0)).clip(1e-9, 0.99))
