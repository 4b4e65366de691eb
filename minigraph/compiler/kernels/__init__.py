"""Kernels: a program as machine code, by way of a small IR and LLVM.

    schedule    which nodes share a loop, and the order of the loops
    lowering    from each family of nodes to statements of the `ir`
    buffers     where in scratch memory each value lives
    llvm/       from statements to LLVM's text, and from that to machine code
    objects     where the code finds arrays' addresses and NumPy's loops, and on which platforms
    sharing     whether threads share its loops
    kernel      calling the code, for one step or a sweep of many

This file splits a program between kernels and NumPy code, if no one kernel can take it all.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from ..numpy_source import NumPyCode
from ..program import Loop, Node, Program, Runner
from .kernel import Kernel
from .llvm.drivers import drivers
from .lowering import can_lower, can_store

# With fewer nodes, calling a kernel costs as much as it saves.
_FEWEST_NODES = 3


@cache
def works() -> bool:
    """Whether LLVM loads and makes code that may run. If not, that is no reason to end a run."""
    try:
        drivers()
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(f"minigraph goes on without kernels, because of: {error}", stacklevel=1)
        return False
    return True


def fits_one_kernel(program: Program) -> bool:
    ends = (*program.feeds, *program.outputs, *(update.variable for update in program.updates))
    has_work = bool(program.nodes or program.updates)
    return has_work and all(map(can_lower, program.nodes)) and all(map(can_store, ends))


def with_kernels(program: Program, threads: int) -> Runner:
    if fits_one_kernel(program):
        return Kernel(program, threads)
    return NumPyCode(program, partition(program, program.nodes, threads))


def partition(
    program: Program, steps: Sequence[Node | Runner], threads: int
) -> list[Node | Runner]:
    """The steps with kernels in place of some nodes. NumPy code takes the even turns and kernels
    the odd ones, each doing all that it can before it hands over."""
    turn_of: dict[Node, int] = {}
    turns: dict[int, list[Node | Runner]] = defaultdict(list)
    escaping = set(program.outputs)
    for step in steps:
        node = step if isinstance(step, Node) else None
        inputs = step.inputs if isinstance(step, Node) else step.program.feeds
        turn = max((turn_of.get(x, 0) for x in inputs), default=0)
        turn += turn % 2 != (node is not None and can_lower(node))
        made = [step] if isinstance(step, Node) else step.program.results
        turn_of |= dict.fromkeys(made, turn)
        turns[turn].append(step)
        escaping.update(x for x in inputs if turn_of.get(x) != turn)

    result: list[Node | Runner] = []
    checked = set(program.checks)
    for turn in sorted(turns):
        nodes = [x for x in turns[turn] if isinstance(x, Node)]
        work = sum(
            _FEWEST_NODES if isinstance(x.block, Loop) else x.primitive.form != "view"
            for x in nodes
        )
        if turn % 2 and work >= _FEWEST_NODES:
            read = (x for node in nodes for x in node.inputs if x.value is None)
            feeds = list(dict.fromkeys(x for x in read if turn_of.get(x) != turn))
            results, checks = ([x for x in nodes if x in each] for each in (escaping, checked))
            part = Program(feeds, results, (), checks, program.symbols)
            result.append(Kernel(part, threads, trusting=False))
        else:
            result += turns[turn]
    return result
