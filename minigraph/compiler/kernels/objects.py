"""Where machine code finds the fields of Python's and NumPy's objects, and a check that they are
there. The offsets are in bytes, and are those of the C APIs of 64-bit CPython and of NumPy."""

import ctypes
import sys

import numpy as np

from ...core.errors import UnsupportedError

TYPE, HEADER = 8, 16
"""Every object has these. A scalar's value follows the header, and so does an array's address."""
FLAGS = 64
"""Of an array, as a C int."""
CONTIGUOUS_AND_ALIGNED = 0x101


def check_layout() -> None:
    """Raises on a platform where kernels would read the wrong memory."""
    # Until this much is known, `id` may be no address, and reading there could crash.
    if sys.implementation.name != "cpython" or sys.maxsize != 2**63 - 1:
        raise UnsupportedError("kernels need 64-bit CPython")
    if object.__basicsize__ != HEADER or hasattr(sys, "getobjects"):
        raise UnsupportedError("kernels cannot run on a free-threaded or trace-refs Python")

    def holds(item: object, offset: int, value: np.generic) -> bool:
        inside = offset + value.nbytes <= type(item).__basicsize__
        return inside and ctypes.string_at(id(item) + offset, value.nbytes) == value.tobytes()

    array = np.zeros((2, 3))
    fields = [(x, HEADER, x) for x in (np.dtype(code).type(101) for code in "?bhiqBHIQfd")]
    for x in (array, array[:, 1:]):
        fields += [(x, TYPE, np.uint64(id(np.ndarray))), (x, HEADER, np.uint64(x.ctypes.data))]
        fields += [(x, FLAGS, np.int32(x.flags.num))]
    if not all(holds(*field) for field in fields):
        raise UnsupportedError(f"kernels do not know the object layout of NumPy {np.__version__}")
