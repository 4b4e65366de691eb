"""The user's formula as a graph, which gives its values and their slopes.

Derivatives by finite differences have half the digits, which is what stops most fits of a hard
curve short of the answer.
"""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import minigraph as mg
from minigraph.autodiff.rowwise import RowWise, row_slopes
from minigraph.support.errors import DTypeError, ShapeError

from ..checks import Array

_MOST_KEPT, _MOST_SCRATCH_NODES, _LARGEST_CONSTANT = 32, 2_000, 2**14
# Up to this many rows, a whole fit takes less time than a plan would save.
_FEW_ROWS = 2_000

Formula = Callable[..., Any]
# From the parameters to a matrix of the formula's values, and below them their slopes by each.
Curve = Callable[[Array], Array]


def placeholder_for(row_shape: tuple[int, ...]) -> mg.Tensor:
    return mg.placeholder(mg.float64, [None, *row_shape], name="x")


def as_fed(X: Any) -> Array:
    """The features as a formula takes them: (rows,) for one, and (rows, features) for several."""
    return np.ascontiguousarray(X[:][:, 0] if X.shape[1] == 1 else X[:], np.float64)


def apply(f: Formula, x: mg.Tensor, parameters: Any) -> mg.Tensor:
    try:
        y = mg.convert_to_tensor(f(x, *parameters), mg.float64)
    except TypeError as error:
        raise DTypeError(
            "The formula is given float64 tensors, so it needs minigraph's ops, such as "
            f"mg.exp for np.exp or math.exp. {error}"
        ) from error
    return y + mg.zeros(mg.shape(x)[:1], mg.float64) if y.dims == () else y


def values(f: Formula, x: Array, point: Array) -> Array:
    """The formula's values alone, for which one run on the interpreter is quickest."""
    with mg.Session(graph=mg.Graph(), compile=False) as session:
        fed = placeholder_for(x.shape[1:])
        y = apply(f, fed, [mg.constant(value, mg.float64) for value in point])
        return _one_for_each_row(session.run(y, {fed: x}), x)


def _one_for_each_row(values: Array, x: Array) -> Array:
    if values.shape != (len(x),):
        raise ShapeError(
            f"The formula must give one value a row, but for x of shape {x.shape} it gave "
            f"{values.shape}. Feature k is x[:, k]."
        )
    return values


class Traced:
    """A formula and its slopes. On many rows, or if it mixes them, a Session runs them."""

    def __init__(self, x: mg.Tensor, parameters: list[mg.Tensor], y: mg.Tensor, few: bool) -> None:
        slopes = row_slopes(y, parameters)
        results = [y, *(slopes or [mg.jvp(y, parameter, 1.0) for parameter in parameters])]
        self._row_wise = RowWise(x, parameters, results) if few and slopes else None
        if self._row_wise is None:
            # Kernels round differently, so a switch to them would change the loss during a fit.
            session = mg.Session(graph=x.graph, kernels="never")
            self._planned = session.make_callable(results, [x, *parameters])

    def on(self, x: Array) -> Curve:
        run = self._row_wise.on(x) if self._row_wise else lambda point: self._planned(x, *point)
        return partial(_curve, run, x)


def _curve(run: Callable[[Array], list[Array]], x: Array, point: Array) -> Array:
    results = run(point)
    _one_for_each_row(results[0], x)
    both = np.empty((len(results), len(x)))
    for row, value in enumerate(results):
        both[row] = value
    if math.isfinite(np.add.reduce(both, None)) or not np.isfinite(both[0]).any():
        return both
    # The chain rule makes 0 * inf of some slopes that exist, such as sqrt(a * x)'s at x = 0.
    for at in np.flatnonzero(~np.isfinite(both[1:]).all(axis=1)):
        step = 1e-8 * (abs(point[at]) or 1)
        moved = run(point + step * (np.arange(len(point)) == at))[0]
        slopes = np.nan_to_num((moved - both[0]) / step, posinf=0, neginf=0)
        np.copyto(both[1 + at], slopes, where=~np.isfinite(both[1 + at]))
    return both


class _Tracer(threading.local):
    """Differentiating and planning take longer than a small fit, so their results are kept.

    The formula is still called for every fit, since what it closes over may have changed. It is the
    nodes that it builds that have to match.
    """

    def __init__(self) -> None:
        self.kept: dict[Any, Traced] = {}
        self.graph = mg.Graph()
        self.inputs: dict[Any, list[mg.Tensor]] = {}

    def trace(self, f: Formula, count: int, shape: tuple[int, ...]) -> Traced:
        """For an x of this shape."""
        row_shape, few = shape[1:], shape[0] <= _FEW_ROWS
        if len(self.graph.nodes) > _MOST_SCRATCH_NODES:
            self.graph, self.inputs = mg.Graph(), {}
        with self.graph.as_default():
            if (count, row_shape) not in self.inputs:
                parameters = [mg.placeholder(mg.float64, []) for _ in range(count)]
                self.inputs[count, row_shape] = [placeholder_for(row_shape), *parameters]
            inputs, start = self.inputs[count, row_shape], len(self.graph.nodes)
            y = apply(f, inputs[0], inputs[1:])
        nodes = self.graph.nodes[start:]
        described = _structure(inputs, nodes, y)

        made = partial(Traced, inputs[0], inputs[1:], y, few)
        if described is None:
            # Its constants may be large, and the graph would hold on to them.
            self.graph, self.inputs = mg.Graph(), {}
            return made()
        key = (count, row_shape, few, described)
        if key not in self.kept:
            if len(self.kept) >= _MOST_KEPT:
                del self.kept[next(iter(self.kept))]
            self.kept[key] = made()
        return self.kept[key]


trace = _Tracer().trace


def _structure(inputs: list[mg.Tensor], nodes: list[mg.Tensor], y: mg.Tensor) -> Any:
    """A value that is equal for two graphs only if they compute alike, or None if none is cheap."""
    places = {node: at for at, node in enumerate(inputs + nodes)}

    def described(item: Any) -> Any:
        if isinstance(item, mg.Tensor):
            return "node", places[item]
        if isinstance(item, np.ndarray) and item.nbytes <= _LARGEST_CONSTANT:
            return item.dtype, item.shape, item.tobytes()
        if isinstance(item, tuple):
            return type(item), *map(described, item)
        if isinstance(item, slice):
            return slice, described((item.start, item.stop, item.step))
        if isinstance(item, int | str | np.dtype | None) or item is ...:
            return item
        raise LookupError

    try:
        steps = [
            (x.primitive, *map(places.__getitem__, x.inputs), *map(described, x.attrs.items()))
            for x in nodes
        ]
        return places[y], *steps
    except LookupError:
        return None
