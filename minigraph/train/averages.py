"""Slowly moving copies of variables, for target networks and steadier predictions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..core import Operation, Scalar, Tensor, Variable
from ..core.errors import DTypeError, refuse, user_line
from ..ops.collecting import GraphKeys, get_collection
from ..ops.graphs import name_scope
from ..ops.math import cast, maximum
from ..ops.scopes import get_variable_scope
from ..ops.sources import zeros_like
from ..ops.state import assign_sub, global_variables, group, trainable_variables


@dataclass(eq=False)
class ExponentialMovingAverage:
    """Keeps `average = decay * average + (1 - decay) * value` for some tensors.

    With `num_updates` the decay is at most (1 + num_updates) / (10 + num_updates).
    """

    decay: Scalar
    num_updates: Scalar | None = None
    zero_debias: bool = False
    name: str = "ExponentialMovingAverage"

    def __post_init__(self) -> None:
        refuse("ExponentialMovingAverage", zero_debias=self.zero_debias)
        self._averages: dict[Tensor, Variable] = {}

    def apply(self, var_list: Iterable[Tensor] | None = None) -> Operation:
        """The operation that moves the averages, by default those of the trainable variables.

        A variable's average starts at its initial value, and any other tensor's at 0.
        """
        tensors = list(dict.fromkeys(trainable_variables() if var_list is None else var_list))
        with name_scope(self.name, values=tensors) as scope:
            return group([self._update(x) for x in tensors], name=scope)

    def _update(self, x: Tensor) -> Tensor:
        if not isinstance(x, Tensor) or x.dtype.kind != "f":
            raise DTypeError(f"Only float tensors are averaged, not {x}.\n  at {user_line()}")
        if x not in self._averages:
            with name_scope(None):
                start = x if isinstance(x, Variable) else zeros_like(x)
                self._averages[x] = Variable(start, trainable=False, name=self.average_name(x))
            if isinstance(x, Variable):
                x.graph.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, x)
        average, share = self._averages[x], cast(1 - self.decay, x.dtype)
        if self.num_updates is not None:
            share = maximum(share, cast(9 / (10 + cast(self.num_updates, "float64")), x.dtype))
        return assign_sub(average, (average - x) * share)

    def average(self, var: Tensor) -> Variable | None:
        """The variable that holds the average of `var`, once `apply` has made it."""
        return self._averages.get(var)

    def average_name(self, var: Tensor) -> str:
        """What that variable is called, or would be."""
        if var in self._averages:
            return self._averages[var].label
        return get_variable_scope().prefixed(f"{var.label}/{self.name}")

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, Variable]:
        """A `var_list` for a Saver that restores each averaged variable from its average."""
        if moving_avg_variables is None:
            listed = get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES)
            moving_avg_variables = trainable_variables() + listed
        averaged = {self.average_name(x): x for x in moving_avg_variables}
        done = set(averaged.values())
        return {x.label: x for x in global_variables() if x not in done} | averaged
