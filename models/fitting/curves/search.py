"""Finding the best minimum: from the user's start, and from elsewhere if that leaves any doubt."""

import numpy as np

from ..checks import Array
from . import twins
from .descent import Minimizer, Solution
from .problem import Problem
from .starts import promising_starts

Choice = tuple[Solution, Array | None]
"""The fit to take, and other values of the parameters that fit as well, if any were found."""


def search(minimizer: Minimizer, problem: Problem) -> Choice:
    if problem.given.all():
        ends = [best := _from_its_start(minimizer, problem)]
        if not len(best.point) or (best.convincing and twins.start_has_chosen(problem, best.point)):
            return best, None
        if not best.convincing:
            others = _from_anywhere(minimizer, problem)
            # A start may mean the lesser of two peaks. Its minimum stays if it has under twice the
            # best one's squares, and explains over a third as much of y.
            own, least = best.norm**2, _best(problem, others).norm ** 2
            meant = best.converged and 2 * least > own and 3 * own < 2 * problem.flat**2 + least
            ends += [] if meant else others
    else:
        # The search that no start would get comes first, so that a start can only improve on it.
        ends = _from_anywhere(minimizer, problem.starting_at(problem.parameters.default))
        ends += _from_draws(minimizer, problem, problem.given, 12) if problem.given.any() else []
    if not (best := _best(problem, ends)).finished:
        best = _best(problem, [minimizer.descend(problem, best.point, minimizer.left), best])
    if not best.converged:
        return best, None
    best, alias = _slowest(minimizer, problem, best)
    point, twin = twins.plainest(problem, best, [end.point for end in ends])
    return Solution(problem, point, True), twin if alias is None else alias


def _from_its_start(minimizer: Minimizer, problem: Problem) -> Solution:
    start, most = problem.start, minimizer.left // 4
    if problem.large and (rough := minimizer.descend(problem.sample, start, most)).convincing:
        start = rough.point
    if (end := minimizer.descend(problem, start, most)).convincing or problem.bounded:
        return end
    return _best(problem, [end, minimizer.descend(problem, start, most, careful=True)])


def _from_anywhere(minimizer: Minimizer, problem: Problem) -> list[Solution]:
    """Draws of all the parameters, then of each group's, then of a random 40% of them."""
    ends = _from_draws(minimizer, problem, 0, 12)
    levels = np.array([name.partition("[")[2] for name in problem.names])
    each_group = [levels != level for level in dict.fromkeys(filter(None, levels))]
    for seed, held in enumerate([*each_group, *[0.6] * min(len(levels) // 2 - 1, 6)], 1):
        around = problem.starting_at(problem.whole(_best(problem, ends).point))
        ends += _from_draws(minimizer, around, held, 1 if np.ndim(held) else 4, seed)
    return ends


def _from_draws(
    minimizer: Minimizer, problem: Problem, held: Array | float, count: int, seed: int = 0
) -> list[Solution]:
    sample, most = problem.sample, 50 * (len(problem.start) + 1)
    starts = promising_starts(sample, held, count, seed) if minimizer.left else []
    ends = [minimizer.descend(sample, start, most) for start in [problem.start, *starts]]
    return [minimizer.descend(problem, _best(sample, ends).point, 100)] if problem.large else ends


def _best(problem: Problem, ends: list[Solution]) -> Solution:
    """The first of the lowest ends, unless a later one is as low and has converged."""
    lowest = min(end.norm for end in ends) * (1 + 1e-6) + problem.rounding
    return max((end for end in ends if end.norm <= lowest), key=lambda end: end.converged)


def _slowest(minimizer: Minimizer, problem: Problem, fit: Solution) -> Choice:
    """Look for a slower alias of a wave. Returns the one to take, and the other.

    Only the slowest alias also fits a linear interpolation of the rows, so that is searched first.
    """
    swing, joined = twins.swing(problem, fit.point)
    if swing < 0.01:
        return fit, None
    rough = _best(joined, _from_draws(minimizer, joined, 0, 6))
    slow = minimizer.descend(problem, rough.point, 200)
    least = twins.swing(problem, slow.point)[0]
    # Where x is only nearly even, as months are, a fast alias may fit a little better by luck.
    allowed = fit.norm * (1 + 12 / max(problem.rows - len(fit.point), 1)) ** 0.5 + problem.rounding
    if not (slow.converged and slow.norm <= allowed and least < swing / 2):
        return fit, None
    asked = twins.swing(problem, np.where(problem.telling, problem.start, slow.point))[0]
    return (fit, slow.point) if 2 * asked > swing + least else (slow, fit.point)
