"""Specialises a graph's loops and branches, giving the blocks of a program."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import primitives as p
from ..core.graph import Tensor, ancestors
from ..support.dtypes import bool_, int64
from .blocks import Branch, Carry, Loop, Side
from .program import ASSUMED, CannotPlan, Node
from .sizes import Extent

# An unbounded loop keeps this many rounds for its gradient, until a run takes more.
FIRST_ROOM = 64


def loop(
    run: Any,
    tensor: Tensor,
    inputs: Sequence[Node],
    items_read: Container[Any],
    body: p.Function,
    carries: int,
    sequences: int,
    length: Extent | None,
    reverse: bool,
    conditional: bool,
) -> list[Node]:
    """The items of the loop's value. `run` is the `Specialiser`."""
    builder, updated = run.builder, _updated_by([body])
    wanted = rounds = inputs[0]
    starts = [*inputs[1 : 1 + carries], *map(run.latest, updated)]
    scanned, captured = inputs[1 + carries :][:sequences], inputs[1 + carries + sequences :]
    places = range(carries, len(body.results))
    if length is None:
        length = run.lessons.room.get(tensor, FIRST_ROOM)
        if any((tensor, at) in items_read for at in places):
            rounds = wanted.apply(p.MINIMUM, length)

    counter = builder.source(p.PLACEHOLDER, (), int64)
    state = [builder.source(p.PLACEHOLDER, x.shape, x.dtype) for x in starts]
    rows = [builder.source(p.PLACEHOLDER, x.shape[1:], x.dtype) for x in scanned]
    arguments = [counter, *state[:carries], *rows, *captured]
    for node, parameter in zip([counter, *state[:carries], *rows], body.parameters):
        node.stands_for = parameter
    with _inside(run, counter.id) as checks:
        run.pending.update(zip(updated, state[carries:]))
        nodes = run.evaluate(body.results, dict(zip(body.parameters, arguments, strict=True)))
        results, new_values = [nodes[x] for x in body.results], list(map(run.latest, updated))
    for before, after, result in zip(state[:carries], results, body.results):
        p.check_carry(before.shape, after.shape, result)

    # The variables' new values come after the items that the graph knows of.
    taken = len(results)
    keys = [*range(carries), *range(taken + 1, taken + 1 + len(updated))]
    every_carry = dict(zip(keys, map(Carry, starts, state, results[:carries] + new_values)))
    stacks = {at: results[at] for at in places}
    block = Loop(
        *(counter.id, rounds, counter, every_carry, dict(zip(rows, scanned)), stacks, checks),
        *(length, reverse, conditional, taken),
    )
    kinds = [(x.shape, x.dtype) for x in state]
    kinds[carries:carries] = [
        *(((length, *x.shape), x.dtype) for x in stacks.values()),
        ((), int64),
    ]
    items = _items(run, p.LOOP, block, kinds, updated, bool(checks))
    if rounds is not wanted:
        finished = items[taken].apply(p.GREATER_EQUAL, wanted)
        builder.check(
            ASSUMED, finished.apply(p.OR, items[0].apply(p.NOT)) if conditional else finished
        )
    return items


def branch(
    run: Any, tensor: Tensor, inputs: Sequence[Node], branches: Sequence[p.Function]
) -> list[Node]:
    """The items of the branch's value. `run` is the `Specialiser`."""

    def results_of(side: p.Function) -> list[Node]:
        nodes = run.evaluate(side.results, dict(zip(side.parameters, inputs[1:], strict=True)))
        return [nodes[x] for x in side.results]

    if inputs[0].primitive is p.CONSTANT:
        return results_of(branches[0 if inputs[0].value else 1])
    updated, sides = _updated_by(branches), []
    first_id = run.builder.source(p.PLACEHOLDER, (), bool_).id
    for side in branches:
        with _inside(run, first_id) as checks:
            sides.append(Side([*results_of(side), *map(run.latest, updated)], checks))
    if any(a.shape != b.shape for a, b in zip(*(side.results for side in sides))):
        raise CannotPlan
    kinds = [(x.shape, x.dtype) for x in sides[0].results]
    block = Branch(first_id, inputs[0], sides)
    return _items(run, p.COND, block, kinds, updated, any(side.checks for side in sides))


@contextmanager
def _inside(run: Any, first_id: int) -> Iterator[list[Node]]:
    """Keeps a body's checks and updates from reaching what is outside it."""
    outer = run.pending, run.builder.checks, run.first_inner_id
    run.pending, run.builder.checks = dict(run.pending), []
    run.first_inner_id = min(run.first_inner_id, first_id)
    try:
        yield run.builder.checks
    finally:
        run.pending, run.builder.checks, run.first_inner_id = outer


def _items(
    run: Any, how: p.Primitive, block: Any, kinds: Any, updated: Sequence[Tensor], checks: bool
) -> list[Node]:
    whole = Node(run.builder, how, (), {"block": block}, (), np.dtype(bool))
    items = [Node(run.builder, p.GET, (whole,), {"index": at}, *x) for at, x in enumerate(kinds)]
    run.pending.update(zip(updated, items[len(items) - len(updated) :]))
    run.builder.checks += [whole] * checks
    return items


def _updated_by(functions: Sequence[p.Function]) -> list[Tensor]:
    """The variables that calling these may change."""
    found: dict[Tensor, None] = {}
    for function in functions:
        parameters = set(function.parameters)
        for node in ancestors(function.results, stop_at=parameters):
            if node not in parameters:
                found |= dict.fromkeys(node.inputs[: node.primitive.kind == "update"])
                found |= dict.fromkeys(_updated_by(p.functions_of(node)))
    return list(found)
