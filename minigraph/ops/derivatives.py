"""Whole matrices of derivatives, built from `gradients`."""

from typing import Any

from .. import primitives as p
from ..core.graph import Tensor, TensorLike
from ..support import shapes
from ..support.errors import ShapeError, refuse
from .arrays import concat, reshape, shape, stack
from .gradients import gradients
from .sources import one_hot, zeros
from .tensors import listed, name_scope

# One backward pass is built for each row or column. Past this many, building takes minutes.
MAX_PASSES = 10_000


def jacobian(y: Tensor, x: Tensor, name: str = "jacobian") -> Tensor:
    """dy/dx, of shape `y.shape + x.shape`. The smaller of the two must have a known size."""
    rows, columns = shapes.size(y.dims), shapes.size(x.dims)
    passes = min((size for size in (rows, columns) if size is not None), default=None)
    if passes is None or passes > MAX_PASSES:
        raise ShapeError(
            f"jacobian() needs y or x to have a known size of at most {MAX_PASSES:,}, but their "
            f"shapes are {y.shape} and {x.shape}.{y.built_at}"
        )
    with name_scope(name, values=[y]) as scope:
        if passes == 0:
            matrix = zeros([0], x.dtype)
        elif passes == rows:
            matrix = stack([_weighted_gradient(y, x, row) for row in range(passes)])
        else:
            # The gradient is linear in its weights, so differentiating by those gives columns.
            weights = y.filled(1)
            (pulled,) = gradients(y, x, [weights], unconnected_gradients="zero")
            matrix = stack([_weighted_gradient(pulled, weights, at) for at in range(passes)], 1)
        return reshape(matrix, _joined_shape(y, x), scope)


def _weighted_gradient(y: Tensor, x: Tensor, element: int) -> Tensor:
    """The gradient of one element. `where` keeps a NaN in any other out of it."""
    chosen = one_hot(element, shapes.size(y.dims), True, False).apply(p.RESHAPE, shape=y.sizes)
    (gradient,) = gradients(chosen.apply(p.WHERE, y, 0), x, unconnected_gradients="zero")
    return reshape(gradient, [-1])


def _joined_shape(y: Tensor, x: Tensor) -> Any:
    if y.dims is None or x.dims is None:
        return concat([shape(y), shape(x)], 0)
    return [t.size_along(axis) for t in (y, x) for axis in range(len(t.shape))]


def hessians(
    ys: TensorLike,
    xs: TensorLike,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: None = None,
) -> list[Tensor]:
    """The second derivatives of the sum of `ys`: for each x, a tensor of shape x.shape twice."""
    refuse(
        "hessians",
        colocate_gradients_with_ops=colocate_gradients_with_ops,
        aggregation_method=aggregation_method,
    )
    first = gradients(ys, xs, unconnected_gradients="zero")
    return [jacobian(gradient, x, name) for gradient, x in zip(first, listed(xs))]
