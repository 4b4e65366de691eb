"""From the arguments of `fit` to checked rows of numbers."""

import math
import numbers
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minigraph.support.dask_values import on_dask
from minigraph.support.errors import InvalidArgumentError

from .checks import Array, Errors, FitWarning, PerRow, TableLike, one_of, rows_listed, sklearn_type
from .columns import Source, check_alignment, column_names
from .data import Data, Statistics
from .design import Design, default_features
from .formula import columns_in, refuse_pi

_ERROR_WORD = re.compile(r"s[de]?|sem|st.?d.*|sig(ma)?|.*err.*|unc.*|var(iance)?|[unw]|weights?|dy")


class NoRowsError(InvalidArgumentError):
    """Rows of which none can be fitted."""


class Targets(NamedTuple):
    """What goes with X in a call of `fit`."""

    y: PerRow
    sample_weight: Errors = None
    sigma: Errors = None

    @property
    def specs(self) -> list[str]:
        """The fields that are given as a column's name or an expression."""
        return [spec for spec in self if isinstance(spec, str)]

    def weighting(self, stats: Statistics, X: TableLike) -> str | None:
        """What `Estimator.weighting_` remembers."""
        if isinstance(spec := self.sample_weight if self.sigma is None else self.sigma, str):
            spec = f"`{spec}`" if spec in column_names(X) else spec
            return spec if self.sigma is None else f"1/({spec})^2"
        equal = abs(stats.log_weight / stats.rows - math.log(stats.mean_weight)) < 1e-9
        return "1" if equal else None


class Prepared(NamedTuple):
    design: Design
    source: Source
    """The rows that were kept."""
    data: Data
    notes: list[str]


def choose_features(
    source: Source, targets: Targets, features: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """The features, and notes on the columns that the default leaves out."""
    refuse_pi(targets.specs, source.names)
    if features is not None:
        chosen = [features] if isinstance(features, str) else list(features)
        columns_in(chosen, source.names)
        refuse_pi(chosen, source.names)
        if not chosen or len(set(named := chosen + Targets(targets.y).specs)) < len(named):
            raise InvalidArgumentError("Name at least one feature, and no feature or target twice.")
        return chosen, []
    whole = isinstance(targets.y, str)
    usable, notes = default_features(source, candidates(source, targets), whole)
    chosen = without_weights(usable, source, targets)
    cure = "gives weights, and is no term unless you name it among the features."
    notes += [f"Column {x!r} {cure}" for x in usable if x not in chosen]
    for note in () if whole else notes:
        warnings.warn(note, FitWarning, stacklevel=4)
    return chosen, notes


def candidates(source: Source, targets: Targets) -> list[str]:
    """The columns that are neither the weights themselves nor part of the target."""
    taken = targets.specs + columns_in(Targets(targets.y).specs, source.names)
    return [name for name in source.names if name not in taken]


def without_weights(names: list[str], source: Source, targets: Targets) -> list[str]:
    """Weights of 1/sd^2 rule sd out as a feature, but those of 1/x^2 leave a lone x."""
    used = [name for name in columns_in(targets.specs, source.names) if name in names]
    for name in used if len(used) < len(names) else ():
        if not any(map(_ERROR_WORD.fullmatch, re.findall("[a-z]+", name.lower()))):
            problem = f"Column {name!r} gives the weights or errors, and may be a feature too."
            raise InvalidArgumentError(f"{problem} Name the features (--features in a command).")
    return [name for name in names if name not in used] or names


def prepare(
    source: Source, targets: Targets, design: Design | list[str], missing: str, intercept: bool
) -> Prepared:
    """The rows that have a say in a fit, under a design or one made for a list of features."""
    one_of("missing", missing, ("raise", "drop"))
    if targets.y is None:
        raise InvalidArgumentError("A fit requires y to be passed, but the target y is None.")
    check_alignment(source.given, *targets)
    used = design.features if isinstance(design, Design) else design
    source, notes = complete_rows(source, used, targets) if missing == "drop" else (source, [])
    y = per_row(source, targets.y, "y")
    weights = row_weights(source, targets.sample_weight, targets.sigma)
    if weights is not None and not (counted := weights > 0).all():
        if not counted.any():
            raise NoRowsError("Every sample_weight is zero, which leaves nothing to fit.")
        source, y, weights = source.take(counted), y[counted], weights[counted]

    if isinstance(design, list):
        design = Design.of(source, design, intercept)
    X = design.in_place(source)
    data = Data(design.matrix(source) if X is None else X, y, weights, source.place)
    with np.errstate(all="ignore"):
        # The extremes show any NaN or infinity, which saves a pass over the rows.
        if not math.isfinite((data.stats.high - data.stats.low).sum()):
            design.matrix(source)
    return Prepared(design, source, data, notes)


def name_of(y: PerRow) -> str:
    # A Dask array's `name` is its key, and no name for a target.
    is_lazy_array = hasattr(type(y), "chunks") and on_dask(y)
    name = y if isinstance(y, str) else getattr(y, "name", None)
    return name if isinstance(name, str) and name and not is_lazy_array else "y"


def complete_rows(
    source: Source, features: list[str], targets: Targets
) -> tuple[Source, list[str]]:
    """The rows that lack no value, and a note on the rest."""
    names = columns_in(features + targets.specs, source.names)
    gaps = {repr(name): np.isnan(source.column(name).values) for name in names}
    for values, what in zip(targets, Targets._fields):
        if not isinstance(values, str | numbers.Real | None):
            gaps[what] = np.isnan(source.beside(values, what).values)
    if not (lacking := np.any(list(gaps.values()), axis=0)).any():
        return source, []
    counts = ", ".join(f"{gap.sum():,} in {name}" for name, gap in gaps.items() if gap.any())
    if lacking.all():
        raise NoRowsError(f"Every row has a missing value: {counts:.200}.")
    where = rows_listed(source.row_numbers()[lacking])
    return source.take(~lacking), [f"Dropped {where} for missing values: {counts:.400}."]


def per_row(source: Source, values: PerRow, what: str) -> Array:
    """A finite float64 for each row."""
    if isinstance(values, str):
        return source.evaluate(values).astype(np.float64, copy=False)
    if what != "y" and isinstance(values, numbers.Real):
        return source.finite(np.full(len(source), float(values)), what)
    column = source.beside(values, what)
    if (category := sklearn_type("DataConversionWarning")) and np.asarray(values).ndim == 2:
        message = f"A column-vector {what} was passed when a 1d array was expected."
        warnings.warn(message, category, stacklevel=5)
    return source.finite(source.numbers(column, what).astype(np.float64, copy=False), what)


def row_weights(source: Source, sample_weight: Errors, sigma: Errors) -> Array | None:
    if sigma is not None and sample_weight is not None:
        raise InvalidArgumentError("Give sigma or sample_weight, not both.")
    if sigma is not None:
        errors = per_row(source, sigma, "sigma")
        usable = (errors > 1e-140) & (errors < 1e140)
        if not usable[row := usable.argmin()]:
            place = f"{errors[row]:g} {source.place(row)}"
            raise InvalidArgumentError(f"sigma is {place}, but must be from 1e-140 to 1e140.")
        return errors**-2
    weights = None if sample_weight is None else per_row(source, sample_weight, "sample_weight")
    if weights is not None and weights[row := weights.argmin()] < 0:
        raise InvalidArgumentError(f"sample_weight is negative {source.place(row)}.")
    return weights
