"""From a column of cells to numbers, dates or the levels of a category."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, NoReturn

import numpy as np

from minigraph.support.extras import require

from ..fitting.checks import Array
from ..fitting.columns import DURATION, Cells
from .text import Series, TableError
from .workbook import NO_RESULT, PADDED

# Missing in any column. Among numbers, _MARKER is too, but "none" or "-" can be a category's level.
EMPTY = {"", ".", "?", "***", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
_MARKER = re.compile(r"[-–—*?. ]*|#?n[./]?a\.?|-?nan|nat|none|null|missing", re.IGNORECASE)
_CURRENCY = "$£€¥₹₩₽₪₺¢"
_DIGITS = {
    mark: rf"(?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d+|(?=[{mark}]\d))(?:[{mark}]\d*)?"
    for mark, other in (".,", ",.")
}
_NUMBER = {
    mark: re.compile(
        rf"(?P<sign>[-+]?)(?P<before>(?:[A-Z]{{0,2}}[{_CURRENCY}] ?)?)(?P<inner>-?)"
        rf"(?P<digits>{digits}(?:[eE][-+]?\d+)?)(?P<after> ?[%{_CURRENCY}]| [^\d\s][^\s]{{0,9}}|)"
    )
    for mark, digits in _DIGITS.items()
}
_NUMERIC = re.compile(r"[^\w#]{0,3}\d[-+\d.,:/'’eETZ\s]*\W{0,2}")
_FIRST_HALF = "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?"
_MONTH = f"({_FIRST_HALF}|july?|aug(ust)?|oct(ober)?|(sept?|nov|dec)(ember)?)"
_TIME, _DAY = r"(,? \d\d?:\d\d(:\d\d(\.\d+)?)?( [AP]M)?)?", r"\d\d?"
_ISO_DATE = rf"\d{{4}}[-/]{_DAY}[-/]{_DAY}([T ]\d.*)?"
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
# How dates are written, with the formats of each order that the day and the month could have.
_DATES: dict[str, list[list[str]]] = {
    _ISO_DATE: [["ISO8601", *(f"%Y{x}%m{x}%d{clock}" for clock in _CLOCKS[-2:] for x in "-/")]],
    rf"({_DAY}[- ]{_MONTH}[- ]|{_MONTH} {_DAY},? )\d{{4}}{_TIME}|{_ISO_DATE}": [["mixed"]],
    rf"\d{{4}}-\d\d|{_MONTH}[- ]\d{{4}}": [["%Y-%m", "mixed"]],
    rf"{_DAY}[-/.]{_DAY}[-/.]\d{{4}}{_TIME}": [
        [x.join([*order, "%Y"]) + clock for clock in _CLOCKS for x in "/.-"]
        for order in (["%d", "%m"], ["%m", "%d"])
    ],
    DURATION.pattern: [["duration"]],
}
# These leave the century, the year or the unit open.
_VAGUE = rf"({_DAY}[-/.]{_DAY}[-/.]\d\d|{_DAY}[- ]{_MONTH}([- ]\d\d)?|{_MONTH}[- ]{_DAY}){_TIME}"
_LIKE_A_DATE = re.compile("|".join([*_DATES, _VAGUE, r"\d\d?(:[0-5]\d)+( [AP]M)?"]), re.IGNORECASE)
_CURE = "Write it as 2024-01-31 or 00:10:00, or give --date-format or --categories."
_TRUTH = {"true": "1", "false": "0"}


class CellFormat(NamedTuple):
    """What is known of a file's cells."""

    rows: Array
    mark: str | None
    """The decimal mark, if it was given or some number shows it."""
    doubtful: str
    """The marks that cannot be read without knowing it."""
    missing: Sequence[str]
    """The user's own markers."""
    date_format: str | None
    from_workbook: bool
    notes: list[str]


def is_marker(cell: str) -> bool:
    return cell.strip() in EMPTY or bool(_MARKER.fullmatch(cell.strip()))


