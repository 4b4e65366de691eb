"""`minigraph fit`: from a table to a model, with its summary and pictures."""

import argparse
import os
from collections.abc import Sequence

import numpy as np

from minigraph.support.errors import InvalidArgumentError

from .. import plots
from ..fitting.regression import LinearRegression, PolynomialRegression
from ..fitting.saving import to_json
from ..fitting.selection import cross_validate_degrees, train_test_split
from ..fitting.settings import SOLVERS
from . import table_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    fit = parser.add_argument
    fit("--target", required=True, metavar="COL", help="the column to predict")
    fit("--features", nargs="+", action="extend", metavar="COL", help="default: all the others")
    fit("--degree", type=_degree, default=1, metavar="N|auto", help="default: 1, a line")
    fit("--solver", choices=SOLVERS, default="exact", help="default: %(default)s")
    fit("--test-size", type=float, metavar="F", help="the share of rows to hold out and test on")
    fit("--seed", type=int, default=0, metavar="N", help="for that split and sgd; default: 0")
    fit("--plot", metavar="PNG", help="write a picture of the fit and its residuals")
    fit("--graph", metavar="SVG", help="write a drawing of the loss and its gradient")
    fit("--save", metavar="MODEL", help="write the model, for `minigraph predict`")
    table_options.add_arguments(parser)


def _degree(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number such as 3, or auto, not {text!r}")
    return text if text == "auto" else int(text)


def run(options: argparse.Namespace) -> None:
    _check_outputs(options.file, [x for x in (options.save, options.plot, options.graph) if x])
    X = table_options.columns(
        options, [options.target, *(options.features or ())], others=not options.features
    )
    y = X.pop(options.target)
    if not X:
        raise InvalidArgumentError(f"{options.file} needs a column besides {options.target!r}.")
    if options.test_size is not None:
        X, X_test, y, y_test = train_test_split(
            X, y, test_size=options.test_size, seed=options.seed
        )

    scores = cross_validate_degrees(X, y) if options.degree == "auto" else None
    degree = scores.best if scores else options.degree
    model = LinearRegression() if degree == 1 else PolynomialRegression(degree)
    model.set_params(solver=options.solver, seed=options.seed).fit(X, y)
    model.target_name_, summary = options.target, model.summary()

    result = {
        "target": options.target,
        "degree": degree,
        "intercept": model.intercept_,
        "coefficients": dict(zip(model.terms_, model.coef_)),
        "intercept_stderr": model.intercept_stderr_,
        "coefficient_stderrs": dict(zip(model.terms_, model.coef_stderr_)),
        **{name: getattr(summary, name) for name in ("rows", "mse", "rmse", "r2", "warnings")},
    }
    text = [] if options.json else [str(summary)]
    if scores:
        result["cv_mse"] = dict(zip(scores.degrees, scores.cv_mse))
        text.insert(0, f"{scores}\n")
    if options.test_size is not None:
        mse, r2 = np.mean((model.predict(X_test) - y_test) ** 2), model.score(X_test, y_test)
        result["test"] = {"rows": len(y_test), "mse": mse, "rmse": mse**0.5, "r2": r2}
        text.append(f"held-out rows {len(y_test):,}   R^2 {r2:.6g}   RMSE {mse**0.5:.6g}")

    # The fit is printed and saved first, so that a picture that fails does not lose it.
    print(to_json(result) if options.json else "\n".join(text))
    if options.save:
        model.save(options.save)
    if options.plot:
        plots.report(model, X, y, options.plot)
    if options.graph:
        model.draw().save(options.graph)


def _check_outputs(source: str, outputs: Sequence[str]) -> None:
    for at, path in enumerate(outputs):
        if os.path.exists(path) and os.path.samefile(path, source):
            raise InvalidArgumentError(f"{path} is the table itself. Write to another file.")
        if os.path.realpath(path) in map(os.path.realpath, outputs[:at]):
            raise InvalidArgumentError(f"{path} is named for two outputs. Give each its own file.")
        if path.lower().endswith((".csv", ".tsv", ".xlsx")):
            raise InvalidArgumentError(f"{path} is a table's name. Try .json, .png or .svg.")
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise InvalidArgumentError(f"The folder of {path} does not exist. Make it first.")
