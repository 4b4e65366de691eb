"""Finding the best minimum: from the user's start, and from elsewhere if that leads nowhere."""

import numpy as np

from .descent import Minimizer, Solution, assess
from .problem import Problem
from .starts import promising_starts


def search(minimizer: Minimizer, problem: Problem) -> Solution:
    start, sample, share, end = problem.start, problem.sample, minimizer.budget // 4, None

    def on_all_rows(rough: Solution | None) -> Solution | None:
        return (
            rough and minimizer.descend(problem, rough.point, 100)
            if sample is not problem
            else rough
        )

    if sample is not problem:
        rough = minimizer.descend(sample, start, share)
        end = on_all_rows(rough) if rough and rough.convincing else None
    if not (end and end.convincing):
        end = _better(problem, end, minimizer.descend(problem, start, share))
    if not (end and end.convincing) and not problem.bounded:
        careful = minimizer.descend(sample, start, share, careful=True)
        end = _better(problem, end, on_all_rows(careful))
    if not (end and end.convincing) or problem.parameters.guessed:
        other = on_all_rows(_from_elsewhere(minimizer, sample))
        if not (end and other and _is_meant(problem, end, other)):
            end = _better(problem, end, other)
    if end and not end.finished:
        end = minimizer.descend(problem, end.point, minimizer.budget) or end
    return end or assess(problem, start, finished=False)


def _from_elsewhere(minimizer: Minimizer, problem: Problem) -> Solution | None:
    best = None
    for start in promising_starts(problem) if minimizer.evaluations < minimizer.budget else ():
        best = _better(problem, best, minimizer.descend(problem, start, 50 * (len(start) + 1)))
    if best is None:
        return None
    # A width that is squared fits as well with either sign. Keep the one that the user meant.
    point, signs = best.point, np.where(problem.start < 0, -1, 1)
    opposite = point * signs < 0
    for flipped in [opposite, *np.diag(opposite)[opposite]]:
        other = np.where(flipped, signs * abs(point), point).clip(problem.low, problem.high)
        if problem.norm(other) <= best.norm * (1 + 1e-12) + problem.rounding:
            point = other
    return assess(problem, point, best.finished)


def _better(problem: Problem, old: Solution | None, new: Solution | None) -> Solution | None:
    """The old end, unless the new one is clearly lower, or as low and more convincing."""
    if old is None or new is None:
        return old or new
    margin = 1e-6 * old.norm + problem.rounding
    tied = new.norm <= old.norm + margin and new.converged > old.converged
    return new if tied or new.norm < old.norm - margin else old


def _is_meant(problem: Problem, end: Solution, other: Solution) -> bool:
    """Whether to keep the minimum by the user's start, which may be the lesser of two peaks."""
    explained = problem.flat**2 - end.norm**2, problem.flat**2 - other.norm**2
    comparable = 2 * other.norm**2 > end.norm**2 and 3 * explained[0] > explained[1]
    return end.converged and comparable and not problem.parameters.guessed
