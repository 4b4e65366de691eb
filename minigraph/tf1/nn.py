"""`tf.nn`: the ops of `ops/nn.py`, and those that are built on the layers above it."""

import math
from typing import Any

import minigraph as mg

from .. import primitives as p
from ..core import Tensor
from ..core.errors import refuse
from ..ops import nn as _ops
from ..ops.nn import *
from . import rnn_cell
from .rnn import bidirectional_dynamic_rnn, dynamic_rnn, static_rnn

__all__ = ["bidirectional_dynamic_rnn", "dynamic_rnn", "nce_loss", "rnn_cell", "static_rnn"]
__all__ += _ops.__all__


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    *,
    name: str = "nce_loss",
    **unsupported: None,
) -> Tensor:
    """For each row, the logistic loss of telling its labels from classes that are drawn at random.

    Class k is drawn with a chance in proportion to log((k + 2) / (k + 1)), and may come twice.
    """
    refuse("nce_loss", **unsupported)
    x, span = mg.convert_to_tensor(inputs), math.log(num_classes + 1)
    labels = mg.convert_to_tensor(labels).apply(p.ENSURE_SHAPE, shape=(x.size_along(0), num_true))
    if sampled_values is None:
        drawn = mg.to_int64(mg.expm1(mg.random_uniform([num_sampled], 0, span, mg.float64)))
        chances = (mg.log1p(1 / (mg.to_double(k) + 1)) / span for k in (labels, drawn))
        sampled_values = drawn, *(num_sampled * chance for chance in chances)
    drawn, *counts = sampled_values
    own = mg.reduce_sum(x[:, None] * mg.gather(weights, labels), -1) + mg.gather(biases, labels)
    other = mg.matmul(x, mg.gather(weights, drawn), transpose_b=True) + mg.gather(biases, drawn)
    own, other = (y - mg.log(mg.cast(n, x.dtype)) for y, n in zip([own, other], counts))
    losses = [softplus(own) - own / num_true, softplus(other)]
    return mg.reduce_sum(mg.concat(losses, 1), 1, name=name)
