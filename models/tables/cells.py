"""From a column of cells to numbers, dates or the levels of a category."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple, NoReturn

import numpy as np

from minigraph.support.extras import require

from ..fitting.checks import Array
from .text import TableError
from .workbook import NO_RESULT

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
_DRAWS = 200


class Reading(NamedTuple):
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


class Cells:
    """One column. Each distinct text in it is looked at once."""

    def __init__(self, name: str, column: Any, reading: Reading) -> None:
        self.name, self.column, self.reading = name, column, reading
        self.pandas = require("pandas", "Reading a table")
        self.note = ""

    def values(self, as_text: bool) -> Any:
        """float64 with NaN, datetime64 with NaT, or a pandas Categorical."""
        if self.column.dtype.kind in "fiub":
            return self._checked(self.column.to_numpy(np.float64))
        codes, distinct = self.pandas.factorize(self.column)
        texts = [unicodedata.normalize("NFC", text).strip() for text in distinct.tolist()]
        # pandas gives a missing cell the code -1, which picks the last text.
        self.texts = ["" if text in self.reading.missing else text for text in texts] + [""]
        self.codes, self.counts = (
            codes,
            np.bincount(codes % len(self.texts), minlength=len(texts) + 1),
        )
        if NO_RESULT in texts:
            raise TableError(
                f"{self._place(texts.index(NO_RESULT))} is a formula with no stored result. "
                "Open the workbook in a spreadsheet, and save it."
            )
        if as_text:
            return self._levels()

        self.present = np.array([not (x in EMPTY or _MARKER.fullmatch(x)) for x in self.texts])
        if all(text.casefold() in _TRUTH for text in compress(self.texts, self.present)):
            self.texts = [_TRUTH.get(text.casefold(), text) for text in self.texts]
        mark = self.reading.mark or "."
        if self._mostly(lambda text: _number_match(text, ".") or _number_match(text, ",")):
            return self._numbers([_number_match(text, mark) for text in self.texts], mark)
        if self._mostly(_ISO_DATE.fullmatch):
            return self._dates(["ISO8601"])
        if self._mostly(_WORDED_DATE.fullmatch):
            return self._dates(["mixed"])
        if self._mostly(_LOCAL_DATE.fullmatch):
            between = next(filter(None, map(_LOCAL_DATE.fullmatch, self.texts)))[1]
            return self._dates([between.join(x) for x in (["%d", "%m", "%Y"], ["%m", "%d", "%Y"])])
        return self._levels()

    def _mostly(self, fits: Callable[[str], Any]) -> bool:
        if (places := np.flatnonzero(self.present)).size > 10 * _DRAWS:
            # Where the draws all agree, by text and by row, a count would not say otherwise.
            draw, counts = np.random.default_rng(0).choice, self.counts[places]
            drawn = [*draw(places, _DRAWS), *draw(places, _DRAWS, p=counts / counts.sum())]
            if len(verdicts := {bool(fits(self.texts[at])) for at in drawn}) == 1:
                return verdicts.pop()
        agreeing = np.array([bool(fits(text)) for text in self.texts]) & self.present
        # One marker that nobody declared, such as ND, can fill most of the rows.
        of_texts = 2 * agreeing.sum() > self.present.sum()
        return bool(of_texts or 2 * self.counts[agreeing].sum() >= self.counts[self.present].sum())

    def _levels(self) -> Any:
        levels = np.array(
            [None if text in EMPTY else " ".join(text.split()) for text in self.texts], object
        )
        codes, distinct = self.pandas.factorize(levels)
        return self.pandas.Categorical.from_codes(codes[self.codes], distinct)

    def _numbers(self, matches: list[re.Match[str] | None], mark: str) -> Any:
        units = [x and (x["before"].strip(), x["after"].strip()) for x in matches]
        counts: dict[Any, int] = {}
        for unit, count in zip(units, self.counts * self.present):
            counts[unit] = counts.get(unit, 0) + (count if unit else 0)
        shared = max(counts, key=lambda unit: counts[unit])
        for at in np.flatnonzero(self.present):
            match = matches[at]
            if match is None and _number_match(self.texts[at], "," if mark == "." else "."):
                self._refuse(at, f"but the decimal mark elsewhere is {mark!r}. Correct it")
            if match is None or units[at] != shared:
                among = (
                    f"numbers with {''.join(shared)!r}" if any(shared or ()) else "plain numbers"
                )
                self._refuse(
                    at,
                    f"among {among}. Correct it. If it marks a missing value, say so with "
                    "--missing, and if the column is a category, with --categories",
                )
            if any(x in match["digits"] for x in self.reading.doubtful):
                self._refuse(
                    at,
                    "whose mark could start the decimals or group the thousands. Say which is the "
                    "decimal mark, with --decimal . or --decimal ,",
                    "",
                )
        if any(shared or ()):
            how = "as fractions, so that 12% is 0.12" if "%" in shared else "without it"
            self.note = (
                f"Column {self.name!r} has {''.join(shared)!r} on its numbers. They are read {how}."
            )
        return self._checked(np.array([_value(match, mark) for match in matches])[self.codes])

    def _checked(self, values: Array) -> Array:
        for marker in self.reading.missing:
            for mark in ".,":
                values = np.where(
                    values == _value(_number_match(marker, mark), mark), np.nan, values
                )
        if (infinite := np.isinf(values)).any():
            raise TableError(
                f"row {self.reading.rows[infinite.argmax()]}, column {self.name!r} is infinite, or "
                "too large for float64. Correct it or delete the row."
            )
        return values if values.flags.writeable else values.copy()

    def _dates(self, formats: list[str]) -> Any:
        """Under the one format that fits every cell, since 01/02/2024 alone could be either."""
        texts = [
            text if present else None for text, present in zip(self.texts, self.present.tolist())
        ]
        found = [
            self.pandas.to_datetime(texts, format=x, errors="coerce", utc=True) for x in formats
        ]
        failed = [np.asarray(dates.isna()) & self.present for dates in found]
        fitting = [dates for dates, failures in zip(found, failed) if not failures.any()]
        if not fitting:
            at = min(failed, key=np.count_nonzero).argmax()
            self._refuse(at, "which is not a date in full. Write dates as 2024-01-31")
        if not fitting[0].equals(fitting[-1]):
            at = ((fitting[0] != fitting[-1]) & self.present).argmax()
            self._refuse(at, "which could have the day or the month first. Write it as 2024-01-31")
        return fitting[0].tz_localize(None).to_numpy()[self.codes]

    def _place(self, at: Any) -> str:
        return f"row {self.reading.rows[np.argmax(self.codes == at)]}, column {self.name!r}"

    def _refuse(self, at: Any, problem: str, end: str = ".") -> NoReturn:
        raise TableError(f"{self._place(at)} has {self.texts[at]!r:.60}, {problem}{end}")
