"""The default solver: factorise once, then let the graph's gradient remove the rounding error.

However many rows there are, all that matters about the matrix A = [terms, y] is in a small
triangle R with R'R = A'A. Cholesky gets R from A'A quickly, but loses twice as many digits as the
terms are close to dependent. Where that would show, QR gets R from A itself, and an SVD of R finds
any terms that the data cannot tell apart.

The loss is quadratic, so a Newton step from anywhere lands on its minimum. Taken from the first
answer, with the gradient that the graph computes from the rows, it corrects that answer's error.

Each pass over the rows is a function of one chunk, whose results add up, so Dask can run it too.
"""

import math
import operator
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from minigraph.support.errors import InvalidArgumentError

from . import doubled
from .basis import Basis, by_feature
from .checks import EPSILON, Array
from .data import Data, Rows, Survey, tiles
from .objective import mse_and_gradient

# Limits on the condition number. Its square times EPSILON is the error of Cholesky, or of a step.
_FOR_CHOLESKY, _FOR_REFINING = 1e3, 1e7
_MOST_PASSES = 3
# Doubled precision costs about 30 plain passes. Up to this many numbers, nobody waits for it.
_FEW_NUMBERS = 2_000


class LeastSquares:
    """The `parameters` with the least loss, and what finding them showed about the problem."""

    def __init__(self, rows: Rows, basis: Basis, l2: float) -> None:
        self.rows, self.basis, self.count = rows, basis, rows.survey.rows
        self.penalty = penalty_of(rows.survey, basis, l2)
        self.undetermined = np.zeros(basis.size - basis.intercept, bool)
        """For each coefficient, whether others could make up for a change in it."""
        self.determined = True

        factors = self._by_cholesky() or self._by_qr()
        self.triangle, self.inverse, projected, self._condition = factors
        """R for the terms alone, and its (pseudo-)inverse, with a column for each unit of rank."""

        self.sensitivity = np.hypot.reduce(basis.to_user_units(self.inverse), axis=1)
        """The standard errors of the intercept and coefficients, for noise of size 1."""

        self.parameters = self.shortest(self.inverse @ projected)
        for passes_left in reversed(range(_MOST_PASSES)):
            self.mse, step = self._mse_and_newton_step()
            if self._condition > _FOR_REFINING or not passes_left:
                break
            self.parameters = self.parameters - step
            if abs(step).max() <= 1e-14 * abs(self.parameters).max():
                break

    @property
    def degree_is_too_high(self) -> bool:
        """Whether rounding has made one feature's powers look dependent, which they never are."""
        lone_curve = self.basis.degree > 1 and len(self.basis.centre) == 1
        return lone_curve and not self.determined

    def estimates(self) -> Array:
        """The intercept and coefficients in the user's units, with as many digits as there are."""
        basis, survey = self.basis, self.rows.survey
        estimates = basis.to_user_units(self.parameters)
        affordable = self.count * basis.size <= _FEW_NUMBERS or self._condition > _FOR_CHOLESKY
        if not affordable or self.penalty is not None or not self.determined:
            return estimates
        # Rounding acts like noise in y, and a residual magnifies it by the condition number.
        scatter = math.sqrt(self.mse)
        noise = (survey.y_largest + self._condition * scatter) * math.sqrt(self.count)
        # In an easy problem, a coefficient loses digits only by chancing to lie near zero. It is
        # enough that rounding is nothing beside its standard error.
        if basis.degree == 1 and self._condition < 10 and EPSILON * noise <= 1e-12 * scatter:
            return estimates
        if (EPSILON * noise * self.sensitivity <= 1e-13 * abs(estimates)).all():
            return estimates

        pair, last = (self.parameters, np.zeros(basis.size)), np.inf
        for _ in range(_MOST_PASSES):
            work = partial(doubled.gradient, basis=basis, parameters=pair)
            whitened = self.inverse.T @ sum(self.rows.fold(work, doubled.add)) / survey.mean_weight
            if not (size := float(np.linalg.norm(whitened))) < last / 2:
                return estimates
            pair, last = doubled.add(pair, (-self.inverse @ whitened, 0)), size
            # Each step leaves about this share of the error.
            if size * self._condition**2 <= 1e-3 * noise * EPSILON**0.5:
                break
        return doubled.to_user_units(basis, pair) if np.isfinite(estimates).all() else estimates

    def _extra_rows(self) -> Array:
        """To least squares, a penalty is some more rows, whose y is zero."""
        if self.penalty is None:
            return np.empty((0, self.basis.size + 1))
        return np.asarray(np.pad(self.penalty, [(0, 0), (0, 1)]) * np.sqrt(self.count))

    def _by_cholesky(self) -> tuple[Array, Array, Array, float] | None:
        if self.count < self.basis.size and self.penalty is None:
            return None
        work = partial(_gram, basis=self.basis, unit=self.rows.survey.mean_weight)
        gram = self.rows.fold(work, operator.add)
        if self.penalty is not None:
            gram = gram + (extra := self._extra_rows()).T @ extra
        try:
            triangle = np.linalg.cholesky(gram[:-1, :-1]).T
            inverse = np.linalg.inv(triangle)
        except np.linalg.LinAlgError:
            return None
        lengths = np.sqrt(gram.diagonal()[:-1])
        amplified = math.sqrt(np.square(lengths[:, None] * inverse).sum(axis=1).max())
        rounding = self._rounding(lengths[self.basis.intercept :])
        if not (amplified < _FOR_CHOLESKY and rounding.max() < 1 / _FOR_CHOLESKY**2):
            return None
        return triangle, inverse, inverse.T @ gram[:-1, -1], amplified

    def _by_qr(self) -> tuple[Array, Array, Array, float]:
        work = partial(_factor, basis=self.basis, unit=self.rows.survey.mean_weight)
        factor = self.rows.fold(work, _joined_factor)
        if self.penalty is not None:
            factor = _joined_factor(factor, self._extra_rows())
        if not np.isfinite(factor).all():
            raise InvalidArgumentError("These values are too large for float64. Rescale them.")
        # Past the intercept's row and column, R is that of the terms less their means.
        skip = int(self.basis.intercept)
        triangle, target = factor[:, :-1], factor[:, -1]
        lengths = np.linalg.norm(triangle[:, skip:], axis=0)
        lengths[lengths == 0] = 1
        left, values, right = np.linalg.svd(triangle[skip:, skip:] / lengths, full_matrices=False)
        noise = abs(right) @ self._rounding(lengths)
        kept = values > noise + 4 * EPSILON * np.sqrt(self.count + self.basis.size)
        left, values, right = left[:, kept], values[kept], right[kept]
        self.undetermined = undetermined(right)
        self.determined = not self.undetermined.any()
        self._seen, self._lengths = right, lengths

        inverse = self._keeping_the_mean(triangle, (right / lengths).T / values)
        if skip:
            inverse = np.column_stack([np.eye(len(inverse), 1) / triangle[0, 0], inverse])
        projected = np.concatenate([target[:skip], left.T @ target[skip:]])
        return triangle, inverse, projected, 1 / values.min(initial=1)

    def _rounding(self, lengths: Array) -> Array:
        """For each term, the share of its length that may be rounding in the user's own values.

        Kelvin and Celsius are one column, even though adding 273.15 has changed the last bits.
        """
        basis = self.basis
        # The powers of a lone feature are all made from the same rounded values.
        if basis.degree > 1 and len(basis.centre) == 1:
            return np.zeros(len(lengths))
        offsets = (abs(basis.centre) / basis.scale).repeat(basis.degrees)
        return np.asarray(np.minimum(EPSILON * math.sqrt(self.count) * offsets / lengths, 1))

    def _keeping_the_mean(self, triangle: Array, changes: Array) -> Array:
        """These changes to the coefficients, below the intercept's change that offsets them."""
        if not self.basis.intercept:
            return changes
        return np.concatenate([[-triangle[0, 1:] / triangle[0, 0] @ changes], changes])

    def shortest(self, parameters: Array) -> Array:
        """Of the parameters that predict the same, those of least norm in the user's units."""
        if self.determined:
            return parameters
        basis, seen, lengths = self.basis, self._seen, self._lengths
        # The shortest has no part outside the directions that the data see. Features that take no
        # part are left out, lest the rounding in a large one swamp a small one.
        involved = by_feature(self.undetermined[:, None], basis.present).any(axis=(1, 2))
        moving, present = np.repeat(involved, basis.degrees), basis.present[involved]
        _, values, right = np.linalg.svd(seen[:, moving], full_matrices=False)
        blocks = basis.expansion[involved, 1:]

        def solved(matrices: Array, columns: Array) -> Array:
            return np.asarray(np.linalg.solve(matrices, by_feature(columns, present))[present])

        columns = parameters.reshape(len(parameters), -1)
        old = basis.to_user_units(columns)[1:][moving]
        try:
            span = np.linalg.qr(solved(blocks.mT, (right[values > 0.5] * lengths[moving]).T)).Q
            change = np.zeros((len(moving), columns.shape[1]))
            change[moving] = solved(blocks, span @ (span.T @ old) - old)
        except np.linalg.LinAlgError:
            return parameters
        # In extreme units the conversion itself fails. Then a right fit beats a short one.
        drift = np.linalg.norm(seen * lengths @ change)
        if not drift <= 1e-6 * np.linalg.norm(self.triangle @ columns):
            return parameters
        return parameters + self._keeping_the_mean(self.triangle, change).reshape(parameters.shape)

    def _mse_and_newton_step(self) -> tuple[float, Array]:
        unit = self.rows.survey.mean_weight
        work = partial(_squares_and_slopes, basis=self.basis, unit=unit, at=self.parameters)
        sums = self.rows.fold(work, operator.add)
        mse, gradient = float(sums[0] / self.count), sums[1:]
        if self.penalty is not None:
            gradient = gradient + 2 * self.count * self.penalty.T @ (self.penalty @ self.parameters)
        return mse, self.inverse @ (self.inverse.T @ gradient) / 2


