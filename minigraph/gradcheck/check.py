"""Checking a graph's gradients against finite differences, and against the caller's formula.

Differences need more digits than float32 has, so the check runs on a float64 `Replica`. `probes`
compares each gradient with the slopes that `differences` measures, and `verdicts` says what the
results mean.
"""

from collections.abc import Mapping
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
from .comparison import shape_problem
from .replica import Replica, read_feeds
from .report import GradientReport, InputReport, required
from .verdicts import Check


def check_gradients(
    y: Tensor | str,
    xs: Any = None,
    feed_dict: Any = None,
    *,
    session: Session | None = None,
    expected: Any = None,
    grad_ys: Any = None,
    order: int = 1,
) -> GradientReport:
    """Check the gradient of `y` with respect to each of `xs`, by default the trainable variables.

    Variables have their values in `session`, or in the default Session, or else their initial
    ones. `expected` is your own gradient of the sum of `y`, or of `grad_ys * y`: a list of an array
    for each of `xs`, a dict of some, or a function from the values of `xs` to either. `order=2`
    checks second derivatives too. Neither the graph nor the Session is changed.
    """
    if order not in (1, 2):
        raise InvalidArgumentError(f"order is 1 or 2, not {order!r}.")
    graph = graph_of([y, xs]) if session is None else session.graph
    y, fed = as_tensor(y, graph, "result"), read_feeds(feed_dict, graph)
    inputs = _inputs(y, [*expected] if xs is None and isinstance(expected, Mapping) else xs, fed)
    narrow, wide = (Replica([y, *inputs], fed, wide) for wide in (False, True))
    narrow.start_from(session, fed, wide)
    check = Check(wide, y, inputs)
    single = isinstance(xs, Tensor | str)
    formulas = _formulas({} if expected is None else expected, single, inputs, check.starts)
    weights = None if grad_ys is None else _weights(grad_ys, wide.value(wide[y], wide.feed).shape)
    rows: list[InputReport] = []
    with np.errstate(all="ignore"):
        for level in range(1, order + 1):
            # The graph's own dtype may overflow where float64 does not.
            rows += [*check.non_finite(narrow, level)] or check.compare(level, weights, formulas)
            weights, formulas = None, [None] * len(inputs)
            if not all(row.ok for row in rows):
                break
    return GradientReport(y.label, tuple(rows), tuple(dict.fromkeys(check.notes)))


def assert_gradients(
    y: Tensor | str, xs: Any = None, feed_dict: Any = None, **options: Any
) -> GradientReport:
    """`check_gradients` for a test: it raises an AssertionError with the report if that fails."""
    __tracebackhide__ = True
    return required(check_gradients(y, xs, feed_dict, **options))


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


def _weights(grad_ys: Any, shape: tuple[int, ...]) -> Array:
    weights = to_array(grad_ys, float64)
    # `gradients` takes a list with one array in it.
    if weights.shape not in (shape, (1, *shape), ()) or not np.isfinite(weights).all():
        raise ShapeError(f"grad_ys needs a finite weight for each element of y, in shape {shape}.")
    return weights.reshape(shape) if weights.ndim else weights


def _formulas(expected: Any, single: bool, xs: list[Tensor], starts: list[Array]) -> list[Any]:
    if callable(expected):
        expected = expected(*map(np.copy, starts))
    if isinstance(expected, Mapping):
        keyed = {as_tensor(x, xs[0].graph, "key of expected"): expected[x] for x in expected}
        for x in keyed.keys() - set(xs):
            raise InvalidArgumentError(f"expected has the key {x.name!r}, which is no input.")
        expected, single = [keyed.get(x) for x in xs], False
    given = [expected] if single or not np.iterable(expected) else list(expected)
    if len(given) != len(xs):
        raise InvalidArgumentError(f"expected needs one gradient for each of {len(xs)} inputs.")
    for x, start, formula in zip(xs, starts, given):
        if formula is not None and to_array(formula, float64).shape != start.shape:
            problem, usual_mistake = shape_problem(x.label, np.shape(formula), start.shape)
            if not usual_mistake:  # More likely, the gradients are listed in another order.
                raise ShapeError(problem)
    return [None if formula is None else np.asarray(formula) for formula in given]
