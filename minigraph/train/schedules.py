"""Counting training steps, and learning rates that follow the count."""

from collections.abc import Sequence
from typing import Any

from ..core.graph import Graph, Tensor, TensorLike, get_default_graph
from ..ops.arrays import gather, stack
from ..ops.collecting import GraphKeys
from ..ops.math import cast, floor, multiply
from ..ops.reductions import reduce_sum
from ..ops.tensors import convert_to_tensor, name_scope
from ..ops.variables import Variable
from ..support import dtypes
from ..support.errors import InvalidArgumentError


def get_global_step(graph: Graph | None = None) -> Variable | None:
    """The variable in the collection GLOBAL_STEP, or else the one of that name, or else None."""
    graph = graph or get_default_graph()
    named = [variable for variable in graph.variables if variable.label == "global_step"]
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


def exponential_decay(
    learning_rate: TensorLike,
    global_step: TensorLike,
    decay_steps: TensorLike,
    decay_rate: TensorLike,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """learning_rate * decay_rate ** (global_step / decay_steps); `staircase` floors the power."""
    if global_step is None:
        raise InvalidArgumentError("exponential_decay() needs a global_step.")
    with name_scope(name, "ExponentialDecay", [learning_rate, global_step]) as scope:
        rate = convert_to_tensor(learning_rate)
        rate = rate if rate.dtype.kind == "f" else cast(rate, dtypes.float32)
        periods = cast(global_step, rate.dtype) / cast(decay_steps, rate.dtype)
        power = floor(periods) if staircase else periods
        return multiply(rate, cast(decay_rate, rate.dtype) ** power, scope)


def piecewise_constant(
    x: TensorLike, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None
) -> Tensor:
    """values[0] until x passes boundaries[0], then values[1] until it passes the next, and on."""
    if len(values) != len(boundaries) + 1:
        raise InvalidArgumentError("piecewise_constant() needs one more value than boundaries.")
    with name_scope(name, "PiecewiseConstant", [x, boundaries, values]) as scope:
        x = convert_to_tensor(x)
        passed = reduce_sum(cast(x[..., None] > list(boundaries), dtypes.int64), -1)
        return gather(stack(values), passed, name=scope)
