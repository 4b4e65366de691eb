"""`minigraph fit`: from a table to a model, with its summary and pictures."""

import argparse
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from minigraph.support.errors import InvalidArgumentError

from .. import plots
from ..fitting import formula
from ..fitting.checks import rows_listed
from ..fitting.columns import FileColumns, Source
from ..fitting.curves.curve_fit import CurveFit
from ..fitting.curves.robust import LOSSES
from ..fitting.estimator import Estimator
from ..fitting.inputs import Targets, complete_rows
from ..fitting.model_files import to_json
from ..fitting.regression import LinearRegression, PolynomialRegression, Regression
from ..fitting.selection import cross_validate_degrees, take_rows, train_test_split
from ..fitting.settings import SOLVERS
from . import table_options

_FIGURES = "rows dof mse rmse r2 adjusted_r2 residual_stderr aic chi2 warnings notes"
_NOT_CONVERGED = 3
_ONLY_FOR_FORMULAS = ("start", "fix", "bounds", "loss")
_NOT_FOR_FORMULAS = ("features", "categories", "degree", "no_intercept", "solver")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several: Any = {"nargs": "+", "action": "extend"}
    add = parser.add_argument
    add("--target", required=True, metavar="COL", help="the column or expression to predict")
    add("--test-size", type=float, metavar="F", help="the share of rows to hold out and test on")
    add("--seed", type=int, default=0, metavar="N", help="for that split and sgd; default: 0")
    table_options.add_arguments(parser)

    add = parser.add_argument_group("a line or a polynomial").add_argument
    add("--features", **several, metavar="COL", help="columns or expressions; default: the others")
    add("--categories", **several, metavar="COL", help="columns whose numbers are only labels")
    add("--degree", type=_degree, metavar="N|auto", help="default: 1, a line")
    add("--no-intercept", action="store_const", const=True, help="pass through zero")
    add("--solver", choices=SOLVERS, help="default: exact")

    add = parser.add_argument_group("any formula").add_argument
    one, two = (several | {"type": partial(_setting, count)} for count in (1, 2))
    add("--formula", metavar="TEXT", help="such as 'a*exp(-k*t)': what is no column is fitted")
    add("--start", **one, metavar="NAME=X", help="a parameter's first guess")
    add("--fix", **one, metavar="NAME=X", help="hold a parameter at a value")
    add("--bounds", **two, metavar="NAME=LOW:HIGH", help="an end may be empty")
    add("--loss", choices=("squared", *LOSSES), help="the others give outliers less say")

    add = parser.add_argument_group("files to write").add_argument
    add("--plot", metavar="PNG", help="a picture of the fit and its residuals")
    add("--log-x", action=argparse.BooleanOptionalAction, help="for that picture; default: auto")
    add("--graph", metavar="SVG", help="a drawing of the loss and its gradient")
    add("--save", metavar="MODEL", help="the model, for `minigraph predict`")


