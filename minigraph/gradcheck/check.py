"""Checking a graph's gradients against finite differences, and against the caller's formula.

Differences need more digits than float32 has, so the check runs on a float64 `Replica`. `probes`
compares each gradient with the slopes that `differences` measures, and `verdicts` says what the
results mean.
"""

from typing import Any

import numpy as np

from ..core import Array, Tensor, Variable
from ..core.dtypes import float64, to_array
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError
from ..core.graph import ancestors
from ..core.interpreter import Values
from ..ops.graphs import graph_of
from ..session import Session
from ..session.fetches import as_tensor
from ..support.arguments import listed
from .replica import Replica, read_feeds, session_with_values
from .report import GradientReport, InputReport
from .verdicts import Check


def check_gradients(
    y: Tensor | str,
    xs: Any = None,
    feed_dict: Any = None,
    *,
    session: Session | None = None,
    expected: Any = None,
    order: int = 1,
) -> GradientReport:
    """Check the gradient of `y` with respect to each of `xs`, by default the trainable variables.

    Variables have their values in `session`, or in the default Session, or else their initial
    ones. `expected` is your own gradient of the sum of `y`: an array for each of `xs`, or a
    function from the values of `xs` to those arrays. `order=2` checks second derivatives too.
    Neither the graph nor the Session is changed.
    """
    if order not in (1, 2):
        raise InvalidArgumentError(f"order is 1 or 2, not {order!r}.")
    graph = graph_of([y, xs]) if session is None else session.graph
    y, fed = as_tensor(y, graph, "result"), read_feeds(feed_dict, graph)
    inputs = _inputs(y, xs, fed)
    narrow, wide = (Replica([y, *inputs], fed, wide) for wide in (False, True))
    session = session_with_values(graph, wide, fed, session)
    with session.lock:
        narrow.start_from(session)
        wide.start_from(session)

    check = Check(wide, inputs)
    formulas = _formulas(expected, isinstance(xs, Tensor | str), inputs, check.starts)
    rows: list[InputReport] = []
    with np.errstate(all="ignore"):
        for level in range(1, order + 1):
            # The graph's own dtype may overflow where float64 does not.
            rows += [*check.non_finite(narrow, y, level)] or check.compare(y, level, formulas)
            formulas = [None] * len(inputs)
            if not all(row.ok for row in rows):
                break
    return GradientReport(y.label, tuple(rows), tuple(dict.fromkeys(check.notes)))


def assert_gradients(
    y: Tensor | str, xs: Any = None, feed_dict: Any = None, **options: Any
) -> GradientReport:
    """`check_gradients` for a test: it raises an AssertionError with the report if that fails."""
    __tracebackhide__ = True
    report = check_gradients(y, xs, feed_dict, **options)
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _inputs(y: Tensor, xs: Any, fed: Values) -> list[Tensor]:
    if xs is None:
        xs = [x for x in ancestors([y], fed) if isinstance(x, Variable) and x.trainable]
        xs = [x for x in xs if x.dtype.kind == "f"]
    inputs = [as_tensor(x, y.graph, "input of the check") for x in listed(xs)]
    if not inputs:
        raise InvalidArgumentError(f"Name the inputs to check, as in [w, b].{y.built_at}")
    for x in [y, *inputs]:
        if x.dtype.kind != "f":
            raise DTypeError(f"Only float tensors have gradients, not {x}.{x.built_at}")
    return inputs


def _formulas(expected: Any, single: bool, xs: list[Tensor], starts: list[Array]) -> list[Any]:
    if expected is None:
        return [None] * len(xs)
    if callable(expected):
        expected = expected(*map(np.copy, starts))
    given = [expected] if single or not np.iterable(expected) else list(expected)
    if len(given) != len(xs):
        raise InvalidArgumentError(
            f"expected needs a list of one gradient for each of {len(xs)} inputs, not {len(given)}."
        )
    for x, start, formula in zip(xs, starts, given):
        if formula is not None and to_array(formula, float64).shape != start.shape:
            raise ShapeError(
                f"The expected gradient for {x.name!r} has shape {np.shape(formula)}, but a "
                f"gradient has the shape of its input, {start.shape}."
            )
    return given
