"""From what users pass (arrays, lists, dicts, and pandas, polars or Arrow tables) to columns.

Some messages repeat a phrase of scikit-learn's, because its estimator checks look for it.
"""

import datetime
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from minigraph.support.dask_values import on_dask
from minigraph.support.errors import DTypeError, InvalidArgumentError, ShapeError

from .checks import Array, listed

NUMBER, DATE, TEXT = "number", "date", "text"
MAX_COLUMNS = 100_000
EPOCH = np.datetime64("1970-01-01")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[-+][\d:]+)?)?")


class Column(NamedTuple):
    kind: str
    values: Array
    """Numbers, days since 1970, or places in `levels`. A missing value is NaN."""
    levels: Sequence[str] = ()


class FileColumns(dict[str, Any]):
    """Columns that came from a file. Messages about them give a row's number in that file."""

    def __init__(self, columns: Mapping[str, Any], rows: Array) -> None:
        super().__init__(columns)
        self.rows = rows


def default_names(count: int) -> list[str]:
    return ["x"] if count == 1 else [f"x{at}" for at in range(count)]


class Source:
    """The user's X. A column is converted only when it is asked for, so others may be anything."""

    def __init__(self, X: Any) -> None:
        refuse_lazy(X)
        if hasattr(X, "toarray"):
            raise DTypeError("X is sparse, which is not supported. Pass X.toarray().")
        X = _by_columns(X)
        if getattr(X, "ndim", 1) == 1 and isinstance(getattr(X, "name", None), str) and X.name:
            X = {X.name: X}
        self.given, keys = X, _keys(X)
        self.named = any(isinstance(key, str) for key in keys)
        self._matrix = None if self.named or (keys and isinstance(X, Mapping)) else _matrix(X)
        if self._matrix is None:
            self._keys: Sequence[Any] = keys
            self.rows = _length(X, keys)
        else:
            self._keys, self.rows = range(self._matrix.shape[1]), len(self._matrix)
        if not self.rows:
            raise ShapeError("X has 0 sample(s) while a minimum of 1 is required.")
        self.rename(list(map(str, keys)) if self.named else default_names(len(self._keys)))

    def rename(self, names: list[str]) -> None:
        self.names, self._key_of = names, dict(zip(names, self._keys))
        self._converted: dict[tuple[str, bool], Column] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._key_of

    def column(self, name: str, as_text: bool = False) -> Column:
        if len(self._key_of) < len(self.names) and self.names.count(name) > 1:
            raise InvalidArgumentError(f"X has two columns named {name!r}. Rename or drop one.")
        if (name, as_text) not in self._converted:
            key = self._key_of[name]
            values = self.given[key] if self._matrix is None else self._matrix[:, key]
            self._converted[name, as_text] = self.convert(values, f"Column {name!r}", as_text)
        return self._converted[name, as_text]

    def numbers(self) -> Array | None:
        """All the columns in the user's own memory, if they are numbers in one block."""
        X = self.given
        if self._matrix is None and hasattr(X, "iloc") and len(self._key_of) == len(self.names):
            plain = all(isinstance(x, np.dtype) and x.kind in "fiu" for x in X.dtypes)
            return np.asarray(X) if plain else None
        plain = self._matrix is not None and self._matrix.dtype.kind in "fiub"
        return self._matrix if plain else None

    def row_numbers(self, rows: Array) -> Array:
        return np.asarray(self.given.rows[rows]) if self._from_file else rows

    def place(self, row: Any) -> str:
        if self._from_file:
            return f"in row {self.given.rows[row]}"
        return f"in row {row} (counting from 0)"

    @property
    def _from_file(self) -> bool:
        return isinstance(self.given, FileColumns) and len(self.given.rows) == self.rows

    def convert(self, values: Any, what: str, as_text: bool = False) -> Column:
        """Numbers, dates or text, whichever `values` holds."""
        array = _array(values, what)
        if array.shape not in ((self.rows,), (self.rows, 1)):
            raise ShapeError(
                f"X has {self.rows} rows, so {what} must have shape ({self.rows},), not "
                f"{array.shape}."
            )
        array = array.reshape(self.rows)
        as_text = as_text or _is_categorical(values)
        if not as_text and array.dtype.kind in "fiub":
            return Column(NUMBER, array)
        if not as_text and array.dtype.kind in "mM":
            return Column(DATE if array.dtype.kind == "M" else NUMBER, _days(array))

        # Each distinct cell is looked at once.
        places: dict[Any, int] = {}
        try:
            codes = np.array([places.setdefault(cell, len(places)) for cell in array.tolist()])
        except TypeError:
            codes, distinct = np.arange(self.rows), array.tolist()
        else:
            distinct = list(places)
        if as_text:
            return _text_column(distinct, codes)
        kinds, found = zip(*map(_cell, distinct))
        shares = {x: np.mean((np.array(kinds, object) == x)[codes]) for x in (NUMBER, DATE, TEXT)}
        # One marker for a missing value, such as "?", can fill most of the rows.
        shares[TEXT] *= kinds.count(TEXT) >= kinds.count(NUMBER) + kinds.count(DATE)
        if (kind := max(shares, key=lambda x: float(shares[x]))) == TEXT:
            return _text_column(distinct, codes)
        for at, other in enumerate(kinds):
            if other not in (kind, None):
                raise DTypeError(
                    f"{what} has {distinct[at]!r:.40} {self.place(np.argmax(codes == at))}, among "
                    f"{kind}s. Each argument must be a string in a column of text, and a number "
                    "in a column of numbers."
                )
        return Column(kind, np.array(found, np.float64)[codes])

    def refuse_text(self, column: Column, what: str, kind: str = NUMBER) -> None:
        if column.kind == TEXT and column.levels:
            row = np.argmax(column.values == 0)
            raise DTypeError(
                f"{what} has {column.levels[0]!r:.40} {self.place(row)}, where a {kind} is needed."
            )

    def refuse_gaps(self, values: Array, what: str, rows: Array | None = None) -> None:
        """Raise at the first NaN or infinity. `rows` says which of X's rows the values are."""
        if not (finite := np.isfinite(values)).all():
            at = finite.argmin()
            place = self.place(at if rows is None else rows[at])
            if np.isnan(values[at]):
                raise InvalidArgumentError(
                    f'{what} has NaN {place}. Fill it in, or use missing="drop" to leave out '
                    "such rows."
                )
            raise InvalidArgumentError(f"{what} has infinity {place}. Correct it or drop the row.")


