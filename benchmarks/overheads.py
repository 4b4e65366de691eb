"""Times what comes before the steps: starting up, building graphs, and choosing to compile.

python benchmarks/overheads.py
"""

import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import minigraph as mg

HERE = Path(__file__).parent

PYTENSOR_WORKFLOW = """
import numpy as np, pytensor, pytensor.tensor as pt
data = np.random.default_rng(0).normal(size=(42, 2)).astype("float32")
x, y = pt.fscalars("x", "y")
w = [pytensor.shared(np.float32(0)) for _ in range(4)]
loss = (y - (w[3] * x**3 + w[2] * x**2 + w[1] * x + w[0])) ** 2
updates = [(v, v - np.float32(0.001) * g) for v, g in zip(w, pytensor.grad(loss, w))]
step = pytensor.function([x, y], updates=updates, mode="CVM")
for _ in range(100):
    for row in data:
        step(*row)
print([v.get_value() for v in w])
"""

TRAINING_SCRIPT = """
import sys, numpy as np, minigraph as mg
from cases import CASES
from runners import graph_runner
case = CASES[sys.argv[1]]
step, _ = graph_runner(case, *case.arrays(), kernels=sys.argv[2])
for _ in range(int(sys.argv[3])):
    step()
"""


def process_seconds(*arguments, repeats=1, **environment):
    def once():
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        # NumPy comes with its bytecode, so minigraph may keep its own too.
        variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
        subprocess.run(command, env=variables, cwd=HERE, check=True, capture_output=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(repeats))


def start_up():
    jobs = {
        "`import numpy` alone": ["-c", "import numpy"],
        "`import minigraph` alone": ["-c", "import minigraph"],
        "the cubic workflow": [HERE.parent / "examples" / "cubic_by_sgd.py"],
    }
    if importlib.util.find_spec("pytensor"):
        jobs["the same steps in PyTensor, warm cache"] = ["-c", PYTENSOR_WORKFLOW]
    print("| From process start to result | Seconds |\n| --- | --- |")
    for name, arguments in jobs.items():
        print(f"| {name} | {process_seconds(*arguments, repeats=11):.3f} |", flush=True)


def graph_size():
    print("\n| Nodes | Build, s | Differentiate, s | First run, s |\n| --- | --- | --- | --- |")
    for nodes in (10_000, 100_000):
        mg.reset_default_graph()
        clock = [time.perf_counter()]
        x = y = mg.placeholder(mg.float64, [None])
        for _ in range(nodes // 2):
            y = mg.tanh(y) * x
        clock.append(time.perf_counter())
        gradients = mg.gradients(y, x)
        clock.append(time.perf_counter())
        mg.Session().run(gradients, {x: [1.0, 2.0]})
        clock.append(time.perf_counter())
        spans = " | ".join(f"{after - before:.2f}" for before, after in zip(clock, clock[1:]))
        print(f"| {nodes:,} | {spans} |", flush=True)


def choosing_to_compile():
    print("\n| Script, empty cache | Steps | never, s | always, s | auto, s | auto / best |")
    print("| --- | --- | --- | --- | --- | --- |")
    for case, lengths in {
        "cubic, one sample": (10_000, 600_000, 2_000_000),
        "tanh network 13-32-1, 64 rows": (1000, 80_000, 300_000),
        "cubic, 4e6 rows": (10, 200, 600),
    }.items():
        for steps in lengths:
            times = []
            for kernels in ("never", "always", "auto"):
                with tempfile.TemporaryDirectory() as cache:
                    arguments = ["-c", TRAINING_SCRIPT, case, kernels, steps]
                    times.append(process_seconds(*arguments, MINIGRAPH_CACHE_DIR=cache))
            cells = " | ".join(f"{x:.2f}" for x in (*times, times[2] / min(times[:2])))
            print(f"| {case} | {steps:,} | {cells} |", flush=True)


if __name__ == "__main__":
    start_up()
    graph_size()
    if importlib.util.find_spec("numba"):
        choosing_to_compile()
