"""The rows that a model is fitted to, and what one pass over them shows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from .checks import Array
from .design import Matrix

# Rows are worked on in tiles, which stay in the cache and need no copy of the data.
_NUMBERS_A_TILE = 2**17
_SAMPLE_ROWS = 2048

Part = TypeVar("Part")


class Statistics(NamedTuple):
    rows: int
    weight: float
    """The sum of the rows' weights."""
    log_weight: float
    """The sum of their logarithms."""
    low: Array
    high: Array
    centre: Array
    """Roughly the mean of each feature."""
    y_largest: float
    y_mean: float
    y_variance: float

    @property
    def mean_weight(self) -> float:
        return self.weight / self.rows

    def merge(self, other: "Statistics") -> "Statistics":
        share = other.weight / (self.weight + other.weight)
        gap = other.y_mean - self.y_mean
        return Statistics(
            self.rows + other.rows,
            self.weight + other.weight,
            self.log_weight + other.log_weight,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.centre + share * (other.centre - self.centre),
            max(self.y_largest, other.y_largest),
            self.y_mean + share * gap,
            (1 - share) * (self.y_variance + share * gap * gap) + share * other.y_variance,
        )


class Dataset(Protocol):
    """All that the default solver asks of its rows, which may lie in chunks on other machines."""

    @property
    def stats(self) -> Statistics: ...

    def reduce(self, work: Callable[["Data"], Part], join: Callable[[Part, Part], Part]) -> Part:
        """Do `work` on each chunk, and `join` the results in a fixed order."""


@dataclass(frozen=True, eq=False)
class Data:
    """Rows in memory."""

    X: Matrix
    """(rows, features), in the user's own dtype and memory, since it may be large."""
    y: Array
    weights: Array | None = None
    place: Callable[[int], str] = "in row {}".format
    """Says where a row is, for a message."""

    def reduce(self, work: Callable[["Data"], Part], join: Callable[[Part, Part], Part]) -> Part:
        return work(self)

    def take(self, rows: slice | Array) -> "Data":
        weights = None if self.weights is None else self.weights[rows]
        return Data(self.X[rows], self.y[rows], weights)

    @property
    def relative_weights(self) -> Array:
        """The weights, scaled to a mean of 1."""
        return np.ones(len(self.y)) if self.weights is None else self.weights / self.weights.mean()

    def mean(self, values: Array) -> Array:
        """The weighted mean over the rows."""
        total: Array = np.add.reduce(values) if self.weights is None else self.weights @ values
        return total / (len(values) if self.weights is None else float(self.weights.sum()))

    @cached_property
    def stats(self) -> Statistics:
        rows, weights = len(self.y), self.weights
        sample = self.take(slice(0, None, step)) if (step := rows // _SAMPLE_ROWS) else self
        # Measured from its first value, a constant has a spread of exactly zero.
        first, shifted = self.X[:1][0].astype(np.float64), self.y - self.y[0]
        offset = self.mean(shifted)
        shifted -= offset
        return Statistics(
            rows,
            rows if weights is None else float(weights.sum()),
            0 if weights is None else float(np.log(weights).sum()),
            *_extremes(self.X),
            first + sample.mean(sample.X[:] - first),
            float(max(self.y.max(), -self.y.min())),
            float(self.y[0] + offset),
            float(self.mean(np.square(shifted, out=shifted))),
        )


def tiles(rows: int, width: int) -> Iterator[slice]:
    step = max(_NUMBERS_A_TILE // width, 4 * width)
    return (slice(start, start + step) for start in range(0, rows, step))


def _extremes(X: Matrix) -> tuple[Array, Array]:
    rows, width = X.shape
    # NumPy reduces short rows slowly, so many are laid side by side.
    together = max(1, 1024 // width)
    ends = []
    for tile in (X[part] for part in tiles(rows, width)):
        even = len(tile) - len(tile) % together
        if even > 2 * together and tile.flags.c_contiguous:
            wide = tile[:even].reshape(-1, together * width)
            tile = np.concatenate([wide.min(axis=0), wide.max(axis=0), tile[even:].ravel()])
            tile = np.asfortranarray(tile.reshape(-1, width))
        ends += [tile.min(axis=0), tile.max(axis=0)]
    both = np.array(ends, np.float64)
    return (both[0], both[1]) if len(both) == 2 else (both.min(axis=0), both.max(axis=0))
