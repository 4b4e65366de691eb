"""Fetches nest in lists, tuples and dicts, and results come back nested the same way."""

from collections.abc import Hashable, Mapping
from typing import Any

from ..core import Operation, Tensor
from ..core.context import TOP_LEVEL
from ..core.errors import DTypeError
from ..core.graph import Graph
from ..ops.graphs import node_of


def as_fetch(item: Any, graph: Any, role: str) -> Any:
    """The tensor or operation of `graph` that a fetch or a key of the feeds stands for."""
    if isinstance(item, str):
        item = graph.get_tensor_by_name(item)
    if not isinstance(item, Tensor | Operation):
        hint = "Was its name reused for a result, as in `loss = sess.run(loss)`?"
        if item is None:
            hint = "gradients() gives None for an input that the result does not depend on."
        elif isinstance(item, Graph):
            hint = "Pass the tensors that you want from it, such as the loss."
        elif isinstance(item, Mapping):
            hint = "If these are feeds, pass them as feed_dict=."
        elif hasattr(item, "minimize"):
            hint = "Build the step once, with train = optimizer.minimize(loss), and run that."
        elif callable(item):
            hint = "Call it first: are the () missing?"
        raise DTypeError(f"Each {role} is a tensor or a name, not {type(item).__name__}. {hint}")
    TOP_LEVEL.read(graph.own(node_of(item)))
    return item


def as_tensor(item: object, graph: Graph, role: str) -> Tensor:
    return node_of(as_fetch(item, graph, role))


def frozen(nest: Any) -> Hashable:
    """A key that is equal for equal nests of tensors."""
    if isinstance(nest, Mapping):
        return type(nest), *((type(key), key, frozen(item)) for key, item in nest.items())
    return (type(nest), *map(frozen, nest)) if isinstance(nest, list | tuple) else nest
