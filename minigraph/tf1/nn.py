"""`tf.nn`: the ops of `ops/nn.py`, and recurrent networks, which are built on layers."""

from ..ops import nn as _ops
from ..ops.nn import *
from ..support import left_out
from . import rnn_cell
from .rnn import bidirectional_dynamic_rnn, dynamic_rnn, static_rnn
from .sampled import nce_loss

__all__ = ["bidirectional_dynamic_rnn", "dynamic_rnn", "nce_loss", "rnn_cell", "static_rnn"]
__all__ += _ops.__all__
__getattr__, __dir__ = left_out.explainer("nn"), __all__.copy
