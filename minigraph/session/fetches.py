"""Fetches nest in lists, tuples and dicts, and results come back nested the same way."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from ..core.graph import Graph, Tensor
from ..support.errors import DTypeError


def as_tensor(item: Any, graph: Graph, role: str) -> Tensor:
    """The tensor of `graph` that a fetch or a key of the feeds stands for."""
    if isinstance(item, str):
        item = graph.get_tensor_by_name(item)
    if not isinstance(item, Tensor):
        hint = "Was its name reused for a result, as in `loss = sess.run(loss)`?"
        if item is None:
            hint = "gradients() gives None for an input that the result does not depend on."
        elif isinstance(item, Graph):
            hint = "Pass the tensors that you want from it, such as the loss."
        elif isinstance(item, Mapping):
            hint = "If these are feeds, pass them as feed_dict=."
        elif callable(item):
            hint = "Call it first: are the () missing?"
        raise DTypeError(f"Each {role} is a tensor or a name, not {type(item).__name__}. {hint}")
    graph.own(item)
    return item


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """A nest of the same types and keys, with `function` applied to each leaf."""
    if isinstance(nest, Mapping):
        pairs = {key: map_leaves(function, item) for key, item in nest.items()}
        if isinstance(nest, defaultdict):
            return defaultdict(nest.default_factory, pairs)
        return type(nest)(pairs) if isinstance(nest, dict) else pairs
    if isinstance(nest, list | tuple):
        items = [map_leaves(function, item) for item in nest]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    return function(nest)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found


def frozen(nest: Any) -> Hashable:
    """A key that is equal for equal nests of tensors."""
    if isinstance(nest, Mapping):
        return type(nest), *((type(key), key, frozen(item)) for key, item in nest.items())
    return (type(nest), *map(frozen, nest)) if isinstance(nest, list | tuple) else nest
