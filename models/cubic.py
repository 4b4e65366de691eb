"""Polynomial regression as a graph: the cubic w0 + w1 x + w2 x² + w3 x³ closest to some points.

>>> xs = np.linspace(-1, 1, 9)
>>> cubic = Polynomial()
>>> cubic.train(xs, 1 + 2 * xs + 3 * xs**2 + 4 * xs**3, rate=0.2, epochs=200)
>>> cubic.coefficients().round(3)
array([1., 2., 3., 4.])

Only the formula differs from `linear.py`. To fit your own data, use `PolynomialRegression`.
"""

from typing import Any

import numpy as np

import minigraph as mg


class Polynomial:
    def __init__(self, degree: int = 3, dtype: Any = mg.float32, compile: bool = True) -> None:
        """With `compile=False` it runs on `core/interpreter.py`, where a breakpoint works."""
        with mg.Graph().as_default():
            self.x = mg.placeholder(dtype, name="x")
            self.y = mg.placeholder(dtype, name="y")
            w = [mg.Variable(0.0, dtype=dtype, name=f"w{k}") for k in range(degree + 1)]
            self.variables = w

            # The powers of x are nodes too, so the graph holds the whole formula.
            self.prediction = w[0] + w[1] * self.x
            for k in range(2, degree + 1):
                self.prediction += w[k] * self.x**k
            self.loss = mg.reduce_mean(mg.square(self.y - self.prediction), name="loss")

            self.rate = mg.placeholder(dtype, [], name="rate")
            self.step = mg.train.GradientDescentOptimizer(self.rate).minimize(self.loss)

            self.session = mg.Session(compile=compile)
            self.session.run(mg.global_variables_initializer())
        self.history: list[float] = []  # The loss on all the points, after each epoch.

    def train(self, xs: Any, ys: Any, rate: float, epochs: int) -> None:
        """Stochastic gradient descent. Powers grow fast, so give it x near 1 in size."""
        for _ in range(epochs):
            for x, y in zip(xs, ys, strict=True):
                self.session.run(self.step, {self.x: x, self.y: y, self.rate: rate})
            self.history.append(float(self.session.run(self.loss, {self.x: xs, self.y: ys})))

    def predict(self, xs: Any) -> Any:
        return self.session.run(self.prediction, {self.x: xs})

    def coefficients(self) -> Any:
        """w0, w1 and so on, as they are now."""
        return np.array(self.session.run(self.variables), np.float64)

    def analytic_gradient(self, xs: Any, ys: Any) -> list[float]:
        """What autodiff has to find, worked out by hand.

        Call a point's residual r = w0 + w1 x + w2 x² + w3 x³ - y, so that the loss is mean(r²).
        The derivative of r² is 2 r times that of r. Each wk appears in r once, times xᵏ, so

            dloss/dwk = 2 mean(r xᵏ)

        The curve bends in x, but r is linear in every wk. The loss is therefore a bowl with one
        lowest point, just as it is for a line.
        """
        w, xs = self.coefficients(), np.asarray(xs)
        residuals = sum(w[k] * xs**k for k in range(len(w))) - ys
        return [2 * np.mean(residuals * xs**k) for k in range(len(w))]
