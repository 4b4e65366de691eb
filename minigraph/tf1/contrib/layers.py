"""`tf.contrib.layers`: initializers, regularizers and the layers' older forms."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

import minigraph as mg

from ...core import DTypeLike, Scalar, Tensor, TensorLike
from ...core.errors import InvalidArgumentError, refuse
from ...ops.initializers import TRUNCATED_DEVIATION, Initializer
from ...ops.layers import Product, activation_of, affine, sliding
from ...ops.math import published, widened

__all__ = [
    "apply_regularization", "avg_pool2d", "batch_norm", "bias_add", "conv2d", "conv2d_transpose",
    "convolution2d", "dropout", "flatten", "fully_connected", "l1_l2_regularizer", "l1_regularizer",
    "l2_regularizer", "layer_norm", "max_pool2d", "softmax",
    "variance_scaling_initializer", "xavier_initializer", "xavier_initializer_conv2d",
]  # fmt: skip


Regularizer: TypeAlias = Callable[[Tensor], Tensor | None]
# contrib's allowance for the variance that truncating a normal distribution takes away.
_TRUNCATION = 1.3


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: DTypeLike = "float32",
) -> Initializer:
    """Values whose variance is about `factor` over the number of inputs, outputs or their mean."""
    scale = factor if uniform else factor * _TRUNCATION * TRUNCATED_DEVIATION**2
    distribution = "uniform" if uniform else "truncated_normal"
    return mg.variance_scaling_initializer(scale, mode.lower(), distribution, seed, dtype)


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: DTypeLike = "float32"
) -> Initializer:
    """Values of variance 2 / (inputs + outputs)."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


def _regularizer(size: Callable[[Tensor], Tensor], scale: Scalar, scope: str) -> Regularizer:
    fixed = not isinstance(scale, Tensor)
    if fixed and not scale >= 0:
        raise InvalidArgumentError(f"A regularizer's scale is 0 or more, not {scale}.")

    def penalty(weights: Tensor, name: str | None = None) -> Tensor | None:
        if fixed and scale == 0:
            return None
        with mg.name_scope(scope, values=[weights]) as inside:
            w = mg.convert_to_tensor(weights)
            total = size(widened(w))
            return mg.cast(total * mg.cast(scale, total.dtype), w.dtype, name or inside)

    return penalty


def l1_regularizer(scale: Scalar, scope: str | None = None) -> Regularizer:
    """The function scale * sum(|weights|). With a scale of 0 it gives None."""
    return _regularizer(lambda w: mg.reduce_sum(abs(w)), scale, scope or "l1_regularizer")


def l2_regularizer(scale: Scalar, scope: str | None = None) -> Regularizer:
    """The function scale * sum(weights ** 2) / 2. With a scale of 0 it gives None."""
    return _regularizer(mg.nn.l2_loss, scale, scope or "l2_regularizer")


def l1_l2_regularizer(
    scale_l1: Scalar = 1.0, scale_l2: Scalar = 1.0, scope: str | None = None
) -> Regularizer:
    """The sum of the two."""
    parts = [l1_regularizer(scale_l1), l2_regularizer(scale_l2)]
    return lambda w: _total([part(w) for part in parts], scope or "l1_l2_regularizer")


def _total(penalties: list[Tensor | None], name: str) -> Tensor | None:
    terms = [x for x in penalties if x is not None]
    return mg.add_n(terms, name) if terms else None


def apply_regularization(
    regularizer: Regularizer, weights_list: Iterable[Tensor] | None = None
) -> Tensor:
    """The sum of the penalties of these weights, or else of the collection WEIGHTS. It is added
    to the collection REGULARIZATION_LOSSES too."""
    weights = list(weights_list or mg.get_collection(mg.GraphKeys.WEIGHTS))
    if not weights:
        raise InvalidArgumentError("apply_regularization() has no weights to regularize.")
    with mg.name_scope("get_regularization_penalty", values=weights) as scope:
        total = _total(list(map(regularizer, weights)), scope)
        total = mg.constant(0, weights[0].dtype) if total is None else total
    total.graph.add_to_collection(mg.GraphKeys.REGULARIZATION_LOSSES, total)
    return total


def fully_connected(
    inputs: TensorLike,
    num_outputs: int,
    activation_fn: Callable[[Tensor], Tensor] | None = mg.nn.relu,
    normalizer_fn: Callable[..., Tensor] | None = None,
    normalizer_params: Any = None,
    weights_initializer: Any = xavier_initializer,
    weights_regularizer: Regularizer | None = None,
    biases_initializer: Any = mg.zeros_initializer,
    biases_regularizer: Regularizer | None = None,
    reuse: object = None,
    variables_collections: None = None,
    outputs_collections: None = None,
    trainable: bool = True,
    scope: Any = None,
    *,
    _product: Product = Product("fully_connected"),
) -> Tensor:
    """`layers.dense` with relu by default, and with variables called `weights` and `biases`."""
    refuse(_product.layer, variables_collections=variables_collections)
    refuse(_product.layer, outputs_collections=outputs_collections)
    kernel, bias = ("weights", weights_initializer, weights_regularizer), None
    if biases_initializer is not None and not normalizer_fn:
        bias = ("biases", biases_initializer, biases_regularizer)
    with mg.variable_scope(scope, _product.layer, [inputs], reuse=reuse):
        y = affine(inputs, num_outputs, kernel, bias, trainable, _product)
        y = normalizer_fn(y, **normalizer_params or {}) if normalizer_fn else y
        return activation_of(activation_fn)(y)


