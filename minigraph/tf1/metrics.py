"""`tf.metrics`. Each gives its value so far, and the tensor that adds a batch to it."""

from typing import Any

import minigraph as mg

from .. import primitives as p
from ..core import Tensor

__all__ = ["accuracy", "mean"]


def _ranked_like(x: Tensor, other: Tensor) -> Tensor:
    """As in TF1, a last axis of size 1 is added or dropped if that makes the ranks agree."""
    gap = len(x.dims) - len(other.dims) if x.dims and other.dims is not None else 0
    return x[..., None] if gap == -1 else mg.squeeze(x, -1) if gap == 1 else x


def mean(values: Any, weights: Any = None, *, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The weighted mean. Its two sums are local variables, whose initializer starts it again."""
    with mg.variable_scope(name, "mean", [values]):
        x, share = mg.to_float(values), mg.to_float(1 if weights is None else weights)
        share = _ranked_like(share, x).apply(p.BROADCAST, shape=x.sizes)
        keys = [mg.GraphKeys.LOCAL_VARIABLES, "metric_variables"]
        sums = [mg.Variable(0.0, False, keys, name=each) for each in ("total", "count")]
        added = [v.assign_add(mg.reduce_sum(y)) for v, y in zip(sums, [x * share, share])]
        value, update = (mg.where(n > 0, total / n, 0) for total, n in (sums, added))
        return value, update


def accuracy(labels: Any, predictions: Any, weights: Any = None, *, name: Any = None) -> Any:
    """The `mean` of whether each prediction equals its label."""
    labels = mg.convert_to_tensor(labels)
    guesses = _ranked_like(mg.cast(predictions, labels.dtype), labels)
    right = mg.equal(labels, guesses.apply(p.ENSURE_SHAPE, shape=labels.sizes))
    return mean(right, weights, name=name or "accuracy")
