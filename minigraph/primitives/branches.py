"""The branch. Its gradient is another branch, so a side that is not taken never runs at all."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.graph import Tensor
from ..core.interpreter import Run
from ..core.shares import Share
from ..support import shapes
from ..support.errors import ShapeError
from .functions import (
    Function,
    holding_a_tuple,
    is_by_element,
    item,
    items,
    items_read,
    mask_of,
    parameter,
    pulled_back,
    replayed,
    shares_of_items,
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


def _gradient(total: Share, node: Tensor, wanted: Sequence[int]) -> dict[int, Share]:
    """An input counts as used only where the side that was taken used it."""
    graph, branches, (chosen, *inputs) = node.graph, node.attrs["branches"], node.inputs
    given: dict[Tensor, Tensor] = {}

    def taken_in(x: Any) -> Any:
        if x is None:
            return None
        given[inner := parameter(graph, x.dims, x.dtype, "gradient")] = x
        return inner

    outer = shares_of_items(total)
    since, sides = len(graph.nodes), []
    with graph.building.setting(ordering=None):
        seeds = {at: Share(taken_in(x.gradient), taken_in(x.mask)) for at, x in outer.items()}
        found = []
        for side in branches:
            xs = {at: side.parameters[at - 1] for at in wanted}
            shares = pulled_back(side, seeds, list(xs.values()))
            found.append({at: shares[x] for at, x in xs.items() if x in shares})
        pairs = {at: [each.get(at) for each in found] for at in sorted({*found[0], *found[1]})}
        masked = [at for at in pairs if any(not x or x.mask is not None for x in pairs[at])]
        for side, own in zip(branches, found):
            xs = {at: side.parameters[at - 1] for at in pairs}
            results = [own[at].gradient if at in own else x.filled(0) for at, x in xs.items()]
            for at in masked:
                results.append(mask_of(own.get(at), xs[at], any(map(is_by_element, pairs[at]))))
            argument = dict(zip(side.parameters, inputs))
            needs = {
                x: argument.get(x, x) if place is None else item(node, place)
                for x, place in replayed(side, results, given, since).items()
            }
            sides.append(Side(given | needs, results))
    back = items(branch(chosen, sides, node.label.rpartition("/")[2] + "_grad"))
    masks = dict(zip(masked, back[len(pairs) :]))
    return {at: Share(gradient, masks.get(at)) for at, gradient in zip(pairs, back)}


# Its inputs are a scalar bool, and the arguments that both `branches` take: the one for true first.
COND = holding_a_tuple("If", _run, _gradient, stateful=True, whole_shares=True)
