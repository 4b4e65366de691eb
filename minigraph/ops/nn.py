"""Activations, cross-entropies and the other pieces of a small neural network."""

from collections.abc import Sequence
from typing import Any

from .. import primitives as p
from ..core import Scalar, Size, Tensor, TensorLike, dtypes
from ..core.errors import DTypeError, InvalidArgumentError, refuse
from ..core.graph import convert_to_tensor
from ..support.arguments import has_tensors, renamed
from . import arrays, math, random, reductions, sizes, sources
from .convolution import avg_pool, conv1d, conv2d, conv2d_transpose, max_pool
from .graphs import apply, name_scope, op_scope
from .math import narrowed, sigmoid, tanh, widened
from .selection import top_k
from .sizes import AxesLike

__all__ = [
    "avg_pool", "batch_normalization", "bias_add", "conv1d", "conv2d", "conv2d_transpose",
    "dropout", "elu", "embedding_lookup", "in_top_k", "l2_loss", "l2_normalize", "leaky_relu",
    "log_softmax", "max_pool", "moments", "relu", "relu6", "selu", "sigmoid",
    "sigmoid_cross_entropy_with_logits", "softmax", "softmax_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits_v2", "softplus", "softsign",
    "sparse_softmax_cross_entropy_with_logits", "tanh", "top_k",
    "weighted_cross_entropy_with_logits", "xw_plus_b",
]  # fmt: skip


def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """max(features, 0). Its gradient at 0 is 0."""
    return apply(p.RELU, features, name=name)


def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    """features held between 0 and 6."""
    with op_scope(name, "Relu6", features) as (x, scope):
        return (x >= 6).apply(p.WHERE, 6, relu(x), name=scope)


def leaky_relu(features: TensorLike, alpha: TensorLike = 0.2, name: str | None = None) -> Tensor:
    """features where they are positive, alpha * features elsewhere."""
    with op_scope(name, "LeakyRelu", features, alpha) as (x, scope):
        x = x if x.dtype.kind == "f" else math.to_float(x)
        return (x > 0).apply(p.WHERE, x, x * alpha, name=scope)


def elu(features: TensorLike, name: str | None = None) -> Tensor:
    """features where they are positive, exp(features) - 1 elsewhere."""
    with op_scope(name, "Elu", features) as (x, scope):
        return (x > 0).apply(p.WHERE, x, math.expm1(x), name=scope)


def selu(features: TensorLike, name: str | None = None) -> Tensor:
    """`elu`, scaled on each side so that a layer keeps a mean of 0 and a variance of 1."""
    with op_scope(name, "Selu", features) as (x, scope):
        below = 1.7580993408473768 * math.expm1(x)
        return (x < 0).apply(p.WHERE, below, 1.0507009873554805 * x, name=scope)


def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    """log(1 + exp(features)), without overflow."""
    return apply(p.SOFTPLUS, features, name=name)


def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    """features / (1 + |features|)."""
    x = convert_to_tensor(features)
    return (x if x.dtype.kind == "f" else math.to_double(x)).apply(p.SOFTSIGN, name=name)


def _shifted(x: Tensor, axis: AxesLike, dim: AxesLike) -> tuple[Tensor, int]:
    axis = sizes.fixed_axis(renamed("axis", axis, "dim", dim), -1)
    return x - p.finite_max(x, (axis,)), axis


def softmax(
    logits: TensorLike, axis: AxesLike = None, name: str | None = None, dim: AxesLike = None
) -> Tensor:
    """Probabilities in proportion to exp(logits), along the last axis by default."""
    with op_scope(name, "Softmax", logits) as (x, scope):
        shifted, axis = _shifted(widened(x), axis, dim)
        odds = math.exp(shifted)
        return narrowed(odds / reductions.reduce_sum(odds, axis, keepdims=True), x, scope)


def log_softmax(
    logits: TensorLike, axis: AxesLike = None, name: str | None = None, dim: AxesLike = None
) -> Tensor:
    """log(softmax(logits)), right even where the probability rounds to 0."""
    with op_scope(name, "LogSoftmax", logits) as (x, scope):
        shifted, axis = _shifted(widened(x), axis, dim)
        total = reductions.reduce_sum(math.exp(shifted), axis, keepdims=True)
        return narrowed(shifted - math.log(total), x, scope)


def _by_keyword(sentinel: None, labels: Any, logits: Any) -> tuple[TensorLike, TensorLike]:
    if sentinel is not None or labels is None or logits is None:
        raise InvalidArgumentError(
            "Pass labels=... and logits=... by name, since swapping them gives no other sign."
        )
    return labels, logits


def _paired(labels: TensorLike, logits: Tensor) -> Tensor:
    """The labels in the dtype of the logits, and checked to be in their shape."""
    return math.cast(labels, logits.dtype).apply(p.ENSURE_SHAPE, shape=logits.sizes, name="labels")


