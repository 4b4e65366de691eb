"""A curve and its rows as least squares sees them: residuals and slopes at the free parameters."""

import math
from functools import cached_property

import numpy as np

from ..checks import EPSILON, Array
from ..data import Data
from .parameters import Parameters
from .traced import Traced, as_fed

SAMPLE_ROWS = 2_000


class Problem:
    def __init__(self, curve: Traced, data: Data, parameters: Parameters) -> None:
        self.curve, self.data, self.parameters = curve, data, parameters
        self.x, self.rows, survey = as_fed(data.X), len(data.y), data.survey
        self.free = parameters.low < parameters.high
        self.start, self.low, self.high = (x[self.free] for x in parameters[1:4])
        self.bounded = bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())
        self.large = self.rows > 4 * SAMPLE_ROWS

        # SciPy's tolerances depend on units, so it sees residuals in units of y's spread.
        self.unit = math.sqrt(survey.y_variance) or survey.y_largest or 1.0
        relative = 1.0 if data.weights is None else np.sqrt(data.weights / survey.mean_weight)
        self.factors = relative / self.unit
        self.flat = math.sqrt(survey.y_variance * self.rows) / self.unit
        """The length of the residuals from the mean of y."""
        self.rounding = (
            16 * EPSILON * math.hypot(self.flat, survey.y_mean / self.unit * self.rows**0.5)
        )
        """The length of residuals that rounding alone could make."""
        # SciPy asks for the same point several times in a row.
        self._residuals = self._slopes = self._summary = (b"none", np.empty(0))

    def whole(self, point: Array) -> Array:
        """These free parameters, among the fixed ones."""
        if len(point) == len(self.free):
            return point
        every = self.parameters.start.copy()
        every[self.free] = point
        return every

    def residuals(self, point: Array) -> Array:
        if self._residuals[0] != (key := point.tobytes()):
            values = self.curve.values(self.x, self.whole(point))
            values -= self.data.y
            values *= self.factors
            self._residuals = key, values
        return self._residuals[1]

    def slopes(self, point: Array) -> Array:
        """(free parameters, rows): the residuals' derivatives."""
        if self._slopes[0] != (key := point.tobytes()):
            slopes = self.curve.slopes(self.x, self.whole(point))
            slopes *= self.factors
            self._slopes = key, slopes if len(point) == len(self.free) else slopes[self.free]
        return self._slopes[1]

    def length(self, point: Array) -> float:
        """Of the residuals, or infinity where the formula is not defined."""
        residuals = self.residuals(point)
        squares = float(np.einsum("i,i", residuals, residuals))
        return math.inf if math.isnan(squares) else math.sqrt(squares)

    # Turning the residuals and the slopes alike changes no step of a solver. Many rows are turned
    # so that all but the first few are zero, and the residuals lie along the first.

    def short_residuals(self, point: Array) -> Array:
        if not self.large:
            return self.residuals(point)
        return np.pad([self.length(point)], (0, len(point)))

    def short_slopes(self, point: Array) -> Array:
        if not self.large:
            return self.slopes(point)
        if self._summary[0] != (key := point.tobytes()):
            self._summary = key, _triangle([self.residuals(point), *self.slopes(point)]).T[1:]
        return self._summary[1]

    @cached_property
    def sample(self) -> "Problem":
        """The same on fewer rows, to find starts with. An even stride could alias a wave."""
        if not self.large:
            return self
        rows = np.sort(np.random.default_rng(0).choice(self.rows, SAMPLE_ROWS, replace=False))
        sample = Problem(self.curve, self.data.take(rows), self.parameters)
        try:
            sample.residuals(self.start)
        except ValueError:
            # The formula closes over an array with a value for each row.
            return self
        return sample


def _triangle(columns: list[Array]) -> Array:
    """R with R'R = A'A and no negative diagonal, by Cholesky where that is accurate."""
    gram = np.empty((len(columns), len(columns)))
    for row, column in zip(*np.triu_indices(len(columns))):
        gram[row, column] = gram[column, row] = np.einsum("i,i", columns[row], columns[column])
    lengths = np.sqrt(gram.diagonal())
    scaled = gram / np.outer(lengths, lengths)
    if np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > 1e-7:
        return np.asarray(np.linalg.cholesky(scaled).T * lengths)
    triangle = np.asarray(np.linalg.qr(np.array(columns).T, mode="r"))
    return np.asarray(np.where(triangle.diagonal()[:, None] < 0, -triangle, triangle))
