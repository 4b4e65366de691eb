"""What a fit means: how well it does, and how sure each estimate is.

The standard errors are the textbook ones. They take the rows' errors to be independent, with
variances in proportion to 1 / sample_weight, and find the common factor from the residuals.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from minigraph.support.errors import MissingExtraError
from minigraph.support.extras import require

from .inputs import Array, Data


@dataclass(frozen=True, kw_only=True)
class Quality:
    """How a model does on the rows that it was fitted to."""

    rows: int
    dof: int
    """The degrees of freedom: the rows, less the parameters that they determine."""
    mse: float
    r2: float
    warnings: list[str]

    @classmethod
    def of(cls, data: Data, mse: float, rank: int, notes: list[str], centred: bool = True) -> Self:
        rows, r2 = len(data.y), r_squared(data, mse, centred)
        return cls(rows=rows, dof=rows - rank, mse=mse, r2=r2, warnings=notes)

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    @property
    def noise(self) -> float:
        """The estimated standard deviation of the error in a row of average weight."""
        return math.sqrt(self.mse * self.rows / self.dof) if self.dof > 0 else math.nan


def r_squared(data: Data, mse: float, centred: bool = True) -> float:
    """The share explained of y's variance or, if not `centred`, of its mean square."""
    # Measured from y[0], a constant y has a variance of exactly zero.
    shifted = data.y - data.y[0]
    total = data.mean((shifted - data.mean(shifted) if centred else data.y) ** 2)
    return 1 - mse / total if total else float(math.sqrt(mse) <= 1e-14 * abs(data.y[0]))


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Quality):
    """A fit's figures, with an entry in each array for each of `names`."""

    names: list[str]
    estimates: Array
    stderrs: Array
    level: float

    @property
    def intervals(self) -> Array:
        """(parameters, 2): the ends of each confidence interval, by Student's t."""
        reach = _special().stdtrit(self.dof, (1 + self.level) / 2) * self.stderrs
        return np.column_stack([self.estimates - reach, self.estimates + reach])

    @property
    def p_values(self) -> Array:
        """The chance of an estimate this far from zero, if the true value is zero."""
        with np.errstate(all="ignore"):
            return np.asarray(2 * _special().stdtr(self.dof, -abs(self.estimates / self.stderrs)))

    def __repr__(self) -> str:
        columns = {
            "": self.names,
            "estimate": [f"{x:.7g}" for x in self.estimates],
            "std. error": [f"{x:.4g}" for x in self.stderrs],
        }
        notes = list(self.warnings)
        try:
            for end, values in zip(("low", "high"), self.intervals.T):
                columns[f"{100 * self.level:g}% {end}"] = [f"{x:.7g}" for x in values]
            columns["p"] = [f"{x:.2g}" for x in self.p_values]
        except MissingExtraError as error:
            notes.append(str(error))
        if np.isnan(self.stderrs).all():
            notes.append("Standard errors need more rows than parameters, and no l2 penalty.")
        overall = f"rows {self.rows:,}   R^2 {self.r2:.6g}   RMSE {self.rmse:.6g}"
        return "\n".join([text_table(columns), "", overall, *notes])


def text_table(columns: dict[str, list[str]]) -> str:
    """The columns under their headings, the first aligned left and the others right."""
    rows = [list(columns), *zip(*columns.values())]
    first, *others = (max(map(len, column)) for column in zip(*rows))
    return "\n".join(
        "   ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in rows
    )


def _special() -> Any:
    return require("scipy.special", "A confidence interval or p-value")
