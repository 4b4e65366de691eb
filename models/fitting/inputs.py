"""From the arguments of `fit` and `predict` to checked rows of numbers."""

import math
import numbers
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minigraph.support.errors import InvalidArgumentError

from . import formula
from .checks import Array, FitWarning, one_of, rows_listed, sklearn_type
from .columns import Source, check_alignment
from .data import Data
from .design import Design, Indicated, columns_in, default_features


class NoRowsError(InvalidArgumentError):
    """Rows of which none can be fitted."""


class Given(NamedTuple):
    """What goes with X in a call of `fit`. Each may also name a column, or an expression."""

    y: Any
    sample_weight: Any = None
    sigma: Any = None


class Prepared(NamedTuple):
    design: Design
    values: Array
    """What the design read."""
    data: Data
    notes: list[str]


def choose_features(
    source: Source, given: Given, features: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """The features, and notes on the columns that the default leaves out."""
    specs = [spec for spec in given if isinstance(spec, str)]
    if features is not None:
        chosen = [features] if isinstance(features, str) else list(features)
        columns_in(chosen, source)
        if not chosen or len(set(chosen + specs[:1])) < len(chosen + specs[:1]):
            raise InvalidArgumentError("Name at least one feature, and no feature or target twice.")
        return chosen, []
    whole, taken = isinstance(given.y, str), columns_in(specs, source)
    names = [name for name in source.names if name not in taken] if taken else source.names
    chosen, notes = default_features(source, names, whole)
    for note in () if whole else notes:
        warnings.warn(note, FitWarning, stacklevel=4)
    return chosen, notes


def prepare(
    source: Source, given: Given, design: Design | list[str], missing: str, intercept: bool = True
) -> Prepared:
    """The rows that have a say in a fit, under a design or one made for a list of features."""
    one_of("missing", missing, ("raise", "drop"))
    if given.y is None:
        raise InvalidArgumentError("A fit requires y to be passed, but the target y is None.")
    if given.sigma is not None and given.sample_weight is not None:
        raise InvalidArgumentError("Give sigma or sample_weight, not both.")
    check_alignment(source.given, *given)

    kept, notes = None, list[str]()
    if missing == "drop":
        used = list(design.columns) if isinstance(design, Design) else design
        kept, notes = complete_rows(source, used, given)
    y = per_row(source, given.y, "y", kept)
    weights = _weights(source, given, kept)
    if weights is not None and not weights.all():
        counted = np.flatnonzero(weights)
        y, weights, kept = y[counted], weights[counted], counted if kept is None else kept[counted]

    rows = slice(None) if kept is None else kept
    if isinstance(design, list) and design == source.names and source.numbers() is not None:
        design = Design.plain(design, source.named)
    elif isinstance(design, list):
        design = Design.of(source, design, rows, intercept)
    values = design.read(source, rows)
    X = values if design.is_plain else expanded(source, design, values, kept)
    data = Data(X, y, weights, lambda row: source.place(row if kept is None else kept[row]))
    with np.errstate(all="ignore"):
        # The extremes show any NaN or infinity, which saves a pass over the rows.
        if not math.isfinite((data.survey.high - data.survey.low).sum()):
            expanded(source, design, values, kept)
    return Prepared(design, values, data, notes)


def expanded(source: Source, design: Design, values: Array, kept: Array | None) -> Any:
    """The features, after a check that they and the columns behind them are finite."""
    if not _finite(values):
        for name, column in zip(design.columns, values.T):
            source.refuse_gaps(column, f"Column {name!r}", kept)
    for feature in design.features if design.categories else ():
        if feature not in design.columns:
            _operands(source, feature)
    X = design.expand(values)
    for feature, column in zip(design.features, (X.compact if isinstance(X, Indicated) else X).T):
        if feature not in design.columns:
            _refuse_undefined(source, feature, column, kept)
    return X


def complete_rows(
    source: Source, features: list[str], given: Given
) -> tuple[Array | None, list[str]]:
    """The rows that lack no value, or None for all of them, and a note on the rest."""
    names = columns_in(features + [spec for spec in given if isinstance(spec, str)], source)
    gaps = {repr(name): np.isnan(source.column(name).values) for name in names}
    for spec, what in zip(given, Given._fields):
        if not isinstance(spec, str | numbers.Real | None):
            gaps[what] = np.isnan(source.convert(spec, what).values)
    lacking = np.any(list(gaps.values()), axis=0)
    if not lacking.any():
        return None, []
    counts = ", ".join(f"{gap.sum():,} in {name}" for name, gap in gaps.items() if gap.any())
    if lacking.all():
        raise NoRowsError(f"Every row has a missing value: {counts:.200}.")
    where = rows_listed(source.row_numbers(np.flatnonzero(lacking)))
    return np.flatnonzero(~lacking), [f"Dropped {where} for missing values: {counts:.400}."]


def per_row(source: Source, spec: Any, what: str, kept: Array | None = None) -> Array:
    """A finite float64 for each kept row, from values, a column's name or an expression."""
    rows = slice(None) if kept is None else kept
    if isinstance(spec, str) and spec not in source:
        operands = {name: values[rows] for name, values in _operands(source, spec).items()}
        for name, operand in operands.items():
            source.refuse_gaps(operand, f"Column {name!r}", kept)
        values = formula.parse(spec).evaluate(operands)
        _refuse_undefined(source, spec, values, kept)
        return values
    if isinstance(spec, str):
        column, what = source.column(spec), f"Column {spec!r}"
    else:
        one_for_all = what != "y" and isinstance(spec, numbers.Real)
        column = source.convert(np.full(source.rows, spec) if one_for_all else spec, what)
        if (category := sklearn_type("DataConversionWarning")) and np.asarray(spec).ndim == 2:
            message = f"A column-vector {what} was passed when a 1d array was expected."
            warnings.warn(message, category, stacklevel=5)
    source.refuse_text(column, what)
    values = column.values[rows].astype(np.float64, copy=False)
    source.refuse_gaps(values, what, kept)
    return values


def known_errors(source: Source, sigma: Any, kept: Array | None) -> Array:
    errors = per_row(source, sigma, "sigma", kept)
    if not (usable := (errors > 1e-140) & (errors < 1e140)).all():
        at = usable.argmin()
        raise InvalidArgumentError(
            f"sigma is {errors[at]:g} {source.place(at if kept is None else kept[at])}. A known "
            "error is above 0: from 1e-140 to 1e140."
        )
    return errors


def _weights(source: Source, given: Given, kept: Array | None) -> Array | None:
    if given.sigma is not None:
        return known_errors(source, given.sigma, kept) ** -2
    if given.sample_weight is None:
        return None
    weights = per_row(source, given.sample_weight, "sample_weight", kept)
    if weights[at := weights.argmin()] < 0:
        place = source.place(at if kept is None else kept[at])
        raise InvalidArgumentError(f"sample_weight is negative {place}.")
    if not weights.any():
        raise NoRowsError("Every sample_weight is zero, which leaves nothing to fit.")
    return weights


def _operands(source: Source, expression: str) -> dict[str, Array]:
    columns = {name: source.column(name) for name in columns_in([expression], source)}
    for name, column in columns.items():
        source.refuse_text(column, f"Column {name!r}, in {expression!r:.80},")
    return {name: column.values for name, column in columns.items()}


def _refuse_undefined(source: Source, expression: str, values: Array, kept: Array | None) -> None:
    if not (finite := np.isfinite(values)).all():
        row = finite.argmin() if kept is None else kept[finite.argmin()]
        operands = _operands(source, expression).items()
        where = " and ".join(f"{name} is {column[row]:g}" for name, column in operands)
        raise InvalidArgumentError(
            f"{expression!r:.80} has no finite value {source.place(row)}, where {where:.200}."
        )


def _finite(values: Array) -> bool:
    # A sum is finite only if every term is, and needs no array of flags as large as the data.
    with np.errstate(all="ignore"):
        return values.dtype.kind != "f" or math.isfinite(values.sum())
