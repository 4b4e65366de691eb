"""The loss of a regression as a graph, and its gradient worked out by hand to compare with."""

import threading

import numpy as np

import minigraph as mg

from .basis import Basis
from .checks import Array
from .data import Data


class Objective:
    """mean(weights * (terms @ parameters - y)**2) + sum((penalty @ parameters)**2).

    The terms are those of `basis`, made from the features `x`. With no basis, they are fed. The
    parameters are a variable that begins at `start` or, with no start, are fed in any size.
    """

    def __init__(
        self, basis: Basis | None, start: Array | None, weighted: bool, penalty: Array | None
    ) -> None:
        self.graph, self.penalty = mg.Graph(), penalty
        with self.graph.as_default():
            self.x = mg.placeholder(mg.float64, [None, basis and len(basis.centre)], name="x")
            self.y = mg.placeholder(mg.float64, [None], name="y")
            self.weights = mg.placeholder(mg.float64, [None], name="weights") if weighted else None
            if start is None:
                self.parameters = mg.placeholder(mg.float64, [None], name="parameters")
            else:
                self.parameters = mg.Variable(start, name="parameters")
            terms = _terms(self.x, basis) if basis else self.x
            errors = mg.square(mg.matmul(terms, self.parameters, name="prediction") - self.y)
            self.loss = mg.reduce_mean(self.weights * errors if weighted else errors, name="mse")
            if penalty is not None:
                self.loss += mg.reduce_sum(mg.square(penalty @ self.parameters), name="penalty")
            (self.gradient,) = mg.gradients(self.loss, [self.parameters])

    def feeds(self, x: Array, data: Data) -> dict[mg.Tensor, Array]:
        fed = {self.x: x, self.y: data.y}
        return fed if self.weights is None else fed | {self.weights: data.relative_weights}

    def analytic_gradient(self, parameters: Array, terms: Array, data: Data) -> Array:
        """2 mean(weight * residual * term k) for parameter k, as `cubic.py` derives it."""
        gradient = 2 * data.mean((terms @ parameters - data.y)[:, None] * terms)
        if self.penalty is not None:
            gradient += 2 * self.penalty.T @ (self.penalty @ parameters)
        return gradient


def _terms(x: mg.Tensor, basis: Basis) -> mg.Tensor:
    """`basis.terms` as graph ops."""
    z = mg.divide(x - basis.centre, basis.scale, name="z")
    powers = [z if basis.intercept else x / basis.scale]
    for power in range(2, basis.degree + 1):
        powers.append(mg.multiply(powers[-1], z, name=f"power_{power}"))
    terms = powers[0]
    if basis.degree > 1:
        terms = mg.reshape(mg.stack(powers, axis=2), [-1, len(basis.centre) * basis.degree])
        if not (present := np.arange(basis.degree) < basis.degrees[:, None]).all():
            terms = mg.gather(terms, np.flatnonzero(present), axis=1)
    return mg.concat([mg.ones_like(x[:, :1]), terms], 1, name="terms") if basis.intercept else terms


# Building and compiling take longer than a small fit, so each thread keeps one compiled graph.
_compiled = threading.local()


def squares_and_gradient(parameters: Array, rows: Array) -> Array:
    """The sum of squared errors of rows [terms, y], followed by its gradient."""
    if not hasattr(_compiled, "run"):
        objective = Objective(None, None, False, None)
        # Kernels round differently, so a switch to them would make a fit depend on earlier ones.
        _compiled.run = mg.Session(graph=objective.graph, kernels="never").make_callable(
            [objective.loss, objective.gradient], [objective.x, objective.y, objective.parameters]
        )
    means: Array = np.append(*_compiled.run(rows[:, :-1], rows[:, -1], parameters))
    return len(rows) * means
