"""Sparse tensors. Each is a tuple of three tensors, so it is fed and fetched as one."""

from collections import namedtuple
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

import minigraph as mg

from .. import primitives as p
from ..core import Array, DTypeLike, Size, Tensor, TensorLike, shapes
from ..ops.sizes import all_sizes, one_size
from ..session.feeds import to_dtype_of

__all__ = [
    "SparseTensor", "SparseTensorValue", "scatter_nd", "sparse_placeholder", "sparse_reorder",
    "sparse_retain", "sparse_tensor_dense_matmul", "sparse_tensor_to_dense",
]  # fmt: skip

SparseTensorValue = namedtuple("SparseTensorValue", "indices values dense_shape")


class SparseTensor(SparseTensorValue):
    """Zeros of `dense_shape`, but for a value at each row of `indices`."""

    def __new__(cls, indices: TensorLike, values: TensorLike, dense_shape: TensorLike) -> Self:
        at, sizes = (x if isinstance(x, Tensor) else mg.to_int64(x) for x in (indices, dense_shape))
        return cls._make([at, mg.convert_to_tensor(values), sizes])

    def get_shape(self) -> shapes.TensorShape:
        """What was declared for a placeholder, or what the graph knows of `dense_shape`."""
        if isinstance(sizes := self._sizes(), Tensor):
            return shapes.TensorShape(None)
        return shapes.TensorShape(x if isinstance(x, int) else None for x in sizes)

    def __mul__(self, dense: Any) -> "SparseTensor":
        if found := self.values.graph.notes["retained"].get(self):
            return sparse_retain(SparseTensor(*found[:3]) * dense, found[3])
        factor = x = mg.convert_to_tensor(dense, self.dtype)
        if x.dims != ():  # Each value finds its factor, so `x` is never stretched.
            ones = mg.ones([mg.size(self.dense_shape) - mg.rank(x)], mg.int64)
            sizes = mg.concat([ones, mg.to_int64(mg.shape(x))], 0)
            fits = mg.equal(sizes, 1) | mg.equal(sizes, self.dense_shape)
            sizes = sizes.apply(p.REQUIRE, fits, problem="A factor does not fit the dense shape.")
            at = _flat_places(self.indices * mg.to_int64(sizes > 1), sizes)
            factor = mg.gather(mg.reshape(x, [-1]), at)
        return self._replace(values=self.values * factor)

    shape, dtype = property(get_shape), property(lambda self: self.values.dtype)
    __add__, __rmul__ = mg.add, __mul__  # type: ignore[assignment]  # A tuple's would lengthen it.

    def further_feeds(self, value: Any) -> Iterator[tuple[Tensor, Array]]:
        """An empty array as long as each axis. A plan knows a feed's shape at once, whereas each
        size that it took from `dense_shape` would cost it a small run."""
        _, empties = self.values.graph.notes["sparse shapes"].get(self.dense_shape, (None, ()))
        for empty, size in zip(empties, to_dtype_of(self.dense_shape, value[2]).flat):
            yield empty, np.empty((max(size, 0), 0), np.float32)

    def _sizes(self, matrix: bool = False) -> Any:
        dims, empties = self.values.graph.notes["sparse shapes"].get(self.dense_shape, (None, ()))
        if not empties or (dims is None and not matrix):
            return all_sizes(self.dense_shape)
        return tuple(n or x.size_along(0) for n, x in zip(dims or (None, None), empties))

    def _checked(self, matrix: bool = False) -> tuple[Tensor, Tensor, Any]:
        """The indices, the values and the sizes, which a run checks against one another."""
        (indices, values, dense_shape), sizes = self, self._sizes(matrix)
        rank = 2 if matrix else mg.size(dense_shape)
        at = indices.apply(p.ENSURE_SHAPE, shape=(values.size_along(0), one_size(rank)))
        listed = sizes if isinstance(sizes, Tensor) else [*map(mg.to_int64, sizes)]
        fits = mg.equal(dense_shape[:rank], listed) & mg.equal(mg.size(dense_shape), rank)
        problem = "A sparse tensor's dense_shape is not what it was declared or is used as."
        return at.apply(p.REQUIRE, fits, problem=problem), values, sizes


def sparse_placeholder(dtype: DTypeLike, shape: Any = None, name: str | None = None) -> Any:
    """An input to feed with a `SparseTensorValue`, or any (indices, values, dense_shape)."""
    dims = shapes.as_shape(all_sizes(shape) if isinstance(shape, Tensor) else shape)
    rank, prefix = None if dims is None else len(dims), name or "sparse"
    indices = mg.placeholder(mg.int64, [None, rank], prefix + "/indices")
    sizes = mg.placeholder(mg.int64, [rank], prefix + "/shape")
    zeros = (mg.zeros([sizes[at], 0]) for at in range(2 if rank is None else rank))
    empties = [mg.placeholder_with_default(x, [None, 0], prefix + "/axis") for x in zeros]
    sizes.graph.notes["sparse shapes"][sizes] = dims, empties
    return SparseTensor(indices, mg.placeholder(dtype, [None], prefix + "/values"), sizes)


