"""Fits and reading, each beside its best peer: python benchmarks/fits.py [lines|curves|reading]

A ratio is the peer's time over minigraph's, so above 1 minigraph is faster.
"""

import itertools
import sys
import tempfile
import timeit
import tracemalloc
from pathlib import Path

import numpy as np

import minigraph as mg
from minigraph.models import CurveFit, LinearRegression, read_table

SIZES = [(50, 1), (50, 5), (10_000, 10), (100_000, 30), (1_000_000, 30), (5_000, 500)]
# Each takes NumPy or minigraph as `m`, and comes with its true parameters and a fair start.
CURVES = {
    "decay": (lambda m, x, a, k, c: a * m.exp(-k * x) + c, [3, 0.7, 1], [1, 1, 0.5]),
    "peak": (
        lambda m, x, a, c, w, b: a * m.exp(-((x - c) ** 2) / (2 * w**2)) + b,
        [4, 2.5, 0.4, 1],
        [3, 2.2, 0.6, 0.5],
    ),
}


def compare(label, ours, peer, theirs, remark=""):
    """The best of five rounds each, taken in turns, so that a busy spell falls on both."""
    timers = [timeit.Timer(ours), timeit.Timer(theirs)]
    numbers = [timer.autorange()[0] for timer in timers]
    rounds = [[timer.timeit(n) / n for timer, n in zip(timers, numbers)] for _ in range(5)]
    a, b = np.min(rounds, axis=0) * 1e3
    print(f"{label:34} {a:9.2f} ms   {peer:12} {b:9.2f} ms  {b / a:5.2f}x  {remark}", flush=True)


def line(rows, features):
    from sklearn import linear_model

    generator = np.random.default_rng(0)
    X = generator.normal(5, 2, (rows, features))
    y = X @ generator.normal(size=features) + generator.normal(size=rows)
    ours, theirs = (
        lambda: LinearRegression().fit(X, y),
        lambda: linear_model.LinearRegression().fit(X, y),
    )
    np.testing.assert_allclose(ours().coef_, theirs().coef_, atol=1e-9)
    tracemalloc.start()
    ours()
    memory = f"{tracemalloc.get_traced_memory()[1] / 1e6:.2f} MB for {X.nbytes / 1e6:g} MB of data"
    tracemalloc.stop()
    compare(f"line, {rows:,} x {features}", ours, "scikit-learn", theirs, memory)


def curve(name, rows):
    import lmfit
    from scipy.optimize import curve_fit

    f, truth, start = CURVES[name]
    x = np.linspace(0, 5, rows)
    y = f(np, x, *truth) + np.random.default_rng(0).normal(0, 0.05, rows)

    def ours():
        return CurveFit(lambda *given: f(mg, *given), start).fit(x, y).params_

    def theirs():
        return curve_fit(lambda *given: f(np, *given), x, y, start)[0]

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-5)
    compare(f"{name}, {rows:,} points, refit", ours, "SciPy", theirs)
    if rows > 1000:
        return
    # A constant that differs each time makes each formula one that has not been seen.
    offsets = (1e-12 * count for count in itertools.count(1))

    def by_lmfit():
        parameters = lmfit.create_params(**{f"p{at}": value for at, value in enumerate(start)})
        lmfit.minimize(lambda p: f(np, x, *p.valuesdict().values()) + next(offsets) - y, parameters)

    def afresh():
        CurveFit(lambda *given: f(mg, *given) + next(offsets), start).fit(x, y)

    compare(f"{name}, {rows:,} points, first fit", afresh, "lmfit", by_lmfit)


def table(rows, columns):
    import pandas as pd

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        numbers = np.random.default_rng(0).normal(size=(rows, columns)).round(6)
        pd.DataFrame(numbers).add_prefix("c").to_csv(path, index=False)
        np.testing.assert_array_equal(list(read_table(path).columns.values()), numbers.T)
        label = f"CSV, {rows:,} x {columns}"
        compare(label, lambda: read_table(path), "pandas", lambda: pd.read_csv(path))


GROUPS = {
    "lines": (line, SIZES),
    "curves": (curve, list(itertools.product(CURVES, [40, 300_000]))),
    "reading": (table, [(200_000, 10), (1_000_000, 3)]),
}

if __name__ == "__main__":
    for run, cases in map(GROUPS.get, sys.argv[1:] or GROUPS):
        for case in cases:
            run(*case)
