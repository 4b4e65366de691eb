"""Checking a backward pass that is written in NumPy: it becomes the rule of a one-op graph."""

from collections.abc import Callable
from functools import wraps
from inspect import getfullargspec
from typing import Any, TypeAlias

import numpy as np

from ..core import Array
from ..core.dtypes import float64, to_array
from ..core.errors import DTypeError, InvalidArgumentError
from ..core.primitive import Primitive
from ..ops.graphs import Graph
from .check import check_gradients
from .comparison import shape_problem
from .probes import random_weights
from .report import GradientReport, InputReport, required

_Function: TypeAlias = Callable[..., Any]


def check_backward(forward: _Function, backward: _Function, *arrays: Any) -> GradientReport:
    """Check that `backward(dout, *arrays)` gives the gradient of `sum(dout * forward(*arrays))`
    for each float array, with a random `dout`. Other arguments are passed on as they are."""
    given = [np.asarray(x) if isinstance(x, float | np.floating | list) else x for x in arrays]
    floats = [at for at, x in enumerate(given) if isinstance(x, np.ndarray) and x.dtype.kind == "f"]
    if not floats:
        raise InvalidArgumentError("Pass an array of floats to check at, such as [1.0, 2.0].")
    given = [x.astype(float64) if at in floats else x for at, x in enumerate(given)]
    label = getattr(forward, "__name__", "forward")
    parameters = getfullargspec(forward).args if hasattr(forward, "__code__") else []
    names = dict(enumerate(name for name in parameters if name != "self"))

    def copies(at: int, x: Array) -> list[Any]:
        """The arguments with `x` in one place. Many a backward pass changes its arrays."""
        moved = [*given[:at], x, *given[at + 1 :]]
        return [each.copy() if isinstance(each, np.ndarray) else each for each in moved]

    def gradient(at: int, dout: Array, x: Array) -> Array:
        forward(*copies(at, x))  # A layer may keep what its backward pass needs.
        found = backward(np.array(dout), *copies(at, x))
        found = found if isinstance(found, tuple | list) else [found]
        by_place = dict(zip(floats, found) if len(found) == len(floats) else enumerate(found))
        if len(found) not in (len(floats), len(given)) or by_place[at] is None:
            raise InvalidArgumentError(f"backward must return {len(floats)} gradient(s), in order.")
        if any(isinstance(g, np.ndarray) and k not in floats for k, g in by_place.items()):
            raise InvalidArgumentError(
                "backward gave a gradient for an argument that holds no floats, which cannot be "
                "tested. Pass floats, as in [1.0, 2.0], or give None for it."
            )
        return to_array(by_place[at], float64).copy()

    def check(at: int) -> GradientReport:
        name, start = names.get(at, f"argument {at + 1}"), given[at]
        shape = _shape_of_result(lambda: forward(*copies(at, start)))
        dout = random_weights(np.random.default_rng(2), shape)
        if (found := gradient(at, dout, start).shape) != start.shape:
            note = "".join(shape_problem(name, found, start.shape))
            return GradientReport(label, (InputReport(name, 1, "wrong shape"),), (note,))
        back = Primitive("backward", lambda g, x: gradient(at, g, x), shape=lambda g, x: x)
        rule = wraps(backward)(lambda g, y, x: g.apply(back, x))  # So that reports give its line.
        op = Primitive(
            label, lambda x: np.array(forward(*copies(at, x))), [rule], lambda x: shape, "other"
        )
        x = Graph().convert(start, name=name)
        return check_gradients(x.apply(op), x, grad_ys=dout)

    reports = [*map(check, floats)]
    notes = dict.fromkeys(note for report in reports for note in report.notes)
    return GradientReport(label, tuple(x.inputs[0] for x in reports), tuple(notes), "backward")


def assert_backward(forward: _Function, backward: _Function, *arrays: Any) -> GradientReport:
    """`check_backward` for a test: it raises an AssertionError with the report if that fails."""
    __tracebackhide__ = True
    return required(check_backward(forward, backward, *arrays))


def _shape_of_result(forward: Callable[[], Any]) -> tuple[int, ...]:
    """Refuses noise of any kind, which would look like kinks and excuse a wrong gradient."""
    out = forward()
    if not isinstance(out, float | np.ndarray) or np.result_type(out) != float64:
        raise DTypeError(
            f"forward must return one float64 array, not {getattr(out, 'dtype', type(out))}. It is "
            "given float64, since differences need the digits. Leave out any cast, and any cache."
        )
    if not np.array_equal(np.array(out), forward(), equal_nan=True):
        raise InvalidArgumentError("forward gave two different results. Seed its draws inside it.")
    return np.shape(out)