def sigmoid_cross_entropy_with_logits(
    _sentinel: None = None,
    labels: TensorLike | None = None,
    logits: TensorLike | None = None,
    name: str | None = None,
) -> Tensor:
    """The loss of logistic regression for each element, right for any logit."""
    labels, logits = _by_keyword(_sentinel, labels, logits)
    with op_scope(name, "logistic_loss", logits, labels) as (x, scope):
        return x.apply(p.LOGISTIC_LOSS, _paired(labels, x), name=scope)


def weighted_cross_entropy_with_logits(
    labels: TensorLike | None = None,
    logits: TensorLike | None = None,
    pos_weight: TensorLike | None = None,
    name: str | None = None,
    targets: TensorLike | None = None,
) -> Tensor:
    """Sigmoid cross-entropy in which a positive label counts `pos_weight` times."""
    labels, logits = _by_keyword(None, renamed("labels", labels, "targets", targets), logits)
    with op_scope(name, "logistic_loss", logits, labels, pos_weight) as (logits, scope):
        labels = _paired(labels, logits)
        positive = (labels * pos_weight).apply(p.WEIGH, softplus(-logits))
        return math.add(positive, (1 - labels).apply(p.WEIGH, softplus(logits)), scope)


def softmax_cross_entropy_with_logits_v2(
    labels: TensorLike,
    logits: TensorLike,
    axis: AxesLike = None,
    name: str | None = None,
    dim: AxesLike = None,
) -> Tensor:
    """-sum(labels * log_softmax(logits)) for each row."""
    axis = sizes.fixed_axis(renamed("axis", axis, "dim", dim), -1)
    with op_scope(name, "softmax_cross_entropy", logits, labels) as (logits, scope):
        labels = math.cast(labels, logits.dtype)
        if axis == -1 and (labels.dims is None or len(labels.dims) != logits.shape.ndims):
            labels = labels.apply(p.LABEL_ROWS, logits=logits.sizes)
        terms = _paired(labels, logits).apply(p.WEIGH, -log_softmax(logits, axis))
        return reductions.reduce_sum(terms, axis, name=scope)


def softmax_cross_entropy_with_logits(
    _sentinel: None = None,
    labels: TensorLike | None = None,
    logits: TensorLike | None = None,
    dim: AxesLike = -1,
    name: str | None = None,
    axis: AxesLike = None,
) -> Tensor:
    """The same as `softmax_cross_entropy_with_logits_v2`, with no gradient into the labels."""
    labels, logits = _by_keyword(_sentinel, labels, logits)
    fixed = arrays.stop_gradient(labels) if has_tensors(labels) else labels
    dim = None if dim == -1 else dim
    return softmax_cross_entropy_with_logits_v2(fixed, logits, axis, name, dim)


