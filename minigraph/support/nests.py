"""Values that nest in lists, tuples and dicts, as fetches and the state of a loop do."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """A nest of the same types and keys, with `function` applied to each leaf."""
    if isinstance(nest, Mapping):
        pairs = {key: map_leaves(function, item) for key, item in nest.items()}
        if isinstance(nest, defaultdict):
            return defaultdict(nest.default_factory, pairs)
        return type(nest)(pairs) if isinstance(nest, dict) else pairs
    if isinstance(nest, list | tuple):
        items = [map_leaves(function, item) for item in nest]
        return nest._make(items) if hasattr(nest, "_make") else type(nest)(items)
    return function(nest)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found


def packed(model: Any, values: Iterable[Any]) -> Any:
    """The inverse of `leaves`: `values` in the structure of `model`."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), model)
