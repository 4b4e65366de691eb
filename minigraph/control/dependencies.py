"""What `control_dependencies` does to the nodes that are built under it."""

from collections.abc import Iterable, Sequence

from .. import primitives as p
from ..core import Tensor
from ..core.context import Block
from ..core.graph import Graph, ancestors
from .bodies import Nested, read_all


class Dependencies(Nested):
    """Its nodes run after some others, and read variables as those left them."""

    def __init__(self, graph: Graph, after: Sequence[Tensor]) -> None:
        block = graph.building.block
        super().__init__(graph, without_dependencies(block))
        earlier = block.after if isinstance(block, Dependencies) else ()
        self.after: Sequence[Tensor] = (*dict.fromkeys([*earlier, *map(self.outer.read, after)]),)
        self._written = _written_on_the_way_to(self.after, graph)
        self._reads: dict[Tensor, Tensor] = {}

    def admit(self, node: Tensor) -> None:
        # An update or a read takes the variable itself for its first input.
        read_all(node, self.read, first=int(node.primitive.kind in ("read", "update")))
        self.outer.admit(node)
        node.after = tuple(self.after)

    def read(self, x: Tensor) -> Tensor:
        # A gradient needs the value that the forward pass read.
        if x in self._written and self.graph.building.role == "forward":
            if x not in self._reads:
                with self.entered():
                    self._reads[x] = x.apply(p.READ)
            x = self._reads[x]
        return self.outer.read(x)


def without_dependencies(block: Block) -> Block:
    return block.outer if isinstance(block, Dependencies) else block


def _written_on_the_way_to(tensors: Sequence[Tensor], graph: Graph) -> frozenset[Tensor]:
    """Each node's answer is noted, so that many blocks in one graph cost one walk in all."""
    noted = graph.notes["variables written"]

    def joined(nodes: Iterable[Tensor], own: Sequence[Tensor] = ()) -> frozenset[Tensor]:
        found = [frozenset(own), *(noted[x] for x in nodes)]
        largest = max(found, key=len)
        return (
            largest if all(x is largest or x <= largest for x in found) else largest.union(*found)
        )

    for node in ancestors(tensors, noted):
        if node not in noted:
            noted[node] = joined(node.needs, node.writes)
    return joined(tensors)
