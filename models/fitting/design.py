"""How a table's columns become the numbers that a model multiplies.

A feature is a column or an expression in columns. A column of text has levels, and becomes one
0/1 indicator for each level but the first, which the intercept stands for.
"""

import re
import unicodedata
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from minigraph.support.errors import DTypeError, InvalidArgumentError, ShapeError

from . import formula
from .checks import Array, FitWarning, listed
from .columns import DATE, NUMBER, TEXT, Column, Source

MAX_LEVELS = 1_000
_ROW_NAMES = re.compile(r"|Unnamed: \d+|(?i:row\W?names?)")
_ID = re.compile(r"(?i:(.*[\W_])?id|index|row|obs|observation|case|nr?o?\.?|#)|.*[a-z](Id|ID)")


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
    def plain(cls, names: list[str], named: bool) -> Self:
        return cls(dict.fromkeys(names, NUMBER), names, named)

    @classmethod
    def of(cls, source: Source, features: list[str], rows: Any, intercept: bool) -> Self:
        """The design for these features, with the levels that occur in these rows."""
        columns: dict[str, str | list[str]] = {}
        for name in columns_in(features, source):
            column = source.column(name)
            if not source.named:
                source.refuse_text(column, f"Column {name!r}")
            columns[name] = _levels(name, column, rows) if column.kind == TEXT else column.kind
        categories = [name for name in features if isinstance(columns.get(name), list)]
        every_level = categories[0] if categories and not intercept else None
        return cls(columns, features, source.named, every_level)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the columns are the features as they stand."""
        return self.features == list(self.columns) and not self.categories

    @cached_property
    def categories(self) -> dict[str, list[str]]:
        return {name: kind for name, kind in self.columns.items() if isinstance(kind, list)}

    @cached_property
    def labels(self) -> list[str]:
        """A name for each column that `expand` gives."""
        return [
            f"{name}[{self.categories[name][level]}]" if level is not None else name
            for name, level in self.parts
        ]

    @cached_property
    def parts(self) -> list[tuple[str, int | None]]:
        """For each column that `expand` gives, its feature and the level that it indicates."""
        if not self.categories:
            return [(name, None) for name in self.features]
        parts: list[tuple[str, int | None]] = []
        for name in self.features:
            levels = range(name != self.every_level, len(self.categories.get(name, ())))
            parts += [(name, level) for level in levels] or [(name, None)]
        return parts

    def term_names(self, degrees: Sequence[int]) -> list[str]:
        names = []
        for label, degree in zip(self.labels, degrees):
            base = label if label in self.columns else formula.as_base(label)
            names += [label, *(f"{base}^{power}" for power in range(2, degree + 1))]
        return names

    def match(self, source: Source, model: str) -> None:
        """Have `source` answer to the columns' names, by position if either side has none."""
        if not (self.named and source.named):
            if len(source.names) != len(self.columns):
                raise ShapeError(
                    f"X has {len(source.names)} features, but {model} is expecting "
                    f"{len(self.columns)} features as input. Reshape your data to (rows, "
                    f"{len(self.columns)}): one row is [[a, b, ...]]."
                )
            source.rename(list(self.columns))
        for name in self.columns:
            if name not in source:
                raise InvalidArgumentError(
                    f"The model was fitted on a column {name!r}, but X has only "
                    f"{listed(source.names)}."
                )

    def read(self, source: Source, rows: Any = slice(None)) -> Array:
        """(rows, columns): numbers, days, or places among the levels, with NaN where missing."""
        only_numbers = set(self.columns.values() if self.is_plain else ()) == {NUMBER}
        if only_numbers and source.names == self.features:
            matrix = source.numbers()
            if matrix is not None:
                return np.asarray(matrix[rows])
        return np.array([self._read(source, name, rows) for name in self.columns], np.float64).T

    def _read(self, source: Source, name: str, rows: Any) -> Array:
        kind, what = self.columns[name], f"Column {name!r}"
        column = source.column(name, as_text=isinstance(kind, list))
        values = np.asarray(column.values[rows])
        if isinstance(kind, str):
            source.refuse_text(column, what, kind)
            if column.kind != kind and not np.isnan(values).all():
                raise DTypeError(f"{what} holds {column.kind}s, but was fitted as {kind}s.")
            return values
        place_of = {level: at for at, level in enumerate(kind)}
        places = np.array([*(place_of.get(level, -1) for level in column.levels), np.nan])
        codes = places[np.nan_to_num(values, nan=-1).astype(int)]
        if (codes == -1).any():
            at = np.argmax(codes == -1)
            raise InvalidArgumentError(
                f"{what} has {column.levels[int(values[at])]!r:.40} "
                f"{source.place(np.arange(source.rows)[rows][at])}, a level that the model has "
                f"not seen. It was fitted to {listed(kind)}."
            )
        return np.asarray(codes)

    def expand(self, values: Array) -> "Array | Indicated":
        """(rows, labels), from what `read` gave."""
        if self.is_plain:
            return values
        columns = dict(zip(self.columns, values.T))
        features = [
            columns[name] if name in columns else formula.parse(name).evaluate(columns)
            for name in self.features
        ]
        compact = np.array(features).T
        return Indicated(compact, self) if self.categories else compact


