"""minigraph's names on NumPy arrays, computed at once: the reference for random programs.

Loops and branches are Python's own, and formulas are as written. Every function takes complex
numbers, so a tiny imaginary step gives a derivative that is exact to rounding.
"""

from types import SimpleNamespace

import numpy as np

sin, cos, tanh, exp, log, log1p, sqrt = np.sin, np.cos, np.tanh, np.exp, np.log, np.log1p, np.sqrt
square, where, is_finite, shape, reshape = np.square, np.where, np.isfinite, np.shape, np.reshape
reduce_sum, reduce_all, transpose, concat = np.sum, np.all, np.transpose, np.concatenate
maximum, minimum, equal, identity = np.maximum, np.minimum, np.equal, np.asarray
int32, float64, zeros_like, stack = np.int32, np.float64, np.zeros_like, np.stack
matrix_solve = matrix_triangular_solve = np.linalg.solve
matrix_inverse, matrix_determinant = np.linalg.inv, np.linalg.det


def cast(x, dtype):
    return np.real(x).astype(dtype)


def norm(x, axis):
    return np.sqrt((x * x).sum(axis))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gather(x, indices, axis=0):
    return np.take(x, indices, axis)


def boolean_mask(x, mask):
    return x[mask]


def clip_by_value(x, low, high):
    return np.where(x < low, low, np.where(x > high, high, x))


def unsorted_segment_sum(x, ids, count):
    return (np.arange(count)[:, None] == ids) @ x


def cond(pred, true_fn, false_fn):
    return true_fn() if pred else false_fn()


def while_loop(cond, body, state):
    while cond(*state):
        state = body(*state)
    return state


def map_fn(fn, elems):
    return np.array([fn(x) for x in elems])


def foldl(fn, elems, state):
    for x in elems:
        state = fn(state, x)
    return state


def scan(fn, elems, state, reverse=False):
    step = -1 if reverse else 1
    return np.array([state := fn(state, x) for x in elems[::step]])[::step]


def custom_gradient(f):
    return lambda *args: f(*args)[0]


def cholesky(a):
    """NumPy's would take complex conjugates."""
    factor = np.zeros_like(a)
    for j in range(a.shape[-1]):
        column = a[:, j:, j] - (factor[:, j:] * factor[:, None, j]).sum(-1)
        factor[:, j:, j] = column / np.sqrt(column[:, :1])
    return factor


def _windows(x, sizes, strides):
    """With the padding SAME, for each row and column of the result: the window's places."""

    def along(n, size, stride):
        starts = range(0, n, stride)
        before = max(starts[-1] + size - n, 0) // 2
        return [[(k, i) for k in range(size) if 0 <= (i := at + k - before) < n] for at in starts]

    rows, columns = map(along, x.shape[1:3], sizes, strides[1:3])
    return [[[((k, m), x[:, i, j]) for k, i in r for m, j in c] for c in columns] for r in rows]


def _sliding(x, sizes, strides, combine):
    return np.moveaxis([[*map(combine, row)] for row in _windows(x, sizes, strides)], 2, 0)


def _conv2d(x, filters, strides, padding):
    return _sliding(x, filters.shape, strides, lambda parts: sum(y @ filters[k] for k, y in parts))


def _pool(reduce):
    return lambda x, sizes, strides, padding: _sliding(
        x, sizes[1:], strides, lambda parts: reduce([y for _, y in parts], 0)
    )


nn = SimpleNamespace(
    conv2d=_conv2d,
    max_pool=_pool(np.max),
    avg_pool=_pool(np.mean),
    relu=lambda x: np.where(x < 0, 0, x),
    softmax=lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
)


def gradient(function, values, wanted):
    """By the arrays in the dict `values` that are named in `wanted`."""
    found = {}
    for name in wanted:
        found[name] = np.zeros(values[name].shape)
        for at in np.ndindex(values[name].shape):
            stepped = values[name].astype(complex)
            stepped[at] += 1e-30j
            found[name][at] = np.imag(function(values | {name: stepped})) * 1e30
    return found


def curvature(function, values, direction, step=1e-6):
    """The second derivative along `direction`, as a central difference of exact slopes."""

    def slope(t):
        moved = {name: values[name] + (t + 1e-30j) * x for name, x in direction.items()}
        return np.imag(function(values | moved)) * 1e30

    return (slope(step) - slope(-step)) / (2 * step)
