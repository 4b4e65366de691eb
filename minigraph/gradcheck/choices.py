"""Whether a move of the input changes a choice that the graph makes, such as which side of a relu.

Checking ops alone cannot tell. A `where` is then given its condition as it stands, and a kink that
is far from an op's own small input can still lie within a step of the whole graph's.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .. import primitives as p
from ..autodiff.stable import StableRun
from ..core import Array, Tensor
from ..core.dtypes import bool_
from ..core.errors import InvalidArgumentError
from ..core.interpreter import Values
from .probes import Probe, Prober, random_weights

# A move so short that only a point on the very edge of a condition is carried over it.
_LEAST_RELATIVE_MOVE, _LEAST_MOVE = 2.0**-50, 2.0**-200


class _NotingChoices(StableRun):
    """The choices of relu, abs and their kin show in the backward pass, as masks and signs."""

    def __init__(self, stored: Values) -> None:
        super().__init__(stored)
        self.choices: list[tuple[Tensor, bytes]] = []

    def call(self, node: Tensor, values: Mapping[Tensor, Any]) -> Sequence[Any]:
        results = super().call(node, values)
        if not node.primitive.outputs and (node.dtype == bool_ or node.primitive is p.SIGN):
            self.choices.append((node, results[0].tobytes()))
        return results


def changed_choice(prober: Prober, probe: Probe, step: float | None = None) -> Tensor | None:
    """A choice that changes within `step` along the probe, or else with the least of moves."""

    def choices(x: Array) -> list[tuple[Tensor, bytes]]:
        run = _NotingChoices(prober.replica.stored)
        with suppress(InvalidArgumentError):  # Moved out of what some op accepts.
            run.evaluate([prober.y, prober.gradient], prober.feed | {prober.x: np.asarray(x)})
        return run.choices

    start = prober.start
    if probe.element is None:
        move = random_weights(np.random.default_rng(0), start.shape) * start
    else:
        move = np.zeros(start.shape)
        move.flat[probe.element] = 1
    if step is None:
        move = np.sign(move) * (_LEAST_RELATIVE_MOVE * abs(start) + _LEAST_MOVE)
    here = choices(start)
    for x in (start + move * (step or 1), start - move * (step or 1)):
        for before, after in zip(here, choices(x)):
            if before != after:
                return before[0]
    return None
