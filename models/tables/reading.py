"""Named columns from a CSV, TSV, plain text or xlsx file."""

import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from minigraph.support.extras import require

from ..fitting.checks import Array, listed, one_of, rows_listed
from ..fitting.columns import FileColumns
from . import body, header, totals
from .cells import CellFormat, decimal_mark, is_date, looks_numeric, values_of
from .header import name_key, without_unit
from .text import SEPARATORS, Frame, Row, TableError, lines_of, read_text, split_rows
from .workbook import WORKBOOKS, Workbook

Span = str | tuple[int | None, int | None]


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
    rows: Span = ":",
    date_format: str | None = None,
) -> Table:
    """The named `columns`, followed by the rest with `others` or if none are named.

    Numbers are float64, dates datetime64, and text a pandas Categorical. Capitals, spaces and
    underscores in a name do not matter. `names` serves a file with no header, `missing` adds
    markers of a missing value, and `categories` are read as text even if they look like numbers.
    `rows` is the first and the last to read, as an editor numbers them. `decimal`, "." or ",",
    `date_format`, as for strptime, and `sheet` are needed only where the file leaves them open.
    """
    wanted, marks, given = _as_list(columns), _as_list(missing), _as_list(names or ())
    file = TableFile(os.fspath(path), wanted, sheet, given, marks, decimal, rows, date_format)
    return file.read(wanted, others or not wanted, _as_list(categories))


def _as_list(items: Sequence[str | float] | float) -> list[str]:
    return list(map(str, [items] if isinstance(items, str | int | float) else items))


