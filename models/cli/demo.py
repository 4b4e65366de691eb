"""`minigraph demo`: polynomials through Chicago's fires and thefts, trained one district a step."""

import argparse
import os

import numpy as np

import minigraph as mg
from minigraph.support.errors import MissingExtraError

from .. import datasets, plots
from ..cubic import Polynomial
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
    X, models = {"fires (standardised)": xs}, {}
    for degree in (1, 2, 3):
        model = Line() if degree == 1 else Polynomial(degree)
        model.train(xs, ys, RATE, EPOCHS)
        best = PolynomialRegression(degree).fit(X, ys)
        best.target_name_ = "thefts (standardised)"
        models[f"degree {degree}"] = best
        sgd_mse = np.mean((np.polyval(model.coefficients()[::-1], xs) - ys) ** 2)
        exact = [best.intercept_, *best.coef_, best.quality_.mse]
        table = {
            f"degree {degree}": [*("1", "x", "x^2", "x^3")[: degree + 1], "MSE"],
            "SGD": [f"{value:z.7f}" for value in (*model.coefficients(), sgd_mse)],
            "least squares": [f"{value:z.7f}" for value in exact],
        }
        print("\n" + text_table(table))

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
    ]:
        path = os.path.join(options.out, name)
        try:
            write(path)
            print(f"Wrote {path}")
        except MissingExtraError as error:
            print(f"Skipped {name}. {error}")
