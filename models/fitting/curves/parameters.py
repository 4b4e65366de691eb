"""A formula's parameters: their names, first guesses, bounds and fixed values."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from minigraph.support.errors import InvalidArgumentError

from ..checks import Array, listed, one_of

MAX_PARAMETERS = 500
ParameterValues: TypeAlias = ArrayLike | Mapping[str, float | None]
Bounds: TypeAlias = Sequence[ParameterValues | None] | Mapping[str, Sequence[float | None]]


class Parameters(NamedTuple):
    names: list[str]
    start: Array
    low: Array
    high: Array
    """Equal to `low` for a parameter that is fixed."""
    given: Array
    """For each, whether its start is the user's."""
    default: Array
    """The start, had the user given none."""


def names_of(f: Callable[..., Any], p0: ParameterValues | None) -> list[str]:
    """The names of the arguments of `f` that follow x: as many as a list `p0` has values."""
    signature = inspect.signature(f)
    arguments = list(signature.parameters.values())[1:]
    named = [x for x in arguments if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    if not (count := len(named) if p0 is None or isinstance(p0, Mapping) else np.size(p0)):
        raise InvalidArgumentError(f"f{signature} needs parameters: name them, or list them in p0.")
    try:
        if not count == len(named) == len(arguments):
            signature.bind(*range(1 + count))
    except TypeError as error:
        raise InvalidArgumentError(
            f"p0 has {count} value(s), which do not suit f{signature}: {error}. The formula takes "
            "x and then one argument for each value in p0."
        ) from None
    return [named[at].name if at < len(named) else f"p{at}" for at in range(count)]


def checked(
    names: list[str], p0: ParameterValues | None, bounds: Any, fixed: Mapping[str, float] | None
) -> Parameters:
    if not 0 < len(names) <= MAX_PARAMETERS:
        raise InvalidArgumentError(f"A formula needs from 1 to {MAX_PARAMETERS} parameters.")
    if isinstance(bounds, Mapping):
        bounds = [{name: _pair(ends)[end] for name, ends in bounds.items()} for end in (0, 1)]
    lowest, highest = _pair(bounds)
    lows = _for_each(names, lowest, "bounds", -math.inf)
    highs = _for_each(names, highest, "bounds", math.inf)
    if p0 is not None and not isinstance(p0, Mapping) and np.size(p0) != len(names):
        raise InvalidArgumentError(f"p0 has {np.size(p0)} value(s), for {listed(names)}.")
    held = _for_each(names, dict(fixed) if fixed else None, "fixed")
    rows = []
    for guess, low, high, value in zip(_for_each(names, p0, "p0"), lows, highs, held):
        if value is not None:
            low = high = value
        if low > high:
            raise InvalidArgumentError(f"In the bounds {bounds}, a lowest is above its highest.")
        default = (low + high) / 2 if math.isfinite(high - low) else min(max(1.0, low), high)
        start = low if low == high else default if guess is None else guess
        if not (math.isfinite(start) and low <= start <= high):
            raise InvalidArgumentError(f"p0 must be finite, and lie within the bounds {bounds}.")
        rows.append((start, low, high, guess is not None, default))
    return Parameters(names, *map(np.array, zip(*rows)))


def _pair(bounds: Any) -> tuple[Any, Any]:
    """(lowest, highest), from such a pair, SciPy's `Bounds`, or None."""
    if bounds is None or hasattr(bounds, "lb"):
        return getattr(bounds, "lb", None), getattr(bounds, "ub", None)
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise InvalidArgumentError("bounds is one pair (lowest, highest), or a dict of such pairs.")
    return bounds[0], bounds[1]


def _for_each(names: list[str], given: Any, what: str, default: float | None = None) -> list[Any]:
    """A number for each name, from one for all, a list or a dict. None stands for the default."""
    if given is None:
        return [default] * len(names)
    if isinstance(given, Mapping):
        # IC50 stands for IC50[a], IC50[b] and so on.
        bases = [name.partition("[")[0] for name in names]
        for name in given:
            one_of(f"A name in {what}", name, list(dict.fromkeys(bases + names)))
        given = [given.get(name, given.get(base)) for name, base in zip(names, bases)]
    try:
        numbers = [default if x is None else float(x) for x in np.array(given, object).flat]
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"{what} holds numbers, not {given!r:.80}.") from None
    if any(x != x for x in numbers):
        raise InvalidArgumentError(f"{what} has NaN.")
    if len(numbers) not in (1, len(names)):
        raise InvalidArgumentError(f"{what} needs one number, or one for each of {listed(names)}.")
    return numbers * (len(names) // len(numbers))
