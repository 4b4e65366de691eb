"""A curve and its rows as least squares sees them: residuals and slopes at the free parameters."""

import math
from functools import cached_property

import numpy as np

from ..checks import EPSILON, Array
from ..data import Data
from .parameters import Parameters
from .traced import Traced, as_fed, curve_on

SAMPLE_ROWS = 2_000


class Problem:
    def __init__(self, traced: Traced, data: Data, parameters: Parameters) -> None:
        self.traced, self.data, self.parameters = traced, data, parameters
        self.x, self.rows, survey = as_fed(data.X), len(data.y), data.survey
        self._curve = curve_on(traced, self.x)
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
        self._at, self._both = b"nowhere", np.empty(0)
        self._short: Array | None = None

    def whole(self, point: Array) -> Array:
        """These free parameters, among the fixed ones."""
        if len(point) == len(self.free):
            return point
        every = self.parameters.start.copy()
        every[self.free] = point
        return every

    def _evaluated(self, point: Array) -> Array:
        # SciPy asks for the residuals and then for their slopes, at the same point.
        if (key := point.tobytes()) != self._at:
            both = self._curve(self.whole(point))
            both[0] -= self.data.y
            both *= self.factors
            self._both = both if len(point) == len(self.free) else both[np.append(True, self.free)]
            self._at, self._short = key, None
        return self._both

    def residuals(self, point: Array) -> Array:
        return np.asarray(self._evaluated(point)[0])

    def slopes(self, point: Array) -> Array:
        """(free parameters, rows): the residuals' derivatives."""
        return self._evaluated(point)[1:]

    def length(self, point: Array) -> float:
        """Of the residuals, or infinity where the formula is not defined."""
        residuals = self.residuals(point)
        squares = float(np.einsum("i,i", residuals, residuals))
        return math.inf if math.isnan(squares) else math.sqrt(squares)

    def short(self, point: Array) -> Array:
        """The residuals above their slopes, as a solver needs them.

        Turning them all alike changes none of its steps. So many rows are turned until all but the
        first few are zero, and the residuals lie along the first.
        """
        both = self._evaluated(point)
        if self.large and self._short is None:
            self._short = _triangle(both).T
        return both if self._short is None else self._short

    @cached_property
    def sample(self) -> "Problem":
        """The same on fewer rows, to find starts with. An even stride could alias a wave."""
        if not self.large:
            return self
        rows = np.sort(np.random.default_rng(0).choice(self.rows, SAMPLE_ROWS, replace=False))
        sample = Problem(self.traced, self.data.take(rows), self.parameters)
        try:
            sample.residuals(self.start)
        except ValueError:
            # The formula closes over an array with a value for each row.
            return self
        return sample


def _triangle(columns: Array) -> Array:
    """R with R'R = A'A and no negative diagonal, by Cholesky where that is accurate."""
    # OpenBLAS would put a longer product on threads, which take longer to start than the work.
    step = max(2**18 // len(columns) ** 2, 1024)
    blocks = (columns[:, start : start + step] for start in range(0, columns.shape[1], step))
    gram = np.asarray(sum(block @ block.T for block in blocks))
    if not np.isfinite(gram).all():
        return np.diag(np.sqrt(np.nan_to_num(gram.diagonal(), nan=np.inf)))
    lengths = np.sqrt(gram.diagonal())
    scaled = gram / np.outer(lengths, lengths)
    if np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > 1e-7:
        return np.asarray(np.linalg.cholesky(scaled).T * lengths)
    triangle = np.asarray(np.linalg.qr(columns.T, mode="r"))
    return np.asarray(np.where(triangle.diagonal()[:, None] < 0, -triangle, triangle))
