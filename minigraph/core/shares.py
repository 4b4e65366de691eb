"""One step of the chain rule, with two things done here so that no rule has to.

- Broadcasting. An input that was stretched gets the sum of its share over the stretched axes.
- Branches not taken. `where(x > 0, sqrt(x), 0)` sends sqrt a gradient of 0 at x = -1, but sqrt's
  rule makes that 0 * NaN. So a share carries a mask of the elements that were really used, and
  the mask is applied again after every rule. Graphs that select nothing have no masks.
"""

from collections.abc import Container, Iterator
from functools import reduce
from operator import add, or_
from typing import NamedTuple

from ..support import shapes
from .graph import Tensor
from .rules import BROADCAST, ENSURE_SHAPE, SUM_TO, WHERE, spread


class Share(NamedTuple):
    """Part of a tensor's gradient. It is exactly zero wherever the mask, if any, is false."""

    gradient: Tensor
    mask: Tensor | None = None
    sender: Tensor | None = None
    """The node that uses the tensor, and handed it this share."""


def add_up(shares: list[Share]) -> Share:
    terms = [share.gradient for share in shares]
    for merge in dict.fromkeys(term.primitive.merge for term in terms):
        if merge:
            others = [term for term in terms if term.primitive.merge is not merge]
            terms = merge([term for term in terms if term.primitive.merge is merge]) + others
    masks = dict.fromkeys(share.mask for share in shares)
    return Share(reduce(add, terms), None if None in masks else reduce(or_, masks))


def pass_back(
    node: Tensor, total: Share, affected: Container[Tensor]
) -> Iterator[tuple[Tensor, Share]]:
    """The share of the gradient that `node` owes each of its affected inputs."""
    wanted = [at for at, x in enumerate(node.inputs) if x in affected]
    masks = _masks_of_inputs(node, total.mask, wanted)
    for at, gradient in _apply_rules(node, total.gradient, wanted).items():
        x, mask = node.inputs[at], _where_taken(node, at, masks.get(at))
        # An op that only moves elements about keeps the zeros that it was given.
        still_zero = node.primitive.kind == "movement" or gradient is total.gradient
        if mask is not None and not (still_zero and mask is masks.get(at)):
            gradient = mask.apply(WHERE, gradient, 0)
        if node.primitive.kind == "elementwise" and _may_be_stretched(x, node):
            if mask is not None:
                mask = mask.apply(BROADCAST, shape=node.sizes).apply(SUM_TO, shape=x.sizes)
            gradient = gradient.apply(SUM_TO, shape=x.sizes)
        if gradient.dims != x.dims:
            gradient = gradient.apply(ENSURE_SHAPE, shape=x.sizes)
        yield x, Share(gradient, mask, node)


def _apply_rules(node: Tensor, g: Tensor, wanted: list[int]) -> dict[int, Tensor]:
    rules, arguments = node.primitive.gradient, (g, node, *node.inputs)
    if callable(rules):
        results = rules(*arguments, **node.attrs) if wanted else []
        return {at: results[at] for at in wanted if results[at] is not None}
    applicable = [(at, rules[at]) for at in wanted if at < len(rules)]
    return {at: rule(*arguments, **node.attrs) for at, rule in applicable if rule}


def _may_be_stretched(x: Tensor, node: Tensor) -> bool:
    """Two shapes of (None,) are not known to be equal: either may turn out to be (1,)."""
    if node.primitive is not BROADCAST and all(y is x or y.dims == () for y in node.inputs):
        return False
    return shapes.size(x.dims) is None or x.dims != node.dims


def _masks_of_inputs(node: Tensor, mask: Tensor | None, wanted: list[int]) -> dict[int, Tensor]:
    """Which elements of each input feed the masked elements of `node`, where that is simple."""
    kind = node.primitive.kind
    if mask is None or kind not in ("elementwise", "movement", "reduction"):
        return {}
    if kind == "elementwise":
        return dict.fromkeys(wanted, mask)
    mask = mask.apply(BROADCAST, shape=node.sizes)
    if kind == "reduction":
        return {0: spread(mask, node, node.inputs[0], **node.attrs)}
    return _apply_rules(node, mask, wanted)


def _where_taken(node: Tensor, at: int, mask: Tensor | None) -> Tensor | None:
    """`mask`, narrowed to where an op that selects chose its input number `at`."""
    rule = node.primitive.taken[at] if at < len(node.primitive.taken) else None
    if rule is None:
        return mask
    chosen: Tensor = rule(node, *node.inputs, **node.attrs)
    return chosen if mask is None else mask & chosen