def refuse_lazy(X: Any) -> None:
    if on_dask(X):
        raise InvalidArgumentError(
            "This needs its rows in memory, so call .compute() first. Only the default solver of "
            "LinearRegression and PolynomialRegression fits on Dask."
        )


def check_alignment(*tables: Any) -> None:
    """Rows are paired by position, which is a mistake if pandas' labels pair them otherwise."""
    given = [table for table in tables if not isinstance(table, np.ndarray | None)]
    parts = [x for t in given for x in (t.values() if isinstance(t, Mapping) else [t])]
    indexes = [part.index for part in parts if hasattr(part, "iloc")]
    for other in indexes[1:]:
        if len(other) == len(indexes[0]) and not other.equals(indexes[0]):
            raise InvalidArgumentError(
                f"The pandas indexes differ: one begins {listed(indexes[0][:3].tolist())} and "
                f"another {listed(other[:3].tolist())}. Align them, as with y.loc[X.index], or "
                "pass y.to_numpy() to pair the rows by position."
            )


def _by_columns(X: Any) -> Any:
    """A dict of columns for one row given as a dict, or for a list of such rows. Else X itself."""
    if isinstance(X, dict) and X:
        scalars = all(isinstance(x, str) or not hasattr(x, "__len__") for x in X.values())
        return {key: [value] for key, value in X.items()} if scalars else X
    if isinstance(X, list) and X and all(isinstance(row, dict) for row in X):
        keys = dict.fromkeys(key for row in X for key in row)
        return {key: [row.get(key) for row in X] for key in keys}
    return X


