"""Finds NumPy's own inner loops, so that a kernel can call them with no trip back to Python.

They are reached through `PyUFuncObject`, whose leading fields are part of NumPy's documented C API.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

from ...core import DType
from .objects import HEADER


class _UFuncObject(ctypes.Structure):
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
