"""The loop. Its gradient is another loop, which takes the same rounds in the opposite order."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Tensor
from ..core.interpreter import Run, initialised
from ..core.shares import Share
from ..support import shapes
from ..support.attributes import map_attrs
from ..support.dtypes import Array
from ..support.errors import FAILURES, InvalidArgumentError, ShapeError
from ..support.operands import check_size
from .functions import (
    Function,
    holding_a_tuple,
    items_read,
    shares_of_items,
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


# What a while_loop may keep for its gradient. An endless one would otherwise fill the memory.
MAX_KEPT_ROUNDS, MAX_KEPT_BYTES = 2**24, 4 * 2**30


def most_rounds_kept(bytes_a_round: int) -> int:
    return min(MAX_KEPT_ROUNDS, MAX_KEPT_BYTES // max(bytes_a_round, 1))


def too_many_rounds(most: int) -> str:
    return (
        f"This while_loop has not ended after {most:,} rounds. For its gradient it can keep "
        f"{MAX_KEPT_ROUNDS:,} rounds and {MAX_KEPT_BYTES / 2**30:g} GiB at most. Check its "
        "condition, or give it maximum_iterations."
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
            if length is not None and taken == 1:
                check_size((length, *results[at].shape), results[at].dtype, body.results[at])
        if length is None and stacks:
            most = most_rounds_kept(sum(results[at].nbytes for at in stacks))
            if taken > most:
                raise InvalidArgumentError(too_many_rounds(most))

    value = [*state, *[np.False_] * (len(body.results) - carries), np.int64(taken)]
    if stacks and not taken:
        given = [(), *(x.shape for x in state), *(x.shape[1:] for x in scanned)]
        blank = _shapes_in(body, [*given, *(getattr(x, "shape", None) for x in captured)])
        blank |= dict(zip(body.results, given[1:][:carries]))
    for at, stack in stacks.items():
        row = body.results[at]
        if at < body.first_spare and len({x.shape for x in stack}) > 1:
            raise ShapeError(f"Every round has to give a result of the same shape.{row.built_at}")
        # A spare row may be blank, or be the stack of an inner loop whose rounds vary.
        shape = max(x.shape for x in stack) if taken else [n or 0 for n in blank[row] or ()]
        value[at] = whole = np.zeros((taken if length is None else length, *shape), row.dtype)
        for number, x in enumerate(stack[:: -1 if reverse else 1]):
            corner: Any = (number, *map(slice, x.shape))
            whole[corner] = x if x.ndim else x[()]
    return tuple(value)


def _shapes_in(body: Function, given: Sequence[shapes.Shape]) -> dict[Tensor, shapes.Shape]:
    """What the shape rules can tell of a body that never ran."""
    found = dict(zip(body.parameters, given))
    for x in body.nodes:
        attrs = map_attrs(x.attrs, lambda size: None, found.get)
        try:
            found[x] = x.primitive.shape(*map(found.get, x.inputs), **attrs)
        except FAILURES:
            found[x] = x.dims
    return found


def _gradient(total: Share, node: Tensor, wanted: Sequence[int]) -> dict[int, Share]:
    from .loop_gradients import BackwardLoop  # It builds on this module.

    return BackwardLoop(node, shares_of_items(total), wanted).shares()


# Its inputs are an int64 number of `rounds`, then the `carries`, the `sequences`, and whatever the
# body captures. The body takes the round's number, the carries, that row of each sequence, and what
# it captures. It returns the next carries, and then a row for each stack.
#
# The value is the last carries, the stacks, and the number of rounds taken. A stack has `length`
# rows, of which those past the last round are 0. With a `length` of None it has as many as were
# taken or more, so only another LOOP should read it. `reverse` counts the rounds down, and
# `conditional` stops before a round whose first carry is false.
LOOP = holding_a_tuple("While", _run, _gradient, stateful=True, whole_shares=True)
