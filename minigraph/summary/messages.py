"""TensorBoard's formats: a record of an event file, and a graph."""

import re
import struct
from typing import Any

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

    message = tensorboardx("proto.graph_pb2").GraphDef()
    for node in graph.nodes:
        runs_only = isinstance(node, Operation)
        inputs = ["^" * runs_only + name(x) for x in node.inputs + node.size_inputs]
        entry = message.node.add(name=name(node), op=node.primitive.name, input=inputs)
        if not runs_only:
            entry.attr["dtype"].s = dtypes.dtype_name(node.dtype).encode()
            sizes = [{"size": -1 if size is None else size} for size in node.dims or ()]
            entry.attr["_output_shapes"].list.shape.add(dim=sizes, unknown_rank=node.dims is None)
    return message
