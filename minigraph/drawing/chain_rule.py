"""The chain rule in words: the contribution that each of a tensor's users makes to its gradient.

The formulas are read off the nodes that the gradient rules really built, so they cannot drift from
what runs.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import primitives as p
from ..autodiff.marks import derivative
from ..control.bodies import bodies_of
from ..control.custom import CUSTOM_GRADIENT
from ..core import Tensor
from ..core.gradients import Contribution
from .backward import ShownPass, mark_of
from .bodies import passed_on
from .formulas import formula, scope_of
from .shown import Shown


class Sent(NamedTuple):
    """What one card sends back to `x`. A result's own seed has no sender."""

    sender: Tensor | None
    contributions: list[Contribution]


def sent_to(shown: Shown, back: ShownPass, x: Tensor) -> Iterator[Sent]:
    """A card that stands for many ops, as a scope does, sends all their contributions as one."""
    together: dict[Tensor, Sent] = {}
    for contribution in back.contributions(x):
        if contribution.user is None:
            yield Sent(None, [contribution])
        elif contribution.user in shown.places and not shown.places[contribution.user].collapsed:
            yield Sent(contribution.user, [contribution])
        else:
            face = shown.face(contribution.user)
            together.setdefault(face, Sent(face, [])).contributions.append(contribution)
    yield from together.values()


def share_formula(shown: Shown, back: ShownPass, x: Tensor, sent: Sent) -> str:
    sender, done = sent.sender, back.built_by[x]
    if sender is not None and bodies_of(sender) and sender.role == "forward":
        return f"back through {scope_of(sender)}"
    if sender is not None and shown.places[sender].collapsed:
        return f"back through {shown.name(sender, x)}"
    arriving = None if sender is None else done.adjoints.get(sender)
    if [sender] == back.ys and derivative(back.ys[0]):
        arriving = None  # 1 reads better than ∂(∂y/∂x)/∂(∂y/∂x).

    def is_on_a_later_card(gradient: Tensor) -> bool:
        mark = derivative(gradient)
        if mark is None or mark.backward is not done or mark.via is not None or sender is None:
            return False
        return mark.x.id > x.id and mark.x in shown.places and mark.x not in back.ys

    def operand(node: Tensor, reader: Tensor) -> Any:
        while node is not arriving and node not in shown.places:
            if is_on_a_later_card(node):
                return shown.derivative(back.ys, mark_of(node).x, x)
            if (inner := looked_through(shown, node)) is None:
                return node
            node = inner
        if sender is not None and node is arriving:
            return shown.derivative(back.ys, sender, x)
        return shown.name(node, x)

    return "= " + " + ".join(
        formula(operand(each.gradient, x), operand) for each in sent.contributions
    )


def looked_through(shown: Shown, node: Tensor) -> Tensor | None:
    """The input of a node that only sees to shapes, or only keeps a NaN out of a gradient."""
    if (source := passed_on(node)) is not None:
        return source
    if shown.gradient_nodes:
        return None
    if shown.only_shapes(node):
        return node.inputs[0]
    if is_in_stable_form(node):
        return node.inputs[1]
    if not _is_a_guard(node):
        return None
    return node.inputs[2 if node.inputs[1].primitive is p.CONSTANT else 1]


def is_in_stable_form(gradient: Tensor) -> bool:
    """Whether a run gets this through a stable form, and not from the formula as it was written."""
    return gradient.primitive is p.WHERE and gradient.inputs[0].primitive is p.IS_FED


def _is_a_guard(node: Tensor) -> bool:
    owner = node.owner
    if node.primitive is not p.WHERE or owner is None or node.role == "mask":
        return node.primitive is p.WHERE and node.role == "mask"
    return _is_a_guard(owner) if owner.primitive.taken else owner.primitive is not CUSTOM_GRADIENT
