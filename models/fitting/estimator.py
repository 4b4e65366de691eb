"""What the models share: fitting to a table, and predicting with uncertainty."""

import copy
import numbers
import operator
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

import minigraph as mg
from minigraph.support import dask_values
from minigraph.support.errors import InvalidArgumentError

from . import formula, inputs
from .cells import DATE
from .checks import Array, FitWarning, PerRow, TableLike, one_of, sklearn_type
from .columns import Source
from .data import Data, Dataset, tiles
from .design import Design, Matrix
from .inputs import Prepared, Targets
from .settings import Conventions
from .summary import Derived, Estimates, Quality, Summary, checked_level, r_squared


class Estimator(Conventions, ABC):
    """Settings are the arguments of `__init__`. What `fit` learns has a name that ends in `_`."""

    features: Sequence[str] | None
    missing: str
    fit_intercept = True

    design_: Design
    target_name_: str
    quality_: Quality
    converged_: bool
    ranges_: Array | None
    """(2, features): the least and the greatest value that was fitted."""
    _estimates: Estimates

    @abstractmethod
    def _fit(self, dataset: Dataset, design: Design, known: bool) -> Quality:
        """Set the fitted attributes: all of them or, after an error, none."""

    @abstractmethod
    def _predict(self, X: Matrix) -> Array: ...

    @abstractmethod
    def _jacobians(self, X: Matrix) -> Iterable[Array]:
        """The predictions' derivatives by the parameters, for each tile of rows."""

    @abstractmethod
    def draw(self, gradients: bool = True) -> Any:
        """The graph of the fitted model's loss, as `minigraph.draw` gives it."""

    def _as_reported(self, parameters: Array) -> Array:
        return parameters

    def _choose_features(self, source: Source, targets: Targets) -> tuple[list[str], list[str]]:
        return inputs.choose_features(source, targets, self.features)

    def _dataset(self, X: TableLike, targets: Targets) -> tuple[Design, Dataset, list[str]]:
        """What a fit works on, and notes on what was left out."""
        features, left_out = self._choose_features(source := Source(X), targets)
        found = inputs.prepare(source, targets, features, self.missing, self.fit_intercept)
        return found.design, found.data, left_out + found.notes

    def fit(
        self,
        X: TableLike,
        y: PerRow,
        sample_weight: PerRow | None = None,
        *,
        sigma: PerRow | None = None,
    ) -> Self:
        """Fit to X, of shape (rows,) or (rows, features), and y, of shape (rows,).

        X may be an array, a list, a DataFrame or a dict of columns. A row's `sample_weight`
        multiplies its squared error. `sigma` gives the rows' known errors instead, in y's units.
        Each of the three may also be the name of a column of X, or an expression in its columns.
        """
        # An overflow is found in the results, where it can be explained.
        with np.errstate(all="ignore"):
            design, dataset, notes = self._dataset(X, Targets(y, sample_weight, sigma))
            if (size := dataset.stats.y_largest) and not 1e-140 < size < 1e140:
                raise InvalidArgumentError(f"float64 cannot square a y of {size:.3g}. Rescale y.")
            quality = self._fit(dataset, design, sigma is not None)
        dates = (name for name, kind in design.columns.items() if kind == DATE)
        notes += [f"Column {name!r} counts as days since 1970-01-01." for name in dates]
        self.quality_ = replace(quality, notes=notes) if notes else quality
        self.design_, self.ranges_ = design, np.array([dataset.stats.low, dataset.stats.high])
        self.target_name_ = inputs.name_of(y)
        for message in quality.warnings:
            warnings.warn(message, FitWarning, stacklevel=2)
        return self

    def predict(self, X: TableLike) -> Array:
        """A prediction for each row. Named columns are matched by name, in any order."""
        return self._for_each_row(X, _predictions, np.empty(0))

    def predict_interval(
        self,
        X: TableLike,
        level: float = 0.95,
        kind: str = "prediction",
        *,
        sigma: PerRow | None = None,
    ) -> Array:
        """(rows, 2): the lower and upper ends of an interval round each prediction.

        A "confidence" interval is for the curve itself, and a "prediction" interval for one new
        measurement. That has the error `sigma`, or by default that of a row of average weight.
        """
        one_of("kind", kind, ("prediction", "confidence"))
        self._covariance_factor()
        work = partial(_intervals, self.quality_.quantile(level), kind, sigma)
        return self._for_each_row(X, work, np.empty((0, 2)))

    def _stderrs(self, X: Matrix) -> Array:
        """Of each prediction."""
        factor = self._covariance_factor()
        return np.concatenate([np.linalg.norm(x @ factor, axis=1) for x in self._jacobians(X)])

    def outside_range(self, X: TableLike) -> Array:
        """For each row, whether a feature lies beyond the values that the model was fitted to."""
        return np.equal(self._for_each_row(X, _outside, np.empty(0)), 1)

    def score(self, X: TableLike, y: PerRow, sample_weight: PerRow | None = None) -> float:
        """R²: 1 for a perfect fit, and 0 for one no better than the mean of y."""
        self._check_fitted()
        if dask_values.on_dask(X):
            from .on_dask import Chunks

            rows: Dataset = Chunks(X, Targets(y, sample_weight), self.design_, self.missing)
        else:
            rows = self._prepared(X, Targets(y, sample_weight)).data
        return r_squared(rows.stats, rows.reduce(self._squares, operator.add) / rows.stats.weight)

    def _squares(self, data: Data) -> float:
        return float(data.mean((self._predict(data.X) - data.y) ** 2) * data.stats.weight)

    def summary(self, level: float = 0.95) -> Summary:
        """Estimates, standard errors, confidence intervals, R² and more. Print it for a table."""
        self._check_fitted()
        return Summary(*self._estimates[:3], level=checked_level(level), **vars(self.quality_))

    def derived(self, f: Callable[..., object] | str) -> Derived:
        """A function of the parameters, with the standard error that its gradient passes on.

        `f` is a formula in their names, or takes them as tensors in the order of `summary().names`.
        """
        factor = self._as_reported(self._covariance_factor())
        names, estimates, stderrs, _ = self._estimates
        with mg.Session(graph=mg.Graph(), compile=False) as session:
            point = mg.constant(estimates)
            if isinstance(f, str):
                for name in formula.parse(f).names:
                    one_of("A parameter", name, names)
                result = formula.parse(f).build(dict(zip(names, mg.unstack(point))))
            else:
                result = mg.convert_to_tensor(f(*mg.unstack(point)), mg.float64)
            value, gradient = session.run([result, mg.jacobian(result, point)])
        stderr = np.linalg.norm(gradient @ factor, axis=-1)
        undetermined = (gradient[..., np.isnan(stderrs)] != 0).any(axis=-1)
        return Derived(value[()], np.where(undetermined, np.nan, stderr)[()])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as JSON that `load` reads."""
        from .model_files import save  # It knows every kind of model, and so imports this module.

        self._check_fitted()
        save(self, path)

    @property
    def n_features_in_(self) -> int:
        return len(self.design_.columns)

    @property
    def feature_names_in_(self) -> Array:
        if not self.design_.named:
            raise AttributeError("This model was fitted to columns that had no names.")
        return np.array(list(self.design_.columns), dtype=object)

    def _source(self, X: Any) -> Source:
        self._check_fitted()
        # One row of a DataFrame is a Series, which has the columns' names for its index.
        is_series = hasattr(X, "iloc") and X.ndim == 1
        if is_series and self.design_.named and all(name in X for name in self.design_.columns):
            X = X.to_dict()
        source = Source(np.array([X]) if isinstance(X, numbers.Real) else X)
        return self.design_.match(source, type(self).__name__)

    def _prepared(self, X: TableLike, targets: Targets) -> Prepared:
        return inputs.prepare(self._source(X), targets, self.design_, self.missing)

    def _for_each_row(self, X: TableLike, work: Callable[..., Array], empty: Array) -> Array:
        """`work(model, source)`, like `empty` but for its rows. A row that is dropped gets NaN."""
        self._check_fitted()
        if dask_values.on_dask(X):
            from . import on_dask

            self.design_.match(on_dask.outline(X), type(self).__name__)
            # The result must not change if the model is fitted again before it is computed.
            on_chunk = partial(copy.copy(self)._for_each_row, work=work, empty=empty)
            lazy: Array = on_dask.for_each_row(X, on_chunk, empty)
            return lazy
        source, design = self._source(X), self.design_
        if self.missing != "drop":
            return work(self, source)
        kept = ~np.any([np.isnan(design.read(source, name)) for name in design.columns], axis=0)
        results = np.full((len(source), *empty.shape[1:]), np.nan)
        if kept.any():
            results[kept] = work(self, source if kept.all() else source.take(kept))
        return results

    def _check_fitted(self) -> None:
        if not hasattr(self, "quality_"):
            error = sklearn_type("NotFittedError") or InvalidArgumentError
            raise error(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")

    def _covariance_factor(self) -> Array:
        self._check_fitted()
        if np.isnan(self._estimates.stderrs).all():
            raise InvalidArgumentError(
                "This fit has no standard errors. They need more rows than parameters, parameters "
                "that the data determine, and no l2 penalty."
            )
        if self._estimates.factor is None:
            raise InvalidArgumentError(
                "This model was saved without its covariance: in format 1, or with too many terms. "
                "Fit it again to get intervals."
            )
        return self._estimates.factor


def _predictions(model: Estimator, source: Source) -> Array:
    return model._predict(model.design_.matrix(source))


def _intervals(
    quantile: float, kind: str, sigma: PerRow | None, model: Estimator, source: Source
) -> Array:
    stderrs = model._stderrs(X := model.design_.matrix(source))
    if kind == "prediction":
        weights = inputs.row_weights(source, None, sigma)
        stderrs = np.hypot(stderrs, model.quality_.noise if weights is None else weights**-0.5)
    return np.asarray(model._predict(X)[:, None] + np.outer(stderrs, [-quantile, quantile]))


def _outside(model: Estimator, source: Source) -> Array:
    low, high = (-np.inf, np.inf) if model.ranges_ is None else model.ranges_
    X = model.design_.matrix(source)
    return np.concatenate([((X[x] < low) | (X[x] > high)).any(axis=1) for x in tiles(*X.shape)])
