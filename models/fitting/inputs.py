"""From what users pass (arrays, lists, DataFrames, dicts of columns) to checked arrays.

Some messages repeat a phrase of scikit-learn's, because its estimator checks look for it.
"""

import math
import numbers
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigraph.support.errors import DTypeError, InvalidArgumentError, ShapeError

Array = np.ndarray[Any, np.dtype[Any]]


class Data(NamedTuple):
    X: Array
    """(rows, features), in the user's own dtype and memory, since it may be large."""
    y: Array
    weights: Array | None
    names: list[str] | None
    """The features' names, if they came with any."""

    @property
    def labels(self) -> list[str]:
        return self.names or default_names(self.X.shape[1])

    def take(self, rows: Array) -> "Data":
        weights = None if self.weights is None else self.weights[rows]
        return Data(self.X[rows], self.y[rows], weights, self.names)

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))


def default_names(count: int) -> list[str]:
    return ["x"] if count == 1 else [f"x{at}" for at in range(count)]


def training_data(X: Any, y: Any, sample_weight: Any = None) -> Data:
    """The checked rows, less those of weight zero, which have no say in a fit."""
    matrix, names = features(X)
    if y is None:
        raise InvalidArgumentError("A fit requires y to be passed, but the target y is None.")
    target = _per_row(y, "y", len(matrix))
    if sample_weight is None:
        return Data(matrix, target, None, names)
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(len(matrix), sample_weight)
    weights = _per_row(sample_weight, "sample_weight", len(matrix))
    if weights.min() < 0:
        raise InvalidArgumentError(f"sample_weight is negative in row {weights.argmin()}.")
    if not weights.any():
        raise InvalidArgumentError("Every sample_weight is zero, which leaves nothing to fit.")
    data = Data(matrix, target, weights, names)
    return data if weights.all() else data.take(weights > 0)


def features(X: Any, wanted: Sequence[str] | None = None) -> tuple[Array, list[str] | None]:
    """X as a matrix, and its columns' names. Named columns are picked and ordered as `wanted`."""
    if hasattr(X, "toarray"):
        raise DTypeError("X is sparse, which is not supported. Pass X.toarray().")
    if getattr(X, "ndim", None) == 1 and isinstance(getattr(X, "name", None), str):
        X = {X.name: X}
    keys = list(X) if isinstance(X, Mapping) else list(getattr(X, "columns", ()))
    names = [str(key) for key in keys] if any(isinstance(key, str) for key in keys) else None
    if names and wanted is not None and names != list(wanted):
        key_of = dict(zip(names, keys))
        for name in wanted:
            if name not in key_of:
                raise InvalidArgumentError(
                    f"The model was fitted on a column {name!r}, but X has only {listed(names)}."
                )
        keys, names = [key_of[name] for name in wanted], list(wanted)
        X = {key: X[key] for key in keys}
    if names and len(set(names)) < len(names):
        repeated = max(names, key=names.count)
        raise InvalidArgumentError(f"X has two columns named {repeated!r}. Rename or drop one.")

    if isinstance(X, Mapping) and keys:
        columns = [numbers_in(X[key], f"Column {key!r} of X") for key in keys]
        if any(column.shape != (columns[0].size,) for column in columns):
            shapes = ", ".join(f"{key!r} {column.shape}" for key, column in zip(keys, columns))
            raise ShapeError(f"The columns of X must be 1-D and of one length, not {shapes}.")
        matrix = np.array(columns).T
    else:
        matrix = numbers_in(X, "X", names)
    if matrix.ndim not in (1, 2):
        raise ShapeError(f"X must be (rows,) or (rows, features), but has shape {matrix.shape}.")
    if matrix.size == 0:
        lacking = "feature(s)" if len(matrix) else "sample(s)"
        raise ShapeError(
            f"X has 0 {lacking} (shape={matrix.shape}) while a minimum of 1 is required."
        )
    return matrix.reshape(len(matrix), -1), names


def _per_row(values: Any, what: str, rows: int) -> Array:
    vector = numbers_in(values, what)
    if vector.shape not in ((rows,), (rows, 1)):
        raise ShapeError(
            f"X has {rows} rows, so {what} must have shape ({rows},), not {vector.shape}."
        )
    if vector.ndim == 2 and (category := sklearn_type("DataConversionWarning")):
        message = f"A column-vector {what} was passed when a 1d array was expected."
        warnings.warn(message, category, stacklevel=4)
    return vector.reshape(rows).astype(np.float64, copy=False)


def numbers_in(values: Any, what: str, names: Sequence[str] | None = None) -> Array:
    """`values` as an array of finite real numbers, or an error that names the first bad cell."""

    def place(index: Sequence[Any]) -> str:
        column = f", column {names[index[1]] if names else int(index[1])!r}" if index[1:] else ""
        return f"in row {index[0] if index else 0}{column} (counting from 0)"

    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ShapeError(f"The rows of {what} must all have one length: {error}") from None
    if array.dtype.kind == "c":
        raise DTypeError(f"Complex data not supported, but {what} is {array.dtype}.")
    if array.dtype.kind in "mM":
        raise DTypeError(f"{what} holds dates or times. Convert them to numbers, such as days.")
    if array.dtype.kind not in "fiub":
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            for index in np.ndindex(array.shape):
                try:
                    float(array.item(index))
                except (TypeError, ValueError, OverflowError) as error:
                    raise DTypeError(
                        f"{what} has {array.item(index)!r:.40} {place(index)}. Make it a number, "
                        f"or leave it out ({error!s:.100})."
                    ) from None
            raise
    # A sum is finite only if every term is, and needs no array of flags as large as the data.
    with np.errstate(all="ignore"):
        suspect = array.dtype.kind == "f" and not math.isfinite(array.sum())
    if suspect and not (finite := np.isfinite(array)).all():
        index = np.unravel_index(finite.argmin(), array.shape)
        found = "NaN" if np.isnan(array[index]) else "infinity"
        raise InvalidArgumentError(
            f"{what} has {found} {place(index)}. Fill it in or drop the row."
        )
    return array


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        span = "up" if most == math.inf else f"to {most:,}"
        raise InvalidArgumentError(f"{name} is a whole number from {least} {span}, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any, *, may_be_zero: bool = False) -> float:
    finite = isinstance(value, numbers.Real) and math.isfinite(value)
    if not finite or value < 0 or (value == 0 and not may_be_zero):
        span = "from 0 up" if may_be_zero else "above 0"
        raise InvalidArgumentError(f"{name} is a number {span}, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise InvalidArgumentError(f"{name} is one of {listed(choices)}, not {value!r}.")


def listed(items: Sequence[Any], most: int = 20) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(f"{item!r:.80}" for item in items[:most]) + more


def sklearn_type(name: str) -> Any:
    """One of scikit-learn's exceptions, if the program uses scikit-learn and so could catch it."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, None)
