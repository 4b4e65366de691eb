"""The types and checks of what users give, and the wording that messages share."""

import math
import numbers
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from minigraph.support.errors import InvalidArgumentError

Array: TypeAlias = NDArray[Any]
TableLike: TypeAlias = ArrayLike | Mapping[str, object] | Sequence[Mapping[str, object]]
"""An X. The tables of pandas, polars, Arrow and Dask all count as `ArrayLike`."""
PerRow: TypeAlias = ArrayLike | str
"""A value for each row, or the name of a column, or an expression in the columns."""
Errors: TypeAlias = PerRow | None
"""A `sigma` or a `sample_weight`."""
EPSILON = float(np.finfo(np.float64).eps)


class FitWarning(UserWarning):
    """A fit that stopped short, or has parameters that the data cannot tell apart."""


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        span = "up" if most == math.inf else f"to {most:,}"
        raise InvalidArgumentError(f"{name} is a whole number from {least} {span}, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any, *, may_be_zero: bool = False) -> None:
    finite = isinstance(value, numbers.Real) and math.isfinite(value)
    if not finite or value < 0 or (value == 0 and not may_be_zero):
        span = "from 0 up" if may_be_zero else "above 0"
        raise InvalidArgumentError(f"{name} is a number {span}, not {value!r}.")


def one_of(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InvalidArgumentError(f"{name} is one of {listed(choices)}, not {value!r}.")


def listed(items: Sequence[object], most: int = 20) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(f"{item!r:.80}" for item in items[:most]) + more


def rows_listed(numbers: Sequence[int] | Array) -> str:
    """Such as "row 4" or "3 rows (4, 9, 12)"."""
    shown = listed(np.asarray(numbers).tolist(), most=10)
    return f"row {shown}" if len(numbers) == 1 else f"{len(numbers):,} rows ({shown})"


def sklearn_type(name: str) -> type[Any] | None:
    """One of scikit-learn's exceptions, if the program uses scikit-learn and so could catch it."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, None)
