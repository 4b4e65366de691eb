"""Specialises a graph's loops and branches, giving the blocks of a program."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import primitives as p
from ..core.graph import Tensor
from ..support.dtypes import bool_, int64
from ..support.errors import FAILURES
from .blocks import Branch, Carry, Loop, Side
from .program import ASSUMED, REQUIRED, CannotPlan, Node
from .sizes import Extent, example

# An unbounded loop keeps this many rounds for its gradient, until a run takes more.
FIRST_ROOM = 64
_MOST_ROUNDS_UNROLLED, _MOST_NODES_UNROLLED = 12, 3000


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
    builder, updated = run.builder, body.updated
    if not carries and _worth_unrolling(body, inputs[: 1 + sequences], length):
        return _unrolled(run, tensor, inputs, items_read, body, sequences)
    starts = [*inputs[1 : 1 + carries], *map(run.latest, updated)]
    scanned, captured = inputs[1 + carries :][:sequences], inputs[1 + carries + sequences :]
    places = _places(tensor, items_read, body)

    counter = builder.source(p.PLACEHOLDER, (), int64)
    state = [builder.source(p.PLACEHOLDER, x.shape, x.dtype) for x in starts]
    rows = [builder.source(p.PLACEHOLDER, x.shape[1:], x.dtype) for x in scanned]
    arguments = [counter, *state[:carries], *rows, *captured]
    for node, parameter in zip([counter, *state[:carries], *rows], body.parameters):
        node.stands_for = parameter
    with _inside(run, counter.id) as checks:
        run.pending.update(zip(updated, state[carries:]))
        results = _called(run, body, places, arguments)
        new_values = list(map(run.latest, updated))
    for before, after, result in zip(state[:carries], results, body.results):
        p.check_carry(before.shape, after.shape, result)

    wanted = rounds = inputs[0]
    kept, most = [results[at] for at in places[carries:] if (tensor, at) in items_read], None
    if length is None:
        length = run.lessons.room.get(tensor, FIRST_ROOM)
        if kept:
            bytes_a_round = sum(x.nbytes for x in kept)
            if length >= p.most_rounds_kept(example(bytes_a_round)):
                length = most = p.most_rounds_kept(int(bytes_a_round))
            rounds = wanted.apply(p.MINIMUM, length)

    # The variables' new values come after the items that the graph knows of.
    taken = len(results)
    keys = [*range(carries), *range(taken + 1, taken + 1 + len(updated))]
    every_carry = dict(zip(keys, map(Carry, starts, state, results[:carries] + new_values)))
    stacks = dict(list(enumerate(results))[carries:])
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
        finished = finished.apply(p.OR, items[0].apply(p.NOT)) if conditional else finished
        if most is None:
            builder.check(ASSUMED, finished)
        else:
            builder.check(REQUIRED, finished, problem=p.too_many_rounds(most))
    return items


def _worth_unrolling(body: p.Function, given: Sequence[Node], length: Any) -> bool:
    """A short map over constants is, as in a Jacobian by a few parameters. Written out, its rounds
    fold those constants and can go by tiles, which makes them several times as fast."""
    if any(x.primitive is not p.CONSTANT for x in given) or given[0].value.item() != length:
        return False
    few = 0 < length <= _MOST_ROUNDS_UNROLLED and length * len(body.nodes) <= _MOST_NODES_UNROLLED
    return few and not any(map(p.functions_of, body.nodes))


def _unrolled(
    run: Any,
    tensor: Tensor,
    inputs: Sequence[Node],
    items_read: Container[Any],
    body: p.Function,
    sequences: int,
) -> list[Node]:
    places, rounds = _places(tensor, items_read, body), []
    for number in range(inputs[0].value):
        rows = [x.apply(p.INDEX, key=(number,)) for x in inputs[1 : 1 + sequences]]
        arguments = [run.builder.size(number, int64), *rows, *inputs[1 + sequences :]]
        rounds.append([x.reshaped((1, *x.shape)) for x in _called(run, body, places, arguments)])
    if len({tuple(x.shape for x in each) for each in rounds}) > 1:
        raise CannotPlan
    return [*(rows[0].apply(p.CONCAT, *rows[1:], axis=0) for rows in zip(*rounds)), inputs[0]]


def branch(
    run: Any,
    tensor: Tensor,
    inputs: Sequence[Node],
    items_read: Container[Any],
    branches: Sequence[p.Function],
) -> list[Node]:
    """The items of the branch's value. `run` is the `Specialiser`."""
    places = _places(tensor, items_read, branches[0])
    spare = [at for at in places if at >= branches[0].first_spare]
    if inputs[0].primitive is p.CONSTANT and not spare:
        return _called(run, branches[0 if inputs[0].value else 1], places, inputs[1:])
    updated, sides = list(dict.fromkeys(p.updated_by(tensor))), []
    first_id = run.builder.source(p.PLACEHOLDER, (), bool_).id
    for side in branches:
        with _inside(run, first_id) as checks:
            results = _called(run, side, places, inputs[1:])
            sides.append(Side([*results, *map(run.latest, updated)], checks))
    for at in spare:
        # One side keeps a value here for its gradient, and the other's is a blank scalar.
        shape = sides[0].results[at].shape or sides[1].results[at].shape
        for each in sides:
            each.results[at] = each.results[at].apply(p.BROADCAST, shape=shape)
    if any(a.shape != b.shape for a, b in zip(*(side.results for side in sides))):
        raise CannotPlan
    kinds = [(x.shape, x.dtype) for x in sides[0].results]
    block = Branch(first_id, inputs[0], sides)
    return _items(run, p.COND, block, kinds, updated, any(side.checks for side in sides))


def _places(tensor: Tensor, items_read: Container[Any], function: p.Function) -> list[int]:
    return function.places(
        {at for at in range(len(function.results)) if (tensor, at) in items_read}
    )


def _called(
    run: Any, function: p.Function, places: Sequence[int], arguments: Sequence[Node]
) -> list[Node]:
    """The function's results. Those that are not at `places` are never read, and left blank."""
    wanted = {at: function.results[at] for at in places}
    fed = dict(zip(function.parameters, arguments, strict=True))
    nodes, blank = run.evaluate(list(wanted.values()), fed), run.builder.constant(np.array(False))
    return [nodes[wanted[at]] if at in wanted else blank for at in range(len(function.results))]


@contextmanager
def _inside(run: Any, first_id: int) -> Iterator[list[Node]]:
    """Keeps a body's checks, errors and updates from reaching what is outside it."""
    outer = run.pending, run.builder.checks, run.first_inner_id
    run.pending, run.builder.checks = dict(run.pending), []
    run.first_inner_id = min(run.first_inner_id, first_id)
    try:
        with run.builder.apart():
            yield run.builder.checks
    except FAILURES:
        if run.names:
            raise  # It may fail at these sizes alone, and they will get a plan of their own.
        raise CannotPlan from None  # It is an error only if the body runs.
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
