"""What the models share: scikit-learn's conventions, met without importing it, and `summary`."""

import inspect
import warnings
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from minigraph.support.errors import InvalidArgumentError, ShapeError

from . import inputs
from .inputs import Array, Data
from .summary import Quality, Summary, r_squared


class FitWarning(UserWarning):
    """A fit that stopped short, or has parameters that the data cannot tell apart."""


class Estimator(ABC):
    """Settings are the arguments of `__init__`. What `fit` learns has a name that ends in `_`."""

    n_features_in_: int
    feature_names_in_: Array
    target_name_: str
    quality_: Quality

    @abstractmethod
    def _fit(self, data: Data) -> Quality:
        """Set the fitted attributes: all of them or, after an error, none."""

    @abstractmethod
    def _predict(self, X: Array) -> Array: ...

    @abstractmethod
    def _estimates(self) -> tuple[list[str], Array, Array]:
        """Every parameter's name, value and standard error."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, of shape (rows,) or (rows, features), and y, of shape (rows,).

        X may be an array, a list, a DataFrame or a dict of columns. A row's `sample_weight`
        multiplies its squared error, so for measurements with errors sigma it is 1 / sigma**2.
        """
        data = inputs.training_data(X, y, sample_weight)
        largest = max(data.y.max(), -data.y.min())
        if largest and not 1e-140 < largest < 1e140:
            raise InvalidArgumentError(f"float64 cannot square a y of {largest:.3g}. Rescale y.")
        # An overflow is found in the results, where it can be explained.
        with np.errstate(all="ignore"):
            self.quality_ = self._fit(data)
        self._name(data.X.shape[1], data.names, getattr(y, "name", None))
        for note in self.quality_.warnings:
            warnings.warn(note, FitWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """A prediction for each row. Named columns are matched by name, in any order."""
        return self._predict(self._features(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²: 1 for a perfect fit, and 0 for one no better than the mean of y."""
        data = inputs.training_data(self._features(X), y, sample_weight)
        return r_squared(data, data.mean((self._predict(data.X) - data.y) ** 2))

    def summary(self, level: float = 0.95) -> Summary:
        """Estimates, standard errors, confidence intervals, R² and RMSE. Print it for a table."""
        self._check_fitted()
        if not 0 < level < 1:
            raise InvalidArgumentError(f"level lies between 0 and 1, such as 0.95, not {level!r}.")
        return Summary(*self._estimates(), level=level, **vars(self.quality_))

    @property
    def _names(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _name(self, count: int, names: list[str] | None, target: Any) -> None:
        self.n_features_in_ = count
        self.target_name_ = target if isinstance(target, str) else "y"
        vars(self).pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _features(self, X: Any) -> Array:
        self._check_fitted()
        matrix, _ = inputs.features(X, self._names)
        if matrix.shape[1] != self.n_features_in_:
            raise ShapeError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Reshape your data to (rows, "
                f"{self.n_features_in_}): one row is [[a, b, ...]]."
            )
        return matrix

    def _check_fitted(self) -> None:
        if not hasattr(self, "quality_"):
            error = inputs.sklearn_type("NotFittedError") or InvalidArgumentError
            raise error(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        for name in settings:
            inputs.one_of(f"A setting of {type(self).__name__}", name, list(self.get_params()))
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        changed = [
            f"{name}={getattr(self, name)!r}"
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if repr(getattr(self, name)) != repr(parameter.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())
