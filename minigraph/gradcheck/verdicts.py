"""From probes to a verdict for each input, with a note that says why.

Where the probes do not plainly agree, `blame` goes through the graph op by op, to tell a wrong rule
from a kink or from rounding.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Array, Tensor
from ..core.graph import ancestors
from ..ops.gradients import gradients
from ..session.interpreted import first_non_finite, is_finite
from .blame import FaultFinder, Suspect, changed_choice, described
from .comparison import shape_problem, with_autodiff, with_slopes
from .differences import TOLERANCE
from .probes import EACH_ELEMENT_UP_TO, Probe, Prober, random_weights, with_either_sign
from .replica import Replica
from .report import InputReport, Verdict

# The probes of one input for each set of weights on the result, and its first suspect of each kind.
_Trials = dict[Prober, list[Probe]]
_Found = dict[str, Suspect]


class Check:
    def __init__(self, replica: Replica, y: Tensor, inputs: list[Tensor]) -> None:
        self.replica, self.y, self.inputs = replica, y, inputs
        self.xs = [replica[x] for x in inputs]
        values = replica.values(self.xs, replica.feed)
        self.starts = [values[x] for x in self.xs]
        self.feed = replica.feed | {x: values[x] for x in self.xs if not x.inputs}
        floats = {x.dtype for x in replica.copies if x.dtype.kind == "f"}
        self.epsilon = max(float(np.finfo(dtype).eps) for dtype in floats)
        self.notes: list[str] = []

    def _gradients(self, replica: Replica, y: Tensor, weights: Any) -> list[Tensor]:
        xs = [replica[x] for x in self.inputs]
        return gradients(y, xs, [weights], unconnected_gradients="zero")

    def _function(self, replica: Replica, order: int) -> Tensor:
        """`y`, or its gradients in one vector: their gradient is the second derivative."""
        y = replica[self.y]
        if order == 1:
            return y
        weights = random_weights(np.random.default_rng(0), replica.value(y, replica.feed).shape)
        parts = self._gradients(replica, y, weights)
        flat = [part.apply(p.RESHAPE, shape=(-1,)).apply(p.CAST, dtype=y.dtype) for part in parts]
        return replica.graph.apply(p.CONCAT, *flat, axis=0)

    def non_finite(self, replica: Replica, order: int) -> Iterator[InputReport]:
        tensors = self._gradients(replica, y := self._function(replica, order), None)
        values = replica.values([y, *tensors], replica.feed)
        for x, gradient in zip(self.inputs, tensors):
            bad = next((t for t in (y, gradient) if not is_finite(values[t])), None)
            if bad is not None and (found := values[gradient]).size:
                origin = first_non_finite(bad, values)
                place = "the value" if origin.role == "forward" else "in the gradient"
                self.notes.append(f"The first NaN or infinity is {place} of {described(origin)}")
                at = _index(int(np.isfinite(found).argmin()), found.shape)
                yield InputReport(x.label, order, "not finite", at, float(found[at]), math.nan)

    def compare(self, order: int, grad_ys: Any, formulas: list[Any]) -> Iterator[InputReport]:
        replica, feed, y = self.replica, self.feed, self._function(self.replica, order)
        build, ones = partial(self._gradients, replica, y), np.ones(replica.value(y, feed).shape)
        asked = ones if grad_ys is None else ones * grad_ys
        # A plain sum would pass a rule that ignores or shuffles the gradient it is given.
        weights = random_weights(np.random.default_rng(1), ones.shape)
        weighted = with_either_sign(replica, feed, weights, build)
        trials = {
            x: _trials(Prober(replica, y, asked, x, gradient, feed, self.epsilon), cases)
            for x, gradient, cases in zip(self.xs, build(asked), weighted)
        }
        outcomes = {x: {z.outcome for each in trials[x].values() for z in each} for x in self.xs}
        doubted = [x for x in self.xs if outcomes[x] - {"agrees"}]
        thorough = any("differs" in outcomes[x] for x in doubted)
        found = FaultFinder(replica, self.epsilon, thorough).suspects(y, doubted, feed)
        reached = set(ancestors([y]))
        for x, formula in zip(self.xs, formulas):
            if order == 1 and x not in reached:
                self.notes.append(f"{y.label!r} does not depend on {x.label!r}.")
            after = [s for s in found if x in doubted and x in ancestors(s.site.needs)]
            yield self._row(order, trials[x], {s.kind: s for s in after[::-1]}, formula)

    def _row(self, order: int, trials: _Trials, found: _Found, formula: Any) -> InputReport:
        first, last = next(iter(trials)), next(reversed(trials))
        name, shape = first.x.label, first.start.shape
        if formula is not None and formula.shape != shape:
            self.notes.append("".join(shape_problem(name, formula.shape, shape)))
            return InputReport(name, order, "wrong shape")
        if not trials[first]:
            return InputReport(name, order, "ok", None, 0, 0)
        worsts = {prober: max(probes, key=Probe.badness) for prober, probes in trials.items()}
        # The numbers are for the caller's own weights, unless only the others show a fault.
        prober = max(trials, key=lambda x: (worsts[x].outcome == "differs", worsts[x].disagrees))
        worst, comparison = worsts[prober], with_slopes(prober, trials[prober])
        kink = any(each.slope.kink for each in worsts.values())
        verdict, notes = _explained(first, worst, kink, found)
        if formula is not None and verdict != "wrong gradient":
            comparison, wrong = with_autodiff(first, formula)
            if wrong is not None:
                prober, worst, verdict = first, wrong, "wrong formula"
                notes.append(f"Autodiff is right for {name!r}, but the formula differs.")
            elif _cancels(first, last):
                verdict = "untested"
                notes.append(
                    f"The result depends on {name!r}, but the gradient of its sum is 0, as many a "
                    "wrong formula's is. Pass random grad_ys, and use them as your formula's dout."
                )
        if prober is not first:
            notes.insert(0, f"The numbers for {name!r} have random weights on the result.")
        if verdict in ("wrong gradient", "wrong formula") and "blocking" not in found:
            unweighted = self._gradients(self.replica, first.y, None)[self.xs.index(first.x)]
            plain = self.replica.value(unweighted, prober.feed) * (prober.weights != 1).any()
            if mistake := comparison.mistake(plain):
                notes.append(f"The gradient for {name!r} {mistake}.")
        self.notes += notes
        at = None if worst.element is None else _index(worst.element, shape)
        given = None if formula is None or at is None or prober is not first else float(formula[at])
        numbers = worst.claimed, worst.slope.value, given
        return InputReport(name, order, verdict, at, *numbers, *comparison.totals())


def _explained(prober: Prober, worst: Probe, kink: bool, found: _Found) -> tuple[Verdict, Any]:
    """The verdict on autodiff, and the notes that go with it."""
    name, differs, kinked = prober.x.label, worst.outcome == "differs", found.get("kinked")
    if wrong := found.get("wrong"):
        written = [f"Its rule is written at {wrong.rule}"] if wrong.rule else []
        return "wrong gradient", [f"The gradient rule is wrong in {described(wrong.op)}", *written]
    if differs and (blocking := found.get("blocking")):
        return "wrong gradient", [
            "Part of the slope is missing on purpose. To hold that part fixed, feed the op that "
            f"stops the gradient: {described(blocking.op)}"
        ]
    if worst.outcome == "unstable":
        return "wrong gradient", [
            f"Rounding swamps the gradient for {name!r}, though not its slope. A rule loses its "
            "digits here, as by dividing by a difference that is next to 0."
        ]
    if kink or (differs and kinked):
        left, right = worst.slope.left, worst.slope.right
        sides = f": its slope is {left + 0:.3g} on the left and {right + 0:.3g} on the right"
        sides = sides if worst.slope.kink and math.isfinite(left + right) else ""
        where = [f"There is a kink in {described(kinked.op)}"] if kinked else []
        return "kink", [f"The result is not smooth at this {name!r}{sides}.", *where]
    if differs and (edge := changed_choice(prober, worst)) is not None and edge.role == "forward":
        return "wrong gradient", [
            f"No rule is wrong, but this {name!r} is on the edge of a condition. Autodiff follows "
            "the branch that is taken here, and right beside it the other one is. The condition "
            f"is {described(edge)}"
        ]
    if differs and (choice := changed_choice(prober, worst, 2 * worst.slope.step)) is not None:
        return "kink", [f"Right beside this {name!r} there is a kink in {described(choice)}"]
    if differs:
        return "wrong gradient", [
            f"Each op's rule is right, but not the gradient for {name!r}. Does a custom_gradient "
            "read a tensor that is no argument?"
        ]
    blurs = f"Rounding blurs the slopes for {name!r}"
    if worst.disagrees and (op := found.get("unconfirmed")):
        return "untested", [f"{blurs}, even in one op. Try smaller values in {described(op.op)}"]
    if worst.disagrees:
        return "rounding", [f"{blurs}, so each op was checked alone."]
    return "ok", []


def _trials(first: Prober, weighted: list[tuple[Array, Tensor]]) -> _Trials:
    """The probes for the caller's weights on the result, and then for each other set."""
    trials = {first: [*first.probes(EACH_ELEMENT_UP_TO)]}
    for weights, gradient in weighted:
        other = replace(first, weights=weights, gradient=gradient)
        # A weight on a lone number should only scale what has just been tested.
        lone = weights.size == 1 and first.weights.all()
        scaled = lone and np.allclose(other.claims, weights / first.weights * first.claims, 1e-9, 0)
        if not scaled:
            trials[other] = [*other.probes(EACH_ELEMENT_UP_TO // 10)]
    return trials


def _cancels(asked: Prober, weighted: Prober) -> bool:
    """Whether the gradient vanishes only by its weights, as that of the sum of a softmax does."""
    left, usual = abs(asked.claims), abs(weighted.claims).max()
    return bool(100 * left.max() < usual and all(left <= TOLERANCE * usual + 8 * asked.slack[0]))


def _index(at: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(at, shape)))
