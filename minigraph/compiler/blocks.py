"""Loops and branches in a program. Their bodies are programs, in which outer nodes are feeds.

A variable that a body updates is one more carry or result here, so bodies have no effects either.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .program import Node, Program, needed
from .sizes import Extent
from .traits import traits


class Carry(NamedTuple):
    start: Node
    parameter: Node
    next: Node


@dataclass
class Loop:
    """`carries` and `stacks` are keyed by their place in the loop's value. Only what is read, or
    leads to something that is, stays in them. See `primitives.LOOP` for the rest."""

    first_id: int
    """Nodes from this id on were made for the body."""
    rounds: Node
    counter: Node
    all_carries: dict[int, Carry]
    all_rows: dict[Node, Node]
    """The sequence whose row each of these parameters is."""
    all_stacks: dict[int, Node]
    checks: Sequence[Node]
    length: Extent
    reverse: bool
    conditional: bool
    rounds_taken: int
    """The place of that number in the loop's value."""
    read: set[int] = field(default_factory=set)
    inputs: tuple[Node, ...] = ()

    def inputs_for(self, read: set[int]) -> tuple[Node, ...]:
        if self.inputs and read <= self.read:
            return self.inputs
        self.read |= read | ({0} if self.conditional else set())
        self.stacks = {at: x for at, x in self.all_stacks.items() if at in self.read}
        while True:
            self.carries = {at: x for at, x in self.all_carries.items() if at in self.read}
            results = [*(x.next for x in self.carries.values()), *self.stacks.values()]
            reached = needed([*results, *self.checks], lambda x: x.id >= self.first_id)
            used = set(reached)
            more = {at for at, x in self.all_carries.items() if x.parameter in used} - self.read
            if not more:
                break
            self.read |= more
        self.rows = {row: sequence for row, sequence in self.all_rows.items() if row in used}
        parameters = [self.counter, *(x.parameter for x in self.carries.values()), *self.rows]
        # What is the same in every round is computed once, outside, unless it could fail there.
        inside = set(parameters)
        for node in reached:
            made_here = node.id >= self.first_id and node.value is None
            if made_here and (traits(node).can_fail or not inside.isdisjoint(node.inputs)):
                inside.add(node)
        captured = _captured([*results, *self.checks], inside)
        self.body = Program([*parameters, *captured], results, checks=self.checks)
        starts = [x.start for x in self.carries.values()]
        self.inputs = (self.rounds, *starts, *self.rows.values(), *captured)
        return self.inputs

    @property
    def bodies(self) -> list[Program]:
        return [self.body]


class Side(NamedTuple):
    results: list[Node]
    checks: Sequence[Node]


@dataclass
class Branch:
    """`bodies` are the programs for true and for false. Each gives the items that are `read`."""

    first_id: int
    condition: Node
    sides: Sequence[Side]
    read: list[int] = field(default_factory=list)
    inputs: tuple[Node, ...] = ()

    def inputs_for(self, read: set[int]) -> tuple[Node, ...]:
        if self.inputs and read <= set(self.read):
            return self.inputs
        self.read, self.bodies = sorted({*self.read, *read}), []
        for side in self.sides:
            results = [side.results[at] for at in self.read]
            reached = needed([*results, *side.checks], lambda x: x.id >= self.first_id)
            inside = {x for x in reached if x.id >= self.first_id and x.value is None}
            captured = _captured([*results, *side.checks], inside)
            self.bodies.append(Program(captured, results, checks=side.checks))
        self.inputs = (self.condition, *(x for body in self.bodies for x in body.feeds))
        return self.inputs


def _captured(roots: Sequence[Node], inside: Collection[Node]) -> list[Node]:
    return [x for x in needed(roots, inside.__contains__) if x not in inside]


def every_node(nodes: Sequence[Node]) -> list[Node]:
    """`nodes`, and those in the bodies of any that are loops or branches."""
    blocks = [node.attrs["block"] for node in nodes if "block" in node.attrs]
    return [*nodes, *(x for b in blocks for body in b.bodies for x in every_node(body.nodes))]
