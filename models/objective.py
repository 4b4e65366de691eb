"""The loss of a regression as a graph, and its gradient worked out by hand to compare with."""

import threading

import numpy as np

import minigraph as mg

from .inputs import Array


class Objective:
    """mean(weights * (terms @ parameters - y)**2) + sum((penalty @ parameters)**2).

    With a `start` the parameters are a variable to train. Without one they are fed, in any size.
    """

    def __init__(
        self, start: Array | None = None, weighted: bool = False, penalty: Array | None = None
    ) -> None:
        self.graph, self.penalty = mg.Graph(), penalty
        with self.graph.as_default():
            self.terms = mg.placeholder(mg.float64, [None, None], name="terms")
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

    def feeds(self, terms: Array, y: Array, weights: Array | None) -> dict[mg.Tensor, Array]:
        fed = {self.terms: terms, self.y: y}
        return fed if self.weights is None or weights is None else {**fed, self.weights: weights}

    def session(self) -> mg.Session:
        session = mg.Session(graph=self.graph)
        with self.graph.as_default():
            session.run(mg.global_variables_initializer())
        return session

    def analytic_gradient(
        self, parameters: Array, terms: Array, y: Array, weights: Array | None
    ) -> Array:
        """By the chain rule, the derivative by parameter k is 2 mean(weight * residual * term k).

        For a line that is 2 mean(x (wx + b - y)) and 2 mean(wx + b - y). A polynomial has x**k in
        the place of x.
        """
        residuals = (terms @ parameters - y) * (1 if weights is None else weights)
        gradient: Array = 2 * np.mean(residuals[:, None] * terms, axis=0)
        if self.penalty is not None:
            gradient += 2 * self.penalty.T @ (self.penalty @ parameters)
        return gradient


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
