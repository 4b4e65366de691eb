"""Random values, as a pure function of a stream's position and each element's place.

So a run that fails can be replayed, a loop's gradient sees the draws that the loop made, and a
kernel can draw one element at a time. `draw` uses only arithmetic that IEEE 754 rounds one way,
so it gives the same bits on arrays and on the traced values of kernels, which `Any` stands for.
"""

import math
from typing import Any

import numpy as np

from ..core import Array, DType, Tensor, shapes
from ..core.dtypes import float32
from ..core.interpreter import Run
from ..core.primitive import Primitive

# The share of a normal distribution that lies within two standard deviations.
_WITHIN_TWO = math.erf(math.sqrt(2))
# sqrt(2) erfinv(x) / x = P(5.84 u - 1.92) / u, where u = (4 - log(1 - x^2)) ^ -1/2. This is P, by
# least squares on Chebyshev points, highest power first. It is right to 5e-7 of its value.
_NORMAL_QUANTILE = (
    -0.00566613908, -0.00463262533, 0.0285727247, 0.0202231895, -0.0657614001, -0.0397198963,
    0.0951779388, 0.0518490498, -0.102807665, -0.0649958764, 0.0910342466, 0.119815856,
    -0.0635087754, -0.424725891, 0.991802036,
)  # fmt: skip


def scrambled(key: Any) -> Any:
    """The output function of SplitMix64, on uint64."""
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9
    key = (key ^ key >> 27) * 0x94D049BB133111EB
    return key ^ key >> 31


def _bits(key: Any, place: Any) -> Any:
    """Two rounds of MurmurHash3's finaliser on uint32, each with half of the key."""
    for half in (key.astype(np.uint32), (key >> 32).astype(np.uint32)):
        place = place ^ half
        place = (place ^ place >> 16) * 0x85EBCA6B
        place = (place ^ place >> 13) * 0xC2B2AE35
    return place


def _log(x: Any) -> Any:
    """log(x) of a positive float, to 1e-8: its exponent, and a series in what is left."""
    whole, digits = (np.int32, 23) if x.dtype == float32 else (np.int64, 52)
    exponent = (x.view(whole) - int(x.dtype.type(math.sqrt(0.5)).view(whole))) >> digits
    rest = (x.view(whole) - (exponent << digits)).view(x.dtype)
    s = (rest - 1) / (rest + 1)
    z = s * s
    series = s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9)))))
    return exponent.astype(np.int32).astype(x.dtype) * math.log(2) + series


def draw(place: Any, stream: Any, *counters: Any, distribution: str, dtype: DType) -> Any:
    """The value of the elements that have these uint32 places."""
    key = scrambled(stream.astype(np.uint64))
    for counter in counters:
        key = scrambled(key + counter.astype(np.uint64))
    # A multiple of the spacing in [0, 1).
    spacing, uniform = 2.0**-24, (_bits(key, place) >> 8).view(np.int32).astype(dtype) * 2.0**-24
    if dtype != float32:
        further = (_bits(scrambled(key), place) >> 4).view(np.int32).astype(dtype)
        spacing, uniform = 2.0**-52, uniform + further * 2.0**-52
    if distribution == "uniform":
        return uniform
    x = uniform * 2 - 1 + spacing
    x = x * (_WITHIN_TWO - 1e-6) if distribution == "truncated_normal" else x
    root = np.sqrt(4 - _log((1 - x) * (1 + x)))
    t, polynomial = 5.84 / root - 1.92, _NORMAL_QUANTILE[0]
    for coefficient in _NORMAL_QUANTILE[1:]:
        polynomial = t * polynomial + coefficient
    return x * root * polynomial


def drawn(*position: Array, distribution: str, shape: tuple[int, ...], dtype: DType) -> Any:
    size = math.prod(shape)
    if size > 2**32:
        raise ValueError("One random op draws 2**32 values at most.")
    places = np.arange(size, dtype=np.uint32).reshape(shape)
    return draw(places, *position, distribution=distribution, dtype=dtype)


def _advance(run: Run, node: Tensor, **_: object) -> Array:
    run.pending[node] = run.stored[node] + 1
    return run.stored[node]


# An int64 that the Session keeps for each random op, and that each run of the op adds 1 to.
STREAM = Primitive("random", _advance, shape=lambda **_: (), effects=True)
# Its inputs are a stream, and the counter of each loop that it is inside.
RANDOM = Primitive(
    "draw", drawn, None, shapes.declared, "other", "i", form="inline", can_fail=False, cost=60
)