def sparse_softmax_cross_entropy_with_logits(
    _sentinel: None = None,
    labels: TensorLike | None = None,
    logits: TensorLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Softmax cross-entropy where each label is the number of the right class."""
    labels, logits = _by_keyword(_sentinel, labels, logits)
    with name_scope(name, "sparse_softmax_cross_entropy", [labels, logits]) as scope:
        labels, logits = convert_to_tensor(labels), convert_to_tensor(logits)
        if labels.dtype.kind not in "iu":
            raise DTypeError(f"Sparse labels are integers. Use cast().{labels.built_at}")
        labels, classes = math.cast(labels, dtypes.int64), logits.size_along(-1)
        problem = "A label is not a class: they run from 0 to the number of logits less 1."
        labels = labels.apply(p.REQUIRE, (labels >= 0) & (labels < classes), problem=problem)
        hot = sources.one_hot(labels, classes, dtype=logits.dtype)
        return softmax_cross_entropy_with_logits_v2(hot, logits, name=scope)


def dropout(
    x: TensorLike,
    keep_prob: Scalar | None = None,
    noise_shape: Tensor | Sequence[Size | None] | None = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Scalar | None = None,
) -> Tensor:
    """Each element is 0 with probability `rate`, or 1 - `keep_prob`. The rest are scaled up."""
    if (keep_prob is None) == (rate is None):
        raise InvalidArgumentError("dropout() takes one of keep_prob and rate.")
    with op_scope(name, "dropout", x, keep_prob, rate) as (x, scope):
        wide = widened(x)
        given: Any = keep_prob if rate is None else 1 - rate
        problem = "dropout() needs a keep_prob in (0, 1], or a rate in [0, 1)."
        if not isinstance(given, Tensor) and not 0 < given <= 1:
            raise InvalidArgumentError(problem)
        keep = math.cast(given, wide.dtype).apply(p.ENSURE_SHAPE, shape=(), name="keep_prob")
        keep = keep.apply(p.REQUIRE, (keep > 0) & (keep <= 1), problem=problem)
        if noise_shape is None:
            noise_shape = arrays.shape(x)
        elif not isinstance(noise_shape, Tensor):
            noise_shape = [x.size_along(a) if n is None else n for a, n in enumerate(noise_shape)]
        noise = random.random_uniform(noise_shape, dtype=wide.dtype, seed=seed)
        return narrowed((noise < keep).apply(p.WHERE, wide / keep, 0), x, scope)


def moments(
    x: TensorLike,
    axes: AxesLike,
    shift: None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`."""
    refuse("moments", shift=shift)
    keep = renamed("keepdims", keepdims, "keep_dims", keep_dims)
    with op_scope(name, "moments", x) as (x, _):
        wide = widened(x)
        centred = wide - reductions.reduce_mean(wide, axes, keepdims=True)
        mean = reductions.reduce_mean(wide, axes, keep)
        variance = reductions.reduce_mean(math.square(centred), axes, keep)
        return narrowed(mean, x, "mean"), narrowed(variance, x, "variance")


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike | None,
    scale: TensorLike | None,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """scale * (x - mean) / sqrt(variance + variance_epsilon) + offset. Those two may be None."""
    with op_scope(name, "batchnorm", x, mean, variance, offset, scale) as (x, scope):
        wide = p.working(x.dtype)
        spread = math.cast(variance, wide) + math.cast(variance_epsilon, wide)
        factor = math.cast(math.rsqrt(spread), x.dtype)
        y = (x - mean) * (factor if scale is None else factor * scale)
        return arrays.identity(y if offset is None else y + offset, scope)


def l2_normalize(
    x: TensorLike,
    axis: AxesLike = None,
    epsilon: float = 1e-12,
    name: str | None = None,
    dim: AxesLike = None,
) -> Tensor:
    """x / sqrt(max(sum(x ** 2), epsilon)), with the sum along `axis`."""
    with op_scope(name, "l2_normalize", x) as (given, scope):
        x, axis = widened(given), renamed("axis", axis, "dim", dim)
        # The scale cancels. It keeps the squares within the range of floats.
        top, least = p.finite_max(abs(x), sizes.fixed_axes(axis)), math.cast(epsilon, x.dtype)
        scale = math.maximum(top, math.sqrt(least).apply(p.STOP_GRADIENT))
        total = reductions.reduce_sum(math.square(x / scale), axis, keepdims=True)
        length = math.sqrt(math.maximum(total, least / scale / scale))
        return narrowed(x / scale / length, given, scope)


def xw_plus_b(
    x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None
) -> Tensor:
    """x @ weights + biases."""
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return bias_add(apply(p.MATMUL, x, weights), biases, name=scope)


def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """sum(t ** 2) / 2."""
    with op_scope(name, "L2Loss", t) as (x, scope):
        return narrowed(reductions.reduce_sum(math.square(widened(x))) * 0.5, x, scope)


def bias_add(
    value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """value + bias, where bias is a vector as long as the last axis."""
    refuse("bias_add", data_format=None if data_format in ("NHWC", "N...C") else data_format)
    with op_scope(name, "BiasAdd", value, bias) as (value, scope):
        bias = convert_to_tensor(bias, value.dtype)
        return math.add(value, bias.apply(p.ENSURE_SHAPE, shape=(value.size_along(-1),)), scope)


def embedding_lookup(
    params: Any,
    ids: TensorLike,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: None = None,
) -> Tensor:
    """The rows `ids` of one table."""
    tables = isinstance(params, list | tuple) and all(isinstance(x, Tensor) for x in params)
    refuse("embedding_lookup", max_norm=max_norm, params=tables and len(params) != 1)
    refuse("embedding_lookup", partition_strategy=partition_strategy not in ("mod", "div"))
    table = params[0] if tables else params
    return arrays.gather(table, ids, validate_indices, name or "embedding_lookup")


def in_top_k(
    predictions: TensorLike, targets: TensorLike, k: TensorLike, name: str | None = None
) -> Tensor:
    """For each row, whether it is all finite and fewer than `k` classes beat its target."""
    with name_scope(name, "in_top_k", [predictions, targets, k]) as scope:
        x, target = convert_to_tensor(predictions), math.cast(targets, dtypes.int64)
        x = x.apply(p.ENSURE_SHAPE, shape=(None, None))
        target = target.apply(p.ENSURE_SHAPE, shape=(x.size_along(0),))
        chosen = sources.one_hot(target, x.size_along(1), dtype=dtypes.bool_)
        score = reductions.reduce_sum(chosen.apply(p.WHERE, x, 0), 1, True)
        better = reductions.count_nonzero(x > score, 1)
        valid = reductions.reduce_any(chosen, 1) & reductions.reduce_all(math.is_finite(x), 1)
        return valid.apply(p.AND, better < math.cast(k, dtypes.int64), name=scope)
