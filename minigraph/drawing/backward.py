"""Which tensor is the gradient of what.

Asking `gradients` about every node gives just that. A backward pass that is already in the graph,
under an optimizer, does not say so. But the same rules build the same nodes, so it is recognised by
building it again and matching the two.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import primitives as p
from ..core.graph import Tensor, ancestors
from ..ops.gradients import gradients
from ..support.attributes import map_attrs


class Backward(NamedTuple):
    passes: dict[Tensor, dict[Tensor, Tensor]]
    """`passes[y][x]` is the gradient of y with respect to x."""
    known: dict[Tensor, tuple[Tensor, Tensor]]
    """The y and x of each such gradient that was in the graph already."""


def backward(nodes: Sequence[Tensor], ys: Sequence[Tensor], xs: Sequence[Tensor]) -> Backward:
    """The passes from `ys` back to `xs`, and those among `nodes`."""
    old_ys = _results_differentiated(nodes)
    # A gradient that is differentiated again is a forward pass now, and is drawn as one.
    forward = set(ancestors([*ys, *old_ys]))
    prints = _Fingerprints()
    old: dict[Any, list[Tensor]] = {}
    for node in nodes:
        if node.gradient_of is not None and node not in forward:
            old.setdefault(prints.add(node), []).append(node)

    result = Backward({}, {})
    for y in dict.fromkeys([*ys, *old_ys]):
        before, asked = ancestors([y], sizes=False), set(xs) if y in ys else set()
        for node in before:
            if not asked.isdisjoint(node.inputs):
                asked.add(node)
        first_new = len(y.graph.nodes)
        totals = {x: g for x, g in zip(before, gradients(y, before)) if g is not None}
        for node in y.graph.nodes[first_new:] if old else ():
            prints.add(node)
        # An addition hands one gradient to both its inputs. Optimizers mean the variable's.
        for x in sorted(totals, key=lambda x: (x.primitive is p.VARIABLE, -x.id)):
            same = old.get(prints.of(totals[x]), [])
            result.known.update(dict.fromkeys(same, (y, x)))
            if same and x.primitive not in (p.CONSTANT, p.PLACEHOLDER):
                asked.add(x)
        asked |= {x for of, x in result.known.values() if of is y}
        result.passes[y] = {x: g for x, g in totals.items() if x in asked}
    return result


def _results_differentiated(nodes: Sequence[Tensor]) -> list[Tensor]:
    """Each call of `gradients` has a name scope of its own, and starts from its result."""
    recorded = {x.inputs[0] for x in nodes if x.primitive is p.CUSTOM_GRADIENT}
    newest: dict[str, Tensor] = {}
    for node in nodes:
        owner, scope = node.gradient_of, node.label.rpartition("/")[0]
        if owner is not None and owner not in recorded:
            newest[scope] = max(owner, newest.get(scope, owner), key=lambda x: x.id)
    return list(newest.values())


class _Fingerprints:
    """Equal for two nodes of a backward pass that do the same to the same inputs."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {}
        self._of: dict[Tensor, int] = {}

    def of(self, node: Tensor) -> int:
        return self._of.get(node, -1 - node.id)

    def add(self, node: Tensor) -> int:
        attrs = repr(map_attrs(node.attrs, self.of, self.of))
        key = (node.primitive, node.gradient_of, attrs, *map(self.of, node.inputs))
        self._of[node] = self._numbers.setdefault(key, len(self._numbers))
        return self._of[node]
