"""Optimizers, learning-rate schedules and checkpoints."""

from typing import TYPE_CHECKING

from ..support import lazy as _lazy
from .optimizers import *
from .schedules import *

if TYPE_CHECKING:
    from .averages import ExponentialMovingAverage as ExponentialMovingAverage
    from .external import ScipyOptimizerInterface as ScipyOptimizerInterface
    from .records import checkpoint_exists as checkpoint_exists
    from .records import get_checkpoint_state as get_checkpoint_state
    from .records import latest_checkpoint as latest_checkpoint
    from .saver import Saver as Saver

__getattr__ = _lazy.loader(__name__)
