"""The slopes of a formula that works row by row, and a way to run it that needs no planning.

Its gradient by a scalar parameter is a sum over the rows, and the terms of that sum are a column of
its Jacobian. So one backward pass without its sums gives all of the columns.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Array, Tensor
from ..core.graph import ancestors
from .forms import stable_form
from .stable import StableBackward, StableRun


class _WithoutSums(StableBackward):
    may_be_fed = False

    def unbroadcast(self, node: Tensor, x: Tensor, gradient: Tensor) -> Tensor:
        return gradient


def row_slopes(y: Tensor, parameters: Sequence[Tensor]) -> list[Tensor] | None:
    """The slope of each element of `y` by each parameter, in shapes that broadcast to its own.
    None unless only elementwise ops on scalars and vectors lie between them."""
    affected = set(parameters)
    for node in ancestors([y]):
        if not affected.isdisjoint(node.needs):
            plain = node.primitive.kind == "elementwise" and not node.size_inputs
            if not plain or node.shape.ndims not in (0, 1):
                return None
            affected.add(node)
    backward = _WithoutSums([y], parameters)
    backward.run([y.graph.convert(1, y.dtype)])
    return [backward.adjoints[x] if x in backward.adjoints else x.filled(0) for x in parameters]


class RowWise:
    """`results` as a list of NumPy calls. On a few rows, planning takes longer than a fit."""

    def __init__(self, x: Tensor, parameters: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        self._x = x
        same: dict[Tensor, Tensor] = {}  # The step that has each node's value.
        varying = {y: list[Tensor]() for y in parameters}  # The inputs of what depends on those.
        for node in ancestors(results, values_only=True):
            for step in form.steps if (form := stable_form(node)) else [node]:
                inputs = [same.get(source, source) for source in step.inputs]
                stretches = step.primitive is p.BROADCAST and step.role != "forward"
                if stretches or (step.primitive is p.POWER and _number(inputs[1]) == 1):
                    same[step] = inputs[0]
                elif step.primitive is p.MULTIPLY and _number(inputs[0]) == 1:
                    same[step] = inputs[1]
                elif not varying.keys().isdisjoint(inputs):
                    varying[step] = inputs
            same[node] = same.get(step, step)
        needed = dict.fromkeys(same[node] for node in results)
        for node in reversed(varying):
            if node in needed:
                needed |= dict.fromkeys(varying[node])
        calls = [node for node in varying if node in needed and varying[node]]
        self._steady = [node for node in needed if node not in varying]
        """What no parameter affects, and so is computed once for a fit."""
        self._others = [y for y in self._steady if y is not x and y.primitive is not p.CONSTANT]
        places = {node: at for at, node in enumerate([*self._steady, *parameters, *calls])}
        self._calls = [(_function(node), [places[y] for y in varying[node]]) for node in calls]
        self._results = [places[same[node]] for node in results]

    def on(self, x: Array) -> Callable[[Array], list[Array]]:
        """The function from a vector of the parameters to the results."""
        known = StableRun({}).evaluate(self._others, {self._x: x}) if self._others else {self._x: x}
        steady = [known[y] if y in known else y.attrs["value"] for y in self._steady]
        return partial(self._run, steady)

    def _run(self, steady: list[Array], point: Array) -> list[Array]:
        values = steady + [point[at, ...] for at in range(len(point))]
        for function, places in self._calls:
            if len(places) == 2:
                values.append(function(values[places[0]], values[places[1]]))
            else:
                values.append(function(*map(values.__getitem__, places)))
        return [values[at] for at in self._results]


def _number(x: Tensor) -> float | None:
    """Its value if it is a constant scalar, or the difference of two, as in the power rule."""
    if x.primitive is p.SUBTRACT and all(y.primitive is p.CONSTANT for y in x.inputs):
        return None if x.dims else float(x.inputs[0].attrs["value"] - x.inputs[1].attrs["value"])
    return x.attrs["value"].item() if x.primitive is p.CONSTANT and not x.dims else None


def _function(node: Tensor) -> Callable[..., Any]:
    value = node.primitive.value
    if node.primitive is p.POWER and _number(node.inputs[1]) == 2:
        return lambda x, _: x * x
    if isinstance(value, np.ufunc) and not node.attrs:
        return value
    return lambda *inputs: np.asarray(value(*map(np.asarray, inputs), **node.attrs), node.dtype)