class Indicated:
    """A matrix whose indicators are made only for the rows that are asked for, to save memory."""

    def __init__(self, compact: Array, design: Design) -> None:
        self.compact, self.shape = compact, (len(compact), len(design.parts))
        self.numeric = [name not in design.categories for name in design.features]
        place_of = {name: at for at, name in enumerate(design.features)}
        self._places = np.array([place_of[name] for name, _ in design.parts])
        self._levels = np.array([level for _, level in design.parts], np.float64)

    def __len__(self) -> int:
        return len(self.compact)

    def lone_rows(self) -> Array:
        """For each row, whether no other has one of its levels."""
        codes = self.compact[:, np.logical_not(self.numeric)].astype(int)
        return np.asarray(np.any([np.bincount(x)[x] == 1 for x in codes.T], axis=0))

    def __getitem__(self, rows: Any) -> Array:
        repeated: Array = self.compact[rows][:, self._places]
        return np.where(np.isnan(self._levels), repeated, repeated == self._levels)


def columns_in(features: Sequence[str], table: Collection[str] | Source) -> list[str]:
    """The columns that these features read. A column wins over an expression of the same text."""
    found = []
    for feature in features:
        if not isinstance(feature, str):
            raise DTypeError(f"A feature is a column's name or an expression, not {feature!r:.40}.")
        names = [feature] if feature in table else formula.names_in(feature)
        absent = [name for name in names if name not in table]
        if absent or not names:
            known = table.names if isinstance(table, Source) else list(table)
            raise InvalidArgumentError(
                f"There is no column {(absent or [feature])[0]!r:.80}, only {listed(known)}."
                + formula_problem(feature)
            )
        found += names
    return list(dict.fromkeys(found))


def formula_problem(text: str) -> str:
    """Why text that looks like an expression is none, to follow "there is no such column"."""
    try:
        if re.search(r"[-+*/^(]", text):
            formula.parse(text)
    except formula.FormulaError as error:
        return f" {error}"
    return ""


def _levels(name: str, column: Column, rows: Any) -> list[str]:
    codes = np.unique(column.values[rows])
    levels = sorted(column.levels[int(code)] for code in codes[~np.isnan(codes)])
    if not 2 <= len(levels) <= MAX_LEVELS:
        raise InvalidArgumentError(
            f"A category needs from 2 to {MAX_LEVELS:,} levels, but column {name!r} has "
            f"{len(levels):,}: {listed(levels, most=3)}. Leave it out of the features."
        )
    _check_spellings(name, levels)
    try:
        return sorted(levels, key=float)
    except ValueError:
        return levels


def _check_spellings(name: str, levels: list[str]) -> None:
    """Male and male are one level typed twice, but genotypes such as AaBb and aabb are two."""
    first_of: dict[str, str] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if (first := first_of.setdefault(key, level)) != level:
            problem = f"Column {name!r} has both {listed([first])} and {listed([level])}"
            if len(set(key)) > 2:
                raise InvalidArgumentError(
                    f"{problem}. Spell them alike or, if they are two levels, rename one."
                )
            warnings.warn(f"{problem}, which count as two levels.", FitWarning, stacklevel=6)


def default_features(source: Source, names: list[str], whole: bool) -> tuple[list[str], list[str]]:
    """Those of `names` that can be features, and a note on each of the others.

    In a `whole` table, which nobody has picked features from, a column of numbers may be left out.
    """
    if not source.named or (not whole and source.numbers() is not None):
        return names, []
    reasons = {name: _why_no_feature(name, source.column(name), whole) for name in names}
    notes = [f"Column {name!r} is not a feature: {why}." for name, why in reasons.items() if why]
    features = [name for name in names if not reasons[name]]
    if not features:
        problem = " ".join(
            [*notes[:3], "Name the features to use them all the same."] * bool(notes)
        )
        raise InvalidArgumentError(problem or "The table needs a column besides the target.")
    return features, notes


def _why_no_feature(name: str, column: Column, whole: bool) -> str | None:
    if column.kind == DATE or (column.kind == NUMBER and not whole):
        return None
    present = column.values[~np.isnan(column.values)]
    if whole and 2 * len(present) < len(column.values):
        return "it is missing in most rows"
    if column.kind == NUMBER and not (_ROW_NAMES.fullmatch(name) or _ID.fullmatch(name)):
        return None
    distinct = len(np.unique(present))
    if column.kind == NUMBER:
        return "it numbers the rows" if distinct == len(present) and not any(present % 1) else None
    if distinct < 2:
        return "it has the same text in every row"
    if distinct == len(present) or distinct > max(20, len(present) / 2):
        return "its text differs in most rows, as names do"
    return None
