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
from .schedules import (
    exponential_decay,
    get_global_step,
    get_or_create_global_step,
    piecewise_constant,
)

if TYPE_CHECKING:
    from .averages import ExponentialMovingAverage
    from .external import ScipyOptimizerInterface
    from .saver import Saver, latest_checkpoint

__all__ = [
    "AdagradOptimizer", "AdamOptimizer", "ExponentialMovingAverage", "GradientDescentOptimizer",
    "MomentumOptimizer", "Optimizer", "RMSPropOptimizer", "Saver", "ScipyOptimizerInterface",
    "exponential_decay", "get_global_step", "get_or_create_global_step", "latest_checkpoint",
    "piecewise_constant",
]  # fmt: skip


__getattr__ = loader(
    __name__,
    {
        "external": "ScipyOptimizerInterface",
        "averages": "ExponentialMovingAverage",
        "saver": "Saver latest_checkpoint",
    },
)
