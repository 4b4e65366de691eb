"""How often a 95% interval holds the truth: python benchmarks/coverage_of_intervals.py [TRIALS]

Each figure is that of the parameter that is covered least, in seeded simulations. With the default
of 1,000 trials it is good to about 0.7 points. The exit status is 1 if any is below 92%.
"""

import sys
import warnings

import numpy as np

from minigraph.models import CurveFit, LinearRegression, PolynomialRegression

LOSSES = ("huber", "soft_l1", "cauchy")
DECAY, LINE = "a*exp(-k*x) + c", "a + b*x"


def normal(size):
    return lambda generator, curve: generator.normal(0, size, len(curve))


def relative(generator, curve):
    return generator.normal(0, 0.03 * curve)


def wild(size):
    """One row in ten, and at least one, has ten times the error."""

    def errors(generator, curve):
        count = max(1, len(curve) // 10)
        return generator.normal(
            0, size * generator.permutation(np.where(curve.argsort() < count, 10, 1))
        )

    return errors


def cases(rows):
    """For each name: a model, x, the true curve, its parameters, the errors, and fit's options."""
    even, decades = np.linspace(0.1, 5, rows), np.geomspace(1, 1000, rows)
    line, decay = (even, 1 + 2 * even, [1, 2]), (even, 3 * np.exp(-0.9 * even) + 1, [3, 0.9, 1])
    calibration = decades, 1 + 2 * decades, [1, 2], relative
    dose = decades, 10 + 90 / (1 + (decades / 400) ** 1.2), [10, 400, 1.2]
    yield "line", LinearRegression(), *line, normal(0.3), {}
    yield "parabola", PolynomialRegression(2), even, 1 + even**2, [1, 0, 1], normal(0.3), {}
    yield "line, weights", LinearRegression(), *calibration, {"sample_weight": "1/(0.5+x)^2"}
    yield "line, sigma", LinearRegression(), *calibration, {"sigma": "0.03*(1+2*x)"}
    yield "decay", CurveFit(DECAY, decay[2]), *decay, normal(0.15), {}
    yield (
        "decay, weights",
        CurveFit(DECAY, decay[2]),
        *decay,
        relative,
        {"sample_weight": decay[1] ** -2},
    )
    incomplete = CurveFit("low + (100 - low)/(1 + (x/K)^n)", dose[2])
    yield "incomplete dose-response", incomplete, *dose, normal(1.5), {}
    for loss in LOSSES:
        yield f"line, {loss}", CurveFit(LINE, [1, 2], loss=loss), *line, normal(0.3), {}
        yield f"line, {loss}, wild rows", CurveFit(LINE, [1, 2], loss=loss), *line, wild(0.3), {}
        robust = CurveFit(DECAY, decay[2], loss=loss)
        yield f"decay, {loss}", robust, *decay, normal(0.05), {}
        yield f"decay, {loss}, wild rows", robust, *decay, wild(0.02), {}
        yield f"decay, {loss}, sigma", robust, *decay, normal(0.05), {"sigma": 0.05}


def coverage(trials, model, x, curve, truth, errors, options):
    generator, hits = np.random.default_rng(0), np.zeros(len(truth))
    for _ in range(trials):
        low, high = (
            model.fit({"x": x}, curve + errors(generator, curve), **options).summary().intervals.T
        )
        # An interval of NaN claims nothing, but counts as a miss all the same.
        hits += (low <= truth) & (truth <= high)
    return 100 * hits.min() / trials


def main(trials=1000):
    warnings.simplefilter("ignore")
    print(f"{'':28} {'8 rows':>8} {'100 rows':>8}")
    least = 100
    for few, many in zip(cases(8), cases(100)):
        found = [coverage(trials, *case[1:]) for case in (few, many)]
        print(f"{few[0]:28} {found[0]:8.1f} {found[1]:8.1f}", flush=True)
        least = min(least, *found)
    return int(least < 92)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
