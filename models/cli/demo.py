"""`minigraph demo`: polynomials through Chicago's fires and thefts, trained one district a step."""

import argparse
import os

import numpy as np

import minigraph as mg
from minigraph.support.errors import MissingExtraError
from minigraph.support.extras import require

from .. import datasets, plots
from ..cubic import Polynomial
from ..fitting.checks import Array
from ..fitting.regression import PolynomialRegression
from ..fitting.summary import text_table
from ..linear import Line

RATE, EPOCHS = 0.001, 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", default="minigraph-demo", metavar="FOLDER", help="default: %(default)s"
    )


def run(options: argparse.Namespace) -> None:
    os.makedirs(options.out, exist_ok=True)
    xs, ys = ((c - c.mean()) / c.std(ddof=1) for c in datasets.load_fire_theft())
    print(
        f"Thefts against fires in {len(xs)} districts of Chicago, both standardised.\n"
        f"SGD takes one district a step, for {EPOCHS} epochs at rate {RATE}."
    )
    X, models, paths = {"fires (standardised)": xs}, {}, {}
    for degree in (1, 2, 3):
        model = Line() if degree == 1 else Polynomial(degree)
        paths[degree] = [model.coefficients()]
        for _ in range(EPOCHS):
            model.train(xs, ys, RATE, 1)
            paths[degree].append(model.coefficients())
        best = PolynomialRegression(degree).fit(X, ys)
        best.target_name_ = "thefts (standardised)"
        models[f"degree {degree}"] = best
        exact = [best.intercept_, *best.coef_, best.quality_.mse]
        table = {
            f"degree {degree}": [*("1", "x", "x^2", "x^3")[: degree + 1], "MSE"],
            "SGD": [f"{value:z.7f}" for value in (*model.coefficients(), model.history[-1])],
            "least squares": [f"{value:z.7f}" for value in exact],
        }
        print("\n" + text_table(table))

    gap = model.history[-1] / best.quality_.mse - 1
    print(f"\nSGD has not yet converged: the cubic's MSE is {gap:.0%} above that of least squares.")
    check = mg.check_gradients(
        model.loss,
        model.variables,
        {model.x: xs, model.y: ys},
        session=model.session,
        expected=model.analytic_gradient(xs, ys),
    )
    print(f"\nThe cubic's gradients, by autodiff, by hand and by differences:\n{check}\n")

    drawing = mg.draw(model.loss, gradients=True)
    for name, write in [
        ("graph.dot", drawing.save),
        ("graph.svg", drawing.save),
        ("fits.png", lambda path: plots.fit(models, X, ys, path)),
        ("descent.png", lambda path: _plot_descent(xs, ys, np.array(paths[1]), path)),
    ]:
        path = os.path.join(options.out, name)
        try:
            write(path)
            print(f"Wrote {path}")
        except MissingExtraError as error:
            print(f"Skipped {name}. {error}")


def _plot_descent(xs: Array, ys: Array, path: Array, file: str) -> None:
    """The line's loss for each b and w, under the `path` of those two from epoch to epoch."""
    figure = require("matplotlib.figure", "A plot").Figure(layout="constrained")
    axes = figure.add_subplot(xlabel="w", ylabel="b", aspect="equal", title="The line's loss")
    w, b = np.meshgrid(np.linspace(-0.1, 0.8, 90), np.linspace(-0.3, 0.3, 60))
    losses = np.mean((w[..., None] * xs + b[..., None] - ys) ** 2, axis=-1)
    axes.clabel(axes.contour(w, b, losses, 12, colors="gray", linewidths=0.8))
    axes.plot(path[:, 1], path[:, 0], ".-", label="SGD from (0, 0), a dot for each epoch")
    axes.plot(*np.polyfit(xs, ys, 1), "*", markersize=12, label="least squares")
    axes.legend(framealpha=1)
    figure.savefig(file, bbox_inches="tight")
