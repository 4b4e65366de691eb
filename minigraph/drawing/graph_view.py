"""The graph as cards. Each tensor has one, and its gradient is written beneath it.

So the backward pass has the shape of the forward pass, with the arrows turned round.
"""

from collections.abc import Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from .. import primitives as p
from ..autodiff.forms import stable_form
from ..core import Tensor
from ..core.dtypes import dtype_name
from ..session.interpreted import first_non_finite, is_finite
from .backward import ShownPass, mark_of
from .chain_rule import Sent, is_in_stable_form, looked_through, operand, sent_to, share_formula
from .diagram import Arrow, Card, Diagram, Entry, Grid, kind_of, shape_label, shortened
from .formulas import formula, numbers
from .shown import Shown, within

# (pass, x) for a gradient with respect to x, or (None, x) for the value of x.
_Spot: TypeAlias = tuple[ShownPass | None, Tensor | None]

_MOST_SHARES = 6


def graph_diagram(shown: Shown) -> Diagram:
    marked = _first_non_finite(shown)
    cards: dict[Tensor, Card] = {}
    for group in shown.groups.values():
        cards |= dict.fromkeys(group, _card(shown, group, marked))
    steps: list[Entry] = []
    backward = [x for back in shown.passes for x in _gradients(shown, back, cards, marked, steps)]
    for step, entry in enumerate(steps, 1):
        entry.step = step
    for node in shown.nodes:
        if any(x in shown.pass_of or cards[x].entry.step for x in shown.inputs[node]):
            cards[node].entry.step = len(steps) + 1
    arrows = dict.fromkeys(_arrows(shown, cards))
    joined = {arrow[:2] for arrow in arrows if arrow.kind == "value"}
    needed = [arrow for arrow in arrows if arrow.kind != "size" or arrow[:2] not in joined]
    last_step = max(len(steps), *(card.entry.step for card in cards.values()))
    return Diagram([*dict.fromkeys(cards.values())], needed + backward, last_step)


def _first_non_finite(shown: Shown) -> _Spot:
    """Where a result's NaN began. One in a branch not taken is marked only if there is no other."""
    values: dict[_Spot, Tensor] = {(None, x): x for x in shown.nodes}
    pairs = [(back, x) for back in shown.passes for x in shown.nodes[::-1] if x in back.built_by]
    slopes: dict[_Spot, Tensor] = {(back, x): back.total(x) for back, x in pairs}
    bad = {x for x, value in shown.values.items() if not is_finite(value)}
    # What a stable form bypasses may be infinite, and so may its gradient, to no harm.
    bypassed = {x for node in shown.nodes if (form := stable_form(node)) for x in form.bypassed}
    others = [tensor for (_, x), tensor in (slopes | values).items() if x not in bypassed]
    for start in (*shown.results, *others):
        if start in bad:
            origin = first_non_finite(start, shown.values)
            if origin in shown.places:
                return None, origin
            spots = slopes | values if shown.host(origin) is origin else values | slopes
            return next((spot for spot, x in spots.items() if x in bad), (None, None))
    return None, None


def _card(shown: Shown, group: list[Tensor], marked: _Spot) -> Card:
    face, scope = group[-1], shown.places[group[-1]].collapsed
    x = next((x for x in group if x is marked[1]), face)  # The one whose value it shows.
    kind = "op" if face.primitive is p.PARAMETER else kind_of(face.primitive, face)
    if kind == "gradient" and any(face in back.built_by for back in shown.passes):
        kind = "op"  # It is differentiated again, and that gradient is the one to stand out.
    if scope is None:
        text = _definition(shown, x)
    else:
        updated = {op.variable for op in group if op.primitive.kind == "update"}
        variables = sum(op.primitive is p.VARIABLE for op in group)
        kind = "update" if kind == "update" else "scope"
        text = _counted(len(group) - variables, "op")
        text += f", {_counted(variables, 'variable')}" if variables else ""
        if face.label == scope and not shown.name(face, face).endswith(op := scope.split("/")[-1]):
            text = shortened(op, 16)  # Its Python name has taken the place of the op's.
        if kind == "update" and (outside := len(updated - set(group))):
            text = f"updates {_counted(outside, 'variable')}"
        if x is not face:
            text = f"inside it: {within(x.label, scope)}"
    value = _value(shown, x, text)
    if x.primitive is p.CONSTANT and scope is None:
        value = numbers(x.attrs["value"])
        text, value = (f"= {value}", "") if isinstance(value, str) else ("", value)
    entry = Entry(shown.name(face, face), text, value, marked == (None, x))
    if (form := stable_form(x)) and scope is None:
        stable = formula(form.steps[-1], partial(operand, shown, x))
        entry.remark = "" if text == f"= {stable}" else f"computed as {stable}"
    if face in shown.abbreviated:
        entry.remark = f"short for {shown.abbreviated[face]}, {entry.remark}".removesuffix(", ")
    return Card(kind, entry, x, shown.shape(x), tuple(shown.boxes(face)), shown.values.get(x))


