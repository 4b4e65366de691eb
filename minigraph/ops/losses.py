"""Regression and classification losses, each weighted and reduced to one number by default."""

from collections.abc import Callable

from .. import primitives as p
from ..core import Scalar, Tensor, TensorLike, dtypes
from ..core.errors import InvalidArgumentError, ShapeError
from . import nn
from .arrays import rank, squeeze
from .collecting import GraphKeys, get_collection
from .graphs import op_scope
from .math import add_n, cast, equal, is_finite, log, maximum, narrowed, not_equal, published
from .reductions import reduce_sum

__all__ = [
    "Reduction", "absolute_difference", "add_loss", "get_losses", "get_regularization_loss",
    "get_regularization_losses", "get_total_loss", "huber_loss", "log_loss", "mean_squared_error",
    "sigmoid_cross_entropy", "softmax_cross_entropy", "sparse_softmax_cross_entropy",
]  # fmt: skip


class Reduction:
    """What the weighted losses are divided by once they are summed. NONE does not sum them."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


def _paired(labels: TensorLike, predictions: Tensor) -> tuple[Tensor, Tensor]:
    """Both in the float type that a loss works in, and checked to have one shape."""
    dtype = p.working(predictions.dtype) if predictions.dtype.kind == "f" else dtypes.float32
    labels = cast(labels, dtype).apply(p.ENSURE_SHAPE, shape=predictions.sizes, name="labels")
    return labels, cast(predictions, dtype)


def _loss(
    each: Tensor, given: Tensor, weights: TensorLike, name: str, key: str | None, reduction: str
) -> Tensor:
    """The loss of the `given` predictions, from that of `each`. It joins the collection `key`."""
    loss = narrowed(_weighted(each, weights, reduction), given, name)
    add_loss(loss, key)
    return loss


def _weighted(losses: Tensor, weights: TensorLike, reduction: str) -> Tensor:
    number = isinstance(weights, int | float)
    if number and weights == 1 and reduction == Reduction.SUM_BY_NONZERO_WEIGHTS:
        return reduce_sum(losses) / maximum(losses.count(None, losses.dtype), 1)
    factors = _lined_up(cast(weights, losses.dtype), losses)
    if not number or weights == 0:
        # A weight of zero leaves a row out even if it is NaN, as a missing label makes it.
        losses = (not_equal(factors, 0) | is_finite(losses)).apply(p.WHERE, losses, 0)
    return _reduced(factors * losses, factors, reduction)


def _lined_up(weights: Tensor, losses: Tensor) -> Tensor:
    """Broadcasting would take a vector of weights for the rows as weights for the columns."""
    problem = (
        "A loss's weights must be a scalar, or have as many axes as the predictions. For one "
        "weight a row, use weights[:, None]."
    )
    if weights.dims is None or (weights.dims and losses.dims is None):
        fits = equal(rank(weights), 0) | equal(rank(weights), rank(losses))
        weights = weights.apply(p.REQUIRE, fits, problem=problem)
    elif weights.dims and len(weights.dims) != len(losses.shape):
        raise ShapeError(f"{problem} These have shape {weights.shape}.{weights.built_at}")
    return weights.apply(p.BROADCAST, shape=losses.sizes)


def _reduced(losses: Tensor, weights: Tensor, reduction: str) -> Tensor:
    match reduction:
        case Reduction.NONE:
            return losses
        case Reduction.SUM:
            return reduce_sum(losses)
        case Reduction.MEAN:
            divisor = reduce_sum(weights)
        case Reduction.SUM_OVER_BATCH_SIZE:
            divisor = losses.count(None, losses.dtype)
        case Reduction.SUM_BY_NONZERO_WEIGHTS:
            divisor = reduce_sum(cast(not_equal(weights, 0), losses.dtype))
        case _:
            raise InvalidArgumentError(f"{reduction!r} is not one of losses.Reduction.")
    return equal(divisor, 0).apply(p.WHERE, 0, reduce_sum(losses) / divisor)


def _of_errors(public_name: str, size: p.Primitive, doc: str) -> Callable[..., Tensor]:
    def loss(
        labels: TensorLike,
        predictions: TensorLike,
        weights: TensorLike = 1.0,
        scope: str | None = None,
        loss_collection: str | None = "losses",
        reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
    ) -> Tensor:
        with op_scope(scope, public_name, predictions, labels, weights) as (given, name):
            labels, predictions = _paired(labels, given)
            each = (predictions - labels).apply(size)
            return _loss(each, given, weights, name, loss_collection, reduction)

    return published(loss, public_name, doc)


mean_squared_error = _of_errors("mean_squared_error", p.SQUARE, "(predictions - labels) ** 2.")
absolute_difference = _of_errors("absolute_difference", p.ABS, "|predictions - labels|.")


def huber_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    delta: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """Half the squared error up to `delta`, and growing in a straight line beyond it."""
    with op_scope(scope, "huber_loss", predictions, labels, weights) as (given, name):
        labels, predictions = _paired(labels, given)
        error, limit = predictions - labels, cast(delta, predictions.dtype)
        straight = limit * (abs(error) - limit * 0.5)
        each = (abs(error) <= limit).apply(p.WHERE, error.apply(p.SQUARE) * 0.5, straight)
        return _loss(each, given, weights, name, loss_collection, reduction)


def log_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The cross-entropy of predicted probabilities. `epsilon` keeps log(0) away."""
    with op_scope(scope, "log_loss", predictions, labels, weights) as (given, name):
        labels, predictions = _paired(labels, given)
        each = -labels * log(predictions + epsilon) - (1 - labels) * log(1 - predictions + epsilon)
        return _loss(each, given, weights, name, loss_collection, reduction)


