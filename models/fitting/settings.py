"""The settings of the regressions. `fit` checks them."""

from collections.abc import Sequence
from dataclasses import dataclass

from minigraph.support.errors import InvalidArgumentError

from .checks import one_of, real_number, whole_number

SOLVERS = ("exact", "gd", "sgd", "adam", "coordinate")
MAX_HISTORY = 100_000_000


@dataclass(kw_only=True, repr=False, eq=False)
class Settings:
    """The settings that the two regressions share."""

    features: Sequence[str] | None = None
    """Columns of X, or expressions in them such as "log(size)". By default, all that will do."""
    missing: str = "raise"
    """With "drop", a row that lacks a value is not fitted, and its prediction is NaN."""
    fit_intercept: bool = True
    l2: float = 0.0
    """Adds this many times sum(coef_**2) to the sum of squared errors, as Ridge's alpha does."""
    solver: str = "exact"
    """The default needs none of the settings below."""
    learning_rate: float | None = None
    """By default a safe one, halved when it stops helping. For "coordinate", the step."""
    epochs: int | None = None
    """The most passes over the data. For "coordinate", the most moves."""
    batch_size: int | None = None
    """By default 32 rows for "sgd", and all of them for the others."""
    tol: float | str | None = "auto"
    """Stop once the predictions are this share of y's spread from the best. None never stops."""
    standardize: bool = True
    """False trains in the raw units of X."""
    search: str = "best"
    """Whether "coordinate" takes the "best" move that helps, or the "first"."""
    shuffle: bool = True
    seed: int | None = 0

    def _check_settings(self, terms: int) -> None:
        one_of("fit_intercept", self.fit_intercept, (True, False))
        real_number("l2", self.l2, may_be_zero=True)
        one_of("solver", self.solver, SOLVERS)
        one_of("search", self.search, ("best", "first"))
        if self.learning_rate is not None:
            real_number("learning_rate", self.learning_rate)
        if self.epochs is not None:
            whole_number("epochs", self.epochs, 0, MAX_HISTORY // (terms + 8))
        if self.batch_size is not None:
            whole_number("batch_size", self.batch_size, 1)
        if self.tol not in (None, "auto"):
            real_number("tol", self.tol, may_be_zero=True)
        if self.seed is not None:
            whole_number("seed", self.seed, 0)
        for name in ("learning_rate", "epochs", "batch_size"):
            if self.solver == "exact" and getattr(self, name) is not None:
                raise InvalidArgumentError(f'The default solver has no {name}. Try solver="gd".')
