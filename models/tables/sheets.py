"""From a file to rows of text, under the right header.

A saved table may start with a title, and may use any of several separators. The names that the
caller is looking for settle both: the header is the row that has them, under the separator, or on
the sheet, that makes it so.
"""

import csv
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any, NamedTuple

from minigraph.support.errors import InvalidArgumentError
from minigraph.support.extras import require

from ..fitting.inputs import listed

_SEPARATORS = ("\t", ";", "|", ",")
_ROWS_SEARCHED = 200

Row = tuple[int, list[str]]
"""A row that is not blank: its number, as an editor or a spreadsheet shows it, and its cells."""


class TableError(InvalidArgumentError):
    """A file that cannot be read as a table of numbers without guessing."""


class Sheet(NamedTuple):
    above: list[Row]
    header: Row
    rows: Iterator[Row]
    separator: str | None
    """None in a workbook."""


def name_key(name: str) -> str:
    """Equal for names that differ only in capitals, spaces or underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def open_sheet(path: str, wanted: Sequence[str], sheet: str | None, files: ExitStack) -> Sheet:
    extension = os.path.splitext(path)[1].lower()
    if extension in (".xlsx", ".xlsm"):
        return _from_workbook(path, wanted, sheet, files)
    if extension in (".xls", ".ods", ".numbers"):
        raise TableError(f"{extension} files are not supported. Save it as .xlsx or CSV.")
    if sheet is not None:
        raise TableError("only an .xlsx file has sheets. Leave out --sheet.")
    file = files.enter_context(open(path, encoding="utf-8-sig", newline=""))  # noqa: SIM115
    start = list(islice(file, _ROWS_SEARCHED))
    ranks = {x: _header(list(_split(start, x)), wanted) for x in (*_SEPARATORS, " ")}
    separator = max(_SEPARATORS, key=lambda x: ranks[x][0])
    # Spaces also occur inside names, so they separate only where nothing else does.
    if not ranks[separator][0].matches and ranks[" "][0].above_numbers:
        separator = " "
    return _sheet(
        _split(chain(start, file), separator, strict=True), ranks[separator][1], separator
    )


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise TableError(f"row {number} is not CSV ({error}). Check its quote marks.") from None


def _from_workbook(path: str, wanted: Sequence[str], name: str | None, files: ExitStack) -> Sheet:
    openpyxl = require("openpyxl", "Reading an .xlsx file")
    file = files.enter_context(open(path, "rb"))  # noqa: SIM115
    # openpyxl warns of each style and extension that it skips, and fails in many ways.
    files.enter_context(warnings.catch_warnings(action="ignore"))
    damaged = "this is not a sound .xlsx file ({}). Save it again from the spreadsheet."
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except Exception as error:
        raise TableError(damaged.format(error)) from None

    def rows(page: Any) -> Iterator[Row]:
        # Some programs record a wrong size, and openpyxl would stop there.
        page.reset_dimensions()
        try:
            for number, values in enumerate(page.iter_rows(values_only=True), 1):
                cells = list(map(_text, values))
                if "".join(cells).strip():
                    yield number, cells
        except Exception as error:
            raise TableError(damaged.format(error)) from None

    pages = {page.title: page for page in book.worksheets if name in (None, page.title)}
    if not pages:
        raise TableError(f"there is no sheet {name!r}. Choose from {listed(book.sheetnames)}.")
    ranks = {x: _header(list(islice(rows(pages[x]), _ROWS_SEARCHED)), wanted) for x in pages}
    best = max(ranks, key=lambda title: ranks[title][0])
    rivals = [title for title in ranks if ranks[title][0][:2] == ranks[best][0][:2]]
    if ranks[best][0].matches and len(rivals) > 1:
        raise TableError(f"the sheets {listed(rivals)} all fit. Choose one with --sheet.")
    return _sheet(rows(pages[best]), ranks[best][1], None)


def _text(value: Any) -> str:
    text = "" if value is None else str(value)
    # A fourth decimal keeps the true number 1.234 from ever being read as a thousand and more.
    return (
        text + "0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text
    )


class _Rank(NamedTuple):
    """How like the header a row is."""

    matches: int
    above_numbers: bool
    words: int


def _header(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[_Rank, int]:
    """The rank and the place of the first row that is most like the header."""
    keys, best = set(map(name_key, wanted)), (_Rank(0, False, 0), 0)
    for at, ((_, cells), (_, below)) in enumerate(zip(rows, [*rows[1:], (0, [])])):
        found = {key: column for column, key in enumerate(map(name_key, cells)) if key in keys}
        under = [below[column] for column in found.values() if column < len(below)]
        rank = _Rank(
            len(found),
            any(re.fullmatch(r"\W*\d[-+\d.,eE\s]*", cell) for cell in under),
            sum(any(map(str.isalpha, cell)) for cell in cells),
        )
        if rank > best[0]:
            best = rank, at
    return best


def _sheet(rows: Iterator[Row], header_at: int, separator: str | None) -> Sheet:
    top = list(islice(rows, header_at + 1))
    if not top:
        raise TableError("the file is empty. It needs a row of column names, and rows of numbers.")
    return Sheet(top[:-1], top[-1], rows, separator)
