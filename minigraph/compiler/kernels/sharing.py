"""Whether threads share a kernel's work, which is found by timing both ways in turn.

Sharing can double a step's speed. But it can halve it, where the cores are busy or have no cache in
common, and that changes as the system moves threads about. The bits are the same either way.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

# A turn of the slower way lasts so many seconds, or one call. One of the quicker is far longer.
_TRIAL, _TIMES_LONGER = 0.002, 50


class Sharing:
    def __init__(self) -> None:
        self.allowed = np.ones((), np.int64)  # The machine code reads this.
        self._shared, self._pace = True, {False: np.inf, True: np.inf}
        self._turn, self._seconds, self._work = _TRIAL * _TIMES_LONGER, 0.0, 0.0
        self._took, self._ended = np.inf, 0.0

    def timed(self, function: Callable[..., Any], work: float, *arguments: Any) -> Any:
        start = perf_counter()
        # Helpers keep their cores busy between calls, which short and rare calls do not repay.
        self.allowed[()] = self._shared and min(start - self._ended, _TRIAL) < 4 * self._took
        result = function(*arguments)
        self._ended = perf_counter()
        self._took = self._ended - start
        self._seconds += self._took
        self._work += work
        if self._seconds > self._turn:
            self._pace[self._shared] = pace = self._seconds / (self._work or 1)
            self._shared, self._seconds, self._work = not self._shared, 0.0, 0.0
            longer = _TIMES_LONGER if self._pace[self._shared] < pace else 1
            self._turn = longer * max(self._took, _TRIAL)
        return result
