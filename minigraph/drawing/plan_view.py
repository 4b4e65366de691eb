"""What a Session compiled, as cards: the steps that are left once shapes are known and the
repeats are merged, with a box around those that one kernel, fused loop or pass over tiles does."""

from collections.abc import Iterator

from .. import primitives as p
from ..compiler.names import Names
from ..compiler.program import SIZE, STAYS_FINITE, Node, Runner
from .diagram import Arrow, Box, Card, Diagram, Entry, kind_of, shape_label
from .formulas import SMALL, formula, summary

_REGIONS = {"kernel": "compiled kernel", "tiles": "one pass over tiles of rows"}


def plan_diagram(plan: Runner) -> Diagram:
    program, boxes, outputs = plan.program, dict(_boxes(plan)), set(plan.program.outputs)
    name = Names(symbol.text for symbol in program.symbols).of
    cards: dict[Node, Card] = {}
    arrows: list[Arrow] = []

    def add(node: Node, text: str) -> None:
        results = node.siblings or [node]
        entry = Entry(", ".join(map(name, results)), text)
        kind = kind_of(node.primitive, node.origin)
        card = Card(kind, entry, node.origin, node.shape, boxes.get(node, ()))
        cards.update(dict.fromkeys(results, card))
        for x in filter(cards.__contains__, dict.fromkeys(node.inputs)):
            arrows.append(Arrow(cards[x], card, "value", False, shape_label(x.shape)))

    for x in (*program.feeds, *program.stored):
        name(x)  # In the order of the generated source, so that both number them alike.
        if x in program.feeds or x.primitive is p.VARIABLE or x.size > SMALL or x in outputs:
            add(x, summary(x.value) if x.primitive is p.CONSTANT else x.dtype.name)
    for node in program.nodes:
        if node.primitive is SIZE:
            add(node, f"= {node.attrs['size']}")
        elif node.primitive is not STAYS_FINITE and node.is_first:
            add(node, "= " + formula(node, lambda x: name(x) if x in cards else x))
    stores = []
    checked = {x.inputs[0] for x in program.checks if x.primitive is STAYS_FINITE}
    for variable, new, _ in program.updates:
        title = "store if finite" if new in checked else "store"
        entry = Entry(title, f"{name(variable)} ← {name(new)}")
        stores.append(Card("update", entry, variable.origin, variable.shape))
        arrows.append(Arrow(cards[new], stores[-1], "update"))
    return Diagram([*dict.fromkeys(cards.values()), *stores], arrows)


def _boxes(plan: Runner) -> Iterator[tuple[Node, tuple[Box, ...]]]:
    for number, region in enumerate(getattr(plan, "parts", [plan])):
        outer = (number, _REGIONS[region.kind])
        yield from ((node, (outer,)) for node in region.program.nodes)
        for loop, group in enumerate(getattr(region, "groups", ())):
            yield from ((node, (outer, (loop, "one fused loop"))) for node in group)
