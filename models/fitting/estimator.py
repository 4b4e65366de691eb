"""What the models share: fitting to a table, predicting with uncertainty, and saving."""

import numbers
import operator
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

import minigraph as mg
from minigraph.support import dask_values
from minigraph.support.errors import InvalidArgumentError

from . import formula, inputs, saving
from .checks import Array, FitWarning, one_of, sklearn_type
from .columns import DATE, Source
from .conventions import Conventions
from .data import Data, Rows, tiles
from .design import Design
from .inputs import Given, Prepared
from .summary import Derived, Quality, Summary, checked_level, r_squared


class Estimator(Conventions, ABC):
    """Settings are the arguments of `__init__`. What `fit` learns has a name that ends in `_`."""

    features: Sequence[str] | None
    missing: str
    fit_intercept = True

    design_: Design
    target_name_: str
    quality_: Quality
    ranges_: Array | None
    """(2, features): the least and the greatest value that was fitted."""

    @abstractmethod
    def _fit(self, rows: Rows, design: Design, known: bool) -> Quality:
        """Set the fitted attributes: all of them or, after an error, none."""

    @abstractmethod
    def _predict(self, X: Any) -> Array: ...

    @abstractmethod
    def _spread(self, X: Any) -> Array:
        """The standard error of each prediction."""

    @abstractmethod
    def _estimates(self) -> tuple[list[str], Array, Array]:
        """Every parameter's name, value and standard error."""

    @abstractmethod
    def _covariance_root(self) -> Array:
        """A matrix with a row for each parameter, whose square, root root', is their covariance."""

    @abstractmethod
    def _saved(self) -> dict[str, Any]:
        """What a saved file needs besides the fields that all models have."""

    @property
    def _fits_by_chunks(self) -> bool:
        return False

    def _choose_features(self, source: Source, given: Given) -> tuple[list[str], list[str]]:
        return inputs.choose_features(source, given, self.features)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, sigma: Any = None) -> Self:
        """Fit to X, of shape (rows,) or (rows, features), and y, of shape (rows,).

        X may be an array, a list, a DataFrame or a dict of columns. A row's `sample_weight`
        multiplies its squared error. `sigma` gives the rows' known errors instead, in y's units.
        Each of the three may also be the name of a column of X, or an expression in its columns.
        """
        given = Given(y, sample_weight, sigma)
        rows: Rows
        # An overflow is found in the results, where it can be explained.
        with np.errstate(all="ignore"):
            if dask_values.on_dask(X) and self._fits_by_chunks:
                from . import on_dask

                design, rows, notes = on_dask.prepare(self, X, given)
            else:
                source = Source(X)
                features, left_out = self._choose_features(source, given)
                found = inputs.prepare(source, given, features, self.missing, self.fit_intercept)
                design, rows, notes = found.design, found.data, left_out + found.notes
            if (largest := rows.survey.y_largest) and not 1e-140 < largest < 1e140:
                raise InvalidArgumentError(
                    f"float64 cannot square a y of {largest:.3g}. Rescale y."
                )
            quality = self._fit(rows, design, sigma is not None)
        notes += [
            f"Column {name!r} counts as days since 1970-01-01."
            for name, kind in design.columns.items()
            if kind == DATE
        ]
        self.quality_ = replace(quality, notes=notes) if notes else quality
        self.design_, self.ranges_ = design, np.array([rows.survey.low, rows.survey.high])
        name = y if isinstance(y, str) else getattr(y, "name", None)
        self.target_name_ = name if isinstance(name, str) and name and not _is_array(y) else "y"
        for message in quality.warnings:
            warnings.warn(message, FitWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """A prediction for each row. Named columns are matched by name, in any order."""
        if dask_values.on_dask(X):
            return self._lazily(X, type(self).predict, np.empty(0))
        return self._for_each_row(X, lambda matrix, *_: self._predict(matrix))

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", *, sigma: Any = None
    ) -> Array:
        """(rows, 2): the lower and upper ends of an interval round each prediction.

        A "confidence" interval is for the curve itself, and a "prediction" interval for one new
        measurement. That has the error `sigma`, or by default that of a row of average weight.
        """
        one_of("kind", kind, ("prediction", "confidence"))
        self._check_uncertainty()
        reach = self.quality_.reach(level)
        if dask_values.on_dask(X):
            work = partial(type(self).predict_interval, level=level, kind=kind, sigma=sigma)
            return self._lazily(X, work, np.empty((0, 2)))

        def ends(matrix: Any, source: Source, kept: Array | None) -> Array:
            spread = self._spread(matrix)
            if kind == "prediction":
                unknown = sigma is None
                noise = self.quality_.noise if unknown else inputs.known_errors(source, sigma, kept)
                spread = np.hypot(spread, noise)
            return np.asarray(self._predict(matrix)[:, None] + np.outer(spread, [-reach, reach]))

        return self._for_each_row(X, ends, (2,))

    def outside_range(self, X: Any) -> Array:
        """For each row, whether a feature lies beyond the values that the model was fitted to."""
        if dask_values.on_dask(X):
            return self._lazily(X, type(self).outside_range, np.empty(0, bool))

        def outside(matrix: Any, *_: object) -> Array:
            low, high = (-np.inf, np.inf) if self.ranges_ is None else self.ranges_
            parts = (matrix[tile] for tile in tiles(*matrix.shape))
            return np.concatenate([((x < low) | (x > high)).any(axis=1) for x in parts])

        flags: Array = self._for_each_row(X, outside) == 1
        return flags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²: 1 for a perfect fit, and 0 for one no better than the mean of y."""
        self._check_fitted()
        if dask_values.on_dask(X):
            from . import on_dask

            rows: Rows = on_dask.Chunks(X, Given(y, sample_weight), self.design_, self.missing)
        else:
            rows = self._prepared(X, Given(y, sample_weight)).data
        return r_squared(rows.survey, rows.fold(self._squares, operator.add) / rows.survey.weight)

    def _squares(self, data: Data) -> float:
        return float(data.mean((self._predict(data.X) - data.y) ** 2) * data.survey.weight)

    def summary(self, level: float = 0.95) -> Summary:
        """Estimates, standard errors, confidence intervals, R² and more. Print it for a table."""
        self._check_fitted()
        return Summary(*self._estimates(), level=checked_level(level), **vars(self.quality_))

    def derived(self, f: Callable[..., Any] | str) -> Derived:
        """A function of the parameters, with the standard error that its gradient passes on.

        `f` is a formula in their names, or takes them as tensors in the order of `summary().names`.
        """
        self._check_uncertainty()
        names, estimates, stderrs = self._estimates()
        with mg.Session(graph=mg.Graph(), compile=False) as session:
            point = mg.constant(estimates)
            if isinstance(f, str):
                for name in formula.parse(f).names:
                    one_of("A parameter", name, names)
                result = formula.parse(f).build(dict(zip(names, mg.unstack(point))))
            else:
                result = mg.convert_to_tensor(f(*mg.unstack(point)), mg.float64)
            value, slopes = session.run([result, mg.jacobian(result, point)])
        stderr = np.linalg.norm(slopes @ self._covariance_root(), axis=-1)
        undetermined = (slopes[..., np.isnan(stderrs)] != 0).any(axis=-1)
        return Derived(value[()], np.where(undetermined, np.nan, stderr)[()])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as JSON that `load` reads."""
        self._check_fitted()
        shared = {
            "settings": self.get_params(),
            "target": self.target_name_,
            "design": {name: getattr(self.design_, name) for name in Design.__dataclass_fields__},
            "ranges": self.ranges_,
            "quality": vars(self.quality_),
        }
        saving.write(path, shared | self._saved())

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
        source = Source([X] if isinstance(X, numbers.Real) else X)
        self.design_.match(source, type(self).__name__)
        return source

    def _prepared(self, X: Any, given: Given) -> Prepared:
        return inputs.prepare(self._source(X), given, self.design_, self.missing)

    def _lazily(self, X: Any, work: Callable[[Any, Any], Array], empty: Array) -> Array:
        from . import on_dask

        self._check_fitted()
        lazy: Array = on_dask.for_each_row(self, X, work, empty)
        return lazy

    def _for_each_row(
        self, X: Any, work: Callable[..., Array], shape: tuple[int, ...] = ()
    ) -> Array:
        """`work` on the rows' features. Under missing="drop", a row that lacks one gets NaN."""
        source, design = self._source(X), self.design_
        values = design.read(source)
        if self.missing != "drop" or not (lacking := np.isnan(values).any(axis=1)).any():
            return work(inputs.expanded(source, design, values, None), source, None)
        results, kept = np.full((source.rows, *shape), np.nan), np.flatnonzero(~lacking)
        if kept.size:
            results[kept] = work(inputs.expanded(source, design, values[kept], kept), source, kept)
        return results

    def _check_fitted(self) -> None:
        if not hasattr(self, "quality_"):
            error = sklearn_type("NotFittedError") or InvalidArgumentError
            raise error(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")

    def _check_uncertainty(self) -> None:
        self._check_fitted()
        if np.isnan(self._estimates()[2]).all():
            raise InvalidArgumentError(
                "This fit has no standard errors. They need more rows than parameters, parameters "
                "that the data determine, and no l2 penalty."
            )


def _is_array(y: Any) -> bool:
    """A Dask array's `name` is its key, and no name for a target."""
    return hasattr(type(y), "chunks") and dask_values.on_dask(y)
