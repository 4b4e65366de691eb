"""How a table's columns become the numbers that a model multiplies.

A feature is a column or an expression in columns. A column of text has levels, and becomes one
0/1 indicator for each level but the first, which the intercept stands for.
"""

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self, TypeAlias

import numpy as np

from minigraph.support.errors import DTypeError, InvalidArgumentError, ShapeError

from . import formula
from .checks import Array, FitWarning, listed
from .columns import DATE, NUMBER, TEXT, Column, Source

MAX_LEVELS = 1_000
Evaluate: TypeAlias = Callable[[str, dict[str, Array]], Array]
_NUMERAL = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_ID_WORDS = r"(.*[\W_])?id|index|row(\W?names?)?|obs|observation|case|nr?o?\.?|#|unnamed: \d+|"
_ID = re.compile(rf"(?i:{_ID_WORDS})|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Design:
    columns: dict[str, str | list[str]]
    """The columns that are read, each with its kind or, for a category, its levels."""
    features: list[str]
    named: bool = True
    """Whether the columns came with their names."""
    every_level: str | None = None
    """In a model with no intercept, the category whose first level needs an indicator too."""

    @classmethod
    def of(cls, source: Source, features: list[str], intercept: bool) -> Self:
        """The design for these features, with the levels that occur in the source's rows."""
        if features == source.names and source.block is not None:
            return cls(dict.fromkeys(features, NUMBER), features, source.named)
        columns: dict[str, str | list[str]] = {}
        for name in formula.columns_in(features, source.names):
            column = source.column(name)
            if not source.named:
                source.numbers(column, f"Column {name!r}")
            columns[name] = _levels(name, column) if column.kind == TEXT else column.kind
        categories = [x for x in features if isinstance(columns.get(x), list) and not intercept]
        design = cls(columns, features, source.named, categories[0] if categories else None)
        for feature in features:
            allowed = {feature} if feature in columns else formula.factors(feature)
            if not allowed.issuperset(design.factors(feature)):
                raise DTypeError(f"In {feature!r:.80}, a category can only multiply the rest.")
        return design

    def factors(self, feature: str) -> list[str]:
        """The categories that a feature is, or that it multiplies."""
        names = [feature] if feature in self.columns else formula.parse(feature).names
        return [name for name in names if isinstance(self.columns[name], list)]

    @property
    def categories(self) -> dict[str, list[str]]:
        return {name: kind for name, kind in self.columns.items() if isinstance(kind, list)}

    @cached_property
    def parts(self) -> list[tuple[str, int, int]]:
        """For each column of the matrix: its label, its feature, and the code of its levels."""
        if not (firsts := {name: levels[0] for name, levels in self.categories.items()}):
            return [(feature, at, 0) for at, feature in enumerate(self.features)]
        parts = []
        for at, feature in enumerate(self.features):
            names = self.factors(feature)
            for code, levels in enumerate(product(*(self.columns[name] for name in names))):
                chosen = dict(zip(names, levels))
                if feature == self.every_level or all(chosen[x] != firsts[x] for x in names):
                    parts.append((formula.with_levels(feature, chosen), at, code))
        return parts

    @property
    def labels(self) -> list[str]:
        return [label for label, _, _ in self.parts]

    def term_names(self, degrees: Sequence[int]) -> list[str]:
        """The intercept and then names such as "size^2": by feature, then by power."""
        names = ["intercept"]
        for label, degree in zip(self.labels, degrees):
            # A power written after an expression would bind to only a part of it.
            whole = label in self.columns or re.fullmatch(r"\w+\([^()]*\)", label)
            base = label if whole else f"({label})"
            names += [label, *(f"{base}^{power}" for power in range(2, degree + 1))]
        return names

    def match(self, source: Source, model: str) -> Source:
        """Have `source` answer to the columns' names, by position if either side has none."""
        if not (self.named and source.named):
            if len(source.names) != len(self.columns):
                raise ShapeError(
                    f"X has {len(source.names)} features, but {model} is expecting "
                    f"{len(self.columns)} features as input. Reshape your data: [[a, b]] is a row."
                )
            source.rename(list(self.columns))
        if absent := [name for name in self.columns if name not in source]:
            raise InvalidArgumentError(f"X has no column {absent[0]!r}: {listed(source.names)}.")
        return source

    def read(self, source: Source, name: str) -> Array:
        """A column as numbers, days, or places among the levels, with NaN where it is missing."""
        kind, what = self.columns[name], f"Column {name!r}"
        column = source.column(name, as_text=isinstance(kind, list))
        if isinstance(kind, str):
            values = source.numbers(column, what, kind)
            if column.kind != kind and not np.isnan(values).all():
                cure = " Write them as 2024-01-31, or give --date-format." if kind == DATE else ""
                raise DTypeError(f"{what} holds {column.kind}s, but was fitted as {kind}s.{cure}")
            return values
        # One file may have 0.5 where another has 0,50.
        place_of = {key: at for name in (_as_number, str) for at, key in enumerate(map(name, kind))}
        found = (place_of.get(x, place_of.get(_as_number(x), -1)) for x in column.levels)
        places = np.array([*found, np.nan])
        codes: Array = places[np.nan_to_num(column.values, nan=-1).astype(int)]
        if codes[row := (codes == -1).argmax()] == -1:
            raise InvalidArgumentError(
                f"{what} has {column.levels[int(column.values[row])]!r:.40} {source.place(row)}, "
                f"a level that the model has not seen. It was fitted to {listed(kind)}."
            )
        return codes

    def in_place(self, source: Source) -> Array | None:
        """The matrix in the user's own memory, unchecked, if it is there as it stands."""
        plain = self.columns == dict.fromkeys(self.features, NUMBER)
        return source.block if plain and self.features == source.names else None

    def matrix(self, source: Source) -> "Matrix":
        """(rows, labels), after a check that the features and their columns are finite."""
        # A sum is finite only if every term is, and needs no array of flags as large as the data.
        with np.errstate(all="ignore"):
            if (block := self.in_place(source)) is not None and np.isfinite(block.sum()):
                return block
        columns = {x: source.finite(self.read(source, x), f"Column {x!r}") for x in self.columns}
        return self.expand(columns, source.evaluate)

    def expand(self, columns: dict[str, Array], evaluate: Evaluate = formula.evaluate) -> "Matrix":
        """(rows, labels), from the columns as `read` gives them."""
        numbers = columns | {name: np.ones(len(columns[name])) for name in self.categories}
        features = [numbers[x] if x in numbers else evaluate(x, numbers) for x in self.features]
        values = np.array(features, np.float64).T
        return IndicatorMatrix(values, columns, self) if self.categories else values


class IndicatorMatrix:
    """A matrix whose indicators are made only for the rows that are asked for, to save memory."""

    def __init__(self, values: Array, columns: dict[str, Array], design: Design) -> None:
        self.values, self.shape = values, (len(values), len(design.parts))
        self.codes = np.zeros(values.shape, int)
        """For each row and feature, the place of its levels among all their combinations."""
        for codes, feature in zip(self.codes.T, design.features):
            for name in design.factors(feature):
                codes[:] = codes * len(design.columns[name]) + columns[name]
        _, self._features, self._codes = map(np.array, zip(*design.parts))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Array) -> Array:
        has_levels = self.codes[rows][:, self._features] == self._codes
        return np.where(has_levels, self.values[rows][:, self._features], 0)


