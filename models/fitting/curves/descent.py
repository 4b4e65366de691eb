"""Walking downhill from one start, and assessing where that ended."""

import math
from typing import NamedTuple

import numpy as np

from minigraph.support.extras import require

from ..checks import EPSILON, Array
from ..factors import SVD, column_norms
from .problem import Problem

Stop = tuple[Array, bool]
"""A point, and whether the solver converged there."""


class Solution(NamedTuple):
    """Where a descent stopped."""

    point: Array
    norm: float
    """The norm of the residuals."""
    finished: bool
    """False if it ran out of evaluations, or never left a start that is no minimum."""
    overflowing: bool
    """Whether the limits of float64, and not a minimum, have stopped it."""
    undetermined: Array
    on_bound: Array
    svd: SVD
    """The Jacobian's SVD."""
    suspect: bool
    """Whether it explains little of y, is not stationary, or is ill-conditioned."""

    @property
    def converged(self) -> bool:
        return self.finished and not self.overflowing and not self.undetermined.any()

    @property
    def convincing(self) -> bool:
        return self.converged and not self.suspect


class Minimizer:
    """Descents that share a budget of evaluations."""

    def __init__(self, budget: int) -> None:
        self.left, self._optimize = budget, require("scipy.optimize", "CurveFit")

    def descend(self, problem: Problem, start: Array, most: int, careful: bool = False) -> Solution:
        return assess(problem, *self.minimum(problem, start, most, careful))

    def minimum(self, problem: Problem, start: Array, most: int, careful: bool) -> Stop:
        """By MINPACK, which is cheapest, or if `careful` or bounded by SciPy's trust region."""
        most = min(most or 1, self.left)
        if not len(start) or not most or problem.norm(start) == math.inf:
            return start, not len(start)
        # On many rows the last steps converge much faster, so a looser ftol is as accurate.
        limits = {"ftol": 1e-11 if problem.large else 3e-15, "xtol": 1e-15}
        if not (careful or problem.bounded):
            point, _, details, _, status = self._optimize.leastsq(
                lambda point: problem.compressed(point)[0].copy(),
                start,
                Dfun=lambda point: problem.compressed(point)[1:],
                col_deriv=True,
                full_output=True,
                maxfev=most,
                **limits,
            )
            self.left -= min(details["nfev"], most)
            return (point, status != 5) if np.isfinite(point).all() else (start, False)
        # The trust region is round, so each parameter is scaled by a power of two near its size.
        sizes = np.ldexp(1.0, np.frexp(start)[1])
        try:
            result = self._optimize.least_squares(
                lambda point: problem.compressed(point * sizes)[0].copy(),
                start / sizes,
                lambda point: problem.compressed(point * sizes)[1:].T * sizes,
                bounds=(problem.low / sizes, problem.high / sizes),
                gtol=EPSILON,
                max_nfev=most,
                **limits,
            )
        except ValueError:  # Its linear algebra overflowed.
            return start, False
        self.left -= result.nfev
        return result.x * sizes, result.success


def assess(problem: Problem, point: Array, finished: bool) -> Solution:
    both, norm = problem.compressed(point), problem.norm(point)
    jacobian = np.where(np.isfinite(both[1:]), both[1:], 0).T
    svd = SVD.of(jacobian, column_norms(jacobian), 16 * EPSILON * math.sqrt(problem.rows))
    undetermined, overflowing = svd.undetermined, False

    # A parameter is on its bound if moving it there would change the fit by next to nothing.
    negligible = 1e-4 * norm + problem.rounding
    on_bound = np.minimum(point - problem.low, problem.high - point) * svd.norms <= negligible
    # At a minimum the residuals are at right angles to the Jacobian, unless a bound is in the way.
    along = both[0] @ svd.left
    if not (stationary := math.sqrt(along @ along) <= negligible or bool(on_bound.any())):
        finished = finished and not np.array_equal(point, problem.start)
        # On a plateau, the next step would be far longer than the parameter itself.
        undetermined |= abs(svd.inverse @ along) > 1e3 * abs(point)
        overflowing = bool((abs(np.log10(svd.norms)) > 140).any())

    # Noise alone lets each parameter explain about one row's share of the variance.
    explained = 1 - (norm / problem.flat) ** 2 if 0 < problem.flat > norm else 0
    weak = explained < min(0.5, max(0.2, 10 * len(point) / problem.rows))
    suspect = bool(weak or not stationary or svd.values.min(initial=1) < 1e-6)
    return Solution(point, norm, finished, overflowing, undetermined, on_bound, svd, suspect)
