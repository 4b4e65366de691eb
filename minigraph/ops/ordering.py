"""Making ops wait for others, and the op that is most often waited for."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .. import primitives as p
from ..core.graph import Tensor, TensorLike, ancestors, graph_of
from ..support import dtypes
from ..support.errors import DTypeError, user_line
from .methods import Operation
from .state import group
from .tensors import convert_to_tensor, listed, name_scope

__all__ = ["Assert", "control_dependencies"]


class _Ordering:
    """What `control_dependencies` does to each node that is built under it."""

    def __init__(self, after: Sequence[Tensor]) -> None:
        self.after = tuple(dict.fromkeys(after))
        self._updated = _updated_on_the_way_to(self.after)
        self._reads: dict[Tensor, Tensor] = {}

    def __call__(self, primitive: p.Primitive, operands: Sequence[Any]) -> Any:
        if primitive in p.GIVEN_BY_THE_RUN:
            return (), operands
        named = p.names_a_variable(primitive)
        return self.after, [*operands[:named], *map(self._read, operands[named:])]

    def _read(self, x: Any) -> Any:
        # A gradient needs the value that the forward pass read.
        stale = isinstance(x, Tensor) and x in self._updated
        if not stale or x.graph.building.gradient_of is not None:
            return x
        if x not in self._reads:
            self._reads[x] = x.apply(p.READ)
        return self._reads[x]


def _updated_on_the_way_to(tensors: Sequence[Tensor]) -> frozenset[Tensor]:
    """Each node remembers its answer, so that many blocks in one graph cost one walk in all."""

    def joined(nodes: Iterable[Tensor], own: Sequence[Tensor] = ()) -> frozenset[Tensor]:
        found = [frozenset(own), *(vars(x)["_updated"] for x in nodes)]
        largest = max(found, key=len)
        return (
            largest if all(x is largest or x <= largest for x in found) else largest.union(*found)
        )

    for node in ancestors(tensors, p.Those(lambda x: "_updated" in vars(x))):
        if "_updated" not in vars(node):
            sources = node.inputs + node.size_inputs + node.after
            vars(node)["_updated"] = joined(sources, p.updated_by(node))
    return joined(tensors)


@contextmanager
def control_dependencies(control_inputs: Iterable[Any] | None) -> Iterator[None]:
    """Ops built in the `with` block run after these, and read variables as these left them.

    Blocks add up when they nest. None clears them all.
    """
    if isinstance(control_inputs, Tensor):
        raise DTypeError(f"control_dependencies() takes a list.\n  at {user_line()}")
    waited_for = list(() if control_inputs is None else control_inputs)
    for x in waited_for:
        if not isinstance(x, Tensor):
            raise DTypeError(
                f"A control dependency is a tensor or an operation, not {x!r}.\n  at {user_line()}"
            )
    graph = graph_of(waited_for)
    outer = () if control_inputs is None else getattr(graph.building.ordering, "after", ())
    after = [*outer, *(graph.own(x).node for x in waited_for)]
    with graph.building.setting(ordering=_Ordering(after) if after else None):
        yield


def Assert(
    condition: TensorLike, data: Any, summarize: int | None = None, name: str | None = None
) -> Operation:
    """An operation that raises InvalidArgumentError unless all of `condition` holds.

    The message shows the first `summarize` elements, by default 3, of each tensor in `data`.
    """
    with name_scope(name, "Assert", [condition, *listed(data)]) as scope:
        holds = convert_to_tensor(condition, dtypes.bool_)
        shown = map(convert_to_tensor, listed(data))
        check = holds.apply(p.ASSERT, *shown, summarize=3 if summarize is None else int(summarize))
        return group(check, name=scope)
