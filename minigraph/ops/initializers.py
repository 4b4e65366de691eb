"""Initializers: functions from a shape and a dtype to a variable's first value."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from ..core.graph import Tensor
from ..support.dtypes import float32
from .random import random_normal, random_uniform, truncated_normal
from .sources import constant

__all__ = [
    "constant_initializer", "glorot_uniform_initializer", "ones_initializer",
    "random_normal_initializer", "random_uniform_initializer", "truncated_normal_initializer",
    "zeros_initializer",
]  # fmt: skip

Initializer: TypeAlias = Callable[..., Tensor]


def _initializer(build: Callable[[Any, Any], Tensor], default_dtype: Any) -> Initializer:
    def initializer(shape: Any, dtype: Any = None) -> Tensor:
        return build(shape, default_dtype if dtype is None else dtype)

    return initializer


def constant_initializer(
    value: Any = 0, dtype: Any = float32, verify_shape: bool = False
) -> Initializer:
    """One value everywhere, or the given values."""
    return _initializer(lambda shape, t: constant(value, t, shape, "Const", verify_shape), dtype)


def zeros_initializer(dtype: Any = float32) -> Initializer:
    """All 0."""
    return constant_initializer(0, dtype)


def ones_initializer(dtype: Any = float32) -> Initializer:
    """All 1."""
    return constant_initializer(1, dtype)


def random_normal_initializer(
    mean: float = 0.0, stddev: float = 1.0, seed: int | None = None, dtype: Any = float32
) -> Initializer:
    """Values from `random_normal`."""
    return _initializer(lambda shape, t: random_normal(shape, mean, stddev, t, seed), dtype)


def truncated_normal_initializer(
    mean: float = 0.0, stddev: float = 1.0, seed: int | None = None, dtype: Any = float32
) -> Initializer:
    """Values from `truncated_normal`."""
    return _initializer(lambda shape, t: truncated_normal(shape, mean, stddev, t, seed), dtype)


def random_uniform_initializer(
    minval: float = 0, maxval: float | None = None, seed: int | None = None, dtype: Any = float32
) -> Initializer:
    """Values from `random_uniform`."""
    return _initializer(lambda shape, t: random_uniform(shape, minval, maxval, t, seed), dtype)


def glorot_uniform_initializer(seed: int | None = None, dtype: Any = float32) -> Initializer:
    """Uniform within ±sqrt(6 / (inputs + outputs)), which keeps a layer's variance about level."""

    def build(shape: Any, dtype: Any) -> Tensor:
        sizes = list(shape) or [1]
        fans = math.prod(sizes[:-2]) * (sizes[-2:][0] + sizes[-1])
        limit = math.sqrt(6 / max(fans, 2))
        return random_uniform(shape, -limit, limit, dtype, seed)

    return _initializer(build, dtype)
