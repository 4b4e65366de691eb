"""Cuts the work on a large batch into passes over tiles of rows.

Run op by op, a step on millions of rows writes each intermediate to main memory and reads it back.
But nearly all of it treats rows one by one, and ends in sums over them. So that part, forward and
backward together, can run on one tile at a time in the cache, and the tiles' sums be added up.
The data is read once, working memory does not grow with the rows, and cores can share the tiles.

A sum that other rows then depend on, as in `x - mean(x)`, starts another pass, which computes
again what it needs of the first.
"""

from collections import defaultdict

from .program import Node, Program
from .rows import Rows
from .traits import traits


def in_passes(program: Program, rows: Rows) -> list[Node | Program] | None:
    """The program's nodes in order, with a program for each pass in place of its work on rows."""
    by_rows: set[Node] = set()
    summed: set[Node] = set()
    needed_whole = set(program.outputs)
    for node in reversed(program.nodes):
        if (node not in needed_whole or rows.can_be_joined(node)) and rows.kept_apart(node):
            by_rows.add(node)
        elif rows.added_up(node):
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
    if not 0 < len(ends) <= rows.most_passes:
        return None

    steps: list[Node | Program] = []
    for stage in range(max(stage_of.values()) + 1):
        steps += outside[stage]
        if stage in ends:
            valued = (x for x in ends[stage] if traits(x).form != "check")
            results = [x for x in valued if x in summed or x in needed_whole]
            checks = [x for x in ends[stage] if x in checked]
            feeds = _feeds(ends[stage], by_rows, rows)
            steps.append(Program(feeds, results, (), checks, program.names))
    return steps


def _feeds(ends: list[Node], by_rows: set[Node], rows: Rows) -> list[Node]:
    """What a pass takes in. Constants and variables without rows it can reach by itself."""
    seen, unvisited, feeds = set(ends), list(ends), []
    while unvisited:
        for x in unvisited.pop().inputs:
            if x not in seen:
                seen.add(x)
                if x in by_rows:
                    unvisited.append(x)
                elif rows.touches(x) or x.value is None:
                    feeds.append(x)
    return feeds
