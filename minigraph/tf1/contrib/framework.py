"""`tf.contrib.framework`."""

from ...support import left_out
from ...train import create_global_step, get_global_step, get_or_create_global_step

__all__ = ["create_global_step", "get_global_step", "get_or_create_global_step"]
__getattr__, __dir__ = left_out.explainer("contrib.framework"), __all__.copy
