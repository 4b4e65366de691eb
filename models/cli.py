"""The `minigraph` command. It only reads arguments and prints: the library does the work."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import minigraph as mg
from minigraph.errors import InvalidArgumentError

from . import demo, inputs, plots
from .inputs import Array
from .regression import LinearRegression, PolynomialRegression, load
from .saving import to_json
from .selection import cross_validate_degrees, train_test_split
from .settings import SOLVERS
from .tables import read_table


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name that the terminal cannot show is no reason to lose the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. This keeps Python's last flush quiet.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _tell(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        return 1
    except (mg.MinigraphError, MemoryError) as error:
        _tell(f"error: {str(error) or 'There is not enough memory.'}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "minigraph", description="Fit lines and polynomials to tables."
    )
    parser.add_argument("--version", action="version", version=f"minigraph {mg.__version__}")
    commands = parser.add_subparsers(required=True, metavar="{demo,fit,predict}")

    def command(name: str, run: Any, summary: str) -> Any:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        return subparser.add_argument

    add = command("demo", lambda options: demo.run(options.out), "train on a bundled data set")
    add("--out", default="minigraph-demo", metavar="FOLDER", help="default: %(default)s")

    fit = command("fit", _fit, "fit a model to a table")
    fit("--target", required=True, metavar="COL", help="the column to predict")
    fit("--features", nargs="+", action="extend", metavar="COL", help="default: all the others")
    fit("--degree", type=_degree, default=1, metavar="N|auto", help="default: 1, a line")
    fit("--solver", choices=SOLVERS, default="exact", help="default: %(default)s")
    fit("--test-size", type=float, metavar="F", help="the share of rows to hold out and test on")
    fit("--seed", type=int, default=0, metavar="N", help="for that split and sgd; default: 0")
    fit("--plot", metavar="PNG", help="write a picture of the fit and its residuals")
    fit("--graph", metavar="SVG", help="write a drawing of the loss and its gradient")
    fit("--save", metavar="MODEL", help="write the model, for `minigraph predict`")

    predict = command("predict", _predict, "print a saved model's prediction for each row")
    predict("model", metavar="MODEL", help="a file written by `minigraph fit --save`")
    for add in (fit, predict):
        add("file", metavar="FILE", help="a CSV, TSV or xlsx file with a row of column names")
        add("--decimal", choices=".,", metavar="MARK", help="'.' or ',', where the file is unclear")
        add("--sheet", metavar="NAME", help="the sheet of a workbook, where several would do")
        add("--json", action="store_true", help="print JSON")
    return parser


def _degree(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number such as 3, or auto, not {text!r}")
    return text if text == "auto" else int(text)


def _fit(options: argparse.Namespace) -> None:
    _check_outputs(options.file, [x for x in (options.save, options.plot, options.graph) if x])
    X = _columns(options, [options.target, *(options.features or ())], others=not options.features)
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


def _predict(options: argparse.Namespace) -> None:
    model = load(options.model)
    names = model._names or inputs.default_names(model.n_features_in_)
    predictions = model.predict(_columns(options, names))
    if options.json:
        print(to_json({"target": model.target_name_, "predictions": predictions}))
    else:
        print("prediction", "\n".join(map(repr, predictions.tolist())), sep="\n")


def _columns(
    options: argparse.Namespace, names: list[str], others: bool = False
) -> dict[str, Array]:
    table = read_table(
        options.file, names, others=others, decimal=options.decimal, sheet=options.sheet
    )
    if table.skipped:
        _tell(f"note: skipped what is above the column names: row {inputs.listed(table.skipped)}")
    return table.columns


def _tell(message: str) -> None:
    print("minigraph:", message, file=sys.stderr)
