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
from functools import cached_property
from typing import Self

import numpy as np

from .inputs import Array, Data

# Rows are worked on in tiles, which stay in the cache and need no copy of the data.
_NUMBERS_A_TILE = 2**17
_SAMPLE_ROWS = 2048


@dataclass(frozen=True)
class Basis:
    centre: Array
    scale: Array
    degree: int
    intercept: bool

    @classmethod
    def around(cls, data: Data, degree: int, intercept: bool) -> Self:
        # Any centre gives the same fit. A rough one serves a line, and saves a pass over the data.
        every = max(1, len(data.y) // _SAMPLE_ROWS) if degree == 1 else 1
        sample = data.X[::every]
        weights = None if data.weights is None else data.weights[::every]
        # Measured from its first value, a constant column is centred to exactly zero.
        first = sample[0].astype(np.float64)
        centre = first + np.average(sample - first, axis=0, weights=weights)
        reach = np.maximum(sample.max(axis=0) - centre, centre - sample.min(axis=0))
        # Dividing by a power of two rounds nothing.
        return cls(centre, np.ldexp(1.0, np.frexp(reach)[1] - 1), degree, intercept)

    @classmethod
    def raw(cls, features: int, degree: int, intercept: bool) -> Self:
        return cls(np.zeros(features), np.ones(features), degree, intercept)

    @property
    def size(self) -> int:
        return self.intercept + len(self.centre) * self.degree

    def terms(self, X: Array, spare_columns: int = 0) -> Array:
        """(rows, size): the 1, if there is an intercept, and then each feature's powers."""
        columns = np.empty((self.size + spare_columns, len(X)))
        columns[: self.intercept] = 1
        powers = columns[self.intercept : self.size].reshape(-1, self.degree, len(X))
        centre, shrink = self.centre[:, None], 1 / self.scale[:, None]
        powers[:, 0] = X.T
        if self.intercept:
            powers[:, 0] -= centre
        powers[:, 0] *= shrink
        if self.degree > 1:
            z = (X.T - centre) * shrink
            for power in range(1, self.degree):
                np.multiply(powers[:, power - 1], z, out=powers[:, power])
        return columns.T

    def tiles(self, rows: int) -> Iterator[slice]:
        step = max(_NUMBERS_A_TILE // self.size, 4 * self.size)
        return (slice(start, start + step) for start in range(0, rows, step))

    def predict(self, X: Array, parameters: Array) -> Array:
        return np.concatenate([self.terms(X[tile]) @ parameters for tile in self.tiles(len(X))])

    @cached_property
    def expansion(self) -> Array:
        """(features, degree + 1, degree): at [f, i, k], how much x**i is in feature f's term k."""
        slope, offset = 1 / self.scale[:, None], (-self.centre / self.scale)[:, None]
        table = np.zeros((len(self.centre), self.degree + 1, self.degree))
        table[:, :2, 0] = np.hstack([offset * self.intercept, slope])
        for k in range(1, self.degree):
            table[:, :, k] = offset * table[:, :, k - 1]
            table[:, 1:, k] += slope * table[:, :-1, k - 1]
        return table

    def to_user_units(self, parameters: Array) -> Array:
        """The intercept (or zero) and then the coefficients, for each column of `parameters`."""
        columns = parameters if parameters.ndim == 2 else parameters[:, None]
        features, count = len(self.centre), columns.shape[1]
        expanded = self.expansion @ columns[self.intercept :].reshape(features, self.degree, count)
        constant = columns[: self.intercept].sum(axis=0) + expanded[:, 0].sum(axis=0)
        stacked = np.vstack([constant, expanded[:, 1:].reshape(features * self.degree, count)])
        return stacked if parameters.ndim == 2 else stacked[:, 0]

    def term_names(self, features: list[str]) -> list[str]:
        suffixes = ["", *(f"^{power}" for power in range(2, self.degree + 1))]
        return [name + suffix for name in features for suffix in suffixes]
