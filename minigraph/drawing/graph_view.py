"""The graph as cards. Each tensor has one, and its gradient is written beneath it.

So the backward pass has the shape of the forward pass, with the arrows turned round.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

from .. import primitives as p
from ..core.graph import Tensor
from ..ops.methods import Operation
from ..session.interpreted import first_non_finite, is_finite
from ..support.dtypes import dtype_name
from .chain_rule import chain_rule, passes_back
from .diagram import Arrow, Card, Diagram, Entry, kind_of, shape_label
from .formulas import formula, summary
from .shown import Shown, within

# (y, x) for the gradient of y with respect to x, or (None, x) for the value of x.
_Spot: TypeAlias = tuple[Tensor | None, Tensor | None]


def graph_diagram(shown: Shown) -> Diagram:
    marked = _first_non_finite(shown)
    cards: dict[Tensor, Card] = {}
    for group in shown.groups.values():
        cards |= dict.fromkeys(group, _card(shown, group, marked))
    arrows = dict.fromkeys(_arrows(shown, cards))
    joined = {arrow[:2] for arrow in arrows if arrow.kind == "value"}
    needed = [arrow for arrow in arrows if arrow.kind != "size" or arrow[:2] not in joined]
    return Diagram([*dict.fromkeys(cards.values())], needed)


def _first_non_finite(shown: Shown) -> _Spot:
    """Where a result's NaN began. One in a branch not taken is marked only if there is no other."""
    values: dict[_Spot, Tensor] = {(None, x): x for x in shown.nodes}
    slopes: dict[_Spot, Tensor] = {
        (y, x): totals[x] for y, totals in shown.back.passes.items() for x in reversed(totals)
    }
    bad = {x for x, value in shown.values.items() if not is_finite(value)}
    for start in (*shown.results, *slopes.values(), *shown.nodes):
        if start in bad:
            origin = first_non_finite(start, shown.values)
            if origin in shown.places:
                return None, origin
            spots = values | slopes if origin.gradient_of is None else slopes | values
            return next((spot for spot, x in spots.items() if x in bad), (None, None))
    return None, None


def _card(shown: Shown, group: list[Tensor], marked: _Spot) -> Card:
    x = group[-1]
    boxes, scope = shown.places[x]
    title, kind = shown.name(x, x), kind_of(x.primitive, x)
    if scope is None:
        text = _definition(shown, x)
    else:
        updated = {op.inputs[0] for op in group if op.primitive.kind == "update"}
        variables = sum(op.primitive is p.VARIABLE for op in group)
        kind = "update" if kind == "update" else "scope"
        text = _counted(
            len(group) - variables, "op"
        ) + f", {_counted(variables, 'variable')}" * bool(variables)
        if kind == "update" and (outside := len(updated - set(group))):
            text = f"updates {_counted(outside, 'variable')}"
        if marked[1] in group and marked[1] is not x:
            x = marked[1]
            text = f"inside it: {within(x.label, scope)}"

    def entry(title: str, text: str, tensor: Tensor, of: Tensor | None) -> Entry:
        value = summary(shown.values[tensor]) if tensor in shown.values else ""
        return Entry(title, text, "" if text == f"= {value}" else value, marked == (of, x))

    gradients = {
        y.id: entry(shown.derivative(y, x, x), chain_rule(shown, y, x), totals[x], y)
        for y, totals in shown.back.passes.items()
        if x in totals
    }
    titles = tuple(within(inner, outer) for outer, inner in pairwise(("", *boxes)))
    return Card(kind, entry(title, text, x, None), tuple(zip(boxes, titles)), gradients)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _definition(shown: Shown, node: Tensor) -> str:
    if node.primitive is p.CONSTANT:
        return "= " + summary(node.attrs["value"])
    if node.primitive in (p.PLACEHOLDER, p.VARIABLE):
        return dtype_name(node.dtype) + ", any shape" * (shown.shape(node) is None)
    if isinstance(node, Operation):
        return "runs these" * bool(node.inputs)

    def operand(x: Tensor, reader: Tensor) -> Any:
        if x in shown.back.known:
            return shown.derivative(*shown.back.known[x], node)
        if x in shown.places:
            return shown.name(x, node)
        return operand(x.inputs[0], x) if x.inputs else x

    return "= " * (node.primitive.kind != "update") + formula(node, operand)


def _arrows(shown: Shown, cards: dict[Tensor, Card]) -> Iterator[Arrow]:
    known, passes = shown.back.known, shown.back.passes
    # What uses a gradient carries on leftwards, as the gradient did.
    leftward = set()
    for node in shown.nodes:
        if any(x in known or cards[x] in leftward for x in shown.inputs(node)):
            leftward.add(cards[node])
    for node in shown.nodes:
        card, turned = cards[node], cards[node] in leftward
        for x in shown.inputs(node):
            source = cards[known[x][1] if x in known else x]
            if source is card:
                continue
            left, right = (card, source) if turned else (source, card)
            if x in known:
                yield Arrow(left, right, "gradient", True, gradient_of=known[x][0].id)
            elif node.primitive.kind == "update" and x is node.inputs[0]:
                # A trained variable is already joined to its update, by its gradient.
                if not (turned and source.gradients):
                    yield Arrow(left, right, "update", not turned)
            elif x in node.size_inputs and x not in node.inputs:
                yield Arrow(left, right, "size", turned)
            else:
                label = "" if isinstance(node, Operation) else shape_label(shown.shape(x))
                yield Arrow(left, right, "value", turned, label)
                for y, totals in passes.items():
                    if x in totals and passes_back(node, totals):
                        yield Arrow(source, card, "gradient", True, gradient_of=y.id)
