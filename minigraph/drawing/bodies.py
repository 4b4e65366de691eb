"""Loops and branches. A body is a box, which shows what one iteration or one side computes.

The node that runs it has no card. Arrows lead from its inputs to the body's parameters, and from
the body's results to the outputs that are read.
"""

from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from .. import primitives as p
from ..control.bodies import Body, bodies_of
from ..control.branches import COND
from ..core import Tensor
from ..core.interpreter import Values
from ..session.interpreted import one_call


class BodyBox(NamedTuple):
    """A box, which is known by its owner's label and its own number."""

    owner: Tensor
    function: Body
    side: int

    @property
    def scope(self) -> str:
        return f"{self.owner.label}/{self.side}"

    def title(self, name: Callable[[Tensor], str]) -> str:
        if self.owner.primitive is COND:
            return f"if {'not ' if self.side else ''}{name(self.owner.inputs[0])}"
        if self.owner.attrs["conditional"]:
            return f"each iteration, while {name(self.function.results[0])}"
        return "each iteration, last row first" if self.owner.attrs["reverse"] else "each iteration"


class Wording(NamedTuple):
    template: str
    """It has a {} for each of `sources`."""
    sources: tuple[Tensor, ...]


class Bodies:
    """The nodes that lead to `results`, with those inside each loop and branch on the way."""

    def __init__(self, results: Iterable[Tensor], stop_at: Container[Tensor]) -> None:
        self.wordings: dict[Tensor, Wording] = {}
        """For parameters and outputs."""
        self.bodies: list[BodyBox] = []
        found, unvisited = set(results), list(results)
        while unvisited:
            node, inside = unvisited.pop(), tuple[Tensor, ...]()
            if bodies_of(node) and node.role == "forward":
                self.wordings[node] = _output(owner := node.outputs[0], node.outputs.index(node))
                inside = () if any(x.owner is owner for x in self.bodies) else self._open(owner)
            sources = set() if node in stop_at else {*self.sources(node), *inside}
            unvisited += sources - found
            found |= sources
        self.nodes = sorted(found, key=lambda x: x.id)
        self.bodies.sort(key=lambda body: -body.owner.id)

    def sources(self, node: Tensor) -> tuple[Tensor, ...]:
        if node in self.wordings:
            return self.wordings[node].sources + node.after
        if (source := passed_on(node)) is not None:
            return (source, *node.after)
        return node.needs if node.role == "forward" else node.inputs

    def _open(self, owner: Tensor) -> tuple[Tensor, ...]:
        """Returns what the bodies compute even if no output that is read depends on it."""
        functions = bodies_of(owner)
        self.bodies += [BodyBox(owner, function, side) for side, function in enumerate(functions)]
        updates = (x for each in functions for x in each.nodes if x.primitive.kind == "update")
        if owner.primitive is COND:
            return tuple(updates)
        (counter, *others), results = functions[0].parameters, functions[0].results
        carries, sequences = owner.attrs["carries"], owner.attrs["sequences"]
        self.wordings[counter] = Wording("0, 1, 2, …", ())
        for at, (x, given) in enumerate(zip(others[: carries + sequences], owner.inputs[1:])):
            if x.primitive is p.PARAMETER and at < carries:
                self.wordings[x] = Wording("{} at first, then {}", (given, results[at]))
            elif x.primitive is p.PARAMETER:
                self.wordings[x] = Wording("each row of {}", (given,))
        return (*updates, *results[: owner.attrs["conditional"]])

    def around(self, node: Tensor) -> list[BodyBox]:
        """Outermost first."""
        box = next((box for box in self.bodies if box.function is node.body), None)
        return [] if box is None else [*self.around(box.owner), box]

    def look_inside(self, values: Values) -> dict[BodyBox, str]:
        """Adds the values of one call of each body to `values`, and says which call that is."""
        remarks = {}
        for owner in dict.fromkeys(body.owner for body in self.bodies):
            call = one_call(owner, values) if all(x in values for x in owner.inputs) else None
            if call is not None:
                values |= call.values
                (body,) = (x for x in self.bodies if x.owner is owner and x.function is call.body)
                which = f"values of iteration {call.number + 1} of {call.out_of}"
                remarks[body] = "taken" if owner.primitive is COND else which
        return remarks


def _output(owner: Tensor, at: int) -> Wording:
    if owner.primitive is COND:
        if_true, if_false = (side.results[at] for side in bodies_of(owner))
        return Wording("{} if {}, else {}", (if_true, owner.inputs[0], if_false))
    if not (result := bodies_of(owner)[0].results[at : at + 1]):
        return Wording("the number of iterations", ())
    when = "at the end" if at < owner.attrs["carries"] else "of every iteration"
    return Wording("{} " + when, tuple(result))


def passed_on(node: Tensor) -> Tensor | None:
    """The input whose value a node only hands on, if it is of a kind that has no card."""
    hands_on = node.primitive in (p.CAPTURE, p.BEGIN_STEP)
    return node.inputs[node.outputs.index(node)] if hands_on else None
