"""Walking downhill from one start, and assessing where that ended."""

import math

import numpy as np

from minigraph.support.extras import require

from ..checks import EPSILON, Array
from ..factors import SVD, column_norms
from .problem import Problem


class Solution:
    """Where a descent stopped, and how far that can be trusted."""

    def __init__(self, problem: Problem, point: Array, finished: bool) -> None:
        both, norm = problem.compressed(point), problem.norm(point)
        jacobian = np.where(np.isfinite(both[1:]), both[1:], 0).T
        svd = SVD(jacobian, column_norms(jacobian), 16 * EPSILON * math.sqrt(problem.rows))
        self.point, self.norm, self.svd, self.undetermined = point, norm, svd, svd.undetermined
        self.finished = finished
        """False if it ran out of evaluations, or never left a start that is no minimum."""
        self.overflowing = False
        """Whether the limits of float64, and not a minimum, have stopped it."""

        # A parameter is on its bound if moving it there would change the fit by next to nothing.
        negligible = 1e-4 * norm + problem.rounding
        room = np.minimum(point - problem.low, problem.high - point)
        self.on_bound = room * svd.norms <= negligible
        # At a minimum the residuals are at right angles to the Jacobian, unless a bound intervenes.
        along = both[0] @ svd.left
        if not (stationary := math.sqrt(along @ along) <= negligible or self.on_bound.any()):
            self.finished = finished and not np.array_equal(point, problem.start)
            # On a plateau, the next step would be far longer than the parameter itself.
            self.undetermined = svd.undetermined | (abs(svd.inverse @ along) > 1e3 * abs(point))
            self.overflowing = bool((abs(np.log10(svd.norms)) > 140).any())
        self.converged = self.finished and not self.overflowing and not self.undetermined.any()

        # Noise alone lets each parameter explain about one row's share of the variance.
        explained = 1 - (norm / problem.flat) ** 2 if 0 < problem.flat > norm else 0
        weak = explained < min(0.5, max(0.2, 10 * len(point) / problem.rows))
        self.convincing = self.converged and stationary and not weak and all(svd.values >= 1e-6)
        """False if it explains little of y, is not stationary, or is ill-conditioned."""


class Minimizer:
    """Descents that share a budget of evaluations."""

    def __init__(self, budget: int) -> None:
        self.left, self._optimize = budget, require("scipy.optimize", "CurveFit")

    def descend(self, problem: Problem, start: Array, most: int, careful: bool = False) -> Solution:
        return Solution(problem, *self.minimum(problem, start, most, careful))

    def minimum(
        self, problem: Problem, start: Array, most: int, careful: bool = False
    ) -> tuple[Array, bool]:
        """A point, and whether the solver converged there. The solver is MINPACK, which is
        cheapest, or if `careful` or bounded SciPy's trust region."""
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
                gtol=1e-9,  # Beyond this, its steps would only chase rounding.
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
