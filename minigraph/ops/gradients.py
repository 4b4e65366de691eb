"""`gradients` with TF1's arguments. The chain rule itself is in `core/gradients.py`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import primitives as p
from ..core.gradients import Backward, backward
from ..core.graph import Tensor, TensorLike, graph_of
from ..support.errors import DTypeError, InvalidArgumentError, refuse
from .tensors import convert_to_tensor, listed, name_scope

__all__ = ["gradients", "jvp"]


def gradients(
    ys: TensorLike,
    xs: TensorLike,
    grad_ys: TensorLike = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: None = None,
    stop_gradients: TensorLike = None,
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
    with name_scope(name, values=ys):
        done = backward(ys, xs, list(map(_seed, ys, weights)), stops)
        mark(done, xs, plain=grad_ys is None and not stops)
        zero = unconnected_gradients == "zero"
        return [x.filled(0) if zero and x not in done.totals else done.totals.get(x) for x in xs]


def jvp(ys: TensorLike, xs: TensorLike, tangents: TensorLike, name: str = "jvp") -> Any:
    """How fast `ys` change as `xs` move along `tangents`: the Jacobian times a vector.

    Each of `ys` gives a tensor of its own shape. One tensor gives one, and a list gives a list.
    """
    outputs, inputs = _tensors(ys), _tensors(xs)
    directions = [tangents] if isinstance(xs, Tensor) else listed(tangents)
    if len(directions) != len(inputs):
        raise InvalidArgumentError(f"There are {len(inputs)} xs but {len(directions)} tangents.")
    with name_scope(name, values=outputs):
        # A gradient is linear in its weights, so differentiating by those transposes it.
        weights = [y.filled(1) for y in outputs]
        pulled = gradients(outputs, inputs, weights, unconnected_gradients="zero")
        pushed = gradients(pulled, weights, directions, unconnected_gradients="zero")
    return pushed[0] if isinstance(ys, Tensor) else pushed


class Derivative(NamedTuple):
    """What a tensor is the gradient of, so that source and pictures can call it that."""

    backward: Backward
    x: Tensor
    plain: bool
    """Whether the pass had no weights and no stops, so that its `ys` say all about it."""
    via: Tensor | None = None
    """If it is only one share of the gradient, the user of `x` that sent it."""


def mark(done: Backward, xs: Sequence[Tensor], plain: bool) -> None:
    """An addition hands one tensor to both its inputs as their gradient. That is named for an
    input that was asked about, or else for the first tensor whose gradient it was."""
    totals = [(done.totals[x], x, None) for x in (*xs, *done.totals) if x in done.totals]
    shares = [(s.gradient, x, s.sender) for x, each in done.shares.items() for s in each]
    for tensor, x, via in (*totals, *shares):
        if tensor.gradient_of is not None and tensor.derivative is None:
            tensor.derivative = Derivative(done, x, plain, via)


def _seed(y: Tensor, weight: TensorLike) -> Tensor:
    if y.dtype.kind != "f":
        return y  # It has no gradient, so this is never used.
    with y.graph.building.gradient(y):
        if weight is None:
            return y.filled(1)
        return convert_to_tensor(weight, y.dtype).apply(p.BROADCAST, shape=y.sizes)


def _tensors(value: Any) -> list[Tensor]:
    for item in listed(value):
        if not isinstance(item, Tensor):
            raise DTypeError(f"Gradients are of tensors and with respect to tensors, not {item!r}.")
    return listed(value)
