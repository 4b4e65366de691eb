"""Layers that make their own variables."""

from collections.abc import Callable
from typing import Any

from ..core.graph import Tensor, TensorLike
from ..support import left_out
from ..support.errors import ShapeError, refuse
from .initializers import zeros_initializer
from .scopes import get_variable, variable_scope
from .tensors import convert_to_tensor

__all__ = ["dense"]
__getattr__ = left_out.explainer("layers")


def dense(
    inputs: TensorLike,
    units: int,
    activation: Callable[[Tensor], Tensor] | None = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    bias_initializer: Any = zeros_initializer,
    kernel_regularizer: None = None,
    bias_regularizer: None = None,
    activity_regularizer: None = None,
    kernel_constraint: None = None,
    bias_constraint: None = None,
    trainable: bool = True,
    name: str | None = None,
    reuse: Any = None,
) -> Tensor:
    """activation(inputs @ kernel + bias), with the variables `name/kernel` and `name/bias`."""
    refuse(
        "dense",
        kernel_regularizer=kernel_regularizer,
        bias_regularizer=bias_regularizer,
        activity_regularizer=activity_regularizer,
        kernel_constraint=kernel_constraint,
        bias_constraint=bias_constraint,
    )
    x = convert_to_tensor(inputs)
    if not x.dims or x.dims[-1] is None:
        raise ShapeError(
            f"dense() needs to know the last size of {x}. Give the placeholder a shape such as "
            f"[None, 3].{x.built_at}"
        )
    with variable_scope("dense" if reuse and not name else name, "dense", [x], reuse=reuse):
        shape = [x.dims[-1], units]
        y = x @ get_variable("kernel", shape, x.dtype, kernel_initializer, trainable=trainable)
        if use_bias:
            y += get_variable("bias", [units], x.dtype, bias_initializer, trainable=trainable)
        return y if activation is None else activation(y)
