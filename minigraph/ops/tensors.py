"""Turning values into tensors, and saying which graph and scope new tensors go into."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ..core.graph import Graph, Tensor, TensorLike, get_default_graph, graph_of
from ..support.defaults import defaults
from ..support.dtypes import as_dtype
from ..support.errors import DTypeError, FailedPreconditionError, building, refuse

__all__ = [
    "convert_to_tensor", "device", "disable_eager_execution", "disable_v2_behavior", "name_scope",
    "reset_default_graph",
]  # fmt: skip


def convert_to_tensor(
    value: TensorLike,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: None = None,
    dtype_hint: None = None,
) -> Tensor:
    """A tensor as it is, or anything else as a constant."""
    refuse("convert_to_tensor", preferred_dtype=preferred_dtype, dtype_hint=dtype_hint)
    wanted = None if dtype is None else as_dtype(dtype)
    with building(None):
        x = value if isinstance(value, Tensor) else graph_of(value).convert(value, wanted, name)
        if wanted is not None and x.dtype != wanted:
            raise DTypeError(f"Expected {wanted}, but {x.name!r} is {x.dtype}. Use cast().")
    return x


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def reset_default_graph() -> None:
    """Start again with an empty default graph."""
    if defaults.graphs:
        raise FailedPreconditionError(
            "reset_default_graph() cannot be called inside `with Session()` or "
            "`with graph.as_default()`. Leave the block first."
        )
    defaults.use_globally(Graph())


def disable_v2_behavior() -> None:
    """Programs for `tensorflow.compat.v1` start with this. Graphs are all that minigraph has."""


disable_eager_execution = disable_v2_behavior


@contextmanager
def name_scope(
    name: str | None, default_name: str | None = None, values: Any = None
) -> Iterator[str]:
    """Prefix the names made inside, in the graph of `values` if they hold a tensor."""
    graph = graph_of(values)
    with graph.as_default(), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


def device(device_name_or_function: Any) -> AbstractContextManager[None]:
    """Accepted, and without effect: everything runs on the CPU."""
    return get_default_graph().device(device_name_or_function)
