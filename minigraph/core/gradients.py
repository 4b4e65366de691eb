"""Reverse-mode automatic differentiation: the chain rule, applied from the result backwards.

Start with dy/dy = 1. Visit the nodes newest first, so that everything that uses a node has already
handed it a share of the gradient. Add those shares up, and let the node's rule pass a share on to
each of its inputs.

The shares are ordinary graph nodes. So a gradient has no value until it is run, like any other
tensor, and it can be drawn or differentiated again.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .graph import Graph, Tensor, ancestors
from .shares import Share, add_up, pass_back


class Backward(NamedTuple):
    """One backward pass."""

    ys: Sequence[Tensor]
    shares: dict[Tensor, list[Share]]
    """What each node was handed by the nodes that use it."""
    totals: dict[Tensor, Tensor]
    """The sum of those shares, which is the node's gradient."""


def backward(
    ys: Sequence[Tensor],
    xs: Collection[Tensor],
    seeds: Sequence[Tensor | Share],
    stops: Collection[Tensor] = (),
) -> Backward:
    """Build the gradients of `ys` by `xs` and by all in between.

    Each y starts with its seed for a gradient, which is usually 1. The `stops` pass nothing on.
    """
    nodes = ancestors(ys, stop_at=stops, sizes=False)
    affected = _affected_by(xs, nodes, stops)
    shares: dict[Tensor, list[Share]] = defaultdict(list)
    totals: dict[Tensor, Tensor] = {}
    detours = Graph.detours(affected, stops)  # Through stable forms. Most graphs have none.

    for y, seed in zip(ys, seeds):
        if y in affected:
            shares[y].append(seed if isinstance(seed, Share) else Share(seed))
    for node in reversed(nodes):
        if node in shares:
            with node.graph.building.gradient(node):  # New nodes note whose gradient they are.
                # With no detours, the total is just `add_up(shares[node])`.
                total = detours.joined(node, add_up(shares[node]), shares[node])
                totals[node] = total.gradient
                for x, share in pass_back(node, total, () if node in stops else affected):
                    shares[x].append(share)

    return Backward(ys, dict(shares), totals)


def _affected_by(
    xs: Collection[Tensor], nodes: Sequence[Tensor], stops: Collection[Tensor]
) -> set[Tensor]:
    """The floats that change when `xs` do. No other node needs a gradient."""
    affected = {x for x in xs if x.dtype.kind == "f"}
    for node in nodes:
        if node.dtype.kind == "f" and node not in stops and not affected.isdisjoint(node.inputs):
            affected.add(node)
    return affected


def gradients(y: Tensor, xs: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradient of the sum of `y` by each of `xs`, or None where y does not depend on one.

    `mg.gradients` is this with TF1's further arguments.
    """
    totals = backward([y], xs, [y.filled(1)]).totals
    return [totals.get(x) for x in xs]
