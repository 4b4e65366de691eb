"""From what users pass (arrays, lists, dicts, and pandas, polars or Arrow tables) to columns.

Some messages repeat a phrase of scikit-learn's, because its estimator checks look for it.
"""

import copy
import datetime
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from minigraph.support.dask_values import on_dask
from minigraph.support.errors import DTypeError, InvalidArgumentError, ShapeError

from . import formula
from .checks import Array, TableLike

MAX_COLUMNS = 100_000
NUMBER, DATE, TEXT = "number", "date", "text"
EPOCH = np.datetime64("1970-01-01")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[-+][\d:]+)?)?")
DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(-?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_MOST_VOTES = 1_000
Cell = TypeVar("Cell")


class Column(NamedTuple):
    kind: str
    values: Array
    """Numbers, days since 1970, or places in `levels`. A missing value is NaN."""
    levels: Sequence[str] = ()
    order: Sequence[str] = ()
    """The levels in the user's own order, if they have one."""

    def take(self, rows: slice | Array) -> "Column":
        return Column(self.kind, self.values[rows], self.levels, self.order)


class Cells(Generic[Cell]):
    """A column as its `distinct` cells and each row's place among them, so each is read once."""

    def __init__(self, distinct: list[Cell], codes: Array, present: Sequence[bool]) -> None:
        self.distinct, self.codes, self.present = distinct, codes, np.array(present)
        self.counts = np.bincount(codes, minlength=len(distinct)) * self.present

    def mostly(self, fits: Callable[[Cell], object]) -> bool:
        """Whether half of the rows fit, or most of the distinct cells.

        The second is for a marker of missing values, such as ND, that fills most of the rows.
        """
        voters = np.flatnonzero(self.present)
        voters = voters[:: 1 + len(voters) // _MOST_VOTES]
        votes = np.array([bool(fits(self.distinct[at])) for at in voters], bool)
        counts = self.counts[voters]
        return bool(2 * votes.sum() > len(votes) or 2 * counts[votes].sum() >= counts.sum())

    def first_row(self, at: int | np.integer) -> int:
        return int(np.argmax(self.codes == at))

    def as_levels(self, name_of: Callable[[Cell], str]) -> Column:
        """A category, in which a cell with an empty name is missing."""
        names = [" ".join(name_of(cell).split()) for cell in self.distinct]
        levels = {name: at for at, name in enumerate(dict.fromkeys(filter(None, names)))}
        return Column(TEXT, np.array([levels.get(x, np.nan) for x in names])[self.codes], [*levels])


def days(times: Array) -> Array:
    # Months and years have no fixed length, so NumPy divides them only once they are days.
    if np.datetime_data(times.dtype)[0] in "YM":
        times = times.astype(f"{times.dtype.kind}8[D]")
    durations: Array = times - EPOCH if times.dtype.kind == "M" else times
    return durations / np.timedelta64(1, "D")


def typed(cell: object) -> tuple[str | None, float]:
    """A Python object's kind, or None if it is missing, and its value as a number."""
    blank = isinstance(cell, str) and not cell.strip()
    if blank or cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None, math.nan
    if isinstance(cell, str) and _ISO_DATE.fullmatch(cell):
        with suppress(ValueError):
            cell = datetime.datetime.fromisoformat(cell)
    if isinstance(cell, str | datetime.time) and (parts := DURATION.fullmatch(str(cell))):
        seconds = 3600 * int(parts[3]) + 60 * int(parts[4]) + float(parts[5])
        return NUMBER, int(parts[1] or 0) + (-seconds if parts[2] else seconds) / 86_400
    if isinstance(cell, datetime.datetime) and cell.tzinfo:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(cell, datetime.date | np.datetime64):
        return DATE, float(days(np.array(cell, "M8")))
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return NUMBER, float(days(np.array(cell, "m8")))
    try:
        # Python reads 1_2 as twelve.
        number = float(cell.replace("_", " ") if isinstance(cell, str) else cell)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return TEXT, math.nan
    return None if math.isnan(number) else NUMBER, number


def level_name(cell: object) -> str:
    if isinstance(cell, str):  # Python would read the name Nan as a number too.
        return "" if cell.strip() in ("nan", "NaN", "-nan") else cell
    if typed(cell)[0] is None:
        return ""
    # One missing value makes floats of a column of whole numbers.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


class FileColumns(dict[str, Any]):
    """Columns that came from a file. Messages about them give a row's number in that file."""

    def __init__(self, columns: Mapping[str, object], rows: Array) -> None:
        super().__init__(columns)
        self.rows = rows


def default_names(count: int) -> list[str]:
    return ["x"] if count == 1 else [f"x{at}" for at in range(count)]


class Source:
    """The user's X. A column is converted only when it is asked for, so others may be anything."""

    def __init__(self, X: TableLike) -> None:
        refuse_lazy(X)
        self.given = table = _by_columns(X)
        keys = column_names(table)
        self.named = any(isinstance(key, str) for key in keys)
        by_key = self.named or (keys and isinstance(table, Mapping))
        self._matrix = None if by_key else _matrix(table)
        if self._matrix is None:
            self._length = _length(table, keys)
        else:
            self._length, keys = len(self._matrix), list(range(self._matrix.shape[1]))
        if not self._length:
            raise ShapeError("X has 0 sample(s) while a minimum of 1 is required.")
        self._keys = keys
        self._from_file = isinstance(table, FileColumns) and len(table.rows) == self._length
        self._taken: slice | Array = slice(None)
        self.rename(list(map(str, keys)) if self.named else default_names(len(keys)))

    def rename(self, names: list[str]) -> None:
        self.names, self._key_of = names, dict(zip(names, self._keys))
        self._converted: dict[tuple[str, bool], Column] = {}

    def take(self, rows: Array) -> Self:
        """A view of some rows, whose messages still give their places in the whole."""
        view = copy.copy(self)
        view._taken = np.arange(self._length)[self._taken][rows]
        return view

    def __len__(self) -> int:
        return self._length if isinstance(self._taken, slice) else len(self._taken)

    def __contains__(self, name: str) -> bool:
        return name in self._key_of

    def row_numbers(self, taken: slice | Array | None = None) -> Array:
        every = self.given.rows if self._from_file else np.arange(self._length)
        return every[self._taken if taken is None else taken]

    def place(self, row: int | np.integer, taken: slice | None = None) -> str:
        counting = "" if self._from_file else " (counting from 0)"
        return f"in row {self.row_numbers(taken)[row]}{counting}"

    def column(self, name: str, as_text: bool = False) -> Column:
        if len(self._key_of) < len(self.names) and self.names.count(name) > 1:
            raise InvalidArgumentError(f"X has two columns named {name!r}. Rename or drop one.")
        if (name, as_text) not in self._converted:
            key = self._key_of[name]
            values = self.given[key] if self._matrix is None else self._matrix[:, key]
            self._converted[name, as_text] = self._whole(values, f"Column {name!r}", as_text)
        return self._converted[name, as_text].take(self._taken)

    def count_as_category(self, name: str) -> None:
        self._converted[name, False] = self.column(name, as_text=True)

    def beside(self, values: object, what: str) -> Column:
        """A column that was given apart from X, with a value for each of its rows."""
        return self._whole(values, what, False).take(self._taken)

    @property
    def block(self) -> Array | None:
        """All the columns in the user's own memory, if they are numbers in one block."""
        X, matrix = self.given, self._matrix
        if matrix is None and hasattr(X, "iloc") and len(self._key_of) == len(self.names):
            plain = all(isinstance(x, np.dtype) and x.kind in "fiu" for x in X.dtypes)
            matrix = np.asarray(X) if plain else None
        return matrix[self._taken] if matrix is not None and matrix.dtype.kind in "fiub" else None

    def _whole(self, values: object, what: str, as_text: bool) -> Column:
        """Numbers, dates or text, whichever `values` holds."""
        array, rows = _array(values, what), self._length
        if array.shape not in ((rows,), (rows, 1)):
            raise ShapeError(f"X has {rows} rows, but {what} has shape {array.shape}.")
        array, order = array.reshape(rows), _declared_order(values)
        as_text = as_text or order is not None
        if not as_text and array.dtype.kind in "fiub":
            return Column(NUMBER, array)
        if not as_text and array.dtype.kind in "mM":
            return Column(DATE if array.dtype.kind == "M" else NUMBER, days(array))

        distinct, codes = _factorized(array.tolist())
        kinds, numbers = zip(*map(typed, distinct))
        cells = Cells(distinct, codes, [kind is not None for kind in kinds])
        for kind in () if as_text else (NUMBER, DATE):
            if cells.mostly(lambda cell: typed(cell)[0] == kind):
                if not (odd := [at for at, x in enumerate(kinds) if x not in (kind, None)]):
                    return Column(kind, np.array(numbers)[codes])
                place = self.place(cells.first_row(odd[0]), slice(None))
                raise DTypeError(
                    f"{what} has {distinct[odd[0]]!r:.40} {place}, among {kind}s. Each argument "
                    "must be a string in a column of text, and a number in a column of numbers."
                )
        return cells.as_levels(level_name)._replace(order=[*map(level_name, order or ())])

    def numbers(self, column: Column, what: str, kind: str = NUMBER) -> Array:
        """The column's values, which may not be text."""
        if column.kind == TEXT and not (missing := np.isnan(column.values)).all():
            level = column.levels[int(column.values[row := missing.argmin()])]
            raise DTypeError(f"{what} has {level!r:.40} {self.place(row)}, but needs {kind}s.")
        return column.values

    def finite(self, values: Array, what: str) -> Array:
        if (finite := np.isfinite(values)).all():
            return values
        place = self.place(row := finite.argmin())
        if np.isnan(values[row]):
            raise InvalidArgumentError(f'{what} has NaN {place}. Fill it, or use missing="drop".')
        raise InvalidArgumentError(f"{what} has infinity {place}. Correct it or drop the row.")

    def evaluate(self, spec: str, operands: dict[str, Array] | None = None) -> Array:
        """A finite number for each row, from a column's name or an expression in columns."""
        names, operands = formula.columns_in([spec], self.names), dict(operands or {})
        for name in names if not operands else ():
            what = f"Column {name!r}" if name == spec else f"Column {name!r}, in {spec!r:.80},"
            operands[name] = self.finite(self.numbers(self.column(name), what), what)
        values = operands[spec] if spec in self else formula.evaluate(spec, operands)
        if not (finite := np.isfinite(values)).all():
            place = self.place(row := finite.argmin())
            where = " and ".join(f"{name} is {operands[name][row]:g}" for name in names)
            raise InvalidArgumentError(f"{spec!r:.80} has no finite value {place}, where {where}.")
        return values


def refuse_lazy(X: object) -> None:
    if on_dask(X):
        raise InvalidArgumentError(
            "This needs its rows in memory, so call .compute() first. Only the default solver of "
            "LinearRegression and PolynomialRegression fits on Dask."
        )


def check_alignment(*tables: Any) -> None:
    """Rows are paired by position, which is a mistake if pandas' labels pair them otherwise."""
    parts = [x for t in tables for x in (t.values() if isinstance(t, Mapping) else [t])]
    indexes = [part.index for part in parts if hasattr(part, "iloc")]
    for other in indexes[1:]:
        if len(other) == len(indexes[0]) and not other.equals(indexes[0]):
            raise InvalidArgumentError(
                f"The pandas indexes differ, beginning {[*indexes[0][:3]]} and {[*other[:3]]}. "
                "Align them with y.loc[X.index], or pass y.to_numpy() to pair rows by position."
            )


def _by_columns(X: Any) -> Any:
    """A dict of columns for a named series, one row as a dict, or a list of such. Else X itself."""
    if hasattr(X, "toarray"):
        raise DTypeError("X is sparse, which is not supported. Pass X.toarray().")
    if isinstance(X, dict) and X:
        scalars = all(isinstance(x, str) or not hasattr(x, "__len__") for x in X.values())
        return {key: [value] for key, value in X.items()} if scalars else X
    if isinstance(X, list) and X and all(isinstance(row, dict) for row in X):
        keys = dict.fromkeys(key for row in X for key in row)
        return {key: [row.get(key) for row in X] for key in keys}
    if getattr(X, "ndim", 1) == 1 and isinstance(getattr(X, "name", None), str) and X.name:
        return {X.name: X}
    return X


def column_names(X: object) -> list[Any]:
    if isinstance(X, np.ndarray):
        return list(X.dtype.names or ())
    if isinstance(X, Mapping):
        return list(X)
    # An Arrow table's `columns` are the values.
    return list(getattr(X, "column_names" if hasattr(X, "column_names") else "columns", ()))


def _length(X: Any, keys: Sequence[object]) -> int:
    if not isinstance(X, Mapping):
        return len(X)
    lengths = {key: len(X[key]) if hasattr(X[key], "__len__") else None for key in keys}
    if None in lengths.values() or len(set(lengths.values())) > 1:
        raise ShapeError(f"The columns of X must be 1-D and of one length, not {lengths!r:.200}.")
    return len(X[keys[0]])


def _matrix(X: object) -> Array:
    matrix = _array(X, "X")
    if matrix.ndim not in (1, 2):
        raise ShapeError(f"X must be (rows,) or (rows, features), but has shape {matrix.shape}.")
    if matrix.ndim == 2 and not 0 < matrix.shape[1] <= MAX_COLUMNS:
        raise ShapeError(
            f"X has {matrix.shape[1]} feature(s) (shape={matrix.shape}) while a minimum of 1 is "
            f"required, up to a limit of {MAX_COLUMNS:,}. It should have a row for each sample."
        )
    return matrix if matrix.ndim == 2 else matrix[:, None]


def _array(values: object, what: str) -> Array:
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


def _declared_order(values: Any) -> list[object] | None:
    """None unless these are a categorical. Its levels if it is ordered, as polars' Enum is."""
    dtype: Any = getattr(values, "dtype", getattr(values, "type", ""))
    kind = "" if isinstance(dtype, np.dtype) else str(dtype).lower()
    if kind.startswith("dictionary") and dtype.ordered:
        return [x for part in getattr(values, "chunks", [values]) for x in part.dictionary.tolist()]
    if kind.startswith(("categor", "enum", "dictionary")):
        return [*dtype.categories] if getattr(dtype, "ordered", kind.startswith("enum")) else []
    return None


def _factorized(cells: list[object]) -> tuple[list[object], Array]:
    places: dict[object, int] = {}
    try:
        codes = np.array([places.setdefault(cell, len(places)) for cell in cells])
    except TypeError:  # A cell such as a list cannot be hashed.
        return cells, np.arange(len(cells))
    return list(places), codes
