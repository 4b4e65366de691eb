"""The dtypes under their public names. Inside the library `bool` has to stay Python's own."""

from .dtypes import bool_ as bool
from .dtypes import float16, float32, float64, int8, int16, int32, int64, string, uint8

__all__ = [
    "bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "string", "uint8",
]  # fmt: skip
