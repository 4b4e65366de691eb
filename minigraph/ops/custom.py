"""Ops whose gradient the user writes."""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import signature
from typing import Any

from .. import primitives as p
from ..control.bodies import Body
from ..control.custom import CUSTOM_GRADIENT, Closure
from ..core import Tensor, TensorLike, Variable, shapes
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError, user_line
from ..core.graph import ancestors, convert_to_tensor
from ..support.arguments import has_tensors, line_of
from ..support.nests import leaves, map_leaves, packed
from .graphs import apply, name_scope

__all__ = ["custom_gradient"]


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `f(*xs)`, which returns `(y, grad)`, so that `grad(dy)` is used as its gradient.

    With several results, `grad` takes a gradient for each. If `f` reads trainable variables,
    `grad(dy, variables)` returns `(dxs, dvariables)`.
    """

    @wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        with name_scope(getattr(f, "__name__", "custom"), values=leaves(args)):
            # Copies, so that a variable passed in is told apart from one that `f` reaches itself.
            given = [map_leaves(_copy, x) if has_tensors(leaves(x)) else _copy(x) for x in args]
            returned, xs = f(*given, **kwargs), leaves(given)
            is_pair = isinstance(returned, list | tuple) and len(returned) == 2
            if not (is_pair and callable(returned[1])):
                raise DTypeError(
                    "A function under custom_gradient returns (y, grad), where grad(dy) gives "
                    f"the gradient of each input.\n  called at {user_line()}"
                )
            ys = [convert_to_tensor(y) for y in leaves(returned[0])]
            inside = ancestors(ys, stop_at=set(xs), values_only=True)
            variables = [v for v in inside if isinstance(v, Variable) and v.trainable]
            closure = _traced(returned[1], ys, xs, variables)
            node = apply(CUSTOM_GRADIENT, *ys, *xs, *variables, count=len(ys), closure=closure)
        return packed(returned[0], node.outputs)

    return decorated


def _copy(x: TensorLike) -> Tensor:
    return convert_to_tensor(x).apply(p.IDENTITY)


def _traced(
    grad: Callable[..., Any], ys: list[Tensor], xs: list[Tensor], variables: Sequence[Tensor]
) -> Closure:
    body, inputs, where = Body(ys[0].graph), [*xs, *variables], ys[0].built_at
    with body.entered(), body.graph.building.setting(role="gradient", owner=ys[0]):
        dys = [body.parameter(y.dims, y.dtype, "dy") for y in ys]
        if variables and "variables" not in signature(grad).parameters:
            raise DTypeError(
                f"The function reads the variable {variables[0].name!r}, so its gradient function "
                f"must take `variables` and return (dxs, dvariables).{where}"
            )
        results = leaves(grad(*dys, variables=variables) if variables else grad(*dys))
        if len(results) != len(inputs):
            raise InvalidArgumentError(
                f"The gradient function returned {len(results)} gradients for {len(inputs)} inputs."
                f"{where}"
            )
        found = {at: _fitting(dx, inputs[at]) for at, dx in enumerate(results) if dx is not None}
    captures = body.captures_for(found.values())
    body.close([*dys, *captures], [*found.values()])
    places = [len(ys) + at for at in found]
    return Closure(body, [x.inputs[0] for x in captures], places, line_of(grad) or user_line())


def _fitting(gradient: TensorLike, x: Tensor) -> Tensor:
    dx = convert_to_tensor(gradient, x.dtype)
    if not shapes.compatible(dx.dims, x.dims):
        raise ShapeError(
            f"The gradient function returned shape {dx.shape} for an input of shape {x.shape}. If "
            f"that input is broadcast, sum its gradient with reduce_sum().{dx.built_at}"
        )
    return dx.apply(p.ENSURE_SHAPE, shape=x.sizes)
