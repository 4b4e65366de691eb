"""Converting and checking fed values."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import length_hint
from typing import Any

import numpy as np

from ..compiler.cache import batch_axis
from ..compiler.rows import stand_in
from ..core import Array, DType, Operation, Tensor, shapes
from ..core.dtypes import to_array
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError
from ..ops.graphs import node_of
from ..support.dask_values import disk_shuffles, on_dask

# An array with this many elements is left in its own dtype, for the plan to convert by tiles.
_CONVERTED_BY_THE_PLAN = 2**19


def converted(tensor: Tensor, value: Any) -> Any:
    """`value` as a NumPy array or scalar that a plan can take for `tensor`, or as a Dask array."""
    if isinstance(value, np.ndarray):
        if value.size >= _CONVERTED_BY_THE_PLAN and plan_converts(tensor, value.dtype):
            return to_array(value, value.dtype)
    elif on_dask(value):
        return _dask_array(tensor, value)
    array = to_dtype_of(tensor, value)
    return array if array.ndim or array.dtype.kind == "O" else array[()]


def unnested(feed_dict: Any) -> dict[Any, Any]:
    """A key may be a tuple of tensors, such as an LSTM's state, with a value for each."""
    if not isinstance(feed_dict, Mapping | None):
        raise DTypeError(
            f"Feeds come in a dict such as {{x: value}}, not a {type(feed_dict).__name__}. "
            "To fetch several tensors, put them in one list: run([a, b])."
        )
    flat = {}
    for key, value in (feed_dict or {}).items():
        if not isinstance(key, tuple):
            flat[key] = value
        elif length_hint(value, -1) != len(key):
            raise InvalidArgumentError(f"The feed for {key} needs {len(key)} values.")
        else:
            flat |= unnested(dict(zip(key, value)))
            flat.update(key.further_feeds(value) if hasattr(key, "further_feeds") else ())
    return flat


def plan_converts(tensor: Tensor, dtype: DType) -> bool:
    return dtype.char in "efd?bBhHiIlLqQ" and dtype.isnative and tensor.dtype.kind != "O"


def _dask_array(tensor: Tensor, value: Any) -> Any:
    """A Dask collection as an array of known shape, in a dtype that a plan takes for `tensor`."""
    import dask.array

    array = value.to_dask_array() if hasattr(value, "to_dask_array") else dask.array.asarray(value)
    if hasattr(value, "to_dask_array") and disk_shuffles(array):
        # As they were written, the columns of one frame share its shuffle.
        shape, parts = (math.nan, *array.shape[1:]), value.to_delayed(optimize_graph=False)
        blocks = [dask.array.from_delayed(x.to_numpy(), shape, array.dtype) for x in parts]
        array = dask.array.concatenate(blocks)
    if math.isnan(array.size):
        array = array.copy().compute_chunk_sizes()
    if not array.ndim or array.shape[row_axis(tensor, array)] < 2:
        raise ShapeError(
            f"The Dask array for {tensor.name!r} has shape {array.shape}, which is too few rows to "
            f"share out. Feed value.compute().{tensor.built_at}"
        )
    if plan_converts(tensor, array.dtype):
        return array
    convert = partial(to_dtype_of, stand_in(tensor))
    return array.map_blocks(convert, meta=np.empty((0,) * array.ndim, tensor.dtype))


def row_axis(tensor: Tensor, array: Array) -> int:
    return batch_axis(tensor) if batch_axis(tensor) < array.ndim else 0


def to_dtype_of(tensor: Tensor, value: object) -> Array:
    try:
        return to_array(value, tensor.dtype)
    except InvalidArgumentError as error:
        raise type(error)(f"Cannot feed {tensor.name!r}. {error}{tensor.built_at}") from None


def check_shape(tensor: Tensor, shape: tuple[int, ...]) -> None:
    dims = tensor.dims
    if dims is None or shapes.compatible(dims, shape):
        return
    cure = "Reshape the value, or declare the size that varies as None."
    if shapes.compatible(dims, (*shape, 1)):
        cure = "To make a column, feed value[:, None] or value.reshape(-1, 1)."
    elif shapes.compatible(dims, (1, *shape)):
        cure = "To feed one row, wrap it in a list: [value]."
    elif shapes.compatible((*dims, 1), shape):
        cure = "To flatten a column, feed value[:, 0]."
    elif shapes.compatible(dims, shape[::-1]):
        cure = "It looks transposed: try value.T."
    raise ShapeError(
        f"{tensor.name!r} has shape {tensor.shape}, but was fed shape {shape}. {cure}"
        f"{tensor.built_at}"
    )


def check_feedable(tensors: Sequence[Tensor | Operation]) -> None:
    for tensor, count in Counter(tensors).items():
        if isinstance(tensor, Operation):
            problem = "is an operation"
        elif count > 1:
            problem = "is fed twice"
        elif tensor in tensor.graph.notes["fixed sizes"]:
            problem = "has fixed another tensor's shape. Make it a placeholder_with_default()"
        elif any(tensor in set(sparse[:2]) for sparse in tensor.graph.notes["retained"]):
            problem = "comes from sparse_retain(), whose inputs a product reads. Feed those"
        else:
            continue
        raise InvalidArgumentError(
            f"Cannot feed {tensor.name!r}: it {problem}.{node_of(tensor).built_at}"
        )


def check_none_missing(placeholders: Iterable[Tensor], fed: Iterable[Tensor]) -> None:
    missing = list(placeholders)
    if not missing:
        return
    cure = f"Add {'them' if missing[1:] else 'it'} to feed_dict."
    named = {x.label for x in missing} - {"Placeholder"}
    if named & {x.label.rstrip("0123456789").removesuffix("_") for x in fed}:
        cure += " If a notebook cell built it twice, call reset_default_graph() and build again."
    listing = "".join(
        f"\n  {x.name!r} of shape {x.shape}, built at {x.defined_at}" for x in missing
    )
    raise InvalidArgumentError(
        f"This run needs a value for {', '.join(repr(x.name) for x in missing)}. {cure}{listing}"
    )
