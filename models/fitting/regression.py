"""Lines and polynomials. Both are linear in their parameters, so a line is just degree 1."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import minigraph as mg
from minigraph.support.errors import InvalidArgumentError

from . import inputs, saving
from .basis import Basis
from .estimator import Estimator
from .inputs import Array, Data
from .iterative import Training
from .least_squares import LeastSquares, loss_weights
from .objective import Objective
from .settings import Settings
from .summary import Quality

# Past this degree, float64 cannot tell the powers apart even for evenly spread x.
MAX_DEGREE = 30
MAX_TERMS = 5_000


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

    def _fit(self, data: Data) -> Quality:
        basis = self._basis(data)
        best = LeastSquares(data, basis, self.l2)
        if best.degree_is_too_high:
            raise InvalidArgumentError(
                f"The values of {data.labels[0]!r} are too bunched to determine degree "
                f"{basis.degree} in float64. Use a lower degree, or spread them out with a log."
            )
        parameters, mse, notes = best.parameters, best.mse, []
        if best.undetermined.any():
            terms = np.array(basis.term_names(data.labels))[best.undetermined].tolist()
            notes.append(
                f"The data do not determine the coefficients of {inputs.listed(terms)}: each is "
                "constant or a combination of other terms. Of the equally good fits, this one has "
                "the smallest coefficients."
            )
        history, converged = None, True
        if self.solver != "exact":
            training = Training(best, self)
            path = basis.to_user_units(training.path.T)
            history = History(training.losses, path[0], path[1:].T, training.path)
            parameters, mse, converged = training.path[-1], training.mse, training.converged
            notes += training.warnings

        quality = Quality.of(data, mse, best.inverse.shape[1], notes, centred=basis.intercept)
        # The covariance of the parameters is noise**2 * inverse @ inverse.T.
        stderrs = quality.noise * np.hypot.reduce(basis.to_user_units(best.inverse), axis=1)
        stderrs[1:][best.undetermined] = np.nan
        if self.l2:
            # A penalty biases the estimates, so intervals around them would mislead.
            stderrs[:] = np.nan
        self._adopt(basis, parameters, stderrs)
        self.history_, self.converged_ = history, converged
        self.n_iter_ = len(history.loss) - 1 if history else 1
        return quality

    def _basis(self, data: Data) -> Basis:
        degree = inputs.whole_number("degree", self.degree, 1, MAX_DEGREE)
        features, intercept = data.X.shape[1], bool(self.fit_intercept)
        if features * degree > MAX_TERMS:
            raise InvalidArgumentError(
                f"{features:,} features at degree {degree} make more than the limit of "
                f"{MAX_TERMS:,} terms. X should have a row for each sample."
            )
        self._check_settings(features * degree)
        if degree > 1 and degree > (most := highest_degree(data.X, intercept)):
            raise InvalidArgumentError(
                f"Degree {degree} needs {degree + intercept} distinct "
                f"{'' if intercept else 'non-zero '}values of {inputs.listed(data.labels)}, but "
                f"there are only {most + intercept} in {len(data.y)} sample(s). Use degree "
                f"{max(most, 1)} or less."
            )
        if self.standardize or self.solver == "exact":
            return Basis.around(data, degree, intercept)
        return Basis.raw(features, degree, intercept)

    def _adopt(self, basis: Basis, parameters: Array, stderrs: Array) -> None:
        estimates = basis.to_user_units(parameters)
        if not np.isfinite(estimates).all():
            raise InvalidArgumentError(
                "The coefficients are too large for float64. Rescale X or y."
            )
        self.basis_, self.parameters_ = basis, parameters
        self.intercept_, self.coef_ = float(estimates[0]), estimates[1:]
        self.intercept_stderr_, self.coef_stderr_ = float(stderrs[0]), stderrs[1:]

    def _predict(self, X: Array) -> Array:
        return self.basis_.predict(X, self.parameters_)

    @property
    def terms_(self) -> list[str]:
        """A name, such as "size^2", for each of `coef_`: by feature, then by power."""
        return self.basis_.term_names(self._names or inputs.default_names(self.n_features_in_))

    def _estimates(self) -> tuple[list[str], Array, Array]:
        shown = slice(0 if self.basis_.intercept else 1, None)
        return (
            ["intercept", *self.terms_][shown],
            np.append(self.intercept_, self.coef_)[shown],
            np.append(self.intercept_stderr_, self.coef_stderr_)[shown],
        )

    def check_gradients(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Compare the graph's gradient with the hand-derived one and with central differences.

        It needs no fit, and checks at a random point, since at the minimum every gradient is zero.
        The report has `ok`, and prints as a table.
        """
        data = inputs.training_data(X, y, sample_weight)
        basis = self._basis(data)
        weights, penalty = loss_weights(data, basis, self.l2)
        point = np.random.default_rng(0).normal(size=basis.size) * (abs(data.y).max() or 1)
        objective = Objective(basis, point, weights is not None, penalty)
        with objective.session() as session:
            return mg.check_gradients(
                objective.loss,
                [objective.parameters],
                {objective.x: data.X, **objective.targets(data.y, weights)},
                session=session,
                expected=[objective.analytic_gradient(point, basis.terms(data.X), data.y, weights)],
            )

    def draw(self, gradients: bool = True) -> Any:
        """The graph of the fitted model's loss, as `minigraph.draw` gives it."""
        self._check_fitted()
        penalty = self.basis_.to_user_units(np.eye(self.basis_.size))[1:] if self.l2 else None
        objective = Objective(self.basis_, self.parameters_, penalty=penalty)
        return mg.draw(objective.loss, gradients=gradients)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, less its `history_`, as JSON that `load` reads."""
        self._check_fitted()
        stderrs = np.append(self.intercept_stderr_, self.coef_stderr_)
        fitted = self.basis_, self.parameters_, stderrs, self.quality_
        saving.write(path, saving.Saved(self.get_params(), self._names, self.target_name_, *fitted))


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


def highest_degree(X: Array, intercept: bool) -> int:
    """The degree, up to the limit, that some feature has enough distinct values for.

    Beside that one, a feature with fewer, such as a 0/1 flag, only has terms that repeat others.
    """

    def allowed(column: Array) -> int:
        # The first rows nearly always settle it, which saves sorting them all.
        for values in (column[:1000], column):
            distinct = np.unique(values.astype(np.float64))
            degree = len(distinct) - 1 if intercept else int(np.count_nonzero(distinct))
            if degree >= MAX_DEGREE:
                return MAX_DEGREE
        return degree

    return max(map(allowed, X.T))


def load(path: str | os.PathLike[str]) -> Regression:
    """The model that `save` wrote. The file is only data: opening it runs no code."""
    saved = saving.read(path, MAX_DEGREE)
    model = PolynomialRegression() if "degree" in saved.settings else LinearRegression()
    model.set_params(**saved.settings)
    model._adopt(saved.basis, saved.parameters, saved.stderrs)
    model._name(len(saved.basis.centre), saved.features, saved.target)
    model.quality_, model.history_ = saved.quality, None
    return model
