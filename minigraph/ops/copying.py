"""Building part of a graph again, with some tensors in it replaced."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..core.graph import Graph, Tensor, ancestors
from ..support.attributes import map_attrs
from .methods import Operation


def copied(node: Tensor, graph: Graph, new: Callable[[Tensor], Tensor], **changes: Any) -> Tensor:
    """`node` in `graph`, on the tensors that `new` gives for those it had. `changes` may give it
    a name, or other attributes."""
    attrs = map_attrs(node.attrs, new, lambda x: new(x).sizes) | changes
    blank, name = Tensor() if node.has_value else Operation(), attrs.pop("name", None)
    copy = graph.add(blank, node.primitive, [*map(new, node.inputs)], attrs, name)
    copy.after, copy.defined_at = (*copy.after, *map(new, node.after)), node.defined_at
    return copy


def substitute(tensors: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """`tensors` as they would be with `replacements` made. Only what changes is built again."""
    new = dict(replacements)
    oldest = min((node.id for node in replacements), default=sys.maxsize)
    for node in ancestors(tensors, stop_at=replacements, since=oldest):
        if node not in new and any(x in new for x in node.inputs + node.size_inputs + node.after):
            new[node] = copied(node, node.graph, lambda x: new.get(x, x))
    return [new.get(tensor, tensor) for tensor in tensors]
