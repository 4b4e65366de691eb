"""The checks that an op's inputs fit it and each other, and that its result can be held."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import dtypes, shapes
from .attributes import Deferred, tensors_in
from .dtypes import DType, to_array
from .errors import DTypeError, ResourceExhaustedError, ShapeError

# A tensor that has to be held whole may take this much. Feeds that go by tiles may be larger.
MAX_TENSOR_BYTES = 64 * 2**30

_KINDS = {
    "f": ("f", "floats"),
    "n": ("fiu", "numbers"),
    "b": ("b", "booleans"),
    "i": ("iu", "integers"),
}


def shared_dtype(operands: Sequence[Any], floats: bool) -> DType:
    """A tensor decides. Without one an array does, and then a float among the numbers."""
    for tensor in tensors_in(operands):
        dtype: DType = tensor.dtype
        return dtype
    found = [(to_array(x).dtype, hasattr(x, "dtype")) for x in operands]
    dtype = max(found, key=lambda pair: (pair[0].kind == "f", pair[1]))[0]
    return dtypes.float32 if floats and dtype.kind in "iu" else dtype


def letters_for(takes: str, operands: Sequence[Any]) -> str:
    return takes.ljust(len(operands), takes[-1])


def typed_inputs(graph: Any, takes: str, operands: Sequence[Any]) -> tuple[tuple[Any, ...], DType]:
    """The operands as tensors of `graph`, and the dtype that they share. See `Primitive.takes`."""
    letters = letters_for(takes, operands)
    sharing = [x for x, letter in zip(operands, letters) if letter in "fna"]
    shared = shared_dtype(sharing, "f" in letters) if sharing else dtypes.bool_
    inputs = []
    for operand, letter in zip(operands, letters):
        wanted = shared if letter in "fna" else dtypes.bool_ if letter == "b" else None
        x = graph.own(operand) if isinstance(operand, Deferred) else graph.convert(operand, wanted)
        if not x.has_value and letter != "*":
            raise DTypeError(f"{x.name!r} is an operation, which has no value to compute with.")
        kinds, described = _KINDS.get(letter, ("fiubO", ""))
        if x.dtype.kind not in kinds:
            raise DTypeError(f"Expected {described}, but {x.name!r} is {x.dtype}. Use cast().")
        if letter in "fna" and x.dtype != shared:
            raise DTypeError(
                f"The inputs must have one dtype, but {x.name!r} is {x.dtype} and another is "
                f"{shared}. Convert one with cast(x, {shared})."
            )
        inputs.append(x.operand)
    return tuple(inputs), shared


def check_pairing(node: Any, a: shapes.Shape, b: shapes.Shape) -> None:
    """Refuse a user's (n, 1) against (n,): it runs, and quietly fits every row to every target."""
    if node.gradient_of is not None or a is None or b is None or {len(a), len(b)} != {1, 2}:
        return
    (rows, width), (length,) = (a, b) if len(a) == 2 else (b, a)
    column, vector = node.inputs if len(a) == 2 else node.inputs[::-1]
    on_purpose = column.primitive.name == "ExpandDims" or None in column.attrs.get("key", ())
    declared = [x.dims is not None and x.dims[0] is not None for x in (column, vector)]
    by_chance = declared[0] != declared[1]
    if width == 1 and rows == length and (rows or 0) > 1 and not (on_purpose or by_chance):
        raise ShapeError(
            f"The shapes {shapes.show(a)} and {shapes.show(b)} would broadcast to "
            f"({rows}, {rows}), pairing every row with every other. For one result a row, use "
            "reshape(column, [-1]). For all pairs, write the column as x[:, None]."
        )


def check_size(shape: shapes.Shape, dtype: DType, tensor: Any) -> None:
    nbytes = (shapes.size(shape) or 0) * dtype.itemsize
    if nbytes > MAX_TENSOR_BYTES:
        raise ResourceExhaustedError(
            f"A tensor of shape {shapes.show(shape)} would take {int(nbytes) / 2**30:,.0f} GiB, "
            f"and the limit is {MAX_TENSOR_BYTES // 2**30} GiB. Check for a wrong size or an "
            f"unintended broadcast.{tensor.built_at}"
        )


def as_declared(value: Any, shape: shapes.Shape, dtype: DType) -> Any:
    """What a primitive's `value` returned, as an array of the shape that its record promised."""
    array = np.asarray(value, dtype)
    if array.shape != shape and not shapes.compatible(array.shape, shape):
        raise ShapeError(
            f"The op's value has the shape {array.shape}, but its record says {shapes.show(shape)}."
            ' A Primitive that is not elementwise needs a `shape` rule, and kind="other".'
        )
    return array