def looks_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell.strip()[:100]))


def _number_match(cell: str, mark: str) -> re.Match[str] | None:
    if len(cell) > 100:
        return None
    if not cell.isascii():
        # This folds wide digits and no-break spaces. It would fold 10² into 102 too.
        cell = re.sub(r"[\s\uff00-\uffef]", lambda x: unicodedata.normalize("NFKC", x[0]), cell)
        cell = cell.replace("\N{MINUS SIGN}", "-")
    # Accountants put a negative amount in brackets.
    if cell.startswith("(") and cell.endswith(")") and re.search(f"[{_CURRENCY}]", cell):
        cell = "-" + cell[1:-1]
    match = _NUMBER[mark].fullmatch(cell)
    return None if match and match["sign"] and match["inner"] else match


def _value(match: re.Match[str] | None, mark: str) -> float:
    if match is None:
        return math.nan
    digits = re.sub(rf"[^-+\deE{mark}]", "", match["digits"]).replace(",", ".")
    size = float(digits) / (100 if "%" in match["after"] else 1)
    return -size if "-" in match["sign"] + match["inner"] else size


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read only one way."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if _number_match(cell.strip(), mark)]
            if len(marks) == 1:
                return marks[0]
    return None


def values_of(name: str, column: Series, form: CellFormat, as_text: bool) -> Any:
    """float64 with NaN, datetime64 or timedelta64 with NaT, or a pandas Categorical."""
    if column.dtype.kind in "fiub":
        return _checked(name, column.to_numpy(np.float64, copy=True), form)
    cells = TextCells(name, column, form)
    return cells.category() if as_text else cells.values()


def is_date(form: str, text: str) -> bool:
    try:
        date = datetime.strptime(text, form)
    except (ValueError, re.error):
        return False
    # Digits alone need all their zeros, or 1022024 could be 1 or 10 February.
    return not text.isdecimal() or date.strftime(form) == text


def _checked(name: str, values: Array, form: CellFormat) -> Array:
    if markers := [_value(_number_match(x, mark), mark) for x in form.missing for mark in ".,"]:
        values[np.isin(values, markers)] = np.nan
    if (infinite := np.isinf(values)).any():
        place = f"row {form.rows[infinite.argmax()]}, column {name!r}"
        raise TableError(f"{place} is infinite, or too large for float64. Correct or delete it.")
    return values


