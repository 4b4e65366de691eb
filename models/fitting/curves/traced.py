"""The user's formula as a graph, which gives its values and their slopes.

Derivatives by finite differences have half the digits, which is what stops most fits of a hard
curve short of the answer.
"""

import math
import threading
from collections.abc import Callable, Hashable
from functools import partial
from types import EllipsisType
from typing import Any

import numpy as np

import minigraph as mg
from minigraph.autodiff.rowwise import row_slopes
from minigraph.support.errors import DTypeError, ShapeError

from ..checks import Array
from ..design import Matrix

_MOST_SCRATCH_NODES, _LARGEST_CONSTANT = 5_000, 2**14
_threads = threading.local()

Formula = Callable[..., Any]


def placeholder_for(features: int) -> mg.Tensor:
    return mg.placeholder(mg.float64, [None, features] if features > 1 else [None], name="x")


def as_fed(X: Matrix) -> Array:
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


def values(f: Formula, X: Matrix, point: Array) -> Array:
    """The formula's values alone, for which one run on the interpreter is quickest."""
    with mg.Session(graph=mg.Graph(), compile=False) as session:
        fed, x = placeholder_for(X.shape[1]), as_fed(X)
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
    def __init__(self, x: mg.Tensor, parameters: list[mg.Tensor], y: mg.Tensor) -> None:
        slopes = row_slopes(y, parameters) or [mg.jvp(y, each, 1.0) for each in parameters]
        if any(node.attrs["types"] for node in x.graph.notes["calls of Python"]):
            slopes = [y * math.nan] * len(parameters)  # py_func has none, so take differences.
        # Kernels round differently, so a switch to them would change the loss during a fit.
        session = mg.Session(graph=x.graph, kernels="never")
        self._run = session.make_callable([y, *slopes], [x, *parameters])

    def __call__(self, x: Array, point: Array) -> Array:
        """A matrix of the formula's values, and below them their slopes by each parameter."""
        results = self._run(x, *point)
        _one_for_each_row(results[0], x)
        both = np.empty((len(results), len(x)))
        for row, value in enumerate(results):
            both[row] = value
        if math.isfinite(np.add.reduce(both, None)) or not np.isfinite(both[0]).any():
            return both
        # The chain rule makes 0 * inf of some slopes that exist, such as sqrt(a * x)'s at x = 0.
        for at in np.flatnonzero(~np.isfinite(both[1:]).all(axis=1)):
            step = 1e-8 * (abs(point[at]) or 1)
            moved = self._run(x, *point + step * (np.arange(len(point)) == at))[0]
            slopes = np.nan_to_num((moved - both[0]) / step, posinf=0, neginf=0)
            np.copyto(both[1 + at], slopes, where=~np.isfinite(both[1 + at]))
        return both


class _Scratch(mg.Graph):
    """A graph in which building a formula again gives the very same nodes, and at once."""

    def __init__(self) -> None:
        super().__init__()
        self.known: dict[Hashable, Any] = {}
        self.in_use = True
        """False once it holds something that is large, or that may differ the next time."""

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self.known:
            self.known[key] = make()
        return self.known[key]

    def apply(self, primitive: Any, *operands: Any, **attrs: Any) -> mg.Tensor:
        make = partial(super().apply, primitive, *operands, **attrs)
        if self.building.role != "forward" or primitive.name == "Placeholder":
            return make()
        key = id(primitive), *attrs, *map(self._key, [*operands, *attrs.values()])
        self.in_use &= not primitive.effects
        return self.once(key, make) if self.in_use else make()

    def _key(self, item: Any) -> Hashable:
        """Equal for two operands or attributes only if they are."""
        match item:
            case mg.Tensor():
                return id(item)
            case np.ndarray() | np.generic() if item.nbytes <= _LARGEST_CONSTANT:
                return item.dtype, item.shape, item.tobytes()
            case None | int() | float() | str() | np.dtype() | EllipsisType():
                return repr(item)
            case tuple() | list():
                return type(item), *map(self._key, item)
            case slice():
                return slice, *map(self._key, (item.start, item.stop, item.step))
        self.in_use = False
        return None


def trace(f: Formula, features: int, count: int) -> Traced:
    """For `count` parameters. Differentiating takes longer than a small fit, so the result is kept.
    The formula is still called for every fit, since what it closes over may have changed."""
    graph = _threads.graph = getattr(_threads, "graph", None) or _Scratch()
    try:
        with graph.as_default():
            shapes = [(None, features) if features > 1 else (None,), *[()] * count]
            x, *ws = graph.once((*shapes,), lambda: [mg.placeholder(mg.float64, s) for s in shapes])
            y = apply(f, x, ws)
        return graph.once((y, x), partial(Traced, x, ws, y))  # type: ignore[no-any-return]
    finally:
        if not graph.in_use or len(graph.nodes) > _MOST_SCRATCH_NODES:
            _threads.graph = None
