"""Other places to start a search from, found the same way every time.

A parameter is nearly always a height, a position along x, a width, a rate or a small pure number.
Each is drawn as one of those, on the scale of the data. Those that the formula is linear in, such
as amplitudes and offsets, are then solved for, so only the others need luck.
"""

import numpy as np

from ..checks import Array
from .problem import Problem

_DRAWS, _KEPT = 600, 12


def promising_starts(problem: Problem) -> list[Array]:
    points = _drawn(problem, np.random.default_rng(0))
    linear = _linear_parameters(problem, points)
    if linear.any():
        points = np.array([_solved(problem, point, linear) for point in points])
    norms = np.array([problem.norm(point) for point in points])
    # Starts that fit equally well are most likely on one plateau.
    distinct, firsts = np.unique(np.log(norms + problem.rounding).round(3), return_index=True)
    return list(points[firsts[distinct < np.inf][:_KEPT]])


def _drawn(problem: Problem, generator: np.random.Generator) -> Array:
    shape, y = (_DRAWS, len(problem.start)), problem.data.y
    X = problem.x.reshape(problem.rows, -1)
    feature = generator.integers(X.shape[1], size=shape)
    span = np.ptp(X, axis=0)[feature]

    def decades(low: float, high: float) -> Array:
        return np.asarray(10 ** generator.uniform(low, high, shape))

    # A peak is likeliest where y stands out.
    prominence = (y - np.median(y)) ** 2 / problem.unit**2 + 1e-9
    peaks = generator.choice(problem.rows, shape, p=prominence / prominence.sum())
    kinds = [
        problem.start * decades(-1, 1),
        decades(-0.5, 0.7),
        y[generator.integers(problem.rows, size=shape)],
        X[generator.integers(problem.rows, size=shape), feature],
        X[peaks, feature],
        span * decades(-2.3, 0.3),
        decades(-0.5, 1.5) / span,
        generator.uniform(0, min(problem.rows, 200), shape) / span,
    ]
    points = np.choose(generator.integers(len(kinds), size=shape), kinds)
    points *= np.where(generator.random(shape) < 0.15, -1, 1)
    inside = np.isfinite(points) & (problem.low <= points) & (points <= problem.high)
    between = problem.low + generator.random(shape) * (problem.high - problem.low)
    return np.where(inside, points, np.where(np.isfinite(between), between, problem.start))


def _linear_parameters(problem: Problem, points: Array) -> Array:
    """Parameters that the formula is linear in all at once: their slopes do not depend on them."""
    trials = [point for point in points[:40] if problem.norm(point) < np.inf][:12]
    slopes = [problem.evaluate(point)[1:] for point in trials]
    linear = np.zeros(points.shape[1], bool)
    for at in range(len(linear) if trials else 0):
        linear[at] = True
        linear[at] = all(
            np.allclose(problem.evaluate(point * (1 + linear))[1:][linear], before[linear], 1e-9, 0)
            for point, before in zip(trials, slopes)
        )
    return linear


def _solved(problem: Problem, point: Array, linear: Array) -> Array:
    point = np.where(linear, 0, point)
    slopes = problem.evaluate(point)[1:][linear].T
    if problem.norm(point) < np.inf and np.isfinite(slopes).all():
        sizes = abs(slopes).max(axis=0) + 1e-100
        point[linear] = -np.linalg.lstsq(slopes / sizes, problem.evaluate(point)[0])[0] / sizes
    return np.clip(point, problem.low, problem.high)
