"""More primitives that bring values into a graph, change variables, or only make other ops run."""

import math

import numpy as np

from ..core import Array, DType, Shape, Tensor, shapes
from ..core.dtypes import bool_
from ..core.errors import InvalidArgumentError
from ..core.interpreter import Run
from ..core.primitive import Primitive
from ..core.rules import elementwise, unchanged
from ..core.variable import assigned, latest
from ..support.errors import DivergenceError
from .movement import check_indices


def abridged(data: tuple[Array, ...], summarize: int) -> list[str]:
    shown = []
    for x in map(np.asarray, data):
        first = x.ravel()[: None if summarize < 0 else summarize]
        words = (y.decode(errors="replace") if isinstance(y, bytes) else str(y) for y in first)
        shown.append(f"[{' '.join(words)}{'...' if first.size < x.size else ''}]")
    return shown


def assertion(holds: Array, *data: Array, summarize: int) -> np.bool_:
    if holds.all():
        return np.True_
    raise InvalidArgumentError(f"assertion failed: {' '.join(abridged(data, summarize))}")


def stay_finite(new: Array, old: Array) -> None:
    """Raises if an update turns a finite number into NaN or infinity."""
    # One pass through BLAS clears nearly every step.
    if not math.isfinite(np.vdot(new, new)) and (np.isfinite(old) & ~np.isfinite(new)).any():
        raise DivergenceError


def counting(size: int, dtype: DType) -> Array:
    return np.arange(size, dtype=dtype)


def with_rows(x: Array, indices: Array, rows: Array) -> Array:
    result = x.copy()
    result[check_indices(indices, len(x))] = rows
    return result


def _with_rows_shape(x: Shape, indices: Shape, rows: Shape, **_: object) -> Shape:
    assigned(None if indices is None or x is None else indices + x[1:], rows)
    return x


def _assign_rows(
    run: Run, node: Tensor, _: object, indices: Array, rows: Array, **__: bool
) -> Array:
    _with_rows_shape(node.dims, indices.shape, rows.shape)
    run.pending[node.writes[0]] = new = with_rows(latest(run, node), indices, rows)
    return new


def _scalar(*_: object, **__: object) -> tuple[()]:
    return ()


# fmt: off
DEFAULT = elementwise("PlaceholderWithDefault", unchanged, [unchanged], input_types="a")
SHAPE = Primitive("Shape", lambda shape, dtype: shape,
                  shape=lambda shape, dtype: (None if shape is None else len(shape),))
RANGE = Primitive("range", counting, shape=lambda size, dtype: shapes.valid((size,)), form="inline",
                  can_fail=False)

# Its inputs are a variable, some indices, and the new values of those rows.
ASSIGN_ROWS = Primitive("ScatterUpdate", _assign_rows, None, _with_rows_shape, "update", "aia",
                        effects=True)
# The same on a table that is only a value, as the compiler has it.
WITH_ROWS = Primitive("WithRows", with_rows, None, _with_rows_shape, "other", "aia", cost=3)
# It passes on the gradients of an optimizer's step, and says which variables the step will change.
# If an earlier update of the run has changed one of those, all the gradients are computed again.
BEGIN_STEP = Primitive("BeginStep", lambda run, node, *inputs, writes: inputs[: writes[0]], None,
                       kind="other", input_types="*", effects=True,
                       outputs=lambda *xs, writes: [(x.dims, x.dtype) for x in xs[: writes[0]]])

GROUP = Primitive("group_deps", lambda *_: np.False_, None, _scalar, "other", "*", bool_)
# Its inputs are a condition, and what to show if that does not hold.
ASSERT = Primitive("Assert", assertion, None, _scalar, "other", "b*", bool_)
# Whether one of its inputs is fed. Its stable form is False, so only then does a run compute it.
IS_FED = Primitive("IsFed", lambda *_: np.True_, None, _scalar, "other", "*", bool_)

# A value that a loop gives to its body, and a tensor from outside as a body sees it.
PARAMETER = Primitive("Parameter", unchanged, shape=shapes.declared)
CAPTURE = Primitive("Capture", unchanged, [unchanged], kind="read", input_types="a")
# fmt: on


def uncaptured(x: Tensor) -> Tensor:
    while x.primitive is CAPTURE:
        x = x.inputs[0]
    return x
