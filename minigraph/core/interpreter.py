"""Evaluating a graph: visit the nodes in order, and call each one's NumPy function.

This is the definition of what a graph means. The compiler only gets the same answers sooner.

A run reads every variable as it was when the run began. Updates wait in `pending`, for the Session
to store together once nothing can go wrong any more.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..support.attributes import map_attrs
from ..support.dtypes import Array
from ..support.errors import FAILURES, NotInitialisedError, located
from ..support.operands import as_declared, check_pairing, check_size
from .graph import Tensor, ancestors

Values: TypeAlias = dict[Tensor, Any]


class Run:
    """One evaluation. `stored` has the variables' values, and `guard` refuses a step to NaN."""

    def __init__(self, stored: Mapping[Tensor, Array], guard: bool = False) -> None:
        self.stored, self.guard = stored, guard
        self.pending: Values = {}
        self.schedule: list[Tensor] = []
        """The nodes being evaluated. A loop looks here, so as to keep only what will be read."""

    def evaluate(self, tensors: Iterable[Tensor], feeds: Mapping[Tensor, Any]) -> Values:
        """The values of `tensors` and of all that they need. A feed cuts the graph where it is."""
        values = dict(feeds)
        self.schedule = ancestors(tensors, stop_at=feeds)
        with np.errstate(all="ignore"):
            for node in self.schedule:
                if node not in values:
                    try:
                        for step in node.route(feeds):  # Nearly always just the node itself.
                            values[node] = values[step] = self.compute(step, values)
                    except FAILURES as error:
                        raise located(error, node) from None
        return values

    def compute(self, node: Tensor, values: Values) -> Any:
        """The value of one node, given those of the nodes before it."""
        primitive, inputs = node.primitive, [values[x] for x in node.inputs]
        # An attribute may stand for a size that was not known until now.
        attrs = map_attrs(node.attrs, lambda x: values[x].tolist(), lambda x: values[x].shape)
        if primitive.stateful:
            return primitive.value(self, node, *inputs, **attrs)
        # The same checks as when the node was built, now that every size is known.
        input_shapes = [initialised(x, values[x]).shape for x in node.inputs]
        shape = primitive.shape(*input_shapes, **attrs)
        check_size(shape, node.dtype, node)
        if primitive.compares:
            check_pairing(node, *input_shapes)
        return as_declared(primitive.value(*inputs, **attrs), shape, node.dtype)

    def latest(self, variable: Tensor) -> Any:
        """A variable's value after this run's updates so far. It is None until it has one."""
        return self.pending.get(variable, self.stored.get(variable))


def initialised(tensor: Tensor, value: Array | None) -> Array:
    if value is None:
        raise NotInitialisedError(f"{tensor.name!r} is not initialised.")
    return value