def sigmoid_cross_entropy(
    multi_class_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """`nn.sigmoid_cross_entropy_with_logits`. Smoothing moves the labels toward a half."""
    operands = logits, multi_class_labels, weights
    with op_scope(scope, "sigmoid_cross_entropy_loss", *operands) as (given, name):
        labels, logits = _paired(multi_class_labels, given)
        labels = _smoothed(labels, label_smoothing, 2)
        each = nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
        return _loss(each, given, weights, name, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """`nn.softmax_cross_entropy_with_logits`, with a weight for each row."""
    operands = logits, onehot_labels, weights
    with op_scope(scope, "softmax_cross_entropy_loss", *operands) as (given, name):
        labels, logits = _paired(onehot_labels, given)
        labels = _smoothed(labels, label_smoothing, labels.count((-1,), labels.dtype))
        each = nn.softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        return _loss(each, given, weights, name, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """`nn.sparse_softmax_cross_entropy_with_logits`, with a weight for each row."""
    with op_scope(scope, "sparse_softmax_cross_entropy_loss", logits, labels, weights) as (x, name):
        # As in TF1, a column of labels or of weights stands for a vector.
        labels, weights = (_without_column(value, x) for value in (labels, weights))
        each = nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=x)
        return _loss(cast(each, p.working(x.dtype)), x, weights, name, loss_collection, reduction)


def _without_column(value: TensorLike, logits: Tensor) -> TensorLike:
    x = value if isinstance(value, Tensor) else dtypes.to_array(value)
    column = x.shape and len(x.shape) == logits.shape.ndims and x.shape[-1] in (1, None)
    return squeeze(x, -1) if column else value


def _smoothed(labels: Tensor, smoothing: float, classes: Scalar) -> Tensor:
    return labels * (1 - smoothing) + smoothing / classes if smoothing else labels


def add_loss(loss: Tensor, loss_collection: str | None = "losses") -> None:
    """Count a loss of your own in `get_total_loss`, as those above are."""
    if loss_collection:
        loss.graph.add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = "losses") -> list[Tensor]:
    """The losses built so far, or those whose names start with the pattern `scope`."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    """The penalties of the regularizers. No optimizer adds them to the loss by itself."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    """The sum of those penalties, or 0."""
    return add_n(get_regularization_losses(scope) or [0.0], name)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of the losses and the penalties."""
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return add_n(get_losses(scope) + penalties, name)
