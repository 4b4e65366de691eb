"""Which tensors a picture shows, what it calls them, and which of them it joins.

Left out are small constants, which are written where they are used, the nodes of a backward pass,
which become formulas, and nodes that only see to shapes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .. import primitives as p
from ..core.graph import Tensor, ancestors
from ..gradcheck.replica import Values
from ..support import shapes
from .backward import Backward
from .diagram import shortened
from .formulas import SMALL
from .scopes import places

_SHAPE_ONLY = (p.BROADCAST, p.ENSURE_SHAPE, p.AS_MATRIX, p.RESHAPE, p.EXPAND_DIMS, p.SUM_TO)


class Shown:
    def __init__(
        self,
        fetches: list[Tensor],
        back: Backward,
        values: Values,
        collapse: Any,
        state: set[Tensor],
    ) -> None:
        self.back, self.values = back, values
        self.results = [*fetches, *back.passes]
        kept = {*self.results, *(x for totals in back.passes.values() for x in totals)}
        nodes = [x for x in ancestors(kept, stop_at=back.known) if x not in back.known]
        self.nodes = [x for x in nodes if x in kept or not self._is_inline(x)]
        self.places = places(self.nodes, collapse, state)
        self._labels = {node.label for node in self.nodes}
        self.users: dict[Tensor, list[Tensor]] = defaultdict(list)
        self.groups: dict[Any, list[Tensor]] = defaultdict(list)
        """The tensors that share each card."""
        for node in self.nodes:
            self.groups[self.places[node].collapsed or node].append(node)
            for x in self.inputs(node):
                self.users[x].append(node)

    def _is_inline(self, node: Tensor) -> bool:
        if node.primitive is not p.CONSTANT:
            return self.only_shapes(node)
        unnamed = re.search(r"(^|/)Const(_\d+)?$", node.label)
        return bool(unnamed) and node.attrs["value"].size <= SMALL

    def only_shapes(self, node: Tensor) -> bool:
        if node.gradient_of is None or node.primitive not in _SHAPE_ONLY:
            return False
        sums = self.shape(node) not in (None, self.shape(node.inputs[0]))
        return not (node.primitive is p.SUM_TO and sums)

    def inputs(self, node: Tensor) -> Iterator[Tensor]:
        """The inputs that are shown, as tensors or as gradients."""
        for x in dict.fromkeys(node.inputs + node.size_inputs):
            while x not in self.places and x not in self.back.known and x.inputs:
                x = x.inputs[0]
            if x in self.places or x in self.back.known:
                yield x

    def shape(self, node: Tensor) -> shapes.Shape:
        return self.values[node].shape if node in self.values else node.dims

    def full_name(self, node: Tensor) -> str:
        """A collapsed scope lends its name to its last tensor."""
        scope = self.places[node].collapsed
        return scope if scope and self.groups[scope][-1] is node else node.label

    def name(self, node: Tensor, seen_from: Tensor) -> str:
        boxes = self.places[seen_from].boxes
        shared = [box for box in boxes if box in self.places[node].boxes]
        name = within(self.full_name(node), shared[-1] if shared else "")
        inner = boxes[len(shared) :]
        hidden = any(f"{box}/{name}" in self._labels for box in inner)
        return "../" * len(inner) * hidden + name

    def derivative(self, y: Tensor, x: Tensor, seen_from: Tensor) -> str:
        of, by = (f"({n})" if "/" in n else n for n in (self.name(y, y), self.name(x, seen_from)))
        return f"∂{'Σ' * bool(self.shape(y))}{of}/∂{by}"


def within(name: str, scope: str) -> str:
    """`name` as it reads inside the box of `scope`."""
    if name == scope:
        scope = scope.rpartition("/")[0]
    return shortened(name.removeprefix(scope + "/") if scope else name)
