"""Building part of a graph again, with some tensors in it replaced."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import primitives as p
from ..core.graph import Graph, Tensor, ancestors
from ..support.attributes import map_attrs
from .methods import Operation


def copied(node: Tensor, graph: Graph, new: Callable[[Tensor], Tensor], **changes: Any) -> Tensor:
    """`node` in `graph`, on the tensors that `new` gives for those it had. `changes` may give it
    a name, or other attributes. In another graph, a loop or a branch gets copies of its bodies."""
    attrs = map_attrs(node.attrs, new, lambda x: new(x).sizes)
    inputs = [*map(new, node.inputs)]
    if graph is node.graph and p.names_a_variable(node.primitive):
        inputs[0] = node.inputs[0]  # Only a variable's value can be replaced.
    if graph is not node.graph and changes.keys().isdisjoint(["body", "branches"]):
        attrs |= with_functions(node, lambda function: copied_function(function, graph, new))
    attrs |= changes
    blank = type(node)() if isinstance(node, Operation | p.Parameter) else Tensor()
    name = attrs.pop("name", None)
    copy = graph.add(blank, node.primitive, inputs, attrs, name)
    copy.after, copy.defined_at = (*copy.after, *map(new, node.after)), node.defined_at
    if node.steps and not copy.steps:
        with graph.building.gradient(None):
            graph.stabilise(copy)
    return copy


def with_functions(node: Tensor, change: Callable[[p.Function], p.Function]) -> dict[str, Any]:
    """The attributes that hold the bodies of `node`, if it has any, with `change` made to each."""
    bodies = tuple(map(change, p.functions_of(node)))
    return {"branches": bodies} if bodies[1:] else {"body": bodies[0]} if bodies else {}


def copied_function(
    function: p.Function,
    graph: Graph,
    outer: Callable[[Tensor], Tensor],
    copy: Callable[[Tensor, Graph, Callable[[Tensor], Tensor]], Tensor] = copied,
) -> p.Function:
    """`function` in `graph`, each of its nodes made by `copy`. It takes fresh parameters, except
    that a body with effects has to name the variables that `outer` gives."""
    new = {
        x: outer(x)
        if x.primitive is p.VARIABLE and function.effects
        else p.parameter(graph, x.dims, x.dtype, x.label)
        for x in function.parameters
    }
    for node in function.nodes:
        new[node] = copy(node, graph, new.__getitem__)
    parameters, results = (
        tuple(new[x] for x in xs) for xs in (function.parameters, function.results)
    )
    return p.Function(parameters, results, function.spare)


def inlined(function: p.Function, arguments: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """The results of a fresh copy of `function`. A parameter with no argument stands for itself."""
    new = dict(arguments)
    for node in function.nodes:
        new[node] = copied(node, node.graph, lambda x: new.get(x, x))
    return [new.get(x, x) for x in function.results]


def substitute(tensors: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """`tensors` as they would be with `replacements` made. Only what changes is built again."""
    new = dict(replacements)
    oldest = min((node.id for node in replacements), default=sys.maxsize)
    for node in ancestors(tensors, stop_at=replacements, since=oldest):
        if node not in new and any(x in new for x in node.inputs + node.size_inputs + node.after):
            new[node] = copied(node, node.graph, lambda x: new.get(x, x))
    return [new.get(tensor, tensor) for tensor in tensors]


def detached(value: Tensor, counters: Sequence[Tensor]) -> Tensor:
    """`value` as it would have been built outside all control dependencies, and outside the loops
    that have these `counters`."""
    new = {counter: value.graph.convert(0, counter.dtype) for counter in counters}
    for node in ancestors([value], stop_at=new):
        if node.primitive is p.READ:
            new[node] = node.inputs[0]
        elif node.after or any(x in new for x in node.inputs + node.size_inputs):
            new[node] = copied(node, node.graph, lambda x: new.get(x, x))
            new[node].after = ()
    return new.get(value, value)
