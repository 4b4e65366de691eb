"""Regression on the graph: lines, polynomials and curves, with what it takes to trust them.

`regression.py` is the place to start reading. It leans on `basis` (the units that a fit works in),
`objective` (the graph of the loss), `least_squares` and `iterative` (the solvers).
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, plots
    from .curve_fit import CurveFit
    from .estimator import FitWarning
    from .regression import LinearRegression, PolynomialRegression, load
    from .selection import cross_validate_degrees, train_test_split
    from .tables import read_table

__all__ = [
    "CurveFit",
    "FitWarning",
    "LinearRegression",
    "PolynomialRegression",
    "cross_validate_degrees",
    "datasets",
    "load",
    "plots",
    "read_table",
    "train_test_split",
]

# Loaded at first use, so that a script that wants only `datasets` starts quickly.
_MODULE_OF = {
    "CurveFit": "curve_fit",
    "FitWarning": "estimator",
    "LinearRegression": "regression",
    "PolynomialRegression": "regression",
    "cross_validate_degrees": "selection",
    "load": "regression",
    "read_table": "tables",
    "train_test_split": "selection",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module("." + _MODULE_OF.get(name, name), __name__)
    return getattr(module, name) if name in _MODULE_OF else module


def __dir__() -> list[str]:
    return __all__
