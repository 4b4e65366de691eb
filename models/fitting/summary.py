"""What a fit means: how well it does, and how sure each estimate is.

The standard errors are the textbook ones. They take the rows' errors to be independent, with
variances in proportion to 1 / sample_weight, and find the common factor from the residuals. With
known errors, `sigma`, there is no factor to find.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from minigraph.support.errors import InvalidArgumentError, MissingExtraError
from minigraph.support.extras import require

from .checks import Array
from .data import Statistics


class Estimates(NamedTuple):
    """A fit's parameters, as they are reported."""

    names: list[str]
    values: Array
    stderrs: Array
    factor: Array | None
    """A matrix F such that F F' is the covariance of the parameters that predictions use."""
    null_direction: Array
    """A random change in those parameters that leaves the fit as it is. Mostly there is none: 0."""
    profile: Callable[[float], Array | None] | None = None
    """For a curve, the profile-likelihood intervals at a level, if they can still be found."""


def propagated(gradients: Array, factor: Array, null_direction: Array, floor: float = 1) -> Array:
    """The standard errors of values with these gradients: NaN if the data leave a value open."""
    size = floor + abs(gradients) @ abs(null_direction)
    is_open = abs(gradients @ null_direction) > 1e-6 * size
    return np.where(is_open, np.nan, np.linalg.norm(gradients @ factor, axis=-1))


class Derived(NamedTuple):
    """A function of a model's parameters, with its standard error."""

    value: float | Array
    stderr: float | Array


@dataclass(frozen=True, kw_only=True)
class Quality:
    """How a model does on the rows that it was fitted to."""

    rows: int
    dof: int
    """The degrees of freedom: the rows, less the parameters that they determine."""
    mse: float
    r2: float
    adjusted_r2: float
    noise: float
    """The standard deviation of the error in a row of average weight."""
    residual_stderr: float
    aic: float
    chi2: float | None = None
    """Only where the rows' errors are known."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Which rows and columns were left out, and how dates are counted."""

    @classmethod
    def of(cls, stats: Statistics, mse: float, rank: int, known: bool, centred: bool) -> Self:
        rows, dof, r2 = stats.rows, stats.rows - rank, r_squared(stats, mse, centred)
        squares, per_dof = mse * stats.weight, 1 / dof if dof > 0 else math.nan
        # Minus twice the log-likelihood, where a row's error has the variance factor / weight.
        factor = 1 if known else squares / rows
        deviance = rows * math.log(2 * math.pi * factor) + squares / factor if factor else -math.inf
        return cls(
            rows=rows,
            dof=dof,
            mse=mse,
            r2=r2,
            adjusted_r2=1 - (1 - r2) * (rows - centred) * per_dof,
            noise=math.sqrt(1 / stats.mean_weight if known else mse * rows * per_dof),
            residual_stderr=math.sqrt(squares * per_dof),
            aic=deviance - stats.log_weight + 2 * rank,
            chi2=squares if known else None,
        )

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    def check_chi2(self) -> None:
        # Wilson and Hilferty: the cube root of chi^2 / dof is nearly normal, with this variance.
        variance, chi2 = 2 / 9 / (dof := self.dof or math.nan), self.chi2
        absurd = chi2 is not None and ((chi2 / dof) ** (1 / 3) - 1 + variance) ** 2 > 11 * variance
        if absurd and not math.isnan(self.aic):  # A robust fit, which has no AIC, expects outliers.
            self.warnings.append(
                f"chi^2 is {chi2:,.5g} on {dof:,} degrees of freedom, so sigma or the model is "
                "wrong, and so are the intervals. If sigma is relative, give 1/sigma^2 as weights."
            )

    def quantile(self, level: float) -> float:
        """How many standard errors an interval spans each way: by Student's t, unless known."""
        special, below = _special(), (1 + checked_level(level)) / 2
        return float(special.stdtrit(self.dof if self.chi2 is None else math.inf, below))


def checked_level(level: float) -> float:
    if not 0 < level < 1:
        raise InvalidArgumentError(f"level lies between 0 and 1, such as 0.95, not {level!r}.")
    return level


def r_squared(stats: Statistics, mse: float, centred: bool = True) -> float:
    """The share explained of y's variance or, if not `centred`, of its mean square."""
    total = stats.y_variance + (0 if centred else stats.y_mean**2)
    return 1 - mse / total if total else float(math.sqrt(mse) <= 1e-14 * stats.y_largest)


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Quality):
    """A fit's figures, with an entry in each array for each of `names`."""

    names: list[str]
    estimates: Array
    stderrs: Array
    level: float
    profile: Callable[[float], Array | None] | None

    @property
    def intervals(self) -> Array:
        """(parameters, 2): the ends of each confidence interval."""
        if self.profile and (ends := self.profile(self.level)) is not None:
            return ends
        half_widths = self.quantile(self.level) * self.stderrs
        return np.column_stack([self.estimates - half_widths, self.estimates + half_widths])

    @property
    def p_values(self) -> Array:
        """The chance of an estimate this far from zero, if the true value is zero."""
        t = self.estimates / np.where(self.stderrs == 0, np.nan, self.stderrs)
        return np.asarray(2 * _special().stdtr(self.dof if self.chi2 is None else np.inf, -abs(t)))

    def __repr__(self) -> str:
        columns = {
            "": self.names,
            "estimate": [f"{x:.7g}" for x in self.estimates],
            "std. error": [f"{x:.4g}" for x in self.stderrs],
        }
        remarks = self.notes + self.warnings
        try:
            for end, values in zip(("low", "high"), self.intervals.T):
                columns[f"{100 * self.level:g}% {end}"] = [f"{x:.7g}" for x in values]
            columns["p"] = ["" if np.isnan(x) else f"{x:.2g}" for x in self.p_values]
            if self.profile and self.profile(self.level) is None:
                remarks.append("The file has no profile intervals, so these are symmetric.")
        except MissingExtraError as error:
            remarks.append(str(error))
        if np.isnan(self.stderrs).all() and not self.warnings:
            remarks.append("Standard errors need more rows than parameters, and no l2 penalty.")
        noise = f"residual std. error {self.residual_stderr:.6g}"
        scatter = noise if self.chi2 is None else f"chi^2 {self.chi2:.6g}"
        aic = "" if math.isnan(self.aic) else f"   AIC {self.aic:.6g}"
        overall = [
            f"rows {self.rows:,}   R^2 {self.r2:.6g}   adjusted R^2 {self.adjusted_r2:.6g}   "
            f"RMSE {self.rmse:.6g}",
            f"{scatter} on {self.dof:,} degrees of freedom{aic}",
        ]
        return "\n".join([text_table(columns), "", *overall, *remarks])


def text_table(columns: dict[str, list[str]]) -> str:
    """The columns under their headings, the first aligned left and the others right."""
    rows = [list(columns), *zip(*columns.values())]
    first, *others = (max(map(len, column)) for column in zip(*rows))
    padded = ([row[0].ljust(first), *map(str.rjust, row[1:], others)] for row in rows)
    return "\n".join("   ".join(row).rstrip() for row in padded)


def _special() -> Any:
    return require("scipy.special", "A confidence interval or p-value")
