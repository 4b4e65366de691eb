"""How far rounding can move a result, found by shaking the computation.

The size of a result says little about its error: (x + 1e9) - 1e9 is small and coarse. So run the
compiled program a few times with each number nudged at random, and see how far the results move.
"""

import sys
from functools import reduce

import numpy as np

from .. import primitives as p
from ..compiler.program import Node
from ..dtypes import Array
from ..graph import Tensor
from ..primitives import evaluate
from .replica import Replica, Values

_SHAKES = 3
# Shaking by float64's own epsilon would itself be rounded away. Shake harder, and scale back.
_LEAST_SHAKE = 2.0**-36


def wobble(
    replica: Replica, tensor: Tensor, feed: Values, epsilon: float, only_constants: bool = False
) -> Array:
    """How far each element of `tensor` moves if numbers are off by `epsilon` of their size."""
    program = replica.session.plan(tensor, feed).program
    shake, random = max(epsilon, _LEAST_SHAKE), np.random.default_rng(0)

    def shaken(node: Node, value: Array, amount: float) -> Array:
        if node.dtype.kind != "f":
            return value
        if node.primitive is p.CONSTANT:
            amount_each = amount * (value != np.round(value))
        else:
            # Moving and selecting are exact, and some gradient rules compare their results.
            exact = only_constants or node.primitive.kind == "movement" or node.primitive.taken
            amount_each = 0 if exact else amount
        if not np.any(amount_each):
            return value
        return np.asarray(value * (1 + amount_each * random.uniform(-2, 2, node.shape)))

    def result(amount: float) -> Array:
        sources = [*zip(program.feeds, feed.values()), *((x, x.value) for x in program.stored)]
        values = {x: shaken(x, np.asarray(value), amount) for x, value in sources}
        try:
            for x in program.nodes:
                values[x] = shaken(x, evaluate(x, [values[each] for each in x.inputs]), amount)
        except ValueError:  # Over an edge, such as that of the positive definite matrices.
            return np.full(program.results[0].shape, np.nan)
        return values[program.results[0]]

    still = result(0)
    moved = reduce(np.fmax, (abs(result(shake) - still) for _ in range(_SHAKES)), 0 * still)
    rounding = np.nan_to_num(moved * (epsilon / shake) + epsilon * abs(still), posinf=0)
    return np.asarray(rounding + sys.float_info.min)  # Smaller floats lose digits, then vanish.
