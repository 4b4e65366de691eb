"""An image as TensorBoard takes it."""

import struct
import zlib

import numpy as np

from ..core import Array


def png(image: Array) -> bytes:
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
