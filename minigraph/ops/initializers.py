"""Initializers: functions from a shape and a dtype to a variable's first value."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..core import DTypeLike, Tensor
from ..core.dtypes import float32
from ..core.errors import InvalidArgumentError, ShapeError
from .arrays import reshape
from .linalg import matmul, svd
from .math import published
from .random import random_normal, random_uniform, truncated_normal
from .sizes import ShapeLike
from .sources import constant

__all__ = [
    "constant_initializer", "glorot_normal_initializer", "glorot_uniform_initializer",
    "ones_initializer", "orthogonal_initializer", "random_normal_initializer",
    "random_uniform_initializer", "truncated_normal_initializer", "variance_scaling_initializer",
    "zeros_initializer",
]  # fmt: skip

Initializer: TypeAlias = Callable[..., Tensor]
# The standard deviation of a standard normal distribution that is cut off at -2 and 2.
TRUNCATED_DEVIATION = 0.8796256610342398
_SHARE_OF_INPUTS = {"fan_in": 1, "fan_out": 0, "fan_avg": 0.5}


def _initializer(build: Callable[[Any, Any], Tensor], default_dtype: DTypeLike) -> Initializer:
    def initializer(
        shape: ShapeLike, dtype: DTypeLike = None, partition_info: None = None
    ) -> Tensor:
        return build(shape, default_dtype if dtype is None else dtype)

    return initializer


def constant_initializer(
    value: Any = 0, dtype: DTypeLike = float32, verify_shape: bool = False
) -> Initializer:
    """One value everywhere, or the given values."""
    return _initializer(lambda shape, t: constant(value, t, shape, "Const", verify_shape), dtype)


def zeros_initializer(dtype: DTypeLike = float32) -> Initializer:
    """All 0."""
    return constant_initializer(0, dtype)


def ones_initializer(dtype: DTypeLike = float32) -> Initializer:
    """All 1."""
    return constant_initializer(1, dtype)


def _normal(draw: Callable[..., Tensor]) -> Callable[..., Initializer]:
    def make(
        mean: float = 0.0, stddev: float = 1.0, seed: int | None = None, dtype: DTypeLike = float32
    ) -> Initializer:
        return _initializer(lambda shape, t: draw(shape, mean, stddev, t, seed), dtype)

    return published(make, f"{draw.__name__}_initializer", f"Values from `{draw.__name__}`.")


random_normal_initializer = _normal(random_normal)
truncated_normal_initializer = _normal(truncated_normal)


def random_uniform_initializer(
    minval: float = 0,
    maxval: float | None = None,
    seed: int | None = None,
    dtype: DTypeLike = float32,
) -> Initializer:
    """Values from `random_uniform`."""
    return _initializer(lambda shape, t: random_uniform(shape, minval, maxval, t, seed), dtype)


def variance_scaling_initializer(
    scale: float = 1.0,
    mode: str = "fan_in",
    distribution: str = "truncated_normal",
    seed: int | None = None,
    dtype: DTypeLike = float32,
) -> Initializer:
    """Values whose variance is `scale` over the number of inputs, of outputs, or their mean."""
    distributions = ("truncated_normal", "normal", "untruncated_normal", "uniform")
    if mode not in _SHARE_OF_INPUTS or distribution not in distributions or not scale > 0:
        raise InvalidArgumentError(
            f"Variance scaling takes a scale above 0, a mode of {list(_SHARE_OF_INPUTS)} and a "
            f"distribution of {list(distributions)}."
        )

    def build(shape: Sequence[int], dtype: DTypeLike) -> Tensor:
        sizes, share = list(shape) or [1], _SHARE_OF_INPUTS[mode]
        fan = max(math.prod(sizes[:-2]) * (share * sizes[-2:][0] + (1 - share) * sizes[-1]), 1)
        if distribution == "uniform":
            limit = math.sqrt(3 * scale / fan)
            return random_uniform(shape, -limit, limit, dtype, seed)
        if distribution == "untruncated_normal":
            return random_normal(shape, 0, math.sqrt(scale / fan), dtype, seed)
        return truncated_normal(shape, 0, math.sqrt(scale / fan) / TRUNCATED_DEVIATION, dtype, seed)

    return _initializer(build, dtype)


def _scaled(name: str, scale: float, mode: str, distribution: str) -> Callable[..., Initializer]:
    def make(seed: int | None = None, dtype: DTypeLike = float32) -> Initializer:
        return variance_scaling_initializer(scale, mode, distribution, seed, dtype)

    return published(make, f"{name}_initializer", f"Values of variance {scale} / {mode}.")


# Glorot's keep a layer's variance about level, and He's do so with relu.
glorot_uniform_initializer = _scaled("glorot_uniform", 1, "fan_avg", "uniform")
glorot_normal_initializer = _scaled("glorot_normal", 1, "fan_avg", "truncated_normal")
he_uniform_initializer = _scaled("he_uniform", 2, "fan_in", "uniform")
he_normal_initializer = _scaled("he_normal", 2, "fan_in", "truncated_normal")


def orthogonal_initializer(
    gain: float = 1.0, seed: int | None = None, dtype: DTypeLike = float32
) -> Initializer:
    """`gain` times a random matrix whose rows or columns, whichever are fewer, are orthonormal.

    All axes but the last count as rows.
    """

    def build(shape: Sequence[int], dtype: DTypeLike) -> Tensor:
        sizes = list(shape)
        if len(sizes) < 2:
            raise ShapeError(f"An orthogonal matrix needs at least two axes, not {sizes}.")
        _, u, v = svd(random_normal([math.prod(sizes[:-1]), sizes[-1]], dtype=dtype, seed=seed))
        return reshape(gain * matmul(u, v, transpose_b=True), sizes)

    return _initializer(build, dtype)


def by_name(name: str) -> Any:
    """A name is one of Keras's, whose random initializers have a smaller spread than TF1's."""
    spread = (-0.05, 0.05) if name == "random_uniform" else (0, 0.05)
    if (make := globals().get(f"{name}_initializer")) is None:
        raise InvalidArgumentError(f"There is no initializer called {name!r}.")
    return make(*spread) if name.startswith(("random_", "truncated_")) else make()
