"""Reverse-mode automatic differentiation: the chain rule, applied from the result backwards.

The gradient of the result by a node is called that node's adjoint. Start with dy/dy = 1, and visit
the nodes newest first, so that everything that uses a node has already made its contribution. Add
those up to get the adjoint, and let the node's rule make a contribution to each of its inputs.

Contributions are ordinary nodes. So a gradient has no value until it is run, like any other tensor,
and it can be drawn or differentiated again.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from . import shapes
from .errors import DTypeError
from .graph import ancestors
from .primitive import Gradients
from .rules import BROADCAST, ENSURE_SHAPE, SUM_TO
from .tensor import Tensor


class Contribution(NamedTuple):
    gradient: Tensor
    user: Tensor | None  # The node that it came back through. A result's own seed has none.


def gradients(y: Tensor, xs: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradient of the sum of `y` by each of `xs`, or None where y does not depend on one."""
    backward = Backward([y], xs)
    backward.run([y.filled(1)])
    return [backward.adjoints.get(x) for x in xs]


class Backward:
    """One backward pass, from `ys` to `xs`. The `stops` pass nothing on."""

    def __init__(
        self, ys: Sequence[Tensor], xs: Collection[Tensor], stops: Collection[Tensor] = ()
    ):
        self.ys, self.stops = ys, stops
        self.nodes = ancestors(ys, stop_at=stops, values_only=True)
        self.contributions: dict[Tensor, list[Contribution]] = defaultdict(list)
        self.adjoints: dict[Tensor, Tensor] = {}
        # Only the floats that change when `xs` do need an adjoint.
        self.affected = {x for x in xs if x.dtype.kind == "f"}
        for node in self.nodes:
            if node.dtype.kind == "f" and node not in stops and self.affected & {*node.inputs}:
                self.affected.add(node)

    def run(self, seeds: Sequence[Tensor]) -> None:
        """Each of `ys` starts with its seed for a gradient, which is usually 1."""
        for y, seed in zip(self.ys, seeds):
            if y in self.affected:
                self.contributions[y].append(Contribution(seed, None))
        for node in reversed(self.nodes):
            if node in self.contributions and node not in self.adjoints:
                with node.graph.building.setting(role="gradient", owner=node):
                    for y in filter(self.contributions.__contains__, node.outputs):
                        self.adjoints[y] = self.add_up(y, self.contributions[y])
                    arriving = [
                        None if y in self.stops else self.adjoints.get(y) for y in node.outputs
                    ]
                    for x, gradient in self.pass_back(node, arriving):
                        self.contributions[x].append(Contribution(gradient, node))

    def add_up(self, node: Tensor, contributions: Sequence[Contribution]) -> Tensor:
        return reduce(add, [each.gradient for each in contributions])

    def pass_back(self, node: Tensor, arriving: Gradients) -> list[tuple[Tensor, Tensor]]:
        """Each affected input with its contribution, given the adjoint of each output."""
        wanted = [at for at, x in enumerate(node.inputs) if x in self.affected]
        if not wanted or all(g is None for g in arriving):
            return []
        found = zip([node.inputs[at] for at in wanted], self.vjp(node, arriving, wanted))
        return [(x, self.unbroadcast(node, x, g)) for x, g in found if g is not None]

    def vjp(self, node: Tensor, arriving: Gradients, wanted: Sequence[int]) -> Gradients:
        return apply_rules(node, arriving, wanted, node.inputs)

    def unbroadcast(self, node: Tensor, x: Tensor, gradient: Tensor) -> Tensor:
        """An input that was broadcast gets the sum of the gradients of its copies."""
        if may_be_broadcast(x, node):
            return gradient.apply(SUM_TO, shape=x.sizes)
        return gradient if gradient.dims == x.dims else gradient.apply(ENSURE_SHAPE, shape=x.sizes)


def apply_rules(
    node: Tensor, arriving: Gradients, wanted: Sequence[int], inputs: Sequence[Tensor]
) -> Gradients:
    primitive, rules = node.primitive, node.primitive.gradient
    if primitive.vjp is not None:
        return primitive.vjp(node.outputs[0], arriving, wanted)
    if rules is not None and (callable(rules) or len(rules) <= max(wanted)):
        raise DTypeError(
            f"The gradient of {primitive} is a list with a rule for each input, or None for one "
            f"that has no gradient. Write [rule], even if there is only one.{node.built_at}"
        )
    chosen = [rules and rules[at] for at in wanted]
    return [rule(arriving[0], node, *inputs, **node.attrs) if rule else None for rule in chosen]


def may_be_broadcast(x: Tensor, node: Tensor) -> bool:
    """Two shapes of (None,) are not known to be equal: either may turn out to be (1,)."""
    alone = node.primitive is not BROADCAST and all(y is x or y.dims == () for y in node.inputs)
    if alone or node.primitive.kind not in ("elementwise", None):
        return False
    return shapes.size(x.dims) is None or x.dims != node.dims
