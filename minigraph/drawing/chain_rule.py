"""One step of the chain rule in words: a tensor's gradient, from those of the ops that use it.

The formula is read off the nodes that the gradient rules really built, so it cannot drift from
what runs.
"""

from collections import defaultdict
from typing import Any

from .. import primitives as p
from ..core.graph import Tensor
from .diagram import shortened
from .formulas import formula
from .shown import Shown


def passes_back(node: Tensor, totals: dict[Tensor, Tensor]) -> bool:
    return node in totals and bool(node.primitive.gradient)


def chain_rule(shown: Shown, y: Tensor, x: Tensor) -> str:
    if x is y:
        return "= 1"
    totals = shown.back.passes[y]
    users = [user for user in shown.users[x] if passes_back(user, totals) and x in user.inputs]
    if any(shown.places[user].collapsed for user in users):
        faces = (shown.groups[shown.places[user].collapsed or user][-1] for user in users)
        names = (shown.name(face, x) for face in dict.fromkeys(faces))
        return shortened("back through " + ", ".join(names), 80)
    arriving = defaultdict(list)
    for user in users:
        arriving[totals[user]].append(user)

    def operand(node: Tensor, reader: Tensor) -> Any:
        while node not in arriving and node not in shown.places:
            if shown.only_shapes(node):
                node, reader = node.inputs[0], node
            elif _only_guards(node, totals):
                node, reader = node.inputs[2 if node.inputs[1].primitive is p.CONSTANT else 1], node
            else:
                return node
        if node not in arriving:
            return shown.name(node, x)
        # An addition hands one gradient to both its inputs, so two users may share it.
        sharing = arriving[node]
        sharing.append(sharing.pop(0))
        user = reader.gradient_of if reader.gradient_of in sharing else sharing[-1]
        return shown.derivative(y, user, x)

    return "= " + formula(operand(totals[x], x), operand)


def _only_guards(node: Tensor, totals: dict[Tensor, Tensor]) -> bool:
    """Whether `node` is a `where` that is there only to keep a NaN out of a gradient."""
    owner = node.gradient_of
    if node.primitive is not p.WHERE or owner is None or owner not in totals:
        return False
    return not owner.primitive.taken and owner.primitive is not p.CUSTOM_GRADIENT
