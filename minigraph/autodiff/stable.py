"""Runs and backward passes that use the stable forms of formulas such as log(1 + exp(x)).

The graph keeps what was written, so each tensor in a formula has its own value and gradient. The
backward pass therefore goes both ways: through the formula as written, and through its stable form.
The two meet at the formula's inputs, where the form wins unless the run feeds what it bypassed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from .. import primitives as p
from ..core import Tensor
from ..core.context import TOP_LEVEL
from ..core.gradients import Contribution
from ..core.interpreter import Run
from ..core.primitive import Gradients
from .forms import Form, stable_form
from .masks import MaskedBackward, mask_of, with_mask
from .patterns import squares_in


class StableRun(Run):
    def compute(self, node: Tensor, values: Mapping[Tensor, Any]) -> Sequence[Any]:
        form = stable_form(node, self.fed)
        if form is None:
            return super().compute(node, values)
        for step in form.steps:
            (values[step],) = super().compute(step, values)  # type: ignore[index]
        return [values[step]]


class StableBackward(MaskedBackward):
    may_be_fed = True

    def __init__(
        self, ys: Sequence[Tensor], xs: Collection[Tensor], stops: Collection[Tensor] = ()
    ):
        super().__init__(ys, xs, stops)
        self._through_forms: dict[Tensor, list[Contribution]] = defaultdict(list)
        """What has reached each tensor by way of stable forms."""
        self._replaced: set[Tensor | None] = set()
        """The users whose contributions as written those replace."""
        self._bypassed: dict[Tensor, set[Tensor]] = defaultdict(set)
        self._at_tips: dict[Tensor, list[tuple[Tensor, Any]]] = defaultdict(list)
        """For a square under a root: its gradient from where each root is 0, and that mask."""

    def pass_back(self, node: Tensor, arriving: Gradients) -> list[tuple[Tensor, Tensor]]:
        """See `AT_TIP`: a distance of 0 has a gradient of 0, which must not pass for a constant."""
        found, g = super().pass_back(node, arriving), arriving[0]
        if g is None or not (node.primitive in (p.ROOT_OF_SQUARES, p.ABS) or node in self._at_tips):
            return found
        with node.graph.building.setting(role="mask"):
            if found and node.primitive is p.ROOT_OF_SQUARES:
                squares, tip = set(squares_in(node.inputs[0]) or ()), node.apply(p.EQUAL, 0)
                tip = tip if (used := mask_of(g)) is None else tip & used
                inner = MaskedBackward(node.inputs, squares, stops=squares)
                inner.run([with_mask(tip.apply(p.WHERE, g, 0), tip)])
                for square in squares & inner.adjoints.keys():
                    a = inner.adjoints[square]
                    self._at_tips[square].append((a, mask_of(a)))
            tips = self._at_tips.get(node, [])
            if node.primitive is p.ABS and node.role == "forward":
                # A distance in one dimension. Unless its adjoint is 0 too, that is a true kink.
                tips = [(g, node.apply(p.EQUAL, 0) & g.apply(p.EQUAL, 0))]
            for a, where in tips:
                found = [
                    (d, with_mask(x.apply(p.AT_TIP, d, a, where), mask_of(x))) for d, x in found
                ]
        return found

    def add_up(self, node: Tensor, contributions: Sequence[Contribution]) -> Tensor:
        total = super().add_up(node, contributions)
        if bypassed := self._bypassed.pop(node, None):
            kept = [x for x in contributions if x.user not in self._replaced]
            kept += self._through_forms[node]
            stable = super().add_up(node, kept) if kept else None
            if node in bypassed:
                self._send(node, stable, bypassed)
                return total
            stable = node.filled(0) if stable is None else stable
            # Nothing in a body can be fed.
            feedable = self.may_be_fed and all(x.body is None for x in bypassed)
            total = _unless_fed(stable, total, bypassed) if feedable else stable
        if stable_form(node, self.stops):
            self._send(node, total, ())
        return total

    def _send(self, node: Tensor, adjoint: Tensor | None, bypassed: Iterable[Tensor]) -> None:
        """Pass `adjoint` back from `node`, in place of what it passes back as written."""
        if node in self.stops:
            return
        form, sent = stable_form(node, self.stops), []
        if adjoint is not None:
            sent = self._back_through(form, adjoint) if form else self.pass_back(node, [adjoint])
        for x in (*node.inputs, *(x for x, _ in sent)):
            self._bypassed[x] |= {node, *bypassed, *(form.bypassed if form else ())}
        self._replaced.add(node)
        for x, gradient in sent:
            self._through_forms[x].append(Contribution(gradient, node))

    def _back_through(self, form: Form, adjoint: Tensor) -> list[tuple[Tensor, Tensor]]:
        leaves = {x for step in form.steps for x in step.inputs} - set(form.steps)
        inner = type(self)(form.steps[-1:], leaves & self.affected, stops=leaves)
        inner._at_tips = self._at_tips
        inner.run([adjoint])
        return [(x, gradient) for x, gradient in inner.adjoints.items() if x in leaves]


def _unless_fed(stable: Tensor, written: Tensor, bypassed: set[Tensor]) -> Tensor:
    with stable.graph.building.setting(block=TOP_LEVEL):
        fed = stable.graph.apply(p.IS_FED, *sorted(bypassed, key=attrgetter("id")))
    a, b = mask_of(written), mask_of(stable)
    mask = None if a is None or b is None else fed.apply(p.WHERE, a, b)
    return with_mask(fed.apply(p.WHERE, written, stable), mask)
