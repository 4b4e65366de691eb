"""Optimizers, learning-rate schedules and checkpoints."""

from typing import TYPE_CHECKING

from ..support.lazy import loader
from .optimizers import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    Optimizer,
    RMSPropOptimizer,
)
from .schedules import (
    create_global_step,
    exponential_decay,
    get_global_step,
    get_or_create_global_step,
    global_step,
    inverse_time_decay,
    piecewise_constant,
    polynomial_decay,
)

if TYPE_CHECKING:
    from .averages import ExponentialMovingAverage
    from .external import ScipyOptimizerInterface
    from .records import checkpoint_exists, get_checkpoint_state, latest_checkpoint
    from .saver import Saver

__all__ = [
    "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "ExponentialMovingAverage",
    "GradientDescentOptimizer", "MomentumOptimizer", "Optimizer", "RMSPropOptimizer", "Saver",
    "ScipyOptimizerInterface", "checkpoint_exists", "create_global_step", "exponential_decay",
    "get_checkpoint_state", "get_global_step", "get_or_create_global_step", "global_step",
    "inverse_time_decay", "latest_checkpoint", "piecewise_constant", "polynomial_decay",
]  # fmt: skip

__getattr__, __dir__ = loader(__name__), __all__.copy
