"""Columns of numbers from a CSV, TSV or xlsx file, as people really save them.

What has one meaning is read. What has two, or none, is an error that names the row, the column and
the cure. No row is ever skipped for being hard to read.
"""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from ..fitting.inputs import Array, listed, one_of
from .sheets import Sheet, TableError, name_key, open_sheet

_CELLS_A_CHUNK = 100_000
_TEXT = np.dtypes.StringDType()
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
# A number that has a mark in it, and yet means something under either convention.
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{other} '’\xa0\u202f]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class Table(NamedTuple):
    columns: dict[str, Array]
    skipped: list[int]
    """The numbers of the rows above the header, such as a title."""


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] = (),
    *,
    others: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Table:
    """The named `columns` as float64, followed by the rest with `others` or if none are named.

    Capitals, spaces and underscores in a name do not matter. `decimal`, "." or ",", and `sheet`
    are needed only where the file leaves them open.
    """
    one_of("decimal", decimal, (None, ".", ","))
    wanted = [columns] if isinstance(columns, str) else list(columns)
    try:
        with ExitStack() as files:
            found = open_sheet(os.fspath(path), wanted, sheet, files)
            return _read(found, wanted, others or not wanted, decimal)
    except UnicodeDecodeError:
        problem = 'this is not UTF-8 text. Save it with that encoding ("CSV UTF-8"), or as .xlsx.'
    except TableError as error:
        problem = str(error)
    raise TableError(f"{os.fspath(path)}: {problem}")


def _read(sheet: Sheet, wanted: Sequence[str], others: bool, decimal: str | None) -> Table:
    top, header = sheet.header[0], [" ".join(cell.split()) for cell in sheet.header[1]]
    if not wanted and not any(map(str.isalpha, "".join(header))):
        raise TableError(f"row {top} has no column names. Put a row of them above the numbers.")
    places: dict[str, int] = {}
    for name in wanted:
        place = _place(name, header, top)
        if place in places.values():
            raise TableError(f"column {name!r} is asked for twice. Name each column once.")
        places[name] = place
    # In a workbook, a cell past the last column is a note. In text it may be a shifted row.
    numbers, cells = _cells(sheet, header, strict=others or sheet.separator is not None)
    _refuse_totals(numbers, cells)
    for place in sorted(set(range(cells.shape[1])) - set(places.values())) if others else ():
        if header[place]:
            places[header[place]] = _place(header[place], header, top)
        elif (filled := np.flatnonzero(cells[:, place] != "")).size:
            raise TableError(
                f"row {numbers[filled[0]]}, column {place + 1} has a value, but the column has no "
                "name. Name it, or choose the columns with --features."
            )

    texts = {name: cells[:, place] for name, place in places.items()}
    mark = decimal or _decimal_mark(texts.values())
    # Semicolons suggest a country where 1.234 is a thousand and more.
    doubtful = "" if mark else ",." if sheet.separator == ";" else ","
    columns = {}
    for name, text in texts.items():
        for row in (row for x in doubtful for row in _containing(text, x)):
            if _EITHER_WAY.fullmatch(text[row]):
                raise TableError(
                    f"row {numbers[row]}, column {name!r} has {text[row]!r}, whose mark could "
                    "start the decimals or group the thousands. Say which is the decimal mark, "
                    "with --decimal . or --decimal ,"
                )
        columns[name] = _floats(text, mark or ".")
        if not (finite := np.isfinite(columns[name])).all():
            row = finite.argmin()
            problem = _problem(text[row], cells[row], mark)
            cure = " or delete the row." if name in wanted else ", or use --features to omit it."
            if name in wanted and len(text) > 2 and not finite.any():
                cure = (
                    " in every row: save the column as numbers, with no unit, currency or date "
                    "format. A workbook's formulas need their results saved too."
                )
            raise TableError(f"row {numbers[row]}, column {name!r} {problem}{cure}")
    _refuse_sums(numbers, columns)
    return Table(columns, [number for number, _ in sheet.above])


def _problem(cell: str, row: Array, mark: str | None) -> str:
    if not cell:
        rest = listed([other for other in row.tolist() if other], most=3)
        return f"is empty (the row has {rest}). Fill it in"
    if mark and re.search(r"\d", cell) and _NUMBER["." if mark == "," else ","].fullmatch(cell):
        return f"has {cell!r:.60}, but the decimal mark elsewhere is {mark!r}. Correct it"
    return f"has {cell!r:.60}, which is not a plain number. Correct it"


