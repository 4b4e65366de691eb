"""Optimizers, with TF1's formulas and defaults. Each builds one variable's step from ordinary ops.

Every run is locked, so `use_locking` is always honoured, and since a run reads variables as they
were when it began, so is `gate_gradients`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .. import primitives as p
from ..core import Operation, Scalar, Tensor, TensorLike, Variable, dtypes
from ..core.errors import DTypeError, InvalidArgumentError, refuse, user_line
from ..core.graph import convert_to_tensor, get_default_graph
from ..core.tensor import tensors_in
from ..ops.collecting import GraphKeys
from ..ops.dependencies import control_dependencies
from ..ops.gradients import gradients
from ..ops.graphs import name_scope
from ..ops.math import cast, maximum, sqrt, square
from ..ops.sizes import ShapeLike
from ..ops.sources import fill
from ..ops.state import assign_add, group
from ..support.arguments import listed
from .parts import Part, parts_reached

__all__ = [
    "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "GradientDescentOptimizer",
    "MomentumOptimizer", "Optimizer", "RMSPropOptimizer",
]  # fmt: skip


class Optimizer(ABC):
    """Turns a loss into an operation that takes one training step."""

    GATE_NONE, GATE_OP, GATE_GRAPH = 0, 1, 2
    _STEPS_ROWS_ALONE = True
    """Whether rows that `gather` did not read stay as they are, state and all."""

    def __init__(self, learning_rate: Scalar, name: str) -> None:
        self.learning_rate, self.name = learning_rate, name

    @cached_property
    def _slots(self) -> dict[tuple[Any, str], Variable]:
        return {}

    def minimize(
        self,
        loss: Tensor,
        global_step: Variable | None = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: None = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: TensorLike | None = None,
    ) -> Operation:
        """`compute_gradients`, then `apply_gradients`. A loss that is not a scalar is summed."""
        pairs = self.compute_gradients(
            loss, var_list, aggregation_method=aggregation_method, grad_loss=grad_loss
        )
        if all(gradient is None for gradient, _ in pairs):
            names = ", ".join(repr(variable.name) for _, variable in pairs[:5]) or "there are none"
            raise InvalidArgumentError(
                f"The loss depends on no trainable variable ({names}) in a way that has a "
                "gradient. Check that it is built from float Variables, and that no argmax, "
                f"comparison, integer cast or stop_gradient stands in between.{loss.built_at}"
            )
        return self.apply_gradients(pairs, global_step, name)

    def compute_gradients(
        self,
        loss: Tensor,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: None = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: TensorLike | None = None,
    ) -> list[tuple[Tensor | None, Variable]]:
        """A (gradient, variable) pair for each of `var_list`, by default the trainable ones."""
        refuse("compute_gradients", aggregation_method=aggregation_method)
        if not isinstance(loss, Tensor):
            raise DTypeError(f"The loss must be a tensor, not {loss!r}.\n  at {user_line()}")
        if var_list is None:
            var_list = loss.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
        listing = [var_list] if isinstance(var_list, Tensor) else list(var_list)
        variables: list[Any] = list(dict.fromkeys(tensors_in(listing)))
        weights = None if grad_loss is None else [grad_loss]
        return list(zip(gradients(loss, variables, weights), variables))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[TensorLike | None, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Operation:
        """The operation that steps each variable that has a gradient, and counts the step."""
        pairs = [(g, variable) for g, variable in grads_and_vars if g is not None]
        if not pairs or not all(isinstance(variable, Variable) for _, variable in pairs):
            raise InvalidArgumentError(
                "apply_gradients() needs (gradient, Variable) pairs, with at least one gradient "
                f"that is not None.\n  at {user_line()}"
            )
        with name_scope(name, self.name, [pairs[0][1]]) as scope:
            rate, updates = self._rate(), []
            for part, (_, variable) in zip(parts_reached(pairs, self._STEPS_ROWS_ALONE), pairs):
                with name_scope("update_" + variable.label):
                    step = self._step(variable, part, _like(variable, rate))
                    updates.append(part.subtract(variable, cast(step, variable.dtype)))
            updates += [assign_add(counter, 1) for counter in listed(global_step)]
            train = group(updates, name=scope)
        train.graph.add_to_collection(GraphKeys.TRAIN_OP, train)
        return train

    def variables(self) -> list[Variable]:
        """The optimizer's own state in the default graph, for `variables_initializer`."""
        return [x for x in self._slots.values() if x.graph is get_default_graph()]

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        """One piece of the state kept for `var`, such as "momentum", "m" or "v"."""
        return self._slots.get((var, name))

    @abstractmethod
    def _step(self, variable: Variable, part: Part, rate: Tensor) -> Tensor:
        """What to subtract from `variable`."""

    def _rate(self) -> Scalar:
        """The rate for this step, which all variables share."""
        return self.learning_rate() if callable(self.learning_rate) else self.learning_rate

    def _slot(self, variable: Variable, kind: str, start: float = 0.0) -> Variable:
        value = dtypes.to_array(start, p.working(variable.dtype))
        return self._state((variable, kind), f"{variable.label}/{self.name}", variable.shape, value)

    def _state(self, key: tuple[Any, str], name: str, shape: ShapeLike, start: Any) -> Variable:
        if key not in self._slots:
            with name_scope(None):
                # In a checkpoint its name leaves out the variable scope, as format 1 always has.
                saved_as = get_default_graph().unique_name(name)
                scope = get_default_graph().building.variable_scope
                label = scope.prefixed(name) if scope and scope.name else saved_as + "/"
                slot = Variable(fill(shape, start, name + "/start"), trainable=False, name=label)
            slot.optimizer, slot.saved_as = self.name, saved_as
            self._slots[key] = slot
        return self._slots[key]