class TextCells(Cells[str]):
    """A column that pandas could not read as plain numbers."""

    def __init__(self, name: str, column: Series, form: CellFormat) -> None:
        self.name, self.form, self.pandas = name, form, require("pandas", "Reading a table")
        codes, distinct = column.fillna("").factorize()
        texts = [unicodedata.normalize("NFC", str(text)).strip() for text in distinct.tolist()]
        texts = ["" if text in form.missing else text for text in texts]
        super().__init__(texts, codes, [not is_marker(text) for text in texts])
        if NO_RESULT in texts:
            cure = "Open the workbook in a spreadsheet, and save it."
            raise TableError(f"{self._place(texts.index(NO_RESULT))} is {NO_RESULT[1:]}. {cure}")

    def values(self) -> Any:
        if all(text.casefold() in _TRUTH for text in compress(self.distinct, self.present)):
            self.distinct = [_TRUTH.get(text.casefold(), text) for text in self.distinct]
        if (given := self.form.date_format) and self.mostly(partial(is_date, given)):
            return self._dates(partial(is_date, given), [[given]])
        if self.mostly(lambda text: _number_match(text, ".") or _number_match(text, ",")):
            return self._numbers(self.form.mark or ".")
        if not self.mostly(_LIKE_A_DATE.fullmatch):
            return self.category()
        some = list(compress(self.distinct, self.present))[:200]
        if all(x[:4].isdecimal() and x[4:] == f"-{(int(x[:4]) + 1) % 100:02}" for x in some):
            self._refuse(self.present.argmax(), f"which could be a month or a school year. {_CURE}")
        fitting = {x: sum(bool(re.fullmatch(x, y, re.IGNORECASE)) for y in some) for x in _DATES}
        pattern = max(fitting, key=fitting.__getitem__)
        return self._dates(re.compile(pattern, re.IGNORECASE).fullmatch, _DATES[pattern])

    def category(self) -> Series:
        if self.form.from_workbook:
            self.distinct = [PADDED.sub(r"\1", text) for text in self.distinct]
        _, codes, levels, _ = self.as_levels(lambda text: "" if text in EMPTY else text)
        return self.pandas.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), levels)

    def _numbers(self, mark: str) -> Array:
        matches = [_number_match(text, mark) for text in self.distinct]
        units = [x and x["before"].strip() + x["after"].strip() for x in matches]
        shared = self.pandas.Series(self.counts).groupby(units).sum().idxmax() if any(units) else ""
        for at in np.flatnonzero(self.present):
            if not matches[at] and _number_match(self.distinct[at], "," if mark == "." else "."):
                self._refuse(at, f"but the decimal mark elsewhere is {mark!r}. Correct it.")
            if not (match := matches[at]) or units[at] != shared:
                among = f"numbers with {shared!r}" if shared else "plain numbers"
                cure = "Correct it, or use --missing, --categories or --rows."
                self._refuse(at, f"among {among}. {cure}")
            if any(x in match["digits"] for x in self.form.doubtful):
                cure = "Say which is the decimal mark, with --decimal . or --decimal ,"
                self._refuse(at, f"whose mark could start the decimals or group thousands. {cure}")
        if shared:
            how = "as fractions, so that 12% is 0.12" if "%" in shared else "without it"
            self._note(f"has {shared!r} on its numbers. They are read {how}.")
        values = np.array([_value(match, mark) for match in matches])
        return _checked(self.name, values[self.codes], self.form)

    def _dates(self, fits: Callable[[str], object], orders: list[list[str]]) -> Array:
        """In the one order that fits every cell, since 01/02/2024 alone could be either."""
        # pandas would make a date of "today", "2024" or "5 Mar", so it sees only what fits.
        texts = np.array([text if fits(text) else "" for text in self.distinct], object)
        found = [self._parsed(texts, formats) for formats in orders]
        failed = [np.isnat(dates) & self.present for dates in found]
        fitting = [dates for dates, failures in zip(found, failed) if not failures.any()]
        if not fitting:
            at = min(failed, key=np.count_nonzero).argmax()
            self._refuse(at, f"which is not a date or a time in full. {_CURE}")
        if (differ := (fitting[0] != fitting[-1]) & self.present).any():
            self._refuse(differ.argmax(), f"which could have the day or the month first. {_CURE}")
        if fitting[0].dtype.kind == "m":
            self._note("is read as durations, which a fit counts in days.")
        return np.asarray(fitting[0][self.codes])

    def _parsed(self, texts: Array, formats: list[str]) -> Array:
        if formats == ["duration"]:
            return np.asarray(self.pandas.to_timedelta(texts, errors="coerce"))
        dates = np.full(len(texts), "NaT", "M8[us]")
        for form in formats:
            left = np.isnat(dates) & (texts != "")
            parsed = self.pandas.to_datetime(texts[left], format=form, errors="coerce", utc=True)
            dates[left] = parsed.tz_localize(None)
        # A format with no date in it counts from 1900.
        is_clock = re.fullmatch(r"(\W*%[HIMSfp])+", formats[0])
        return dates - np.datetime64("1900") if is_clock else dates

    def _note(self, text: str) -> None:
        self.form.notes.append(f"Column {self.name!r} {text}")

    def _place(self, at: int | np.integer) -> str:
        return f"row {self.form.rows[self.first_row(at)]}, column {self.name!r}"

    def _refuse(self, at: int | np.integer, problem: str) -> NoReturn:
        raise TableError(f"{self._place(at)} has {self.distinct[at]!r:.60}, {problem}")
