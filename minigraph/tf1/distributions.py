"""`tf.distributions`. Gradients pass through a normal sample to its `loc` and `scale`."""

import math
from typing import Any

import minigraph as mg

from .. import primitives as p
from ..core import Tensor
from ..core.errors import DTypeError, InvalidArgumentError, refuse
from ..core.graph import shared_dtype
from ..ops.sizes import all_sizes

__all__ = ["Bernoulli", "Categorical", "MultivariateNormalDiag", "Normal", "kl_divergence"]


class _Distribution:
    def __init__(self, allow_nan_stats: bool = True, name: Any = None, **unsupported: None) -> None:
        refuse(type(self).__name__, **unsupported)

    def prob(self: Any, value: Any, name: str | None = None) -> Tensor:
        return mg.exp(self.log_prob(value), name)

    def sample(self: Any, sample_shape: Any = (), seed: Any = None, name: Any = None) -> Tensor:
        sizes = mg.concat([mg.to_int32(all_sizes(sample_shape)), mg.shape(self.mode())], 0)
        return mg.identity(self._drawn(sizes, seed), name)

    def kl_divergence(self: Any, other: Any, name: str | None = None) -> Tensor:
        return kl_divergence(self, other, name=name)


def kl_divergence(distribution_a: Any, distribution_b: Any, *, name: str | None = None) -> Tensor:
    """The Kullback-Leibler divergence between two distributions of one kind."""
    if type(distribution_a) is not type(distribution_b):
        raise DTypeError(f"Expected two of one kind, not {distribution_a} and {distribution_b}.")
    return mg.identity(distribution_a._divergence(distribution_b), name)


class Normal(_Distribution):
    """A normal distribution for each element."""

    _EVENT_AXES: tuple[int, ...] = ()

    def __init__(self, loc: Any, scale: Any, **options: Any) -> None:
        super().__init__(**options)
        dtype = shared_dtype([loc, scale], True)
        self.loc, self.scale = mg.convert_to_tensor(loc, dtype), mg.convert_to_tensor(scale, dtype)

    def _drawn(self, shape: Tensor, seed: int | None) -> Tensor:
        return mg.random_normal(shape, self.loc, self.scale, self.loc.dtype, seed)

    def log_prob(self, value: Any, name: str | None = None) -> Tensor:
        twice = mg.square((value - self.loc) / self.scale) + math.log(math.tau)
        return mg.reduce_sum(-twice / 2 - mg.log(self.scale), self._EVENT_AXES, name=name)

    def entropy(self) -> Tensor:
        return mg.reduce_sum(mg.log(self.stddev() * math.sqrt(math.tau * math.e)), self._EVENT_AXES)

    def _divergence(self, other: "Normal") -> Tensor:
        ratio, gap = self.scale / other.scale, (self.loc - other.loc) / other.scale
        return mg.reduce_sum((ratio**2 + gap**2 - 1) / 2 - mg.log(ratio), self._EVENT_AXES)

    def stddev(self) -> Tensor:
        return self.scale + mg.zeros_like(self.loc)

    def variance(self) -> Tensor:
        return self.stddev() ** 2

    mean = mode = lambda self: self.loc + mg.zeros_like(self.scale)


class MultivariateNormalDiag(Normal):
    """Independent normal values, which along the last axis count as one event."""

    _EVENT_AXES = (-1,)

    def __init__(self, loc: Any = 0.0, scale_diag: Any = 1.0, **options: Any) -> None:
        super().__init__(loc, scale_diag, **options)


class Categorical(_Distribution):
    """One of the classes along the last axis, with the probabilities softmax(logits)."""

    def __init__(
        self, logits: Any = None, probs: Any = None, dtype: Any = "int32", **rest: Any
    ) -> None:
        super().__init__(**rest)
        if (logits is None) == (probs is None):
            raise InvalidArgumentError("Give a distribution one of logits and probs.")
        self.logits = mg.log(probs) if logits is None else mg.convert_to_tensor(logits)
        self.probs = mg.nn.softmax(logits) if probs is None else mg.convert_to_tensor(probs)
        self._logs, self.dtype = mg.nn.log_softmax(self.logits), dtype

    def _drawn(self, shape: Tensor, seed: int | None) -> Tensor:
        sizes = mg.concat([shape, mg.shape(self._logs)[-1:]], 0)
        gumbel = -mg.log(-mg.log(mg.random_uniform(sizes, 0, 1, mg.float64, seed)))
        return mg.cast(mg.argmax(mg.to_double(self._logs) + gumbel, -1), self.dtype)

    def _expected(self, weights: Tensor, logs: Tensor) -> Tensor:
        # A class that cannot occur adds nothing, though its log is infinite.
        return mg.reduce_sum(mg.where(mg.equal(weights, 0), 0, weights * logs), -1)

    def log_prob(self, value: Any, name: str | None = None) -> Tensor:
        return mg.identity(self._expected(self._weights(value), self._logs), name)

    def _weights(self, value: Any) -> Tensor:
        at, classes = mg.cast(value, mg.int64), self._logs.size_along(-1)
        at = at.apply(p.REQUIRE, (at >= 0) & (at < classes), problem="A value is not a class.")
        return mg.one_hot(at, classes, dtype=self._logs.dtype)

    def entropy(self) -> Tensor:
        return -self._expected(mg.exp(self._logs), self._logs)

    def mode(self) -> Tensor:
        return mg.cast(mg.argmax(self._logs, -1), self.dtype)

    def _divergence(self, other: "Categorical") -> Tensor:
        return self._expected(mg.exp(self._logs), self._logs - other._logs)


class Bernoulli(Categorical):
    """1 with the probability sigmoid(logits), and otherwise 0."""

    def __init__(self, logits: Any = None, probs: Any = None, *args: Any, **options: Any) -> None:
        pair = None if logits is None else mg.stack([mg.zeros_like(logits), logits], -1)
        super().__init__(pair, None if probs is None else _both(probs), *args, **options)
        self.logits, self.probs = self.logits[..., 1] - self.logits[..., 0], self.probs[..., 1]

    def _weights(self, value: Any) -> Tensor:
        return _both(mg.cast(value, self._logs.dtype))

    def mean(self) -> Tensor:
        return self.probs


def _both(chance: Any) -> Tensor:
    return mg.stack([1 - mg.convert_to_tensor(chance), chance], -1)