def _weighted_tiles(data: Data, basis: Basis, unit: float) -> Iterator[Array]:
    """A = [terms, y] by tiles, with each row times the root of its weight in this unit."""
    for tile in tiles(len(data.y), basis.size):
        rows = basis.terms(data.X[tile], spare_columns=1)
        rows[:, -1] = data.y[tile]
        if data.weights is not None:
            rows *= np.sqrt(data.weights[tile, None] / unit)
        yield rows


def _gram(data: Data, basis: Basis, unit: float) -> Array:
    # OpenBLAS puts a product of over 2**18 multiplications on threads. With few columns, waiting
    # for them takes longer than the work, and several times longer on a busy machine.
    width = basis.size + 1
    gram = np.zeros((width, width))
    for rows in _weighted_tiles(data, basis, unit):
        step = 2**18 // width**2 if width <= 64 else len(rows)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            gram += block.T @ block
    return gram


def _factor(data: Data, basis: Basis, unit: float) -> Array:
    return reduce(_joined_factor, _weighted_tiles(data, basis, unit), np.empty((0, basis.size + 1)))


def _joined_factor(first: Array, second: Array) -> Array:
    return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))


def _squares_and_slopes(data: Data, basis: Basis, unit: float, at: Array) -> Array:
    """The sum of squared errors, followed by its gradient."""
    sums = np.zeros(1 + basis.size)
    for rows in _weighted_tiles(data, basis, unit):
        mse, gradient = mse_and_gradient(rows[:, :-1], rows[:, -1], at)
        sums[0] += len(rows) * mse
        sums[1:] += len(rows) * gradient
    return sums


