"""Finding the op behind a gradient that disagrees, by checking each op's rule on its own.

Feeding an op's inputs cuts it out of the graph, at the very values it had there. That also settles
cases that the whole graph cannot, such as a small slope lost in the rounding of a huge loss.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from .. import primitives as p
from ..autodiff.marks import forward_owner
from ..control.bodies import bodies_of, inlined
from ..control.custom import CUSTOM_GRADIENT
from ..core import Array, Tensor
from ..core.dtypes import bool_
from ..core.errors import InvalidArgumentError, Location
from ..core.graph import ancestors
from ..core.interpreter import Values
from ..ops.gradients import gradients
from ..session.interpreted import BodyCall, replay
from ..support.arguments import line_of
from .probes import EACH_ELEMENT_UP_TO, Probe, Prober, random_weights, with_either_sign
from .replica import Replica, Rerun, depending_on

_EACH_OF_OUR_OWN_UP_TO, _ITERATIONS_SEARCHED = 16, 12
# A move so short that only a point on the very edge of a condition is carried over it.
_LEAST_RELATIVE_MOVE, _LEAST_MOVE = 2.0**-50, 2.0**-200


class Suspect(NamedTuple):
    """An op that could explain a disagreement."""

    kind: Literal["wrong", "blocking", "kinked", "unconfirmed"]
    op: Tensor
    site: Tensor
    """The op, or if that is inside a loop or a branch, the result of the outermost."""
    rule: Location | None = None


@dataclass
class FaultFinder:
    replica: Replica
    epsilon: float
    thorough: bool
    """Whether to look for kinks that no gradient reaches, too."""

    def suspects(self, y: Tensor, xs: Sequence[Tensor], feed: Values) -> list[Suspect]:
        """Among the ops from `xs` to `y`, the last in the graph first."""
        if not xs:
            return []
        found, nodes = list[Suspect](), ancestors([y], feed)
        between = depending_on(xs, nodes)
        ops = [x for x in reversed(nodes) if x not in feed and not between.isdisjoint(x.inputs)]
        ops = [x for x in ops if x.dtype.kind == "f"]
        weights = random_weights(np.random.default_rng(1), self.replica.value(y, feed).shape)
        arriving = [gradients(y, ops, [each]) for each in (weights, -weights)]
        pairs = {x: pair for x, *pair in zip(ops, *arriving) if pair[0] is not None}
        values = self.replica.values([*nodes, *(g for pair in pairs.values() for g in pair)], feed)
        pull = {x: sum(abs(np.nan_to_num(values[g])) for g in pair) for x, pair in pairs.items()}

        # Users' own rules are the likeliest to be wrong, so they go first.
        for node in sorted(pull, key=lambda x: x.primitive is not CUSTOM_GRADIENT):
            if node.primitive.gradient is None:
                # softmax stops the gradient of a shift that cancels, and next to none gets there.
                nearby = max(np.max(pull[x], initial=0) for x in pull if node in (x, *x.inputs))
                if np.max(pull[node], initial=0) > 1e-9 * nearby:
                    found.append(Suspect("blocking", node, node))
                continue
            # A rule need not be right in a branch that was not taken.
            probes = [*self._alone(node, between, feed, values, pull[node] != 0)]
            wrong = [x for probe, x in probes if probe.outcome == "differs"]
            kinked = any(probe.outcome == "kink" for probe, _ in probes)
            if self.thorough and not (wrong or kinked):
                unreached = self._alone(node, between, feed, values, pull[node] == 0)
                kinked = any(probe.outcome == "kink" for probe, _ in unreached)
            blurred = any(x.disagrees and x.miss < 4 * x.slope.error for x, _ in probes)
            doubted_body = (wrong or kinked or blurred) and bodies_of(node)
            if doubted_body and (inner := self._inside(node, values)):
                found += inner
            elif wrong:
                found.append(Suspect("wrong", node, node, _rule_line(node, wrong[-1])))
            elif kinked or (blurred and _is_the_users(node)):
                found.append(Suspect("kinked" if kinked else "unconfirmed", node, node))
            if set(xs) <= set(ancestors(each.site for each in found if each.kind == "wrong")):
                break
        return found

    def _alone(
        self, node: Tensor, between: set[Tensor], whole: Values, values: Values, elements: Any
    ) -> Iterator[tuple[Probe, Tensor]]:
        """How the gradient of these `elements` of `node` fares, with the input that it is by."""
        used = np.asarray(elements & np.isfinite(values[node]))
        if not used.any():
            return
        replica = self.replica
        original = replica.originals.get(node)
        inputs = node.inputs if original is None else tuple(replica[x] for x in original.inputs)
        feed: Values = {}
        if node.primitive is CUSTOM_GRADIENT:
            # The first inputs are the results of the user's function, which may read any feed.
            inputs, feed = inputs[len(node.outputs) :], whole
        xs = [x for x in dict.fromkeys(inputs) if x in between and x.dtype.kind == "f"]
        cut = [x for x in inputs + node.size_inputs + node.after if x.primitive is not p.CONSTANT]
        mask = node.graph.apply(p.PLACEHOLDER, shape=None, dtype=bool_)
        feed = feed | {x: values[x] for x in cut + xs} | {mask: used}
        y = mask.apply(p.WHERE, node, 0)

        def build(weights: Array) -> list[Tensor]:
            return gradients(y, xs, [weights], stop_gradients=inputs, unconnected_gradients="zero")

        each_up_to = EACH_ELEMENT_UP_TO if _is_the_users(node) else _EACH_OF_OUR_OWN_UP_TO
        weights = random_weights(np.random.default_rng(node.id), used.shape)
        for x, cases in zip(xs, with_either_sign(replica, feed, weights, build)):
            probers = [Prober(replica, y, w, x, rule, feed, self.epsilon) for w, rule in cases]
            # Where the slope is infinite there is nothing to measure.
            if np.isfinite([each.claims for each in probers]).any(axis=0).all():
                for prober in probers:
                    yield from ((probe, x) for probe in prober.probes(each_up_to))

    def _inside(self, output: Tensor, values: Values) -> list[Suspect]:
        """The suspects in the body that gave `output`, at the values of some of its iterations."""
        found, calls = list[Suspect](), list[BodyCall]()
        replay(output, values, calls.append)
        for body, inner, *_ in calls[:: len(calls) // _ITERATIONS_SEARCHED + 1]:
            # At the top level, a copy of the body can be fed and differentiated like any graph.
            new, feed = {}, {}
            for x in body.parameters:
                new[x] = body.graph.apply(p.PLACEHOLDER, shape=x.dims, dtype=x.dtype)
                new[x].variable, feed[new[x]] = x.variable, inner[x]
            for x, copy in (new := inlined(body, new)).items():
                copy.label = x.label
            xs = [x for x in feed if x.dtype.kind == "f"]
            for y in dict.fromkeys(body.results[: body.first_residual]):
                if y.dtype.kind == "f" and all(each.kind != "wrong" for each in found):
                    found += self.suspects(new[y], xs, feed)
        return [each._replace(site=output) for each in found]


def changed_choice(prober: Prober, probe: Probe, step: float | None = None) -> Tensor | None:
    """A choice that changes within `step` along the probe, or else with the least of moves.

    Checking ops alone cannot tell. A `where` is then given its condition as it stands, and a kink
    that is far from an op's own small input can still lie within a step of the whole graph's.
    """

    def choices(x: Array) -> list[tuple[Tensor, bytes]]:
        def note(node: Tensor, value: Any) -> Any:
            # The choices of relu, abs and their kin show in the backward pass, as masks and signs.
            if not node.primitive.outputs and (node.dtype == bool_ or node.primitive is p.SIGN):
                found.append((node, value.tobytes()))
            return value

        found, feed = list[tuple[Tensor, bytes]](), prober.feed | {prober.x: np.asarray(x)}
        with suppress(InvalidArgumentError):  # Moved out of what some op accepts.
            Rerun(prober.replica.stored, note).evaluate([prober.y, prober.gradient], feed)
        return found

    start, move, here = prober.start, probe.direction, choices(prober.start)
    least = np.sign(move) * (_LEAST_RELATIVE_MOVE * abs(start) + _LEAST_MOVE)
    move = least if step is None else move * step
    pairs = (pair for x in (start + move, start - move) for pair in zip(here, choices(x)))
    return next((before[0] for before, after in pairs if before != after), None)


def _is_the_users(node: Tensor) -> bool:
    """Whether no test of ours vouches for its rule."""
    ours = vars(node.primitive)["module"].startswith("minigraph.")
    return node.primitive is CUSTOM_GRADIENT or not ours


def _rule_line(node: Tensor, x: Tensor) -> Location | None:
    """Where the rule is written that gives `x` its contribution from `node`."""
    if node.primitive is CUSTOM_GRADIENT:
        return cast(Location, node.attrs["closure"].defined_at)
    rules = (rule for rule, z in zip(node.primitive.gradient or (), node.inputs) if z is x and rule)
    return next(map(line_of, [node.primitive.vjp] if node.primitive.vjp else rules), None)


def described(node: Tensor) -> str:
    """The user's op that `node` is, or is part of the backward pass of, and its line."""
    node = forward_owner(node)
    return f"{node.label!r} ({node.primitive.name}), built at {node.defined_at}"
