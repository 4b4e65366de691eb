"""`minigraph predict`: a saved model's prediction for each row of a table."""

import argparse
import math

import numpy as np

from ..fitting import formula
from ..fitting.checks import rows_listed
from ..fitting.inputs import Targets
from ..fitting.model_files import load, to_json
from . import table_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by `minigraph fit --save`")
    add("--interval", choices=("confidence", "prediction"), help="add the columns lower and upper")
    add("--level", type=float, default=0.95, metavar="F", help="of the interval; default: 0.95")
    table_options.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    model = load(options.model).set_params(missing="drop")
    names = list(model.design_.columns)
    file = table_options.open_table(options, names)
    if options.interval == "prediction":
        specs = Targets(0, options.weights, options.sigma).specs
        remembered = set(formula.names_in(model.weighting_ or "")) - {model.target_name_}
        names += table_options.columns_for(specs, file) or filter(file.places_of, remembered)
    categories = list(model.design_.categories)
    # Rows with no values keep their places too, so that the output lines up with the file.
    table, _, notes = file.read(list(dict.fromkeys(names)), False, categories, keep_empty=True)
    table_options.note(*notes)
    columns = [model.predict(table)]
    if options.interval:
        errors = {"sigma": options.sigma, "sample_weight": options.weights}
        columns += [*model.predict_interval(table, options.level, options.interval, **errors).T]

    if (lacking := table.rows[~np.isfinite(columns[0])]).size:
        why = "where a value is missing or the formula has none"
        table_options.note(f"No prediction for {rows_listed(lacking)}, {why}.")
    if (lacking := table.rows[np.isfinite(columns[0]) & np.isnan(columns[-1])]).size:
        why = "which has no weight or is not determined by the fit"
        table_options.note(f"No interval for {rows_listed(lacking)}, {why}.")
    if (outside := table.rows[model.outside_range(table)]).size:
        table_options.note(f"Outside the range that was fitted: {rows_listed(outside)}.")
    if formula.names_in(model.target_name_) not in ([], [model.target_name_]):
        table_options.note(f"The predictions are of {model.target_name_}, as the target was.")
    if options.json:
        results = dict(zip(("predictions", "lower", "upper"), columns))
        print(to_json({"target": model.target_name_, **results}, indent=2))
        return
    print("prediction,lower,upper" if options.interval else "prediction")
    # Most readers skip a blank line, which would shift every later prediction up a row.
    empty = "" if options.interval else '""'
    texts = ([repr(x) if math.isfinite(x) else empty for x in each.tolist()] for each in columns)
    print("\n".join(map(",".join, zip(*texts))))
