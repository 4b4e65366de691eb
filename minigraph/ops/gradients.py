"""`gradients` with TF1's arguments. The chain rule itself is in `core/gradients.py`."""

from typing import Any

from .. import primitives as p
from ..autodiff.marks import Pass, mark
from ..autodiff.stable import StableBackward
from ..control.custom import nonlinear_rule
from ..core import Tensor, TensorLike
from ..core.errors import DTypeError, InvalidArgumentError, UnsupportedError, refuse
from ..core.gradients import Backward
from ..core.graph import convert_to_tensor, graph_of
from ..support.arguments import listed
from .graphs import name_scope

__all__ = ["gradients", "jvp"]


def gradients(
    ys: TensorLike,
    xs: TensorLike,
    grad_ys: TensorLike | None = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: None = None,
    stop_gradients: TensorLike | None = None,
    unconnected_gradients: str = "none",
) -> list[Any]:
    """The gradient of the sum of `ys` with respect to each of `xs`: a tensor of that x's shape,
    or None if `ys` does not depend on it. `grad_ys` weights the elements of `ys`."""
    refuse("gradients", aggregation_method=aggregation_method)
    if unconnected_gradients not in ("none", "zero"):
        raise InvalidArgumentError('unconnected_gradients must be "none" or "zero".')
    ys, xs, stops = _tensors(ys), _tensors(xs), set(_tensors(stop_gradients))
    weights = [None] * len(ys) if grad_ys is None else listed(grad_ys)
    if len(weights) != len(ys):
        raise InvalidArgumentError(f"There are {len(ys)} ys but {len(weights)} grad_ys.")
    graph = graph_of(ys + xs)
    for tensor in ys + xs:
        graph.own(tensor)
    if not {*xs, *stops}.isdisjoint(values for _, values, _ in graph.notes["retained"]):
        raise InvalidArgumentError("Differentiate by the values from before sparse_retain().")
    with name_scope(name, values=ys):
        backward = StableBackward(ys, xs, stops)
        backward.run(list(map(_seed, ys, weights)))
        found, plain = backward.adjoints, grad_ys is None and not stops
        mark(Pass(ys, dict(backward.contributions), found, plain), xs)
        zero = unconnected_gradients == "zero"
        return [x.filled(0) if zero and x not in found else found.get(x) for x in xs]


def jvp(ys: TensorLike, xs: TensorLike, tangents: TensorLike, name: str = "jvp") -> Any:
    """How fast `ys` change as `xs` move along `tangents`: the Jacobian times a vector.

    Each of `ys` gives a tensor of its own shape. One tensor gives one, and a list gives a list.
    """
    outputs, inputs = _tensors(ys), _tensors(xs)
    directions = [tangents] if isinstance(xs, Tensor) else listed(tangents)
    if len(directions) != len(inputs):
        raise InvalidArgumentError(f"There are {len(inputs)} xs but {len(directions)} tangents.")
    if rule := nonlinear_rule(Backward(outputs, inputs).affected - {*inputs}):
        raise UnsupportedError(
            "jvp() needs gradients that are linear in dy, and this custom one may not be, as one "
            f"that clips is not. Use gradients() or jacobian().\n  defined at {rule.defined_at}"
        )
    with name_scope(name, values=outputs):
        # A gradient is linear in its weights, so differentiating by those transposes it.
        weights = [y.filled(1) for y in outputs]
        pulled = gradients(outputs, inputs, weights, unconnected_gradients="zero")
        pushed = gradients(pulled, weights, directions, unconnected_gradients="zero")
    return pushed[0] if isinstance(ys, Tensor) else pushed


def _seed(y: Tensor, weight: TensorLike | None) -> Tensor:
    if y.dtype.kind != "f":
        return y  # It has no gradient, so this is never used.
    with y.graph.building.setting(role="gradient", owner=y):
        if weight is None:
            return y.filled(1)
        return convert_to_tensor(weight, y.dtype).apply(p.BROADCAST, shape=y.sizes)


def _tensors(value: object) -> list[Tensor]:
    for item in listed(value):
        if not isinstance(item, Tensor):
            raise DTypeError(f"Gradients are of tensors and with respect to tensors, not {item!r}.")
    return listed(value)
