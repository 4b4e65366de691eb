"""A graph as a listing to read, in the manner of TF1's GraphDef."""

import json
from typing import Any, NamedTuple


class NodeDef(NamedTuple):
    name: str
    op: str
    input: list[str]
    """A name after "^" only has to run first."""

    def __str__(self) -> str:
        fields = [("name", self.name), ("op", self.op), *(("input", x) for x in self.input)]
        return "".join(f"{key}: {json.dumps(text, ensure_ascii=False)}\n" for key, text in fields)


class GraphDef(NamedTuple):
    node: list[NodeDef]

    def __str__(self) -> str:
        bodies = (str(node)[:-1].replace("\n", "\n  ") for node in self.node)
        return "".join(f"node {{\n  {body}\n}}\n" for body in bodies)

    def __repr__(self) -> str:
        return str(self)


def listing(graph: Any) -> GraphDef:
    return GraphDef([NodeDef(x.label, x.op.type, _inputs(x)) for x in graph.nodes])


def _inputs(node: Any) -> list[str]:
    read = [("" if node.has_value else "^") + x.label for x in node.inputs + node.size_inputs]
    return read + ["^" + x.label for x in node.after]
