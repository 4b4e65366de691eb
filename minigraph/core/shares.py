"""One step of the chain rule, with two things done here so that no rule has to.

- Broadcasting. An input that was stretched gets the sum of its share over the stretched axes.
- Branches not taken. `where(x > 0, sqrt(x), 0)` sends sqrt a gradient of 0 at x = -1, but sqrt's
  rule makes that 0 * NaN. So a share carries a mask of the elements that were really used, and
  the mask is applied again after every rule. Graphs that select nothing have no masks.

Without masks, `add_up` is a sum, and `pass_back` is `_apply_rules` followed by SUM_TO.
"""

from collections.abc import Container, Iterator, Sequence
from functools import reduce
from operator import add, or_
from typing import NamedTuple

from ..support import shapes
from ..support.errors import DTypeError
from .graph import Tensor
from .primitive import Primitive, Rule
from .rules import BROADCAST, ENSURE_SHAPE, MATMUL, SUM_TO, WHERE, spread


class Share(NamedTuple):
    """Part of a tensor's gradient. It is exactly zero wherever the mask, if any, is false."""

    gradient: Tensor
    mask: Tensor | None = None
    sender: Tensor | None = None
    """The node that uses the tensor, and handed it this share."""


# For ops that mix their elements, such as a matrix product: from `(mask, y, *inputs)`, the mask of
# each input, or None where there is none. `primitives/masks.py` fills it in.
MASK_RULES: dict[Primitive, Rule] = {}


def add_up(shares: list[Share]) -> Share:
    gradient = reduce(add, _merged([share.gradient for share in shares]))
    masks = [share.mask for share in shares if share.mask is not None]
    if len(masks) < len(shares):
        return Share(gradient)
    return Share(gradient, reduce(or_, _merged([*dict.fromkeys(masks)])))


def _merged(terms: list[Tensor]) -> list[Tensor]:
    for merge in dict.fromkeys(term.primitive.merge for term in terms):
        if merge:
            others = [term for term in terms if term.primitive.merge is not merge]
            terms = merge([term for term in terms if term.primitive.merge is merge]) + others
    return terms


def pass_back(
    node: Tensor, total: Share, affected: Container[Tensor]
) -> Iterator[tuple[Tensor, Share]]:
    """The share of the gradient that `node` owes each of its affected inputs."""
    wanted = [at for at, x in enumerate(node.inputs) if x in affected]
    if node.primitive.whole_shares and callable(rule := node.primitive.gradient):
        found = rule(total, node, wanted) if wanted else {}
        yield from ((node.inputs[i], found[i]._replace(sender=node)) for i in wanted if i in found)
        return
    masks, inputs = _masks_of_inputs(node, total.mask, wanted), [*node.inputs]
    if node.primitive is MATMUL:
        # One factor's gradient sums over the other's rows, so a NaN in an unused row would spread.
        inputs = [masks[at].apply(WHERE, x, 0) if at in masks else x for at, x in enumerate(inputs)]
    for at, gradient in _apply_rules(node, total.gradient, inputs, wanted).items():
        x, mask = node.inputs[at], _where_taken(node, at, masks.get(at))
        # An op that only moves elements about keeps the zeros that it was given.
        still_zero = node.primitive.kind == "movement" or gradient is total.gradient
        if mask is not None and not (still_zero and mask is masks.get(at)):
            gradient = mask.apply(WHERE, gradient, 0)
        if node.primitive.kind == "elementwise" and _may_be_stretched(x, node):
            if mask is not None and mask.dims != ():
                mask = mask.apply(BROADCAST, shape=node.sizes).apply(SUM_TO, shape=x.sizes)
            gradient = gradient.apply(SUM_TO, shape=x.sizes)
        if gradient.dims != x.dims:
            gradient = gradient.apply(ENSURE_SHAPE, shape=x.sizes)
        yield x, Share(gradient, mask, node)


def _apply_rules(
    node: Tensor, g: Tensor, inputs: Sequence[Tensor], wanted: list[int]
) -> dict[int, Tensor]:
    rules, arguments = node.primitive.gradient, (g, node, *inputs)
    if callable(rules):
        results = rules(*arguments, **node.attrs) if wanted else []
        if isinstance(results, Tensor):
            raise DTypeError(
                f"The gradient of {node.primitive} is a list with a rule for each input, even if "
                f"there is only one. Write [rule].{node.built_at}"
            )
        return {at: results[at] for at in wanted if results[at] is not None}
    applicable = [(at, rules[at]) for at in wanted if at < len(rules)]
    return {at: rule(*arguments, **node.attrs) for at, rule in applicable if rule}


def _may_be_stretched(x: Tensor, node: Tensor) -> bool:
    """Two shapes of (None,) are not known to be equal: either may turn out to be (1,)."""
    if node.primitive is not BROADCAST and all(y is x or y.dims == () for y in node.inputs):
        return False
    return shapes.size(x.dims) is None or x.dims != node.dims


def _masks_of_inputs(node: Tensor, mask: Tensor | None, wanted: list[int]) -> dict[int, Tensor]:
    """Which elements of each input feed the masked elements of `node`, where that is known."""
    primitive = node.primitive
    picks = primitive.picks and node.gradient_of is None and node.inputs[0].inputs
    if mask is None and picks:
        mask = node.graph.convert(True)
    if mask is None or not wanted:
        return {}
    if primitive in MASK_RULES:
        found = MASK_RULES[primitive](mask, node, *node.inputs)
        return {at: x for at, x in enumerate(found) if x is not None}
    if primitive.kind not in ("elementwise", "movement", "reduction"):
        return {}
    if primitive.kind == "elementwise" or (mask.dims == () and not picks):
        return dict.fromkeys(wanted, mask)
    mask = mask.apply(BROADCAST, shape=node.sizes)
    if primitive.kind == "reduction":
        return {0: spread(mask, node, node.inputs[0], **node.attrs)}
    return _apply_rules(node, mask, node.inputs, wanted)


def _where_taken(node: Tensor, at: int, mask: Tensor | None) -> Tensor | None:
    """`mask`, narrowed to where an op that selects chose its input number `at`."""
    rule = node.primitive.taken[at] if at < len(node.primitive.taken) else None
    if rule is None:
        return mask
    chosen: Tensor = rule(node, *node.inputs, **node.attrs)
    return chosen if mask is None else mask & chosen
