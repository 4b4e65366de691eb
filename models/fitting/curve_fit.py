"""Fitting any formula. SciPy does the search, and the graph gives it exact derivatives.

Derivatives by finite differences have half the digits, which is what stops most fits of a hard
curve short of the answer.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import minigraph as mg
from minigraph.support.errors import DTypeError, InvalidArgumentError, ShapeError
from minigraph.support.extras import require

from . import inputs
from .estimator import Estimator
from .inputs import Array, Data
from .least_squares import EPSILON, undetermined
from .summary import Quality


class CurveFit(Estimator):
    """y = f(x, *params_), for a formula written in minigraph's ops, from the first guess `p0`.

    >>> def decay(t, height, rate):
    ...     return height * mg.exp(-rate * t)
    >>> CurveFit(decay, p0=[1, 1]).fit([0, 1, 2], [8, 4, 2]).params_.round(6)
    array([8.      , 0.693147])

    `x` is a float64 tensor: (rows,) for one feature, and (rows, features) for several. `bounds` is
    a pair (lowest, highest), each one number or one for each parameter.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        p0: Any,
        *,
        bounds: tuple[Any, Any] = (-np.inf, np.inf),
        max_evaluations: int = 10_000,
    ) -> None:
        self.f, self.p0, self.bounds, self.max_evaluations = f, p0, bounds, max_evaluations

    def _fit(self, data: Data) -> Quality:
        if isinstance(self.p0, Mapping):
            raise InvalidArgumentError("p0 lists a guess for each parameter of f, in their order.")
        start = inputs.numbers_in(self.p0, "p0").astype(np.float64).ravel()
        names, rows = _parameter_names(self.f, len(start)), len(data.y)
        if rows < len(start):
            raise InvalidArgumentError(f"{len(start)} parameters need more than {rows} sample(s).")
        if len(self.bounds) != 2 or any(np.size(x) not in (1, len(start)) for x in self.bounds):
            raise InvalidArgumentError(
                "bounds is one pair (lowest, highest), each a number or one for each parameter."
            )
        low, high = self.bounds
        if not np.all((low <= start) & (start <= high)):
            raise InvalidArgumentError(f"p0 must lie within the bounds {self.bounds}.")
        formula = _Formula(self.f, len(start), data.X)
        bad = np.flatnonzero(~np.isfinite(formula.values(start)))
        if bad.size:
            raise InvalidArgumentError(
                f"At p0 the formula is NaN or infinite in row {bad[0]}, where x is "
                f"{formula.x[bad[0]]}. Start from a guess at which it is defined."
            )

        budget = inputs.whole_number("max_evaluations", self.max_evaluations, 1)
        search = _Search(formula, data, low, high)
        params, converged = search.run(start, budget)

        jacobian = search.jacobian(params)
        lengths = _lengths(jacobian)
        _, values, right = np.linalg.svd(jacobian / lengths, full_matrices=False)
        kept = values > 16 * EPSILON * np.sqrt(rows)
        loose = undetermined(right[kept])
        notes = []
        if not converged:
            notes.append(
                f"The fit stopped short after {search.evaluations:,} evaluations. Try a better "
                "p0, or more max_evaluations."
            )
        if loose.any():
            notes.append(
                f"The data do not determine {inputs.listed(np.array(names)[loose].tolist())} at "
                "this fit. Try another p0, or a formula with fewer parameters."
            )
        stuck = np.minimum(params - low, high - params) <= 1e-8 * np.maximum(
            abs(params), abs(start)
        )
        if stuck.any():
            notes.append(
                f"The fit ended with {inputs.listed(np.array(names)[stuck].tolist())} on a bound, "
                "which the error bars take no account of."
            )
        mse = float(np.mean(search.residuals(params) ** 2) * search.unit**2)
        quality = Quality.of(data, mse, int(kept.sum()), notes)
        root = (right[kept] / lengths).T / values[kept] * (quality.noise / search.unit)
        covariance = np.where(loose | loose[:, None], np.nan, root @ root.T)

        self.params_ = params
        self.param_names_, self.converged_, self.n_iter_ = names, converged, search.evaluations
        self.covariance_, self.params_stderr_ = covariance, np.sqrt(covariance.diagonal())
        return quality

    def _predict(self, X: Array) -> Array:
        return _Formula(self.f, len(self.params_), X).values(self.params_)

    def _estimates(self) -> tuple[list[str], Array, Array]:
        return self.param_names_, self.params_, self.params_stderr_


