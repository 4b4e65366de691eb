"""Loops and branches. Each is one node whose value is a tuple, and GET reads one item of that."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.graph import Tensor
from ..core.interpreter import Run, initialised
from ..core.primitive import Primitive
from ..support import shapes
from ..support.errors import ShapeError


@dataclass(frozen=True, eq=False)
class Function:
    """The part of a graph between `parameters` and `results`. Calling it feeds the parameters.

    Any tensor can be a parameter, so one that is captured from outside simply stands for itself.
    That includes each variable and random stream that the results depend on.
    """

    parameters: tuple[Tensor, ...]
    results: tuple[Tensor, ...]

    def __call__(self, run: Run, *arguments: Any) -> list[Any]:
        values = run.evaluate(self.results, dict(zip(self.parameters, arguments, strict=True)))
        return [initialised(x, values[x]) for x in self.results]


def functions_of(node: Tensor) -> tuple[Function, ...]:
    """A loop's body, or a branch's two sides. Other nodes have none."""
    return (
        (node.attrs["body"],)
        if node.primitive is LOOP
        else node.attrs["branches"]
        if node.primitive is COND
        else ()
    )


def check_carry(before: shapes.Shape, after: shapes.Shape, result: Tensor) -> None:
    if before != after:
        raise ShapeError(
            f"A loop's state has to keep its shape, but one round takes it from "
            f"{shapes.show(before)} to {shapes.show(after)}. Start it in its full shape, or "
            f"collect a value from each round with scan().{result.built_at}"
        )


def _loop(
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
    outputs: list[list[Any]] = []
    for at in range(rounds)[:: -1 if reverse else 1]:
        if conditional and not state[0]:
            break
        results = body(run, np.int64(at), *state, *(x[at, ...] for x in scanned), *captured)
        for before, after, result in zip(state, results, body.results):
            check_carry(before.shape, after.shape, result)
        state = results[:carries]
        outputs.append(results[carries:])
    stacks = []
    for at, result in enumerate(body.results[carries:]):
        rows = [each[at] for each in outputs[:: -1 if reverse else 1]]
        shape = rows[0].shape if rows else [size or 0 for size in result.dims or ()]
        stacks.append(np.zeros((len(rows) if length is None else length, *shape), result.dtype))
        stacks[-1][: len(rows)] = rows or stacks[-1][:0]
    return (*state, *stacks, np.int64(len(outputs)))


# Its inputs are an int64 number of `rounds`, then the `carries`, the `sequences`, and whatever the
# body captures. The body takes the round's number, the carries, that row of each sequence, and what
# it captures. It returns the next carries, and then a row for each stack.
#
# The value is the last carries, the stacks, and the number of rounds taken. A stack has `length`
# rows, of which those past the last round are 0. With a `length` of None it has as many as were
# taken or more, so only another LOOP should read it. `reverse` counts the rounds down, and
# `conditional` stops before a round whose first carry is false.
LOOP = Primitive(
    "While", _loop, (), lambda *_, **attrs: (), "other", "*", np.dtype("float32"), stateful=True
)


def _branch(run: Run, node: Tensor, chosen: Any, *inputs: Any, branches: Any) -> tuple[Any, ...]:
    return tuple(branches[0 if chosen else 1](run, *inputs))


# Its inputs are a scalar bool, and the arguments that both `branches` take: the one for true first.
COND = Primitive(
    "If", _branch, (), lambda *_, **attrs: (), "other", "*", np.dtype("float32"), stateful=True
)

GET = Primitive(
    "Get",
    lambda run, node, items, index, **_: items[index],
    (),
    shapes.declared,
    "other",
    "*",
    stateful=True,
)
