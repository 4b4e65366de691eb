"""Times what comes before the steps: starting up, building graphs, and choosing to compile.

python benchmarks/overheads.py
"""

import importlib.util
import statistics
import time
from pathlib import Path

import numpy as np
from processes import process_output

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
import sys
from steps import CASES
from runners import graph_runner
case = CASES[sys.argv[1]]
step, _ = graph_runner(case, *case.arrays(), kernels=sys.argv[2])
for _ in range(int(sys.argv[3])):
    step()
"""


def process_seconds(*arguments, repeats=1):
    return statistics.median(process_output(*arguments)[0] for _ in range(repeats))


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


def network(widths):
    x = h = mg.placeholder(mg.float32, [None, 8])
    for width in widths:
        h = mg.layers.dense(h, width, mg.tanh)
    return mg.train.AdamOptimizer().minimize(mg.reduce_mean((h - 0.5) ** 2)), {
        x: np.ones((32, 8), "f")
    }


def chain(length):
    x = y = mg.placeholder(mg.float32, [None])
    w, functions = mg.Variable(0.5), [mg.tanh, mg.sigmoid, mg.nn.softplus]
    for at, which in enumerate(np.random.default_rng(0).integers(3, size=length)):
        y = functions[which](y * w + at / length)
    return mg.gradients(y, w), {x: np.ones(100, "f")}


def compiling():
    print("\n| Graph | Nodes | Planning and compiling, s | ms a node | Longest pause, s |")
    print("| --- | --- | --- | --- | --- |")
    for name, build in {
        "6 equal layers, Adam": lambda: network([20] * 6),
        "60 equal layers, Adam": lambda: network([20] * 60),
        "60 layers, each of another width": lambda: network(range(5, 65)),
        "a chain of 460 assorted functions": lambda: chain(460),
    }.items():
        mg.reset_default_graph()
        (fetch, feed), session, runs = build(), mg.Session(), []
        session.run(mg.global_variables_initializer())
        while not runs or len(runs) % 50 or session.plan(fetch, feed).kind != "kernel":
            start = time.perf_counter()
            session.run(fetch, feed)
            runs.append(time.perf_counter() - start)
        nodes, pauses = len(session.graph.nodes), sum(x for x in runs if x > 0.02)
        cells = f"{nodes:,} | {pauses:.2f} | {1e3 * pauses / nodes:.2f} | {max(runs):.2f}"
        print(f"| {name} | {cells} |", flush=True)


def choosing_to_compile():
    print("\n| Script | Steps | never, s | always, s | auto, s | auto / best |")
    print("| --- | --- | --- | --- | --- | --- |")
    for case, lengths in {
        "cubic, one sample": (5000, 50_000, 1_000_000),
        "tanh network 13-32-1, 64 rows": (300, 4000, 50_000),
        "30 layers of 16, 16 rows": (50, 900, 5000),
        "physics-informed, 6 x 20, 5,000 points": (3, 30, 150),
        "cubic, 4e6 rows": (2, 10, 100),
    }.items():
        for steps in lengths:
            times = [
                process_seconds("-c", TRAINING_SCRIPT, case, kernels, steps)
                for kernels in ("never", "always", "auto")
            ]
            cells = " | ".join(f"{x:.2f}" for x in (*times, times[2] / min(times[:2])))
            print(f"| {case} | {steps:,} | {cells} |", flush=True)


if __name__ == "__main__":
    start_up()
    if importlib.util.find_spec("llvmlite"):
        compiling()
        choosing_to_compile()
    graph_size()
