"""`tf.contrib.opt`."""

from ...support import left_out
from ...train import ScipyOptimizerInterface

__all__ = ["ScipyOptimizerInterface"]
__getattr__, __dir__ = left_out.explainer("contrib.opt"), __all__.copy
