"""Whole matrices of derivatives, built from `gradients`."""

from .. import primitives as p
from ..control.custom import nonlinear_rule
from ..core import Tensor, TensorLike, shapes
from ..core.dtypes import int64
from ..core.errors import DTypeError, refuse
from ..core.gradients import Backward
from ..support.arguments import listed
from .arrays import joined_shape, reshape, size, transpose
from .branches import cond
from .gradients import gradients
from .graphs import name_scope
from .loops import map_fn


def jacobian(y: Tensor, x: Tensor, name: str = "jacobian") -> Tensor:
    """dy/dx, of shape `y.shape + x.shape`. It loops over the elements of the smaller of the two."""
    if not (isinstance(y, Tensor) and isinstance(x, Tensor)):
        raise DTypeError(f"jacobian() takes two tensors, not {y!r} and {x!r}.")
    rows, columns = shapes.size(y.dims), shapes.size(x.dims)

    def by_rows() -> Tensor:
        return _gradient_of_each_element(y, x)

    def by_columns() -> Tensor:
        # The gradient is linear in its weights, so differentiating by those gives columns.
        weights = y.filled(1)
        (pulled,) = gradients(y, x, [weights], unconnected_gradients="zero")
        return transpose(_gradient_of_each_element(pulled, weights))

    with name_scope(name, values=[y]) as scope, y.graph.building.setting(role="gradient", owner=y):
        if nonlinear_rule(Backward([y], [x]).affected - {x}):
            matrix = by_rows()
        elif rows is None and columns is None:
            matrix = cond(size(y) <= size(x), by_rows, by_columns)
        else:
            fewer_rows = columns is None or (rows is not None and rows <= columns)
            matrix = by_rows() if fewer_rows else by_columns()
    with name_scope(scope, values=[y]):
        return reshape(matrix, joined_shape(y, x), scope)


def _gradient_of_each_element(y: Tensor, x: Tensor) -> Tensor:
    """A matrix with a row for each element of y. `where` keeps a NaN in any other out of it."""
    count = y.count(None, int64) if shapes.size(y.dims) is None else shapes.size(y.dims)
    places = y.graph.apply(p.RANGE, size=count, dtype=int64)
    each_place = places.apply(p.RESHAPE, shape=y.sizes)

    def row(place: Tensor) -> Tensor:
        chosen = each_place.apply(p.EQUAL, place).apply(p.WHERE, y, 0)
        return reshape(gradients(chosen, x, unconnected_gradients="zero")[0], [-1])

    matrix: Tensor = map_fn(row, places)
    return matrix


def hessians(
    ys: TensorLike,
    xs: TensorLike,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: None = None,
) -> list[Tensor]:
    """The second derivatives of the sum of `ys`: for each x, a tensor of shape x.shape twice."""
    refuse("hessians", aggregation_method=aggregation_method)
    first = gradients(ys, xs, unconnected_gradients="zero")
    return [jacobian(gradient, x, name) for gradient, x in zip(first, listed(xs))]
