"""The slope of a function of one number, from its values on either side of zero.

No one step suits every function. A long one measures curvature, and a short one measures rounding.
So walk up a ladder of steps until the error stops falling. On the way a kink shows itself: on a
smooth curve the slopes to the left and right close up as the step shrinks, and at a kink they
stay apart.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

TOLERANCE = 1e-6
"""The relative difference up to which two slopes are the same."""

EPSILON = math.ulp(1.0)


class Slope(NamedTuple):
    step: float
    value: float
    left: float
    right: float
    roughness: float
    """How far the five values are from lying on one parabola."""
    noise: float
    """How much of that could be rounding."""
    kink: bool = False

    @property
    def error(self) -> float:
        return self.roughness + self.noise

    def confirms(self, claimed: float) -> bool:
        return abs(self.value - claimed) + self.roughness <= TOLERANCE * abs(claimed)


def measure(change: Callable[[float], float], step: float, noise: float = 0) -> Slope:
    """Central differences over `step` and twice that, combined so that their errors cancel.

    `change(t)` is f(t) - f(0), and rounding may move it by `noise`.
    """
    far_left, left, right, far_right = (change(k * step) / step for k in (-2, -1, 1, 2))
    near, far = (right - left) / 2, (far_right - far_left) / 4
    from_left, from_right = far_left / 2 - 2 * left, 2 * right - far_right / 2
    roughness = abs(near - far) + abs(from_right - from_left)
    noise = 8 * (noise / step + EPSILON * (abs(far_left) + abs(far_right)))
    return Slope(step, near + (near - far) / 3, from_left, from_right, roughness, noise)


def surest(slopes: Iterator[Slope], claimed: float) -> Slope:
    """The best of `slopes`, whose steps grow eightfold, or the first that confirms a claim."""
    best = last = next(slopes)
    if not math.isfinite(best.error):
        return best._replace(kink=True)  # The function ends here, as x ** 1.5 does at 0.
    for slope in slopes:
        if 30 * last.noise < last.roughness and slope.roughness < 2 * last.roughness:
            drift = abs(slope.left - last.left) + abs(slope.right - last.right)
            if drift > last.noise + slope.roughness / 100:  # A jump, or a thicket of kinks.
                slope = slope._replace(value=math.nan, left=math.nan, right=math.nan)
            return slope._replace(kink=True)
        if slope.confirms(claimed) and claimed:
            return slope
        # A long step can look smooth and still be wrong: from afar, floor(x) has slope 1.
        if not max(slope.error, abs(slope.value - best.value)) < 2 * best.error:
            break
        best, last = min(best, slope, key=lambda each: each.error), slope
    return best
