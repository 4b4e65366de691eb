"""`tf.nn`: the ops of `ops/nn.py`, and the recurrent networks that are built on them."""

from ..ops import nn as _ops
from ..ops.nn import *
from . import rnn_cell
from .rnn import bidirectional_dynamic_rnn, dynamic_rnn, static_rnn

__all__ = ["bidirectional_dynamic_rnn", "dynamic_rnn", "rnn_cell", "static_rnn"]
__all__ += _ops.__all__
