"""`tf.contrib.layers`: initializers, regularizers and the dense layer's older form."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import minigraph as mg

from ...core import DTypeLike, Scalar, Tensor, TensorLike
from ...core.errors import InvalidArgumentError, refuse
from ...ops.initializers import TRUNCATED_DEVIATION, Initializer
from ...ops.layers import activation_of, affine
from ...ops.math import widened

__all__ = [
    "apply_regularization", "flatten", "fully_connected", "l1_l2_regularizer", "l1_regularizer",
    "l2_regularizer", "variance_scaling_initializer", "xavier_initializer",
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
) -> Tensor:
    """`layers.dense` with relu by default, and with variables called `weights` and `biases`."""
    refuse("fully_connected", variables_collections=variables_collections)
    refuse("fully_connected", outputs_collections=outputs_collections)
    kernel, bias = ("weights", weights_initializer, weights_regularizer), None
    if biases_initializer is not None and not normalizer_fn:
        bias = ("biases", biases_initializer, biases_regularizer)
    with mg.variable_scope(scope, "fully_connected", [inputs], reuse=reuse):
        y = affine(inputs, num_outputs, kernel, bias, trainable)
        y = normalizer_fn(y, **normalizer_params or {}) if normalizer_fn else y
        return activation_of(activation_fn)(y)


def flatten(inputs: TensorLike, outputs_collections: Any = None, scope: Any = None) -> Tensor:
    """A matrix with one row for each item of the batch."""
    refuse("flatten", outputs_collections=outputs_collections)
    return mg.layers.flatten(inputs, scope)
