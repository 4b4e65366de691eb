"""The loop: how one is put together, and how the interpreter runs it.

Its inputs are an int64 number of iterations, then the starts of the `carries`, the `sequences`, and
what the body captures. The body takes the iteration's number, the carries, that row of each
sequence and the captures. It returns the next carries, and then a row for each stack.

Its outputs are the last carries, the stacks, and the number of iterations taken. A stack has
`length` rows, of which those past the last iteration are 0. With a `length` of None it has as many
as were taken or more. `reverse` counts the iterations down, and `conditional` stops before one
whose first carry is false.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import primitives as p
from ..core import Array, DType, Tensor, shapes
from ..core.dtypes import int64
from ..core.errors import FAILURES, InvalidArgumentError, ShapeError, located
from ..core.interpreter import Run
from ..core.tensor import replaced
from .bodies import Body, effect_values, effects_of

# What a while_loop may keep for its gradient. An endless one would otherwise fill the memory.
MAX_KEPT_ITERATIONS, MAX_KEPT_BYTES = 2**24, 4 * 2**30


class Carry(NamedTuple):
    """A value that each iteration hands to the next."""

    parameter: Tensor
    start: Tensor
    next: Tensor


def closed(
    body: Body,
    count: Tensor,
    carries: Sequence[Carry],
    sequences: Mapping[Tensor, Tensor],
    rows: Sequence[Tensor],
    residuals: Sequence[Tensor] = (),
) -> tuple[list[Tensor], dict[str, Any]]:
    """Closes `body`, and gives the inputs of its loop with the attributes that follow from them.

    The loop gets every stack that a gradient may need, so that it never has to run a second time.
    """
    before, starts, after = ([carry[at] for carry in carries] for at in range(3))
    after, rows, residuals = ([body.read(x) for x in each] for each in (after, rows, residuals))
    results = [*after, *rows, *residuals]
    captures = [x for x in body.captures_for(results) if x not in set(before)]
    kept = dict.fromkeys([*before, *after, *effect_values(results)])
    parameters = [body.counters[-1], *before, *sequences, *captures]
    body.close(parameters, [*after, *rows], [*residuals, *(x for x in kept if x not in set(rows))])
    inputs = [count, *starts, *sequences.values(), *(x.inputs[0] for x in captures)]
    attrs = {"bodies": (body,), "carries": len(carries), "sequences": len(sequences)}
    return inputs, attrs | effects_of(results, inputs)


def loop_outputs(
    *_: Tensor, bodies: Sequence[Body], carries: int, length: int | None, **attrs: object
) -> list[tuple[shapes.Shape, DType]]:
    state, rows = bodies[0].parameters[1:][:carries], bodies[0].results[carries:]
    stacks = [(None if x.dims is None else (length, *x.dims), x.dtype) for x in rows]
    return [*((x.dims, x.dtype) for x in state), *stacks, ((), int64)]


def check_carry(before: Any, after: Any, result: Tensor) -> None:
    if not shapes.compatible(before, after):
        raise ShapeError(
            f"A loop's state has to keep its shape, but one iteration takes it from "
            f"{shapes.show(before)} to {shapes.show(after)}. Start it in its full shape, or "
            f"collect a value from each iteration with scan().{result.built_at}"
        )


def most_iterations_kept(bytes_each: int) -> int:
    return min(MAX_KEPT_ITERATIONS, MAX_KEPT_BYTES // max(bytes_each, 1))


def too_many_iterations(most: int) -> str:
    return (
        f"This while_loop has not ended after {most:,} iterations. For its gradient it can keep "
        f"{MAX_KEPT_ITERATIONS:,} iterations and {MAX_KEPT_BYTES / 2**30:g} GiB at most. Check its "
        "condition, or give it maximum_iterations."
    )


def run_loop(run: Run, node: Tensor, count: Array, *inputs: Array, **attrs: Any) -> list[Any]:
    (body,), carries, length = attrs["bodies"], attrs["carries"], attrs["length"]
    state, others = inputs[:carries], inputs[carries:]
    scanned, captured = others[: attrs["sequences"]], others[attrs["sequences"] :]
    places, taken = body.places(node.outputs, run.needed), 0
    direction = -1 if attrs["reverse"] else 1
    stacks = {at: list[Array]() for at in places[carries:] if node.outputs[at] in run.needed}
    call = body.caller(run, places)
    for number in range(count.item())[::direction]:
        if attrs["conditional"] and not state[0]:
            break
        results = call(np.int64(number), *state, *(x[number, ...] for x in scanned), *captured)
        for at, before in enumerate(state):
            check_carry(before.shape, results[at].shape, body.results[at])
        state, taken = tuple(results[at] for at in range(carries)), taken + 1
        for at, stack in stacks.items():
            stack.append(results[at])
            if length is not None and taken == 1:
                shapes.check_size((length, *results[at].shape), results[at].itemsize)
        if length is None and stacks:
            most = most_iterations_kept(sum(results[at].nbytes for at in stacks))
            if taken > most:
                raise InvalidArgumentError(too_many_iterations(most))

    outputs = [*state, *[None] * (len(body.results) - carries), np.int64(taken)]
    if stacks and not taken:
        given = [(), *(x.shape for x in state), *(x.shape[1:] for x in scanned)]
        blank = _shapes_in(body, [*given, *(x.shape for x in captured)])
        blank |= dict(zip(body.results, given[1:][:carries]))
    for at, stack in stacks.items():
        row, found = body.results[at], {x.shape for x in stack}
        if at < body.first_residual and len(found) > 1:
            problem = "Every iteration has to give a result of the same shape."
            raise located(ShapeError(problem), row)
        shape = [*map(max, zip(*found))] if taken else [n or 0 for n in blank[row] or ()]
        outputs[at] = whole = np.zeros((taken if length is None else length, *shape), row.dtype)
        for number, x in enumerate(stack[::direction]):
            whole[(number, *p.overlap(x.shape, x.shape))] = x if x.ndim else x[()]
    return outputs


def _shapes_in(body: Body, given: Sequence[shapes.Shape]) -> dict[Tensor, shapes.Shape]:
    """What the shape rules can tell of a body that never ran."""
    found = dict(zip(body.parameters, given))
    for x in body.nodes:
        attrs = replaced(x.attrs, lambda size: None, found.get)
        try:
            rule = None if x.primitive.outputs else x.primitive.shape
            found[x] = shapes.merge(rule and rule(*map(found.get, x.inputs), **attrs), x.dims)
        except FAILURES:
            found[x] = x.dims
    return found
