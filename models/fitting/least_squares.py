"""The default solver: factorise once, then let the graph's gradient remove the rounding error.

The loss is quadratic, so a Newton step from anywhere lands on its minimum. Taken from the first
answer, with the gradient that the graph computes from the rows, it corrects that answer's error.

Each pass over the rows is a function of one chunk, whose results add up, so Dask can run it too.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np

from minigraph.support.errors import InvalidArgumentError

from . import double_double, factors
from .basis import Basis
from .checks import EPSILON, Array
from .data import Data, Dataset, Statistics, tiles
from .factors import MAX_CHOLESKY_CONDITION, SVD
from .objective import squares_and_gradient

# Past this condition number, a Newton step's own error is as large as the one that it corrects.
_MAX_REFINED_CONDITION = 1e7
_MOST_PASSES = 3
# Doubled precision costs about 30 plain passes. Up to this many numbers, nobody waits for it.
_FEW_NUMBERS = 2_000
Step = Callable[..., Array]


class LeastSquares:
    """The `parameters` with the least loss, and what finding them showed about the problem."""

    def __init__(self, dataset: Dataset, basis: Basis, l2: float) -> None:
        self.dataset, self.basis, self.rows = dataset, basis, dataset.stats.rows
        self.penalty = penalty_of(dataset.stats, basis, l2)
        self.undetermined = np.zeros(basis.size - basis.intercept, bool)
        """For each coefficient, whether others could make up for a change in it."""
        self.null_direction = np.zeros(basis.size)
        self.triangle, self.inverse, projected, self._condition = self._cholesky() or self._qr()
        """R for the terms alone, and its (pseudo-)inverse, with a column for each unit of rank."""
        self.determined = self.inverse.shape[1] == basis.size
        self.degree_is_too_high = basis.is_one_curve and not self.determined
        """Whether rounding has made one feature's powers look dependent, which they never are."""
        self.sensitivity = np.hypot.reduce(basis.to_user_units(self.inverse), axis=1)
        """The standard errors of the intercept and coefficients, for noise of size 1."""

        self.parameters = self.least_norm(self.inverse @ projected)
        for passes_left in reversed(range(_MOST_PASSES)):
            sums = self._pass(partial(squares_and_gradient, self.parameters), operator.add)
            self.mse = max(0.0, float(sums[0]) / self.rows - self.penalty_at(self.parameters))
            if self._condition > _MAX_REFINED_CONDITION or not passes_left:
                break
            step = self.inverse @ (self.inverse.T @ sums[1:]) / 2
            self.parameters = self.parameters - step
            if abs(step).max() <= 1e-14 * abs(self.parameters).max():
                break

    def estimates(self) -> Array:
        """The intercept and coefficients in the user's units, with as many digits as there are."""
        basis, stats, condition = self.basis, self.dataset.stats, self._condition
        estimates = basis.to_user_units(self.parameters)
        affordable = self.rows * basis.size <= _FEW_NUMBERS or condition > MAX_CHOLESKY_CONDITION
        if not affordable or self.penalty is not None or not self.determined:
            return estimates
        # Rounding acts like noise in y, and a residual magnifies it by the condition number.
        scatter = math.sqrt(self.mse)
        noise = (stats.y_largest + condition * scatter) * math.sqrt(self.rows)
        # In an easy problem, a coefficient loses digits only by chancing to lie near zero. It is
        # enough that rounding is nothing beside its standard error.
        easy = basis.degree == 1 and condition < 10 and EPSILON * noise <= 1e-12 * scatter
        accurate = (EPSILON * noise * self.sensitivity <= 1e-13 * abs(estimates)).all()
        if easy or accurate or not np.isfinite(estimates).all():
            return estimates

        pair, last = (self.parameters, np.zeros_like(self.parameters)), math.inf
        for _ in range(_MOST_PASSES):
            work = partial(double_double.gradient, basis=basis, parameters=pair)
            gradient = np.add(*self.dataset.reduce(work, double_double.add)) / stats.mean_weight
            if not (size := float(np.linalg.norm(self.inverse.T @ gradient))) < last / 2:
                return estimates
            step = self.inverse @ (self.inverse.T @ gradient)
            pair, last = double_double.add(pair, (-step, 0)), size
            # Each step leaves about this share of the error.
            if size * condition**2 <= 1e-3 * noise * EPSILON**0.5:
                break
        return double_double.to_user_units(basis, pair)

    def _pass(self, work: Step, join: Step) -> Array:
        """`work` on each tile of A = [terms, y], and on the rows that a penalty amounts to."""
        on_chunk = partial(_over_tiles, self.basis, self.dataset.stats.mean_weight, work, join)
        result: Array = self.dataset.reduce(on_chunk, join)
        if self.penalty is None:
            return result
        return join(result, work(np.pad(self.penalty, [(0, 0), (0, 1)]) * math.sqrt(self.rows)))

    def _cholesky(self) -> tuple[Array, Array, Array, float] | None:
        if self.rows < self.basis.size and self.penalty is None:
            return None
        gram = self._pass(factors.gram, operator.add)
        rounding = self._rounding(np.sqrt(gram.diagonal()[self.basis.intercept : -1]))
        found = rounding.max() < MAX_CHOLESKY_CONDITION**-2 and factors.cholesky(gram[:-1, :-1])
        return (found[0], found[1], found[1].T @ gram[:-1, -1], found[2]) if found else None

    def _qr(self) -> tuple[Array, Array, Array, float]:
        if not np.isfinite(factor := self._pass(factors.qr, factors.qr)).all():
            raise InvalidArgumentError("These values are too large for float64. Rescale them.")
        # Past the intercept's row and column, R is that of the terms less their means.
        skip, triangle, target = int(self.basis.intercept), factor[:, :-1], factor[:, -1]
        norms = factors.column_norms(triangle[:, skip:])
        floor = 4 * EPSILON * math.sqrt(self.rows + self.basis.size)
        self._svd = svd = SVD(triangle[skip:, skip:], norms, floor, self._rounding(norms))
        self.undetermined, inverse = svd.undetermined, self._keeping_the_mean(triangle, svd.inverse)
        self.null_direction = self._keeping_the_mean(triangle, svd.null_direction) * self.rows**0.5
        if skip:
            inverse = np.column_stack([np.eye(len(inverse), 1) / triangle[0, 0], inverse])
        projected = np.concatenate([target[:skip], svd.left.T @ target[skip:]])
        return triangle, inverse, projected, 1 / svd.values.min(initial=1)

    def _rounding(self, norms: Array) -> Array:
        """For each term, the share of its norm that may be rounding in the user's own values.

        Kelvin and Celsius are one column, even though adding 273.15 has changed the last bits.
        """
        if self.basis.is_one_curve:  # Its powers are all made from the same rounded values.
            return np.zeros(len(norms))
        offsets = (abs(self.basis.centre) / self.basis.scale).repeat(self.basis.degrees)
        return np.asarray(np.minimum(EPSILON * math.sqrt(self.rows) * offsets / norms, 1))

    def _keeping_the_mean(self, triangle: Array, changes: Array) -> Array:
        """These changes to the coefficients, below the intercept's change that offsets them."""
        if not self.basis.intercept:
            return changes
        return np.concatenate([[-triangle[0, 1:] / triangle[0, 0] @ changes], changes])

    def least_norm(self, parameters: Array) -> Array:
        """Of the parameters that predict the same, those of least norm in the user's units."""
        if self.determined:
            return parameters
        basis, seen, norms = self.basis, self._svd.right, self._svd.norms
        # They have no part outside the directions that the data see. Features that take no part
        # are left out, lest the rounding in a large one swamp a small one.
        moving = np.logical_or.reduceat(self.undetermined, basis.starts).repeat(basis.degrees)
        _, values, right = np.linalg.svd(seen[:, moving], full_matrices=False)
        expansion = basis.expansion[1:, basis.intercept :][np.ix_(moving, moving)]
        columns = parameters.reshape(len(parameters), -1)
        old = basis.to_user_units(columns)[1:][moving]
        directions = (right[values > 0.5] * norms[moving]).T
        try:
            span = np.linalg.qr(np.linalg.solve(expansion.T, directions)).Q
            change = np.zeros((len(moving), columns.shape[1]))
            change[moving] = np.linalg.solve(expansion, span @ (span.T @ old) - old)
        except np.linalg.LinAlgError:
            return parameters
        # In extreme units the conversion itself fails. Then a right fit beats a short one.
        drift = np.linalg.norm(seen * norms @ change)
        if not drift <= 1e-6 * np.linalg.norm(self.triangle @ columns):
            return parameters
        return parameters + self._keeping_the_mean(self.triangle, change).reshape(parameters.shape)

    def penalty_at(self, parameters: Array) -> float:
        return 0.0 if self.penalty is None else float(np.sum((self.penalty @ parameters) ** 2))


