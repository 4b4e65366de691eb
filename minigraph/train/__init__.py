"""Optimizers, learning-rate schedules and checkpoints."""

from typing import TYPE_CHECKING, Any

from .. import left_out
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
    from .saver import Saver, latest_checkpoint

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


def __getattr__(name: str) -> Any:
    if name not in __all__:
        return left_out.explainer("train")(name)
    from . import saver  # Loaded at first use, since many short scripts save nothing.

    return getattr(saver, name)
