"""What a Session compiled, as cards: the steps that are left once shapes are known and the
repeats are merged, with a box around those that one kernel, loop or pass over tiles does."""

from collections.abc import Iterator, Sequence
from typing import Any

from .. import primitives as p
from ..compiler.names import Names
from ..compiler.program import SIZE, STAYS_FINITE, Branch, Loop, Node, Runner
from .bodies import CARRY, CHOSEN, COUNTER, LAST, ROW, STACKED, TAKEN, branch_title, loop_title
from .diagram import Arrow, Box, Card, Diagram, Entry, kind_of, shape_label
from .formulas import SMALL, formula, summary

_REGIONS = {"kernel": "compiled kernel", "tiles": "one pass over tiles of rows"}


def plan_diagram(plan: Runner) -> Diagram:
    program, view, outputs = plan.program, _PlanView(plan), set(plan.program.outputs)
    for x in (*program.feeds, *program.stored):
        view.name(x)  # In the order of the generated source, so that both number them alike.
        if x in program.feeds or x.primitive is p.VARIABLE or x.size > SMALL or x in outputs:
            view.add(x, summary(x.value) if x.primitive is p.CONSTANT else x.dtype.name, ())
    view.add_steps(program.nodes, ())
    stores = []
    checked = {x.inputs[0] for x in program.checks if x.primitive is STAYS_FINITE}
    for variable, new, _ in program.updates:
        source, guarded = view.cards[new], new in checked
        text = f"{view.name(variable)} ← {source.entry.title}"
        entry = Entry("store if finite" if guarded else "store", text)
        stores.append(Card("update", entry, variable.origin, variable.shape))
        view.arrows.append(Arrow(source, stores[-1], "update"))
    return Diagram([*view.cards.values(), *stores], view.arrows)


class _PlanView:
    def __init__(self, plan: Runner) -> None:
        self.cards: dict[Node, Card] = {}
        self.arrows: list[Arrow] = []
        self.name = Names(name.text for name in plan.program.symbols).of
        self._compiled = dict(_boxes(plan))

    def add(self, node: Node, text: str, boxes: tuple[Box, ...], *sources: Node) -> None:
        # A body's parameter is a placeholder too, but nobody feeds it.
        primitive = p.IDENTITY if node.primitive is p.PLACEHOLDER and boxes else node.primitive
        kind, entry = kind_of(primitive, node.origin), Entry(self.name(node), text)
        card = Card(kind, entry, node.origin, node.shape, boxes)
        for x in dict.fromkeys(sources):
            if x in self.cards:
                self.arrows.append(Arrow(self.cards[x], card, "value", False, shape_label(x.shape)))
        self.cards[node] = card

    def add_steps(self, nodes: Sequence[Node], around: tuple[Box, ...]) -> None:
        for node in nodes:
            if node in self.cards or node.primitive is STAYS_FINITE:
                continue
            boxes = (*around, *(box for box in self._compiled.get(node, ()) if box not in around))
            if isinstance(node.block, Loop) and node.is_first:
                self._add_loop(node.block, boxes, node.id)
            elif node.block and node.is_first:
                for side, body in enumerate(node.block.bodies):
                    title = branch_title(side, self._text(node.inputs[0]))
                    self.add_steps(body.nodes, (*boxes, (f"{node.id} {side}", title)))
            if node.block:
                self._add_worded(node, boxes, *_output(node.block, node))
            elif node.primitive is SIZE:
                self.add(node, f"= {node.attrs['size']}", boxes)
            else:
                self.add(node, "= " + formula(node, self._operand), boxes, *node.inputs)

    def _add_loop(self, loop: Loop, around: tuple[Box, ...], key: int) -> None:
        test = self.name(loop.carries[0].parameter) if loop.conditional else None
        boxes = (*around, (str(key), loop_title(loop.reverse, test)))
        if any(loop.counter in x.inputs for x in loop.bodies[0].nodes):
            self._add_worded(loop.counter, boxes, COUNTER)
        for row, sequence in loop.rows.items():
            self._add_worded(row, boxes, ROW, sequence)
        for start, parameter, _ in loop.carries:
            self.add(parameter, "", boxes, start)
        self.add_steps(loop.bodies[0].nodes, boxes)
        for start, parameter, following in loop.carries:
            card = self.cards[parameter]
            card.entry.formula = "= " + CARRY.format(self._text(start), self._text(following))
            if following in self.cards and following is not parameter:
                self.arrows.append(Arrow(card, self.cards[following], "update", True))

    def _add_worded(self, node: Node, boxes: tuple[Box, ...], words: str, *sources: Node) -> None:
        self.add(node, "= " + words.format(*map(self._text, sources)), boxes, *sources)

    def _operand(self, x: Node) -> Any:
        return self.name(x) if x in self.cards else x

    def _text(self, node: Node) -> str:
        return formula(self._operand(node), self._operand)


def _output(block: Loop | Branch, node: Node) -> tuple[Any, ...]:
    """The wording for one output of a loop or a branch, and then the nodes that it names."""
    at = node.siblings.index(node)
    if isinstance(block, Branch):
        if_true, if_false = (body.results[at] for body in block.bodies)
        return CHOSEN, if_true, node.inputs[0], if_false
    lasts, stacks = [(LAST, x.next) for x in block.carries], [(STACKED, x) for x in block.stacks]
    return (*lasts, *stacks, (TAKEN,))[at]


def _boxes(plan: Runner) -> Iterator[tuple[Node, tuple[Box, ...]]]:
    for number, region in enumerate(getattr(plan, "parts", [plan])):
        outer = (number, _REGIONS[region.kind])
        yield from ((node, (outer,)) for node in region.program.nodes)
        for loop, group in enumerate(getattr(region, "groups", ())):
            yield from ((node, (outer, (loop, "one fused loop"))) for node in group)
