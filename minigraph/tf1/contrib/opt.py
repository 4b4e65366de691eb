"""`tf.contrib.opt`."""

from ...train import ScipyOptimizerInterface

__all__ = ["ScipyOptimizerInterface"]
