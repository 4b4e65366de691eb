"""Finding the op behind a gradient that disagrees, by checking each op's rule on its own.

Feeding an op's inputs cuts it out of the graph, at the very values it had there. That also settles
cases that the whole graph cannot, such as a small slope lost in the rounding of a huge loss.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .. import primitives as p
from ..core.graph import Tensor, ancestors
from ..core.interpreter import Values
from ..ops.gradients import gradients
from ..session.interpreted import first_non_finite, is_finite
from ..support.dtypes import Array, bool_, float64
from .probes import Outcome, Prober, random_weights
from .replica import Replica

_EACH_ELEMENT_UP_TO = 16


@dataclass
class Suspects:
    """The ops that could explain a disagreement, the last in the graph first."""

    wrong: list[Tensor] = field(default_factory=list)
    blocking: list[Tensor] = field(default_factory=list)
    kinked: list[Tensor] = field(default_factory=list)


def suspects(whole: Prober, xs: Sequence[Tensor], thorough: bool) -> Suspects:
    """Among the ops from `xs` to `whole.y`. `thorough` adds kinks that no gradient reaches."""
    found = Suspects()
    if not xs:
        return found
    nodes, between = ancestors([whole.y]), set(xs)
    for node in nodes:
        if not between.isdisjoint(node.inputs):
            between.add(node)
    ops = [x for x in reversed(nodes) if x.dtype.kind == "f" and not between.isdisjoint(x.inputs)]
    arriving = {
        x: g for x, g in zip(ops, gradients(whole.y, ops, [whole.weights])) if g is not None
    }
    values = whole.replica.values([*nodes, *arriving.values()], whole.feed)
    pull = {x: abs(np.nan_to_num(values[g])) for x, g in arriving.items()}
    alone = partial(_check_alone, whole, between, values)

    # Users' own rules are the likeliest to be wrong, so they go first.
    for node in sorted(arriving, key=lambda x: x.primitive is not p.CUSTOM_GRADIENT):
        if not node.primitive.gradient:
            # softmax stops the gradient of a shift that cancels, and next to none arrives there.
            nearby = max(pull[x].max(initial=0) for x in pull if x is node or node in x.inputs)
            if pull[node].max(initial=0) > 1e-9 * nearby:
                found.blocking.append(node)
            continue
        # A rule need not be right in a branch that was not taken.
        outcomes = set(alone(node, pull[node] != 0))
        if "differs" in outcomes:
            found.wrong.append(node)
            if set(xs) <= set(ancestors(found.wrong)):
                break
        elif "kink" in outcomes or (thorough and "kink" in alone(node, pull[node] == 0)):
            found.kinked.append(node)
    return found


def _check_alone(
    whole: Prober, between: set[Tensor], values: Values, node: Tensor, elements: Array
) -> Iterator[Outcome]:
    used = np.asarray(elements & np.isfinite(values[node]))
    if not used.any():
        return
    replica, original = whole.replica, whole.replica.originals.get(node)
    inputs = node.inputs if original is None else tuple(replica[x] for x in original.inputs)
    feed: Values = {}
    if node.primitive is p.CUSTOM_GRADIENT:
        # The first input is the result of the user's function, which may read any feed.
        inputs, feed = inputs[1:], whole.feed
    xs = [x for x in dict.fromkeys(inputs) if x in between and x.dtype.kind == "f"]
    mask, seed = (
        node.graph.apply(p.PLACEHOLDER, shape=None, dtype=dtype) for dtype in (bool_, float64)
    )
    weights = random_weights(np.random.default_rng(node.id), used.shape)
    cut = [x for x in inputs + node.size_inputs if x.primitive is not p.CONSTANT]
    feed = feed | {x: values[x] for x in cut + xs} | {mask: used, seed: weights}
    y = mask.apply(p.WHERE, node, 0)
    rules = gradients(y, xs, [seed], stop_gradients=inputs, unconnected_gradients="zero")
    for x, gradient in zip(xs, rules):
        prober = Prober(replica, y, weights, x, gradient, feed, whole.epsilon)
        if is_finite(prober.claims):
            yield from (probe.outcome for probe in prober.probes(_EACH_ELEMENT_UP_TO))


def non_finite_origin(replica: Replica, tensor: Tensor) -> str:
    """Say where the NaN or infinity in `tensor` began."""
    node = first_non_finite(tensor, replica.values(ancestors([tensor]), replica.feed))
    if node.gradient_of is not None:
        return f"The first NaN or infinity is in the gradient of {described(node)}"
    return f"The first NaN or infinity is the value of {described(node)}"


def described(node: Tensor) -> str:
    """The user's op that `node` is, or is part of the backward pass of, and its line."""
    while node.gradient_of is not None:
        node = node.gradient_of
    return f"{node.label!r} ({node.primitive.name}), built at {node.defined_at}"