def _over_tiles(basis: Basis, unit: float, work: Step, join: Step, data: Data) -> Array:
    def weighted() -> Iterator[Array]:
        for tile in tiles(len(data.y), basis.size):
            rows = basis.terms(data.X[tile], spare_columns=1)
            rows[:, -1] = data.y[tile]
            if data.weights is not None:
                rows *= np.sqrt(data.weights[tile, None] / unit)
            yield rows

    return reduce(join, map(work, weighted()))


def spans_a_constant(dataset: Dataset, basis: Basis) -> bool:
    """Whether some combination of the terms is 1 in every row, and so stands for an intercept."""
    # The first rows nearly always rule it out, which saves a pass over them all.
    for trial in [dataset.take(slice(1000)), dataset] if isinstance(dataset, Data) else [dataset]:
        factor = trial.reduce(partial(_factor_for_ones, basis), factors.qr)
        terms, ones = np.hsplit(factor / factors.column_norms(factor), [-1])
        if np.linalg.norm(terms @ np.linalg.lstsq(terms, ones)[0] - ones) > 1e-12:
            return False
    return True


def _factor_for_ones(basis: Basis, data: Data) -> Array:
    return _over_tiles(basis, 1, factors.qr, factors.qr, Data(data.X, np.ones(len(data.y))))


def penalty_of(stats: Statistics, basis: Basis, l2: float) -> Array | None:
    """The `penalty` of an `Objective` that is Ridge's loss over the total weight."""
    return (l2 / stats.weight) ** 0.5 * basis.to_user_units(np.eye(basis.size))[1:] if l2 else None
