"""`minigraph demo`: polynomials through Chicago's fires and thefts, trained one district a step."""

import os
from typing import NamedTuple

import numpy as np

import minigraph as mg
from minigraph.errors import MissingExtraError

from . import datasets, plots
from .inputs import Array
from .regression import PolynomialRegression
from .summary import text_table

RATE, EPOCHS = 0.001, 100


class Trained(NamedTuple):
    coefficients: Array
    loss: mg.Tensor
    check: object


def train(degree: int, xs: Array, ys: Array) -> Trained:
    """The coefficients after per-sample SGD, constant first, and a check of the gradients there."""
    with mg.Session(graph=mg.Graph()) as session:
        x, y = mg.placeholder(mg.float32, name="x"), mg.placeholder(mg.float32, name="y")
        weights = [mg.Variable(0.0, name=f"w{power}") for power in range(degree + 1)]
        prediction = weights[0] + weights[1] * x
        for power in range(2, degree + 1):
            prediction += weights[power] * x**power
        loss = mg.reduce_mean(mg.square(y - prediction), name="loss")
        step = mg.train.GradientDescentOptimizer(RATE).minimize(loss)

        session.run(mg.global_variables_initializer())
        session.run_epochs(step, {x: xs, y: ys}, epochs=EPOCHS, batch_size=1)
        found = np.array(session.run(weights), np.float64)

        powers = xs[:, None] ** np.arange(degree + 1)
        by_hand = 2 * np.mean((powers @ found - ys)[:, None] * powers, axis=0)
        feeds = {x: xs, y: ys}
        check = mg.check_gradients(loss, weights, feeds, session=session, expected=list(by_hand))
    return Trained(found, loss, check)


def run(folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    xs, ys = ((c - c.mean()) / c.std(ddof=1) for c in datasets.load_fire_theft())
    print(
        f"Thefts against fires in {len(xs)} districts of Chicago, both standardised.\n"
        f"SGD takes one district a step, for {EPOCHS} epochs at rate {RATE}."
    )
    X, models = {"fires (standardised)": xs}, {}
    for degree in (1, 2, 3):
        trained = train(degree, xs, ys)
        best = PolynomialRegression(degree).fit(X, ys)
        best.target_name_ = "thefts (standardised)"
        models[f"degree {degree}"] = best
        sgd_mse = np.mean((np.polyval(trained.coefficients[::-1], xs) - ys) ** 2)
        exact = [best.intercept_, *best.coef_, best.quality_.mse]
        table = {
            f"degree {degree}": [*("1", "x", "x^2", "x^3")[: degree + 1], "MSE"],
            "SGD": [f"{value:z.7f}" for value in (*trained.coefficients, sgd_mse)],
            "least squares": [f"{value:z.7f}" for value in exact],
        }
        print("\n" + text_table(table))
    print(f"\nThe cubic's gradients, by autodiff, by hand and by differences:\n{trained.check}\n")

    drawing = mg.draw(trained.loss, gradients=True)
    for name, write in [
        ("graph.dot", drawing.save),
        ("graph.svg", drawing.save),
        ("fits.png", lambda path: plots.fit(models, X, ys, path)),
    ]:
        path = os.path.join(folder, name)
        try:
            write(path)
            print(f"Wrote {path}")
        except MissingExtraError as error:
            print(f"Skipped {name}. {error}")
