"""What the models share: fitting, predicting with uncertainty, and scikit-learn's conventions."""

import copy
import inspect
import numbers
import operator
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

import minigraph as mg
from minigraph.support import dask_values
from minigraph.support.errors import InvalidArgumentError

from . import formula, inputs
from .checks import Array, Errors, FitWarning, PerRow, TableLike, one_of, sklearn_type
from .columns import DATE, Source
from .data import Data, Dataset, tiles
from .design import Design, Matrix
from .inputs import Prepared, Targets
from .summary import Derived, Estimates, Quality, Summary, checked_level, propagated, r_squared


class Estimator(ABC):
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
    weighting_: str | None
    """An expression for a row's weight: "1" if all were equal, and None if they came as values."""
    _estimates: Estimates

    @abstractmethod
    def _fit(self, dataset: Dataset, design: Design, known: bool) -> Quality:
        """Set the fitted attributes: all of them or, after an error, none."""

    @abstractmethod
    def _predict(self, X: Matrix) -> Array: ...

    @abstractmethod
    def _jacobians(self, X: Matrix) -> Iterable[Array]:
        """The predictions' derivatives by the parameters, for each tile of rows."""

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
        self, X: TableLike, y: PerRow, sample_weight: Errors = None, *, sigma: Errors = None
    ) -> Self:
        """Fit to X, of shape (rows,) or (rows, features), and y, of shape (rows,).

        X may be an array, a list, a DataFrame or a dict of columns. A row's `sample_weight`
        multiplies its squared error. `sigma` gives the rows' known errors instead, in y's units.
        Each of the three may also be the name of a column of X, or an expression in its columns.
        """
        # An overflow is found in the results, where it can be explained.
        with np.errstate(all="ignore"):
            design, dataset, notes = self._dataset(X, targets := Targets(y, sample_weight, sigma))
            if (size := dataset.stats.y_largest) and not 1e-140 < size < 1e140:
                raise InvalidArgumentError(f"float64 cannot square a y of {size:.3g}. Rescale y.")
            quality = self._fit(dataset, design, sigma is not None)
        quality.check_chi2()
        dates = (name for name, kind in design.columns.items() if kind == DATE)
        notes += [f"Column {name!r} counts as days since 1970-01-01." for name in dates]
        self.quality_, quality.notes[:0] = quality, notes
        self.design_, self.ranges_ = design, np.array([dataset.stats.low, dataset.stats.high])
        self.target_name_, self.weighting_ = inputs.name_of(y), targets.weighting(dataset.stats, X)
        for message in quality.warnings:
            warnings.warn(message, FitWarning, stacklevel=2)
        return self

    def predict(self, X: TableLike) -> Array:
        """A prediction for each row. Named columns are matched by name, in any order."""
        return self._for_each_row(X, lambda model, matrix, _: model._predict(matrix))

    def predict_interval(
        self,
        X: TableLike,
        level: float = 0.95,
        kind: str = "prediction",
        *,
        sigma: Errors = None,
        sample_weight: Errors = None,
    ) -> Array:
        """(rows, 2): the lower and upper ends of an interval round each prediction.

        A "confidence" interval is for the curve itself, and a "prediction" interval for one new
        measurement. Its `sigma` or `sample_weight` is by default the expression that the fit had.
        """
        one_of("kind", kind, ("prediction", "confidence"))
        self._covariance_factor()
        quantile, errors = self.quality_.quantile(level), Targets("", sample_weight, sigma)

        def ends(model: Estimator, matrix: Matrix, source: Source) -> Array:
            middles = model._predict(matrix)
            noise = model._noise(source, middles, errors) if kind == "prediction" else 0
            half_widths = quantile * np.hypot(model._stderrs(matrix), noise)
            return np.column_stack([middles - half_widths, middles + half_widths])

        return self._for_each_row(X, ends, 2)

    def _stderrs(self, X: Matrix) -> Array:
        """The standard error of each prediction."""
        factor, null = self._covariance_factor(), self._estimates.null_direction
        return np.concatenate([propagated(x, factor, null) for x in self._jacobians(X)])

    def _noise(self, source: Source, predictions: Array, given: Targets) -> Array | float:
        """The standard deviation of a new measurement in each row. NaN where it has no weight."""
        weights = inputs.row_weights(source, given.sample_weight, given.sigma)
        if weights is None:
            if (text := self.weighting_ or "") == "1":
                return self.quality_.noise
            names, target = formula.names_in(text), self.target_name_
            absent = [name for name in names if name != target and name not in source]
            if absent or not names:
                why = f"X lacks their column {absent[0]!r}" if absent else "these came as values"
                raise InvalidArgumentError(
                    f"The fitted rows had unequal weights, and {why}. For a prediction interval, "
                    "give the new rows' own sigma or weights (--sigma or --weights in a command)."
                )
            # A new measurement is not known yet, so its prediction stands in for it.
            columns = {x: predictions if x == target else source.column(x).values for x in names}
            weights = formula.evaluate(text, columns)
        relative = self.quality_.chi2 is None and given.sigma is None
        usable = np.where((weights > 0) & (weights < np.inf), weights, np.nan)
        return (self.quality_.residual_stderr if relative else 1) * usable**-0.5

    def outside_range(self, X: TableLike) -> Array:
        """For each row, whether a feature lies beyond the values that the model was fitted to."""
        return np.equal(self._for_each_row(X, type(self)._outside), 1)

    def _outside(self, X: Matrix, _: Source) -> Array:
        low, high = (-np.inf, np.inf) if self.ranges_ is None else self.ranges_
        return np.concatenate([((X[x] < low) | (X[x] > high)).any(axis=1) for x in tiles(*X.shape)])

    def score(self, X: TableLike, y: PerRow, sample_weight: Errors = None) -> float:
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
        names, values, stderrs, _, _, profile = self._estimates
        return Summary(names, values, stderrs, checked_level(level), profile, **vars(self.quality_))

    def derived(self, f: Callable[..., Any] | str) -> Derived:
        """A function of the parameters, with the standard error that its gradient passes on.

        `f` is a formula in their names, or takes them as tensors in the order of `summary().names`.
        """
        factor = self._as_reported(self._covariance_factor())
        names, estimates, stderrs, _, null, _ = self._estimates
        with mg.Session(graph=mg.Graph(), compile=False) as session:
            point = mg.constant(estimates)
            if isinstance(f, str):
                formula.refuse_pi([f], names)
                for name in formula.parse(f).names:
                    one_of("A parameter", name, names)
                result = formula.parse(f).build(dict(zip(names, mg.unstack(point))))
            else:
                result = mg.convert_to_tensor(f(*mg.unstack(point)), mg.float64)
            if any(node.attrs["types"] for node in session.graph.notes["calls of Python"]):
                raise InvalidArgumentError("derived() needs a gradient, which py_func lacks.")
            value, gradient = session.run([result, mg.jacobian(result, point)])
        null = np.where(np.isnan(stderrs), self._as_reported(null), 0)
        return Derived(value[()], propagated(gradient, factor, null, floor=0)[()])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as JSON that `load` reads."""
        from .model_files import save  # It knows every kind of model, and so imports this module.

        self._check_fitted()
        save(self, path)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        for name in settings:
            one_of(f"A setting of {type(self).__name__}", name, list(self.get_params()))
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        texts = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{name}={x}" for name, x in texts.items() if x != repr(defaults[name].default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())

    def get_metadata_routing(self) -> Any:
        """Ask a Pipeline or a search to pass on the weights and errors that it is given."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.fit.add_request(param="sample_weight", alias=True)
        request.fit.add_request(param="sigma", alias=True)
        request.score.add_request(param="sample_weight", alias=True)
        return request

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
        return inputs.prepare(self._source(X), targets, self.design_, self.missing, True)

    def _for_each_row(self, X: TableLike, work: Callable[..., Array], *shape: int) -> Array:
        """`work(model, matrix, source)`, of this `shape` for each row. A dropped one gets NaN."""
        self._check_fitted()
        if dask_values.on_dask(X):
            from . import on_dask

            self.design_.match(on_dask.outline(X), type(self).__name__)
            # The result must not change if the model is fitted again before it is computed.
            model = copy.copy(self)
            return on_dask.for_each_row(X, lambda x: model._for_each_row(x, work, *shape), shape)
        source, design = self._source(X), self.design_
        gaps = (np.isnan(design.read(source, name)) for name in design.columns)
        if self.missing != "drop" or (kept := ~np.any(list(gaps), axis=0)).all():
            return work(self, design.matrix(source), source)
        results = np.full((len(source), *shape), np.nan)
        if kept.any():
            results[kept] = work(self, design.matrix(source := source.take(kept)), source)
        return results

    def _check_fitted(self) -> None:
        if not hasattr(self, "quality_"):
            error = sklearn_type("NotFittedError") or InvalidArgumentError
            raise error(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")

    def _covariance_factor(self) -> Array:
        self._check_fitted()
        if (factor := self._estimates.factor) is None or np.isnan(factor).any():
            raise InvalidArgumentError(
                "Intervals need more rows than parameters, and no l2 penalty. A model that was "
                "saved in format 1, or with very many terms, has none either: fit it again."
            )
        return factor
