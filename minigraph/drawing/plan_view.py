"""What a Session compiled, as cards: the steps that are left once shapes are known and the
repeats are merged, with a box around those that one kernel, loop or pass over tiles does."""

from collections.abc import Iterator
from typing import Any

from .. import primitives as p
from ..compiler.names import Names
from ..compiler.program import STAYS_FINITE, Node, Runner
from .diagram import Arrow, Box, Card, Diagram, Entry, kind_of, shape_label
from .formulas import SMALL, formula, summary

_REGIONS = {"kernel": "compiled kernel", "tiles": "one pass over tiles of rows"}


def plan_diagram(plan: Runner) -> Diagram:
    program, boxes = plan.program, dict(_boxes(plan))
    outputs = set(program.outputs)
    stored = [
        x for x in program.stored if x.primitive is p.VARIABLE or x.size > SMALL or x in outputs
    ]
    cards: dict[Node, Card] = {}
    arrows: list[Arrow] = []
    names = Names(name.text for name in program.names)

    def operand(x: Node, reader: Node) -> Any:
        return cards[x].entry.title if x in cards else x

    nodes = [
        x for x in (*program.feeds, *stored, *program.nodes) if x.primitive is not STAYS_FINITE
    ]
    for node in (*program.feeds, *program.stored):
        names.of(node)  # In the order of the generated source, so that both number them alike.
    for node in nodes:
        title = names.of(node)
        if node.inputs:
            text = "= " + formula(node, operand)
        else:
            text = summary(node.value) if node.primitive is p.CONSTANT else node.dtype.name
        kind = kind_of(node.primitive, node.origin)
        cards[node] = Card(kind, Entry(title, text), boxes.get(node, ()))
        for x in dict.fromkeys(node.inputs):
            if x in cards:
                arrows.append(Arrow(cards[x], cards[node], "value", False, shape_label(x.shape)))
    stores = []
    checked = {x.inputs[0] for x in program.checks if x.primitive is STAYS_FINITE}
    for variable, new, _ in program.updates:
        source, guarded = cards[new], new in checked
        text = f"{names.of(variable)} ← {source.entry.title}"
        stores.append(Card("update", Entry("store if finite" if guarded else "store", text)))
        arrows.append(Arrow(source, stores[-1], "update"))
    return Diagram([*cards.values(), *stores], arrows)


def _boxes(plan: Runner) -> Iterator[tuple[Node, tuple[Box, ...]]]:
    for number, region in enumerate(getattr(plan, "parts", [plan])):
        outer = (number, _REGIONS[region.kind])
        yield from ((node, (outer,)) for node in region.program.nodes)
        for loop, group in enumerate(getattr(region, "groups", ())):
            yield from ((node, (outer, (loop, "one fused loop"))) for node in group)
