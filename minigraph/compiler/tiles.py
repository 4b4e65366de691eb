"""Cuts the work on a large batch into passes over tiles of rows.

Run op by op, a step on millions of rows writes each intermediate to main memory and reads it back.
But nearly all of it treats rows one by one, and ends in sums over them. So that part, forward and
backward together, can run on one tile at a time in the cache, and the tiles' sums be added up.
The data is read once, working memory does not grow with the rows, and cores can share the tiles.

A sum that other rows then depend on, as in `x - mean(x)`, starts another pass, which computes
again what it needs of the first.
"""

from collections import defaultdict

import numpy as np

from .. import primitives as p
from ..core import Array
from ..core.dtypes import float64
from .program import Node, Program, needed
from .rows import Rows
from .sizes import Symbol, hint

# Each pass repeats some of those before it. Past this many, whole arrays are better.
_MOST_PASSES = 8


class Pass:
    """One pass over the rows, which NumPy code calls. Threads and Dask are its two back ends."""

    source = ""

    def __init__(self, program: Program, rows: Rows) -> None:
        self.program, self.rows = program, rows
        symbol = Symbol("chunk", hint(rows.count)) if rows.on_dask else Symbol("rows", 1024)
        self.tile = rows.for_any_number(program, symbol)
        """The program for some of the rows. Their number is its last symbol."""


def combined(combine: np.ufunc, parts: Array, wide: bool) -> Array:
    """The results of several tiles as one, in a fixed order. `wide` floats go on in float64."""
    dtype = float64 if wide and parts.dtype.kind == "f" else parts.dtype
    return np.asarray(combine.reduce(p.long_side_contiguous(parts), 0, dtype))


def in_passes(program: Program, rows: Rows) -> list[Node | Program] | None:
    """The program's nodes in order, with a program for each pass in place of its work on rows."""
    by_rows: set[Node] = set()
    summed: set[Node] = set()
    needed_whole = set(program.outputs)
    for node in reversed(program.nodes):
        # A pass writes its results tile after tile, so their rows must be the first axis.
        may_write = node not in needed_whole or rows.on_dask or rows.axis(node) == 0
        if may_write and rows.is_row_parallel(node):
            by_rows.add(node)
        elif rows.is_reduction(node):
            summed.add(node)
        else:
            needed_whole.update(node.inputs)

    checked = set(program.checks)
    stage_of: dict[Node, int] = {}
    outside, ends = defaultdict[int, list[Node]](list), defaultdict[int, list[Node]](list)
    for node in program.nodes:
        inside = node in by_rows or node in summed
        waits = {x: x in summed or (x in by_rows and not inside) for x in node.inputs}
        stage = max((stage_of.get(x, 0) + wait for x, wait in waits.items()), default=0)
        stage_of[node] = stage
        if node in summed or node in needed_whole or node in checked or not inside:
            (ends if inside else outside)[stage].append(node)
    if not ends or (len(ends) > _MOST_PASSES and not rows.on_dask):
        return None

    steps: list[Node | Program] = []
    for stage in range(max(stage_of.values()) + 1):
        steps += outside[stage]
        if stage in ends:
            valued = (x for x in ends[stage] if x.primitive.kind != "check")
            results = [x for x in valued if x in summed or x in needed_whole]
            checks = [x for x in ends[stage] if x in checked]
            feeds = _feeds(ends[stage], by_rows, rows)
            steps.append(Program(feeds, results, (), checks, program.symbols))
    return steps


def _feeds(ends: list[Node], by_rows: set[Node], rows: Rows) -> list[Node]:
    """What a pass takes in. Constants and variables without rows it can reach by itself."""
    reached = needed((x for end in ends for x in end.inputs), lambda x: x not in by_rows)
    return [x for x in reached if x not in by_rows and (rows.touches(x) or x.value is None)]
