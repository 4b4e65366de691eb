"""The rows that a model is fitted to, and what one pass over them shows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from .checks import Array

# Rows are worked on in tiles, which stay in the cache and need no copy of the data.
_NUMBERS_A_TILE = 2**17
_SAMPLE_ROWS = 2048

Part = TypeVar("Part")


class Survey(NamedTuple):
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

    def merge(self, other: "Survey") -> "Survey":
        share = other.weight / (self.weight + other.weight)
        gap = other.y_mean - self.y_mean
        return Survey(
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


class Rows(Protocol):
    """All that the default solver asks of its rows, which may lie in chunks on other machines."""

    @property
    def survey(self) -> Survey: ...

    def fold(self, work: Callable[["Data"], Part], join: Callable[[Part, Part], Part]) -> Part:
        """Do `work` on each chunk, and `join` the results in a fixed order."""


@dataclass(frozen=True, eq=False)
class Data:
    """Rows in memory."""

    X: Any
    """(rows, features), in the user's own dtype and memory, since it may be large."""
    y: Array
    weights: Array | None = None
    place: Callable[[int], str] = field(default="in row {}".format)
    """Says where a row is, for a message."""

    def fold(self, work: Callable[["Data"], Part], join: Callable[[Part, Part], Part]) -> Part:
        return work(self)

    def take(self, rows: Any) -> "Data":
        return Data(
            self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows]
        )

    def mean(self, values: Array) -> Any:
        """Over the rows, by their weights."""
        if self.weights is None:
            return values.sum(axis=0) / len(values)
        return self.weights @ values / self.weights.sum()

    @cached_property
    def survey(self) -> Survey:
        rows, weights = len(self.y), self.weights
        sample = (
            self if rows < 2 * _SAMPLE_ROWS else self.take(slice(0, None, rows // _SAMPLE_ROWS))
        )
        # Measured from its first value, a constant has a spread of exactly zero.
        first, shifted = self.X[:1][0].astype(np.float64), self.y - self.y[0]
        offset = self.mean(shifted)
        shifted -= offset
        return Survey(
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


def _extremes(X: Any) -> tuple[Array, Array]:
    width = X.shape[1]
    # NumPy reduces short rows slowly, so many are laid side by side.
    together = max(1, 1024 // width)
    if len(X) <= 2 * together:
        whole = X[:].astype(np.float64, copy=False)
        return whole.min(axis=0), whole.max(axis=0)
    low, high = np.full(width, math.inf), np.full(width, -math.inf)
    step = together * max(1, _NUMBERS_A_TILE // (together * width))
    for start in range(0, len(X), step):
        tile = X[start : start + step]
        if (even := len(tile) - len(tile) % together) > 2 * together and tile.flags.c_contiguous:
            wide = tile[:even].reshape(-1, together * width)
            ends = [wide.min(axis=0), wide.max(axis=0), tile[even:].ravel()]
            tile = np.asfortranarray(np.concatenate(ends).reshape(-1, width))
        np.minimum(low, tile.min(axis=0), out=low)
        np.maximum(high, tile.max(axis=0), out=high)
    return low, high
