"""Times training steps beside whichever peers are installed.

    python benchmarks/steps.py [--cases WORD ...] [--runners NAME ...]

Each library gets a process of its own for each case, so that no idle thread pool takes a core from
another, and so that its first call and its memory can be told apart.
"""

import argparse
import importlib.util
import json
import resource
import statistics
import subprocess
import sys
import time

import numpy as np
from cases import CASES
from programs import PROGRAMS
from runners import PEERS, RUNNERS, applies

STEPS_COMPARED, BLOCKS, SECONDS_A_BLOCK = 5, 7, 0.06
# Long enough for a default Session to have moved to kernels, and for every library to settle.
SECONDS_OF_WARM_UP = 0.5
CASES |= PROGRAMS


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure(case, runner):
    arrays = case.arrays()
    memory, clock = peak_megabytes(), time.perf_counter()
    step, result = RUNNERS[runner][1](case, *arrays)

    def seconds(repeats):
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        if runner == "JAX" and case.job != "prediction":
            result()  # Only JAX returns before its work is done.
        return time.perf_counter() - start

    seconds(1)
    first = time.perf_counter() - clock
    seconds(STEPS_COMPARED - 1)
    reached = np.concatenate([np.asarray(value).ravel()[:100] for value in result()])
    repeats, warm = (
        1,
        time.perf_counter() + SECONDS_OF_WARM_UP * (4 if runner in ("run", "callable") else 1),
    )
    while time.perf_counter() < warm:
        seconds(1)
    while seconds(repeats) < SECONDS_A_BLOCK:
        repeats *= 2
    steps = repeats * (case.epochs * case.x[0] // case.batch if case.job == "epochs" else 1)
    typical = statistics.median(seconds(repeats) for _ in range(BLOCKS)) / steps
    return {
        "us": typical * 1e6,
        "first": first,
        "MB": peak_megabytes() - memory,
        "reached": reached.tolist(),
    }


def measured_apart(name, runner):
    command = [sys.executable, __file__, "--measure", name, runner]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{runner} failed on {name}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def report(names, runners):
    print("Microseconds a step. A ratio is the fastest peer's time over ours.\n")
    line("Step", *runners, "Ratio, run", "Ratio, callable")
    line(*["---"] * (len(runners) + 3))
    table = {}
    for name in names:
        row = table[name] = {x: measured_apart(name, x) for x in runners if applies(x, CASES[name])}
        first = next(iter(row.values()), None)
        for runner, found in row.items():
            alike = np.allclose(found["reached"], first["reached"], rtol=2e-3, atol=2e-4)
            if not (alike or CASES[name].random):
                sys.exit(f"On {name}, {runner} reached other values than {next(iter(row))}.")
        best = min((row[x]["us"] for x in row if x in PEERS), default=None)
        ratios = [
            f"{best / row[x]['us']:.1f}" if best and x in row else "" for x in ("run", "callable")
        ]
        line(name, *(figure(row[x]["us"]) if x in row else "" for x in runners), *ratios)

    print("\nSeconds from importing the library to the end of the first step, and then the peak")
    print("megabytes beyond the data, the library's own included.\n")
    shown = [x for x in runners if x != "callable"]
    line("Step", *shown)
    line(*["---"] * (len(shown) + 1))
    for name, row in table.items():
        line(
            name, *(f"{row[x]['first']:.2f}; {row[x]['MB']:.0f}" if x in row else "" for x in shown)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", default=[""], help="parts of the cases' names")
    parser.add_argument("--runners", nargs="+", choices=RUNNERS, default=list(RUNNERS))
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(CASES[options.measure[0]], options.measure[1])))
        return
    names = [name for name in CASES if any(word in name for word in options.cases)]
    report(names, [x for x in options.runners if importlib.util.find_spec(RUNNERS[x][0])])


if __name__ == "__main__":
    main()
