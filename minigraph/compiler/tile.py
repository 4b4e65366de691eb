"""Cuts the work on a large batch into passes over tiles of rows.

Run op by op, a step on millions of rows writes each intermediate to main memory and reads it back.
But nearly all of it treats rows one by one, and ends in sums over them. So that part, forward and
backward together, can run on one tile at a time in the cache, and the tiles' sums be added up.
The data is read once, working memory does not grow with the rows, and cores can share the tiles.

A sum that other rows then depend on, as in `x - mean(x)`, starts another pass, which computes
again what it needs of the first.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from .. import primitives as p
from .passes import TiledPass
from .program import REDUCTIONS, Node, Program, Region

_FEWEST_ROWS = 1024
# Each pass repeats some of those before it. Past this many, whole arrays are the better choice.
_MOST_PASSES = 8
_LARGEST_SCATTER_BYTES = 2**20


def tiled(
    program: Program, hot: bool, make_plan: Callable[[Program, bool], Any]
) -> list[Node | Region] | None:
    """The program's steps with passes in place of its work on rows, if there is enough of that."""
    sources = (*program.feeds, *program.stored)
    rows = max((size for node in sources for size in node.shape), default=0)
    if rows < _FEWEST_ROWS:
        return None
    axes = {x: x.shape.index(rows) for x in (*sources, *program.nodes) if x.shape.count(rows) == 1}

    by_rows: set[Node] = set()
    summed: set[Node] = set()
    needed_whole = set(program.outputs)
    for node in reversed(program.nodes):
        # A pass writes its results tile after tile, so their rows must be the first axis.
        writable = node not in needed_whole or axes.get(node) == 0
        if node in axes and writable and _keeps_rows_apart(node, axes, rows):
            by_rows.add(node)
        elif rows not in node.shape and _sums_over_rows(node, axes):
            summed.add(node)
        inside = node in by_rows or node in summed
        needed_whole.update(x for x in node.inputs if not inside)

    stage_of: dict[Node, int] = {}
    outside, results = defaultdict[int, list[Node]](list), defaultdict[int, list[Node]](list)
    for node in program.nodes:
        inside = node in by_rows or node in summed
        waits = {x: x in summed or (x in by_rows and not inside) for x in node.inputs}
        stage = max((stage_of.get(x, 0) + wait for x, wait in waits.items()), default=0)
        stage_of[node] = stage
        if node in summed or node in needed_whole or not inside:
            (results if inside else outside)[stage].append(node)
    if not 0 < len(results) <= _MOST_PASSES:
        return None

    steps: list[Node | Region] = []
    for stage in range(max(stage_of.values()) + 1):
        steps += outside[stage]
        if results[stage]:
            part = Program(_feeds(results[stage], by_rows, axes), results[stage])
            one_pass = TiledPass(part, rows, axes, hot, make_plan)
            if not one_pass.worthwhile:
                return None
            steps.append(Region("tiles", part, one_pass.run, one_pass.source))
    return steps


def _feeds(results: list[Node], by_rows: set[Node], axes: dict[Node, int]) -> list[Node]:
    """What a pass takes in. Constants and variables without rows it can reach by itself."""
    seen, unvisited, feeds = set(results), list(results), []
    while unvisited:
        for x in unvisited.pop().inputs:
            if x not in seen:
                seen.add(x)
                if x in by_rows:
                    unvisited.append(x)
                elif x in axes or x.value is None:
                    feeds.append(x)
    return feeds


def _keeps_rows_apart(node: Node, axes: dict[Node, int], rows: int) -> bool:
    """Whether a tile of `node` needs just that tile of each input that has rows."""
    primitive, inputs = node.primitive, node.inputs
    if any(rows in x.shape and x not in axes for x in inputs):
        return False
    if primitive.kind == "elementwise":
        return True
    if primitive is p.MATMUL:
        return len(node.shape) == 2 and inputs[0].shape[1] != rows
    if primitive is p.GATHER:
        return inputs[0] not in axes
    if not inputs or not all(x in axes for x in inputs):
        return False
    if primitive is p.RESHAPE:
        before = {p.count(x.shape[: axes[x]], None) for x in (node, inputs[0])}
        return len(before) == 1
    if primitive in (p.INDEX, p.PLACE):
        whole = inputs[0] if primitive is p.INDEX else node
        key = [x for x in p.spelt_out(node.attrs["key"], len(whole.shape)) if x is not None]
        return bool(key[axes[whole]] == slice(None))
    return primitive in (p.TRANSPOSE, p.CONCAT, p.ARGMAX, p.ARGMIN, p.PRODUCT, *REDUCTIONS)


def _sums_over_rows(node: Node, axes: dict[Node, int]) -> bool:
    combines = node.primitive in REDUCTIONS or (node.primitive is p.MATMUL and len(node.shape) == 2)
    # Each tile makes a whole table of its own, so that must be small.
    combines |= node.primitive is p.SCATTER and node.nbytes <= _LARGEST_SCATTER_BYTES
    return combines and all(x in axes for x in node.inputs)