def _degree(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number such as 3, or auto, not {text!r}")
    return text if text == "auto" else int(text)


def _setting(count: int, text: str) -> tuple[str, Any]:
    """A name with one number, or with two of which either may be empty."""
    name, _, rest = text.rpartition("=")
    with suppress(ValueError):
        values = [float(x) if x or count == 1 else None for x in rest.split(":")]
        if name and len(values) == count:
            return name.strip(), values[0] if count == 1 else values
    example = "K=0.1" if count == 1 else "K=0:10 or K=0:"
    raise argparse.ArgumentTypeError(f"write it as {example}, not {text!r}")


def run(options: argparse.Namespace) -> int:
    _check_outputs(options.file, [x for x in (options.save, options.plot, options.graph) if x])
    for name in _NOT_FOR_FORMULAS if options.formula else _ONLY_FOR_FORMULAS:
        if getattr(options, name) is not None:
            needs = "does not go with" if options.formula else "needs"
            raise InvalidArgumentError(f"--{name.replace('_', '-')} {needs} --formula.")
    model: CurveFit | Regression = LinearRegression(features=options.features)
    if options.formula:
        start, fixed, bounds = (x and dict(x) for x in (options.start, options.fix, options.bounds))
        loss = options.loss or "squared"
        model = CurveFit(options.formula, start, fixed=fixed, bounds=bounds, loss=loss)

    targets = Targets(target := options.target, options.weights, options.sigma)
    table = _read(options, model, targets)
    features, notes = model._choose_features(source := Source(table), targets)
    source, dropped = complete_rows(source, features, targets)
    table_options.note(*notes, *dropped)
    kept = np.isin(table.rows, source.row_numbers())
    train, test = take_rows(table, kept) if dropped else table, None
    if options.test_size is not None:
        train, test = train_test_split(train, test_size=options.test_size, seed=options.seed)

    scores, degree = None, 1 if options.degree is None else options.degree
    settings: Any = {"features": features, "fit_intercept": not options.no_intercept}
    if degree == "auto":
        scores = cross_validate_degrees(train, **targets._asdict(), **settings)
        degree = scores.best
    if not options.formula:
        model = LinearRegression() if degree == 1 else PolynomialRegression(degree)
        model.set_params(**settings, solver=options.solver or "exact", seed=options.seed)
    model.fit(train, **targets._asdict())

    # The fit is printed and saved first, so that a picture that fails does not lose it.
    held_out = test and _held_out(model, test, target)
    summary = model.summary()
    model.quality_ = replace(model.quality_, notes=notes + dropped + model.quality_.notes)
    if options.json:
        result = _as_json(model) | {"dropped_rows": table.rows[~kept]}
        result |= {"cv_mse": dict(zip(scores.degrees, scores.cv_mse))} if scores else {}
        print(to_json(result | ({"test": held_out} if held_out else {}), indent=2))
    else:
        # The warnings have gone to standard error.
        text = "\n".join(x for x in str(summary).split("\n") if x not in summary.warnings)
        print(f"{scores}\n\n{text}" if scores else text)
        if held_out:
            print("held-out rows {rows:,}   R^2 {r2:.6g}   RMSE {rmse:.6g}".format(**held_out))
    if options.save:
        model.save(options.save)
    if options.plot:
        plots.report(model, train, target, options.plot, log_x=options.log_x)
    if options.graph:
        model.draw().save(options.graph)
    return _NOT_CONVERGED if options.formula and not model.converged_ else 0


def _read(options: argparse.Namespace, model: Estimator, targets: Targets) -> FileColumns:
    """The columns that the options name, under the names as they were typed."""
    categories, specs = options.categories or [], [*targets.specs, *(options.features or ())]
    symbols = model.possible_columns() if isinstance(model, CurveFit) else []
    inside = [name for spec in specs for name in formula.names_in(spec)]
    indexed = formula.parse(options.formula).groups(()) if options.formula else {}
    hints = [*specs, *inside, *symbols, *indexed.values(), *categories]
    file = table_options.open_table(options, hints)
    names = table_options.columns_for(specs, file)
    formula.refuse_pi([options.formula or ""], file.bare_names)
    # In mathematics k is not K, so a name of one letter must match its column's capitals.
    columns = [x for x in symbols if file.places_of(x) and (len(x) > 1 or x in file.bare_names)]
    groups = list(dict.fromkeys(column for name, column in indexed.items() if name not in columns))
    columns, categories = columns + [x for x in groups if x not in columns], categories + groups
    model.features = chosen = options.features or columns or None
    plain = [at for name in (options.target, *(chosen or ())) for at in file.places_of(name)[:1]]
    if twice := [file.header.names[at] for at in plain if plain.count(at) > 1]:
        raise InvalidArgumentError(f"Column {twice[0]!r} is asked for twice. Name it once.")
    # A formula that names no column is refused later, with a list of them all.
    table = file.read(list(dict.fromkeys(names + columns)), not chosen, categories)
    table_options.note(*table.notes)
    return table.columns


def _held_out(model: Estimator, test: FileColumns, target: str) -> dict[str, float]:
    """The error on the rows that the model can predict. A rare level may have no row to fit."""
    known = np.ones(len(test.rows), bool)
    for name, levels in model.design_.categories.items():
        known &= test[name].isin(levels)
    if not known.any():
        raise InvalidArgumentError("Every held-out row has a level that no other row has.")
    if not known.all():
        table_options.note(f"Not tested, for an unseen level: {rows_listed(test.rows[~known])}.")
    data = model._prepared(test := take_rows(test, known), Targets(target)).data
    mse = model._squares(data) / len(data.y)
    return {"rows": len(data.y), "mse": mse, "rmse": mse**0.5, "r2": model.score(test, target)}


def _as_json(model: Estimator) -> dict[str, object]:
    summary, settings = model.summary(), model.get_params()
    result: dict[str, object] = {"target": model.target_name_, "columns": [*model.design_.columns]}
    kind = {"formula": settings["f"]} if "f" in settings else {"degree": settings.get("degree", 1)}
    for of_intercept, of_others, values in [
        ("intercept", "coefficients", summary.estimates),
        ("intercept_stderr", "coefficient_stderrs", summary.stderrs),
        ("intercept_interval", "coefficient_intervals", summary.intervals),
        ("intercept_p_value", "coefficient_p_values", summary.p_values),
    ]:
        pairs = list(zip(summary.names, values))
        if settings.get("fit_intercept"):
            result[of_intercept] = pairs.pop(0)[1]
        result[of_others] = dict(pairs)
    figures = {name: getattr(summary, name) for name in _FIGURES.split()}
    return kind | result | figures | {"converged": model.converged_}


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
