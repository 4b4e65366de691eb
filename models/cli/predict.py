"""`minigraph predict`: a saved model's prediction for each row of a table."""

import argparse
import math

import numpy as np

from ..fitting import formula
from ..fitting.checks import Array, rows_listed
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
    # Rows with no values keep their places too, so that the output lines up with the file.
    rows = np.union1d(table.rows, np.array(file.empty_rows(table.rows), int))

    def in_place(values: Array) -> Array:
        every = np.full(len(rows), np.nan)
        every[rows.searchsorted(table.rows)] = values
        return every

    predictions, ends = in_place(model.predict(table)), {}
    if options.interval:
        intervals = model.predict_interval(table, options.level, options.interval)
        ends = dict(zip(("lower", "upper"), map(in_place, intervals.T)))

    lacking, outside = rows[~np.isfinite(predictions)], table.rows[model.outside_range(table)]
    for note, numbers in {
        "No prediction for {}, where a value is missing or the formula has none.": lacking,
        "Outside the range that was fitted: {}.": outside,
    }.items():
        if numbers.size:
            table_options.note(note.format(rows_listed(numbers)))
    if formula.names_in(model.target_name_) not in ([], [model.target_name_]):
        table_options.note(f"The predictions are of {model.target_name_}, as the target was.")
    if options.json:
        print(to_json({"target": model.target_name_, "predictions": predictions, **ends}))
        return
    print(",".join(["prediction", *ends]))
    # Most readers skip a blank line, which would shift every later prediction up a row.
    empty = "" if ends else '""'
    columns = (values.tolist() for values in (predictions, *ends.values()))
    texts = ([repr(x) if math.isfinite(x) else empty for x in column] for column in columns)
    print("\n".join(map(",".join, zip(*texts))))
