"""NumPy functions for primitives, where the plain one would lose digits or time, or not check."""

import math
from typing import Any

import numpy as np

from .dtypes import Array
from .errors import DivergenceError, InvalidArgumentError
from .shapes import Axes, axes_of

# Adding this many float32 values one by one loses no more than NumPy's own pairwise sum does.
SHORT_SUM = 128
# A float32 product adds this many terms at most before its sums go on in float64.
LONG_PRODUCT = 1024
# Before 2.3, NumPy sums pairwise only within blocks of 8,192, and adds the blocks one by one.
_LONGEST_PAIRWISE = math.inf if np.lib.NumpyVersion(np.__version__) >= "2.3.0" else 2**16


def cast(x: Any, dtype: Any) -> Any:
    return x.astype(dtype)


def count(shape: tuple[Any, ...], axes: Axes, dtype: Any = None) -> Any:
    return math.prod(shape[axis] for axis in axes_of(axes, len(shape)))


def where(condition: Any, a: Any, b: Any) -> Any:
    """`np.where` branches on each element. On a long, irregular condition this is faster."""
    if condition.size < 2048 or a.dtype.kind != "f":
        return np.where(condition, a, b)
    bits = f"i{a.dtype.itemsize}"
    differences = (a.view(bits) ^ b.view(bits)) * condition
    differences ^= b.view(bits)
    return differences.view(a.dtype)


def power(x: Any, p: Any) -> Any:
    """NumPy takes a lone exponent of 0.5 as `sqrt`, which gives NaN for -inf where C gives inf."""
    result = np.power(x, p)
    if x.dtype.kind == "f" and p.size == 1 and p == 0.5:
        return np.where(x == -np.inf, -x, np.abs(result))
    return result


def long_side_contiguous(x: Array) -> Array:
    """NumPy pays for each run along memory, so a tall and narrow array is best turned first."""
    return np.asfortranarray(x) if x.ndim == 2 and x.shape[0] > 256 and x.shape[1] < 32 else x


def total(x: Array, axes: Axes, keepdims: Any) -> Any:
    """NumPy sums pairwise only along memory. In any other direction float32 needs float64."""
    if x.dtype == np.float16:
        return np.add.reduce(x, axes, np.float64, keepdims=keepdims).astype(x.dtype)
    if x.size <= SHORT_SUM or x.dtype.kind != "f":
        return np.add.reduce(x, axes, x.dtype, keepdims=keepdims)
    axes = tuple(sorted(axes_of(axes, x.ndim)))
    if len(axes) < x.ndim:
        x = long_side_contiguous(x)
    trailing, leading = axes[:1] == (x.ndim - len(axes),), axes[-1:] == (len(axes) - 1,)
    pairwise = (trailing and x.flags.c_contiguous) or (leading and x.flags.f_contiguous)
    if math.prod(x.shape[a] for a in axes) <= (_LONGEST_PAIRWISE if pairwise else SHORT_SUM):
        return np.add.reduce(x, axes, x.dtype, keepdims=keepdims)
    return np.add.reduce(x, axes, np.float64, keepdims=keepdims).astype(x.dtype)


def mean(x: Array, axes: Axes, keepdims: bool) -> Any:
    return total(x, axes, keepdims) / x.dtype.type(count(x.shape, axes))


def stretched_axes(wide: tuple[Any, ...], narrow: tuple[Any, ...]) -> tuple[int, ...]:
    padded = (1,) * (len(wide) - len(narrow)) + narrow
    return tuple(axis for axis, size in enumerate(wide) if size != padded[axis])


def sum_to(x: Array, shape: tuple[int, ...]) -> Any:
    """Undoes a broadcast from `shape`, by adding up the copies."""
    return np.reshape(total(x, stretched_axes(x.shape, shape), keepdims=False), shape)


def matrix_product(a: Array, b: Array) -> Any:
    """a @ b. On thin matrices BLAS adds float32 terms one by one, so long sums go by blocks."""
    if a.shape[-1] <= LONG_PRODUCT or a.dtype != np.float32 or max(a.ndim, b.ndim) > 2:
        return a @ b
    if min(a.ndim, b.ndim) == 1:
        product = matrix_product(a.reshape(-1, len(b)), b.reshape(len(b), -1))
        return product.reshape(a.shape[:-1] + b.shape[1:])
    (m, k), n = a.shape, b.shape[1]
    if min(m, n) > 64:
        return a @ b
    blocks, end = k // LONG_PRODUCT, k - k % LONG_PRODUCT
    parts = a[:, :end].reshape(m, blocks, LONG_PRODUCT).swapaxes(0, 1) @ b[:end].reshape(
        blocks, LONG_PRODUCT, n
    )
    return (parts.sum(0, np.float64) + a[:, end:] @ b[end:]).astype(np.float32)


def check_indices(indices: Array, size: int) -> None:
    outside = np.ravel(indices)[np.ravel((indices < 0) | (indices >= size))]
    if outside.size:
        raise InvalidArgumentError(f"Index {outside[0]} is not in the range [0, {size}).")


def gathered(x: Array, indices: Array, axis: int) -> Any:
    check_indices(indices, x.shape[axis])
    return x.take(indices, axis)


def with_rows(x: Array, indices: Array, rows: Array) -> Array:
    check_indices(indices, len(x))
    result = x.copy()
    result[indices] = rows
    return result


def stay_finite(new: Any, old: Any) -> None:
    """Raises if an update turns a finite number into NaN or infinity."""
    # One pass through BLAS clears nearly every step.
    if not math.isfinite(np.vdot(new, new)) and (np.isfinite(old) & ~np.isfinite(new)).any():
        raise DivergenceError
