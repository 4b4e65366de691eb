"""A curve and its rows as least squares sees them: residuals, and their Jacobian."""

import math
from functools import cached_property
from itertools import compress

import numpy as np

from .. import factors
from ..checks import EPSILON, Array
from ..data import Data
from .parameters import Parameters
from .traced import Traced, as_fed

SAMPLE_ROWS = 2_000


class Problem:
    """A `point` is a value for each free parameter. The fixed ones are left out."""

    def __init__(self, traced: Traced, data: Data, parameters: Parameters) -> None:
        self.traced, self.data, self.parameters = traced, data, parameters
        self.x, self.rows, stats = as_fed(data.X), len(data.y), data.stats
        self.free = parameters.low < parameters.high
        self.start, self.low, self.high, self.given = (x[self.free] for x in parameters[1:5])
        self.names = list(compress(parameters.names, self.free))
        self.bounded = any(map(math.isfinite, self.low.tolist() + self.high.tolist()))
        self.large = self.rows > 4 * SAMPLE_ROWS

        # SciPy's tolerances depend on units, so it sees residuals in units of y's spread.
        self.unit = math.sqrt(stats.y_variance) or stats.y_largest or 1.0
        self.scales = (1 if data.weights is None else data.relative_weights**0.5) / self.unit
        self.flat = math.sqrt(stats.y_variance * self.rows) / self.unit
        """The norm of the residuals from the mean of y."""
        size = math.hypot(self.flat, stats.y_mean / self.unit * math.sqrt(self.rows))
        self.rounding = 16 * EPSILON * size
        """The norm of residuals that rounding alone could make."""
        self._at, self._both = b"nowhere", np.empty(0)

    def starting_at(self, start: Array, **others: Array) -> "Problem":
        """A copy with another start, for free and fixed parameters, and perhaps other bounds."""
        return Problem(self.traced, self.data, self.parameters._replace(start=start, **others))  # type: ignore[arg-type]

    @cached_property
    def telling(self) -> Array:
        """Which starts are real guesses. One number for them all, such as 1, is only a filler."""
        count = max(len(self.given), 2)
        return self.given & (len(set(self.start[self.given])) > 1 or self.given.sum() < count)

    def whole(self, point: Array) -> Array:
        """All the parameters: these free ones, and the fixed ones."""
        every = self.parameters.start.copy()
        every[self.free] = point
        return every

    def evaluate(self, point: Array) -> Array:
        """(1 + parameters, rows): the residuals, above their derivatives by each parameter."""
        # SciPy asks for the residuals and then for their Jacobian, at the same point.
        if (key := point.tobytes()) != self._at:
            all_free = len(point) == len(self.free)
            both = self.traced(self.x, point if all_free else self.whole(point))
            both[0] -= self.data.y
            both *= self.scales
            self._at, self._both = key, both if all_free else both[np.append(True, self.free)]
            self._compressed = None if self.large else self._both
        return self._both

    def norm(self, point: Array) -> float:
        """The norm of the residuals, or infinity where the formula is not defined."""
        residuals = self.evaluate(point)[0]
        squares = float(np.einsum("i,i", residuals, residuals))
        return math.inf if math.isnan(squares) else math.sqrt(squares)

    def compressed(self, point: Array) -> Array:
        """`evaluate` or, for many rows, its R factor, on which a solver takes the same steps."""
        both = self.evaluate(point)
        if self._compressed is None:
            if not np.isfinite(gram := factors.gram(both.T)).all():
                return np.diag(np.sqrt(np.nan_to_num(gram.diagonal(), nan=np.inf)))
            triangle = (factors.cholesky(gram) or [factors.qr(both.T)])[0]
            self._compressed = triangle.T * np.where(triangle.diagonal() < 0, -1, 1)
        return self._compressed

    @cached_property
    def sample(self) -> "Problem":
        """The same on fewer rows, to find starts with. An even stride could alias a wave."""
        if not self.large:
            return self
        rows = np.sort(np.random.default_rng(0).choice(self.rows, SAMPLE_ROWS, replace=False))
        try:
            sample = Problem(self.traced, self.data.take(rows), self.parameters)
            sample.evaluate(self.start)
        except ValueError:  # The formula closes over an array with a value for each row.
            return self
        return sample
