"""Named columns from a CSV, TSV, plain text or xlsx file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from minigraph.support.extras import require

from ..fitting.checks import Array, listed, one_of, rows_listed
from ..fitting.columns import FileColumns
from . import body, header, totals
from .cells import CellFormat, column_values, decimal_mark, looks_numeric
from .header import name_key, without_unit
from .text import SEPARATORS, Row, TableError, lines_of, read_text, split_rows
from .workbook import Workbook


class Table(NamedTuple):
    columns: FileColumns
    skipped: list[int]
    """The numbers of the rows above the header, such as a title."""
    notes: list[str]
    """What was skipped or read in a particular way."""


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] = (),
    *,
    others: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
    names: Sequence[str] | None = None,
    missing: Sequence[str | float] = (),
    categories: Sequence[str] = (),
) -> Table:
    """The named `columns`, followed by the rest with `others` or if none are named.

    Numbers are float64, dates datetime64, and text a pandas Categorical. Capitals, spaces and
    underscores in a name do not matter. `names` serves a file with no header, `missing` adds
    markers of a missing value, and `categories` are read as text even if they look like numbers.
    `decimal`, "." or ",", and `sheet` are needed only where the file leaves them open.
    """
    wanted = _as_list(columns)
    file = TableFile(path, wanted, sheet, names and _as_list(names), _as_list(missing), decimal)
    return file.read(wanted, others or not wanted, _as_list(categories))


def _as_list(items: Sequence[str | float] | float) -> list[str]:
    return list(map(str, [items] if isinstance(items, str | int | float) else items))


class TableFile:
    """A file whose header has been found, as the row with most of the names in `hints`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        hints: Sequence[str],
        sheet: str | None,
        names: Sequence[str] | None,
        missing: Sequence[str],
        decimal: str | None,
    ) -> None:
        one_of("decimal", decimal, (None, ".", ","))
        self.missing, self.decimal = missing, decimal
        require("pandas", "Reading a table")
        self.path, self.separator, self.book = os.fspath(path), "", None
        extension = os.path.splitext(self.path)[1].lower()
        with self._naming_the_file():
            if extension in (".xls", ".ods", ".numbers"):
                raise TableError(f"{extension} files are not supported. Save it as .xlsx or CSV.")
            if extension in (".xlsx", ".xlsm"):
                self.book = Workbook(self.path)
                top = self._choose_sheet(self.book, sheet, hints, names)
            elif sheet is not None:
                raise TableError("only an .xlsx file has sheets. Leave out --sheet.")
            else:
                self.text = read_text(self.path)
                top = self._choose_separator(hints, names)
            if not top:
                list(self._rows())  # This raises if the cause is a stray quote mark.
                raise TableError("the file is empty. It needs column names, and rows of numbers.")
            spaced = self.separator == " "
            if names:
                self.header = header.given_header(top, names)
            else:
                self.header = header.found_header(
                    top, header.best_row(top, hints, spaced)[1], spaced, missing
                )

    def _choose_separator(self, hints: Sequence[str], names: Sequence[str] | None) -> list[Row]:
        # Under a separator that never occurs, each line is one cell. One such reading is enough.
        absent = [x for x in SEPARATORS[:-1] if x not in self.text]
        tried = [x for x in SEPARATORS if x not in absent[1:]]
        tops = {x: header.first_rows(split_rows(self.text, x)) for x in tried}
        if names:
            ranks: Any = {x: sum(len(row.cells) == len(names) for row in tops[x]) for x in tops}
            if not any(ranks.values()):
                ranks = {x: sum(len(row.cells) for row in tops[x]) for x in tops}
        else:
            ranks = {x: header.best_row(tops[x], hints, x == " ")[0] for x in tops}
            # Spaces also occur inside names, so they separate only where nothing else does.
            parted = [x for x in tried[:-1] if ranks[x].as_wide_as_below and ranks[x].words > 1]
            if any(ranks[x].matches >= ranks[" "].matches for x in parted):
                del ranks[" "]
        self.separator = max(ranks, key=ranks.get)
        return tops[self.separator]

    def _choose_sheet(
        self, book: Workbook, sheet: str | None, hints: Sequence[str], names: Sequence[str] | None
    ) -> list[Row]:
        tops = {x: header.first_rows(book.rows(x)) for x in book.titles if sheet in (None, x)}
        if not tops:
            raise TableError(f"there is no sheet {sheet!r}. Choose from {listed(book.titles)}.")
        ranks = {x: header.best_row(tops[x], () if names else hints, False)[0] for x in tops}
        self.sheet = max(ranks, key=lambda title: ranks[title])
        best = ranks[self.sheet]
        rivals = [title for title in ranks if ranks[title][:2] == best[:2]]
        if (best.matches or best.above_numbers) and len(rivals) > 1:
            raise TableError(f"the sheets {listed(rivals)} all fit. Choose one with --sheet.")
        return tops[self.sheet]

    def _rows(self) -> Iterator[Row]:
        return self.book.rows(self.sheet) if self.book else split_rows(self.text, self.separator)

    def places_of(self, name: str, with_unit: bool = True) -> list[int]:
        """The columns of exactly this name, or else spelt nearly so, or else with a unit added."""
        named, key = [(at, x) for at, x in enumerate(self.header.names) if x], name_key(name)
        return (
            [at for at, other in named if other == name]
            or [at for at, other in named if name_key(other) == key]
            or [at for at, x in named if with_unit and key and name_key(without_unit(x)) == key]
        )

    def empty_rows(self, rows: Array) -> list[int]:
        """The rows with cells but no values that reading skipped, above the last of `rows`."""
        top = max([self.header.row or rows[0], *self.header.units])
        gaps = np.setdiff1d(np.arange(top + 1, rows[-1]), rows, assume_unique=True).tolist()
        if self.book or not gaps:
            return list(gaps)
        # In a table of one column, a missing value is a blank line.
        fewest = min(len(self.header.names), 2)
        return [
            number
            for number, cells, _ in split_rows(self.text, self.separator, blank=True)
            if top < number < rows[-1]
            and (len(cells) or 1) >= fewest
            and not "".join(cells).strip()
        ]

    def _place(self, name: str) -> int:
        places, row = self.places_of(name), self.header.row
        if len(places) > 1:
            if not self.places_of(name, with_unit=False):
                rivals = listed([self.header.names[at] for at in places])
                raise TableError(f"{name!r} could be any of {rivals}. Give the whole name.")
            raise TableError(
                f"columns {places[0] + 1} and {places[1] + 1} are both called {name!r}. Rename one."
            )
        if not places:
            where = f"Row {row} has" if row else "The names are"
            raise TableError(
                f"there is no column {name!r}. {where} {listed([*filter(None, self.header.names)])}"
                ". Use one of those or, if the file has no header, name its columns with --names."
            )
        return places[0]

    def read(self, wanted: Sequence[str], others: bool, categories: Sequence[str]) -> Table:
        with self._naming_the_file():
            places = self._places(wanted, others)
            texts = list(map(self._place, categories))
            numeric = [place for place in places.values() if place not in texts]
            first = (x.cells[at] for x in self.header.below for at in numeric if at < len(x.cells))
            mark = self.decimal or decimal_mark(first) or (None if self._may_have_commas() else ".")
            frame, rows, notes = parsed = self._body(others, mark, texts)
            labelled = totals.labelled_rows(frame, rows)

            unparsed = (frame[at].dropna() for at in numeric if frame[at].dtype.kind not in "fiub")
            mark = mark or decimal_mark(chain.from_iterable(x.unique() for x in unparsed))
            # Semicolons suggest a country where 1.234 is a thousand and more.
            doubtful = "" if mark else ",." if self.separator == ";" else ","
            columns, form = {}, CellFormat(rows, mark, doubtful, self.missing)
            for name, place in places.items():
                columns[name], remarks = column_values(name, frame[place], form, place in texts)
                notes += remarks
            distinct = {places[name]: x for name, x in columns.items() if x.dtype.kind == "f"}
            totals.refuse_summaries(list(distinct.values()), rows, labelled)
        for name in wanted:
            if not self.places_of(name, with_unit=False):
                notes.append(f"{name!r} is read from column {self.header.names[places[name]]!r}.")
        notes = self._notes(parsed, others) + notes
        return Table(FileColumns(columns, rows), self.header.above, notes)

    def _may_have_commas(self) -> bool:
        """Whether a comma could be the decimal mark. If not, pandas can parse every number."""
        if self.book or self.separator == ";":
            return True
        return ('"' if self.separator == "," else ",") in self.text

    def _places(self, wanted: Sequence[str], others: bool) -> dict[str, int]:
        names, row = self.header.names, self.header.row
        if row and not wanted and all(looks_numeric(name) or not name for name in names):
            raise TableError(f"row {row} has no column names. Give them with --names.")
        places = {name: self._place(name) for name in wanted}
        taken = set(places.values())
        for at, name in enumerate(names if others else ()):
            if name and at not in taken:
                places[name] = self._place(name) if names.count(name) > 1 else at
        return places

    def _body(self, others: bool, mark: str | None, texts: list[int]) -> body.ParsedRows:
        top = max([self.header.row or 0, *self.header.units])
        if not self.header.below:
            list(self._rows())  # This raises if the cause is a stray quote mark.
            raise TableError(f"there are no rows below the column names in row {top}.")
        first = self.header.below[0].number
        if self.book:
            # In a workbook, a cell past the last column is a note. In text it may be a shifted row.
            rows = (row for row in self._rows() if row.number >= first)
            return body.parse_rows(rows, self.header, False, others, mark, texts)
        start = sum(map(len, islice(lines_of(self.text), first - 1)))
        stop = len(self.text)
        # A long text is copied once, where rstrip would copy it again.
        while self.text[stop - 1] == "\n":
            stop -= 1
        text, width = self.text[start:stop], len(self.header.names)
        return body.parse_regular(
            text.encode(), first, self.separator, width, mark, texts
        ) or body.parse_rows(
            split_rows(text, self.separator, first), self.header, True, True, mark, texts
        )

    def _notes(self, parsed: body.ParsedRows, others: bool) -> list[str]:
        (frame, rows, _), found = parsed, self.header
        hidden = sorted(self.book.hidden_rows(self.sheet) & set(rows.tolist())) if self.book else []
        about_rows = {
            "Skipped {} above the table.": found.above,
            "Skipped {}, which seems to give the units.": found.units,
            "Read {} too, though hidden in the sheet.": hidden,
        }
        notes = [
            note.format(rows_listed(numbers)) for note, numbers in about_rows.items() if numbers
        ]
        for at, name in enumerate(found.names):
            if not name and (others or found.has_row_names) and frame[at].notna().any():
                what = "is taken for row names" if at == 0 else "is left out"
                notes.append(f"Column {at + 1} has no name, and {what}.")
        return notes

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except TableError as error:
            raise TableError(f"{self.path}: {error}") from None
