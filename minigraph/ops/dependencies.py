"""Making ops wait for others, and the op that is most often waited for."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from .. import primitives as p
from ..control.dependencies import Dependencies, without_dependencies
from ..core import Operation, Tensor, TensorLike, dtypes
from ..core.errors import DTypeError, user_line
from ..core.graph import convert_to_tensor, graph_of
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
        return building.setting(block=without_dependencies(building.block))
    awaited = nodes_of(list(control_inputs), "control_dependencies")
    graph = graph_of(awaited)
    return Dependencies(graph, [*map(graph.own, awaited)]).entered() if awaited else nullcontext()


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
