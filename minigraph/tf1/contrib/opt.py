"""`tf.contrib.opt`."""

from ...train import ScipyOptimizerInterface as ScipyOptimizerInterface
