"""Gradients through stable forms.

The backward pass goes through a formula as it was written, so each tensor in it has its gradient.
Beside that, a detour takes the same gradient through the formula's `steps`. The two meet at the
formula's inputs, where the detour wins unless the run feeds a tensor that it bypassed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from ... import primitives as p
from ...core.graph import Tensor
from ...core.shares import Share, add_up, pass_back


@dataclass
class _Arrivals:
    """What has reached one tensor by detours."""

    shares: list[Share] = field(default_factory=list)
    instead_of: set[Tensor] = field(default_factory=set)
    """The senders whose ordinary shares those replace."""
    bypassed: set[Tensor] = field(default_factory=set)


class Detours:
    """Those of one backward pass."""

    def __init__(self, affected: set[Tensor], stops: Collection[Tensor]) -> None:
        self._affected, self._stops = affected, stops
        self._arrivals: dict[Tensor, _Arrivals] = defaultdict(_Arrivals)

    def joined(self, node: Tensor, total: Share, shares: list[Share]) -> Share:
        """The gradient of `node`, given the ordinary `shares` and their `total`."""
        arrived = self._arrivals.pop(node, None)
        if arrived is not None:
            kept = [x for x in shares if x.sender not in arrived.instead_of] + arrived.shares
            stable = add_up(kept) if kept else None
            if node in arrived.bypassed:
                self._send(node, stable, arrived.bypassed)
                return total
            fed = node.graph.apply(p.IS_FED, *sorted(arrived.bypassed, key=attrgetter("id")))
            other = 0 if stable is None else stable.gradient
            total = total._replace(gradient=fed.apply(p.WHERE, total.gradient, other))
        if self._has_form(node):
            self._send(node, total, ())
        return total

    def _has_form(self, node: Tensor) -> bool:
        return node not in self._stops and node.route(self._stops)[-1] is not node

    def _send(self, node: Tensor, total: Share | None, bypassed: Iterable[Tensor]) -> None:
        """Hand `total` to the inputs of `node`, in place of what it hands them as written."""
        if node in self._stops:
            return
        stable = self._has_form(node)
        bypassed = {node, *bypassed, *(node.bypassed if stable else ())}
        shares = []
        if total is not None:
            shares = [*(self._back if stable else pass_back)(node, total, self._affected)]
        for x in (*node.inputs, *(x for x, _ in shares)):
            self._arrivals[x].bypassed |= bypassed
        for x in node.inputs:
            self._arrivals[x].instead_of.add(node)
        for x, share in shares:
            self._arrivals[x].shares.append(share)

    @staticmethod
    def _back(node: Tensor, total: Share, affected: set[Tensor]) -> Iterator[tuple[Tensor, Share]]:
        """The chain rule along the steps of `node`, as far as the tensors that they start from."""
        steps = node.steps
        changing = {x for step in steps for x in step.inputs if x.id < node.id and x in affected}
        for step in steps:
            if step.dtype.kind == "f" and not changing.isdisjoint(step.inputs):
                changing.add(step)
        shares: dict[Tensor, list[Share]] = defaultdict(list, {steps[-1]: [total]})
        for step in reversed(steps):
            if step in shares:
                for x, share in pass_back(step, add_up(shares.pop(step)), changing):
                    shares[x].append(share)
        return ((x, share) for x in shares for share in shares[x])
