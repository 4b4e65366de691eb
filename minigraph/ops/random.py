"""Random tensors. Each op draws afresh on every run, from a stream of its own.

With a graph seed, an op seed or both, a new Session repeats the same draws.
"""

import operator
from collections.abc import Iterable

from .. import primitives as p
from ..core import DTypeLike, Size, Tensor, TensorLike, dtypes
from ..core.context import TOP_LEVEL
from ..core.dtypes import as_dtype, float32
from ..core.errors import DTypeError, InvalidArgumentError
from ..core.graph import convert_to_tensor
from . import arrays
from .graphs import get_default_graph, name_scope, op_scope
from .math import add, cast, floor, is_finite, log
from .reductions import argmax, reduce_max
from .sizes import ShapeLike, all_sizes

__all__ = [
    "multinomial", "random_crop", "random_normal", "random_shuffle", "random_uniform",
    "set_random_seed", "truncated_normal",
]  # fmt: skip


def set_random_seed(seed: int | None) -> None:
    """Make the random ops built from now on in the default graph repeatable."""
    get_default_graph().seed = None if seed is None else operator.index(seed)


def _draw(distribution: str, shape: ShapeLike, dtype: DTypeLike, seed: int | None) -> Tensor:
    dtype, graph = as_dtype(dtype), get_default_graph()
    if dtype == dtypes.float16:
        wide = _draw(distribution, shape, float32, seed)
        # Rounding to the nearest could take a uniform value up to 1.
        return cast(floor(wide * 2048) / 2048 if distribution == "uniform" else wide, dtype)
    if dtype.kind != "f":
        raise DTypeError(f"Random {distribution} values are floats, not {dtype}.")
    # Counting random ops, not all nodes, keeps the draws the same when other ops are added.
    earlier = graph.notes["random streams"]
    seeds = (graph.seed or 0, len(earlier), 0) if seed is None else (graph.seed or 0, seed, 1)
    seeded = seed is not None or graph.seed is not None
    key = tuple(operator.index(part) % 2**63 for part in seeds) if seeded else None
    counters = getattr(graph.building.block, "counters", ())
    with graph.building.setting(block=TOP_LEVEL):
        stream = graph.apply(p.STREAM, dtype=dtypes.int64, seeds=key)
    earlier[stream] = key
    options = {"distribution": distribution, "shape": all_sizes(shape), "dtype": dtype}
    return stream.apply(p.RANDOM, *counters, **options)


def random_normal(
    shape: ShapeLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Values from a normal distribution."""
    with name_scope(name, "random_normal", [shape, mean, stddev]) as scope:
        return add(_draw("normal", shape, dtype, seed) * stddev, mean, scope)


def truncated_normal(
    shape: ShapeLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normal values, drawn again if they are more than two standard deviations out."""
    with name_scope(name, "truncated_normal", [shape, mean, stddev]) as scope:
        return add(_draw("truncated_normal", shape, dtype, seed) * stddev, mean, scope)


def random_uniform(
    shape: ShapeLike,
    minval: TensorLike = 0,
    maxval: TensorLike | None = None,
    dtype: DTypeLike = float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Values spread evenly from `minval` up to `maxval`, which for floats defaults to 1."""
    whole = as_dtype(dtype).kind in "iu"
    if whole and maxval is None:
        raise InvalidArgumentError("Random integers need a maxval.")
    with name_scope(name, "random_uniform", [shape, minval, maxval]) as scope:
        draw = _draw("uniform", shape, dtypes.float64 if whole else dtype, seed)
        low, high = (
            convert_to_tensor(x, None if isinstance(x, Tensor) else dtype)
            for x in (minval, 1 if maxval is None else maxval)
        )
        if not whole:
            return add(draw * (high - low), low, scope)
        span = cast(high, dtypes.float64) - cast(low, dtypes.float64)
        span = span.apply(p.REQUIRE, span > 0, problem="maxval must be above minval.")
        return cast(cast(floor(draw * span), dtypes.int64) + cast(low, dtypes.int64), dtype, scope)


def random_shuffle(value: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows in a random order."""
    with op_scope(name, "RandomShuffle", value) as (x, scope):
        rows = x.size_along(0)
        order = _draw("uniform", [rows], dtypes.float64, seed).apply(p.LARGEST_PLACES, count=rows)
        return arrays.gather(x, order, name=scope)


def random_crop(
    value: TensorLike, size: Iterable[Size], seed: int | None = None, name: str | None = None
) -> Tensor:
    """A block of shape `size` from a random place."""
    with name_scope(name, "random_crop", [value, size]) as scope:
        x, sizes = convert_to_tensor(value), all_sizes(list(size))
        x = x.apply(p.ENSURE_SHAPE, shape=(None,) * len(sizes))
        room = arrays.shape(x, out_type=dtypes.int64) - [cast(n, dtypes.int64) for n in sizes]
        room = room.apply(p.REQUIRE, room >= 0, problem="The crop is larger than the tensor.")
        starts = random_uniform([len(sizes)], 0, room + 1, dtypes.int64, seed)
        for axis, count in enumerate(sizes):
            at = starts[axis] + x.graph.apply(p.RANGE, size=count, dtype=dtypes.int64)
            x = arrays.gather(x, at, axis=axis)
        return arrays.identity(x, scope)


def categorical(
    logits: TensorLike,
    num_samples: Size,
    dtype: DTypeLike = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """For each row of a matrix, classes drawn with the probabilities softmax(logits)."""
    with name_scope(name, "categorical", [logits, num_samples]) as scope:
        x = cast(logits, dtypes.float64).apply(p.ENSURE_SHAPE, shape=(None, None))
        problem = "Each row of logits needs a finite one, and may have no NaN or +inf."
        x = x.apply(p.REQUIRE, is_finite(reduce_max(x, 1)), problem=problem)
        sizes = [x.size_along(0), num_samples, x.size_along(1)]
        # The largest logit after Gumbel noise is a draw from their softmax.
        noisy = x[:, None] - log(-log(_draw("uniform", sizes, dtypes.float64, seed)))
        return argmax(noisy, 2, scope, output_type=dtypes.int64 if dtype is None else dtype)


def multinomial(
    logits: TensorLike,
    num_samples: Size,
    seed: int | None = None,
    name: str | None = None,
    output_dtype: DTypeLike = None,
) -> Tensor:
    """The older name of `random.categorical`."""
    return categorical(logits, num_samples, output_dtype, seed, name or "multinomial")
