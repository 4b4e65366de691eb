"""Lines and polynomials. Both are linear in their parameters, so a line is just degree 1."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import minigraph as mg
from minigraph.support.dask_values import on_dask
from minigraph.support.errors import InvalidArgumentError

from .basis import MAX_DEGREE, MAX_TERMS, Basis, highest_degrees
from .checks import Array, Errors, PerRow, TableLike, listed, whole_number
from .data import Data, Dataset
from .design import Design, Matrix
from .estimator import Estimator
from .inputs import Targets
from .iterative import Training
from .least_squares import LeastSquares, penalty_of, spans_a_constant
from .objective import Objective
from .settings import Settings
from .summary import Estimates, Quality, propagated


class History(NamedTuple):
    """A row for the start, where all is zero, and one for the end of each epoch."""

    loss: Array
    intercept: Array
    coef: Array
    parameters: Array
    """The same in the model's `basis_`."""


class Regression(Settings, Estimator):
    """All that the two regressions do. They differ only in whether `degree` is a setting."""

    degree: int
    history_: History | None

    def _dataset(self, X: TableLike, targets: Targets) -> tuple[Design, Dataset, list[str]]:
        if not on_dask(X) or self.solver != "exact":
            return super()._dataset(X, targets)
        from .on_dask import Chunks, design_for

        chunks = Chunks(X, targets, design := design_for(X, targets, self.features), self.missing)
        note = f"Dropped {chunks.dropped:,} rows for missing values or no weight."
        return design, chunks, [note] if chunks.dropped else []

    def _fit(self, dataset: Dataset, design: Design, known: bool) -> Quality:
        basis = self._basis(dataset, design)
        best = LeastSquares(dataset, basis, self.l2)
        if best.degree_is_too_high:
            raise InvalidArgumentError(
                f"The values of {design.labels[0]!r} are too bunched to determine degree "
                f"{basis.degree} in float64. Use a lower degree, or spread them out with a log."
            )
        names, warnings = design.term_names(basis.degrees.tolist()), []
        if len(set(shown := names[1 - basis.intercept :])) < len(shown):
            twice = next(name for name in shown if shown.count(name) > 1)
            raise InvalidArgumentError(f"Two terms would be named {twice!r}. Rename that column.")
        if not best.determined:
            terms = np.array(names[1:])[best.undetermined]
            warnings.append(
                f"The data do not determine the coefficients of {listed(terms.tolist())}: each is "
                "constant or a combination of other terms. This fit has the smallest of them."
            )
        if self.solver == "exact":
            parameters, estimates, mse = best.parameters, best.estimates(), best.mse
            history, converged = None, True
        else:
            assert isinstance(dataset, Data)
            training = Training(dataset, best, self)
            path = basis.to_user_units(training.path.T)
            parameters, estimates, mse = training.path[-1], path[:, -1], training.mse
            history = History(training.losses, path[0], path[1:].T, training.path)
            converged, warnings = training.converged, warnings + training.warnings

        centred = basis.intercept or spans_a_constant(dataset, basis)
        quality = Quality.of(dataset.stats, mse, best.inverse.shape[1], known, centred)
        quality.warnings.extend(warnings)
        # A penalty biases the estimates, so intervals around them would mislead.
        noise = np.nan if self.l2 else quality.noise
        factor, stderrs = best.inverse * noise, best.sensitivity * noise
        if (null := best.null_direction).any():
            # The intercept is the prediction at zero.
            at_zero = basis.terms(np.zeros((1, len(basis.centre))))
            is_open = np.isnan(propagated(at_zero, best.inverse, null))
            stderrs[np.append(is_open, best.undetermined)] = np.nan
        self._adopt(basis, parameters, Estimates(names, estimates, stderrs, factor, null))
        self.history_, self.converged_ = history, converged
        self.n_iter_ = len(history.loss) - 1 if history else 1
        return quality

    def _basis(self, dataset: Dataset, design: Design) -> Basis:
        degree, intercept = whole_number("degree", self.degree, 1, MAX_DEGREE), self.fit_intercept
        categories = design.categories
        curved = sum(design.features[at] not in categories for _, at, _ in design.parts)
        terms = len(design.parts) + curved * (degree - 1)
        if terms > MAX_TERMS:
            raise InvalidArgumentError(f"X makes {terms:,} terms, over the limit of {MAX_TERMS:,}.")
        self._check_settings(terms)
        degrees = np.ones(len(design.parts), int)
        if degree > 1:
            degrees = highest_degrees(dataset, degree, intercept)
            if (most := degrees.max()) < degree:
                raise InvalidArgumentError(
                    f"Degree {degree} needs {degree + intercept} distinct "
                    f"{'' if intercept else 'non-zero '}values of {listed(design.labels)}, but "
                    f"there are only {most + intercept} in {dataset.stats.rows} sample(s). Use "
                    f"degree {max(most, 1)} or less."
                )
            degrees = np.maximum(degrees, 1)
        if self.standardize or self.solver == "exact":
            return Basis.around(dataset.stats, degrees, bool(intercept))
        return Basis(np.zeros(len(degrees)), np.ones(len(degrees)), degrees, bool(intercept))

    def _adopt(self, basis: Basis, parameters: Array, estimates: Estimates) -> None:
        """The estimates begin with an intercept, which is zero if the model has none."""
        names, values, stderrs, factor, null, _ = estimates
        if not np.isfinite(values).all():
            raise InvalidArgumentError("The coefficients overflow float64. Rescale X or y.")
        self.basis_, self.parameters_, self.terms_ = basis, parameters, names[1:]
        self.intercept_, self.coef_ = float(values[0]), values[1:]
        self.intercept_stderr_, self.coef_stderr_ = float(stderrs[0]), stderrs[1:]
        shown = slice(1 - basis.intercept, None)
        self._estimates = Estimates(names[shown], values[shown], stderrs[shown], factor, null)

    def _predict(self, X: Matrix) -> Array:
        return self.basis_.predict(X, self.parameters_)

    def _jacobians(self, X: Matrix) -> Iterable[Array]:
        return self.basis_.tiled_terms(X)

    def _as_reported(self, parameters: Array) -> Array:
        return self.basis_.to_user_units(parameters)[1 - self.basis_.intercept :]

    def check_gradients(self, X: TableLike, y: PerRow, sample_weight: Errors = None) -> Any:
        """Compare the graph's gradient with the hand-derived one and with central differences.

        It needs no fit, and checks at a random point, since at the minimum every gradient is zero.
        The report has `ok`, and prints as a table.
        """
        design, data, _ = Estimator._dataset(self, X, Targets(y, sample_weight))
        assert isinstance(data, Data)
        basis, x = self._basis(data, design), data.X[:]
        point = np.random.default_rng(0).normal(size=basis.size) * (data.stats.y_largest or 1)
        penalty = penalty_of(data.stats, basis, self.l2)
        objective = Objective(basis, point, data.weights is not None, penalty)
        by_hand = [objective.analytic_gradient(point, basis.terms(x), data)]
        feeds = objective.feeds(x, data)
        return mg.check_gradients(objective.loss, [objective.parameters], feeds, expected=by_hand)

    def draw(self, gradients: bool = True) -> Any:
        """The graph of the fitted model's loss, as `minigraph.draw` gives it."""
        self._check_fitted()
        penalty = self.basis_.to_user_units(np.eye(self.basis_.size))[1:] if self.l2 else None
        objective = Objective(self.basis_, self.parameters_, False, penalty)
        return mg.draw(objective.loss, gradients=gradients)


class LinearRegression(Regression):
    """y = intercept_ + X @ coef_, for X of shape (rows, features) or (rows,).

    >>> LinearRegression().fit([1, 2, 3], [3, 5, 7]).predict([10]).round(9)
    array([21.])

    No setting is needed to get the best fit. `Settings` explains them.
    """

    degree = 1


@dataclass(repr=False, eq=False)
class PolynomialRegression(Regression):
    """y = intercept_ + the sum of coef_ times each feature's powers, from 1 to `degree`.

    >>> model = PolynomialRegression(degree=2).fit([0, 1, 2, 3], [1, 6, 17, 34])
    >>> model.terms_, model.coef_.round(9)
    (['x', 'x^2'], array([2., 3.]))

    The other settings are those of `LinearRegression`.
    """

    degree: int = 2