class _Formula:
    """The user's formula as a graph, to evaluate on one set of rows."""

    def __init__(self, f: Callable[..., Any], count: int, X: Array) -> None:
        self.x = np.ascontiguousarray(X[:, 0] if X.shape[1] == 1 else X, np.float64)
        with mg.Graph().as_default() as graph:
            x = mg.placeholder(mg.float64, [None, *self.x.shape[1:]], name="x")
            self._point = mg.placeholder(mg.float64, [count], name="parameters")
            try:
                self._y = mg.convert_to_tensor(f(x, *mg.unstack(self._point)), mg.float64)
            except TypeError as error:
                raise DTypeError(
                    "The formula is given float64 tensors, so it needs minigraph's ops, such as "
                    f"mg.exp for np.exp or math.exp. {error}"
                ) from error
            if self._y.dims == ():
                self._y += mg.zeros(mg.shape(x)[:1], mg.float64)
        self._fed = [x, self._point]
        self._jacobian: mg.Tensor | None = None
        self._session = mg.Session(graph=graph)

    def _run(self, tensor: mg.Tensor, point: Array) -> Array:
        return np.asarray(self._session.run(tensor, dict(zip(self._fed, (self.x, point)))))

    def values(self, point: Array) -> Array:
        values = self._run(self._y, point)
        if values.shape != (len(self.x),):
            raise ShapeError(
                f"The formula must give one value a row, but for x of shape {self.x.shape} it "
                f"gave {values.shape}. Feature k is x[:, k]."
            )
        return values

    def jacobian(self, point: Array) -> Array:
        if self._jacobian is None:
            self._jacobian = mg.jacobian(self._y, self._point)
        matrix = self._run(self._jacobian, point)
        # The chain rule makes 0 * inf of some slopes that exist, such as sqrt(a * x)'s at x = 0.
        for column in np.flatnonzero(~np.isfinite(matrix).all(axis=0)):
            step = 1e-8 * (abs(point[column]) or 1)
            moved = point + step * (np.arange(len(point)) == column)
            slopes = (self.values(moved) - self.values(point)) / step
            np.copyto(matrix[:, column], slopes, where=~np.isfinite(matrix[:, column]))
            if not np.isfinite(matrix[:, column]).all():
                raise InvalidArgumentError(
                    f"The formula has no slope at {point}. Try another p0, or bounds."
                )
        return matrix


class _Search:
    """SciPy's search. Its tolerances depend on units, so it sees y and each parameter near 1."""

    def __init__(self, formula: _Formula, data: Data, low: Any, high: Any) -> None:
        self.formula, self.y, self.low, self.high = formula, data.y, low, high
        self.unit = float(np.ptp(data.y) or abs(data.y[0]) or 1)
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        self.factors = np.sqrt(weights / weights.mean()) / self.unit
        self.evaluations = 0

    def residuals(self, params: Array) -> Array:
        return np.asarray(self.factors * (self.formula.values(params) - self.y))

    def jacobian(self, params: Array) -> Array:
        return np.asarray(self.factors[:, None] * self.formula.jacobian(params))

    def run(self, params: Array, budget: int) -> tuple[Array, bool]:
        """The best parameters found, and whether they are a minimum."""
        while self.evaluations < budget:
            params, finished = self._descend(params, budget - self.evaluations)
            better = self._improved(params)
            if better is None:
                return params, finished
            params = better
        return params, False

    def _descend(self, start: Array, budget: int) -> tuple[Array, bool]:
        sizes = np.ldexp(1.0, np.frexp(start)[1])
        result = require("scipy.optimize", "CurveFit").least_squares(
            lambda point: self.residuals(point * sizes),
            start / sizes,
            lambda point: self.jacobian(point * sizes) * sizes,
            bounds=(self.low / sizes, self.high / sizes),
            ftol=1e-15,
            xtol=1e-15,
            gtol=EPSILON,
            max_nfev=budget,
        )
        self.evaluations += result.nfev
        return result.x * sizes, result.success

    def _improved(self, params: Array) -> Array | None:
        """A clearly better point, if a Newton step in one parameter finds one.

        From a guess that is far too small, SciPy's steps change nothing, and it reports success.
        """
        residuals, jacobian = self.residuals(params), self.jacobian(params)
        steps = np.diag(residuals @ jacobian / _lengths(jacobian) ** 2)
        rounding = 16 * EPSILON * np.linalg.norm(self.factors * self.y)
        for point in np.clip(params - steps, self.low, self.high):
            if np.linalg.norm(self.residuals(point)) + rounding < 0.999 * np.linalg.norm(residuals):
                return np.asarray(point)
        return None


def _lengths(jacobian: Array) -> Array:
    lengths = np.linalg.norm(jacobian, axis=0)
    return np.where(lengths == 0, 1, lengths)


def _parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    signature = inspect.signature(f)
    try:
        signature.bind(*range(1 + count))
    except TypeError as error:
        raise InvalidArgumentError(
            f"p0 has {count} value(s), which do not suit f{signature}: {error}. The formula takes "
            "x and then one argument for each value in p0."
        ) from None
    arguments = list(signature.parameters.values())[1:]
    named = [x.name for x in arguments if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [named[at] if at < len(named) else f"p{at}" for at in range(count)]
