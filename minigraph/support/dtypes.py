"""Dtypes, and turning users' values into arrays without changing them.

A dtype is a plain `numpy.dtype`. The defaults are TF1's: a Python float is float32 and an int is
int32. Text is an object array of bytes.
"""

import contextvars
import numbers
import reprlib
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .dask_values import holds_dask
from .errors import DTypeError, ShapeError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

float16: DType = np.dtype("float16")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
uint8: DType = np.dtype("uint8")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
bool_: DType = np.dtype("bool")
string: DType = np.dtype("object")

_TF1_SPELLINGS = {"float": float32, float: float32, "string": string, str: string, bytes: string}


def _float_errors(overflow: Literal["ignore", "raise"]) -> contextvars.Context:
    """NumPy keeps its error state in a context variable, and running in a copy of a ready-made
    context costs a tenth of entering `np.errstate`."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore", over=overflow)
    return context


IEEE_ARITHMETIC = _float_errors(overflow="ignore")
_OVERFLOW_RAISES = _float_errors(overflow="raise")


def as_dtype(spec: Any) -> DType:
    """The dtype for any of its spellings: `float32`, `"float"`, `np.float32` and so on."""
    try:
        dtype: DType = _TF1_SPELLINGS[spec] if spec in _TF1_SPELLINGS else np.dtype(spec)
    except TypeError:
        raise DTypeError(f"{spec!r} is not a dtype. Use one such as float32 or int32.") from None
    if dtype.kind in "SUO":
        return string
    if spec is None or dtype.kind not in "fiub" or dtype.itemsize > 8:
        raise DTypeError(f"The dtype {spec} is not supported. Use a float, an integer or bool.")
    return np.dtype(dtype.name)


def working(dtype: DType) -> DType:
    """The dtype for sums and squares on the way to a result. float16 ends at 65,504."""
    return float32 if dtype == float16 else dtype


def dtype_name(dtype: DType) -> str:
    return "string" if dtype == string else dtype.name


def to_array(value: Any, dtype: DType | None = None) -> Array:
    """`value` as an array of `dtype`, or of its natural dtype. It may share memory with `value`.

    Rounding is allowed. Any other change, such as 2.9 to an int or 1e200 to float32, is an error.
    """
    array = value if type(value) is np.ndarray else _read(value)
    if dtype is None:
        dtype = _natural_dtype(array, keep_width=hasattr(value, "dtype") or _holds_arrays(value))
    if dtype.kind == "O":
        return _to_text(array)
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "fiub":
        array = _to_numbers(array, dtype)
    if dtype.kind == "f":
        try:
            return _OVERFLOW_RAISES.copy().run(array.astype, dtype)
        except FloatingPointError:
            with np.errstate(over="ignore"):
                changed = np.isfinite(array) & ~np.isfinite(array.astype(dtype))
    else:
        converted = IEEE_ARITHMETIC.copy().run(array.astype, dtype)
        changed = converted != array
        if not changed.any():
            return converted
    raise DTypeError(
        f"{dtype} cannot hold the value {array[changed].flat[0]}. "
        "Use a dtype that can, or round the value first."
    )


def _read(value: Any) -> Array:
    if hasattr(value, "recordmask") and np.ma.is_masked(value):
        raise DTypeError("A masked array has missing values. Fill or drop them first.")
    if holds_dask(value):
        raise DTypeError(
            "This would gather a Dask collection into memory. If it is small, pass its .compute(). "
            "Otherwise feed it whole to a placeholder in Session.run()."
        )
    try:
        return np.asarray(value)
    except DTypeError:
        raise
    except ValueError:
        raise ShapeError(f"The rows of {reprlib.repr(value)} differ in length.") from None


def _holds_arrays(value: Any) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return hasattr(value, "__array__")


def _natural_dtype(array: Array, keep_width: bool) -> DType:
    kind = array.dtype.kind
    if kind == "O" and not any(isinstance(item, str | bytes) for item in array.flat):
        return int64 if all(isinstance(item, int) for item in array.flat) else float64
    if kind == "f" and not keep_width:
        return float32
    if kind == "i" and not keep_width:
        return int32 if np.array_equal(array, array.astype(int32)) else int64
    return as_dtype(array.dtype)


def _to_numbers(array: Array, dtype: DType) -> Array:
    for item in array.astype(object).flat:
        if array.dtype.kind != "O" or not isinstance(item, numbers.Real | np.bool_):
            raise DTypeError(f"Expected numbers of dtype {dtype}, but got {reprlib.repr(item)}.")
    try:
        whole = dtype.kind != "f" and all(isinstance(item, int) for item in array.flat)
        return array.astype(dtype if whole else float64)
    except OverflowError:
        raise DTypeError(f"{dtype} cannot hold {reprlib.repr(array.tolist())}.") from None


def _to_text(array: Array) -> Array:
    items = array.ravel().tolist()
    if not all(isinstance(item, str | bytes) for item in items):
        raise DTypeError(f"Expected text, but got {reprlib.repr(array.tolist())}.")
    encoded = [item.encode() if isinstance(item, str) else item for item in items]
    return np.array(encoded, dtype=object).reshape(array.shape)
