"""Linear regression as a graph: the line w x + b that lies closest to some points.

>>> line = Line()
>>> line.train([1, 2, 3, 4], [3, 5, 7, 9], rate=0.05, epochs=200)
>>> line.coefficients().round(3)
array([1., 2.])

`cubic.py` does the same for a curve. To fit your own data, use `LinearRegression`.
"""

from typing import Any

import numpy as np

import minigraph as mg


class Line:
    def __init__(self, dtype: Any = mg.float32, compile: bool = True) -> None:
        """With `compile=False` it runs on `core/interpreter.py`, where a breakpoint works."""
        with mg.Graph().as_default():
            # Placeholders stand for the data. Variables are what training changes.
            self.x = mg.placeholder(dtype, name="x")
            self.y = mg.placeholder(dtype, name="y")
            b = mg.Variable(0.0, dtype=dtype, name="b")
            w = mg.Variable(0.0, dtype=dtype, name="w")
            self.variables = [b, w]

            # These lines compute nothing. Each operator adds a node to the graph.
            self.prediction = w * self.x + b
            self.loss = mg.reduce_mean(mg.square(self.y - self.prediction), name="loss")

            # Autodiff adds the nodes for dloss/db and dloss/dw, and the optimizer those of the
            # step: b -= rate * dloss/db, and w -= rate * dloss/dw.
            self.rate = mg.placeholder(dtype, [], name="rate")
            self.step = mg.train.GradientDescentOptimizer(self.rate).minimize(self.loss)

            self.session = mg.Session(compile=compile)
            self.session.run(mg.global_variables_initializer())
        self.history: list[float] = []  # The loss on all the points, after each epoch.

    def train(self, xs: Any, ys: Any, rate: float, epochs: int) -> None:
        """Stochastic gradient descent: for each point in turn, a small step downhill."""
        for _ in range(epochs):
            for x, y in zip(xs, ys, strict=True):
                self.session.run(self.step, {self.x: x, self.y: y, self.rate: rate})
            self.history.append(float(self.session.run(self.loss, {self.x: xs, self.y: ys})))

    def predict(self, xs: Any) -> Any:
        return self.session.run(self.prediction, {self.x: xs})

    def coefficients(self) -> Any:
        """b and w, as they are now."""
        return np.array(self.session.run(self.variables), np.float64)

    def analytic_gradient(self, xs: Any, ys: Any) -> list[float]:
        """What autodiff has to find, worked out by hand.

        Call a point's residual r = w x + b - y, so that the loss is mean(r²). The derivative of r²
        is 2 r times that of r. Since dr/db = 1 and dr/dw = x,

            dloss/db = 2 mean(r)        dloss/dw = 2 mean(r x)
        """
        b, w = self.coefficients()
        residuals = w * np.asarray(xs) + b - ys
        return [2 * np.mean(residuals), 2 * np.mean(residuals * xs)]
