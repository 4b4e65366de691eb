"""Which tensors a picture shows, what it calls them, and which of them it joins.

Left out are small constants, which are written where they are used, and the working of a backward
pass, which becomes formulas.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from .. import primitives as p
from ..autodiff.marks import as_partial, derivative, whole_derivative
from ..core import Tensor, Variable, shapes
from ..core.graph import ancestors
from ..core.interpreter import Values
from .backward import ShownPass, mark_of
from .bodies import Bodies, passed_on
from .diagram import Box, shortened
from .formulas import SMALL, raised
from .python_names import is_default, told_apart
from .scopes import placements

_LONGEST_RESULT = 9


class Shown:
    def __init__(
        self,
        fetches: list[Tensor],
        backward: tuple[list[ShownPass], dict[Tensor, ShownPass]] | None,
        values: Values,
        originals: dict[Tensor, Tensor],
        names: dict[Tensor, str],
        collapse: Any,
        depth: int | None,
    ) -> None:
        """With no `backward`, the ops of a gradient have cards like any others."""
        self.passes, self.pass_of = passes, pass_of = backward or ([], {})
        self.values, self._names, self.gradient_nodes = values, names, backward is None
        self.results = [*fetches, *(y for each in passes for y in each.ys)]
        differentiated = {x for each in passes for x in each.built_by}
        kept = {*self.results, *(x for x in differentiated if x.role == "forward")}
        kept -= {x for x in kept if passed_on(x) is not None}
        used = ancestors(kept, stop_at=pass_of)
        kept |= {y for x in used if derivative(x) for y in mark_of(x).backward.ys}
        self.bodies = Bodies(kept, stop_at=pass_of)
        self.remarks = self.bodies.look_inside(values)
        nodes = [x for x in self.bodies.nodes if x not in pass_of]
        self.nodes = [x for x in nodes if x in kept or not self._is_inline(x)]
        inside = {x: [body.scope for body in self.bodies.around(x)] for x in self.nodes}
        state = {copy for copy, x in originals.items() if isinstance(x, Variable) and x.optimizer}
        self.places = placements(inside, collapse, depth, state)
        self._body_called = {body.scope: body for body in self.bodies.bodies}
        self._labels = {node.label for node in self.nodes}
        self.groups: dict[Any, list[Tensor]] = defaultdict(list)
        """The tensors that share each card."""
        for node in self.nodes:
            self.groups[self.places[node].collapsed or node].append(node)
        self.inputs: dict[Tensor, list[Tensor]] = {}
        """Those that are shown, as tensors or as gradients. What is inline is looked through."""
        for node in nodes:
            sources = self.bodies.sources(node)
            self.inputs[node] = [*dict.fromkeys(y for x in sources for y in self._through(x))]
        self._written_in: dict[Tensor, Tensor] = {}
        for node in reversed(nodes):
            inline = [x for x in node.inputs if x not in self.places]
            self._written_in |= dict.fromkeys(inline, self._written_in.get(node, node))
        named = {x: self._names[x] for x in self.nodes if self._goes_by_python_name(x)}
        self._names = told_apart(named, self.nodes)
        self.abbreviated: dict[Tensor, str] = {}
        """The result, if it is called L because each gradient would repeat a long name."""
        for y in (ys := {y for each in passes for y in each.ys if y.role == "forward"}):
            taken = "L" in {*self._labels, *self._names.values()}
            if len(ys) == 1 and len(self.name(y, y)) > _LONGEST_RESULT and not taken:
                self.abbreviated[y], self._names[y] = self.name(y, y), "L"

    def _goes_by_python_name(self, x: Tensor) -> bool:
        scope = self.places[x].collapsed
        return x in self._names and (not scope or (self.face(x) is x and is_default(scope, x)))

    def _through(self, x: Tensor) -> list[Tensor]:
        return [x] if x in self.places or x in self.pass_of else self.inputs.get(x, [])

    def _is_inline(self, node: Tensor) -> bool:
        if node.primitive is p.CONSTANT:
            unnamed = re.search(r"(^|/)Const(_\d+)?$", node.label) and node not in self._names
            return bool(unnamed) and node.attrs["value"].size <= SMALL
        if node.role == "forward" or self.gradient_nodes or passed_on(node) is not None:
            return passed_on(node) is not None
        whole = whole_derivative(node)
        return not whole or whole.x in whole.backward.ys

    def host(self, node: Tensor) -> Tensor:
        """`node`, or if it is inline, a tensor in whose formula it is written."""
        return self._written_in.get(node, node)

    def boxes(self, node: Tensor) -> Iterator[Box]:
        """Those around its card, outermost first."""
        outer = ""
        for scope in self.places[node].boxes:
            if body := self._body_called.get(scope):
                text = body.title(lambda x: self.name(x, node))
                yield scope, text + (f" ({self.remarks[body]})" if body in self.remarks else "")
            else:
                yield scope, within(scope, outer)
                outer = scope

    def face(self, node: Tensor) -> Tensor:
        """The tensor that gives its name and value to the card that `node` is part of."""
        return self.groups[self.places[self.host(node)].collapsed or self.host(node)][-1]

    def shape(self, node: Tensor) -> shapes.Shape:
        return getattr(self.values.get(node), "shape", node.dims)

    def name(self, node: Tensor, seen_from: Tensor) -> str:
        node = p.uncaptured(node)
        if node in self._names or node not in self.places:
            return shortened(self._names.get(node, node.label))
        scope = self.places[node].collapsed
        is_face = scope and self.face(node) is node
        if whole_derivative(node) and not is_face:
            return self.derivative(mark_of(node).backward.ys, mark_of(node).x, seen_from)
        boxes = [x for x in self.places[self.host(seen_from)].boxes if x not in self._body_called]
        shared = [box for box in boxes if box in self.places[node].boxes]
        # A collapsed scope lends its name to its last tensor.
        name = within(scope if scope and is_face else node.label, shared[-1] if shared else "")
        inner = boxes[len(shared) :]
        hidden = any(f"{box}/{name}" in self._labels for box in inner)
        return "../" * len(inner) + name if hidden else name

    def derivative(self, ys: Sequence[Tensor], x: Tensor, seen_from: Tensor) -> str:
        """Such as ∂y/∂x or ∂²y/∂x². A Σ stands before what is summed because it is no scalar."""

        def bracketed(name: str) -> str:
            return f"({name})" if "/" in name or " + " in name else name

        def summed(tensors: Sequence[Tensor]) -> str:
            return "Σ" if any(map(self.shape, tensors)) else ""

        of, by = as_partial(ys, x)
        top = shortened(" + ".join(self.name(y, y) for y in of[:8]), 40)
        below = (f"∂{bracketed(self.name(each, seen_from))}{raised(times)}" for each, times in by)
        order = sum(times for _, times in by)
        outer = summed(ys) if order > 1 else ""
        return f"{outer}∂{raised(order)}{summed(of)}{bracketed(top)}/{''.join(below)}"


def within(name: str, scope: str) -> str:
    """`name` as it reads inside the box of `scope`."""
    if name == scope:
        scope = scope.rpartition("/")[0]
    return shortened(name.removeprefix(scope + "/") if scope else name)
