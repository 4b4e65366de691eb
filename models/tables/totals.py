"""Finding rows that only sum up others. They have numbers in every column, and would ruin a fit.

Words such as Max, SD and Average are also names, states and grades, so most labels count only when
the row's numbers bear them out.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..fitting.checks import Array
from .text import Frame, TableError

_TOTAL = re.compile(r"\s*(grand |sub[- ]?)?totals?:?\s*", re.IGNORECASE)
_AT_AN_END = re.compile(r"\s*(sum|average|mean):?\s*", re.IGNORECASE)
_SUM = r"(sub)?tota+l[est]*|sum(me|a)?|somm?[ae]|(over)?all|(ins)?gesamt\w*|razem|итого|合[計计]"
_SAMPLE_SD = partial(np.nanstd, ddof=1)
_STATISTICS: dict[str, list[Any]] = {
    _SUM: [np.nanmean],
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
_MOST_LABELS_CHECKED = 50
Labels = dict[int, str]
_CURE = "Delete every such row or leave it out with --rows. If it is data, change its label."


def labelled_rows(frame: Frame, rows: Array) -> Labels:
    """The rows with a label that may name a statistic. One that can only be a total is refused."""
    labelled: Labels = {}
    for place in (at for at, dtype in enumerate(frame.dtypes) if dtype.kind not in "fiub"):
        codes, distinct = frame[place].factorize()
        texts = list(map(str, distinct.tolist()))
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


def check_summaries(
    columns: list[Array], unused: list[Array], rows: Array, labelled: Labels
) -> list[str]:
    """Refuses a summary, and gives a note on a row that may be one."""
    if labelled and columns and (found := [*_labelled_summaries(columns, unused, labelled)]):
        raise _summary(rows[found[0]], labelled[found[0]])
    if len(columns) > 1 and len(rows) > 3 and (found := [*_unlabelled_totals(columns)]):
        raise TableError(f"row {rows[found[0]]} is the sum of others in every column. {_CURE}")
    # Rates and prices do not add up, so a row of totals may show in one column alone.
    ends = {at for x in columns for at in (0, -1) if len(x) > 3 and _is_sum(x[at], x)}
    note = "Row {} is the sum of the others in a column. If it is a total, cut it with --rows."
    return [note.format(rows[at]) for at in ends]


def _is_sum(value: float, block: Array) -> bool:
    """Whether one value of the block is the sum of the rest, give or take a table's rounding."""
    # Flags of 0 and 1 can add up by chance, but never stand out.
    adds_up = abs(np.nansum(block) - 2 * value) <= 1e-3 * abs(value)
    return bool(adds_up and np.count_nonzero(abs(block) >= abs(value)) == 1)


def _labelled_summaries(used: list[Array], unused: list[Array], labelled: Labels) -> Iterator[int]:
    places, table = sorted(labelled), np.column_stack(used + unused)
    others = np.delete(table, places, axis=0)
    # A summary is of the rows since the last one, or of them all.
    blocks = list(zip([-1, *places], places))
    for last, row in blocks[:_MOST_LABELS_CHECKED] + blocks[_MOST_LABELS_CHECKED:][-10:]:
        named = [x for x in _STATISTICS if re.search(rf"\b({x})\b", labelled[row], re.IGNORECASE)]
        for block in (x for x in (others, table[last + 1 : row]) if len(x) > 1):
            summed = _SUM in named and any(map(_is_sum, table[row], np.r_[block, table[[row]]].T))
            exact = (f(block[:, : len(used)], axis=0) for x in named for f in _STATISTICS[x])
            if summed or any(_agree(table[row, : len(used)], values) for values in exact):
                yield row


def _agree(shown: Array, exact: Array) -> bool:
    """Whether the numbers that a row has are these, rounded to the decimals that it shows."""
    shown, exact = shown[present := ~np.isnan(shown)], exact[present]
    decimals = sum(np.round(shown, places) != shown for places in range(12))
    allowed = np.minimum(0.51 * 10.0**-decimals, 0.03 * abs(exact)) + 1e-9 * abs(exact)
    return len(shown) > 1 and bool((abs(shown - exact) <= allowed).all())


def _unlabelled_totals(columns: list[Array]) -> Iterator[int]:
    """Whatever its label or language, a row of totals shows in its numbers."""

    def adds_up(row: int, start: int, stop: int) -> bool:
        blocks = [(x[row], x[start:stop]) for x in columns if not np.isnan(x[row])]
        sums = (abs(np.nansum(block) - 2 * x) <= 1e-3 * abs(x) for x, block in blocks)
        return len(blocks) > 1 and all(sums) and any(_is_sum(*pair) for pair in blocks)

    count, guide = len(columns[0]), np.nan_to_num(columns[0])
    yield from (row for row in (0, count - 1, int(abs(guide).argmax())) if adds_up(row, 0, count))
    # One row can be the sum of those above it by chance, but not one in each of several blocks.
    sums, ends = guide.cumsum(), [-1]
    while len(ends) <= 3:
        start = ends[-1] + 1
        excess = sums[start:] - (sums[start - 1] if start else 0) - 2 * guide[start:]
        near = start + np.flatnonzero(abs(excess) < 1e-3 * abs(guide[start:]))[:20]
        if not (found := [x for x in near.tolist() if x > start + 1 and adds_up(x, start, x + 1)]):
            break
        ends.append(found[0])
    if len(ends) > 3 or (len(ends) == 3 and ends[-1] >= count - 2):
        yield ends[1]


def _summary(row: int, label: str) -> TableError:
    return TableError(f"row {row} says {label.strip()!r}, and seems to sum up other rows. {_CURE}")
