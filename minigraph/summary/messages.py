"""TensorBoard's formats: a record of an event file, and a graph."""

import re
import struct
from typing import Any

from .. import primitives as p
from ..core.graph import Graph, Tensor
from ..ops.methods import Operation
from ..support import dtypes
from ..support.extras import require


def tensorboardx(module: str) -> Any:
    return require(f"tensorboardX.{module}", "Writing for TensorBoard")


def record(data: bytes) -> bytes:
    """The length and then the data, each followed by its checksum."""
    checksum = tensorboardx("record_writer").masked_crc32c
    parts = struct.pack("<Q", len(data)), data
    return b"".join(part + struct.pack("<I", checksum(part)) for part in parts)


def graph_message(graph: Graph) -> Any:
    ids = {node.label: node.id for node in graph.nodes}

    def name(node: Tensor) -> str:
        # In a GraphDef, ":" picks an output and "^" marks an input that only has to run first.
        plain = re.sub("[:^]", "_", node.label)
        return plain if plain == node.label else f"{plain}_{ids[node.label]}"

    # A body lies between its parameters, which lead from the inputs, and the node that runs it.
    given = {
        parameter: x
        for node in graph.nodes
        for body in p.functions_of(node)
        for parameter, x in zip(body.parameters[::-1], node.inputs[::-1])
        if isinstance(parameter, p.Parameter) and node.gradient_of is None and parameter is not x
    }
    message = tensorboardx("proto.graph_pb2").GraphDef()
    for node in graph.nodes:
        runs_only, bodies = isinstance(node, Operation), p.functions_of(node)
        results = [x for body in bodies for x in body.results[: body.first_spare]]
        used = [given[node]] if node in given else [*node.inputs, *node.size_inputs, *results]
        inputs = ["^" * runs_only + name(x) for x in used] + ["^" + name(x) for x in node.after]
        op = "Parameter" if isinstance(node, p.Parameter) else node.primitive.name
        entry = message.node.add(name=name(node), op=op, input=inputs)
        if not (runs_only or bodies):
            entry.attr["dtype"].s = dtypes.dtype_name(node.dtype).encode()
            sizes = [{"size": -1 if size is None else size} for size in node.dims or ()]
            entry.attr["_output_shapes"].list.shape.add(dim=sizes, unknown_rank=node.dims is None)
    return message
