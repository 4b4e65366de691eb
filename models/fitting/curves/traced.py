"""The user's formula as a graph, which gives its values and their slopes.

Derivatives by finite differences have half the digits, which is what stops most fits of a hard
curve short of the answer.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

import minigraph as mg
from minigraph.support.errors import DTypeError, ShapeError

from ..checks import Array


def placeholder_for(features: int) -> mg.Tensor:
    return mg.placeholder(mg.float64, [None] if features == 1 else [None, features], name="x")


def as_fed(X: Any) -> Array:
    """The features as a formula takes them: (rows,) for one, and (rows, features) for several."""
    return np.ascontiguousarray(X[:][:, 0] if X.shape[1] == 1 else X[:], np.float64)


def apply(f: Callable[..., Any], x: mg.Tensor, parameters: Any) -> mg.Tensor:
    try:
        y = mg.convert_to_tensor(f(x, *parameters), mg.float64)
    except TypeError as error:
        raise DTypeError(
            "The formula is given float64 tensors, so it needs minigraph's ops, such as "
            f"mg.exp for np.exp or math.exp. {error}"
        ) from error
    return y + mg.zeros(mg.shape(x)[:1], mg.float64) if y.shape.ndims == 0 else y


class Traced:
    def __init__(self, f: Callable[..., Any], count: int, features: int) -> None:
        with mg.Graph().as_default() as graph:
            x = placeholder_for(features)
            point = mg.placeholder(mg.float64, [count], name="parameters")
            self._y, self._fed = apply(f, x, mg.unstack(point)), [x, point]
        # Were it to move to kernels after enough fits, a fit's last bits would depend on others.
        self._session = mg.Session(graph=graph, kernels="never")
        self._values = self._session.make_callable(self._y, self._fed)

    @cached_property
    def _slopes(self) -> Callable[..., Array]:
        return self._session.make_callable(mg.jacobian(self._y, self._fed[1]), self._fed)

    def values(self, x: Array, point: Array) -> Array:
        values: Array = self._values(x, point)
        if values.shape != (len(x),):
            raise ShapeError(
                f"The formula must give one value a row, but for x of shape {x.shape} it "
                f"gave {values.shape}. Feature k is x[:, k]."
            )
        return values

    def slopes(self, x: Array, point: Array) -> Array:
        """(parameters, rows). A slope that does not exist counts as zero."""
        matrix = self._slopes(x, point).T
        if np.isfinite(matrix.sum()):
            return matrix
        # The chain rule makes 0 * inf of some slopes that exist, such as sqrt(a * x)'s at x = 0.
        for at in np.flatnonzero(~np.isfinite(matrix).all(axis=1)):
            step = 1e-8 * (abs(point[at]) or 1)
            moved = point + step * (np.arange(len(point)) == at)
            slopes = (self.values(x, moved) - self.values(x, point)) / step
            np.copyto(matrix[at], slopes, where=~np.isfinite(matrix[at]))
        return np.where(np.isfinite(matrix), matrix, 0)