def spans_a_constant(rows: Rows, basis: Basis) -> bool:
    """Whether some combination of the terms is 1 in every row, and so stands for an intercept."""
    # The first rows nearly always rule it out, which saves a pass over them all.
    trials = [rows.take(slice(1000)), rows] if isinstance(rows, Data) else [rows]
    for trial in trials:
        factor = trial.fold(partial(_factor_for_ones, basis=basis), _joined_factor)
        lengths = np.linalg.norm(factor, axis=0)
        terms, ones = np.hsplit(factor / np.where(lengths, lengths, 1), [-1])
        if np.linalg.norm(terms @ np.linalg.lstsq(terms, ones)[0] - ones) > 1e-12:
            return False
    return True


def _factor_for_ones(data: Data, basis: Basis) -> Array:
    return _factor(Data(data.X, np.ones(len(data.y))), basis, 1)


def penalty_of(survey: Survey, basis: Basis, l2: float) -> Array | None:
    """The `penalty` of an `Objective` that is Ridge's loss over the total weight."""
    if not l2:
        return None
    return np.asarray(np.sqrt(l2 / survey.weight) * basis.to_user_units(np.eye(basis.size))[1:])


def undetermined(directions: Array) -> Array:
    """Which axes do not lie within these orthonormal rows."""
    return np.asarray(np.sum(directions**2, axis=0) < 1 - 1e-12)
