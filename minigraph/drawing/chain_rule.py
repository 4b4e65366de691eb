"""The chain rule in words: the contribution that each of a tensor's users makes to its gradient.

The formulas are read off the nodes that the gradient rules really built, so they cannot drift from
what runs.
"""

from typing import Any, TypeAlias

from .. import primitives as p
from ..autodiff.marks import derivative
from ..control.bodies import bodies_of
from ..control.custom import CUSTOM_GRADIENT
from ..core import Tensor
from .backward import ShownPass, mark_of
from .bodies import passed_on
from .formulas import formula, scope_of
from .shown import Shown

_SHAPE_ONLY = (p.BROADCAST, p.ENSURE_SHAPE, p.AS_MATRIX, p.RESHAPE, p.EXPAND_DIMS, p.SUM_TO)
# A card, and what it sends back to one input. A result's own seed comes from no card.
Sent: TypeAlias = tuple[Tensor | None, list[Tensor]]


def sent_to(shown: Shown, back: ShownPass, x: Tensor) -> list[Sent]:
    """A card that stands for many ops, as a scope does, sends all their contributions as one."""
    alone, together = list[Sent](), dict[Tensor, list[Tensor]]()
    for gradient, user in back.built_by[x].contributions[x]:
        if user is None or (user in shown.places and not shown.places[user].collapsed):
            alone.append((user, [gradient]))
        else:
            together.setdefault(shown.face(user), []).append(gradient)
    return [*alone, *together.items()][::-1]  # Oldest first, as their cards tend to be stacked.


def share_formula(
    shown: Shown, back: ShownPass, x: Tensor, sender: Tensor | None, gradients: list[Tensor]
) -> str:
    if sender is not None and bodies_of(sender) and sender.role == "forward":
        return f"back through {scope_of(sender)}"
    if sender is not None and shown.places[sender].collapsed:
        return f"back through {shown.name(sender, x)}"
    done = back.built_by[x]
    arriving = None if sender is None else done.adjoints.get(sender)
    if [sender] == back.ys and derivative(back.ys[0]):
        arriving = None  # 1 reads better than ∂(∂y/∂x)/∂(∂y/∂x).

    def is_on_a_later_card(gradient: Tensor) -> bool:
        mark = derivative(gradient)
        if mark is None or mark.backward is not done or mark.via is not None or sender is None:
            return False
        return mark.x.id > x.id and mark.x in shown.places and mark.x not in back.ys

    def named(node: Tensor) -> Any:
        while node is not arriving and node not in shown.places:
            if is_on_a_later_card(node):
                return shown.derivative(back.ys, mark_of(node).x, x)
            if (inner := looked_through(shown, node)) is None:
                return node
            node = inner
        if sender is not None and node is arriving:
            return shown.derivative(back.ys, sender, x)
        return shown.name(node, x)

    return "= " + " + ".join(formula(named(each), named) for each in gradients)


def operand(shown: Shown, seen_from: Tensor, x: Tensor) -> Any:
    """What a forward formula calls `x`, or else the node to write out in its place."""
    while x not in shown.places:
        if x in shown.pass_of:
            return shown.derivative(shown.pass_of[x].ys, mark_of(x).x, seen_from)
        if (inner := looked_through(shown, x)) is None:
            return x
        x = inner
    return shown.name(x, seen_from)


def looked_through(shown: Shown, node: Tensor) -> Tensor | None:
    """The input of a node that only sees to shapes, or only keeps a NaN out of a gradient."""
    if (source := passed_on(node)) is not None or shown.gradient_nodes:
        return source
    if node.role != "forward" and node.primitive in _SHAPE_ONLY:
        sums = shown.shape(node) not in (None, shown.shape(node.inputs[0]))
        return None if node.primitive is p.SUM_TO and sums else node.inputs[0]
    if is_in_stable_form(node):
        return node.inputs[1]
    is_guard = _is_a_guard(node)
    return node.inputs[2 if node.inputs[1].primitive is p.CONSTANT else 1] if is_guard else None


def is_in_stable_form(gradient: Tensor) -> bool:
    """Whether a run gets this through a stable form, and not from the formula as it was written."""
    return gradient.primitive is p.WHERE and gradient.inputs[0].primitive is p.IS_FED


def _is_a_guard(node: Tensor) -> bool:
    owner = node.owner
    if node.primitive is not p.WHERE or owner is None or node.role == "mask":
        return node.primitive is p.WHERE and node.role == "mask"
    return _is_a_guard(owner) if owner.primitive.taken else owner.primitive is not CUSTOM_GRADIENT
