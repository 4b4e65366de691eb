"""`tf.contrib`: the few parts of it that small programs use."""

from .. import rnn
from . import framework, layers, opt

__all__ = ["framework", "layers", "opt", "rnn"]
# `from contrib import slim` looks for a submodule under this name, and is then told why it fails.
__name__ = "minigraph.contrib"
