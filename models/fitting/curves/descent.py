"""Walking downhill from one start, and assessing where that ended."""

import math
from typing import NamedTuple

import numpy as np

from minigraph.support.extras import require

from ..checks import EPSILON, Array
from ..factors import SVD, column_norms
from .problem import Problem


class Solution(NamedTuple):
    """Where a descent stopped."""

    point: Array
    norm: float
    """Of the residuals."""
    finished: bool
    """False if it ran out of evaluations, or never left a start that is no minimum."""
    too_poor: bool
    """Whether a flat line fits better."""
    undetermined: Array
    on_bound: Array
    factor: Array
    """A matrix F such that F F' is the covariance, for residuals of variance 1."""
    suspect: bool
    """Whether this may be a minimum, but has the look of a false one."""

    @property
    def converged(self) -> bool:
        return self.finished and not self.too_poor and not self.undetermined.any()

    @property
    def convincing(self) -> bool:
        return self.converged and not self.suspect


class Minimizer:
    """Descents that share a budget of evaluations."""

    def __init__(self, budget: int) -> None:
        self.budget, self.evaluations = budget, 0
        self._optimize = require("scipy.optimize", "CurveFit")

    def descend(
        self, problem: Problem, start: Array, most: int, careful: bool = False
    ) -> Solution | None:
        """The end of a local search, or None if it cannot begin."""
        most = min(max(most, 1), self.budget - self.evaluations)
        if most <= 0 or math.isinf(problem.norm(start)):
            return None
        solver = self._trust_region if careful or problem.bounded else self._levenberg_marquardt
        # With many rows, each step near the end leaves far less of the error than it does with few.
        return assess(problem, *solver(problem, start, most, 1e-11 if problem.large else 1e-15))

    def _levenberg_marquardt(
        self, problem: Problem, start: Array, most: int, tolerance: float
    ) -> tuple[Array, bool]:
        """MINPACK, whose steps cost least."""
        point, _, details, _, status = self._optimize.leastsq(
            lambda point: problem.compressed(point)[0].copy(),
            start,
            Dfun=lambda point: problem.compressed(point)[1:].copy(),
            col_deriv=True,
            full_output=True,
            ftol=tolerance,
            xtol=1e-15,
            maxfev=most,
        )
        self.evaluations += details["nfev"]
        return (point, status != 5) if np.isfinite(point).all() else (start, False)

    def _trust_region(
        self, problem: Problem, start: Array, most: int, tolerance: float
    ) -> tuple[Array, bool]:
        """Slower, but it keeps within bounds, and its shorter steps run off less often."""
        sizes = np.ldexp(1.0, np.frexp(start)[1])
        try:
            result = self._optimize.least_squares(
                lambda point: problem.compressed(point * sizes)[0].copy(),
                start / sizes,
                lambda point: problem.compressed(point * sizes)[1:].T * sizes,
                bounds=(problem.low / sizes, problem.high / sizes),
                ftol=tolerance,
                xtol=1e-15,
                gtol=EPSILON,
                max_nfev=most,
            )
        except ValueError:  # Its linear algebra overflowed.
            self.evaluations += 1
            return start, False
        self.evaluations += result.nfev
        return result.x * sizes, result.success


def assess(problem: Problem, point: Array, finished: bool) -> Solution:
    both, norm = problem.compressed(point), problem.norm(point)
    jacobian = np.where(np.isfinite(both[1:]), both[1:], 0).T
    svd = SVD.of(jacobian, column_norms(jacobian), 16 * EPSILON * math.sqrt(problem.rows))
    undetermined, factor = svd.undetermined, svd.inverse

    # A parameter is on its bound if moving it there would change the fit by next to nothing.
    negligible = 1e-4 * norm + problem.rounding
    on_bound = np.minimum(point - problem.low, problem.high - point) * svd.norms <= negligible
    # At a minimum the residuals are at right angles to the Jacobian, unless a bound is in the way.
    along = both[0] @ svd.left
    if not (stationary := math.sqrt(along @ along) <= negligible or bool(on_bound.any())):
        finished = finished and not np.array_equal(point, problem.start)
        # On a plateau, the next step would be far longer than the parameter itself.
        undetermined |= abs(factor @ along) > 1e3 * abs(point)

    # Noise alone lets each parameter explain about one row's share of the variance.
    explained = 1 - (norm / problem.flat) ** 2 if 0 < problem.flat > norm else 0
    weak = explained < min(0.5, max(0.2, 10 * len(point) / problem.rows))
    suspect = bool(weak or not stationary or svd.values.min(initial=1) < 1e-6)
    too_poor = norm > problem.flat * (1 + 1e-6) + problem.rounding
    return Solution(point, norm, finished, too_poor, undetermined, on_bound, factor, suspect)
