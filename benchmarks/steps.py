"""Times training steps beside whichever peers are installed.

    python benchmarks/steps.py [--cases WORD ...] [--runners NAME ...]

Each library gets a process of its own for each case, so that its first call and its memory can be
told apart. The processes take turns, so that a busy spell of the machine falls on all of them.
"""

import argparse
import importlib.util
import json
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import numpy as np
from cases import CASES
from programs import PROGRAMS
from runners import PEERS, RUNNERS, applies

STEPS_COMPARED, BLOCKS, SECONDS_A_BLOCK = 5, 7, 0.06
# Long enough for a default Session to have moved to kernels, and for every library to settle.
SECONDS_OF_WARM_UP = 0.5
MARK = "measured: "  # Some libraries print too.
CASES |= PROGRAMS


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure(case, runner):
    """Yields what the first steps showed, and then the microseconds a step in block after block."""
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
    yield {"first": first, "MB": peak_megabytes() - memory, "reached": reached.tolist()}
    while True:
        seconds(-(-repeats // 2))  # The others have had the caches since the last block.
        yield seconds(repeats) / steps * 1e6


class Contestant:
    """A process that runs `measure`. It is stopped between turns, so that no idle thread spins."""

    def __init__(self, name, runner, stack):
        self.label = f"{runner} failed on {name}"
        self.errors = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        command = [sys.executable, __file__, "--measure", name, runner]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.errors}
        self.process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        stack.callback(self.process.kill)

    def turn(self):
        self.process.send_signal(signal.SIGCONT)
        if self.process.poll() is None:
            print(file=self.process.stdin, flush=True)
        for text in self.process.stdout:
            if text.startswith(MARK):
                self.process.send_signal(signal.SIGSTOP)
                return json.loads(text.removeprefix(MARK))
        self.errors.seek(0)
        sys.exit(f"{self.label}, with status {self.process.wait()}:\n{self.errors.read()}")


def measured_in_turns(name, runners):
    contestants, row = {}, {}
    with ExitStack() as stack:
        for runner in runners:
            contestants[runner] = Contestant(name, runner, stack)
            row[runner] = contestants[runner].turn()
        rounds = [[x.turn() for x in contestants.values()] for _ in range(BLOCKS)]
    return {x: row[x] | {"us": statistics.median(us)} for x, us in zip(runners, zip(*rounds))}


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
        row = table[name] = measured_in_turns(name, [x for x in runners if applies(x, CASES[name])])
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
        for _, found in zip(sys.stdin, measure(CASES[options.measure[0]], options.measure[1])):
            print(f"\n{MARK}{json.dumps(found)}", flush=True)
        return
    names = [name for name in CASES if any(word in name for word in options.cases)]
    report(names, [x for x in options.runners if importlib.util.find_spec(RUNNERS[x][0])])


if __name__ == "__main__":
    main()
