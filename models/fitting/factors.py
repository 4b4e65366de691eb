"""Factors of a tall matrix A, for linear and nonlinear least squares alike.

However many rows A has, all that matters about it is in a small triangle R with R'R = A'A. Cholesky
gets R from A'A quickly, but loses twice as many digits as A's columns are close to dependent. Where
that would show, QR gets R from A itself, and an SVD finds the columns that cannot be told apart.
"""

import math
from functools import reduce

import numpy as np

from .checks import Array

# Cholesky's error is the square of the condition number, times the rounding of one number.
MAX_CHOLESKY_CONDITION = 1e3


def gram(rows: Array) -> Array:
    """A'A."""
    # OpenBLAS puts a product of over 2**18 multiplications on threads. With few columns, waiting
    # for them takes longer than the work, and several times longer on a busy machine.
    step = 2**18 // rows.shape[1] ** 2 if rows.shape[1] <= 64 else len(rows)
    blocks = (rows[start : start + step] for start in range(0, len(rows), step))
    return reduce(np.add, (block.T @ block for block in blocks))


def cholesky(gram: Array) -> tuple[Array, Array, float] | None:
    """R, its inverse and the condition number of A, or None if they would be inaccurate."""
    try:
        inverse = np.linalg.inv(triangle := np.linalg.cholesky(gram).T)
    except np.linalg.LinAlgError:
        return None
    condition = math.sqrt((gram.diagonal() * np.square(inverse).sum(axis=1)).max())
    return (triangle, inverse, condition) if condition < MAX_CHOLESKY_CONDITION else None


def qr(*blocks: Array) -> Array:
    """R for these rows stacked. The R of some rows can stand for them."""
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


class SVD:
    """Of A with its columns divided by their `norms`, less the directions that are only noise."""

    def __init__(self, A: Array, norms: Array, floor: float, noise: Array | None = None) -> None:
        """A singular value counts if it is above `floor` and its share of the columns' `noise`."""
        left, values, right = np.linalg.svd(A / norms, full_matrices=False)
        kept = values > (floor if noise is None else floor + abs(right) @ noise)
        self.left, self.values, self.right = left[:, kept], values[kept], right[kept]
        self.norms = norms
        self.inverse: Array = (self.right / norms).T / self.values
        """A matrix F such that F F' is the pseudo-inverse of A'A."""
        self.undetermined: Array = np.square(self.right).sum(axis=0) < 1 - 1e-12
        """For each column, whether others could make up for a change in its coefficient."""

    @property
    def null_direction(self) -> Array:
        """A random change that A cannot see. What the data determine is at right angles to it."""
        draw = np.random.default_rng(0).normal(size=len(self.norms))
        unseen: Array = draw - self.right.T @ (self.right @ draw)
        return np.where(self.undetermined, unseen / self.norms, 0)


def column_norms(A: Array) -> Array:
    """Safe from overflow, and 1 for a column of zeros."""
    norms = np.hypot.reduce(A, axis=0)
    return np.where(norms, norms, 1)
