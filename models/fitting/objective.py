"""The loss of a regression as a graph, and its gradient worked out by hand to compare with."""

import threading

import numpy as np

import minigraph as mg

from .basis import Basis
from .checks import Array


class Objective:
    """mean(weights * (terms @ parameters - y)**2) + sum((penalty @ parameters)**2).

    The terms are those of `basis`, made from the features `x`. With `standard`, a mean and a spread
    for each, they are standardised. The parameters are a variable that begins at `start`. With no
    basis and no start, terms and parameters are both fed, in any size.
    """

    def __init__(
        self,
        basis: Basis | None = None,
        start: Array | None = None,
        weighted: bool = False,
        penalty: Array | None = None,
        standard: tuple[Array, Array] | None = None,
    ) -> None:
        self.graph, self.penalty = mg.Graph(), penalty
        with self.graph.as_default():
            self.x = mg.placeholder(mg.float64, [None, basis and len(basis.centre)], name="x")
            terms = _terms(self.x, basis) if basis else self.x
            self.terms = (terms - standard[0]) / standard[1] if standard else terms
            self.y = mg.placeholder(mg.float64, [None], name="y")
            self.weights = mg.placeholder(mg.float64, [None], name="weights") if weighted else None
            self.parameters = (
                mg.placeholder(mg.float64, [None], name="parameters")
                if start is None
                else mg.Variable(start, name="parameters")
            )
            prediction = mg.matmul(self.terms, self.parameters, name="prediction")
            errors = mg.square(prediction - self.y)
            self.loss = mg.reduce_mean(self.weights * errors if weighted else errors, name="mse")
            if penalty is not None:
                self.loss += mg.reduce_sum(mg.square(penalty @ self.parameters), name="penalty")
            (self.gradient,) = mg.gradients(self.loss, [self.parameters])

    def targets(self, y: Array, weights: Array | None) -> dict[mg.Tensor, Array]:
        """The feeds that go with one for `x` or for `terms`."""
        fed = {self.y: y}
        return fed if self.weights is None or weights is None else {**fed, self.weights: weights}

    def session(self) -> mg.Session:
        session = mg.Session(graph=self.graph)
        with self.graph.as_default():
            session.run(mg.global_variables_initializer())
        return session

    def analytic_gradient(
        self, parameters: Array, terms: Array, y: Array, weights: Array | None
    ) -> Array:
        """2 mean(weight * residual * term k) for parameter k, as `cubic.py` derives it."""
        residuals = (terms @ parameters - y) * (1 if weights is None else weights)
        gradient: Array = 2 * np.mean(residuals[:, None] * terms, axis=0)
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
        if not basis.present.all():
            terms = mg.gather(terms, np.flatnonzero(basis.present), axis=1)
    return mg.concat([mg.ones_like(x[:, :1]), terms], 1, name="terms") if basis.intercept else terms


# Building and compiling take longer than a small fit, so each thread keeps one compiled graph.
_compiled = threading.local()


def mse_and_gradient(terms: Array, y: Array, parameters: Array) -> tuple[float, Array]:
    if not hasattr(_compiled, "run"):
        objective = Objective()
        # Were it to move to kernels after enough fits, a fit's last bits would depend on others.
        session = mg.Session(graph=objective.graph, kernels="never")
        _compiled.run = session.make_callable(
            [objective.loss, objective.gradient],
            [objective.terms, objective.y, objective.parameters],
        )
    mse, gradient = _compiled.run(terms, y, parameters)
    return float(mse), gradient
