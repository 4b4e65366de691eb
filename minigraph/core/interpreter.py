"""Evaluating a graph: visit the nodes in order, and call each one's NumPy function.

This is the definition of what a graph means. The compiler only gets the same answers sooner.

A run reads every variable as it was when the run began. Updates wait in `pending`, for the Session
to store together once nothing can go wrong any more.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import shapes
from .dtypes import Array, DType, to_array
from .errors import FAILURES, ShapeError, located
from .graph import ancestors, checked_shape
from .tensor import Operation, Tensor, replaced

Values: TypeAlias = dict[Tensor, Any]


class Session:
    """Keeps the variables' values between runs. `mg.Session` adds checks, and a compiler."""

    def __init__(self) -> None:
        self.variables: Values = {}

    def run(
        self, fetches: Sequence[Tensor | Operation], feed_dict: Values | None = None
    ) -> list[Any]:
        feeds = {x: to_array(value, x.dtype) for x, value in (feed_dict or {}).items()}
        run = Run(self.variables)
        values = run.evaluate([x if isinstance(x, Tensor) else x.node for x in fetches], feeds)
        self.variables.update(run.pending)
        values |= run.pending  # A variable that is fetched gives its value after the run.
        return [values[x].copy() if isinstance(x, Tensor) else None for x in fetches]


class Run:
    """One evaluation, which starts from the `stored` values of the variables."""

    def __init__(self, stored: Mapping[Tensor, Array]) -> None:
        self.stored = stored
        self.pending: Values = {}
        self.fed: set[Tensor] = set()
        self.awaited: set[Tensor] = set()  # What the program has put before an update on purpose.
        self.needed: set[Tensor] = set()  # So that an op with many outputs can skip the others.

    def evaluate(self, tensors: Iterable[Tensor], feeds: Mapping[Tensor, Any]) -> Values:
        """The values of `tensors` and of all that they need. A feed cuts the graph where it is."""
        self.fed = set(feeds)
        with np.errstate(all="ignore"):
            return self.execute(ancestors(tensors, stop_at=feeds), dict(feeds))

    def execute(self, nodes: Sequence[Tensor], values: Values) -> Values:
        self.needed.update(nodes)
        for node in nodes:
            if node not in values:
                for output, value in zip(node.outputs, self.compute(node, values)):
                    values.setdefault(output, value)
        return values

    def compute(self, node: Tensor, values: Mapping[Tensor, Any]) -> Sequence[Any]:
        """The value of each output of one op, given those of the nodes before it."""
        try:
            return self.call(node, self.up_to_date(node, values) if node.writes else values)
        except FAILURES as error:
            raise located(error, node) from None

    def call(self, node: Tensor, values: Mapping[Tensor, Any]) -> Sequence[Any]:
        primitive, inputs = node.primitive, [values[x] for x in node.inputs]
        # An attribute may stand for a size that was not known until now.
        attrs = replaced(node.attrs, lambda x: values[x].tolist(), lambda x: values[x].shape)
        if primitive.effects:
            result = primitive.value(self, node, *inputs, **attrs)
            return result if primitive.outputs else [result]
        if primitive.outputs:
            return [np.asarray(x) for x in primitive.value(*inputs, **attrs)]
        # The same checks as when the node was built, now that every size is known.
        shape = shapes.merge(checked_shape(node, [x.shape for x in inputs], attrs), node.dims)
        shapes.check_size(shape, node.dtype.itemsize)
        return [as_declared(primitive.value(*inputs, **attrs), shape, node.dtype)]

    def up_to_date(self, update: Tensor, values: Mapping[Tensor, Any]) -> Mapping[Tensor, Any]:
        """`values`, with the inputs of an update computed again if they come from a variable that
        it sets and that an earlier update has set already. That one would otherwise be lost."""

        def is_final(x: Tensor) -> bool:
            return x.has_effects or x.primitive.kind == "read" or x in self.fed or x in self.awaited

        latest = {x: self.pending[x] for x in update.writes if x in self.pending}
        changed: Values = {}
        current = ChainMap(changed, values)  # type: ignore[arg-type]
        for x in ancestors(update.inputs if latest else (), stop_at=is_final):
            if x.variable in latest and x not in self.fed:
                changed[x] = latest[x.variable]
            elif not (is_final(x) or x in changed or changed.keys().isdisjoint(x.needs)):
                changed.update(zip(x.outputs, self.compute(x, current)))
        self.awaited.update(update.after)
        return current


def as_declared(value: object, shape: tuple[Any, ...] | None, dtype: DType) -> Array:
    """What a primitive's `value` returned, as an array of the shape that its record promised."""
    array = np.asarray(value, dtype)
    if not shapes.compatible(array.shape, shape):
        raise ShapeError(
            f"The op's value has the shape {array.shape}, but its record says {shapes.show(shape)}."
            ' A Primitive that is not elementwise needs a `shape` rule, and kind="other".'
        )
    return array
