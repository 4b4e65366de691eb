"""From probes to a verdict for each input, with a note that says why.

Where the probes do not plainly agree, `blame` goes through the graph op by op, to tell a wrong rule
from a kink or from rounding.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Array, Tensor
from ..core.dtypes import float64, to_array
from ..core.graph import ancestors
from ..ops.gradients import gradients
from ..session.interpreted import is_finite
from .blame import FaultFinder, Suspect, Suspects, described, non_finite_origin
from .choices import changed_within_step, on_its_edge
from .differences import EPSILON, TOLERANCE
from .probes import Probe, Prober, random_weights, with_either_sign
from .replica import Replica
from .report import InputReport, Verdict
from .rounding import rounding_error

EACH_ELEMENT_UP_TO = 100


def _differentiated(replica: Replica, y: Tensor, xs: Sequence[Tensor], times: int) -> Tensor:
    """`y`, or its gradients in one vector: their gradient is the second derivative."""
    y = replica[y]
    if not times:
        return y
    weights = random_weights(np.random.default_rng(0), np.shape(replica.value(y, replica.feed)))
    parts = gradients(y, [replica[x] for x in xs], [weights], unconnected_gradients="zero")
    flat = [part.apply(p.RESHAPE, shape=(-1,)).apply(p.CAST, dtype=y.dtype) for part in parts]
    return replica.graph.apply(p.CONCAT, *flat, axis=0)


class Check:
    def __init__(self, replica: Replica, inputs: list[Tensor]) -> None:
        self.replica, self.inputs = replica, inputs
        self.xs = [replica[x] for x in inputs]
        values = replica.values(self.xs, replica.feed)
        self.starts = [values[x] for x in self.xs]
        self.feed = replica.feed | {x: values[x] for x in self.xs if not x.inputs}
        floats = {x.dtype for x in replica.copies if x.dtype.kind == "f"}
        self.epsilon = max(float(np.finfo(dtype).eps) for dtype in floats)
        self.notes: list[str] = []

    def non_finite(self, replica: Replica, of: Tensor, order: int) -> Iterator[InputReport]:
        y, xs = _differentiated(replica, of, self.inputs, order - 1), self.inputs
        tensors = gradients(y, [replica[x] for x in xs], unconnected_gradients="zero")
        values = replica.values([y, *tensors], replica.feed)
        for x, gradient in zip(xs, tensors):
            bad = next((t for t in (y, gradient) if not is_finite(values[t])), None)
            if bad is not None and values[gradient].size:
                self.notes.append(non_finite_origin(replica, bad))
                flat = values[gradient].ravel()
                at = int(np.isfinite(flat).argmin())
                index = _index(at, values[gradient])
                yield InputReport(x.label, order, "not finite", index, float(flat[at]), math.nan)

    def compare(self, of: Tensor, order: int, formulas: list[Any]) -> Iterator[InputReport]:
        y = _differentiated(self.replica, of, self.inputs, order - 1)
        shape = np.shape(self.replica.value(y, self.feed))
        # A plain sum would pass a rule that ignores or shuffles the gradient it is given.
        weights = random_weights(np.random.default_rng(1), shape)
        build, ones = partial(self._gradients, y), np.ones(shape)
        plain = [
            Prober(self.replica, y, ones, x, gradient, self.feed, self.epsilon)
            for x, gradient in zip(self.xs, build(ones))
        ]
        weighted = with_either_sign(self.replica, self.feed, weights, build)
        probes = [_probes(first, cases) for first, cases in zip(plain, weighted)]
        outcomes = {x: {each.outcome for each in a + b} for x, (a, b) in zip(self.xs, probes)}
        doubted = [x for x in self.xs if outcomes[x] - {"agrees"}]
        thorough = any("differs" in outcomes[x] for x in doubted)
        found = FaultFinder(self.replica, self.epsilon, thorough).suspects(y, doubted, self.feed)
        reached = set(ancestors([y]))
        for first, (firsts, seconds), formula in zip(plain, probes, formulas):
            x = first.x
            if order == 1 and x not in reached:
                self.notes.append(f"{of.label!r} does not depend on {x.label!r}.")
            if not firsts:
                yield InputReport(x.label, order, "ok", None, 0, 0)
                continue
            worst, other = (max(each, key=lambda c: c.badness) for each in (firsts, seconds))
            if other.outcome == "differs" and worst.outcome != "differs":
                worst, formula = other, None
                self.notes.append(f"The numbers for {x.label!r} have random weights on the result.")
            verdict = self._explain(first, worst, other, found) if x in doubted else "ok"
            compared = formula is not None and verdict != "wrong gradient"
            if compared and (mistake := self._formula_mistake(first, formula)):
                worst, verdict = mistake, "wrong formula"
                self.notes.append(f"Autodiff is right for {x.label!r}, but the formula differs.")
            at = worst.element
            given = None if formula is None or at is None else float(np.ravel(formula)[at])
            index = None if at is None else _index(at, first.start)
            yield InputReport(
                x.label, order, verdict, index, worst.claimed, worst.slope.value, given
            )

    def _gradients(self, y: Tensor, weights: Array) -> list[Tensor]:
        return gradients(y, self.xs, [weights], unconnected_gradients="zero")

    def _explain(self, prober: Prober, worst: Probe, other: Probe, found: Suspects) -> Verdict:
        x = prober.x
        name, differs = x.label, worst.outcome == "differs"
        kinked = _first_after(x, found.kinked)
        if (wrong := _first_after(x, found.wrong)) is not None:
            self.notes.append(f"The gradient rule is wrong in {described(wrong.op)}")
            if wrong.rule is not None:
                self.notes.append(f"Its rule is written at {wrong.rule}")
        elif differs and (blocking := _first_after(x, found.blocking)) is not None:
            self.notes.append(
                "Part of the slope is missing on purpose. To hold that part fixed, feed the op "
                f"that stops the gradient: {described(blocking.op)}"
            )
        elif worst.slope.kink or other.slope.kink or (differs and kinked is not None):
            left, right = worst.slope.left, worst.slope.right
            sides = f": its slope is {left + 0:.3g} on the left and {right + 0:.3g} on the right"
            apart = worst.slope.kink and math.isfinite(left + right)
            self.notes.append(f"The result is not smooth at this {name!r}{sides if apart else ''}.")
            if kinked is not None:
                self.notes.append(f"There is a kink in {described(kinked.op)}")
            return "kink"
        elif differs and (edge := on_its_edge(prober, worst)) is not None:
            self.notes.append(
                f"No rule is wrong, but this {name!r} is on the edge of a condition. Autodiff "
                "follows the branch that is taken here, and right beside it the other one is. "
                f"The condition is {described(edge)}"
            )
        elif differs and (choice := changed_within_step(prober, worst)) is not None:
            self.notes.append(f"Right beside this {name!r} there is a kink in {described(choice)}")
            return "kink"
        elif differs:
            self.notes.append(
                f"Each op's rule is right, but not the gradient for {name!r}. Does a "
                "custom_gradient read a tensor that is no argument?"
            )
        else:
            if not math.isclose(worst.claimed, worst.slope.value, rel_tol=1e-4, abs_tol=1e-9):
                self.notes.append(
                    f"Rounding blurs the slopes for {name!r}, so each op was checked on its own."
                )
            return "ok"
        return "wrong gradient"

    def _formula_mistake(self, prober: Prober, formula: Any) -> Probe | None:
        """The formula may have been worked out in the graph's dtype, and have its rounding."""
        dtype = np.result_type(np.asarray(formula).dtype, np.float32)
        epsilon = max(self.epsilon, float(np.finfo(dtype).eps), EPSILON)
        given = to_array(formula, float64).ravel()
        miss = np.nan_to_num(abs(given - prober.claims), nan=np.inf)
        allowed = max(TOLERANCE, epsilon**0.6) * abs(prober.claims)
        if (miss > allowed).any():
            allowed += (
                32 * rounding_error(self.replica, prober.gradient, prober.feed, epsilon).ravel()
            )
        off = np.flatnonzero(miss > allowed)
        for at in off[np.argsort(-miss[off])][:EACH_ELEMENT_UP_TO].tolist():
            if not is_finite(given[at]) or prober.element(at, float(given[at])).outcome != "kink":
                return prober.element(at)
        return None


def _probes(plain: Prober, weighted: list[tuple[Array, Tensor]]) -> tuple[list[Probe], list[Probe]]:
    """Those of the plain sum, and those of each weighted sum with its gradient."""
    firsts, seconds = [*plain.probes(EACH_ELEMENT_UP_TO)], list[Probe]()
    for weights, gradient in weighted:
        other = replace(plain, weights=weights, gradient=gradient)
        # A weight on a lone number should only scale what has just been tested.
        if weights.size != 1 or not np.allclose(other.claims, weights * plain.claims, 1e-9, 0):
            seconds += other.probes(EACH_ELEMENT_UP_TO // 10)
    return firsts, seconds or firsts


def _first_after(x: Tensor, found: list[Suspect]) -> Suspect | None:
    return next((s for s in found if s.site is not x and x in ancestors([s.site])), None)


def _index(at: int, array: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(at, array.shape)))
