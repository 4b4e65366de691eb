"""`minigraph predict`: a saved model's prediction for each row of a table."""

import argparse
import math

import numpy as np

from ..fitting.checks import rows_listed
from ..fitting.loading import load
from ..fitting.saving import to_json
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
    table = table_options.read(options, file, names, list(model.design_.categories))
    predictions, ends = model.predict(table), {}
    if options.interval:
        intervals = model.predict_interval(table, options.level, options.interval)
        ends = dict(zip(("lower", "upper"), intervals.T))

    for note, flags in {
        "No prediction for {}, where a value is missing or the formula has none.": ~np.isfinite(
            predictions
        ),
        "Outside the range that was fitted: {}.": model.outside_range(table),
    }.items():
        if flags.any():
            table_options.note(note.format(rows_listed(table.rows[flags])))
    if options.json:
        print(to_json({"target": model.target_name_, "predictions": predictions, **ends}))
        return
    print(",".join(["prediction", *ends]))
    # Most readers skip a blank line, which would shift every later prediction up a row.
    empty = "" if ends else '""'
    columns = (values.tolist() for values in (predictions, *ends.values()))
    texts = ([repr(x) if math.isfinite(x) else empty for x in column] for column in columns)
    print("\n".join(map(",".join, zip(*texts))))