def _convolution(kind: str, scope: str) -> Callable[..., Tensor]:
    def layer(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        **rest: Any,
    ) -> Tensor:
        refuse(kind, data_format=rest.pop("data_format", None) not in (None, "NHWC"))
        product = sliding(kind, kernel_size, stride, padding, rest.pop("rate", 1))
        return fully_connected(inputs, num_outputs, _product=product._replace(layer=scope), **rest)

    return published(layer, kind, "`fully_connected`, and its keywords, with a convolution.")


def _pooling(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def layer(
        inputs: Any, kernel_size: Any, stride: Any = 2, padding: str = "VALID", **rest: Any
    ) -> Tensor:
        return pool(inputs, kernel_size, stride, padding, name=rest.pop("scope", None), **rest)

    return published(layer, pool.__name__ + "2d", pool.__doc__ or "")


conv2d = convolution2d = _convolution("conv2d", "Conv")
conv2d_transpose = _convolution("conv2d_transpose", "Conv2d_transpose")
max_pool2d, avg_pool2d = _pooling(mg.nn.max_pool), _pooling(mg.nn.avg_pool)
xavier_initializer_conv2d = xavier_initializer


def batch_norm(
    inputs: TensorLike,
    decay: Scalar = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    *,
    updates_collections: Any = mg.GraphKeys.UPDATE_OPS,
    is_training: TensorLike = True,
    reuse: object = None,
    scope: Any = None,
    **rest: Any,
) -> Tensor:
    """`layers.batch_normalization`. With no `updates_collections`, each run moves the averages."""
    with mg.variable_scope(scope, "BatchNorm", [inputs], reuse=reuse) as own:
        listed = mg.get_collection_ref(mg.GraphKeys.UPDATE_OPS)
        before, rest["training"], rest["name"] = len(listed), is_training, own
        y = mg.layers.batch_normalization(inputs, -1, decay, epsilon, center, scale, **rest)
        updates, listed[before:] = listed[before:], []
        for update in updates:
            mg.add_to_collections(updates_collections or [], update)
        with mg.control_dependencies([] if updates_collections else updates):
            return activation_of(activation_fn)(mg.identity(y))


def layer_norm(
    inputs: Tensor, center: bool = True, scale: bool = True, activation_fn: Any = None, **rest: Any
) -> Tensor:
    """Each item of the batch standardised, then scaled and shifted along its last axis."""
    with mg.variable_scope(rest.pop("scope", None), "LayerNorm", reuse=rest.pop("reuse", None)):
        axes = [*range(len(inputs.shape))][rest.pop("begin_norm_axis", 1) :]
        sizes = inputs.shape[rest.pop("begin_params_axis", -1) :]
        made: Any = partial(mg.get_variable, shape=sizes, dtype=inputs.dtype, **rest)
        beta = made("beta", initializer="zeros") if center else None
        gamma = made("gamma", initializer="ones") if scale else None
        moments = mg.nn.moments(inputs, axes, keepdims=True)
        y = mg.nn.batch_normalization(inputs, *moments, beta, gamma, 1e-12)
        return activation_of(activation_fn)(y)


def bias_add(
    inputs: Tensor, activation_fn: Any = None, initializer: Any = "zeros", **rest: Any
) -> Tensor:
    """The inputs plus the variable `biases`, which is as long as their last axis."""
    with mg.variable_scope(rest.pop("scope", None), "BiasAdd", reuse=rest.pop("reuse", None)):
        bias = mg.get_variable("biases", inputs.shape[-1:], inputs.dtype, initializer, **rest)
        return activation_of(activation_fn)(inputs + bias)


def dropout(
    inputs: Any, keep_prob: Any = 0.5, noise_shape: Any = None, is_training: Any = True, **rest: Any
) -> Tensor:
    """`layers.dropout`, given the share to keep."""
    rest["name"] = rest.pop("scope", None)
    return mg.layers.dropout(inputs, 1 - keep_prob, noise_shape, training=is_training, **rest)


def softmax(logits: TensorLike, scope: str | None = None) -> Tensor:
    """`nn.softmax` along the last axis."""
    return mg.nn.softmax(logits, name=scope)


def flatten(inputs: TensorLike, outputs_collections: Any = None, scope: Any = None) -> Tensor:
    """A matrix with one row for each item of the batch."""
    refuse("flatten", outputs_collections=outputs_collections)
    return mg.layers.flatten(inputs, scope)