@dataclass
class TableFile:
    """A file whose header has been found, as the row with most of the names in `hints`."""

    path: str
    hints: Sequence[str]
    sheet: str | None
    names: Sequence[str]
    missing: Sequence[str]
    decimal: str | None
    rows: Span
    date_format: str | None

    def __post_init__(self) -> None:
        one_of("decimal", self.decimal, (None, ".", ","))
        require("pandas", "Reading a table")
        ends = self.rows if isinstance(self.rows, str) else ":".join(map(str, self.rows))
        if not (span := re.fullmatch(r"(\d*):(\d*)", ends.replace("None", ""))):
            raise TableError(f"Give the first and last rows, as in 5:40 or 5:, not {self.rows!r}.")
        self.first, self.last = int(span[1] or 1) or 1, int(span[2] or sys.maxsize)
        with self._reading():
            self.book = Workbook(self.path) if self.path.lower().endswith(WORKBOOKS) else None
            self.text = "" if self.book else read_text(self.path)
            if self.sheet is not None and not self.book:
                raise TableError("only an .xlsx file has sheets. Leave out --sheet.")
            if span[2]:
                self.text = "".join(islice(lines_of(self.text), self.last))
            found = self._find_header()
            if not found or not found.below:
                list(self._rows(self.layout))  # This raises if the cause is a stray quote mark.
                raise TableError("it is empty, or has no rows below the column names or in --rows.")
        self.header, self.bare_names = found, list(map(without_unit, found.names))

    def _find_header(self) -> header.Header | None:
        """Look at the top of the chosen rows, then of the file, then for a later table."""
        top, rank, at = self._top(self.first)
        if not top or self.names:
            return header.given_header(top, self.names) if top and self.names else None
        if self.first > 1 and not (rank.matches if self.hints else rank.no_numbers):
            top, rank, at = self._top(1)
        if self.hints and not (rank.matches and rank.above_numbers):
            later, key = islice(self._rows(self.layout), len(top), 50_000), name_key(self.hints[0])
            mentions = (x for x in later if key in map(name_key, x.cells + x.line.split()))
            if row := next(mentions, None):
                top, rank, at = self._top(row.number)
                top, at = [Row(x, [""]) for x in range(1, row.number)] + top, at + row.number - 1
        return header.found_header(top, at, self.layout == " ", self.missing)

    def _top(self, start: int) -> tuple[list[Row], header.Rank, int]:
        """The first rows under the best `layout`, a sheet or a separator, and their header."""
        # Under a separator that never occurs, each line is one cell. One such reading is enough.
        absent = [x for x in SEPARATORS[:-1] if x not in self.text]
        layouts = self.book.titles if self.book else [x for x in SEPARATORS if x not in absent[1:]]
        if self.sheet not in (None, *layouts):
            raise TableError(f"there is no sheet {self.sheet!r}. Choose from {listed(layouts)}.")
        tried, hints = [self.sheet] if self.sheet else layouts, () if self.names else self.hints
        tops = {x: header.first_rows(self._rows(x, start)) for x in tried}
        found = {x: header.best_row(tops[x], hints, x == " ") for x in tried}
        ranks = {x: found[x][0] for x in tried}
        if self.book:
            best = max(ranks.values())[:2]
            if any(best) and len(rivals := [x for x in tried if ranks[x][:2] == best]) > 1:
                raise TableError(f"the sheets {listed(rivals)} all fit. Choose one with --sheet.")
        else:
            # Spaces also occur inside names, so they separate only where nothing else does.
            parted = [ranks[x] for x in tried[:-1] if ranks[x].as_wide_as_below]
            if any(x.words > 1 and x.matches >= ranks[" "].matches for x in parted):
                del ranks[" "]
        self.layout = max(ranks, key=ranks.__getitem__)
        if self.names and not self.book:
            self.layout = max(tops, key=lambda x: header.fit_to_names(tops[x], self.names))
        return tops[self.layout], *found[self.layout]

    def _rows(self, layout: str, start: int = 1, blank: bool = False) -> Iterator[Row]:
        lines = islice(lines_of(self.text), start - 1, None)
        rows = self.book.rows(layout) if self.book else split_rows(lines, layout, start)
        return (x for x in rows if start <= x.number <= self.last and (blank or not x.is_blank))

    def places_of(self, name: str, with_unit: bool = True) -> list[int]:
        """The columns of exactly this name, or else spelt nearly so, or else with a unit added."""
        named, key = [(at, x) for at, x in enumerate(self.header.names) if x], name_key(name)
        return (
            [at for at, other in named if other == name]
            or [at for at, other in named if name_key(other) == key]
            or [at for at, x in named if with_unit and key and name_key(without_unit(x)) == key]
        )

    def _place(self, name: str) -> int:
        places, row = self.places_of(name), self.header.row
        if len(places) > 1:
            rivals = listed([self.header.names[at] for at in places[:2]])
            where = f"columns {places[0] + 1} and {places[1] + 1} are both called {name!r}"
            raise TableError(f"{where}: {rivals}. Give the whole name, or rename one.")
        if not places:
            where = f"Row {row} has" if row else "The names are"
            raise TableError(
                f"there is no column {name!r}. {where} {listed([*filter(None, self.header.names)])}"
                ". Use one of those or, if the file has no header, name its columns with --names."
            )
        return places[0]

    def read(
        self, wanted: list[str], others: bool, categories: list[str], keep_empty: bool = False
    ) -> Table:
        with self._reading():
            places = self._places(wanted, others)
            texts = list(map(self._place, categories))
            # pandas would make numbers of dates such as 240131 or 01.2024.
            dates = [at for at in places.values() if self._has_dates(at)]
            numeric = [at for at in places.values() if at not in texts + dates]
            first = chain.from_iterable(map(self._first_cells, numeric))
            # If no comma could be the decimal mark, pandas can parse every number.
            commas = self.book or {";": "", ",": '"'}.get(self.layout, ",") in self.text
            mark = self.decimal or decimal_mark(first) or (None if commas else ".")
            frame, rows, notes = self._body(others, keep_empty, mark, texts + dates)
            labelled = totals.labelled_rows(frame, rows)

            unparsed = (frame[at].dropna() for at in numeric if frame[at].dtype.kind not in "fiub")
            mark = mark or decimal_mark(chain.from_iterable(x.unique() for x in unparsed))
            # Semicolons suggest a country where 1.234 means 1234.
            doubtful = "" if mark else ",." if self.layout == ";" else ","
            form = CellFormat(
                rows, mark, doubtful, self.missing, self.date_format, bool(self.book), notes
            )
            columns = {x: values_of(x, frame[at], form, at in texts) for x, at in places.items()}
            used = {places[name]: x for name, x in columns.items() if x.dtype.kind == "f"}
            unused = list(frame.drop(columns=list(used)).select_dtypes("number").to_numpy().T)
            notes += totals.check_summaries(list(used.values()), unused, rows, labelled)
        for name in wanted:
            if not self.places_of(name, with_unit=False):
                notes.append(f"{name!r} is read from column {self.header.names[places[name]]!r}.")
        notes = self._notes(frame, rows, others) + notes
        return Table(FileColumns(columns, rows), self.header.above, notes)

    def _first_cells(self, at: int) -> list[str]:
        return [row.cells[at].strip() for row in self.header.below if at < len(row.cells)]

    def _has_dates(self, at: int) -> bool:
        """Whether most of the column's first values fit the user's date format."""
        if not self.date_format:
            return False
        fits = [is_date(self.date_format, x) for x in self._first_cells(at) if looks_numeric(x)]
        return 2 * sum(fits) >= len(fits)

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

    def _body(
        self, others: bool, keep: bool, mark: str | None, texts: list[int]
    ) -> tuple[Frame, Array, list[str]]:
        found, width = self.header, len(self.header.names)
        above = max([found.row, *found.units]) if keep and found.row else found.below[0].number - 1
        first = max(above + 1, self.first)
        start = sum(map(len, islice(lines_of(self.text), first - 1)))
        content, parse = self.text[start:].rstrip("\n").encode(), partial(body.parse, mark, texts)
        if (frame := body.parse_regular(content, self.layout, width, parse)) is not None:
            return frame, np.arange(first, first + len(frame)), []
        # A blank line is a row only in a table of one column, where it is a missing value.
        fewest = 2 if not self.book and width > 1 else 0
        every = self._rows(self.layout, first, blank=keep)
        rows = (row for row in every if len(row.cells) >= fewest or not row.is_blank)
        content, numbers, notes = body.as_csv(rows, found, not self.book, others)
        return parse(content, ","), numbers, notes

    def _notes(self, frame: Frame, rows: Array, others: bool) -> list[str]:
        found = self.header
        hidden = np.intersect1d(self.book.hidden_rows(self.layout), rows) if self.book else ()
        about_rows = {
            "Skipped {} above the table.": found.above,
            "Skipped {}, which seems to give the units.": found.units,
            "Read {} too, though hidden in the sheet.": list(hidden),
        }
        notes = [note.format(rows_listed(each)) for note, each in about_rows.items() if each]
        for at, name in enumerate(found.names):
            if not name and (others or found.has_row_names) and frame[at].notna().any():
                what = "is taken for row names" if at == 0 else "is left out"
                notes.append(f"Column {at + 1} has no name, and {what}.")
        return notes

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Names the file in errors. Warnings of skipped styles or mixed types concern no user."""
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                yield
        except TableError as error:
            raise TableError(f"{self.path}: {error}") from None
