"""Ops whose gradient the user writes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from inspect import signature
from typing import Any

from .. import primitives as p
from ..core.graph import Tensor, TensorLike, ancestors
from ..support import shapes
from ..support.errors import (
    DTypeError,
    InvalidArgumentError,
    Location,
    ShapeError,
    line_of,
    user_line,
)
from .copying import substitute
from .tensors import convert_to_tensor, listed, name_scope
from .variables import Variable

__all__ = ["custom_gradient"]


@dataclass(frozen=True, eq=False)
class _RecordedRule:
    """A user's gradient function, kept as the graph that it builds from a stand-in for `g`.

    Unlike the function, which is usually a closure, that can be pickled.
    """

    stand_in: Tensor
    results: Sequence[Tensor | None]
    defined_at: Location

    def __call__(self, g: Tensor) -> list[Tensor | None]:
        given = [result for result in self.results if result is not None]
        built = iter(substitute(given, {self.stand_in: g}))
        return [None if result is None else next(built) for result in self.results]


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `f(*xs)`, which returns `(y, grad)`, so that `grad(dy)` is used as its gradient.

    If `f` reads trainable variables, `grad(dy, variables)` returns `(dxs, dvariables)`.
    """

    @wraps(f)
    def decorated(*args: TensorLike, **kwargs: Any) -> Any:
        with name_scope(getattr(f, "__name__", "custom"), values=args):
            # Copies, so that a variable passed in is told apart from one that `f` reaches itself.
            xs = [convert_to_tensor(arg).apply(p.IDENTITY) for arg in args]
            returned = f(*xs, **kwargs)
            if not (
                isinstance(returned, list | tuple) and len(returned) == 2 and callable(returned[1])
            ):
                raise DTypeError(
                    "A function under custom_gradient returns (y, grad), where grad(dy) gives "
                    f"the gradient of each input.\n  called at {user_line()}"
                )
            result, grad = returned
            ys = [convert_to_tensor(y) for y in listed(result)]
            inside = ancestors(ys, stop_at=xs, sizes=False)
            variables = [v for v in inside if isinstance(v, Variable) and v.trainable]
            rules = [_record(grad, y, ys, xs, variables) for y in ys]
            outputs = [
                y.apply(p.CUSTOM_GRADIENT, *xs, *variables, rule=rule) for y, rule in zip(ys, rules)
            ]
        return type(result)(outputs) if isinstance(result, list | tuple) else outputs[0]

    return decorated


def _record(
    grad: Callable[..., Any], y: Tensor, ys: list[Tensor], xs: list[Tensor], variables: list[Any]
) -> _RecordedRule:
    with y.graph.building.gradient(y):
        stand_in = y.graph.apply(p.PLACEHOLDER, shape=y.dims, dtype=y.dtype, name="dy")
        dys = [stand_in if other is y else other.filled(0) for other in ys]
        if not variables:
            results = listed(grad(*dys)) or [None]
        elif "variables" in signature(grad).parameters:
            of_xs, of_variables = grad(*dys, variables=variables)
            results = listed(of_xs) + listed(of_variables)
        else:
            raise DTypeError(
                f"The function reads the variable {variables[0].name!r}, so its gradient function "
                f"must take `variables` and return (dxs, dvariables).{y.built_at}"
            )
        if len(results) != len(xs + variables):
            raise InvalidArgumentError(
                f"The gradient function returned {len(results)} gradients for "
                f"{len(xs + variables)} inputs.{y.built_at}"
            )
        checked = [dx if dx is None else _fitting(dx, x) for dx, x in zip(results, xs + variables)]
    return _RecordedRule(stand_in, checked, line_of(grad) or user_line())


def _fitting(gradient: TensorLike, x: Tensor) -> Tensor:
    dx = convert_to_tensor(gradient, x.dtype)
    if not shapes.compatible(dx.dims, x.dims):
        raise ShapeError(
            f"The gradient function returned shape {dx.shape} for an input of shape {x.shape}. If "
            f"that input is broadcast, sum its gradient with reduce_sum().{dx.built_at}"
        )
    return dx.apply(p.ENSURE_SHAPE, shape=x.sizes)