def sparse_tensor_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """sp_a @ b. Each value scales a row of `b`, which is added to a row of the result."""
    sp_a = SparseTensor(*sp_a)
    *whole, kept = sp_a.values.graph.notes["retained"].get(sp_a, (*sp_a, None))
    a, inner = SparseTensor(*whole), int(not adjoint_a)
    indices, values, sizes = a._checked(matrix=True)
    b = mg.convert_to_tensor(mg.matrix_transpose(b) if adjoint_b else b, a.dtype)
    b = b.apply(p.ENSURE_SHAPE, shape=(a.shape[inner] if a.shape.dims else None, None))
    fits = mg.equal(mg.to_int64(sizes[inner]), mg.to_int64(b.size_along(0)))
    b = b.apply(p.REQUIRE, fits, problem="The inner sizes of a sparse product differ.")
    ends = [indices[:, 1 - inner], indices[:, inner]]
    if kept is None:
        return mg.identity(_product(values, b, *ends, size=sizes[1 - inner]), name)
    # What was dropped moves to a spare row and column, so that no size depends on a value.
    spares = [mg.to_int64(sizes[at]) for at in (1 - inner, inner)]
    ends = [mg.to_int32(kept.apply(p.WHERE, _within(x, n), n)) for x, n in zip(ends, spares)]
    padded = _product(values, mg.pad(b, [[0, 1], [0, 0]]), *ends, size=sizes[1 - inner] + 1)
    return mg.identity(padded[:-1], name)


@mg.custom_gradient  # Which needs no masks.
def _product(values: Tensor, b: Tensor, rows: Tensor, columns: Tensor, *, size: Size) -> Any:
    def sums(x: Tensor, sources: Tensor, targets: Tensor, size: Size) -> Tensor:
        terms = values[:, None] * mg.gather(x, sources)
        return terms.apply(p.SCATTER, targets, axis=0, size=size)

    def gradient(g: Tensor) -> Any:
        of_values = mg.reduce_sum(mg.gather(g, rows) * mg.gather(b, columns), 1)
        # `[:]` makes it dense, so that optimizers step every row of b, as they do in TF1.
        return of_values, sums(g, rows, columns, b.size_along(0))[:], None, None

    return sums(b, columns, rows, size), gradient


def _within(at: Tensor, sizes: Tensor) -> Tensor:
    return at.apply(p.REQUIRE, (at >= 0) & (at < sizes), problem="An index is out of range.")


def sparse_retain(sp_input: SparseTensor, to_retain: TensorLike) -> SparseTensor:
    """Only the values for which `to_retain` is true."""
    whole = SparseTensor(*sp_input)
    kept = mg.reshape(mg.convert_to_tensor(to_retain, mg.bool), [whole.values.size_along(0)])
    indices, values = (mg.boolean_mask(x, kept) for x in whole[:2])
    values.graph.notes["retained"][indices, values, whole.dense_shape] = *whole, kept
    return SparseTensor(indices, values, whole.dense_shape)


def sparse_reorder(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The same tensor, with its values in the order of the dense one's elements."""
    indices, values, dense_shape = sp_input
    _, order = mg.nn.top_k(-_flat_places(indices, dense_shape), values.size_along(0), name=name)
    return SparseTensor(mg.gather(indices, order), mg.gather(values, order), dense_shape)


def _flat_places(indices: TensorLike, sizes: Tensor) -> Tensor:
    """Where the coordinates along the last axis lie, once a tensor of `sizes` is flattened."""
    at = _within(mg.to_int64(indices), sizes)
    return mg.reduce_sum(at * mg.cumprod(sizes, exclusive=True, reverse=True), -1)


def scatter_nd(indices: TensorLike, updates: TensorLike, shape: Any, name: Any = None) -> Tensor:
    """Zeros, with `updates` added at the coordinates that lie along the last axis of `indices`."""
    at, sizes = mg.convert_to_tensor(indices), all_sizes(shape)
    whole = sizes if isinstance(sizes, Tensor) else [mg.cast(size, mg.int64) for size in sizes]
    first = mg.cast(whole, mg.int64)[: at.size_along(-1)]
    places, count = _flat_places(at, first), mg.reduce_prod(first)
    sums = mg.convert_to_tensor(updates).apply(p.SCATTER, places, axis=0, size=count)
    return mg.reshape(sums, sizes, name or "ScatterNd")


def sparse_tensor_to_dense(
    sp_input: Any, default_value: Any = 0, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """The dense tensor. The indices may come in any order, but none may come twice."""
    indices, values, sizes = SparseTensor(*sp_input)._checked()
    ones = mg.ones_like(values, mg.int32)
    counts, dense = (scatter_nd(indices, x, sizes) for x in (ones, values))
    dense = dense.apply(p.REQUIRE, counts <= 1, problem="An index of a sparse tensor is repeated.")
    return (counts > 0).apply(p.WHERE, dense, default_value, name=name)
