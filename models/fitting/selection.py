"""Judging a fit on rows that it has not seen, since on its own a higher degree always wins."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigraph.support.errors import InvalidArgumentError, ShapeError

from .basis import MAX_TERMS, Basis, highest_degrees
from .checks import Array, Errors, PerRow, TableLike, real_number, whole_number
from .columns import FileColumns, check_alignment, refuse_lazy
from .data import Data
from .design import IndicatorMatrix
from .estimator import Estimator
from .inputs import Targets
from .least_squares import LeastSquares
from .regression import PolynomialRegression
from .summary import text_table

_HIGHEST_TRIED = 10


def train_test_split(*tables: Any, test_size: float = 0.2, seed: int | None = 0) -> list[Any]:
    """Shuffle the rows of each table alike, and cut: X_train, X_test, y_train, y_test.

    `test_size` is a share, rounded up to whole rows, or as an int a number of rows. DataFrames and
    dicts of columns keep their names.
    """
    columns = [x for t in tables for x in (t.values() if isinstance(t, Mapping) else [t])]
    for column in columns:
        refuse_lazy(column)
    if len(lengths := {len(column) for column in columns}) != 1:
        raise ShapeError(f"The tables must have one number of rows, not {sorted(lengths)}.")
    check_alignment(*tables)
    rows = lengths.pop()
    real_number("test_size", test_size)
    # Rounding first keeps 0.07 * 100 at 7 rows.
    whole = isinstance(test_size, numbers.Integral)
    held = math.ceil(test_size if whole else round(min(test_size, 1) * rows, 6))
    if not 0 < held < rows:
        raise InvalidArgumentError(f"test_size is between 0 and 1, and must split {rows} rows.")
    order = _shuffled(rows, seed)
    return [take_rows(table, part) for table in tables for part in (order[held:], order[:held])]


def _shuffled(rows: int, seed: int | None) -> Array:
    checked = None if seed is None else whole_number("seed", seed, 0)
    return np.random.default_rng(checked).permutation(rows)


def take_rows(table: Any, rows: Array) -> Any:
    if isinstance(table, Mapping):
        columns = {name: take_rows(column, rows) for name, column in table.items()}
        return FileColumns(columns, table.rows[rows]) if isinstance(table, FileColumns) else columns
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if type(table).__module__.startswith("pyarrow"):
        return table.take(rows)
    keeps_its_type = type(table).__module__.startswith(("polars", "pandas"))
    return (table if keeps_its_type else np.asanyarray(table))[rows]


@dataclass(frozen=True, repr=False, eq=False)
class DegreeScores:
    """Mean squared errors for each of `degrees`. Print it for a table."""

    degrees: list[int]
    train_mse: Array
    cv_mse: Array
    best: int
    """The lowest degree that is as good as any, give or take luck."""
    swinging: list[int]
    """The degrees that were ruled out, as free to swing in the gaps between the data."""

    def __repr__(self) -> str:
        marks = {self.best: "best"} | dict.fromkeys(self.swinging, "swings")
        columns = {
            "degree": [str(degree) for degree in self.degrees],
            "training MSE": [f"{x:.6g}" for x in self.train_mse],
            "cross-validated MSE": [f"{x:.6g}" for x in self.cv_mse],
        }
        return text_table(columns | {"": [marks.get(x, "") for x in self.degrees]})


def cross_validate_degrees(
    X: TableLike,
    y: PerRow,
    degrees: Iterable[int] | None = None,
    *,
    folds: int | None = None,
    seed: int | None = 0,
    sample_weight: Errors = None,
    sigma: Errors = None,
    **settings: Any,
) -> DegreeScores:
    """The error of each degree on held-out rows: by default, of 1 to 10 as far as the data allow.

    Without `folds` each row is left out in turn, which needs no seed and only one fit a degree.
    The `settings` are the model's: `features`, `missing`, `fit_intercept` and `l2`.
    """
    model = PolynomialRegression(**settings)
    design, data, _ = Estimator._dataset(model, X, Targets(y, sample_weight, sigma))
    assert isinstance(data, Data)
    rows, numeric, scored = len(data.y), data.X, np.ones(len(data.y), bool)
    if isinstance(numeric, IndicatorMatrix):
        # No degree can predict a row that takes the only example of its level away with it.
        for codes in numeric.codes.T:
            scored &= np.bincount(codes)[codes] > 1
        numeric = numeric.values
    weights = None if data.weights is None else data.weights[scored]
    if scored.sum() < 3:
        raise InvalidArgumentError(f"Cross-validation needs 3 rows or more, not {scored.sum()}.")
    if degrees is None:
        allowed = highest_degrees(data, _HIGHEST_TRIED, model.fit_intercept)
        room = min(rows - 2, MAX_TERMS)
        degrees = [1, *(x for x in range(2, allowed.max() + 1) if allowed.clip(1, x).sum() <= room)]
    asked = degrees if isinstance(degrees, Iterable) else ()
    if not (bases := [model.set_params(degree=degree)._basis(data, design) for degree in asked]):
        raise InvalidArgumentError(f"degrees lists some, such as range(1, 6), not {degrees!r}.")
    bases.sort(key=lambda basis: basis.degree)
    if folds is not None:
        parts = np.array_split(_shuffled(rows, seed), whole_number("folds", folds, 2, rows))

    scores = []
    for basis in bases:
        with np.errstate(all="ignore"):
            fit = LeastSquares(data, basis, model.l2)
            if fit.degree_is_too_high:
                scores.append((math.nan, math.inf, 0.0))
                continue
            errors, refitted = _left_out(data, fit) if folds is None else (np.empty(rows), parts)
            for part in (part for part in refitted if scored[part].any()):
                errors[part] = _held_out(data, basis, model.l2, part)
            squares = errors[scored] ** 2
            mse = np.average(squares, weights=weights)
            variance = np.average((squares - mse) ** 2, weights=weights)
            scores.append((fit.mse, mse, math.sqrt(variance / (len(squares) - 1))))
    train_mse, cv_mse, stderrs = np.array(scores).T
    tried = [basis.degree for basis in bases]
    # Held-out rows say nothing of the curve in a gap where no row lies. A degree is ruled out if
    # its error there could be as large as y's own spread.
    amplification = _amplification(numeric, tried[-1])[tried]
    swinging = (amplification > 1.5) & (amplification**2 * cv_mse > data.stats.y_variance)
    swinging[0] = False
    # Once a degree fits exactly, higher ones differ only in their rounding.
    errors = np.where(swinging, np.inf, cv_mse) + 1e-26 * data.mean(data.y**2)
    best = tried[_simplest(errors, stderrs)]
    return DegreeScores(tried, train_mse, cv_mse, best, np.array(tried)[swinging].tolist())


def _simplest(errors: Array, stderrs: Array) -> int:
    """The first error within one standard error of the least, since any more could be luck.

    Three in a row of twice the least so far mean that overfitting has set in. Past that the curves
    swing wildly, and a low error is one that happened to swing through the held-out rows.
    """
    overfitting = (errors > 2 * np.minimum.accumulate(errors)).tolist()
    ends = (at for at in range(len(errors)) if sum(overfitting[at : at + 3]) == 3)
    least = errors[: next(ends, None)].argmin()
    return int(np.argmax(errors <= 1.01 * errors[least] + stderrs[least]))


def _amplification(X: Array, degree: int) -> Array:
    """For each degree from 0, how far a curve can stray between the values that a feature has.

    It is the largest standard error of a polynomial through one point at each value, as a multiple
    of a point's error. Up to 1 the points hold it down. In a wide gap it can be thousands.
    """
    worst, grid = np.zeros(degree + 1), np.linspace(-1, 1, 1001)
    on_grid = np.polynomial.chebyshev.chebvander(grid, degree)
    for x in X.T:
        low, high = float(x.min()), float(x.max())
        taken = np.unique(np.rint((x - low) / (high - low or 1) * 1000).astype(int))
        # One point more than the degree is a curve's whole freedom.
        count = min(len(taken), degree + 1)
        triangle = np.linalg.qr(on_grid[taken, :count], mode="r")
        variances = np.square(on_grid[:, :count] @ np.linalg.inv(triangle)).cumsum(axis=1)
        worst = np.maximum(worst, np.pad(variances.max(axis=0), (0, degree + 1 - count), "edge"))
    return np.sqrt(worst)


def _left_out(data: Data, fit: LeastSquares) -> tuple[Array, list[Array]]:
    """Each row's error had it been left out, and the rows that need a real refit to tell.

    A row pulls the fit towards itself by its leverage h, so that error is its residual / (1 - h).
    """
    tiles = (np.square(terms @ fit.inverse).sum(axis=1) for terms in fit.basis.tiled_terms(data.X))
    leverage = np.concatenate(list(tiles)) * data.relative_weights
    errors = (fit.basis.predict(data.X, fit.parameters) - data.y) / (1 - leverage)
    return errors, list(np.argwhere(leverage > 1 - 1e-6))


def _held_out(data: Data, basis: Basis, l2: float, part: Array) -> Array:
    rest = data.take(np.delete(np.arange(len(data.y)), part))
    fit = LeastSquares(rest, Basis.around(rest.stats, basis.degrees, basis.intercept), l2)
    return np.asarray(fit.basis.predict(data.X[part], fit.parameters) - data.y[part])
