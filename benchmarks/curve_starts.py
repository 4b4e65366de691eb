"""How often a curve is found from a poor start, beside SciPy and lmfit.

python benchmarks/curve_starts.py [STARTS]

Each parameter starts at its true value times a factor from 1/30 to 30, and the first start is all
ones. A fit succeeds if its squared error is within 1% of the one reached from the true values.
"""

import sys
import warnings

import lmfit
import numpy as np
from scipy.optimize import curve_fit

import minigraph as mg
from minigraph.models import CurveFit

EVEN, DOSES = np.linspace(0.05, 1, 60), np.geomspace(1e-4, 1, 60)
# Each takes NumPy or minigraph as `m`, and comes with its x and its true parameters.
CURVES = {
    "decay": (lambda m, x, a, k, c: a * m.exp(-k * x) + c, 200 * EVEN, [50, 0.03, 8]),
    "two decays": (
        lambda m, x, a, s, b, t: a * m.exp(-x / s) + b * m.exp(-x / t),
        20 * (EVEN - 0.05),
        [5, 0.8, 2, 7],
    ),
    "Michaelis-Menten": (lambda m, x, v, k: v * x / (k + x), DOSES, [210, 0.06]),
    "dose-response": (
        lambda m, x, low, high, k, n: low + (high - low) / (1 + (x / k) ** n),
        DOSES,
        [5, 95, 0.01, 1.3],
    ),
    "logistic": (lambda m, x, a, k, c: a / (1 + m.exp(-k * (x - c))), 100 * EVEN, [800, 0.2, 45]),
    "Gompertz": (lambda m, x, a, b, k: a * m.exp(-b * m.exp(-k * x)), 50 * EVEN, [120, 6, 0.15]),
    "Gaussian": (
        lambda m, x, a, c, w, b: a * m.exp(-((x - c) ** 2) / (2 * w**2)) + b,
        400 + 300 * EVEN,
        [12, 520, 15, 2],
    ),
    "Lorentzian": (lambda m, x, a, c, w: a / (1 + ((x - c) / w) ** 2), 50 * EVEN, [7, 31, 1.5]),
    "power law": (lambda m, x, a, n, c: a * x**n + c, 1000 * EVEN, [0.02, 1.5, 40]),
    "damped wave": (
        lambda m, x, a, k, w, p: a * m.exp(-k * x) * m.sin(w * x + p),
        10 * EVEN,
        [3, 0.2, 4, 0.7],
    ),
}


def by_minigraph(f, x, y, start):
    return CurveFit(lambda *given: f(mg, *given), start).fit(x, y).params_


def by_scipy(f, x, y, start):
    return curve_fit(lambda *given: f(np, *given), x, y, start)[0]


def by_lmfit(f, x, y, start):
    parameters = lmfit.create_params(**{f"p{at}": value for at, value in enumerate(start)})
    found = lmfit.minimize(lambda p: f(np, x, *p.valuesdict().values()) - y, parameters)
    return list(found.params.valuesdict().values())


def successes(fit, f, x, y, starts, goal):
    count = 0
    for start in starts:
        try:
            count += np.sum((f(np, x, *fit(f, x, y, start)) - y) ** 2) <= goal
        except (RuntimeError, ValueError):
            continue
    return count


def main(count=40):
    warnings.simplefilter("ignore")
    print(f"{f'of {count} starts':18} minigraph   SciPy   lmfit")
    for name, (f, x, truth) in CURVES.items():
        generator = np.random.default_rng(0)
        y = f(np, x, *truth)
        y += generator.normal(0, 0.02 * np.ptp(y), len(y))
        goal = 1.01 * np.sum((f(np, x, *by_scipy(f, x, y, truth)) - y) ** 2)
        starts = truth * 30 ** generator.uniform(-1, 1, (count, len(truth)))
        starts[0] = 1
        found = [
            successes(fit, f, x, y, starts, goal) for fit in (by_minigraph, by_scipy, by_lmfit)
        ]
        print("{:18} {:9} {:7} {:7}".format(name, *found), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
