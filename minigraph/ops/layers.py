"""Layers of a network. A dense one makes its own variables."""

from collections.abc import Callable
from typing import Any

from ..core.graph import Tensor, TensorLike
from ..support import left_out, shapes
from ..support.errors import ShapeError, refuse
from . import nn
from .arrays import identity, reshape, shape
from .initializers import zeros_initializer
from .math import cast
from .reductions import reduce_prod
from .scopes import get_variable, regularize, variable_scope
from .tensors import convert_to_tensor

__all__ = ["dense", "dropout", "flatten"]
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

    def variable(sizes: list[int], name: str, initializer: Any, regularizer: Any) -> Tensor:
        return get_variable(name, sizes, x.dtype, initializer, regularizer, trainable)

    y = x @ variable([x.dims[-1], units], *kernel)
    return y if bias is None else y + variable([units], *bias)


def flatten(
    inputs: TensorLike, name: str | None = None, data_format: str = "channels_last"
) -> Tensor:
    """A matrix with one row for each item of the batch."""
    refuse("flatten", data_format=data_format != "channels_last")
    x = convert_to_tensor(inputs)
    known = shapes.size(x.dims and x.dims[1:])
    width = reduce_prod(shape(x)[1:]) if known is None else known
    return reshape(x, [x.size_along(0), width], name or "flatten")


def dropout(
    inputs: TensorLike,
    rate: TensorLike = 0.5,
    noise_shape: Any = None,
    seed: int | None = None,
    training: TensorLike = False,
    name: str | None = None,
) -> Tensor:
    """`nn.dropout` while `training`, which may be a tensor, is true. Otherwise the inputs."""
    x = convert_to_tensor(inputs)
    if isinstance(training, Tensor):
        rate = cast(training, x.dtype) * cast(rate, x.dtype)
    elif not training:
        return identity(x, name)
    return nn.dropout(x, None, noise_shape, seed, name, rate)
