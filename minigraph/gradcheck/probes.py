"""Testing one gradient against the function that it is the gradient of.

A probe moves the input along one direction, and compares the slope with gradient · direction. A
small input gets a probe for each element. A large one gets a few random directions, each of which
tests all its elements at once.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ..core import Array, Tensor
from ..core.errors import InvalidArgumentError
from ..core.interpreter import Values
from .differences import EPSILON, TOLERANCE, Slope, measure, surest
from .replica import Replica
from .rounding import rounding_error

# From best to worst. "blurred" agrees, but rounding could hide an error. "unstable" is further off
# than the slope is in doubt, though no further than the gradient's own rounding could take it.
Outcome: TypeAlias = Literal["agrees", "blurred", "kink", "unstable", "differs"]
_RANK = {"agrees": 0, "blurred": 0, "kink": 1, "unstable": 2, "differs": 3}

EACH_ELEMENT_UP_TO, _DIRECTIONS, _SAMPLED_ELEMENTS = 100, 4, 8


class Probe(NamedTuple):
    direction: Array
    element: int | None
    """Its place in the flattened input, or None for a random direction."""
    claimed: float
    slope: Slope
    outcome: Outcome

    @property
    def miss(self) -> float:
        return abs(self.claimed - self.slope.value)

    @property
    def disagrees(self) -> bool:
        """Whether a reader would see two different numbers, whatever may excuse that."""
        return self.outcome in ("blurred", "unstable") and not _look_alike(self.claimed, self.slope)

    def badness(self) -> tuple[int, bool, bool, float]:
        return _RANK[self.outcome], self.disagrees, self.element is not None, self.miss


def _look_alike(claim: float, slope: Slope) -> bool:
    return math.isclose(claim, slope.value, rel_tol=1e-4, abs_tol=1e-9)


@dataclass(eq=False)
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
            self.feed = self.feed | {self.x: self.replica.value(self.x, self.feed)}
        self.start = np.asarray(self.feed[self.x])
        self.claims = np.ravel(self.replica.value(self.gradient, self.feed))
        self._y_at = self.replica.function(self.y, self.x, self.feed)
        self._y = self._y_at(self.start)
        self._sizes = np.nan_to_num(abs(self.start.ravel()), posinf=0)
        self._largest_claim = abs(self.claims).max(initial=0)

    def probes(self, each_up_to: int) -> Iterator[Probe]:
        size, random = self.start.size, np.random.default_rng(0)
        if size <= each_up_to:
            yield from map(self.element, range(size))
            return
        yield self.element(int(abs(self.claims).argmax()))
        for turn in range(_DIRECTIONS):
            # Kinks gather at exact zeros, so every other direction leaves those alone.
            sizes = np.where(self._sizes, self._sizes, turn % 2 * (self._sizes.mean() or 1))
            direction = sizes * random_weights(random, sizes.shape)
            if direction.any():
                yield (probe := self._along(direction))
                if probe.outcome == "differs":
                    yield self._narrowed(direction, probe.slope.step)
                if probe.outcome not in ("agrees", "kink"):
                    break  # More directions would be slow, and would say the same.
        sample = random.choice(size, min(size, _SAMPLED_ELEMENTS), replace=False)
        yield from map(self.element, sample.tolist())

    def element(self, at: int, claimed: float | None = None) -> Probe:
        return self._along(np.eye(1, self.start.size, at)[0], at, claimed)

    def _narrowed(self, direction: Array, step: float) -> Probe:
        """Halve a direction that fails, keeping the worse half, until one element is left."""

        def miss(elements: range) -> float:
            part = np.zeros_like(direction)
            part[elements.start : elements.stop] = direction[elements.start : elements.stop]
            return float(abs(measure(self._change(part), step).value - self.claims @ part))

        left = range(direction.size)
        while len(left) > 1:
            left = max(left[: len(left) // 2], left[len(left) // 2 :], key=miss)
        return self.element(left[0])

    def _change(self, direction: Array) -> Callable[[float], float]:
        shaped = direction.reshape(self.start.shape)
        return cache(lambda t: float(np.vdot(self.weights, self._moved(self.start + t * shaped))))

    def _along(self, direction: Array, at: int | None = None, given: float | None = None) -> Probe:
        claim = float(self.claims @ direction) if given is None else given
        shaped = direction.reshape(self.start.shape)
        usual_step, steps = _steps(1 if at is None else self._sizes[at], abs(direction).max())
        change = self._change(direction)
        slope = measure(change, usual_step)
        if slope.confirms(claim) and claim:
            return Probe(shaped, at, claim, slope, "agrees")
        # A NaN spreads to just the results that the input reaches. The others add no rounding.
        reached = self.weights * (self._moved(np.where(shaped, np.nan, self.start)) != 0)
        noise = _length(reached * self._noise)
        if slope.confirms(claim):
            slope = measure(change, usual_step, noise)
        else:
            slope = surest((measure(change, step, noise) for step in steps), claim)
        if self._judge(claim, slope, direction, at) in ("kink", "differs"):
            # Where all is zero nothing is rounded, so ask again a step away.
            away = self.feed | {self.x: np.asarray(self.start + 2 * slope.step * shaped)}
            there = _length(reached * rounding_error(self.replica, self.y, away, EPSILON))
            if there > 8 * noise:
                growth = there / slope.step
                slope = surest((measure(change, h, noise + growth * h) for h in steps), claim)
        return Probe(shaped, at, claim, slope, self._judge(claim, slope, direction, at))

    def _judge(self, claim: float, slope: Slope, direction: Array, at: int | None) -> Outcome:
        if slope.kink:
            # At a kink any slope between the two sides is a fair choice.
            low, high = sorted([slope.left, slope.right])
            margin = slope.noise + (high - low) / 100
            outside = claim < low - margin or claim > high + margin
            return "differs" if outside and at is not None else "kink"
        miss = abs(claim - slope.value)
        if slope.confirms(claim) and claim:
            return "agrees"
        allowed = TOLERANCE * abs(claim) + 4 * slope.error
        allowed += 0 if at is None else EPSILON * self._largest_claim
        if not miss <= allowed:
            own, of_constants = 8 * self.slack @ abs(direction)
            if not miss <= allowed + of_constants + own:
                return "differs"
            if miss > allowed + of_constants and not _look_alike(claim, slope):
                return "unstable"
        sharp = miss + slope.error <= 10 * TOLERANCE * (abs(claim) or self._largest_claim)
        return "agrees" if sharp else "blurred"

    def _moved(self, x: Array) -> Array:
        """The change in each element of y. Subtracting before summing keeps small ones exact."""
        try:
            return np.asarray(self._y_at(np.asarray(x)) - self._y)
        except InvalidArgumentError:  # Moved out of what some op accepts.
            return np.full(self.weights.shape, np.nan)

    @cached_property
    def _noise(self) -> Array:
        return rounding_error(self.replica, self.y, self.feed, EPSILON)

    @cached_property
    def slack(self) -> Array:
        """The gradient's own rounding, and its constants': in float32, 3 * (1 / 3) is not 1."""
        shake = partial(rounding_error, self.replica, self.gradient, self.feed)
        return np.reshape([shake(EPSILON), shake(self.epsilon, only_constants=True)], (2, -1))


def with_either_sign(
    replica: Replica, feed: Values, weights: Array, build: Callable[[Array], Sequence[Tensor]]
) -> list[list[tuple[Array, Tensor]]]:
    """The weights and gradients to test for each input, where `build(weights)` gives the gradients.

    A right rule is linear in the gradient that reaches it, so that opposite weights give exactly
    the opposite result. Only where they do not is there a second gradient to test.
    """
    plus, minus = build(weights), build(-weights)
    values = replica.values([*plus, *minus], feed)
    counts = (1 if np.array_equal(values[a], -values[b], True) else 2 for a, b in zip(plus, minus))
    return [[(weights, a), (-weights, b)][:count] for a, b, count in zip(plus, minus, counts)]


def _steps(size: float, reach: float) -> tuple[float, list[float]]:
    """The step that usually does, and a ladder of them, for a direction as long as `reach`.

    They are powers of 8, so that adding them is exact. They are sized both against the input and
    against 1, since log(x) and x + 1 want very different steps at x = 1e-9.
    """
    own = max(round(math.log(size or 1, 8)), -340)
    unit = min(max(own, -round(math.log(reach, 8))), 340)
    powers = sorted({*range(own - 15, own), *range(max(unit - 15, own), unit)})
    return 8.0 ** (unit - 5), [8.0**power for power in powers]


def _length(x: Array) -> float:
    scale = abs(x).max(initial=0) or 1  # The squares could leave the range of floats.
    return float(scale * np.linalg.norm(x / scale))


def random_weights(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Of either sign, and none so small that its element goes untested."""
    values = random.uniform(-1, 1, shape)
    return np.asarray(values + np.copysign(0.5, values))
