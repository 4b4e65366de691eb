"""The graph as cards. Each tensor has one, and its gradient is written beneath it.

So the backward pass has the shape of the forward pass, with the arrows turned round. The nodes
that a gradient rule built are not drawn one by one, but written out as a formula.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from .. import primitives as p
from .. import shapes
from ..gradcheck.replica import Values, first_non_finite, is_finite
from ..graph import Operation, Tensor
from ..traversal import ancestors
from .backward import Backward
from .diagram import Arrow, Card, Diagram, Entry, Kind, shortened
from .formulas import SMALL, formula, summary
from .scopes import places

_SOURCES: dict[p.Primitive, Kind] = {
    p.PLACEHOLDER: "placeholder",
    p.DEFAULT: "placeholder",
    p.VARIABLE: "variable",
    p.CONSTANT: "constant",
}
_SHAPE_ONLY = (p.BROADCAST, p.ENSURE_SHAPE, p.AS_MATRIX, p.RESHAPE, p.EXPAND_DIMS, p.SUM_TO)


class GraphView:
    def __init__(
        self, fetches: list[Tensor], back: Backward, values: Values, collapse: Any, state: Any
    ) -> None:
        self.back, self.values = back, values
        kept = {*fetches, *back.passes, *(x for totals in back.passes.values() for x in totals)}
        nodes = [x for x in ancestors(kept, stop_at=back.known) if x not in back.known]
        self.nodes = [x for x in nodes if x in kept or not self._is_inline(x)]
        self.places = places(self.nodes, collapse, state)
        self.users: dict[Tensor, list[Tensor]] = defaultdict(list)
        for node in self.nodes:
            for x in dict.fromkeys(self._inputs(node)):
                self.users[x].append(node)
        totals = [g for each in back.passes.values() for g in each.values()]
        self.marked = self._first_non_finite([*fetches, *back.passes, *totals, *self.nodes])

        members = defaultdict(list)
        for node in self.nodes:
            members[self.places[node].collapsed or node].append(node)
        self.cards: dict[Tensor, Card] = {}
        for group in members.values():
            self.cards |= dict.fromkeys(group, self._card(group, set(fetches)))

    def diagram(self) -> Diagram:
        return Diagram([*dict.fromkeys(self.cards.values())], [*dict.fromkeys(self._arrows())])

    def _is_inline(self, node: Tensor) -> bool:
        if node.primitive is p.CONSTANT:
            unnamed = re.search(r"(^|/)Const(_\d+)?$", node.label)
            return bool(unnamed) and node.attrs["value"].size <= SMALL
        return self._is_clutter(node)

    def _is_clutter(self, node: Tensor) -> bool:
        """Whether a node of a backward pass only sees to shapes."""
        if node.gradient_of is None or node.primitive not in _SHAPE_ONLY:
            return False
        if node.primitive is not p.SUM_TO:
            return True
        before, after = self._shape(node.inputs[0]), self._shape(node)
        return after is None or before == after

    def _inputs(self, node: Tensor) -> Iterator[Tensor]:
        """The inputs that have a card or are a known gradient."""
        for x in node.inputs + node.size_inputs:
            while x not in self.places and x not in self.back.known and x.inputs:
                x = x.inputs[0]
            if x in self.places or x in self.back.known:
                yield x

    def _shape(self, node: Tensor) -> shapes.Shape:
        return self.values[node].shape if node in self.values else node.dims

    def _first_non_finite(
        self, candidates: Sequence[Tensor]
    ) -> tuple[Tensor | None, Tensor] | None:
        """The (y, x) of a gradient, or (None, x) for a value."""
        bad = next(
            (x for x in candidates if x in self.values and not is_finite(self.values[x])), None
        )
        if bad is None:
            return None
        origin = first_non_finite(bad, self.values)
        if origin in self.places:
            return None, origin
        for y, totals in self.back.passes.items():
            for x in reversed(totals):
                if not is_finite(self.values[totals[x]]) and origin.gradient_of is not None:
                    return y, x
        return None, next(
            x for x in self.nodes if x in self.values and not is_finite(self.values[x])
        )

    def _card(self, group: list[Tensor], fetches: set[Tensor]) -> Card:
        node, inside = group[-1], set(group)
        boxes, scope = self.places[node]
        titles = tuple(_within(inner, outer) for outer, inner in pairwise(("", *boxes)))
        title = _within(scope or node.label, boxes[-1] if boxes else "")
        kind = _SOURCES.get(node.primitive, "op" if node.gradient_of is None else "gradient")
        if isinstance(node, Operation) or node.primitive.kind == "update":
            kind = "update"
        if scope is None:
            shown, text = group, self._definition(node, kind)
        else:
            used = [x for x in group if x in fetches or not inside.issuperset(self.users[x])]
            shown = (used or group)[-1:]
            variables = [x for x in group if x.primitive is p.VARIABLE]
            kind = "update" if kind == "update" else "scope"
            text = ", ".join(
                f"{count} {noun}{'s' * (count > 1)}"
                for count, noun in [
                    (len(group) - len(variables), "op"),
                    (len(variables), "variable"),
                ]
                if count
            )
        marked = self.marked is not None and self.marked[1] in inside
        shown = [self.marked[1]] if self.marked and marked else shown
        (x,) = shown
        if scope is not None and x.label != scope:
            text += f"; shown: {_within(x.label, scope)}" * (x in self.values)
        entry = Entry(title, text, self._value(x), self.marked == (None, x))
        return Card(kind, entry, titles, [*self._gradients(x)])

    def _definition(self, node: Tensor, kind: Kind) -> str:
        if kind == "constant":
            return "" if self.values else summary(node.attrs["value"])
        if kind in ("placeholder", "variable"):
            return ""
        if isinstance(node, Operation):
            return "runs these together"

        def operand(x: Tensor, user: Tensor) -> Any:
            if x in self.back.known:
                return self._derivative(*self.back.known[x])
            if x in self.places:
                return self._name(x, node)
            return operand(x.inputs[0], x) if x.inputs else x

        return "= " * (kind != "update") + formula(node, operand)

    def _gradients(self, x: Tensor) -> Iterator[Entry]:
        for y, totals in self.back.passes.items():
            if x in totals:
                users = [user for user in self.users[x] if _passes_back(user, totals)]
                hidden = [self.places[user].collapsed for user in users]
                if x is y:
                    text = "= 1"
                elif any(hidden):
                    names = (_last(scope or user.label) for scope, user in zip(hidden, users))
                    text = shortened("through " + ", ".join(dict.fromkeys(names)), 80)
                else:
                    text = "= " + self._chain_rule(y, x, users)
                marked = self.marked == (y, x)
                yield Entry(self._derivative(y, x), text, self._value(totals[x]), marked)

    def _chain_rule(self, y: Tensor, x: Tensor, users: list[Tensor]) -> str:
        """The gradient of `x`, in terms of the gradients of its users."""
        totals = self.back.passes[y]
        arriving = defaultdict(list)
        for user in users:
            arriving[totals[user]].append(user)

        def operand(node: Tensor, reader: Tensor | None) -> Any:
            while node not in arriving and node not in self.places:
                if self._is_clutter(node):
                    node, reader = node.inputs[0], node
                elif (guarded := _guarded(node, totals)) is not None:
                    node, reader = guarded, node
                else:
                    return node
            if node not in arriving:
                return self._name(node, x)
            # An addition hands one gradient to both its inputs, so two users may share it.
            sharing, owner = arriving[node], None if reader is None else reader.gradient_of
            sharing.append(sharing.pop(0))
            return self._derivative(y, owner if owner in sharing else sharing[-1])

        return formula(operand(totals[x], None), operand)

    def _name(self, node: Tensor, seen_from: Tensor) -> str:
        name = self.places[node].collapsed or node.label
        shared = [box for box in self.places[seen_from].boxes if box in self.places[node].boxes]
        return _within(name, shared[-1] if shared else "")

    def _derivative(self, y: Tensor, x: Tensor) -> str:
        of, by = (_last(self.places[node].collapsed or node.label) for node in (y, x))
        return f"∂{'Σ' * bool(self._shape(y))}{of}/∂{by}"

    def _value(self, node: Tensor) -> str:
        return summary(self.values[node]) if node in self.values else ""

    def _arrows(self) -> Iterator[Arrow]:
        # What uses a gradient carries on leftwards, as the gradient did.
        late = {self.cards[user] for x in self.back.known for user in self.users[x]}
        for node in self.nodes:
            if any(self.cards.get(x) in late for x in self._inputs(node)):
                late.add(self.cards[node])
        for node in self.nodes:
            card, target = self.cards[node], node.inputs[:1] * (node.primitive.kind == "update")
            for x in self._inputs(node):
                if x in self.back.known:
                    yield Arrow(card, self.cards[self.back.known[x][1]], "gradient", True)
                    continue
                source = self.cards[x]
                if source is card:
                    continue
                ends = (card, source) if card in late else (source, card)
                if x in target:
                    yield Arrow(*ends, "update", card not in late)
                elif x in node.size_inputs and x not in node.inputs:
                    yield Arrow(*ends, "size", card in late)
                else:
                    label = "" if isinstance(node, Operation) else shape_label(self._shape(x))
                    yield Arrow(*ends, "value", card in late, label)
                if any(
                    x in each and _passes_back(node, each) for each in self.back.passes.values()
                ):
                    yield Arrow(source, card, "gradient", True)


def shape_label(shape: shapes.Shape) -> str:
    return "any shape" if shape is None else shapes.show(shape) if shape else "scalar"


def _passes_back(node: Tensor, totals: dict[Tensor, Tensor]) -> bool:
    return node in totals and bool(node.primitive.gradient)


def _guarded(node: Tensor, totals: dict[Tensor, Tensor]) -> Tensor | None:
    """If `node` is a `where` that only keeps a NaN out of a gradient, what it lets through."""
    owner = node.gradient_of
    if node.primitive is not p.WHERE or owner is None or owner not in totals:
        return None
    if owner.primitive.taken or owner.primitive is p.CUSTOM_GRADIENT:
        return None
    return node.inputs[2 if node.inputs[1].primitive is p.CONSTANT else 1]


def _within(name: str, scope: str) -> str:
    return shortened(
        (name.removeprefix(scope + "/") if scope else name) if name != scope else _last(name)
    )


def _last(name: str) -> str:
    return shortened(name.rpartition("/")[2] or name)
