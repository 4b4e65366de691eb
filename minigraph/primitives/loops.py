"""The loop. Its gradient is another loop, which takes the same rounds in the opposite order."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.gradients import backward
from ..core.graph import Tensor, ancestors
from ..core.interpreter import Run, initialised
from ..core.rules import RESHAPE
from ..support import shapes
from ..support.dtypes import Array
from ..support.errors import ShapeError
from .functions import (
    Function,
    Those,
    gradients_of_items,
    holding_a_tuple,
    item,
    items_read,
    parameter,
    replayed,
)


class Carry(NamedTuple):
    """A value that each round hands to the next."""

    parameter: Tensor
    start: Tensor
    next: Tensor


def loop(
    rounds: Tensor,
    counter: Tensor,
    carries: Sequence[Carry],
    sequences: Mapping[Tensor, Tensor],
    captured: Mapping[Tensor, Tensor],
    rows: Sequence[Tensor],
    *,
    length: Any,
    reverse: bool = False,
    conditional: bool = False,
    name: str | None = None,
) -> Tensor:
    """Add a LOOP. `sequences` and `captured` lead from parameters of the body to their inputs.

    It gets every stack that a gradient may need, so that it never has to run a second time. Those
    that nothing reads are never filled.
    """
    before, starts, after = ([carry[at] for carry in carries] for at in range(3))
    parameters = (counter, *before, *sequences, *captured)
    kept = [*before, *after, *Function(parameters, (*after, *rows)).unrepeatable()]
    spare = [x for x in dict.fromkeys(kept) if x not in set(rows)]
    return rounds.apply(
        LOOP,
        *(*starts, *sequences.values(), *captured.values()),
        body=Function(parameters, (*after, *rows, *spare), len(spare)),
        carries=len(carries),
        sequences=len(sequences),
        length=length,
        reverse=reverse,
        conditional=conditional,
        name=name,
    )


def check_carry(before: shapes.Shape, after: shapes.Shape, result: Tensor) -> None:
    if not shapes.compatible(before, after):
        raise ShapeError(
            f"A loop's state has to keep its shape, but one round takes it from "
            f"{shapes.show(before)} to {shapes.show(after)}. Start it in its full shape, or "
            f"collect a value from each round with scan().{result.built_at}"
        )


def _run(
    run: Run,
    node: Tensor,
    rounds: Any,
    *inputs: Any,
    body: Function,
    carries: int,
    sequences: int,
    length: int | None,
    reverse: bool,
    conditional: bool,
) -> tuple[Any, ...]:
    state = [initialised(x, value) for x, value in zip(node.inputs[1:], inputs[:carries])]
    scanned, captured = inputs[carries : carries + sequences], inputs[carries + sequences :]
    read = items_read(node, run.schedule)
    places, taken = body.places(read), 0
    stacks: dict[int, list[Array]] = {at: [] for at in places[carries:] if at in read}
    for number in range(rounds)[:: -1 if reverse else 1]:
        if conditional and not state[0]:
            break
        rows = [x[number, ...] for x in scanned]
        results = body(run, places, np.int64(number), *state, *rows, *captured)
        for at, before in enumerate(state):
            check_carry(before.shape, results[at].shape, body.results[at])
        state, taken = [results[at] for at in range(carries)], taken + 1
        for at, stack in stacks.items():
            stack.append(results[at])

    value = [*state, *[np.False_] * (len(body.results) - carries), np.int64(taken)]
    carried = dict(zip([*body.parameters[1:][:carries], *body.results], state * 2))
    for at, stack in stacks.items():
        row = body.results[at]
        if at < body.first_spare and len({x.shape for x in stack}) > 1:
            raise ShapeError(f"Every round has to give a result of the same shape.{row.built_at}")
        # A spare row may be blank, or be the stack of an inner loop whose rounds vary.
        declared = carried[row].shape if row in carried else [n or 0 for n in row.dims or ()]
        shape = max((x.shape for x in stack), default=declared)
        value[at] = whole = np.zeros((taken if length is None else length, *shape), row.dtype)
        for number, x in enumerate(stack[:: -1 if reverse else 1]):
            whole[(number, *map(slice, x.shape))] = x if x.ndim else x[()]
    return tuple(value)


def _gradient(
    g: Tensor,
    node: Tensor,
    rounds: Tensor,
    *inputs: Tensor,
    body: Function,
    carries: int,
    sequences: int,
    length: Any,
    reverse: bool,
    conditional: bool,
) -> list[Tensor | None]:
    """Each round passes the gradients of the carries back through the body, gives a row of each
    sequence's gradient, and adds to the gradient of each captured tensor."""
    graph, given = node.graph, gradients_of_items(g)
    counter, *parameters = body.parameters
    state, scanned = parameters[:carries], parameters[carries:][:sequences]
    argument = dict(zip(parameters, inputs))
    live = _carries_that_matter(body, state, given)

    since = len(graph.nodes)
    with graph.building.setting(ordering=None):
        seeds = {
            at: parameter(graph, body.results[at].dims, body.results[at].dtype, "gradient")
            for at in sorted({*live, *given})
        }
        ys, stops = [body.results[at] for at in seeds], set(body.parameters)
        totals = backward(ys, parameters, list(seeds.values()), stops).totals
        passed_on = [totals[x] if x in totals else x.filled(0) for x in (state[at] for at in live)]
        of_rows = [x for x in scanned if x in totals]
        sums = {
            x: parameter(graph, x.dims, x.dtype, "sum")
            for x in parameters[carries + sequences :]
            if x in totals
        }
        added = [total + totals[x] for x, total in sums.items()]
    rows = [totals[x] for x in of_rows]
    own = {counter, *seeds.values(), *sums.values()}
    needs = replayed(body, [*passed_on, *added, *rows], own, since, first=carries)

    stack_of = {x: at for at, x in enumerate(body.results) if at >= carries}
    walked = {seeds[at]: given[at] for at in given if at >= carries}
    captured: dict[Tensor, Tensor] = {}
    for x, place in needs.items():
        if place is not None or x in state:
            walked[x] = item(node, stack_of[x] if place is None else place)
        else:
            (walked if x in scanned else captured)[x] = argument.get(x, x)
    handed_back = [
        Carry(seeds[at], given[at] if at in given else inputs[at].filled(0), following)
        for at, following in zip(live, passed_on)
    ]
    summed = [Carry(sums[x], argument[x].filled(0), total) for x, total in zip(sums, added)]
    back = loop(
        item(node, len(body.results)) if conditional else rounds,
        *(counter, handed_back + summed, walked, captured, rows),
        length=item(node, stack_of[state[0]]).size_along(0) if length is None else length,
        reverse=not reverse,
        name=node.label.rpartition("/")[2] + "_grad",
    )
    xs = [*(state[at] for at in live), *sums, *of_rows]
    found = {x: item(back, at) for at, x in enumerate(xs)}
    # A loop of no rounds never learns the shape of its rows.
    found |= {x: found[x].apply(RESHAPE, shape=argument[x].sizes) for x in of_rows}
    return [None, *map(found.get, parameters)]


def _carries_that_matter(
    body: Function, state: Sequence[Tensor], given: Collection[int]
) -> list[int]:
    """The others get no gradient at all, since a gradient of 0 times an infinite slope is NaN."""
    places, parameters = set(given), set(body.parameters)
    ends = Those(lambda x: x in parameters or x.dtype.kind != "f" or not x.primitive.gradient)
    while True:
        reached = set(ancestors([body.results[at] for at in places], ends, sizes=False))
        more = {at for at, x in enumerate(state) if x in reached and x.dtype.kind == "f"} - places
        if not more:
            return sorted(at for at in places if at < len(state))
        places |= more


# Its inputs are an int64 number of `rounds`, then the `carries`, the `sequences`, and whatever the
# body captures. The body takes the round's number, the carries, that row of each sequence, and what
# it captures. It returns the next carries, and then a row for each stack.
#
# The value is the last carries, the stacks, and the number of rounds taken. A stack has `length`
# rows, of which those past the last round are 0. With a `length` of None it has as many as were
# taken or more, so only another LOOP should read it. `reverse` counts the rounds down, and
# `conditional` stops before a round whose first carry is false.
LOOP = holding_a_tuple("While", _run, _gradient, stateful=True)