def _refuse_totals(numbers: Array, cells: Array) -> None:
    """A row of totals has numbers in every column, and would ruin a fit without a word."""
    for row in (0, -1):
        for place, cell in enumerate(cells[row]):
            if _TOTAL.fullmatch(cell) and np.count_nonzero(cells[:, place] == cell) == 1:
                raise TableError(
                    f"row {numbers[row]}, column {place + 1} says {cell!r}, so the row seems to "
                    "sum up the others. Delete the row, or change that label if it is data."
                )


def _refuse_sums(numbers: Array, columns: dict[str, Array]) -> None:
    """Whatever its label or language, a row of totals shows in its numbers."""
    if len(numbers) < 4 or len(columns) < 2:
        return
    for row, others in [(0, slice(1, None)), (-1, slice(-1))]:
        # Totals may be shown rounded. Flags of 0 and 1 can add up by chance, but never stand out.
        with np.errstate(all="ignore"):
            adds_up = all(
                abs(x[others].sum() - x[row]) <= 1e-3 * abs(x[row]) for x in columns.values()
            )
        if adds_up and any(abs(x[row]) > abs(x[others]).max() for x in columns.values()):
            raise TableError(
                f"row {numbers[row]} is the sum of the other rows. Delete it, or if it is data, "
                "move it in among them."
            )


def _place(name: str, header: Sequence[str], row: int) -> int:
    places = [at for at, cell in enumerate(header) if cell == name and cell]
    key = name_key(name)
    places = places or [at for at, cell in enumerate(header) if name_key(cell) == key and cell]
    if len(places) > 1:
        raise TableError(
            f"in row {row}, columns {places[0] + 1} and {places[1] + 1} are both called {name!r}. "
            "Rename one."
        )
    if not places:
        raise TableError(
            f"there is no column {name!r}. Row {row} has {listed([x for x in header if x])}. Use "
            "one of those, or put a row of column names above the numbers."
        )
    return places[0]


def _cells(sheet: Sheet, header: Sequence[str], strict: bool) -> tuple[Array, Array]:
    """The rows' numbers, and their cells as a matrix, which is far smaller than lists of str."""
    width = max(at for at, name in enumerate(header, 1) if name)
    numbers, pending, chunks = [], [], []
    for number, cells in sheet.rows:
        if len(cells) != width:
            if strict and (extra := "".join(cells[width:]).strip()):
                raise TableError(
                    f"row {number} has {extra!r:.60} past column {width}, the last with a name. "
                    "Name that column, or quote any cell that has the separator in it."
                )
            cells[width:] = [""] * (width - len(cells))
        numbers.append(number)
        pending += cells
        if len(pending) > _CELLS_A_CHUNK:
            chunks.append(np.array(pending, _TEXT))
            pending.clear()
    if not numbers:
        raise TableError(f"there are no rows below the column names in row {sheet.header[0]}.")
    text = np.concatenate([*chunks, np.array(pending, _TEXT)])
    return np.array(numbers), np.strings.strip(text).reshape(-1, width)


def _containing(text: Array, mark: str) -> Array:
    return np.flatnonzero(np.strings.find(text, mark) >= 0)


def _decimal_mark(columns: Iterable[Array]) -> str | None:
    """The mark of the first number that can be read only one way."""
    for text in columns:
        for cell in map(text.item, np.union1d(*(_containing(text, x)[:1000] for x in ".,"))):
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1 and re.search(r"\d", cell):
                return marks[0]
    return None


def _floats(text: Array, mark: str) -> Array:
    """The numbers, with NaN for a cell that is not one."""

    def careful(cell: str) -> float:
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if not _NUMBER[mark].fullmatch(cell):
            return np.nan
        try:
            return float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", "."))
        except ValueError:
            return np.nan

    # Python's own reading is quick, but would take 1_2 for 12, and any point for the decimal mark.
    if not any(_containing(text, x).size for x in ("_." if mark == "," else "_")):
        try:
            with np.errstate(all="ignore"):
                return (np.strings.replace(text, ",", ".") if mark == "," else text).astype(float)
        except ValueError:
            pass
    return np.array([careful(cell) for cell in text.tolist()])
