"""NumPy's linear algebra, extended to float16 and to derivatives at singular matrices."""

from typing import Any

import numpy as np

from .dtypes import Array


def widened(a: Array) -> Array:
    """LAPACK has no float16."""
    return a.astype(np.float32) if a.dtype == np.float16 else a


def solve(a: Array, b: Array) -> Any:
    return np.linalg.solve(widened(a), widened(b)).astype(a.dtype, copy=False)


def inverse(a: Array) -> Any:
    return np.linalg.inv(widened(a)).astype(a.dtype, copy=False)


def determinant(a: Array) -> Any:
    return _one_for_each(a, np.linalg.det(widened(a)))


def log_abs_determinant(a: Array) -> Any:
    return _one_for_each(a, np.linalg.slogdet(widened(a)).logabsdet)


def determinant_sign(a: Array) -> Any:
    return _one_for_each(a, np.linalg.slogdet(widened(a)).sign)


def _one_for_each(a: Array, results: Any) -> Any:
    """LAPACK may take a NaN for a pivot of 0, and so find a determinant of 0."""
    return np.where(np.isnan(a).any((-2, -1)), np.nan, results).astype(a.dtype)


def cholesky(a: Array) -> Any:
    return np.linalg.cholesky(widened(a)).astype(a.dtype, copy=False)


def inverse_or_nan(a: Array) -> Any:
    try:
        return inverse(a)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(widened(a)).sign == 0)[..., None, None]
        stand_in = np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a)
        return np.where(singular, np.nan, inverse(stand_in))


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
