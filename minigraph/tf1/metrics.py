"""`tf.metrics`. Each gives its value so far, and the tensor that adds a batch to it."""

from typing import Any

import minigraph as mg

from .. import primitives as p
from ..core import Tensor
from ..support import left_out

__all__ = ["accuracy", "mean"]
__getattr__, __dir__ = left_out.explainer("metrics"), __all__.copy


def mean(values: Any, weights: Any = None, *, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The weighted mean. Its two sums are local variables, whose initializer starts it again."""
    with mg.variable_scope(name, "mean", [values]):
        x = mg.to_float(values)
        share = mg.to_float(1 if weights is None else weights).apply(p.BROADCAST, shape=x.sizes)
        keys = [mg.GraphKeys.LOCAL_VARIABLES, "metric_variables"]
        sums = [mg.Variable(0.0, False, keys, name=each) for each in ("total", "count")]
        added = [v.assign_add(mg.reduce_sum(y)) for v, y in zip(sums, [x * share, share])]
        value, update = (mg.where(n > 0, total / n, 0) for total, n in (sums, added))
        return value, update


def accuracy(labels: Any, predictions: Any, weights: Any = None, *, name: Any = None) -> Any:
    """The `mean` of whether each prediction equals its label."""
    labels = mg.convert_to_tensor(labels)
    guesses = mg.reshape(mg.cast(predictions, labels.dtype), mg.shape(labels))
    return mean(mg.equal(labels, guesses), weights, name=name or "accuracy")
