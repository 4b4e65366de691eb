"""Sparse tensors. Each is a tuple of three tensors, so it is fed and fetched as one."""

from typing import Any, NamedTuple, Self

import minigraph as mg

from .. import primitives as p
from ..core import DTypeLike, Tensor, TensorLike, shapes
from ..ops.sizes import all_sizes

__all__ = [
    "SparseTensor", "SparseTensorValue", "scatter_nd", "sparse_placeholder", "sparse_reorder",
    "sparse_retain", "sparse_tensor_dense_matmul", "sparse_tensor_to_dense",
]  # fmt: skip


class SparseTensorValue(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


class SparseTensor(SparseTensorValue):
    """Zeros of `dense_shape`, but for a value at each row of `indices`."""

    def __new__(cls, indices: TensorLike, values: TensorLike, dense_shape: TensorLike) -> Self:
        at, sizes = (x if isinstance(x, Tensor) else mg.to_int64(x) for x in (indices, dense_shape))
        return cls._make([at, mg.convert_to_tensor(values), sizes])

    def get_shape(self) -> shapes.TensorShape:
        """What was declared for a placeholder, or what the graph knows of `dense_shape`."""
        if isinstance(sizes := _sizes(self.dense_shape), Tensor):
            return shapes.TensorShape(None)
        return shapes.TensorShape(x if isinstance(x, int) else None for x in sizes)

    def __mul__(self, dense: Any) -> "SparseTensor":
        if (x := mg.convert_to_tensor(dense, self.dtype)).dims != ():
            x = mg.gather_nd(x.apply(p.BROADCAST, shape=_sizes(self.dense_shape)), self.indices)
        return self._replace(values=self.values * x)

    shape, dtype = property(get_shape), property(lambda self: self.values.dtype)
    __add__ = __rmul__ = None  # type: ignore[assignment]  # A tuple's would join and repeat.


def _sizes(dense_shape: Tensor) -> Any:
    return dense_shape.graph.notes["sparse shapes"].get(dense_shape) or all_sizes(dense_shape)


def _checked(given: Any) -> tuple[Tensor, Tensor, Any]:
    """The indices, the values and the sizes, which a run checks against one another."""
    indices, values, dense_shape = SparseTensor(*given)
    indices = indices.apply(p.ENSURE_SHAPE, shape=(values.size_along(0), dense_shape.size_along(0)))
    fits = mg.equal(dense_shape, mg.cast(sizes := _sizes(dense_shape), mg.int64))
    problem = "A sparse placeholder was fed another dense_shape than it was declared with."
    return indices.apply(p.REQUIRE, fits, problem=problem), values, sizes


def sparse_placeholder(dtype: DTypeLike, shape: Any = None, name: str | None = None) -> Any:
    """An input to feed with a `SparseTensorValue`, or any (indices, values, dense_shape)."""
    dims = shapes.as_shape(all_sizes(shape) if isinstance(shape, Tensor) else shape)
    rank, prefix = None if dims is None else len(dims), name or "sparse"
    indices = mg.placeholder(mg.int64, [None, rank], prefix + "/indices")
    sizes = mg.placeholder(mg.int64, [rank], prefix + "/shape")
    if dims is not None:
        sizes.graph.notes["sparse shapes"][sizes] = tuple(n or sizes[a] for a, n in enumerate(dims))
    return SparseTensor(indices, mg.placeholder(dtype, [None], prefix + "/values"), sizes)


def sparse_tensor_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """sp_a @ b. Each value scales a row of `b`, which is added to a row of the result."""
    (indices, values, sizes), inner = _checked(sp_a), int(not adjoint_a)
    b = mg.convert_to_tensor(mg.matrix_transpose(b) if adjoint_b else b)

    def sums(values: Tensor, x: Tensor, at: Tensor, source: int) -> Tensor:
        terms = values[:, None] * mg.gather(x, at[:, source])
        return terms.apply(p.SCATTER, at[:, 1 - source], axis=0, size=sizes[1 - source])

    # Its own gradient needs no masks. `[:]` makes that dense, so optimizers step every row of b.
    def product(values: Tensor, b: Tensor, at: Tensor) -> Any:
        def gradient(g: Tensor) -> Any:
            terms = mg.gather(g, at[:, 1 - inner]) * mg.gather(b, at[:, inner])
            return mg.reduce_sum(terms, 1), sums(values, g, at, 1 - inner)[:], None

        return sums(values, b, at, inner), gradient

    b = b.apply(p.ENSURE_SHAPE, shape=(sizes[inner], None))
    indices = indices.apply(p.ENSURE_SHAPE, shape=(None, 2))
    return mg.identity(mg.custom_gradient(product)(values, b, indices), name)


def sparse_retain(sp_input: SparseTensor, to_retain: TensorLike) -> SparseTensor:
    """Only the values for which `to_retain` is true."""
    indices, values = (mg.boolean_mask(x, mg.reshape(to_retain, [-1])) for x in sp_input[:2])
    return SparseTensor(indices, values, sp_input.dense_shape)


def sparse_reorder(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The same tensor, with its values in the order of the dense one's elements."""
    indices, values, dense_shape = sp_input
    _, order = mg.nn.top_k(-_flat_places(indices, dense_shape), values.size_along(0), name=name)
    return SparseTensor(mg.gather(indices, order), mg.gather(values, order), dense_shape)


def _flat_places(indices: TensorLike, sizes: Tensor) -> Tensor:
    """Where the coordinates along the last axis lie, once a tensor of `sizes` is flattened."""
    at = mg.cast(indices, mg.int64)
    at = at.apply(p.REQUIRE, (at >= 0) & (at < sizes), problem="An index is out of range.")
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
    indices, values, sizes = _checked(sp_input)
    counts, dense = (scatter_nd(indices, x, sizes) for x in (mg.ones_like(values), values))
    dense = dense.apply(p.REQUIRE, counts <= 1, problem="An index of a sparse tensor is repeated.")
    return (counts > 0).apply(p.WHERE, dense, default_value, name=name)
