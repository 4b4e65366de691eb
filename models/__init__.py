"""Regression on the graph: lines, polynomials and curves, with what it takes to trust them.

`linear.py` and `cubic.py` are the place to start reading: each is a whole regression on one page.
`fitting/` has the estimators for real data, `tables/` reads files, and `cli/` is the command line.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, plots
    from .fitting.checks import FitWarning as FitWarning
    from .fitting.curves.curve_fit import CurveFit as CurveFit
    from .fitting.model_files import load as load
    from .fitting.regression import LinearRegression as LinearRegression
    from .fitting.regression import PolynomialRegression as PolynomialRegression
    from .fitting.selection import cross_validate_degrees as cross_validate_degrees
    from .fitting.selection import train_test_split as train_test_split
    from .tables.reading import read_table as read_table

# Loaded at first use, so that a script that wants only `datasets` starts quickly.
_MODULE_OF = {
    "CurveFit": "fitting.curves.curve_fit",
    "FitWarning": "fitting.checks",
    "LinearRegression": "fitting.regression",
    "PolynomialRegression": "fitting.regression",
    "cross_validate_degrees": "fitting.selection",
    "load": "fitting.model_files",
    "read_table": "tables.reading",
    "train_test_split": "fitting.selection",
}
__all__ = ["datasets", "plots", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module("." + _MODULE_OF.get(name, name), __name__)
    return getattr(module, name) if name in _MODULE_OF else module


def __dir__() -> list[str]:
    return __all__
