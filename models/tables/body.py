"""The rows below the header, parsed by pandas once it is sure that each has the right cells."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from minigraph.support.extras import require

from ..fitting.checks import Array, rows_listed
from .cells import EMPTY, is_marker, looks_numeric
from .header import Header, could_be_data
from .text import Frame, Row, TableError


def parse_regular(
    content: bytes, separator: str, width: int, parse: Callable[[bytes, str], Frame]
) -> "Frame | None":
    """The body, if each line is a full row. That needs no look at the rows one by one."""
    if not content or b"#" in content or (separator == " " and b'"' in content):
        return None
    try:
        frame = parse(content, separator)
    except ValueError:
        return None
    lines = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
    if frame.shape != (lines, width):
        return None
    # pandas pads a short row, so it ends as if its last value were missing. A blank row or a
    # closing remark may have all its separators, but nothing after the first.
    if (ends_empty := frame[width - 1].isna()).any():
        countable = separator != " " and b'"' not in content
        full = countable and content.count(separator.encode()) == lines * (width - 1)
        if not full or frame[ends_empty].iloc[:, 1:].isna().all(axis=1).any():
            return None
    return frame


def as_csv(
    rows: Iterable[Row], header: Header, is_text: bool, every: bool
) -> tuple[bytes, Array, list[str]]:
    """The body, checked row by row, with the rows' numbers and notes on those that were skipped.
    If `every` column is wanted, no cell may lack a name."""
    numbers, comments, content = list[int](), list[int](), io.StringIO()
    writer, width = csv.writer(content, lineterminator="\n"), len(header.names)
    plain = [row.cells[0] for row in header.below if not row.is_comment]
    mostly_hashes = 2 * len(plain) < len(header.below)
    has_labels = mostly_hashes or not any(map(looks_numeric, plain))
    footer: list[int] = []
    for row in _before_the_footer(rows, header, footer):
        if row.is_comment and not (mostly_hashes and len(row.cells) == width):
            if not (has_labels and could_be_data(row, width)):
                comments.append(row.number)
                continue
            if not row.is_numbered:
                cure = "Delete it, or put its first cell in quotes."
                raise TableError(f"row {row.number} could be a comment or data. {cure}")
        if len(row.cells) != width:
            _check_width(row, header, is_text, every)
            row.cells[width:] = [""] * (width - len(row.cells))
        numbers.append(row.number)
        # A last cell keeps a row of empty ones from being a blank line.
        writer.writerow([*row.cells, 0])
    skipped = {"as comments": comments, "below the table": footer}
    notes = [f"Skipped {rows_listed(found)} {why}." for why, found in skipped.items() if found]
    if not numbers:
        raise TableError("there are no rows of data.")
    return content.getvalue().encode(), np.array(numbers), notes


def _before_the_footer(rows: Iterable[Row], header: Header, footer: list[int]) -> Iterator[Row]:
    """All but the remarks at the end, such as a source, whose numbers go into `footer`."""
    width, numeric = len(header.names), looks_numeric(header.below[0].cells[0])
    held: list[Row] = []
    for row in rows:
        if row.is_blank or (not row.is_comment and _is_remark(row.cells, width, numeric)):
            held.append(row)
            continue
        yield from held
        held.clear()
        yield row
    footer += [row.number for row in held if not row.is_blank]


def _is_remark(cells: list[str], width: int, first_is_numeric: bool) -> bool:
    first, lone = cells[0].strip(), width > 1 and not "".join(cells[1:]).strip()
    if lone and (first.startswith("```") or (" " in first and not first[0].isdigit())):
        return first_is_numeric or len(cells) != width  # Otherwise it could be a row's label.
    could_be_values = len(cells) == width or any(looks_numeric(x) or is_marker(x) for x in cells)
    return first_is_numeric and not could_be_values


def _check_width(row: Row, header: Header, is_text: bool, every: bool) -> None:
    width = len(header.names)
    # A workbook stores no empty cells, and one past the last column is a note. In text that may
    # be a shifted row, and only columns with no name may be left off.
    too_few = is_text and any(header.names[len(row.cells) :]) and not row.is_blank
    extra = " ".join(row.cells[width:]).strip() if is_text or every else ""
    if too_few or extra:
        quoting = f"It has {extra!r:.60} past the last. Quote any cell that has the separator in it"
        raise TableError(
            f"row {row.number} has {len(row.cells)} cell(s), but there are {width} column names. "
            f"{quoting if extra else 'Put NA where a value is missing'}, name each column with "
            f"--names, or stop at --rows :{row.number - 1}."
        )


def parse(mark: str | None, texts: list[int], content: bytes, separator: str) -> Frame:
    """Columns that hold only plain numbers are numeric. The others hold text."""
    pandas = require("pandas", "Reading a table")
    options = {
        "sep": r"\s+" if separator == " " else separator,
        "header": None,
        "skipinitialspace": b" " in content,  # Looking for spaces takes a third of the time.
        # Until the decimal mark is known, only whole numbers may be taken for numbers.
        "decimal": mark or "\x01",
        "na_values": sorted(EMPTY),
        "keep_default_na": False,
    }
    if tuple(map(int, pandas.__version__.split(".")[:2])) < (3, 1):
        # Its default was quicker, and wrong in the last digits.
        options["float_precision"] = "round_trip"
    frame = pandas.read_csv(io.BytesIO(content), dtype=dict.fromkeys(texts, str), **options)
    # pandas guesses types by chunks, so a column with some text may have numbers in it too.
    if mixed := [at for at in frame if pandas.api.types.infer_dtype(frame[at]).startswith("mixed")]:
        frame[mixed] = pandas.read_csv(io.BytesIO(content), usecols=mixed, dtype=str, **options)
    return frame
