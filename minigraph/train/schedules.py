"""Counting training steps, and learning rates that follow the count."""

from collections.abc import Callable, Sequence
from typing import Any

from ..core import Scalar, Tensor, TensorLike, Variable, dtypes
from ..core.errors import InvalidArgumentError
from ..core.graph import Graph, convert_to_tensor, get_default_graph
from ..ops.arrays import gather, identity, stack
from ..ops.collecting import GraphKeys
from ..ops.graphs import name_scope, op_scope
from ..ops.math import cast, ceil, floor, maximum, minimum, published
from ..ops.reductions import reduce_sum

__all__ = [
    "create_global_step", "exponential_decay", "get_global_step", "get_or_create_global_step",
    "global_step", "inverse_time_decay", "piecewise_constant", "polynomial_decay",
]  # fmt: skip


def get_global_step(graph: Graph | None = None) -> Variable | None:
    """The variable in the collection GLOBAL_STEP, or else the one of that name, or else None."""
    graph = graph or get_default_graph()
    named = graph.get_collection(GraphKeys.GLOBAL_VARIABLES, "global_step:")
    return next(iter(graph.get_collection(GraphKeys.GLOBAL_STEP) + named), None)


def get_or_create_global_step(graph: Graph | None = None) -> Variable:
    """The graph's int64 step counter, to pass to `minimize`."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def create_global_step(graph: Graph | None = None) -> Variable:
    """A new step counter. A graph may have only one."""
    graph = graph or get_default_graph()
    if (step := get_global_step(graph)) is not None:
        raise InvalidArgumentError(f"The graph has a global step already.{step.built_at}")
    keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
    with graph.as_default(), graph.name_scope(None):
        return Variable(0, False, keys, name="global_step", dtype=dtypes.int64)


def global_step(sess: Any, global_step_tensor: Tensor) -> int:
    """A step counter's value in this Session."""
    return int(sess.run(global_step_tensor))


def _schedule(public_name: str, formula: Callable[..., Tensor], doc: str) -> Callable[..., Tensor]:
    def schedule(
        learning_rate: Scalar,
        global_step: TensorLike,
        decay_steps: Scalar,
        decay_rate: Scalar,
        staircase: bool = False,
        name: str | None = None,
    ) -> Tensor:
        default = public_name.title().replace("_", "")
        with name_scope(name or default, values=[learning_rate, global_step]) as scope:
            rate, t = _rate_and_periods(learning_rate, global_step, decay_steps)
            decayed = formula(rate, cast(decay_rate, rate.dtype), floor(t) if staircase else t)
            return identity(decayed, scope)

    doc += ", where t is global_step / decay_steps, which `staircase` rounds down."
    return published(schedule, public_name, doc)


exponential_decay = _schedule(
    "exponential_decay", lambda rate, k, t: rate * k**t, "learning_rate * decay_rate ** t"
)
inverse_time_decay = _schedule(
    "inverse_time_decay", lambda rate, k, t: rate / (1 + k * t), "The rate / (1 + decay_rate t)"
)


def polynomial_decay(
    learning_rate: Scalar,
    global_step: TensorLike,
    decay_steps: Scalar,
    end_learning_rate: Scalar = 0.0001,
    power: Scalar = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """A rate that falls to `end_learning_rate` in `decay_steps`, and stays there.

    With `cycle` it falls again, toward the next multiple of `decay_steps`.
    """
    with name_scope(name or "PolynomialDecay", values=[learning_rate, global_step]) as scope:
        rate, periods = _rate_and_periods(learning_rate, global_step, decay_steps)
        done = periods / maximum(ceil(periods), 1) if cycle else minimum(periods, 1)
        end = cast(end_learning_rate, rate.dtype)
        return identity((rate - end) * (1 - done) ** cast(power, rate.dtype) + end, scope)


def _rate_and_periods(start: Scalar, step: TensorLike, period: Scalar) -> tuple[Tensor, Tensor]:
    """The first rate as a float, and in its dtype, how many periods have passed."""
    if step is None:
        raise InvalidArgumentError("A decaying learning rate needs a global_step.")
    rate = convert_to_tensor(start)
    rate = rate if rate.dtype.kind == "f" else cast(rate, dtypes.float32)
    return rate, cast(step, rate.dtype) / cast(period, rate.dtype)


def piecewise_constant(
    x: TensorLike, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Tensor:
    """values[0] until x passes boundaries[0], then values[1] until it passes the next, and on."""
    if len(values) != len(boundaries) + 1:
        raise InvalidArgumentError("piecewise_constant() needs one more value than boundaries.")
    with op_scope(name, "PiecewiseConstant", x, boundaries, values) as (x, scope):
        passed = reduce_sum(cast(x[..., None] > list(boundaries), dtypes.int64), -1)
        return gather(stack(values), passed, name=scope)
