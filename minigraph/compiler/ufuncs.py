"""Lets a kernel call NumPy's own inner loops, for `exp` and its kin and for large products.

That gives NumPy's speed and NumPy's rounding without a trip back to Python. The loops are reached
through `PyUFuncObject`, whose leading fields are part of NumPy's documented C API.
"""

import ctypes
from collections.abc import Sequence

import numpy as np

from .writer import Place, Writer, times


class _UFuncObject(ctypes.Structure):
    _fields_ = (
        ("object_header", ctypes.c_byte * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


def inner_loop(ufunc: np.ufunc, type_code: str) -> tuple[int, int] | None:
    """The address of the loop for one dtype and that of its data, if NumPy has such a loop."""
    fields = _UFuncObject.from_address(id(ufunc))
    signature = f"{type_code * ufunc.nin}->{type_code}"
    as_documented = (fields.nin, fields.nout, fields.ntypes) == (ufunc.nin, 1, ufunc.ntypes)
    if not as_documented or signature not in ufunc.types:
        return None
    at = ufunc.types.index(signature)
    function, data = fields.functions[at], fields.data[at] if fields.data else None
    return (function, data or 0) if function else None


def call_inner_loop(
    writer: Writer,
    ufunc: np.ufunc,
    places: Sequence[Place],
    sizes: Sequence[str],
    strides: Sequence[str],
) -> None:
    """Write the call. `places` ends with the output, and `strides` count elements."""
    dtype = places[0].dtype
    function, data = map(writer.slot, inner_loop(ufunc, dtype.char) or ())
    steps = [times(stride, str(dtype.itemsize)) for stride in strides]
    lists = ", ".join(
        f"({', '.join(each)},)" for each in (map(writer.address, places), sizes, steps)
    )
    writer.add(f"numpy_loop({function}, {data}, {lists})  # {ufunc.__name__}")
