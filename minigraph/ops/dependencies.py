"""Making ops wait for others, and the op that is most often waited for."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

from .. import primitives as p
from ..control.bodies import Nested, read_all
from ..core import Operation, Tensor, TensorLike, dtypes
from ..core.context import Block
from ..core.errors import DTypeError, user_line
from ..core.graph import Graph, ancestors, convert_to_tensor, graph_of
from ..support.arguments import listed
from .graphs import get_default_graph, name_scope
from .state import group, nodes_of

__all__ = ["Assert", "control_dependencies"]


def control_dependencies(
    control_inputs: Iterable[Tensor | Operation] | None,
) -> AbstractContextManager[None]:
    """Ops built in the `with` block run after these, and read variables as these left them.

    Blocks add up when they nest. None clears them all.
    """
    if isinstance(control_inputs, Tensor | Operation):
        raise DTypeError(f"control_dependencies() takes a list.\n  at {user_line()}")
    if control_inputs is None:
        building = get_default_graph().building
        return building.setting(block=_without_dependencies(building.block))
    awaited = nodes_of(list(control_inputs), "control_dependencies")
    graph = graph_of(awaited)
    return _Dependencies(graph, [*map(graph.own, awaited)]).entered() if awaited else nullcontext()


class _Dependencies(Nested):
    """Its nodes run after some others, and read variables as those left them."""

    def __init__(self, graph: Graph, after: Sequence[Tensor]) -> None:
        block = graph.building.block
        super().__init__(graph, _without_dependencies(block))
        earlier = block.after if isinstance(block, _Dependencies) else ()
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


def _without_dependencies(block: Block) -> Block:
    return block.outer if isinstance(block, _Dependencies) else block


def _written_on_the_way_to(tensors: Sequence[Tensor], graph: Graph) -> frozenset[Tensor]:
    """Each node's answer is noted, so that many blocks in one graph cost one walk in all."""
    noted = graph.notes["variables written"]

    def joined(nodes: Iterable[Tensor], own: Sequence[Tensor] = ()) -> frozenset[Tensor]:
        found = [frozenset(own), *(noted[x] for x in nodes)]
        largest = max(found, key=len)
        covers = all(x is largest or x <= largest for x in found)
        return largest if covers else largest.union(*found)  # Sharing it saves memory.

    for node in ancestors(tensors, noted):
        if node not in noted:
            noted[node] = joined(node.needs, node.writes)
    return joined(tensors)


def Assert(
    condition: TensorLike, data: object, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An operation that raises InvalidArgumentError unless all of `condition` holds.

    The message shows the first `summarize` elements, by default 3, of each tensor in `data`.
    """
    with name_scope(name, "Assert", [condition, *listed(data)]) as scope:
        holds = convert_to_tensor(condition, dtypes.bool_)
        shown = map(convert_to_tensor, listed(data))
        check = holds.apply(p.ASSERT, *shown, summarize=3 if summarize is None else int(summarize))
        return group(check, name=scope)
