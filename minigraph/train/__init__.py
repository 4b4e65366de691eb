"""Optimizers, learning-rate schedules and checkpoints."""

from .. import left_out
from .optimizers import (
    AdagradOptimizer,
    AdamOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    Optimizer,
    RMSPropOptimizer,
)
from .saver import Saver, latest_checkpoint
from .schedules import exponential_decay, get_or_create_global_step

__all__ = [
    "AdagradOptimizer",
    "AdamOptimizer",
    "GradientDescentOptimizer",
    "MomentumOptimizer",
    "Optimizer",
    "RMSPropOptimizer",
    "Saver",
    "exponential_decay",
    "get_or_create_global_step",
    "latest_checkpoint",
]
__getattr__ = left_out.explainer("train")
