"""Whether a column of mixed cells holds numbers, dates or text. Lists and files share the rule."""

import datetime
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from .checks import Array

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
    if isinstance(cell, datetime.time):
        cell = str(cell.replace(tzinfo=None))
    if isinstance(cell, str) and (parts := DURATION.fullmatch(cell)):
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


def is_of_kind(kind: str, cell: object) -> bool:
    return typed(cell)[0] == kind


def level_name(cell: object) -> str:
    if isinstance(cell, str):  # Python would read the name Nan as a number too.
        return "" if cell.strip() in ("nan", "NaN", "-nan") else cell
    if typed(cell)[0] is None:
        return ""
    # One missing value makes floats of a column of whole numbers.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
