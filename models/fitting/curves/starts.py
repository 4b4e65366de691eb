"""Other places to start a search from, found the same way every time.

A parameter is nearly always a height, a position along x, a width, a rate, a period or a small pure
number. Each is drawn as one of those, on the scale of the data. Those that the formula is linear
in, such as amplitudes and offsets, are then solved for, so only the others need luck.
"""

from itertools import islice

import numpy as np

from ..checks import Array
from .problem import Problem

_DRAWS_FOR_EACH_KEPT = 50


def promising_starts(problem: Problem, held: Array | float, count: int, seed: int) -> list[Array]:
    """The best of many draws. In each, a parameter keeps its start with the probability `held`."""
    generator = np.random.default_rng(seed)
    points = _drawn(problem, count * _DRAWS_FOR_EACH_KEPT, generator)
    points = np.where(generator.random(points.shape) < held, problem.start, points)
    linear = linear_parameters(problem, np.broadcast_to(held, points.shape[1]) < 1)
    points = np.array([solved(problem, point, linear) for point in points])
    norms = np.array([problem.norm(point) for point in points])
    # Starts that fit equally well are most likely on one plateau.
    distinct, firsts = np.unique(np.log(norms + problem.rounding).round(3), return_index=True)
    points = points[firsts[distinct < np.inf]]
    # Terms that cancel fit well but lead to false minima, so positive starts get half the turns.
    positive = (points > 0).all(axis=1)
    turns = np.where(positive, positive.cumsum() - 1, np.arange(len(points)))
    return list(points[np.argsort(turns, kind="stable")[:count]])


def _drawn(problem: Problem, count: int, generator: np.random.Generator) -> Array:
    shape, y = (count, len(problem.start)), problem.data.y
    X = problem.x.reshape(problem.rows, -1)
    # An indicator of a group gives no scale.
    scales = np.flatnonzero(~np.isin(X, (0, 1)).all(axis=0))
    feature = generator.choice(scales if scales.size else X.shape[1], shape)
    span = np.ptp(X, axis=0)[feature]

    def decades(low: float, high: float) -> Array:
        return np.asarray(10 ** generator.uniform(low, high, shape))

    # A peak is likeliest where y stands out.
    prominence = (y - np.median(y)) ** 2 / problem.unit**2 + 1e-9
    peaks = generator.choice(problem.rows, shape, p=prominence / prominence.sum())
    # A wave's period or frequency is likeliest at a peak of the spectrum of y's changes.
    order = np.argsort(x := X[:, feature[0, 0]])
    changes = np.diff(np.interp(np.linspace(x.min(), x.max(), len(x) + 1), x[order], y[order]))
    power = abs(np.fft.rfft((changes - changes.mean()) / problem.unit, 16 * len(x))) ** 4 + 1e-30
    waves = generator.choice(len(power), shape, p=power / power.sum()) / 16 / span
    kinds = [
        problem.start * decades(-1, 1),
        decades(-0.5, 0.7),
        y[generator.integers(problem.rows, size=shape)],
        X[generator.integers(problem.rows, size=shape), feature],
        X[peaks, feature],
        span * decades(-2.3, 0.3),
        decades(-0.5, 1.5) / span,
        generator.uniform(0, min(problem.rows, 200), shape) / span,
        np.choose(generator.integers(3, size=shape), [1 / waves, waves, 2 * np.pi * waves]),
    ]
    points = np.choose(generator.integers(len(kinds), size=shape), kinds)
    points *= np.where(generator.random(shape) < 0.15, -1, 1)
    # The levels of a group start alike, since the draws would never suit many of them at once.
    bases = [name.partition("[")[0] for name in problem.names]
    points = points[:, [bases.index(base) for base in bases]]
    inside = np.isfinite(points) & (problem.low <= points) & (points <= problem.high)
    between = problem.low + generator.random(shape) * (problem.high - problem.low)
    return np.where(inside, points, np.where(np.isfinite(between), between, problem.start))


def linear_parameters(problem: Problem, among: Array) -> Array:
    """Flags for parameters that the formula is jointly linear in, judged at four random points."""
    defined = (x for x in _drawn(problem, 40, np.random.default_rng(0)) if problem.norm(x) < np.inf)
    trials = [(point, problem.evaluate(point)[1:]) for point in islice(defined, 4)]
    linear = np.zeros(len(problem.start), bool)
    for at in np.flatnonzero(among) if trials else ():
        linear[at] = True
        changes = ((problem.evaluate(x * (1 + linear))[1:], before) for x, before in trials)
        linear[at] = all((abs(a - b) <= 1e-9 * abs(b))[linear].all() for a, b in changes)
    return linear


def solved(problem: Problem, point: Array, linear: Array) -> Array:
    """The point with the best values for its linear parameters."""
    point = np.where(linear, 0, point)
    if linear.any() and np.isfinite(both := problem.evaluate(point)).all():
        sizes = abs(both[1:][linear]).max(axis=1) + 1e-100
        point[linear] = -np.linalg.lstsq(both[1:][linear].T / sizes, both[0])[0] / sizes
    return np.clip(point, problem.low, problem.high)
