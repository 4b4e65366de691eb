"""TensorBoard's formats: a record of an event file, a graph and an image."""

import re
import struct
import zlib
from typing import Any

import numpy as np

from ..core import dtypes
from ..ops.graphs import Graph
from ..support.extras import require


def tensorboardx(module: str) -> Any:
    return require(f"tensorboardX.{module}", "Writing for TensorBoard")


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


def png(image: dtypes.Array) -> bytes:
    """As in TF1, floats are stretched over the bytes, and with any below 0, 0 is in the middle."""
    height, width, channels = image.shape
    if image.dtype != np.uint8:
        good = np.isfinite(image := image.astype(np.float32)).all(-1, keepdims=True)
        low, top = image.min(initial=0, where=good), abs(image).max(initial=0, where=good)
        scale = 0 if top < 1e-6 else (127 if low < 0 else 255) / top
        image = np.where(good, image * scale + (128 if low < 0 else 0), [255, 0, 0, 255][:channels])
    # Each row starts with the number of its filter, and 0 is none.
    rows = np.pad(image.astype(np.uint8).reshape(height, -1), [(0, 0), (1, 0)])
    header = struct.pack(">IIBB3x", width, height, 8, {1: 0, 3: 2, 4: 6}[channels])
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"]
    framed = ((len(x) - 4).to_bytes(4) + x + zlib.crc32(x).to_bytes(4) for x in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
