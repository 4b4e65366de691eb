"""Decides when a call has run long enough to be worth compiling.

Importing Numba and compiling takes about a second, so a plan starts as NumPy code and moves to
kernels only when the time that they would have saved has reached their price. Like renting skis
until the rent equals their price, that is at worst about twice as slow as the better choice. The
time is counted from the shapes and never read off a clock, and no cache is consulted, so the same
calls always take the same path to the same bits.
"""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ..compiler.plan import Plan
from ..compiler.specialise import Fed
from ..extras import installed

# Batch sizes share a meter for as long as they share their kernels. Up to this many sets of
# kernels are expected: one for small batches, one for tiles, and a spare.
_MOST_SHARED_KERNELS = 3
_MOST_METERS = 1024


@dataclass
class Meter:
    hot: bool
    saving: float = 0.0
    """The microseconds that kernels would have saved so far."""
    kernels: set[Any] = field(default_factory=set)


class Heat:
    def __init__(self, kernels: str) -> None:
        self._always = kernels == "always"
        self.counting = kernels == "auto" and installed("numba")
        self._meters: dict[Any, Meter] = {}

    def meter(self, kinds: tuple[Fed, ...], sizes: Hashable) -> Meter:
        """Any change of shape but the batch size needs new kernels, which must earn their price."""
        family = tuple((x.dtype, min(x.shape[:1], (2,)), x.shape[1:]) for x in kinds)
        shared = self._meter((family, sizes))
        return (
            shared if len(shared.kernels) <= _MOST_SHARED_KERNELS else self._meter((kinds, sizes))
        )

    def _meter(self, key: Any) -> Meter:
        self._meters[key] = self._meters.pop(key, Meter(hot=self._always))
        if len(self._meters) > _MOST_METERS:
            del self._meters[next(iter(self._meters))]
        return self._meters[key]

    def warms(self, meter: Meter, plan: Plan, coming_runs: int) -> bool:
        """Whether `meter` turns hot now, given that `plan` will run that many more times."""
        if meter.hot or not self.counting or meter.saving + coming_runs * plan.saving <= plan.price:
            return False
        self.counting = meter.hot = _numba_works()
        return True


@cache
def _numba_works() -> bool:
    """It cannot load beside a NumPy newer than it knows, or once the main thread has ended.

    Neither is a reason to end a training run.
    """
    try:
        import numba
    except (ImportError, RuntimeError) as error:
        warnings.warn(f"minigraph goes on without kernels. Numba says: {error}", stacklevel=1)
        return False
    return not numba.config.DISABLE_JIT
