"""The default solver: factorise once, then let the graph's gradient remove the rounding error.

However many rows there are, all that matters about the matrix A = [terms, y] is in a small
triangle R with R'R = A'A. Cholesky gets R from A'A quickly, but loses twice as many digits as the
terms are close to dependent. Where that would show, QR gets R from A itself, and an SVD of R finds
any terms that the data cannot tell apart.

The loss is quadratic, so a Newton step from anywhere lands on its minimum. Taken from the first
answer, with the gradient that the graph computes from the rows, it corrects that answer's error.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from minigraph.support.errors import InvalidArgumentError

from .basis import Basis
from .inputs import Array, Data
from .objective import mse_and_gradient

EPSILON = float(np.finfo(np.float64).eps)
# Limits on the condition number. Its square times EPSILON is the error of Cholesky, or of a step.
_FOR_CHOLESKY, _FOR_REFINING = 1e3, 1e7
_MOST_PASSES = 3


class LeastSquares:
    """The `parameters` with the least loss, and what finding them showed about the problem."""

    def __init__(self, data: Data, basis: Basis, l2: float) -> None:
        self.data, self.basis = data, basis
        self.weights, self.penalty = loss_weights(data, basis, l2)
        self.undetermined = np.zeros(basis.size - basis.intercept, bool)
        """For each coefficient, whether others could make up for a change in it."""

        factors = self._by_cholesky() or self._by_qr()
        self.triangle, self.inverse, projected, condition = factors
        """R for the terms alone, and its (pseudo-)inverse, with a column for each unit of rank."""

        self.parameters = self.shortest(self.inverse @ projected)
        for passes_left in reversed(range(_MOST_PASSES)):
            self.mse, step = self._mse_and_newton_step()
            if condition > _FOR_REFINING or not passes_left:
                break
            self.parameters = self.parameters - step
            if abs(step).max() <= 1e-14 * abs(self.parameters).max():
                break

    @property
    def degree_is_too_high(self) -> bool:
        """Whether rounding has made one feature's powers look dependent, which they never are."""
        lone_curve = self.basis.degree > 1 and len(self.basis.centre) == 1
        return lone_curve and bool(self.undetermined.any())

    def _tiles(self) -> Iterator[Array]:
        """A = [terms, y] by tiles, with each row times the root of its weight."""
        for tile in self.basis.tiles(len(self.data.y)):
            rows = self.basis.terms(self.data.X[tile], spare_columns=1)
            rows[:, -1] = self.data.y[tile]
            if self.weights is not None:
                rows *= np.sqrt(self.weights[tile, None])
            yield rows

    def _all_rows(self) -> Iterator[Array]:
        """To least squares, a penalty is some more rows, whose y is zero."""
        if self.penalty is None:
            return self._tiles()
        extra = np.pad(self.penalty, [(0, 0), (0, 1)]) * np.sqrt(len(self.data.y))
        return chain(self._tiles(), [extra])

    def _by_cholesky(self) -> tuple[Array, Array, Array, float] | None:
        if len(self.data.y) < self.basis.size and self.penalty is None:
            return None
        gram = np.asarray(sum(map(_gram, self._all_rows())))
        try:
            triangle = np.linalg.cholesky(gram[:-1, :-1]).T
            inverse = np.linalg.inv(triangle)
        except np.linalg.LinAlgError:
            return None
        lengths = np.sqrt(gram.diagonal()[:-1])
        amplified = np.linalg.norm(lengths[:, None] * inverse, axis=1)
        rounding = self._rounding(lengths[self.basis.intercept :])
        if not (amplified.max() < _FOR_CHOLESKY and rounding.max() < 1 / _FOR_CHOLESKY**2):
            return None
        return triangle, inverse, inverse.T @ gram[:-1, -1], amplified.max()

    def _by_qr(self) -> tuple[Array, Array, Array, float]:
        factor: Any = np.empty((0, self.basis.size + 1))
        for rows in self._all_rows():
            factor = np.linalg.qr(np.vstack([factor, rows]), mode="r")
        if not np.isfinite(factor).all():
            raise InvalidArgumentError("These values are too large for float64. Rescale them.")
        # Past the intercept's row and column, R is that of the terms less their means.
        skip = int(self.basis.intercept)
        triangle, target = factor[:, :-1], factor[:, -1]
        lengths = np.linalg.norm(triangle[:, skip:], axis=0)
        lengths[lengths == 0] = 1
        left, values, right = np.linalg.svd(triangle[skip:, skip:] / lengths, full_matrices=False)
        noise = abs(right) @ self._rounding(lengths)
        kept = values > noise + 4 * EPSILON * np.sqrt(len(self.data.y) + self.basis.size)
        left, values, right = left[:, kept], values[kept], right[kept]
        self.undetermined = undetermined(right)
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
        offsets = np.repeat(abs(basis.centre) / basis.scale, basis.degree)
        return np.asarray(np.minimum(EPSILON * offsets * np.sqrt(len(self.data.y)) / lengths, 1))

    def _keeping_the_mean(self, triangle: Array, changes: Array) -> Array:
        """These changes to the coefficients, below the intercept's change that offsets them."""
        if not self.basis.intercept:
            return changes
        return np.concatenate([[-triangle[0, 1:] / triangle[0, 0] @ changes], changes])

    def shortest(self, parameters: Array) -> Array:
        """Of the parameters that predict the same, those of least norm in the user's units."""
        if not self.undetermined.any():
            return parameters
        basis, seen, lengths = self.basis, self._seen, self._lengths
        blocks = basis.expansion[:, 1:]
        by_feature = (len(blocks), basis.degree, -1)
        # The shortest has no part outside the directions that the data see. Features that take no
        # part are left out, lest the rounding in a large one swamp a small one.
        moving = np.repeat(self.undetermined.reshape(by_feature).any(axis=(1, 2)), basis.degree)
        _, values, right = np.linalg.svd(seen[:, moving], full_matrices=False)
        blocks = blocks[moving[:: basis.degree]]

        def solved(matrices: Array, columns: Array) -> Array:
            stacked = columns.reshape(len(blocks), basis.degree, columns.shape[1])
            return np.linalg.solve(matrices, stacked).reshape(columns.shape)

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
        count, mse, gradient = len(self.data.y), 0.0, np.zeros(self.basis.size)
        for rows in self._tiles():
            part, slope = mse_and_gradient(rows[:, :-1], rows[:, -1], self.parameters)
            mse += part * (len(rows) / count)
            gradient += slope * len(rows)
        if self.penalty is not None:
            gradient += 2 * count * (self.penalty.T @ (self.penalty @ self.parameters))
        return mse, self.inverse @ (self.inverse.T @ gradient) / 2


def _gram(rows: Array) -> Array:
    # OpenBLAS puts a product of over 2**18 multiplications on threads. With few columns, waiting
    # for them takes longer than the work, and several times longer on a busy machine.
    width = rows.shape[1]
    step = 2**18 // width**2 if width <= 64 else len(rows)
    blocks = (rows[start : start + step] for start in range(0, len(rows), step))
    return np.asarray(sum(block.T @ block for block in blocks))


def loss_weights(data: Data, basis: Basis, l2: float) -> tuple[Array | None, Array | None]:
    """The `weights` and `penalty` of an `Objective` that is Ridge's loss over the total weight."""
    average = 1.0 if data.weights is None else data.weights.mean()
    weights = None if data.weights is None else data.weights / average
    if not l2:
        return weights, None
    return weights, np.sqrt(l2 / average / len(data.y)) * basis.to_user_units(np.eye(basis.size))[
        1:
    ]


def undetermined(directions: Array) -> Array:
    """Which axes do not lie within these orthonormal rows."""
    return np.asarray(np.sum(directions**2, axis=0) < 1 - 1e-12)
