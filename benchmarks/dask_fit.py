"""A linear fit on data larger than the workers' memory: python benchmarks/dask_fit.py [CHUNKS]

The data are generated as they are needed, in chunks of 40 MB. The fit runs on CHUNKS of them and on
ten times as many, and `dask.array.linalg.lstsq`, which has to spill to disk, on the smaller size.
"""

import sys
import threading
import time

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster

from minigraph.models import LinearRegression

ROWS, FEATURES, WORKERS, MEMORY_LIMIT = 250_000, 20, 2, 600e6
TRUTH = np.arange(1.0, FEATURES + 1)


def generated(chunks):
    generator = da.random.default_rng(0)
    X = generator.random((chunks * ROWS, FEATURES), chunks=(ROWS, FEATURES))
    return X, X @ TRUTH + generator.standard_normal(chunks * ROWS, chunks=ROWS)


def by_minigraph(X, y):
    return LinearRegression().fit(X, y).coef_


def by_lstsq(X, y):
    return da.linalg.lstsq(X, y)[0].compute()


def measure(fit, chunks):
    X, y = generated(chunks)
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.1):
            peak[0] = max(peak[0], psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    coefficients = fit(X, y)
    seconds = time.perf_counter() - start
    done.set()
    np.testing.assert_allclose(coefficients, TRUTH, atol=0.05)
    print(
        f"{fit.__name__[3:]:10} {X.nbytes / 1e9:5.1f} GB, {X.nbytes / WORKERS / MEMORY_LIMIT:4.1f} "
        f"times the workers' memory: {seconds:6.1f} s, client and scheduler {peak[0] / 1e6:.0f} MB",
        flush=True,
    )


def main(chunks=72):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    limits = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": int(MEMORY_LIMIT)}
    with LocalCluster(**settings, **limits) as cluster, Client(cluster):
        by_minigraph(*generated(WORKERS))
        measure(by_minigraph, chunks)
        measure(by_minigraph, 10 * chunks)
        measure(by_lstsq, chunks)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
