"""Testing one gradient against the function that it is the gradient of.

A probe moves the input along one direction, and compares the slope with gradient · direction. A
small input gets a probe for each element. A large one gets a few random directions, each of which
tests all its elements at once.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..dtypes import Array
from ..errors import InvalidArgumentError
from ..graph import Tensor
from .differences import EPSILON, TOLERANCE, Slope, measure, search
from .replica import Replica, Values
from .rounding import wobble

# From best to worst. "blurred" agrees, but rounding could hide an error.
Outcome: TypeAlias = Literal["agrees", "blurred", "kink", "differs"]
_RANK = {"agrees": 0, "blurred": 0, "kink": 1, "differs": 2}

_DIRECTIONS, _SAMPLED_ELEMENTS = 4, 8


class Probe(NamedTuple):
    element: int | None
    """Its place in the flattened input, or None for a random direction."""
    claimed: float
    slope: Slope
    outcome: Outcome

    @property
    def badness(self) -> tuple[int, bool, float]:
        miss = abs(self.claimed - self.slope.value)
        return _RANK[self.outcome], self.element is not None, miss


@dataclass
class Prober:
    """Tests that `gradient` is that of sum(weights * y) with respect to `x`, at `feed`."""

    replica: Replica
    y: Tensor
    weights: Array
    x: Tensor
    gradient: Tensor
    feed: Values
    epsilon: float
    """The precision of the user's graph, to which its constants were rounded."""

    def __post_init__(self) -> None:
        if self.x not in self.feed:
            self.feed = self.feed | self.replica.values([self.x], self.feed)
        self.start = np.asarray(self.feed[self.x])
        self.claims = np.ravel(self.replica.run(self.gradient, self.feed))
        self._y = self.replica.run(self.y, self.feed)
        self._sizes = np.nan_to_num(abs(self.start.ravel()), posinf=0)
        self._largest_claim = abs(self.claims).max(initial=0)

    def probes(self, each_up_to: int) -> Iterator[Probe]:
        size, random = self.start.size, np.random.default_rng(0)
        if size <= each_up_to:
            yield from map(self.element, range(size))
            return
        sample = random.choice(size, min(size, _SAMPLED_ELEMENTS), replace=False).tolist()
        yield from map(self.element, {int(abs(self.claims).argmax()), *sample})
        for turn in range(_DIRECTIONS):
            # Kinks gather at exact zeros, so every other direction leaves those alone.
            sizes = np.where(self._sizes, self._sizes, turn % 2 * (self._sizes.mean() or 1))
            direction = sizes * random_weights(random, sizes.shape)
            probe = self._along(direction) if direction.any() else None
            if probe and probe.outcome == "differs":
                yield from (probe, self._narrowed(direction))
                return
            if probe:
                yield probe

    def element(self, at: int, claimed: float | None = None) -> Probe:
        direction = np.zeros(self.start.size)
        direction[at] = 1
        return self._along(direction, at, claimed)

    def _narrowed(self, direction: Array) -> Probe:
        """Halve a direction that fails, until one element is left."""
        low, high = 0, direction.size
        while high - low > 1:
            middle, half = (low + high) // 2, np.zeros_like(direction)
            half[low:middle] = direction[low:middle]
            differs = half.any() and self._along(half).outcome == "differs"
            low, high = (low, middle) if differs else (middle, high)
        return self.element(low)

    def _along(
        self, direction: Array, at: int | None = None, claimed: float | None = None
    ) -> Probe:
        claim = float(self.claims @ direction) if claimed is None else claimed
        shaped = direction.reshape(self.start.shape)

        def change(step: float) -> float:
            return float(np.vdot(self.weights, self._moved(self.start + step * shaped)))

        # Steps are powers of 8, so that adding them is exact. They are sized both against the
        # input and against 1, since log(x) and x + 1 want very different steps at x = 1e-9.
        own = 0 if at is None else round(math.log(self._sizes[at] or 1, 8))
        unit = max(own, -round(math.log(abs(direction).max(), 8)))
        powers = {*range(own - 15, own), *range(max(unit - 15, own), unit)}
        steps = [8.0**power for power in sorted(powers) if abs(power) < 340]

        slope = measure(change, 8.0 ** min(unit - 5, 300))
        if slope.confirms(claim) and claim:
            return Probe(at, claim, slope, "agrees")
        # A NaN spreads to just the results that the input reaches. The others add no rounding.
        reached = self._moved(np.where(shaped, np.nan, self.start)) != 0
        noise = float(np.hypot.reduce((self._noise * reached).ravel(), initial=0))
        if slope.confirms(claim):
            slope = slope._replace(noise=noise / 8.0 ** min(unit - 5, 300))
        else:
            slope = search(change, steps, noise, claim)
        return Probe(at, claim, slope, self._judge(claim, slope, direction, at))

    def _judge(self, claim: float, slope: Slope, direction: Array, at: int | None) -> Outcome:
        if slope.kink:
            # At a kink any slope between the two sides is a fair choice.
            low, high = sorted([slope.left, slope.right])
            margin = slope.noise + (high - low) / 100
            outside = claim < low - margin or claim > high + margin
            return "differs" if outside and at is not None else "kink"
        miss = abs(claim - slope.value)
        if not slope.confirms(claim):
            allowed = TOLERANCE * abs(claim) + 4 * slope.error
            if not miss <= allowed and not miss <= allowed + 8 * self._slack @ abs(direction):
                return "differs"
        elif claim:
            return "agrees"
        sharp = miss + slope.error <= 10 * TOLERANCE * (abs(claim) or self._largest_claim)
        return "agrees" if sharp else "blurred"

    def _moved(self, x: Array) -> Array:
        """The change in each element of y. Subtracting before summing keeps small ones exact."""
        try:
            return np.asarray(self.replica.run(self.y, self.feed | {self.x: x}) - self._y)
        except InvalidArgumentError:  # Moved out of what some op accepts.
            return np.full(self.weights.shape, np.nan)

    @cached_property
    def _noise(self) -> Array:
        return self.weights * wobble(self.replica, self.y, self.feed, EPSILON)

    @cached_property
    def _slack(self) -> Array:
        """A float32 rule's 1/3 is not quite the inverse of its function's 3, even in float64."""
        return wobble(self.replica, self.gradient, self.feed, self.epsilon, True).ravel()


def random_weights(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Of either sign, and none so small that its element goes untested."""
    values = random.uniform(-1, 1, shape)
    return np.asarray(values + np.copysign(0.5, values))