Matrix: TypeAlias = Array | IndicatorMatrix


def _levels(name: str, column: Column) -> list[str]:
    codes = np.unique(column.values)
    levels = sorted(column.levels[int(code)] for code in codes[~np.isnan(codes)])
    if not 2 <= len(levels) <= MAX_LEVELS:
        raise InvalidArgumentError(
            f"A category needs from 2 to {MAX_LEVELS:,} levels, but column {name!r} has "
            f"{len(levels):,}: {listed(levels, most=3)}. Leave it out of the features."
        )
    _check_spellings(name, levels)
    if column.order:
        return sorted(levels, key=column.order.index)
    return sorted(levels, key=_as_number) if all(map(_NUMERAL.fullmatch, levels)) else levels


def _as_number(level: str) -> Any:
    return float(level.replace(",", ".")) if _NUMERAL.fullmatch(level) else level


def _check_spellings(name: str, levels: list[str]) -> None:
    """Male and male are one level typed twice, but genotypes such as AaBb and aabb are two."""
    first_of: dict[str, str] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if (first := first_of.setdefault(key, level)) != level:
            problem = f"Column {name!r} has both {first!r:.80} and {level!r:.80}"
            if len(set(key)) > 2:
                raise InvalidArgumentError(f"{problem}. Spell them alike, or rename one level.")
            warnings.warn(f"{problem}, which count as two levels.", FitWarning, stacklevel=6)


def default_features(source: Source, names: list[str], whole: bool) -> tuple[list[str], list[str]]:
    """Those of `names` that can be features, and a note on each of the others.

    In a `whole` table, which nobody has picked features from, a column of numbers may be left out.
    """
    if not source.named or (not whole and source.block is not None):
        return names, []
    reasons = {name: _why_no_feature(name, source.column(name), whole) for name in names}
    notes = [f"Column {name!r} is not a feature: {why}." for name, why in reasons.items() if why]
    features = [name for name in names if not reasons[name]]
    if not features:
        problem = " ".join([*notes[:3], "Name the features to use them all the same."])
        raise InvalidArgumentError(problem if notes else "X needs a column besides the target.")
    return features, notes


def _why_no_feature(name: str, column: Column, whole: bool) -> str | None:
    if column.kind == DATE or (column.kind == NUMBER and not whole):
        return None
    present = column.values[~np.isnan(column.values)]
    if whole and 2 * len(present) < len(column.values):
        return "it is missing in most rows"
    if column.kind == NUMBER:
        counts = _ID.fullmatch(name) and len(np.unique(present)) == len(present)
        return "it numbers the rows" if counts and not any(present % 1) else None
    if (distinct := len(np.unique(present))) < 2:
        return "it has the same text in every row"
    is_names = distinct == len(present) or distinct > max(20, len(present) / 2)
    return "its text differs in most rows, as names do" if is_names else None
