"""Ops that few programs use. Each is a short composition."""

from collections import namedtuple
from typing import Any

import numpy as np

import minigraph as mg

from .. import primitives as p
from ..core import DTypeLike, Size, Tensor, TensorLike, shapes
from ..core.errors import InvalidArgumentError, refuse
from ..ops.sizes import known_rank

__all__ = [
    "argsort", "confusion_matrix", "matrix_set_diag", "matrix_solve_ls", "meshgrid", "qr",
    "sort",
]  # fmt: skip


def _sorted(values: TensorLike, axis: int, direction: str) -> list[Tensor]:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise InvalidArgumentError(f'direction is "ASCENDING" or "DESCENDING", not {direction!r}.')
    x, rising = mg.convert_to_tensor(values), direction == "ASCENDING"
    order = list(range(known_rank(x, "sort")))
    order[axis], order[-1] = order[-1], order[shapes.axis_of(axis, len(order))]
    # Reversing both before and after keeps equal elements in their order.
    turned, count = (..., slice(None, None, -1 if rising else 1)), x.size_along(axis)
    found, places = mg.nn.top_k(mg.transpose(x, order)[turned], count)
    places = mg.cast(count - 1, mg.int32) - places if rising else places
    return [mg.transpose(each[turned], order) for each in (found, places)]


def sort(values: Any, axis: int = -1, direction: str = "ASCENDING", name: Any = None) -> Tensor:
    """The elements in order along an axis."""
    return mg.identity(_sorted(values, axis, direction)[0], name or "sort")


def argsort(
    values: Any, axis: int = -1, direction: str = "ASCENDING", stable: Any = False, name: Any = None
) -> Tensor:
    """The indices that would sort the elements. The sort is always stable."""
    return mg.identity(_sorted(values, axis, direction)[1], name or "argsort")


def meshgrid(*args: TensorLike, indexing: str = "xy", name: str | None = None) -> list[Tensor]:
    """Each vector repeated over the grid of them all. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise InvalidArgumentError(f'indexing is "xy" or "ij", not {indexing!r}.')
    axes = [1, 0, *range(2, len(args))] if indexing == "xy" and args[1:] else range(len(args))
    spreads = ([-1 if at == own else 1 for at in range(len(args))] for own in axes)
    lines = list(map(mg.reshape, args, spreads))
    sizes = tuple(lines[axis].size_along(at) for at, axis in enumerate(axes))
    return [x.apply(p.BROADCAST, shape=sizes, name=name) for x in lines]


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: Size | None = None,
    dtype: DTypeLike = "int32",
    name: str | None = None,
    weights: TensorLike | None = None,
) -> Tensor:
    """How often each label, a row, came with each prediction, a column."""
    pairs = mg.stack([mg.reshape(mg.cast(x, mg.int64), [-1]) for x in (labels, predictions)], 1)
    size = mg.reduce_max(pairs) + 1 if num_classes is None else num_classes
    counts = mg.ones_like(pairs[:, 0]) if weights is None else weights
    return mg.scatter_nd(pairs, mg.cast(counts, dtype), [size, size], name)


def matrix_set_diag(input: Any, diagonal: Any, name: str = "set_diag", k: int = 0) -> Tensor:
    """The matrices with other values on their main diagonals."""
    refuse("matrix_set_diag", k=k != 0)
    a = mg.convert_to_tensor(input)
    new = mg.convert_to_tensor(diagonal, a.dtype)
    new = new.apply(p.ENSURE_SHAPE, shape=mg.matrix_diag_part(a).sizes)
    rows = mg.minimum(mg.range(a.size_along(-2)), mg.to_int32(new.size_along(-1) - 1))
    spread = mg.gather(new, rows, axis=-1)[..., None]
    return (p.diagonals(a) != 0).apply(p.WHERE, a, spread, name=name)


def expm(input: TensorLike, name: str | None = None) -> Tensor:
    """The exponential of each matrix: a series for a small fraction of it, then squarings."""
    a = mg.convert_to_tensor(input)
    norm = mg.reduce_max(mg.reduce_sum(abs(a), -1, True), -2, True).apply(p.STOP_GRADIENT)
    halvings = mg.minimum(mg.ceil(mg.log2(mg.maximum(norm, 1))), 1024)
    small = a / 2**halvings
    series = one = mg.eye(a.size_along(-1), dtype=a.dtype)
    for power in range(18, 0, -1):  # With a norm of 1 at most, the next term is below 1e-17.
        series = one + small @ series / power

    def squared(left: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return left - 1, (left > 0).apply(p.WHERE, y @ y, y)

    _, result = mg.while_loop(lambda left, _: mg.reduce_max(left) > 0, squared, (halvings, series))
    return mg.identity(result, name or "matrix_exponential")


def _qr_gradient(g: Tensor, q: Tensor, a: Tensor) -> Tensor:
    lower = mg.matrix_band_part(p.transposed(g) @ q, -1, 0)
    symmetric = (p.diagonals(lower) > 0).apply(p.WHERE, p.transposed(lower), lower)
    rhs = p.transposed(g - q @ symmetric)
    return p.transposed(mg.matrix_triangular_solve(p.transposed(q) @ a, rhs, lower=False))


Qr = namedtuple("Qr", "q r")
Q_FACTOR = p.Primitive(
    "Qr", lambda a: np.linalg.qr(a).Q, [_qr_gradient], kind="other", input_types="f"
)


def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Qr:
    """Orthonormal columns q and an upper triangle r, for which q @ r is the input."""
    refuse("qr", full_matrices=full_matrices)
    a = mg.convert_to_tensor(input)
    q = a[..., : a.size_along(-2)].apply(Q_FACTOR, name=name)
    return Qr(q, mg.matrix_band_part(p.transposed(q) @ a, 0, -1))


def matrix_solve_ls(
    matrix: TensorLike, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: Any = None
) -> Tensor:
    """The least-squares solution, or the smallest of them, by the normal equations."""
    a = mg.convert_to_tensor(matrix)
    refuse("matrix_solve_ls", fast=not fast)
    wide = None not in (sizes := a.shape.as_list()[-2:]) and sizes[0] < sizes[1]
    gram = mg.matmul(a, a, not wide, wide)
    factor = mg.cholesky(gram + l2_regularizer * mg.eye(gram.size_along(-1), dtype=a.dtype))
    if wide:
        return mg.matmul(a, mg.cholesky_solve(factor, rhs), True, name=name)
    return mg.cholesky_solve(factor, p.transposed(a) @ rhs, name)
