"""The branch. Its gradient is another branch, so a side that is not taken never runs at all."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.gradients import backward
from ..core.graph import Tensor
from ..core.interpreter import Run
from ..support import shapes
from ..support.errors import ShapeError
from .functions import (
    Function,
    gradients_of_items,
    holding_a_tuple,
    item,
    items_read,
    parameter,
    replayed,
)


class Side(NamedTuple):
    arguments: Mapping[Tensor, Tensor]
    """The input that each of its parameters stands for."""
    results: Sequence[Tensor]


def branch(chosen: Tensor, sides: Sequence[Side], name: str | None = None) -> Tensor:
    """Add a COND, with the side for true first."""
    graph, functions = chosen.graph, []
    pairs = list(dict.fromkeys(pair for side in sides for pair in side.arguments.items()))
    kept = [Function((*side.arguments,), (*side.results,)).unrepeatable() for side in sides]
    with graph.building.setting(ordering=None):
        for side, own in zip(sides, kept):
            parameters = [
                x if side.arguments.get(x) is value else parameter(graph, x.dims, x.dtype, "unused")
                for x, value in pairs
            ]
            # What one side keeps for its gradient, the other leaves blank.
            spare = [
                x if each is own else graph.convert(np.zeros((), x.dtype))
                for each in kept
                for x in each
            ]
            functions.append(Function((*parameters,), (*side.results, *spare), len(spare)))
    return chosen.apply(COND, *(x for _, x in pairs), branches=tuple(functions), name=name)


def check_condition(shape: shapes.Shape, condition: Tensor) -> None:
    if shapes.size(shape) not in (1, None):
        raise ShapeError(
            f"A condition is one boolean, but this has the shape {shapes.show(shape)}. Use "
            f"reduce_all() or reduce_any(), or where() to choose by element.{condition.built_at}"
        )


def _run(run: Run, node: Tensor, chosen: Any, *inputs: Any, branches: Any) -> tuple[Any, ...]:
    side = branches[0 if chosen else 1]
    results = side(run, side.places(items_read(node, run.schedule)), *inputs)
    return tuple(results.get(at, np.False_) for at in range(len(side.results)))


def _gradient(
    g: Tensor, node: Tensor, chosen: Tensor, *inputs: Tensor, branches: Sequence[Function]
) -> list[Tensor | None]:
    graph, given = node.graph, gradients_of_items(g)
    since = len(graph.nodes)
    with graph.building.setting(ordering=None):
        seeds = {parameter(graph, x.dims, x.dtype, "gradient"): x for x in given.values()}
        found = []
        for side in branches:
            ys, xs = [side.results[at] for at in given], side.parameters
            found.append(backward(ys, xs, list(seeds), set(xs)).totals)
        places = [
            at
            for at in range(len(inputs))
            if any(side.parameters[at] in totals for side, totals in zip(branches, found))
        ]
        sides = []
        for side, totals in zip(branches, found):
            xs = tuple(side.parameters[at] for at in places)
            results = [totals[x] if x in totals else x.filled(0) for x in xs]
            argument = dict(zip(side.parameters, inputs))
            needs = {
                x: argument.get(x, x) if place is None else item(node, place)
                for x, place in replayed(side, results, seeds, since).items()
            }
            sides.append(Side(seeds | needs, results))
    back = branch(chosen, sides, node.label.rpartition("/")[2] + "_grad")
    gradients = {place: item(back, at) for at, place in enumerate(places)}
    return [None, *map(gradients.get, range(len(inputs)))]


# Its inputs are a scalar bool, and the arguments that both `branches` take: the one for true first.
COND = holding_a_tuple("If", _run, _gradient, stateful=True)
