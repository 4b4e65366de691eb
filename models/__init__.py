"""Regression on the graph: lines, polynomials and curves, with what it takes to trust them.

`linear.py` and `cubic.py` are the place to start reading: each is a whole regression on one page.
`fitting/` has the estimators for real data, `tables/` reads files, and `cli/` is the command line.
"""

from typing import TYPE_CHECKING

from minigraph.support.lazy import loader

# Loaded at first use, so that a script that wants only `datasets` starts quickly.
if TYPE_CHECKING:
    from . import datasets, plots
    from .fitting.checks import FitWarning
    from .fitting.curves.curve_fit import CurveFit
    from .fitting.model_files import load
    from .fitting.regression import LinearRegression, PolynomialRegression
    from .fitting.selection import cross_validate_degrees, train_test_split
    from .tables.reading import read_table

__all__ = [
    "CurveFit", "FitWarning", "LinearRegression", "PolynomialRegression", "cross_validate_degrees",
    "datasets", "load", "plots", "read_table", "train_test_split",
]  # fmt: skip
__getattr__, __dir__ = loader(__name__), __all__.copy
