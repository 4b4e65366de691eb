"""The steps that are timed. Each is written once, on `ops`, which every library supplies."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Case:
    model: Callable
    """(ops, parameters, x) to predictions."""
    loss: Callable
    """(ops, predictions, y) to a scalar."""
    parameters: tuple
    x: tuple
    y: tuple
    labels: bool = False
    dtype: str = "float32"
    order: str = "C"
    job: str = "descent"
    """One step of "descent" or "adam", a "prediction", or "epochs" of descent."""
    batch: int = 0
    epochs: int = 0
    by_hand: Callable | None = None
    """The gradients, as a person would write them in NumPy."""
    rate: float = 0.01
    spread: float = 0.1
    """The standard deviation of the parameters at the start."""
    whole: tuple = (0, 0)
    """For each of x and y that holds whole numbers, the number that they are below."""
    random: bool = False
    """Whether it draws random numbers, so that libraries cannot be expected to agree."""
    peers: tuple | None = None

    def arrays(self):
        random = np.random.default_rng(0)
        start = [
            random.normal(0, self.spread, shape).astype(self.dtype) for shape in self.parameters
        ]
        x = np.asarray(random.standard_normal(self.x, self.dtype), self.dtype, self.order)
        y = np.asarray(random.standard_normal(self.y, self.dtype), self.dtype)
        if self.labels:
            y = (y == y.max(1, keepdims=True) if y.ndim == 2 else y > 0).astype(self.dtype)
        x, y = (random.integers(0, n, a.shape) if n else a for a, n in zip((x, y), self.whole))
        return start, x[()], y[()]


def cubic(ops, w, x):
    return w[3] * x**3 + w[2] * x**2 + w[1] * x + w[0]


def line(ops, w, x):
    return w[0] * x + w[1]


def linear(ops, w, x):
    return x @ w[0] + w[1]


def curve(ops, w, x):
    return w[0] * ops.exp(-w[1] * x) + w[2] * ops.tanh(w[3] * x)


def tanh_network(ops, w, x):
    return ops.tanh(x @ w[0] + w[1]) @ w[2] + w[3]


def relu_network(ops, w, x):
    return ops.relu(x @ w[0] + w[1]) @ w[2] + w[3]


def squared(ops, predictions, y):
    return ops.mean((predictions - y) ** 2)


def logistic(ops, logits, y):
    return ops.logistic(logits, y)


def softmax(ops, logits, y):
    return ops.softmax_loss(logits, y)


def huber(ops, predictions, y):
    return ops.huber(predictions, y)


def cubic_by_hand(w, x, y):
    x2 = x * x
    x3 = x2 * x
    r = (w[3] * x3 + w[2] * x2 + w[1] * x + w[0] - y) * (2 / len(x))
    return r.sum(), r @ x, r @ x2, r @ x3


def curve_by_hand(w, x, y):
    e, t = np.exp(-w[1] * x), np.tanh(w[3] * x)
    r = (w[0] * e + w[2] * t - y) * (2 / len(x))
    rx = r * x
    return r @ e, -w[0] * (rx @ e), r @ t, w[2] * (rx @ (1 - t * t))


def linear_by_hand(w, x, y):
    r = (x @ w[0] + w[1] - y) * (2 / len(x))
    return r @ x, r.sum()


def logistic_by_hand(w, x, y):
    r = (1 / (1 + np.exp(-(x @ w[0] + w[1]))) - y) / len(x)
    return r @ x, r.sum()


def scalars(model, count, *rows, **more):
    return Case(model, squared, ((),) * count, rows, rows, **more)


def regression(rows, features, loss=squared, **more):
    return Case(linear, loss, ((features,), ()), (rows, features), (rows,), **more)


def network(model, loss, rows, a, b, c, **more):
    return Case(model, loss, ((a, b), (b,), (b, c), (c,)), (rows, a), (rows, c), **more)


def classifier(rows, features, classes):
    shapes = (features, classes), (classes,)
    return Case(linear, softmax, shapes, (rows, features), (rows, classes), labels=True)


BIG_CUBIC = scalars(cubic, 4, 4_000_000, by_hand=cubic_by_hand)
BIG_LINEAR = regression(600_000, 32, by_hand=linear_by_hand)
SMALL_NETWORK = network(tanh_network, squared, 64, 13, 32, 1)

CASES = {
    "cubic, one sample": scalars(cubic, 4),
    "linear, 10 x 13": regression(10, 13),
    "line, 489 rows": scalars(line, 2, 489),
    "tanh network 13-32-1, 64 rows": SMALL_NETWORK,
    "cubic, 4e6 rows": BIG_CUBIC,
    "exp and tanh curve, 2e6 rows": scalars(curve, 4, 2_000_000, by_hand=curve_by_hand),
    "linear, 600,000 x 32": BIG_LINEAR,
    "logistic, 800,000 x 20": regression(
        800_000, 20, logistic, labels=True, by_hand=logistic_by_hand
    ),
    "relu network 784-256-10, 128 rows": network(
        relu_network, softmax, 128, 784, 256, 10, labels=True
    ),
    "epochs: cubic, one sample a step": scalars(
        cubic, 4, 42, job="epochs", batch=1, epochs=10_000, rate=1e-3
    ),
    "epochs: linear, batches of 10": regression(400, 13, job="epochs", batch=10, epochs=1000),
    "epochs: line, 489 rows a step": scalars(line, 2, 489, job="epochs", batch=489, epochs=40_000),
    "float64: linear, 10 x 13": regression(10, 13, dtype="float64"),
    "float64: cubic, 4e6 rows": replace(BIG_CUBIC, dtype="float64"),
    "Adam: tanh network, 64 rows": replace(SMALL_NETWORK, job="adam"),
    "prediction: tanh network, 64 rows": replace(SMALL_NETWORK, job="prediction"),
    "prediction: linear, 600,000 x 32": replace(BIG_LINEAR, job="prediction", by_hand=None),
    "linear, 3e6 x 3": regression(3_000_000, 3, by_hand=linear_by_hand),
    "linear, 60,000 x 300": regression(60_000, 300, by_hand=linear_by_hand),
    "linear, 600,000 x 32, Fortran order": replace(BIG_LINEAR, order="F"),
    "Huber, 800,000 x 20": regression(800_000, 20, huber),
    "softmax, 200,000 x 50, 10 classes": classifier(200_000, 50, 10),
    "softmax, 100 x 784, 10 classes": classifier(100, 784, 10),
}
