"""`tf.contrib.layers`: initializers, regularizers and the dense layer's older form."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from ...core import DTypeLike, Scalar, Tensor, TensorLike
from ...core.dtypes import float32
from ...core.errors import InvalidArgumentError, refuse
from ...core.graph import convert_to_tensor
from ...ops import initializers, layers
from ...ops.collecting import GraphKeys, get_collection
from ...ops.graphs import name_scope
from ...ops.initializers import Initializer
from ...ops.layers import affine
from ...ops.math import add_n, cast, widened
from ...ops.nn import l2_loss, relu
from ...ops.reductions import reduce_sum
from ...ops.scopes import variable_scope
from ...ops.sources import constant
from ...support import left_out

__all__ = [
    "apply_regularization", "flatten", "fully_connected", "l1_l2_regularizer", "l1_regularizer",
    "l2_regularizer", "variance_scaling_initializer", "xavier_initializer",
]  # fmt: skip

__getattr__, __dir__ = left_out.explainer("contrib.layers"), __all__.copy

Regularizer: TypeAlias = Callable[[Tensor], Tensor | None]
# contrib's allowance for the variance that truncating a normal distribution takes away.
_TRUNCATION = 1.3


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: DTypeLike = float32,
) -> Initializer:
    """Values whose variance is about `factor` over the number of inputs, outputs or their mean."""
    scale = factor if uniform else factor * _TRUNCATION * initializers.TRUNCATED_DEVIATION**2
    distribution = "uniform" if uniform else "truncated_normal"
    return initializers.variance_scaling_initializer(scale, mode.lower(), distribution, seed, dtype)


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: DTypeLike = float32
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
        with name_scope(scope, values=[weights]) as inside:
            w = convert_to_tensor(weights)
            total = size(widened(w))
            return cast(total * cast(scale, total.dtype), w.dtype, name or inside)

    return penalty


def l1_regularizer(scale: Scalar, scope: str | None = None) -> Regularizer:
    """The function scale * sum(|weights|). With a scale of 0 it gives None."""
    return _regularizer(lambda w: reduce_sum(abs(w)), scale, scope or "l1_regularizer")


def l2_regularizer(scale: Scalar, scope: str | None = None) -> Regularizer:
    """The function scale * sum(weights ** 2) / 2. With a scale of 0 it gives None."""
    return _regularizer(l2_loss, scale, scope or "l2_regularizer")


def l1_l2_regularizer(
    scale_l1: Scalar = 1.0, scale_l2: Scalar = 1.0, scope: str | None = None
) -> Regularizer:
    """The sum of the two."""
    parts = [l1_regularizer(scale_l1), l2_regularizer(scale_l2)]
    return lambda w: _total([part(w) for part in parts], scope or "l1_l2_regularizer")


def _total(penalties: list[Tensor | None], name: str) -> Tensor | None:
    terms = [x for x in penalties if x is not None]
    return add_n(terms, name) if terms else None


def apply_regularization(
    regularizer: Regularizer, weights_list: Iterable[Tensor] | None = None
) -> Tensor:
    """The sum of the penalties of these weights, or else of the collection WEIGHTS. It is added
    to the collection REGULARIZATION_LOSSES too."""
    weights = list(weights_list or get_collection(GraphKeys.WEIGHTS))
    if not weights:
        raise InvalidArgumentError("apply_regularization() has no weights to regularize.")
    with name_scope("get_regularization_penalty", values=weights) as scope:
        total = _total(list(map(regularizer, weights)), scope)
        total = constant(0, weights[0].dtype) if total is None else total
    total.graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, total)
    return total


def fully_connected(
    inputs: TensorLike,
    num_outputs: int,
    activation_fn: Callable[[Tensor], Tensor] | None = relu,
    normalizer_fn: None = None,
    normalizer_params: None = None,
    weights_initializer: Any = xavier_initializer,
    weights_regularizer: Regularizer | None = None,
    biases_initializer: Any = initializers.zeros_initializer,
    biases_regularizer: Regularizer | None = None,
    reuse: object = None,
    variables_collections: None = None,
    outputs_collections: None = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """`layers.dense` with relu by default, and with variables called `weights` and `biases`."""
    refuse(
        "fully_connected",
        normalizer_fn=normalizer_fn,
        normalizer_params=normalizer_params,
        variables_collections=variables_collections,
        outputs_collections=outputs_collections,
    )
    kernel = ("weights", weights_initializer, weights_regularizer)
    bias = (
        None if biases_initializer is None else ("biases", biases_initializer, biases_regularizer)
    )
    with variable_scope(scope, "fully_connected", [inputs], reuse=reuse):
        y = affine(inputs, num_outputs, kernel, bias, trainable)
        return y if activation_fn is None else activation_fn(y)


def flatten(inputs: TensorLike, outputs_collections: Any = None, scope: Any = None) -> Tensor:
    """A matrix with one row for each item of the batch."""
    refuse("flatten", outputs_collections=outputs_collections)
    return layers.flatten(inputs, scope)