def _value(shown: Shown, tensor: Tensor, text: str, *more: Tensor) -> str | Grid:
    """The value of `tensor` plus `more`, unless the formula is just that."""
    is_array = isinstance(shown.values.get(tensor), np.ndarray | np.generic)
    if tensor.primitive is p.GROUP or not is_array:
        return ""
    value = numbers(sum((shown.values[x] for x in more), shown.values[tensor]))
    return "" if text == f"= {value}" else value


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _definition(shown: Shown, node: Tensor) -> str:
    if node.primitive in (p.PLACEHOLDER, p.VARIABLE) and node not in shown.bodies.wordings:
        return dtype_name(node.dtype) + (", any shape" if shown.shape(node) is None else "")
    if node.primitive is p.GROUP:
        return "runs these" if node.inputs else ""
    named = partial(operand, shown, node)
    if wording := shown.bodies.wordings.get(node):
        return "= " + wording.template.format(*(formula(named(x), named) for x in wording.sources))
    inner = looked_through(shown, node)
    whole = node if inner is None else named(inner)
    return ("" if node.primitive.kind == "update" else "= ") + formula(whole, named)


def _gradients(
    shown: Shown, back: ShownPass, cards: dict[Tensor, Card], marked: _Spot, steps: list[Entry]
) -> list[Arrow]:
    """Writes the gradients on their cards, and adds them to `steps` as the chain rule finds them:
    a tensor's contributions are added up, and then it sends one to each input."""
    found: dict[Entry, tuple[int, ...]] = {}
    sends: dict[tuple[Card, Card, Entry], None] = {}
    for x in filter(back.built_by.__contains__, reversed(shown.nodes)):
        card, sent = cards[x], sent_to(shown, back, x)
        parts = [card.gradients.get(back, card.entry)] * len(sent)
        if x is card.tensor:
            card.gradients[back] = entry = _gradient(shown, back, x, sent)
            entry.first_non_finite, found[entry] = marked == (back, x), (-x.id, -1)
            parts = [*entry.contributions, *[*entry.contributions[-1:]] * len(sent)] or [entry]
            for part, (sender, _) in zip(parts, sent):
                when = (-x.id, -2) if sender is None else (-sender.id, x.id)
                found[part] = when if part is entry else max(when, found.get(part, when))
        for part, (sender, _) in zip(parts, sent):
            if sender is not None and cards[sender] is not card:
                sends[card, cards[sender], part] = None
    steps += sorted(found, key=found.__getitem__)
    return [
        Arrow(a, b, "gradient", True, "", (part, b.gradients.get(back))) for a, b, part in sends
    ]


def _gradient(shown: Shown, back: ShownPass, x: Tensor, sent: list[Sent]) -> Entry:
    def contribution(sender: Tensor | None, gradients: list[Tensor]) -> Entry:
        title = "as a result" if sender is None else f"via {shown.name(sender, x)}"
        text = share_formula(shown, back, x, sender, gradients)
        return Entry(title, text, _value(shown, gradients[0], text, *gradients[1:]))

    listed = sent if len(sent) <= _MOST_SHARES else sent[: _MOST_SHARES - 1]
    parts = [contribution(*each) for each in listed]
    if rest := [one for _, gradients in sent[len(listed) :] for one in gradients]:
        value = _value(shown, rest[0], "", *rest[1:])
        parts.append(Entry(f"via {len(sent) - len(listed)} more", "", value))
    text = parts.pop().formula if len(sent) == 1 else f"= the sum of {len(sent)} contributions"
    title, value = shown.derivative(back.ys, x, x), _value(shown, back.total(x), text)
    remark = "computed in a stable form" if is_in_stable_form(back.total(x)) else ""
    return Entry(title, text, value, contributions=parts, remark=remark)


def _arrows(shown: Shown, cards: dict[Tensor, Card]) -> Iterator[Arrow]:
    """All but those of the chain rule."""
    pass_of = shown.pass_of
    for node in shown.nodes:
        # What uses a gradient carries on leftwards, as the gradient did.
        card, turned = cards[node], cards[node].entry.step > 0
        for x in shown.inputs[node]:
            source = cards[shown.host(mark_of(x).x) if x in pass_of else x]
            if source is card:
                continue
            left, right = (card, source) if turned else (source, card)
            if x in pass_of:
                ends = None, source.gradients.get(pass_of[x])
                yield Arrow(left, right, "gradient", True, ends=ends)
            elif node.primitive.kind == "update" and x is p.uncaptured(node.inputs[0]):
                # A trained variable is already joined to its update, by its gradient.
                if not (turned and source.gradients):
                    yield Arrow(left, right, "update", not turned)
            elif node.primitive is p.PARAMETER and shown.bodies.wordings[node].sources[1:] == (x,):
                yield Arrow(card, source, "update", True)  # To the next iteration.
            elif x not in node.inputs and x in node.size_inputs + node.after:
                yield Arrow(left, right, "size", turned)
            else:
                label = "" if node.primitive is p.GROUP else shape_label(shown.shape(x))
                yield Arrow(left, right, "value", turned, label)
