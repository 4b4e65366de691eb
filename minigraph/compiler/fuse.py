"""Gathers a hot program's nodes into kernels, and leaves to NumPy those that no kernel can take.

If a kernel can take them all, the plan is that one kernel, updates included. Otherwise NumPy code
and kernels take turns, each doing all that it can before it hands over.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .. import primitives as p
from .kernel import Kernel
from .kernel_source import borrowed_ufunc
from .program import BORROWED, REDUCTIONS, VIEWS, Node, Program, Region
from .ufuncs import inner_loop

# Numba's compile time grows faster than the function does.
MAX_KERNEL_NODES = 500
# With fewer, calling a kernel costs as much as it saves.
_FEWEST_KERNEL_NODES = 3
_DTYPES = {"float32", "float64", "int32", "int64", "uint8", "bool"}


def _fusible(node: Node) -> bool:
    primitive, floats = node.primitive, node.dtype.kind == "f"
    if not all(map(_storable, (node, *node.inputs))):
        return False
    if primitive is p.MATMUL:
        return floats and len(node.shape) == 2 and bool(inner_loop(np.matmul, node.dtype.char))
    if primitive in BORROWED:
        return floats and bool(inner_loop(borrowed_ufunc(node), node.dtype.char))
    # LLVM leaves a float out of an integer's range undefined, and Numba's //, % and unsigned
    # sign have edge cases of their own.
    if primitive is p.CAST:
        return node.dtype.kind in "fb" or node.inputs[0].dtype.kind != "f"
    if primitive in (p.FLOOR_DIVIDE, p.MOD) or (primitive is p.SIGN and node.dtype.kind == "u"):
        return False
    return primitive.kind == "elementwise" or primitive in (*VIEWS, *REDUCTIONS, p.PLACE)


def _storable(node: Node) -> bool:
    return node.size > 0 and node.dtype.name in _DTYPES


def fits_one_kernel(program: Program) -> bool:
    fits = 0 < len(program.nodes) <= MAX_KERNEL_NODES
    ends = (*program.feeds, *program.outputs)
    return fits and all(map(_fusible, program.nodes)) and all(map(_storable, ends))


def fused(program: Program) -> Iterator[Node | Region]:
    """The program's steps. Even turns are NumPy's, and odd ones are kernels."""
    turn_of: dict[Node, int] = {}
    turns: dict[int, list[Node]] = defaultdict(list)
    for node in program.nodes:
        earliest = max((turn_of.get(x, 0) for x in node.inputs), default=0)
        turn_of[node] = earliest + (earliest % 2 != _fusible(node))
        turns[turn_of[node]].append(node)

    parts = [
        (turn % 2, turns[turn][start : start + MAX_KERNEL_NODES])
        for turn in sorted(turns)
        for start in range(0, len(turns[turn]), MAX_KERNEL_NODES)
    ]
    part_of = {node: at for at, (_, nodes) in enumerate(parts) for node in nodes}
    escaping = set(program.outputs)
    escaping.update(x for node, at in part_of.items() for x in node.inputs if part_of.get(x) != at)
    for at, (compiled, nodes) in enumerate(parts):
        if compiled and sum(node.primitive not in VIEWS for node in nodes) >= _FEWEST_KERNEL_NODES:
            inputs = (x for node in nodes for x in node.inputs if x.value is None)
            feeds = list(dict.fromkeys(x for x in inputs if part_of.get(x) != at))
            yield Kernel(Program(feeds, [node for node in nodes if node in escaping])).region
        else:
            yield from nodes
