"""`minigraph fit`: from a table to a model, with its summary and pictures."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from minigraph.support.errors import InvalidArgumentError

from .. import plots
from ..fitting import formula, inputs
from ..fitting.checks import rows_listed
from ..fitting.columns import FileColumns, Source
from ..fitting.curves.curve_fit import CurveFit
from ..fitting.curves.robust import LOSSES
from ..fitting.design import formula_problem
from ..fitting.regression import LinearRegression, PolynomialRegression
from ..fitting.selection import cross_validate_degrees, take_rows, train_test_split
from ..fitting.settings import SOLVERS
from ..tables.header import without_unit
from ..tables.reading import TableFile
from . import report, table_options

_NOT_CONVERGED = 3
_ONLY_FOR_FORMULAS = ("start", "fix", "bounds", "loss")
_NOT_FOR_FORMULAS = ("features", "categories", "degree", "solver")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several: Any = {"nargs": "+", "action": "extend"}
    add = parser.add_argument
    add("--target", required=True, metavar="COL", help="the column or expression to predict")
    add("--sigma", metavar="COL", help="the known error of each row's target")
    add("--test-size", type=float, metavar="F", help="the share of rows to hold out and test on")
    add("--seed", type=int, default=0, metavar="N", help="for that split and sgd; default: 0")
    table_options.add_arguments(parser)

    add = parser.add_argument_group("a line or a polynomial").add_argument
    add("--features", **several, metavar="COL", help="columns or expressions; default: the others")
    add("--categories", **several, metavar="COL", help="columns whose numbers are only labels")
    add("--degree", type=_degree, metavar="N|auto", help="default: 1, a line")
    add("--solver", choices=SOLVERS, help="default: exact")

    add = parser.add_argument_group("any formula").add_argument
    add("--formula", metavar="TEXT", help="such as 'a*exp(-k*t)': what is no column is fitted")
    add("--start", **several, type=_value, metavar="NAME=X", help="a parameter's first guess")
    add("--fix", **several, type=_value, metavar="NAME=X", help="hold a parameter at a value")
    add("--bounds", **several, type=_bounds, metavar="NAME=LOW:HIGH", help="an end may be empty")
    add("--loss", choices=("squared", *LOSSES), help="the others give outliers less say")

    add = parser.add_argument_group("files to write").add_argument
    add("--plot", metavar="PNG", help="a picture of the fit and its residuals")
    add("--graph", metavar="SVG", help="a drawing of the loss and its gradient")
    add("--save", metavar="MODEL", help="the model, for `minigraph predict`")


def _degree(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number such as 3, or auto, not {text!r}")
    return text if text == "auto" else int(text)


def _value(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name.strip(), float(value if name else "")
    except ValueError:
        raise argparse.ArgumentTypeError(f"write it as K=0.1, not {text!r}") from None


def _bounds(text: str) -> tuple[str, list[float | None]]:
    name, _, ends = text.rpartition("=")
    try:
        low, high = (ends if name else "").split(":")
        return name.strip(), [float(end) if end else None for end in (low, high)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write it as K=0:10 or K=0:, not {text!r}") from None


def run(options: argparse.Namespace) -> int:
    _check_outputs(options.file, [x for x in (options.save, options.plot, options.graph) if x])
    for name in _NOT_FOR_FORMULAS if options.formula else _ONLY_FOR_FORMULAS:
        if getattr(options, name) is not None:
            needs = "does not go with" if options.formula else "needs"
            raise InvalidArgumentError(f"--{name} {needs} --formula.")
    model: Any = LinearRegression(features=options.features)
    if options.formula:
        start, fixed, bounds = (
            dict(x) if x else None for x in (options.start, options.fix, options.bounds)
        )
        model = CurveFit(
            options.formula, start, fixed=fixed, bounds=bounds, loss=options.loss or "squared"
        )

    table, target = _read(options, model), options.target
    source, given = Source(table), inputs.Given(target, sigma=_sigma(options))
    features, notes = model._choose_features(source, given)
    kept, dropped = inputs.complete_rows(source, features, given)
    table_options.note(*notes, *dropped)
    train, test = table if kept is None else take_rows(table, kept), None
    if options.test_size is not None:
        train, test = train_test_split(train, test_size=options.test_size, seed=options.seed)

    scores, degree = None, 1 if options.degree is None else options.degree
    if degree == "auto":
        scores = cross_validate_degrees(train, target, features=features, sigma=given.sigma)
        degree = scores.best
    if not options.formula:
        model = LinearRegression() if degree == 1 else PolynomialRegression(degree)
        model.set_params(features=features, solver=options.solver or "exact", seed=options.seed)
    model.fit(train, target, sigma=given.sigma)

    # The fit is printed and saved first, so that a picture that fails does not lose it.
    held_out = test and report.held_out(model, _of_known_levels(test, model), target)
    if options.json:
        left_out = [] if kept is None else np.delete(table.rows, kept).tolist()
        print(report.as_json(model, scores, held_out, left_out, notes + dropped))
    else:
        print(report.as_text(model, scores, held_out))
    model.quality_ = replace(model.quality_, notes=notes + dropped + model.quality_.notes)
    if options.save:
        model.save(options.save)
    if options.plot:
        plots.report(model, train, target, options.plot)
    if options.graph:
        model.draw().save(options.graph)
    return _NOT_CONVERGED if options.formula and not model.converged_ else 0


def _of_known_levels(test: FileColumns, model: Any) -> Any:
    """The held-out rows that the model can predict. A rare level may have no row left to fit."""
    known = np.ones(len(test.rows), bool)
    for name, levels in model.design_.categories.items():
        known &= test[name].isin(levels)
    if not known.any():
        raise InvalidArgumentError("Every held-out row has a level that no other row has.")
    if not known.all():
        table_options.note(
            f"Not tested, for a level seen only there: {rows_listed(test.rows[~known])}."
        )
    return take_rows(test, np.flatnonzero(known))


def _sigma(options: argparse.Namespace) -> str | float | None:
    """A column, an expression, or one error for every row."""
    try:
        return float(options.sigma)
    except (TypeError, ValueError):
        return None if options.sigma is None else str(options.sigma)


def _read(options: argparse.Namespace, model: Any) -> FileColumns:
    """The columns that the options name, under the names as they were typed."""
    categories, sigma = options.categories or [], _sigma(options)
    specs = [
        options.target,
        *(options.features or ()),
        *([sigma] if isinstance(sigma, str) else []),
    ]
    symbols = formula.parse(options.formula).names if options.formula else []
    inside = [name for spec in specs for name in formula.names_in(spec)]
    file = table_options.open_table(options, [*specs, *inside, *symbols, *categories])

    names: list[str] = []
    for spec in specs:
        if not file.places_of(spec) and (problem := formula_problem(spec)):
            raise InvalidArgumentError(f"There is no column {spec!r:.80}.{problem}")
        names += [spec] if file.places_of(spec) else formula.names_in(spec) or [spec]
    columns = []
    if options.formula:
        columns = _columns_among([x for x in symbols if x not in model.declared_parameters()], file)
        model.set_params(features=columns)
    plain = [file.places_of(x) for x in (options.target, *(options.features or columns))]
    for at, places in enumerate(plain):
        if places and places in plain[:at]:
            name = file.header.names[places[0]]
            raise InvalidArgumentError(
                f"Column {name!r} is asked for twice. Name each column once."
            )
    # A formula that names no column is refused later, with a list of them all.
    others = not (options.features or columns)
    return table_options.read(
        options, file, list(dict.fromkeys(names + columns)), categories, others
    )


def _columns_among(symbols: list[str], file: TableFile) -> list[str]:
    """Which of a formula's names are columns. In mathematics k is not K, so a letter must match."""
    near = [name for name in symbols if file.places_of(name)]
    spelt = set(map(without_unit, file.header.names))
    return [name for name in near if len(name) > 1 or name in spelt] or near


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