def _keys(X: Any) -> list[Any]:
    if isinstance(X, np.ndarray):
        return list(X.dtype.names or ())
    if isinstance(X, Mapping):
        return list(X)
    # An Arrow table's `columns` are the values.
    return list(X.column_names if hasattr(X, "column_names") else getattr(X, "columns", ()))


def _length(X: Any, keys: Sequence[Any]) -> int:
    if not isinstance(X, Mapping):
        return len(X)
    lengths = {key: len(X[key]) if hasattr(X[key], "__len__") else None for key in keys}
    if None in lengths.values() or len(set(lengths.values())) > 1:
        raise ShapeError(f"The columns of X must be 1-D and of one length, not {lengths!r:.200}.")
    return len(X[keys[0]])


def _matrix(X: Any) -> Array:
    matrix = _array(X, "X")
    if matrix.ndim not in (1, 2):
        raise ShapeError(f"X must be (rows,) or (rows, features), but has shape {matrix.shape}.")
    if matrix.ndim == 2 and not matrix.shape[1]:
        raise ShapeError(
            f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    if matrix.ndim == 2 and matrix.shape[1] > MAX_COLUMNS:
        raise ShapeError(
            f"X has {matrix.shape[1]:,} columns, more than the limit of {MAX_COLUMNS:,}. It should "
            "have a row for each sample."
        )
    return matrix if matrix.ndim == 2 else matrix[:, None]


def _array(values: Any, what: str) -> Array:
    if isinstance(values, np.ma.MaskedArray):
        numeric = values.dtype.kind in "fiub"
        values = np.where(values.mask, np.nan if numeric else np.array(None), values.data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ShapeError(f"The rows of {what} must all have one length: {error}") from None
    if array.dtype.kind == "c":
        raise DTypeError(f"Complex data not supported, but {what} is {array.dtype}.")
    # NumPy would make the text "nan" of a NaN in a list of words.
    mixed = array.dtype.kind == "U" and isinstance(values, list | tuple)
    return np.array(values, object) if mixed else array


def _is_categorical(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return False
    described = getattr(values, "dtype", getattr(values, "type", ""))
    return str(described).lower().startswith(("categor", "enum", "dictionary"))


def _days(times: Array) -> Array:
    # Months and years have no fixed length, so NumPy divides them only once they are days.
    if np.datetime_data(times.dtype)[0] in "YM":
        times = times.astype(f"{times.dtype.kind}8[D]")
    return np.asarray(
        (times - EPOCH if times.dtype.kind == "M" else times) / np.timedelta64(1, "D")
    )


def _cell(cell: Any) -> tuple[str | None, float]:
    """A Python object's kind, or None if it is missing, and its value as a number."""
    blank = isinstance(cell, str) and not cell.strip()
    if blank or cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None, math.nan
    if isinstance(cell, str) and _ISO_DATE.fullmatch(cell):
        with suppress(ValueError):
            cell = datetime.datetime.fromisoformat(cell)
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(cell, datetime.date | np.datetime64):
        return DATE, float(_days(np.array(np.datetime64(cell))))
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return NUMBER, float(_days(np.array(np.timedelta64(cell))))
    try:
        # Python reads 1_2 as twelve.
        number = float(cell.replace("_", " ") if isinstance(cell, str) else cell)
    except (TypeError, ValueError, OverflowError):
        return TEXT, math.nan
    return None if math.isnan(number) else NUMBER, number


def _text_column(distinct: list[Any], codes: Array) -> Column:
    texts = list(map(_level, distinct))
    levels = {text: at for at, text in enumerate(dict.fromkeys(filter(None, texts)))}
    return Column(TEXT, np.array([levels.get(x, np.nan) for x in texts])[codes], [*levels])


def _level(cell: Any) -> str:
    """A category's name, or no text if the cell is missing."""
    if isinstance(cell, str):
        text = " ".join(cell.split())
        return "" if text.lower() in ("nan", "-nan", "+nan") else text
    if _cell(cell)[0] is None:
        return ""
    # One missing value makes floats of a column of whole numbers.
    whole = isinstance(cell, float | np.floating) and float(cell).is_integer()
    return str(int(cell)) if whole else " ".join(str(cell).split())
