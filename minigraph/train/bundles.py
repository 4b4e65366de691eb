"""Reading TensorFlow's V2 checkpoints, which it calls tensor bundles. Damage is a ValueError.

`prefix.index` is a LevelDB table. Its keys are the variables' names, and each value is a
BundleEntryProto that says where the bytes lie in one of the files `prefix.data-*`.
"""

import io
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..core import Array, DType
from ..support.errors import CheckpointError

_MAGIC, _FOOTER_BYTES = (0xDB4775248B80FB57).to_bytes(8, "little"), 48
_DTYPES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 9: "i8", 10: "b1", 19: "f2"}
_CRC_OF_BYTE: Any = np.arange(256, dtype=np.uint32)
for _ in range(8):
    _CRC_OF_BYTE = _CRC_OF_BYTE >> 1 ^ (_CRC_OF_BYTE & 1) * 0x82F63B78


def _checked(data: bytes, checksum: bytes) -> bytes:
    """`data`, if this is its masked CRC-32C.

    A loop over bytes is slow, so NumPy runs many rows at once. A CRC is linear, so 32 more rows of
    zeros, which start from one bit each, show how to carry it across a row.
    """
    width, crc, bits = math.isqrt(len(data)) + 1, 0xFFFFFFFF, 1 << np.arange(32, dtype=np.uint32)
    for byte in data[: len(data) % width]:
        crc = _CRC_OF_BYTE[(crc ^ byte) & 255] ^ crc >> 8
    rows = np.frombuffer(data, np.uint8)[len(data) % width :].reshape(-1, width)
    states = np.pad(bits, (0, len(rows)))
    for column in np.pad(rows, [(32, 0), (0, 0)]).T:
        states = _CRC_OF_BYTE[(states ^ column) & 255] ^ states >> 8
    for state in states[32:]:
        crc = np.bitwise_xor.reduce(states[:32][crc & bits != 0]) ^ state
    crc = int(crc) ^ 0xFFFFFFFF
    if (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little") != checksum:
        raise ValueError("a checksum is wrong")
    return data


def _varint(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 64, 7):
        (byte,) = stream.read(1)
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a number has no end")


def _fields(message: bytes) -> defaultdict[int, list[Any]]:
    """The values of a protocol buffer's fields, by number."""
    stream, found = io.BytesIO(message), defaultdict[int, list[Any]](list)
    while stream.tell() < len(message):
        number, kind = divmod(_varint(stream), 8)
        value = {1: 8, 5: 4}.get(kind) or _varint(stream)
        found[number].append(stream.read(value) if kind else value)
    return found


def _block(table: bytes, handle: io.BytesIO) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of a block. Each key says how much of the one before it repeats."""
    end = (start := _varint(handle)) + _varint(handle)
    block, key = _checked(table[start : end + 1], table[end + 1 : end + 5]), b""
    if block[-1]:
        raise ValueError("its index is compressed")
    # The block ends in a list of places at which a search may start, and their count.
    stream = io.BytesIO(pairs := block[: -5 - 4 * int.from_bytes(block[-5:-1], "little")])
    while stream.tell() < len(pairs):
        repeated, new, size = (_varint(stream) for _ in range(3))
        yield (key := key[:repeated] + stream.read(new)), stream.read(size)


class Bundle:
    def __init__(self, prefix: str) -> None:
        self._prefix, table = prefix, Path(prefix + ".index").read_bytes()
        if not table.endswith(_MAGIC):
            raise ValueError("its index is not a table")
        footer = io.BytesIO(table[-_FOOTER_BYTES:])
        list(_block(table, footer))  # The first block that it names is empty in a checkpoint.
        blocks = (_block(table, io.BytesIO(handle)) for _, handle in _block(table, footer))
        self.entries = {key.decode(): _fields(value) for block in blocks for key, value in block}
        header = self.entries.pop("")
        (self._shards,), big_endian = header[1], any(header[2])
        self._order = ">" if big_endian else "<"

    def described(self, name: str) -> tuple[tuple[int, ...], DType]:
        # A number that is 0 is left out of a message, so `sum` of its values gives it either way.
        entry = self.entries[name]
        if entry[7] or sum(entry[1]) not in _DTYPES:
            raise CheckpointError(f"{name!r} is partitioned, or has a dtype that minigraph lacks.")
        shape = tuple(sum(_fields(axis)[1]) for axis in _fields(b"".join(entry[2]))[2])
        return shape, np.dtype(self._order + _DTYPES[sum(entry[1])])

    def read(self, name: str) -> Array:
        entry, (shape, dtype) = self.entries[name], self.described(name)
        with open(f"{self._prefix}.data-{sum(entry[3]):05}-of-{self._shards:05}", "rb") as file:
            file.seek(sum(entry[4]))
            data = _checked(file.read(math.prod(shape) * dtype.itemsize), b"".join(entry[6]))
        return np.frombuffer(data, dtype).reshape(shape)
