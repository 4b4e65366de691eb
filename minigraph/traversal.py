"""Walking a graph and rebuilding parts of it, with loops, so that depth is no limit."""

import operator
import sys
from collections.abc import Container, Iterable, Mapping, Sequence

from .graph import Tensor, map_attrs


def ancestors(
    tensors: Iterable[Tensor], stop_at: Container[Tensor] = (), sizes: bool = True, since: int = 0
) -> list[Tensor]:
    """`tensors` and all they depend on, inputs first. `sizes=False` follows values alone.

    Nodes with an id below `since` are listed, but not followed.
    """
    found = set(tensors)
    unvisited = list(found)
    while unvisited:
        node = unvisited.pop()
        if node not in stop_at and node.id >= since:
            for source in node.inputs + node.size_inputs if sizes else node.inputs:
                if source not in found:
                    found.add(source)
                    unvisited.append(source)
    return sorted(found, key=operator.attrgetter("id"))


def substitute(tensors: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """`tensors` as they would be with `replacements` made. Only what changes is built again."""
    new = dict(replacements)
    oldest = min((node.id for node in replacements), default=sys.maxsize)
    for node in ancestors(tensors, stop_at=replacements, since=oldest):
        if node not in new and any(x in new for x in node.inputs + node.size_inputs):
            attrs = map_attrs(node.attrs, lambda x: new.get(x, x), lambda x: new.get(x, x).sizes)
            inputs = [new.get(x, x) for x in node.inputs]
            new[node] = node.graph.apply(node.primitive, *inputs, **attrs)
            new[node].defined_at = node.defined_at
    return [new.get(tensor, tensor) for tensor in tensors]
