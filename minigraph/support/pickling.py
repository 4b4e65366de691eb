"""How graphs travel to other processes.

Pickle follows references by recursion, which a long chain of tensors would exhaust. So a tensor is
pickled as its place in the graph, and the graph as a flat table of their fields.
"""

import importlib
import sys
from typing import Any

_NOT_PICKLED = ("nodes", "lock", "building")
_NAMED: dict[tuple[str, str], Any] = {}


class PickledByName:
    """A primitive's functions do not pickle, so it is found again in the module that made it."""

    name: str
    home: str
    """The name of that module."""

    def __post_init__(self) -> None:
        frame: Any = sys._getframe()
        while frame.f_code.co_name != "<module>" and frame.f_back:
            frame = frame.f_back
        vars(self)["home"] = frame.f_globals.get("__name__", "__main__")
        _NAMED[self.home, self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.home, self.name)


def _named(module: str, name: str) -> Any:
    # A spawned worker runs the main script under another name.
    return _NAMED[importlib.import_module(module).__name__, name]


class PickledByPlace:
    graph: Any
    id: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _node_at, (self.graph, self.id)


def _node_at(graph: Any, index: int) -> Any:
    return graph.nodes[index]


class PickledAsTable:
    nodes: list[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        state = {key: value for key, value in vars(self).items() if key not in _NOT_PICKLED}
        blanks = [type(node) for node in self.nodes]
        return _blank_graph, (type(self), blanks), (state, [vars(node) for node in self.nodes])

    def __setstate__(self, state: tuple[dict[str, Any], list[dict[str, Any]]]) -> None:
        vars(self).update(state[0])
        for node, fields in zip(self.nodes, state[1]):
            vars(node).update(fields)


def _blank_graph(graph_type: Any, node_types: list[type]) -> Any:
    graph = graph_type()
    graph.nodes = [object.__new__(node_type) for node_type in node_types]
    return graph
