"""Layers that make their own variables."""

from collections.abc import Callable
from typing import Any

from ..core.graph import Tensor, TensorLike
from ..support import left_out
from ..support.errors import ShapeError, refuse
from .initializers import zeros_initializer
from .scopes import get_variable, regularize, variable_scope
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
    kernel_regularizer: Any = None,
    bias_regularizer: Any = None,
    activity_regularizer: Any = None,
    kernel_constraint: None = None,
    bias_constraint: None = None,
    trainable: bool = True,
    name: str | None = None,
    reuse: Any = None,
) -> Tensor:
    """activation(inputs @ kernel + bias), with the variables `name/kernel` and `name/bias`."""
    refuse("dense", kernel_constraint=kernel_constraint, bias_constraint=bias_constraint)
    kernel = ("kernel", kernel_initializer, kernel_regularizer)
    bias = ("bias", bias_initializer, bias_regularizer) if use_bias else None
    with variable_scope("dense" if reuse and not name else name, "dense", [inputs], reuse=reuse):
        y = affine(inputs, units, kernel, bias, trainable)
        y = y if activation is None else activation(y)
        penalty = activity_regularizer(y) if activity_regularizer else None
        regularize(None if penalty is None else penalty / y.count((0,), y.dtype))
        return y


def affine(inputs: TensorLike, units: int, kernel: Any, bias: Any, trainable: bool) -> Tensor:
    """inputs @ kernel + bias. Each is given by its name, its initializer and its regularizer."""
    x = convert_to_tensor(inputs)
    if not x.dims or x.dims[-1] is None:
        raise ShapeError(
            f"A dense layer needs to know the last size of {x}. Give the placeholder a shape such "
            f"as [None, 3].{x.built_at}"
        )

    def variable(shape: list[int], name: str, initializer: Any, regularizer: Any) -> Tensor:
        return get_variable(name, shape, x.dtype, initializer, regularizer, trainable)

    y = x @ variable([x.dims[-1], units], *kernel)
    return y if bias is None else y + variable([units], *bias)
