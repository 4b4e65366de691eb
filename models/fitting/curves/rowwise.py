"""A formula's values and slopes on a few rows, where planning would take longer than the fit.

Most formulas work row by row. Their gradient by a parameter is a sum over the rows, and the terms
of that sum are the slopes that a fit needs. So this runs the backward pass without its sums.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import minigraph as mg
from minigraph.support.errors import ShapeError

from ..checks import Array

# With these left out of the backward pass, each row keeps its own share.
_RESIZING = ("SumTo", "BroadcastTo", "EnsureShape")


class NotRowWise(Exception):
    """Something other than an elementwise op lies between a parameter and the result."""


class RowWise:
    """The graph as a list of NumPy calls, each of which adds a value to a list of them."""

    def __init__(self, x: mg.Tensor, parameters: list[mg.Tensor], y: mg.Tensor, start: int) -> None:
        """The formula's nodes begin at `start` in their graph."""
        self._x, first = x, len(x.graph.nodes)
        results = [y, *mg.gradients(y, parameters, unconnected_gradients="zero")]

        self._constants: dict[mg.Tensor, Array] = {}
        same: dict[mg.Tensor, mg.Tensor] = {}
        varying: dict[mg.Tensor, list[mg.Tensor]] = {parameter: [] for parameter in parameters}
        for node in x.graph.nodes[start:]:
            for step in node.route(()):
                primitive, backward = step.primitive, step.id >= first
                inputs = [same.get(source, source) for source in step.inputs]
                if primitive.name == "Const":
                    self._constants[step] = step.attrs["value"]
                elif backward and primitive.name in _RESIZING:
                    same[step] = inputs[0]
                elif primitive.stateful or not varying.keys().isdisjoint(step.size_inputs):
                    raise NotRowWise
                elif backward and (equal := self._equal_input(step, inputs)) is not None:
                    same[step] = equal
                elif backward and inputs and all(source in self._constants for source in inputs):
                    self._constants[step] = _function(step)(*map(self._constants.get, inputs))
                elif inputs and (backward or not varying.keys().isdisjoint(inputs)):
                    varying[step] = inputs
            same[node] = same.get(step, step)

        results = [same.get(node, node) for node in results]
        needed = dict.fromkeys(results)
        for node in reversed(varying):
            if node in needed:
                needed |= dict.fromkeys(varying[node])
        calls = [node for node in varying if node in needed and varying[node]]
        self._steady = [node for node in needed if node not in varying]
        """What no parameter affects, and so is computed once for a fit."""
        places = {node: at for at, node in enumerate([*self._steady, *parameters, *calls])}
        self._calls = [(_function(node), [places[x] for x in varying[node]]) for node in calls]
        self._results = [places[node] for node in results]

    def _equal_input(self, node: mg.Tensor, inputs: list[mg.Tensor]) -> mg.Tensor | None:
        """The gradient of x**2 is written for any power, and most of it has nothing to do."""

        def holds(at: int, number: int) -> bool:
            value = self._constants.get(inputs[at])
            return value is not None and not value.ndim and value.item() == number

        name = node.primitive.name
        if name == "mul" and holds(0, 1):
            return inputs[1]
        if (name == "pow" and holds(1, 1)) or (name == "LogicalAnd" and holds(0, False)):
            return inputs[0]
        return inputs[2] if name == "Select" and holds(0, False) else None

    def on(self, x: Array) -> Callable[[Array], Array]:
        known = self._constants | {self._x: x}
        if others := [node for node in self._steady if node not in known]:
            with mg.Session(graph=self._x.graph, compile=False) as session:
                known |= zip(others, map(np.asarray, session.run(others, {self._x: x})))
        steady = [known[node] for node in self._steady]
        for value in steady:
            if value.shape not in ((), (1,), (len(x),)):
                raise ShapeError(
                    f"The formula must give one value a row, but for x of shape {x.shape} it uses "
                    f"an array of shape {value.shape}."
                )
        return partial(self._run, steady, len(x))

    def _run(self, steady: list[Array], rows: int, point: Array) -> Array:
        values = steady + [point[at, ...] for at in range(len(point))]
        for function, places in self._calls:
            if len(places) == 2:
                values.append(function(values[places[0]], values[places[1]]))
            else:
                values.append(function(*map(values.__getitem__, places)))
        both = np.empty((len(self._results), rows))
        for row, place in enumerate(self._results):
            both[row] = values[place]
        return both


def _function(node: mg.Tensor) -> Callable[..., Any]:
    value = node.primitive.value
    if node.primitive.kind != "elementwise" or node.attrs:
        raise NotRowWise
    if isinstance(value, np.ufunc):
        return value
    return lambda *inputs: np.asarray(value(*map(np.asarray, inputs)), node.dtype)
