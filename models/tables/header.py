"""Finding the column names.

A saved table may start with a title or comments, and may use any of several separators. The names
that the caller is looking for settle both: the header is the row that has them, under the
separator, or on the sheet, that makes it so.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ..fitting.checks import listed
from .cells import is_marker, looks_numeric
from .text import Row, TableError

_ROWS_SEARCHED, _COMMENTS_SEARCHED, _NAMES_JUDGED = 200, 2_000, 100
_ONLY_NUMBERS = re.compile(r"[-+\d.,;|\s]+")
_NAME_AND_UNIT = re.compile(r"\S+(?: [(\[][^)\]]*[)\]])?")
_UNIT = re.compile(r"(\([^()]*\)|\[[^][]*\]|%)$")


class Rank(NamedTuple):
    """How like the header a row is."""

    matches: int
    """How many of the wanted names it has."""
    above_numbers: bool
    no_numbers: bool
    as_wide_as_below: bool
    words: int


class Header(NamedTuple):
    names: list[str]
    row: int | None
    """None if the names were given."""
    above: list[int]
    units: list[int]
    below: list[Row]
    """The first rows of data."""
    has_row_names: bool = False


def name_key(name: str) -> str:
    """Equal for names that differ only in capitals, spaces, underscores or a leading #."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name)).lstrip("#").casefold()


def without_unit(name: str) -> str:
    return _UNIT.sub("", name).rstrip()


def first_rows(rows: Iterable[Row]) -> list[Row]:
    top, plain = list[Row](), 0
    # Under a wrong separator the quote marks make no sense. Under the right one, reading the body
    # meets the same error.
    with suppress(TableError):
        for row in islice(rows, _COMMENTS_SEARCHED):
            top.append(row)
            if (plain := plain + (not row.is_comment)) > _ROWS_SEARCHED:
                break
    return top


def best_row(top: Sequence[Row], wanted: Sequence[str], spaced: bool) -> tuple[Rank, int]:
    """The rank and the place of the row that is most like the header."""
    keys = set(map(name_key, wanted)) - {""}
    has_digits_for_a_name = any(map(_ONLY_NUMBERS.fullmatch, keys))
    ranked, below = [], list[Row]()
    for at, row in reversed(list(enumerate(top))):
        if at and not has_digits_for_a_name and _ONLY_NUMBERS.fullmatch(row.line):
            below = [row, *below[:2]]
            continue
        names = _names(row, below, spaced)
        keyed = enumerate(map(name_key, names if keys else ()))
        found = {key: place for place, key in keyed if key in keys}
        if len(found) < len(keys) and any(map(_UNIT.search, names)):
            bare = enumerate(map(name_key, map(without_unit, names)))
            found = {key: place for place, key in bare if key in keys} | found
        judged = names[:_NAMES_JUDGED]
        places = found.values() if keys else range(len(judged))
        rank = Rank(
            len(found),
            any(looks_numeric(x.cells[k]) for x in below for k in places if k < len(x.cells)),
            not any(map(looks_numeric, judged)),
            any(len(x.cells) == len(names) for x in below),
            sum(any(map(str.isalpha, name)) for name in judged),
        )
        # Of rows that are equally good, the first wins. Of comments, the one nearest the data does.
        ranked.append((rank, not row.is_comment, at if row.is_comment else -at, at))
        below = below if row.is_comment else [row, *below[:2]]
    if not ranked:
        return Rank(0, False, False, False, 0), 0
    rank, _, _, at = max(ranked)
    # A header that is repeated further down must not hide the rows between.
    return rank, [row.cells for row in top].index(top[at].cells)


def _names(row: Row, below: Sequence[Row], spaced: bool) -> list[str]:
    line = row.line.strip().lstrip("#").strip() if row.is_comment else row.line.strip()
    if not spaced or '"' in line:
        names = list(row.cells)
        if row.is_comment:
            names[0] = names[0].strip().lstrip("#")
            names = names[spaced and not names[0] :]
    else:
        # Names may hold single spaces, if wider gaps part them into as many as there are columns.
        names = re.split(r"\s{2,}|\t", line)
        if not any(len(x.cells) == len(names) for x in below):
            names = [name.rstrip(",") for name in _NAME_AND_UNIT.findall(line)]
    return [" ".join(name.split()) for name in names]


def found_header(top: Sequence[Row], at: int, spaced: bool, missing: Sequence[str]) -> Header:
    row = top[at]
    names = _names(row, [x for x in top[at + 1 :] if not x.is_comment][:3] or top[at + 1 :], spaced)
    below = [x for x in top[at + 1 :] if could_be_data(x, len(names))]
    units: list[int] = []
    while len(below) > 1 and len(units) < 2 and _is_units(below[0], below[1:5], missing):
        units.append(below.pop(0).number)
    # R writes no name above its row names, and quotes them. Otherwise the name that is lacking
    # could be any column's.
    quoted = bool(below) and all(x.line.lstrip().startswith('"') for x in (row, *below))
    if row_names := quoted and all(len(x.cells) == len(names) + 1 and x.cells[-1] for x in below):
        names = ["", *names]
    above = [x.number for x in top[:at] if not x.is_comment]
    return Header(names, row.number, above, units, below, row_names)


def fit_to_names(top: Sequence[Row], names: Sequence[str]) -> tuple[int, int]:
    """How well a separator suits a table that has no header."""
    numbers = sum(sum(map(looks_numeric, x.cells)) for x in top if x.has_width(len(names)))
    return numbers, 0 if numbers else sum(len(row.cells) for row in top)


def given_header(top: Sequence[Row], names: Sequence[str]) -> Header:
    """The data start at the first row with a number that is as wide as `names`, or all numbers."""
    rows = [row for row in top if could_be_data(row, len(names))]
    for at, row in enumerate(rows):
        numeric = list(map(looks_numeric, row.cells))
        if all(numeric) or (any(numeric) and row.has_width(len(names))):
            return Header(list(names), None, [x.number for x in rows[:at]], [], rows[at:])
    raise TableError(f"no row has numbers in {len(names)} columns, as {listed(names)} would need.")


def could_be_data(row: Row, width: int) -> bool:
    """A row that begins with # may have a label such as #1, or may have been commented out."""
    if not row.is_comment:
        return True
    has_values = any(looks_numeric(cell) or cell.strip() == "NA" for cell in row.cells[1:])
    has_label = row.is_numbered or (has_values and bool(re.search(r"\w", row.cells[0])))
    return len(row.cells) == width and has_label


def _is_units(row: Row, below: Sequence[Row], missing: Sequence[str]) -> bool:
    """Whether the row has words where those below have numbers, and not as a typo would."""
    if any(re.match(r"\W*\d(?!/)", cell) for cell in row.cells):
        return False
    filled = {at for at, x in enumerate(row.cells) if not (is_marker(x) or x.strip() in missing)}
    over = filled & {at for x in below for at, cell in enumerate(x.cells) if looks_numeric(cell)}
    return len(over) >= 2 or (len(filled) == len(over) == 1 and len(row.cells) > 1)
