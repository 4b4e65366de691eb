"""Dtypes, and turning users' values into arrays without changing them.

A dtype is a plain `numpy.dtype`. The defaults are TF1's: a Python float is float32 and an int is
int32. Text is an object array of bytes.
"""

import contextvars
import numbers
import reprlib
import sys
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import DTypeError, ShapeError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = DType | type | str | None

float16, float32, float64 = (np.dtype[Any](f"float{bits}") for bits in (16, 32, 64))
int32, int64, bool_, string = map(np.dtype[Any], ["int32", "int64", "bool", "object"])
_TF1_SPELLINGS: dict[object, DType] = {"float": float32, float: float32, "string": string}

# Running in a copy of this context costs a tenth of entering `np.errstate(over="raise")`.
_OVERFLOW_RAISES = contextvars.Context()
_OVERFLOW_RAISES.run(np.seterr, all="ignore", over="raise")


def as_dtype(spec: DTypeLike) -> DType:
    """The dtype for any of its spellings: `float32`, `"float"`, `np.float32` and so on."""
    try:
        dtype = _TF1_SPELLINGS[spec] if spec in _TF1_SPELLINGS else np.dtype(spec)
    except TypeError:
        raise DTypeError(f"{spec!r} is not a dtype. Use one such as float32 or int32.") from None
    if dtype.kind in "SUO":
        return string
    if spec is None or dtype.kind not in "fiub" or dtype.itemsize > 8:
        raise DTypeError(f"The dtype {spec} is not supported. Use a float, an integer or bool.")
    return np.dtype(f"{dtype.kind}{dtype.itemsize}")


def dtype_name(dtype: DType) -> str:
    return "string" if dtype == string else dtype.name


def to_array(value: object, dtype: DType | None = None) -> Array:
    """`value` as an array of `dtype`, or of its natural dtype. It may share memory with `value`.

    Rounding is allowed. Any other change, such as 2.9 to an int or 1e200 to float32, is an error.
    """
    array = value if type(value) is np.ndarray else _read(value)
    dtype = _natural_dtype(array, value) if dtype is None else dtype
    if dtype.kind == "O":
        return _to_text(array)
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "fiub":
        array = _to_numbers(array, dtype)
    try:
        converted = _OVERFLOW_RAISES.copy().run(array.astype, dtype)
        if dtype.kind == "f" or not (changed := converted != array).any():
            return converted
    except FloatingPointError:
        changed = np.isfinite(array) & (abs(array) > np.finfo(dtype).max)
    raise DTypeError(
        f"{dtype} cannot hold the value {array[changed].flat[0]}. "
        "Use a dtype that can, or round the value first."
    )


def _read(value: Any) -> Array:
    if hasattr(value, "recordmask") and np.ma.is_masked(value):
        raise DTypeError("A masked array has missing values. Fill or drop them first.")
    level = [value] if "dask" in sys.modules else []
    for _ in range(64):  # NumPy's limit on dimensions, which ends a list that holds itself.
        if {float, int, bool}.issuperset(map(type, level)):
            break
        if any(map(sys.modules["dask"].is_dask_collection, level)):
            raise DTypeError(
                "This would gather a Dask collection into memory. If it is small, pass its "
                ".compute(). Otherwise feed it whole to a placeholder in Session.run()."
            )
        level = list(chain.from_iterable(x for x in level if isinstance(x, list | tuple)))
    try:
        return np.asarray(value)
    except DTypeError:
        raise
    except ValueError:
        raise ShapeError(f"The rows of {reprlib.repr(value)} differ in length.") from None


def _natural_dtype(array: Array, value: object) -> DType:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    kind, python_numbers = array.dtype.kind, not hasattr(value, "__array__")
    if kind == "O" and not any(isinstance(item, str | bytes) for item in array.flat):
        return int64 if all(isinstance(item, int) for item in array.flat) else float64
    if kind == "i" and python_numbers:
        return int32 if np.array_equal(array, array.astype(int32)) else int64
    return float32 if kind == "f" and python_numbers else as_dtype(array.dtype)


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
    items = [x.encode() if isinstance(x, str) else x for x in array.ravel().tolist()]
    if not all(isinstance(item, bytes) for item in items):
        raise DTypeError(f"Expected text, but got {reprlib.repr(array.tolist())}.")
    return np.array(items, dtype=object).reshape(array.shape)
