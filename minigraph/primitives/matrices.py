"""NumPy's linear algebra, extended to float16, to NaN and to derivatives at singular matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core import Array
from .reductions import working


def _by_lapack(function: Callable[..., Any], a: Array, *rhs: Array, axes: int = 2) -> Any:
    """`function(a)`, which has so many `axes` for each matrix, or NaN for a matrix with a NaN.

    LAPACK may take a NaN for a pivot of 0, or pass over it and give a plausible answer.
    """
    if not np.isnan(a).any():
        wide = (np.asarray(x, working(x.dtype)) for x in (a, *rhs))  # LAPACK has no float16.
        return function(*wide).astype(a.dtype, copy=False)
    spoilt = np.asarray(np.isnan(a).any((-2, -1)))
    result = _by_lapack(function, _identity_where(spoilt, a), *rhs)
    return np.where(spoilt[(..., *[None] * axes)], np.nan, result)


def _identity_where(replaced: Array, a: Array) -> Array:
    return np.where(replaced[..., None, None], np.eye(*a.shape[-2:], dtype=a.dtype), a)


solve, inverse = partial(_by_lapack, np.linalg.solve), partial(_by_lapack, np.linalg.inv)
determinant = partial(_by_lapack, np.linalg.det, axes=0)


def log_abs_determinant(a: Array) -> Any:
    return _by_lapack(lambda matrix: np.linalg.slogdet(matrix).logabsdet, a, axes=0)


def determinant_sign(a: Array) -> Any:
    return _by_lapack(lambda matrix: np.linalg.slogdet(matrix).sign, a, axes=0)


def singular_values(a: Array) -> Any:
    return _by_lapack(np.linalg.svdvals, _nan_for_infinity(a), axes=1)


def singular_vectors(a: Array, left: bool) -> Any:
    def vectors(matrix: Array) -> Array:
        u, _, vt = np.linalg.svd(matrix, full_matrices=False)
        return u if left else vt.mT

    return _by_lapack(vectors, _nan_for_infinity(a), axes=2)


def _nan_for_infinity(a: Array) -> Array:
    """LAPACK's SVD may never return from an infinity."""
    return np.where(np.isinf(a), np.nan, a)


# These three read the lower triangle alone.


def cholesky(a: Array) -> Any:
    return _by_lapack(np.linalg.cholesky, np.tril(a), axes=2)


def eigenvalues(a: Array) -> Any:
    return _by_lapack(np.linalg.eigvalsh, np.tril(a), axes=1)


def eigenvectors(a: Array) -> Any:
    return _by_lapack(lambda matrix: np.linalg.eigh(matrix).eigenvectors, np.tril(a), axes=2)


def inverse_or_nan(a: Array) -> Any:
    try:
        return inverse(a)
    except np.linalg.LinAlgError:
        singular = np.asarray(determinant_sign(a) == 0)
        return np.where(singular[..., None, None], np.nan, inverse(_identity_where(singular, a)))


def cofactors(a: Array, *directions: Array) -> Any:
    """det(a) * inv(a).T, which is the determinant's gradient, differentiated along each direction.

    It goes by way of the SVD and never divides, so it is right at a singular matrix too.
    """
    if len(directions) > 1:
        return _row_by_row(a, *directions)
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, values, vt = np.linalg.svd(np.where(finite, a, 0).astype(np.float64))
    diagonal = np.eye(a.shape[-1], dtype=bool)
    if directions:
        # The product of the singular values but for the i-th and the j-th.
        but_two = _products_of_the_others(np.where(diagonal, 1, values[..., None, :]))
        but_two, turned = np.where(diagonal, 0, but_two), u.mT @ directions[0] @ vt.mT
        sums = but_two @ np.linalg.diagonal(turned)[..., None]
        core = u @ np.where(diagonal, sums, -but_two * turned.mT)
    else:
        core = u * _products_of_the_others(values)[..., None, :]
    sign = np.sign(np.linalg.det(u @ vt))[..., None, None]
    return np.where(finite, sign * core @ vt, np.nan).astype(a.dtype)


def _products_of_the_others(x: Array) -> Any:
    before, after = np.ones_like(x), np.ones_like(x)
    before[..., 1:] = np.cumprod(x[..., :-1], -1)
    after[..., :-1] = np.cumprod(x[..., :0:-1], -1)[..., ::-1]
    return before * after


def _row_by_row(a: Array, last: Array, *others: Array) -> Any:
    """A determinant is linear in each row, so its derivative swaps in one row at a time."""
    total = np.zeros_like(a)
    for row in np.eye(a.shape[-1], dtype=bool)[..., None]:
        rest = (np.where(row, 0, direction) for direction in others)
        total += np.where(row, 0, cofactors(np.where(row, last, a), *rest))
    return total
