"""A gradient beside its true values: how far off it is, and which usual mistake would do that."""

from typing import NamedTuple

import numpy as np

from ..core import Array
from ..core.dtypes import float64
from ..core.rules import broadcast_axes
from .differences import TOLERANCE
from .probes import EACH_ELEMENT_UP_TO, Probe, Prober
from .rounding import rounding_error


class Comparison(NamedTuple):
    given: Array
    """The whole gradient, in the shape of its input."""
    at: list[int]
    """The elements that were tested, by their places in the flattened input."""
    true: Array
    differing: int
    noise: float
    """How large a true value could be that is nothing but rounding."""

    def totals(self) -> tuple[float | None, int, int]:
        """The largest difference over the largest value, and how many differ out of how many."""
        given = self.given.take(self.at)
        size = abs(np.append(given, self.true)).max(initial=0)
        vanishes = size <= self.noise and not self.differing
        error = None if vanishes else float(abs(given - self.true).max() / size)
        return error, self.differing, len(self.at)

    def mistake(self, without_dout: Array) -> str | None:
        """The usual one that fits the numbers, if any does."""
        size = abs(self.true).max(initial=0)

        def fits(candidate: Array) -> bool:
            return np.allclose(candidate.take(self.at), self.true, 1e-4, 1e-6 * size)

        if not self.differing or not size > self.noise:
            return None
        if without_dout.any() and np.allclose(self.given, without_dout, 1e-4, 1e-6 * size):
            return "ignores dout, the gradient that arrives from the result"
        if fits(-self.given):
            return "has the wrong sign"
        if self.given.ndim > 1 and fits(self.given.mT):
            return "is transposed"
        factor = (self.given.take(self.at) / self.true)[abs(self.true).argmax()]
        # One number is always some multiple of another, so then only a round factor means much.
        is_round = any(np.isclose(k, np.round(k), 1e-5, 0) for k in (factor, 2 / factor))
        if (len(self.at) > 1 or is_round) and fits(self.given / factor):
            inverse = f" (1/{1 / factor:.5g})" if 0 < factor < 0.501 else ""
            return f"is {factor:.5g}{inverse} times the true one: a constant factor is wrong"
        return None


def with_slopes(prober: Prober, probes: list[Probe]) -> Comparison:
    """Autodiff beside the slopes that were measured. A kink has no one slope, and is left out."""
    tested = {x.element: x for x in probes if x.element is not None and x.outcome != "kink"}
    true = np.array([x.slope.value for x in tested.values()])
    differing = sum(x.outcome == "differs" or x.disagrees for x in tested.values())
    noise = 4 * max((x.slope.error for x in tested.values()), default=0)
    return Comparison(prober.claims.reshape(prober.start.shape), [*tested], true, differing, noise)


def with_autodiff(prober: Prober, formula: Array) -> tuple[Comparison, Probe | None]:
    """A formula beside autodiff, and the element at which it is most wrong, if it is. It may have
    been worked out in the graph's dtype, and have its rounding."""
    epsilon = max(prober.epsilon, float(np.finfo(np.result_type(formula, np.float32)).eps))
    given, true, tested = formula.astype(float64), prober.claims, [*range(formula.size)]
    miss = np.nan_to_num(abs(given.ravel() - true), nan=np.inf)
    noise = 32 * rounding_error(prober.replica, prober.gradient, prober.feed, epsilon).ravel()
    off = np.flatnonzero(miss > max(TOLERANCE, epsilon**0.6) * abs(true) + noise)
    for kinks, at in enumerate(off[np.argsort(-miss[off])][:EACH_ELEMENT_UP_TO].tolist()):
        if not np.isfinite(given.flat[at]) or prober.element(at, given.flat[at]).outcome != "kink":
            found = Comparison(given, tested, true[tested], len(off) - kinks, noise.max())
            return found, prober.element(at)
        tested.remove(at)
    return Comparison(given, tested, true[tested], 0, noise.max(initial=0)), None


def shape_problem(name: str, given: tuple[int, ...], wanted: tuple[int, ...]) -> tuple[str, str]:
    """What is wrong with a gradient's shape, and the usual mistake that gives it, if any does."""
    problem = f"The gradient for {name!r} has shape {given}, not the shape of its input, {wanted}."
    if given in (wanted[::-1], wanted[:-2] + wanted[:-3:-1]):
        return problem, " It is transposed."
    stretches = all(size in (1, other) for size, other in zip(wanted[::-1], given[::-1]))
    if len(given) >= len(wanted) and stretches and (axes := broadcast_axes(given, wanted)):
        listed = " and ".join(map(str, axes))
        return problem, f" A sum over axis {listed} is missing: the input was broadcast along it."
    return problem, ""
