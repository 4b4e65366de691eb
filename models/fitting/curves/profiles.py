"""Profile-likelihood intervals, which follow the loss itself and not a parabola near its minimum.

A value lies in a parameter's interval if, with the others fitted again, the sum of squares rises by
less than the square of the quantile times the variance of a row.
"""

import math
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import numpy as np

from minigraph.support.extras import require

from ..checks import Array
from ..data import Data
from ..summary import Quality
from .descent import Minimizer
from .parameters import Parameters
from .problem import Problem
from .traced import Formula, trace

# An interval that has not ended within 2**20 times the usual reach is open.
_MULTIPLES = 2.0 ** np.arange(21)


@dataclass
class Profile:
    """The rows of a fit, kept so that its intervals are found only if they are asked for."""

    f: Formula
    data: Data
    parameters: Parameters
    """Their `start` holds the fitted values."""
    stderrs: Array
    quality: Quality
    found: dict[float, Array] = field(default_factory=dict)

    def __call__(self, level: float) -> Array:
        if level not in self.found:
            curve = trace(self.f, self.data.X.shape[1], len(self.stderrs))
            problem = Problem(curve, self.data, self.parameters)
            quantile = self.quality.quantile(level)
            rise = quantile * self.quality.noise / problem.unit
            with np.errstate(all="ignore"):
                steps = enumerate(np.outer(self.stderrs, [-quantile, quantile]))
                ends = [[_end(problem, at, step, rise) for step in both] for at, both in steps]
            self.found[level] = np.array(ends)
        return self.found[level].copy()


def _end(problem: Problem, at: int, step: float, rise: float) -> float:
    """Where parameter `at`, on the side of `step`, has raised the squares by `rise` squared."""
    _, inside, low, high, *_ = problem.parameters
    estimate, least, held = inside[at], problem.norm(problem.start), np.arange(len(inside)) == at
    if not rise > 100 * problem.rounding or not 0 < abs(step) < math.inf:
        return float(estimate + step)

    @cache
    def excess(value: float) -> float:
        nonlocal inside
        start, lowest, highest = (np.where(held, value, x) for x in (inside, low, high))
        others = problem.starting_at(start, low=lowest, high=highest)
        point = Minimizer(400).minimum(others, others.start, 400)[0]
        ratio = math.sqrt(max(others.norm(point) ** 2 - least**2, 0)) / rise
        if ratio < 1:  # The next fit starts from here, and so follows the same valley.
            inside = others.whole(point)
        return round(min(ratio, 10) - 1, 8)

    # Many formulas have a pole at zero, so the steps slow down before they cross it.
    stops = np.append(estimate + step * _MULTIPLES, estimate * np.array([0.3, 0.01, 1e-9]))
    stops = np.unique(np.append(stops.clip(low[at], high[at]), estimate))[:: 1 if step > 0 else -1]
    for last, value in pairwise(stops[(stops - estimate) * step >= 0]):
        if excess(value) >= 0:
            brentq = require("scipy.optimize", "CurveFit").brentq
            return float(brentq(excess, last, value, xtol=1e-300, rtol=1e-9, disp=False))
    return float(high[at] if step > 0 else low[at])
