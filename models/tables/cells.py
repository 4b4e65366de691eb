"""From a column of cells to numbers, dates or the levels of a category."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from minigraph.support.extras import require

from ..fitting.cells import Cells
from ..fitting.checks import Array
from .text import TableError
from .workbook import NO_RESULT

if TYPE_CHECKING:
    import pandas as pd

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
_ISO_DATE = re.compile(r"\d{4}(-\d\d|([-/])\d\d?\2\d\d?([T ]\d.*)?)")
_LOCAL_DATE = re.compile(r"\d\d?([-/.])\d\d?\1(\d\d){1,2}( \d.*)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WORDED_DATE = re.compile(rf"(\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )\d{{4}}", re.IGNORECASE)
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


def is_marker(cell: str) -> bool:
    return cell.strip() in EMPTY or bool(_MARKER.fullmatch(cell.strip()))


def looks_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell.strip()[:100]))


def _number_match(cell: str, mark: str) -> re.Match[str] | None:
    if len(cell) > 100:
        return None
    if not cell.isascii():
        # This folds wide digits and no-break spaces. It would fold 10² into 102 too.
        folded = (
            unicodedata.normalize("NFKC", x) if x.isspace() or x >= "\uff00" else x for x in cell
        )
        cell = "".join(folded).replace("\N{MINUS SIGN}", "-")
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


def column_values(
    name: str, column: "pd.Series", form: CellFormat, as_text: bool
) -> tuple[Any, list[str]]:
    """float64 with NaN, datetime64 with NaT, or a pandas Categorical, and notes on the reading."""
    if column.dtype.kind in "fiub":
        return _checked(name, column.to_numpy(np.float64, copy=True), form), []
    cells = TextCells(name, column, form)
    return cells.category() if as_text else cells.values(), cells.notes


def _checked(name: str, values: Array, form: CellFormat) -> Array:
    markers = [_value(_number_match(x, mark), mark) for x in form.missing for mark in ".,"]
    if markers:
        values[np.isin(values, markers)] = np.nan
    if (infinite := np.isinf(values)).any():
        raise TableError(
            f"row {form.rows[infinite.argmax()]}, column {name!r} is infinite, or too large for "
            "float64. Correct it or delete the row."
        )
    return values


class TextCells(Cells[str]):
    """A column that pandas could not read as plain numbers."""

    def __init__(self, name: str, column: "pd.Series", form: CellFormat) -> None:
        self.name, self.form, self.notes = name, form, list[str]()
        self.pandas = require("pandas", "Reading a table")
        codes, distinct = column.fillna("").factorize()
        texts = [unicodedata.normalize("NFC", str(text)).strip() for text in distinct.tolist()]
        texts = ["" if text in form.missing else text for text in texts]
        super().__init__(texts, codes, [not is_marker(text) for text in texts])
        if NO_RESULT in texts:
            cure = "Open the workbook in a spreadsheet, and save it."
            place = self._place(texts.index(NO_RESULT))
            raise TableError(f"{place} is a formula with no stored result. {cure}")

    def values(self) -> Any:
        if all(text.casefold() in _TRUTH for text in compress(self.distinct, self.present)):
            self.distinct = [_TRUTH.get(text.casefold(), text) for text in self.distinct]
        if self.mostly(lambda text: _number_match(text, ".") or _number_match(text, ",")):
            return self._numbers(self.form.mark or ".")
        if self.mostly(_ISO_DATE.fullmatch):
            return self._dates(["ISO8601"])
        if self.mostly(_WORDED_DATE.fullmatch):
            return self._dates(["mixed"])
        if self.mostly(_LOCAL_DATE.fullmatch):
            between = next(filter(None, map(_LOCAL_DATE.fullmatch, self.distinct)))[1]
            return self._dates([between.join(x) for x in (["%d", "%m", "%Y"], ["%m", "%d", "%Y"])])
        return self.category()

    def category(self) -> "pd.Categorical":
        _, codes, levels = self.as_levels(lambda text: "" if text in EMPTY else text)
        return self.pandas.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), levels)

    def _numbers(self, mark: str) -> Array:
        matches = [_number_match(text, mark) for text in self.distinct]
        units = [x and x["before"].strip() + x["after"].strip() for x in matches]
        shared = self.pandas.Series(self.counts).groupby(units).sum().idxmax() if any(units) else ""
        for at in np.flatnonzero(self.present):
            if not matches[at] and _number_match(self.distinct[at], "," if mark == "." else "."):
                self._refuse(at, f"but the decimal mark elsewhere is {mark!r}. Correct it.")
            if not (match := matches[at]) or units[at] != shared:
                self._refuse(
                    at,
                    f"among {f'numbers with {shared!r}' if shared else 'plain numbers'}. Correct "
                    "it. If it marks a missing value, say so with --missing, and if the column is "
                    "a category, with --categories.",
                )
            if any(x in match["digits"] for x in self.form.doubtful):
                self._refuse(
                    at,
                    "whose mark could start the decimals or group the thousands. Say which is the "
                    "decimal mark, with --decimal . or --decimal ,",
                )
        if shared:
            how = "as fractions, so that 12% is 0.12" if "%" in shared else "without it"
            self.notes = [
                f"Column {self.name!r} has {shared!r} on its numbers. They are read {how}."
            ]
        return _checked(
            self.name, np.array([_value(x, mark) for x in matches])[self.codes], self.form
        )

    def _dates(self, formats: list[str]) -> Array:
        """Under the one format that fits every cell, since 01/02/2024 alone could be either."""
        texts = np.where(self.present, np.array(self.distinct, object), "")
        found = [
            self.pandas.to_datetime(texts, format=x, errors="coerce", utc=True) for x in formats
        ]
        failed = [dates.isna() & self.present for dates in found]
        fitting = [dates for dates, failures in zip(found, failed) if not failures.any()]
        if not fitting:
            at = min(failed, key=np.count_nonzero).argmax()
            self._refuse(at, "which is not a date in full. Write dates as 2024-01-31.")
        if (differ := (fitting[0] != fitting[-1]) & self.present).any():
            self._refuse(differ.argmax(), "which could have the day or the month first.")
        return np.asarray(fitting[0].tz_localize(None))[self.codes]

    def _place(self, at: int | np.integer) -> str:
        return f"row {self.form.rows[self.first_row(at)]}, column {self.name!r}"

    def _refuse(self, at: int | np.integer, problem: str) -> NoReturn:
        raise TableError(f"{self._place(at)} has {self.distinct[at]!r:.60}, {problem}")
