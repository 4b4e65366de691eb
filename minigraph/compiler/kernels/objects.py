"""Where machine code finds the fields of Python's and NumPy's objects, and a check that they are
there. The offsets are in bytes, and are those of the C APIs of 64-bit CPython and of NumPy."""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core import DType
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


class _UFuncObject(ctypes.Structure):
    """The leading fields of `PyUFuncObject`, which lead to NumPy's own inner loops."""

    _fields_ = (
        ("object_header", ctypes.c_byte * HEADER),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


def inner_loop(ufunc: Any, dtypes: Sequence[DType]) -> tuple[int, int] | None:
    """The address of the loop and that of its data, if there is one for these inputs and result."""
    fields = _UFuncObject.from_address(id(ufunc))
    signature = f"{''.join(x.char for x in dtypes[:-1])}->{dtypes[-1].char}"
    as_documented = (fields.nin, fields.nout, fields.ntypes) == (ufunc.nin, 1, ufunc.ntypes)
    if not as_documented or signature not in ufunc.types:
        return None
    at = ufunc.types.index(signature)
    function, data = fields.functions[at], fields.data[at] if fields.data else None
    return (function, data or 0) if function else None