def _like(variable: Variable, setting: Scalar) -> Tensor:
    """A setting, which may be a tensor of another float type, in the dtype of the step."""
    return cast(setting, p.working(variable.dtype))


@dataclass(eq=False)
class GradientDescentOptimizer(Optimizer):
    """w -= learning_rate * g."""

    learning_rate: Scalar
    use_locking: bool = False
    name: str = "GradientDescent"

    def _step(self, variable: Variable, part: Part, rate: Tensor) -> Tensor:
        return rate * part.g


@dataclass(eq=False)
class MomentumOptimizer(Optimizer):
    """Steps along a running sum of gradients, in which old ones fade by `momentum`."""

    learning_rate: Scalar
    momentum: Scalar
    use_locking: bool = False
    name: str = "Momentum"
    use_nesterov: bool = False

    def _step(self, variable: Variable, part: Part, rate: Tensor) -> Tensor:
        slot, momentum = self._slot(variable, "momentum"), _like(variable, self.momentum)
        velocity = part.set(slot, momentum * part.of(slot) + part.g)
        return rate * (part.g + momentum * velocity if self.use_nesterov else velocity)


@dataclass(eq=False)
class AdagradOptimizer(Optimizer):
    """Divides each gradient by the root of the sum of its squares so far."""

    learning_rate: Scalar
    initial_accumulator_value: float = 0.1
    use_locking: bool = False
    name: str = "Adagrad"

    def __post_init__(self) -> None:
        if self.initial_accumulator_value <= 0:
            raise InvalidArgumentError("initial_accumulator_value must be positive.")

    def _step(self, variable: Variable, part: Part, rate: Tensor) -> Tensor:
        slot = self._slot(variable, "accumulator", self.initial_accumulator_value)
        return rate * part.g / sqrt(part.set(slot, part.of(slot) + square(part.g)))


@dataclass(eq=False)
class RMSPropOptimizer(Optimizer):
    """Divides each gradient by the root of a moving mean of its squares."""

    learning_rate: Scalar
    decay: Scalar = 0.9
    momentum: Scalar = 0.0
    epsilon: Scalar = 1e-10
    use_locking: bool = False
    centered: bool = False
    name: str = "RMSProp"

    def _step(self, variable: Variable, part: Part, rate: Tensor) -> Tensor:
        spread = _moving_mean(part, self._slot(variable, "rms", 1.0), square(part.g), self.decay)
        if self.centered:
            mean = _moving_mean(part, self._slot(variable, "mg"), part.g, self.decay)
            # Under a steady gradient, rounding can take this variance below 0.
            spread = maximum(spread - square(mean), 0)
        slot = self._slot(variable, "momentum")
        scaled = rate * part.g / sqrt(spread + _like(variable, self.epsilon))
        return part.set(slot, _like(variable, self.momentum) * part.of(slot) + scaled)


def _moving_mean(part: Part, slot: Variable, value: Tensor, decay: Scalar) -> Tensor:
    return part.set(slot, _like(slot, decay) * part.of(slot) + _like(slot, 1 - decay) * value)


@dataclass(eq=False)
class AdamOptimizer(Optimizer):
    """A moving mean of the gradient over the root of that of its square, both freed of bias."""

    _STEPS_ROWS_ALONE = False  # As in TF1, every row's means fade, and every row moves.

    learning_rate: Scalar = 0.001
    beta1: Scalar = 0.9
    beta2: Scalar = 0.999
    epsilon: Scalar = 1e-8
    use_locking: bool = False
    name: str = "Adam"

    def _rate(self) -> Scalar:
        rate = cast(super()._rate(), dtypes.float64)
        return rate * sqrt(self._weight("beta2", self.beta2)) / self._weight("beta1", self.beta1)

    def _weight(self, name: str, beta: Scalar) -> Tensor:
        """1 - beta ** t, kept as the moving mean of 1. A stored beta ** t would sink among the
        subnormal floats, which CPUs are slow at."""
        one = convert_to_tensor(1, dtypes.float64)
        zero = dtypes.to_array(0, dtypes.float64)
        weight = self._state((one.graph, name), name + "_weight", (), zero)
        if weight not in (powers := one.graph.notes["Adam's powers"]):
            # What TensorFlow's checkpoints call the power, in the scope around this step's own.
            outer = re.sub("[^/]*/$", "", one.graph.building.scope)
            with name_scope(None):
                powers[weight] = one.graph.unique_name(f"{outer}{name}_power"), beta
        return _moving_mean(Part(one), weight, one, beta)

    def _step(self, variable: Variable, part: Part, rate: Tensor) -> Tensor:
        mean = _moving_mean(part, self._slot(variable, "m"), part.g, self.beta1)
        mean_square = _moving_mean(part, self._slot(variable, "v"), square(part.g), self.beta2)
        return rate * mean / (sqrt(mean_square) + _like(variable, self.epsilon))


@dataclass(eq=False)
class AdadeltaOptimizer(Optimizer):
    """Scales each gradient by the root of a moving mean of squared steps over that of its own."""

    learning_rate: Scalar = 0.001
    rho: Scalar = 0.95
    epsilon: Scalar = 1e-8
    use_locking: bool = False
    name: str = "Adadelta"

    def _step(self, variable: Variable, part: Part, rate: Tensor) -> Tensor:
        spread = _moving_mean(part, self._slot(variable, "accum"), square(part.g), self.rho)
        steps, epsilon = self._slot(variable, "accum_update"), _like(variable, self.epsilon)
        step = sqrt(part.of(steps) + epsilon) / sqrt(spread + epsilon) * part.g
        with control_dependencies([_moving_mean(part, steps, square(step), self.rho)]):
            return rate * step
