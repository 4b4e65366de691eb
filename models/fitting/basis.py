"""The units that a fit works in.

Over the years 1990 to 2020, x, x**2 and x**3 are almost the same column, and rounding swamps what
differs. Powers of z = (x - centre) / scale make the same curves and are far apart. So a model is
fitted, and predicts, with `parameters` for the terms

    1, z, z**2, ..., z**degree        (the powers once for each feature)

and converts to the user's units only to report. A curve without an intercept has to pass through
x = 0, so its terms are those of one degree less, each times x / scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from .checks import Array
from .data import Data, Dataset, Statistics, tiles
from .design import Matrix

# Past this degree, float64 cannot tell the powers apart even for evenly spread x.
MAX_DEGREE = 30
MAX_TERMS = 5_000


@dataclass
class Basis:
    centre: Array
    scale: Array
    degrees: Array
    """Each feature's highest power. One with few distinct values has less than the others."""
    intercept: bool

    def __post_init__(self) -> None:
        self.degree = int(max(self.degrees.tolist()))
        self.size = self.intercept + int(sum(self.degrees.tolist()))
        self.is_one_curve = self.degree > 1 and len(self.centre) == 1
        self.starts: Array = self.degrees.cumsum() - self.degrees
        """The place of each feature's first power among the coefficients."""

    @classmethod
    def around(cls, stats: Statistics, degrees: Array, intercept: bool) -> Self:
        # Any centre gives the same fit, so a rough one serves.
        reach = np.maximum(stats.high - stats.centre, stats.centre - stats.low)
        # Dividing by a power of two rounds nothing.
        return cls(stats.centre, np.ldexp(1.0, np.frexp(reach)[1] - 1), degrees, intercept)

    def terms(self, X: Array, spare_columns: int = 0) -> Array:
        """(rows, size): the 1, if there is an intercept, and then each feature's powers."""
        columns = np.empty((self.size + spare_columns, len(X)))
        columns[: self.intercept] = 1
        powers = columns[self.intercept : self.size]
        linear = powers if self.degree == 1 else np.empty(X.shape[::-1])
        linear[:] = X.T
        if self.intercept:
            linear -= self.centre[:, None]
        linear *= 1 / self.scale[:, None]
        if self.degree > 1:
            powers[self.starts] = linear
            z = linear if self.intercept else (X.T - self.centre[:, None]) / self.scale[:, None]
            for factor, start, degree in zip(z, self.starts, self.degrees):
                for at in range(start + 1, start + degree):
                    np.multiply(powers[at - 1], factor, out=powers[at])
        return columns.T

    def tiled_terms(self, X: Matrix) -> Iterator[Array]:
        return (self.terms(X[tile]) for tile in tiles(len(X), self.size))

    def predict(self, X: Matrix, parameters: Array) -> Array:
        return np.concatenate([terms @ parameters for terms in self.tiled_terms(X)])

    @cached_property
    def expansion(self) -> Array:
        """The matrix that takes `parameters` to the intercept and the coefficients."""
        table = np.zeros((1 + self.size - self.intercept, self.size), self.scale.dtype)
        table[0, : self.intercept] = 1
        for centre, scale, degree, start in zip(self.centre, self.scale, self.degrees, self.starts):
            # Polynomials in x, constant first. Convolving two multiplies them.
            z = np.array([-centre, 1]) / scale
            term = z if self.intercept else z * [0, 1]
            for at in range(start, start + degree):
                table[np.r_[0, 1 + start : 2 + at], self.intercept + at] = term
                term = np.convolve(term, z)
        return table

    def to_user_units(self, parameters: Array) -> Array:
        """The intercept (or zero) and then the coefficients, for each column of `parameters`."""
        if self.degree > 1:
            return np.asarray(self.expansion @ parameters)
        # A line may have thousands of terms, and needs no matrix.
        stacked = np.zeros_like(parameters, shape=(1 + len(self.scale), *parameters.shape[1:]))
        stacked[1:] = (parameters[self.intercept :].T / self.scale).T
        if self.intercept:
            stacked[0] = parameters[0] - (self.centre / self.scale) @ parameters[1:]
        return stacked


def highest_degrees(dataset: Dataset, degree: int, intercept: bool) -> Array:
    """For each feature, the highest power up to `degree` that its distinct values can determine."""
    found = dataset.reduce(partial(_distinct, degree + 1), partial(_united, degree + 1))
    allowed = [len(values) - 1 if intercept else np.count_nonzero(values) for values in found]
    return np.array(allowed).clip(max=degree)


def _distinct(enough: int, data: Data) -> list[Array]:
    found = [np.empty(0)] * data.X.shape[1]
    # The first rows nearly always settle it, which saves sorting them all.
    for tile in (slice(1000), *tiles(len(data.y), len(found))):
        if any(len(values) < enough for values in found):
            found = _united(enough, found, list(data.X[tile].T))
    return found


def _united(enough: int, first: list[Array], second: list[Array]) -> list[Array]:
    return [a if len(a) == enough else np.union1d(a, b)[:enough] for a, b in zip(first, second)]
