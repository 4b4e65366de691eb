"""From a text file to rows of cells."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from minigraph.support.errors import InvalidArgumentError
from minigraph.support.extras import require

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame"
Series: TypeAlias = "pd.Series"
SEPARATORS = ("\t", ";", "|", ",", " ")
# A spreadsheet's errors, such as #N/A and #DIV/0!, begin with the sign too.
_COMMENT = re.compile(r" *#(?!N/A|[A-Z/0]+[!?])")
_LONGEST_CELL = 2**30


class TableError(InvalidArgumentError):
    """A file that cannot be read as a table without guessing."""


class Row(NamedTuple):
    number: int
    """As an editor or a spreadsheet shows it."""
    cells: list[str]
    line: str = ""
    """In a text file, the row's first line."""

    @property
    def is_comment(self) -> bool:
        return "#" in self.line and bool(_COMMENT.match(self.line))

    @property
    def is_numbered(self) -> bool:
        """Whether it begins with a label such as #1."""
        return bool(re.match(r" *#\d", self.line))

    @property
    def is_blank(self) -> bool:
        # A lone empty cell in quotes is how a table of one column has a missing value.
        return not "".join(self.cells).strip() and self.line.strip() != '""'

    def has_width(self, width: int) -> bool:
        """Whether it has this many cells, apart from separators at its end."""
        return len(self.cells) >= width and not "".join(self.cells[width:]).strip()


def read_text(path: str) -> str:
    """The file's text, with one kind of line end."""
    decoder = require("bs4.dammit", "Reading a table").UnicodeDammit
    with open(path, "rb") as file:
        content = file.read()
    if path.lower().endswith((".xls", ".ods", ".numbers")):
        raise TableError("this kind of file is not supported. Save it as .xlsx or CSV.")
    if content.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11")):
        raise TableError("this is a workbook or an archive. Name it .xlsx, or save it as CSV.")
    # A byte-order mark decides, or else the first of these that fits. A guess from the statistics
    # of a few rows would often be wrong.
    decoded = decoder(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup
    # Old programs pad cells with NUL, and pandas would end a cell there.
    text = str(decoded if content else "").replace("\0", "")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def lines_of(text: str) -> Iterator[str]:
    """One at a time, since only the first few are needed to find a header."""
    return (line[0] for line in re.finditer(r".+\n?|\n", text))


def split_rows(lines: Iterator[str], separator: str, number: int) -> Iterator[Row]:
    """The rows, numbered from `number`. A space stands for any white space."""
    for line in lines:
        taken = 1
        if '"' not in line:
            cells = line.split() if separator == " " else line.rstrip("\n").split(separator)
        else:
            cells, taken = _quoted(line, lines, separator, number)
        yield Row(number, cells, line)
        number += taken


def _quoted(line: str, more: Iterator[str], separator: str, number: int) -> tuple[list[str], int]:
    """The cells of a row with quote marks, and how many lines they take."""
    comment = bool(_COMMENT.match(line))
    first = line.replace("\t", " ").strip() + "\n" if separator == " " else line
    # An open quote in a comment is no reason to read on.
    source = chain([first], () if comment else more)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=not comment)
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        return next(reader), reader.line_num
    except csv.Error as error:
        raise TableError(f"row {number} is not CSV ({error}). Check its quote marks.") from None
    finally:
        csv.field_size_limit(limit)
