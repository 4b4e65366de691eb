"""Loops and branches. A body is a box, which shows what one round or one side computes.

The node that runs it has no card. Arrows lead from its inputs to the body's parameters, and from
the body's results to the items that are read.
"""

from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from .. import primitives as p
from ..core.graph import Tensor
from ..core.interpreter import Values
from ..session.interpreted import one_call

# The wording of a card or a box, with a {} for each tensor that it names.
ROUND, CARRY, ROW = "0, 1, 2, …", "{} at first, then {}", "each row of {}"
LAST, STACKED, CHOSEN = "{} at the end", "{} of every round", "{} if {}, else {}"
TAKEN = "the number of rounds"


class Body(NamedTuple):
    """A box, which is known by its owner's label and its own number."""

    owner: Tensor
    function: p.Function
    side: int

    @property
    def scope(self) -> str:
        return f"{self.owner.label}/{self.side}"

    def title(self, name: Callable[[Tensor], str]) -> str:
        if self.owner.primitive is p.COND:
            return branch_title(self.side, name(self.owner.inputs[0]))
        test = name(self.function.results[0]) if self.owner.attrs["conditional"] else None
        return loop_title(self.owner.attrs["reverse"], test)


class Wording(NamedTuple):
    template: str
    sources: tuple[Tensor, ...]


class Bodies:
    """The nodes that lead to `results`, with those inside each loop and branch on the way."""

    def __init__(self, results: Iterable[Tensor], stop_at: Container[Tensor]) -> None:
        self.wordings: dict[Tensor, Wording] = {}
        """For parameters and items."""
        self.home: dict[Tensor, Body] = {}
        """The innermost body that each node is in."""
        self.bodies: list[Body] = []
        found, unvisited, opened = set(results), list(results), set()
        while unvisited:
            node = unvisited.pop()
            sources = () if node in stop_at else self.sources(node)
            if node.primitive is p.GET and node.gradient_of is None:
                owner = node.inputs[0]
                self.wordings[node] = _item(owner, node.attrs["index"])
                sources = self.sources(node)
                if owner not in opened:
                    opened.add(owner)
                    sources += self._open(owner)
            unvisited += set(sources) - found
            found.update(sources)
        self.nodes = sorted(found, key=lambda x: x.id)
        self.bodies.sort(key=lambda body: -body.owner.id)
        for body in self.bodies:
            own = [x for x in body.function.parameters if x not in body.owner.inputs]
            own = [x for x in own if isinstance(x, p.Parameter)]
            self.home |= dict.fromkeys([*own, *body.function.nodes], body)

    def sources(self, node: Tensor) -> tuple[Tensor, ...]:
        if node in self.wordings:
            waits_for = node.inputs[0].after if node.inputs else ()
            return self.wordings[node].sources + waits_for
        return node.inputs + (node.size_inputs + node.after) * (node.gradient_of is None)

    def _open(self, owner: Tensor) -> tuple[Tensor, ...]:
        """Returns what the bodies compute even if no item that is read depends on it."""
        functions = p.functions_of(owner)
        self.bodies += [Body(owner, function, side) for side, function in enumerate(functions)]
        updates = (x for each in functions for x in each.nodes if x.primitive.kind == "update")
        if owner.primitive is p.COND:
            return tuple(updates)
        (counter, *others), results = functions[0].parameters, functions[0].results
        carries, sequences = owner.attrs["carries"], owner.attrs["sequences"]
        self.wordings[counter] = Wording(ROUND, ())
        for at, (x, given) in enumerate(zip(others[: carries + sequences], owner.inputs[1:])):
            if isinstance(x, p.Parameter):
                carried = at < carries
                self.wordings[x] = (
                    Wording(CARRY, (given, results[at])) if carried else Wording(ROW, (given,))
                )
        return (*updates, *results[: owner.attrs["conditional"]])

    def around(self, node: Tensor) -> list[Body]:
        """Outermost first."""
        found = []
        while node in self.home:
            found.append(self.home[node])
            node = found[-1].owner
        return found[::-1]

    def look_inside(self, values: Values) -> dict[Body, str]:
        """Adds the values of one call of each body to `values`, and says which call that is."""
        remarks = {}
        for owner in dict.fromkeys(body.owner for body in self.bodies):
            call = one_call(owner, values) if owner in values else None
            if call is not None:
                values |= call.values
                (body,) = (x for x in self.bodies if x.owner is owner and x.function is call.body)
                rounds = f"values of round {call.number + 1} of {call.out_of}"
                remarks[body] = "taken" if owner.primitive is p.COND else rounds
        return remarks


def _item(owner: Tensor, at: int) -> Wording:
    if owner.primitive is p.COND:
        if_true, if_false = (side.results[at] for side in owner.attrs["branches"])
        return Wording(CHOSEN, (if_true, owner.inputs[0], if_false))
    results = owner.attrs["body"].results
    if at == len(results):
        return Wording(TAKEN, ())
    return Wording(LAST if at < owner.attrs["carries"] else STACKED, (results[at],))


def loop_title(reverse: bool, test: str | None) -> str:
    return f"each round, while {test}" if test else "each round" + ", last row first" * reverse


def branch_title(side: int, condition: str) -> str:
    return f"if {'not ' * side}{condition}"
