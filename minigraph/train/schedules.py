"""Counting training steps, and learning rates that follow the count."""

from ..core.graph import Graph, Tensor, TensorLike, get_default_graph
from ..ops.math import cast, floor, multiply
from ..ops.tensors import convert_to_tensor, name_scope
from ..ops.variables import Variable
from ..support import dtypes
from ..support.errors import InvalidArgumentError


def get_or_create_global_step(graph: Graph | None = None) -> Variable:
    """The graph's int64 step counter, to pass to `minimize`."""
    graph = graph or get_default_graph()
    for variable in graph.variables:
        if isinstance(variable, Variable) and variable.label == "global_step":
            return variable
    with graph.as_default(), graph.name_scope(None):
        return Variable(0, trainable=False, name="global_step", dtype=dtypes.int64)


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
