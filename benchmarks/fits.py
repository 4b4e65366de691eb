"""The default fit beside scikit-learn's, in time and in memory: python benchmarks/fits.py"""

import timeit
import tracemalloc

import numpy as np
from sklearn import linear_model

from minigraph.models import LinearRegression

SIZES = [(50, 1), (50, 5), (10_000, 10), (100_000, 30), (1_000_000, 30), (5_000, 500)]


def seconds(model, X, y):
    timer = timeit.Timer(lambda: model().fit(X, y))
    number, _ = timer.autorange()
    return min(timer.repeat(5, number)) / number


def extra_bytes(X, y):
    tracemalloc.start()
    LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    generator = np.random.default_rng(0)
    print(f"{'rows x features':>16} {'minigraph':>12} {'scikit-learn':>13} {'ratio':>6}  memory")
    for rows, features in SIZES:
        X = generator.normal(5, 2, (rows, features))
        y = X @ generator.normal(size=features) + generator.normal(size=rows)
        models = LinearRegression, linear_model.LinearRegression
        np.testing.assert_allclose(*(model().fit(X, y).coef_ for model in models), atol=1e-9)
        ours, theirs = (seconds(model, X, y) for model in models)
        print(
            f"{rows:>10,} x {features:<3} {ours * 1e3:>9.2f} ms {theirs * 1e3:>10.2f} ms "
            f"{theirs / ours:>5.1f}x  {extra_bytes(X, y) / 1e6:.2f} MB for {X.nbytes / 1e6:g} MB"
        )


if __name__ == "__main__":
    main()
