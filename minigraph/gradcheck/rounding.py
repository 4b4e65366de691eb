"""How far rounding can move a result, found by shaking the computation.

The size of a result says little about its error: (x + 1e9) - 1e9 is small and coarse. So run the
graph a few times with each number nudged at random, and see how far the results move.
"""

import sys
from functools import partial, reduce
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Array, Tensor
from ..core.interpreter import Values
from .replica import Replica, Rerun

_SHAKES = 3
# Shaking by float64's own epsilon would itself be rounded away. Shake harder, and scale back.
_LEAST_SHAKE = 2.0**-36


def rounding_error(
    replica: Replica, tensor: Tensor, feed: Values, epsilon: float, only_constants: bool = False
) -> Array:
    """How far each element of `tensor` moves if numbers are off by `epsilon` of their size."""
    shake, random = max(epsilon, _LEAST_SHAKE), np.random.default_rng(0)

    def shaken(amount: Any, node: Tensor, value: Any) -> Any:
        op = node.primitive
        if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
            return value
        # Moving and selecting are exact, and some gradient rules compare their results.
        exact = op.kind in p.MOVEMENTS or op.value in (p.unchanged, np.broadcast_to) or op.taken
        amount *= value != np.round(value) if op is p.CONSTANT else not (exact or only_constants)
        if not np.any(amount):
            return value
        return np.asarray(value * (1 + amount * random.uniform(-2, 2, value.shape)))

    def result(amount: float) -> Any:
        fed = {x: shaken(amount, x, np.asarray(value, x.dtype)) for x, value in feed.items()}
        try:
            return Rerun(replica.stored, partial(shaken, amount)).evaluate([tensor], fed)[tensor]
        except ValueError:  # Over an edge, such as that of the positive definite matrices.
            return np.nan

    still = result(0)
    moved = reduce(np.fmax, (abs(result(shake) - still) for _ in range(_SHAKES)), 0 * still)
    rounding = np.nan_to_num(moved * (epsilon / shake) + epsilon * abs(still), posinf=0)
    return np.asarray(rounding + sys.float_info.min)  # Smaller floats lose digits, then vanish.
