"""Optimizers, learning-rate schedules and checkpoints."""

from typing import TYPE_CHECKING

from ..support.lazy import loader
from .optimizers import (
    AdagradOptimizer,
    AdamOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    Optimizer,
    RMSPropOptimizer,
)
from .schedules import exponential_decay, get_or_create_global_step

if TYPE_CHECKING:
    from .external import ScipyOptimizerInterface
    from .saver import Saver, latest_checkpoint

__all__ = [
    "AdagradOptimizer",
    "AdamOptimizer",
    "GradientDescentOptimizer",
    "MomentumOptimizer",
    "Optimizer",
    "RMSPropOptimizer",
    "Saver",
    "ScipyOptimizerInterface",
    "exponential_decay",
    "get_or_create_global_step",
    "latest_checkpoint",
]


__getattr__ = loader(
    __name__, {"external": "ScipyOptimizerInterface", "saver": "Saver latest_checkpoint"}
)
