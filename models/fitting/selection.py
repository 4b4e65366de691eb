"""Judging a fit on rows that it has not seen, since on its own a higher degree always wins."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigraph.support.errors import InvalidArgumentError, ShapeError

from . import inputs
from .basis import Basis
from .inputs import Array, Data
from .least_squares import LeastSquares
from .regression import MAX_TERMS, PolynomialRegression, highest_degree
from .summary import text_table

_HIGHEST_TRIED = 10


def train_test_split(*tables: Any, test_size: float = 0.2, seed: int | None = 0) -> list[Any]:
    """Shuffle the rows of each table alike, and cut: X_train, X_test, y_train, y_test.

    `test_size` is a share, rounded up to whole rows, or as an int a number of rows. DataFrames and
    dicts of columns keep their names.
    """
    columns = [x for t in tables for x in (t.values() if isinstance(t, Mapping) else [t])]
    lengths = {len(column) for column in columns}
    if len(lengths) != 1:
        raise ShapeError(f"The tables must have one number of rows, not {sorted(lengths)}.")
    rows = lengths.pop()
    inputs.real_number("test_size", test_size)
    # Rounding first keeps 0.07 * 100 at 7 rows.
    whole = isinstance(test_size, numbers.Integral)
    held = math.ceil(test_size if whole else round(min(test_size, 1) * rows, 6))
    if not 0 < held < rows:
        raise InvalidArgumentError(
            f"A test size of {test_size} leaves none of the {rows} rows on one side. Give a share "
            "between 0 and 1, such as 0.2."
        )
    order = _shuffled(rows, seed)
    return [_take(table, part) for table in tables for part in (order[held:], order[:held])]


def _shuffled(rows: int, seed: int | None) -> Array:
    checked = None if seed is None else inputs.whole_number("seed", seed, 0)
    return np.random.default_rng(checked).permutation(rows)


def _take(table: Any, rows: Array) -> Any:
    if isinstance(table, Mapping):
        return {name: _take(column, rows) for name, column in table.items()}
    return table.iloc[rows] if hasattr(table, "iloc") else np.asanyarray(table)[rows]


@dataclass(frozen=True, repr=False, eq=False)
class DegreeScores:
    """Mean squared errors for each of `degrees`. Print it for a table."""

    degrees: list[int]
    train_mse: Array
    cv_mse: Array
    best: int
    """The lowest degree that is as good as any, give or take luck."""

    def __repr__(self) -> str:
        return text_table(
            {
                "degree": [str(degree) for degree in self.degrees],
                "training MSE": [f"{x:.6g}" for x in self.train_mse],
                "cross-validated MSE": [f"{x:.6g}" for x in self.cv_mse],
                "": ["best" * (degree == self.best) for degree in self.degrees],
            }
        )


def cross_validate_degrees(
    X: Any,
    y: Any,
    degrees: Iterable[int] | None = None,
    *,
    folds: int | None = None,
    seed: int | None = 0,
    l2: float = 0.0,
    fit_intercept: bool = True,
    sample_weight: Any = None,
) -> DegreeScores:
    """The error of each degree on held-out rows: by default, of 1 to 10 as far as the data allow.

    Without `folds` each row is left out in turn, which needs no seed and only one fit a degree.
    """
    data = inputs.training_data(X, y, sample_weight)
    rows, features = data.X.shape
    if rows < 3:
        raise InvalidArgumentError(f"Cross-validation needs 3 rows or more, not {rows}.")
    if degrees is None:
        allowed = highest_degree(data.X, fit_intercept)
        most = min(_HIGHEST_TRIED, allowed, min(rows - 2, MAX_TERMS) // features)
        degrees = range(1, max(most, 1) + 1)
    if not isinstance(degrees, Iterable):
        raise InvalidArgumentError(f"degrees lists those to try, such as range(1, {degrees} + 1).")
    models = (PolynomialRegression(x, l2=l2, fit_intercept=fit_intercept) for x in degrees)
    bases = sorted((model._basis(data) for model in models), key=lambda basis: basis.degree)
    if not bases:
        raise InvalidArgumentError("degrees is empty. Give some, such as range(1, 6).")
    if folds is not None:
        parts = np.array_split(_shuffled(rows, seed), inputs.whole_number("folds", folds, 2, rows))

    scores = []
    for basis in bases:
        with np.errstate(all="ignore"):
            fit = LeastSquares(data, basis, l2)
            if fit.degree_is_too_high:
                scores.append((math.nan, math.inf, 0.0))
                continue
            errors, refitted = _left_out(fit) if folds is None else (np.empty(rows), parts)
            for part in refitted:
                errors[part] = _held_out(data, basis, l2, part)
            mse = data.mean(errors**2)
            scores.append((fit.mse, mse, math.sqrt(data.mean((errors**2 - mse) ** 2) / (rows - 1))))
    train_mse, cv_mse, stderrs = np.array(scores).T
    tried = [basis.degree for basis in bases]
    # Once a degree fits exactly, higher ones differ only in their rounding.
    best = _simplest(cv_mse + 1e-26 * data.mean(data.y**2), stderrs)
    return DegreeScores(tried, train_mse, cv_mse, tried[best])


def _simplest(errors: Array, stderrs: Array) -> int:
    """The first error within one standard error of the least, since any more could be luck.

    Three in a row of twice the least so far mean that overfitting has set in. Past that the curves
    swing wildly, and a low error is one that happened to swing through the held-out rows.
    """
    overfitting = (errors > 2 * np.minimum.accumulate(errors)).tolist()
    ends = (at for at in range(len(errors)) if sum(overfitting[at : at + 3]) == 3)
    least = errors[: next(ends, None)].argmin()
    return int(np.argmax(errors <= 1.01 * errors[least] + stderrs[least]))


def _left_out(fit: LeastSquares) -> tuple[Array, list[Array]]:
    """Each row's error had it been left out, and the rows that need a real refit to tell.

    A row pulls the fit towards itself by its leverage h, so that error is its residual / (1 - h).
    """
    data, basis = fit.data, fit.basis
    tiles = (basis.terms(data.X[tile]) @ fit.inverse for tile in basis.tiles(len(data.y)))
    leverage = np.concatenate([np.einsum("ij,ij->i", tile, tile) for tile in tiles])
    leverage *= 1 if fit.weights is None else fit.weights
    errors = (basis.predict(data.X, fit.parameters) - data.y) / (1 - leverage)
    return errors, list(np.argwhere(leverage > 1 - 1e-6))


def _held_out(data: Data, basis: Basis, l2: float, part: Array) -> Array:
    rest = data.take(np.delete(np.arange(len(data.y)), part))
    fit = LeastSquares(rest, Basis.around(rest, basis.degree, basis.intercept), l2)
    return np.asarray(fit.basis.predict(data.X[part], fit.parameters) - data.y[part])
