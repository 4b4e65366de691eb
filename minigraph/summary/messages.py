"""TensorBoard's formats: a summary, a record of an event file, and a graph."""

import re
import struct
from typing import Any

from ..core import dtypes
from ..ops.graphs import Graph
from ..support.extras import require


def tensorboardx(module: str) -> Any:
    return require(f"tensorboardX.{module}", "Writing for TensorBoard")


class Summary:
    """Makes tensorboardX's message of this name, which is not imported until one is needed."""

    def __new__(cls, **fields: Any) -> Any:
        return tensorboardx("proto.summary_pb2").Summary(**fields)

    @staticmethod
    def Value(**fields: Any) -> Any:
        """One entry, such as `Value(tag="reward", simple_value=2.5)`."""
        return Summary().Value(**fields)

    @staticmethod
    def FromString(fetched: bytes) -> Any:
        """The message in the fetched value of a summary."""
        return Summary().FromString(fetched)


def record(data: bytes) -> bytes:
    """The length and then the data, each followed by its checksum."""
    checksum = tensorboardx("record_writer").masked_crc32c
    parts = struct.pack("<Q", len(data)), data
    return b"".join(part + struct.pack("<I", checksum(part)) for part in parts)


def graph_message(graph: Graph) -> Any:
    def plain(name: str) -> str:
        # In a GraphDef, ":" picks an output and "^" marks an input that only has to run first.
        text = re.sub("[:^]", "_", name)
        return text if text == name else f"{text}_{graph.by_label[name].id}"

    message = tensorboardx("proto.graph_pb2").GraphDef()
    for name, op, inputs in graph.as_graph_def().node:
        inputs = [plain(x) if x in graph.by_label else "^" + plain(x[1:]) for x in inputs]
        entry, node = message.node.add(name=plain(name), op=op, input=inputs), graph.by_label[name]
        if node.op.outputs:
            entry.attr["dtype"].s = dtypes.dtype_name(node.dtype).encode()
            sizes = [{"size": -1 if size is None else size} for size in node.dims or ()]
            entry.attr["_output_shapes"].list.shape.add(dim=sizes, unknown_rank=node.dims is None)
    return message
