"""`tf.contrib`: the few parts of it that small programs use."""

from ...support import left_out
from .. import distributions, rnn
from . import framework, layers, opt

__all__ = ["distributions", "framework", "layers", "opt", "rnn"]
__getattr__, __dir__ = left_out.explainer("contrib"), __all__.copy
# `from contrib import slim` looks for a submodule under this name, and is then told why it fails.
__name__ = "minigraph.contrib"
