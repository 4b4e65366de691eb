"""`minigraph predict`: a saved model's prediction for each row of a table."""

import argparse

from ..fitting import inputs
from ..fitting.regression import load
from ..fitting.saving import to_json
from . import table_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by `minigraph fit --save`")
    table_options.add_arguments(parser)


def run(options: argparse.Namespace) -> None:
    model = load(options.model)
    names = model._names or inputs.default_names(model.n_features_in_)
    predictions = model.predict(table_options.columns(options, names))
    if options.json:
        print(to_json({"target": model.target_name_, "predictions": predictions}))
    else:
        print("prediction", "\n".join(map(repr, predictions.tolist())), sep="\n")
