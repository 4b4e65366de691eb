"""What the machine allows: python benchmarks/limits.py [WORD ...]

It times bare multiply-adds, and counts those in each step's matrix products. No library's step can
be quicker than the quotient, unless it regroups the products or drops digits.
"""

import ctypes
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from runners import graph_runner
from steps import CASES, figure, line

import minigraph as mg
from minigraph.compiler.kernels.llvm import jit
from minigraph.compiler.plan import Plan
from minigraph.compiler.program import Loop
from minigraph.compiler.sizes import hint
from minigraph.support import cores

ROUNDS = 5_000_000
WORDS = "convolutions", "LSTM", "batch-normalised", "attention", "message", "784-256"


def multiply_adds(chains):
    """A function that takes so many independent vectors through `ROUNDS` multiply-adds each."""
    lanes = jit.host().vector_bytes // 4
    kind, fma = f"<{lanes} x float>", f"@llvm.fmuladd.v{lanes}f32"
    each = range(chains)
    text = [
        f"declare {kind} {fma}({kind}, {kind}, {kind})",
        "define void @run(ptr %memory) {\nentry:",
        *(f"%first{k} = load volatile {kind}, ptr %memory, align 4" for k in each),
        "br label %loop\nloop:\n%i = phi i64 [0, %entry], [%next, %loop]",
        *(f"%a{k} = phi {kind} [%first{k}, %entry], [%b{k}, %loop]" for k in each),
        *(f"%b{k} = call {kind} {fma}({kind} %a{k}, {kind} %a{k}, {kind} %a{k})" for k in each),
        f"%next = add i64 %i, 1\n%more = icmp slt i64 %next, {ROUNDS}",
        "br i1 %more, label %loop, label %end\nend:",
        *(f"store volatile {kind} %b{k}, ptr %memory, align 4" for k in each),
        "ret void\n}",
    ]
    code = jit.Compiled(["\n".join(text)], jit.host())
    return lambda: ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address("run"))(
        ctypes.create_string_buffer(64)
    )


def peak(threads):
    """The most multiply-adds of float32 in a microsecond."""
    run, times = multiply_adds(12), []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(30):
            start = time.perf_counter()
            list(pool.map(lambda _: run(), range(threads)))
            times.append(time.perf_counter() - start)
    return threads * ROUNDS * 12 * (jit.host().vector_bytes // 4) / min(times) / 1e6


def in_products(program):
    total = 0
    for node in program.nodes:
        if node.primitive.name == "MatMul":
            total += hint(node.size * node.inputs[0].shape[-1])
        elif isinstance(node.block, Loop) and node.is_first:
            total += hint(node.block.length) * in_products(node.block.bodies[0])
    return total


def counted(case):
    mg.reset_default_graph()
    step, _ = graph_runner(case, *case.arrays(), kernels="never")
    with mock.patch.object(Plan, "runner", autospec=True, side_effect=Plan.runner) as runner:
        step()
    return in_products(runner.call_args.args[0].program)


def main():
    one, every = peak(1), peak(cores.usable())
    wait = min(timeit.repeat(multiply_adds(1), number=1, repeat=10)) / ROUNDS * 1e9
    print(f"Multiply-adds a microsecond: {one:,.0f} on one core, and {every:,.0f} on all.")
    print(f"One that waits for the one before takes {wait:.2f} ns.\n")
    line("Step", "Millions of multiply-adds", "On one core, µs", "On all, µs")
    line(*["---"] * 4)
    for name, case in CASES.items():
        if any(word in name for word in sys.argv[1:] or WORDS):
            count = counted(case)
            line(name, *map(figure, [count / 1e6, count / one, count / every]))


if __name__ == "__main__":
    main()
