"""Walking downhill, judging where that ended, and trying again from elsewhere if it was nowhere."""

import math
from typing import NamedTuple

import numpy as np

from minigraph.support.extras import require

from ..checks import EPSILON, Array
from ..least_squares import undetermined
from .problem import Problem
from .starts import promising_starts


class End(NamedTuple):
    """Where a descent stopped."""

    point: Array
    length: float
    """Of the residuals."""
    finished: bool
    """False if it ran out of evaluations, or never left a start that is no minimum."""
    too_poor: bool
    """Whether a flat line fits better."""
    loose: Array
    """For each parameter, whether the data leave it undetermined here."""
    on_bound: Array
    inverse: Array
    """Its square, inverse inverse', is the covariance for residuals of variance 1."""
    suspect: bool
    """Whether this may be a minimum, but has the look of a false one."""

    @property
    def converged(self) -> bool:
        return self.finished and not self.too_poor and not self.loose.any()

    @property
    def convincing(self) -> bool:
        return self.converged and not self.suspect


class Search:
    def __init__(self, budget: int) -> None:
        self.budget, self.evaluations = budget, 0
        self._optimize = require("scipy.optimize", "CurveFit")

    def run(self, problem: Problem) -> End:
        start, sample, end = problem.start, problem.sample, None
        if sample is not problem:
            rough = self.descend(sample, start, self.budget // 4)
            end = self._refined(problem, rough) if rough and rough.convincing else None
        if not (end and end.convincing):
            end = self._better(problem, end, self.descend(problem, start, self.budget // 4))
        if not (end and end.convincing) and not problem.bounded:
            careful = self.descend(sample, start, self.budget // 4, careful=True)
            end = self._better(problem, end, self._refined(problem, careful))
        if not (end and end.convincing) or problem.parameters.guessed:
            other = self._refined(problem, self._from_elsewhere(sample))
            if not (end and other and _is_meant(problem, end, other)):
                end = self._better(problem, end, other)
        if end and not end.finished:
            end = self.descend(problem, end.point, self.budget) or end
        return end or judge(problem, start, finished=False)

    def _refined(self, problem: Problem, end: End | None) -> End | None:
        """An end on the sample, carried on over all the rows."""
        if end is None or problem.sample is problem:
            return end
        return self.descend(problem, end.point, 100)

    def _from_elsewhere(self, problem: Problem) -> End | None:
        best = None
        for start in promising_starts(problem) if self.evaluations < self.budget else ():
            best = self._better(problem, best, self.descend(problem, start, 50 * (len(start) + 1)))
        if best is None:
            return None
        # A width that is squared fits as well with either sign. Keep the one that the user meant.
        point, signs = best.point, np.where(problem.start < 0, -1, 1)
        opposite = point * signs < 0
        for flipped in [opposite, *np.diag(opposite)[opposite]]:
            other = np.where(flipped, signs * abs(point), point).clip(problem.low, problem.high)
            if problem.length(other) <= best.length * (1 + 1e-12) + problem.rounding:
                point = other
        return judge(problem, point, best.finished)

    @staticmethod
    def _better(problem: Problem, old: End | None, new: End | None) -> End | None:
        """The old end, unless the new one is clearly lower, or as low and more convincing."""
        if old is None or new is None:
            return old or new
        margin = 1e-6 * old.length + problem.rounding
        tied = new.length <= old.length + margin and new.converged > old.converged
        return new if tied or new.length < old.length - margin else old

    def descend(
        self, problem: Problem, start: Array, most: int, careful: bool = False
    ) -> End | None:
        """The end of a local search, or None if it cannot begin."""
        last = min(self.evaluations + max(most, 1), self.budget)
        if self.evaluations >= last or math.isinf(problem.length(start)):
            return None
        solver = self._trust_region if careful or problem.bounded else self._levenberg_marquardt
        point = start
        while True:
            point, finished = solver(problem, point, last - self.evaluations)
            end = judge(problem, point, finished)
            better = None if end.convincing else _improved(problem, point)
            if better is None or self.evaluations >= last:
                return end._replace(finished=end.finished and better is None)
            point = better

    def _levenberg_marquardt(self, problem: Problem, start: Array, most: int) -> tuple[Array, bool]:
        """MINPACK, whose steps cost least."""
        point, _, details, _, status = self._optimize.leastsq(
            lambda point: problem.short(point)[0].copy(),
            start,
            Dfun=lambda point: problem.short(point)[1:].copy(),
            col_deriv=True,
            full_output=True,
            ftol=_tolerance(problem),
            xtol=1e-15,
            maxfev=most,
        )
        self.evaluations += details["nfev"]
        return (point, status != 5) if np.isfinite(point).all() else (start, False)

    def _trust_region(self, problem: Problem, start: Array, most: int) -> tuple[Array, bool]:
        """Slower, but it keeps within bounds, and its shorter steps run off less often."""
        sizes = np.ldexp(1.0, np.frexp(start)[1])
        try:
            result = self._optimize.least_squares(
                lambda point: problem.short(point * sizes)[0].copy(),
                start / sizes,
                lambda point: problem.short(point * sizes)[1:].T * sizes,
                bounds=(problem.low / sizes, problem.high / sizes),
                ftol=_tolerance(problem),
                xtol=1e-15,
                gtol=EPSILON,
                max_nfev=most,
            )
        except ValueError:
            # Its linear algebra overflowed.
            self.evaluations += 1
            return start, False
        self.evaluations += result.nfev
        return result.x * sizes, result.success


def _is_meant(problem: Problem, end: End, other: End) -> bool:
    """Whether to keep the minimum by the user's start, which may be the lesser of two peaks."""
    explained = problem.flat**2 - end.length**2, problem.flat**2 - other.length**2
    comparable = 2 * other.length**2 > end.length**2 and 3 * explained[0] > explained[1]
    return end.converged and comparable and not problem.parameters.guessed


def _tolerance(problem: Problem) -> float:
    # With many rows, each step near the end leaves far less of the error than it does with few.
    return 1e-11 if problem.large else 1e-15


def judge(problem: Problem, point: Array, finished: bool) -> End:
    both = problem.short(point)
    residuals, slopes = both[0], np.where(np.isfinite(both[1:]), both[1:], 0)
    length, lengths = problem.length(point), _lengths(slopes)
    left, values, right = np.linalg.svd(slopes.T / lengths, full_matrices=False)
    kept = values > 16 * EPSILON * math.sqrt(problem.rows)
    loose = undetermined(right[kept])
    inverse = (right[kept] / lengths).T / values[kept]

    # A parameter is on its bound if moving it there would change the fit by next to nothing.
    negligible = 1e-4 * length + problem.rounding
    gaps = np.minimum(point - problem.low, problem.high - point)
    on_bound = gaps * lengths <= negligible
    # At a minimum no part of the residuals lies along the slopes, unless a bound is in the way.
    along = residuals @ left[:, kept]
    resting = bool(on_bound.any()) or math.sqrt(along @ along) <= negligible
    if not resting:
        finished = finished and not np.array_equal(point, problem.start)
        # On a plateau, the next step would be far longer than the parameter itself.
        loose |= abs(inverse @ along) > 1e3 * abs(point)

    # Noise alone lets each parameter explain about one row's share of the variance.
    explained = 1 - (length / problem.flat) ** 2 if 0 < problem.flat > length else 0
    weak = explained < min(0.5, max(0.2, 10 * len(point) / problem.rows))
    suspect = weak or not resting or values.min(initial=1) < 1e-6
    too_poor = length > problem.flat * (1 + 1e-6) + problem.rounding
    return End(point, length, finished, too_poor, loose, on_bound, inverse, bool(suspect))


def _improved(problem: Problem, point: Array) -> Array | None:
    """A clearly better point, if a Newton step in one parameter finds one.

    From a guess that is far too small, SciPy's steps change nothing, and it reports success.
    """
    slopes, goal = problem.short(point)[1:], 0.999 * problem.length(point) - problem.rounding
    steps = np.diag(slopes @ problem.short(point)[0] / _lengths(slopes) ** 2)
    others = np.clip(point - steps, problem.low, problem.high)
    return next((x for x in others if np.isfinite(x).all() and problem.length(x) < goal), None)


def _lengths(slopes: Array) -> Array:
    lengths = np.hypot.reduce(slopes, axis=1)
    return np.where(lengths == 0, 1, lengths)
