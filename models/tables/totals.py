"""Finding rows that only sum up others. They have numbers in every column, and would ruin a fit.

Words such as Max, SD and Average are also names, states and grades, so most labels count only when
the row's numbers bear them out.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..fitting.checks import Array
from .text import TableError

_TOTAL = re.compile(r"\s*(grand |sub[- ]?)?totals?:?\s*", re.IGNORECASE)
_AT_AN_END = re.compile(r"\s*(sum|average|mean):?\s*", re.IGNORECASE)
_SAMPLE_SD = partial(np.nanstd, ddof=1)
_STATISTICS: dict[str, list[Any]] = {
    r"(sub)?totals?|sum|all|overall": [np.nansum, np.nanmean],
    r"mean|average|avg": [np.nanmean],
    r"median": [np.nanmedian],
    r"min(imum)?": [np.nanmin],
    r"max(imum)?": [np.nanmax],
    r"s\.?d|std?\.? ?dev|std|standard deviation": [_SAMPLE_SD, np.nanstd],
    r"sem?|standard error": [lambda x, axis: _SAMPLE_SD(x, axis=axis) / len(x) ** 0.5],
    r"var(iance)?": [partial(np.nanvar, ddof=1), np.nanvar],
    r"count|n": [lambda x, axis: np.sum(~np.isnan(x), axis=axis)],
}
_ANY_STATISTIC = re.compile(rf"\b({'|'.join(_STATISTICS)})\b", re.IGNORECASE)
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_MOST_LABELS_CHECKED = 200
_CURE = "Delete every such row, or change its label if it is data."


def labelled_rows(frame: Any, rows: Array) -> dict[int, str]:
    """The rows with a label that may name a statistic. One that can only be a total is refused."""
    labelled: dict[int, str] = {}
    for place in (at for at, dtype in enumerate(frame.dtypes) if dtype.kind not in "fiub"):
        codes, distinct = frame[place].factorize()
        texts = distinct.tolist()
        # Many dates or IDs differ only in their digits, and are ruled out together.
        forms = set("\n".join(texts).translate(_DIGITS_AS_ZERO).split("\n"))
        if not any(map(_ANY_STATISTIC.search, forms)):
            continue
        suspects = [at for at, x in enumerate(texts) if len(x) < 60 and _ANY_STATISTIC.search(x)]
        counts = np.bincount(codes + 1)
        for row in np.flatnonzero(np.isin(codes, suspects)).tolist():
            label = labelled[row] = texts[codes[row]]
            lone_end = row in (0, len(rows) - 1) and counts[codes[row] + 1] == 1
            if _TOTAL.fullmatch(label) or (lone_end and _AT_AN_END.fullmatch(label)):
                raise _summary(rows[row], label)
    return labelled


def refuse_summaries(columns: list[Array], rows: Array, labelled: dict[int, str]) -> None:
    if labelled and columns:
        _check_labelled(np.column_stack(columns), rows, labelled)
    if len(columns) > 1 and len(rows) > 3:
        with np.errstate(all="ignore"):
            found = next(_unlabelled_totals(columns), None)
        if found is not None:
            raise TableError(
                f"row {rows[found]} is the sum of other rows in every column. Delete it and any "
                "like it, or if it is data, fit fewer rows or columns."
            )


def _check_labelled(table: Array, rows: Array, labelled: dict[int, str]) -> None:
    places = sorted(labelled)
    others, start = np.delete(table, places, axis=0), 0
    overall: dict[Any, Array] = {}
    for count, row in enumerate(places):
        # A summary is of the rows since the last one, or of them all.
        block, start = table[start:row], row + 1
        if _MOST_LABELS_CHECKED < count < len(places) - 10:
            continue
        for pattern, statistics in _STATISTICS.items():
            if re.search(rf"\b({pattern})\b", labelled[row], re.IGNORECASE):
                for statistic in statistics:
                    if statistic not in overall:
                        overall[statistic] = _of(statistic, others)
                    if any(
                        _agree(table[row], x) for x in (overall[statistic], _of(statistic, block))
                    ):
                        raise _summary(rows[row], labelled[row])


def _of(statistic: Callable[..., Any], block: Array) -> Array:
    enough = np.sum(~np.isnan(block), axis=0) > 1
    values = np.full(block.shape[1], np.nan)
    if enough.any():
        with np.errstate(all="ignore"):
            values[enough] = statistic(block[:, enough], axis=0)
    return values


def _agree(shown: Array, exact: Array) -> bool:
    """Whether the numbers that a row has are these, rounded to the decimals that it shows."""
    present = ~np.isnan(shown)
    shown, exact = shown[present], exact[present]
    with np.errstate(all="ignore"):
        decimals = sum(np.round(shown, places) != shown for places in range(12))
        allowed = np.minimum(0.51 * 10.0**-decimals, 0.03 * abs(exact)) + 1e-9 * abs(exact)
        return len(shown) > 1 and bool((abs(shown - exact) <= allowed).all())


def _unlabelled_totals(columns: list[Array]) -> Iterator[int]:
    """Whatever its label or language, a row of totals shows in its numbers."""

    def adds_up(row: int, start: int, stop: int) -> bool:
        # Totals may be shown rounded. Flags of 0 and 1 can add up by chance, but never stand out.
        stands_out = []
        for x in (x for x in columns if not np.isnan(x[row])):
            others = x[start:stop] if stop <= row else np.delete(x, row)
            if not abs(np.nansum(others) - x[row]) <= 1e-3 * abs(x[row]):
                return False
            stands_out.append(not (abs(others) >= abs(x[row])).any())
        return len(stands_out) > 1 and any(stands_out)

    count, guide = len(columns[0]), np.nan_to_num(columns[0], posinf=0, neginf=0)
    for row in {0, count - 1, int(abs(guide).argmax())}:
        if adds_up(row, 0, count):
            yield row
    # One row can be the sum of those above it by chance, but not one in each of several blocks.
    sums, ends = np.append(0, guide.cumsum()), [-1]
    while len(ends) <= 3 and (start := ends[-1] + 1) < count - 2:
        rest = guide[start + 2 :]
        near = np.flatnonzero(
            (abs(sums[start + 2 : -1] - sums[start] - rest) <= 1e-3 * abs(rest)) & (rest != 0)
        )
        end = next(
            (row for row in (near[:20] + start + 2).tolist() if adds_up(row, start, row)), None
        )
        if end is None:
            break
        ends.append(end)
    if len(ends) > 3 or (len(ends) == 3 and ends[-1] >= count - 2):
        yield ends[1]


def _summary(row: int, label: str) -> TableError:
    return TableError(f"row {row} says {label.strip()!r}, and seems to sum up other rows. {_CURE}")
