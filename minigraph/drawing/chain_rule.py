"""The chain rule in words: the share of a tensor's gradient that each of its users sends back.

The formulas are read off the nodes that the gradient rules really built, so they cannot drift from
what runs.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import primitives as p
from ..core.graph import Tensor
from ..core.shares import Share
from .backward import Pass
from .formulas import formula, scope_of
from .shown import Shown


class Sent(NamedTuple):
    """What one card sends back to `x`. A result's own seed has no sender."""

    sender: Tensor | None
    shares: list[Share]


def sent_to(shown: Shown, back: Pass, x: Tensor) -> Iterator[Sent]:
    """A card that stands for many ops, as a scope does, sends all their shares as one."""
    together: dict[Tensor, Sent] = {}
    for share in back.shares(x):
        if share.sender is None:
            yield Sent(None, [share])
        elif share.sender in shown.places and not shown.places[share.sender].collapsed:
            yield Sent(share.sender, [share])
        else:
            face = shown.face(share.sender)
            together.setdefault(face, Sent(face, [])).shares.append(share)
    yield from together.values()


def share_formula(shown: Shown, back: Pass, x: Tensor, sent: Sent) -> str:
    sender, done = sent.sender, back.built_by[x]
    if sender is not None and sender.primitive is p.GET and sender.gradient_of is None:
        return f"back through {scope_of(sender)}"
    if sender is not None and shown.places[sender].collapsed:
        return f"back through {shown.name(sender, x)}"
    arriving = None if sender is None else done.totals.get(sender)
    if [sender] == back.ys and back.ys[0].derivative is not None:
        arriving = None  # 1 reads better than ∂(∂y/∂x)/∂(∂y/∂x).

    def is_on_a_later_card(gradient: Tensor) -> bool:
        mark = gradient.derivative
        if mark is None or mark.backward is not done or mark.via is not None or sender is None:
            return False
        return mark.x.id > x.id and mark.x in shown.places and mark.x not in back.ys

    def operand(node: Tensor, reader: Tensor) -> Any:
        while node is not arriving and node not in shown.places:
            if is_on_a_later_card(node):
                return shown.derivative(back.ys, node.derivative.x, x)
            if (inner := looked_through(shown, node)) is None:
                return node
            node = inner
        if sender is not None and node is arriving:
            return shown.derivative(back.ys, sender, x)
        return shown.name(node, x)

    return "= " + " + ".join(formula(operand(each.gradient, x), operand) for each in sent.shares)


def looked_through(shown: Shown, node: Tensor) -> Tensor | None:
    """The input of a node that only sees to shapes, or only keeps a NaN out of a gradient."""
    if shown.only_shapes(node):
        return node.inputs[0]
    if takes_a_detour(node):
        return node.inputs[1]
    if not _is_a_guard(shown, node):
        return None
    return node.inputs[2 if node.inputs[1].primitive is p.CONSTANT else 1]


def takes_a_detour(gradient: Tensor) -> bool:
    """Whether a run gets this through a stable form, and not from the formula as it was written."""
    return gradient.primitive is p.WHERE and gradient.inputs[0].primitive is p.IS_FED


def _is_a_guard(shown: Shown, node: Tensor) -> bool:
    owner = node.gradient_of
    if node.primitive is not p.WHERE or owner is None:
        return False
    by_the_user = owner.primitive is p.CUSTOM_GRADIENT or owner in shown.customised
    return _is_a_guard(shown, owner) if owner.primitive.taken else not by_the_user
