"""More primitives that bring values into a graph, read variables, or only make other ops run."""

from typing import Any

import numpy as np

from ..core.primitive import Primitive
from ..core.rules import unchanged
from ..support import shapes
from ..support.dtypes import bool_
from ..support.errors import InvalidArgumentError
from ..support.shapes import Shape


def _default(x: Shape, shape: Shape) -> Shape:
    shapes.merge(x, shape)
    return shape


def _once_initialised(run: Any, node: Any, _: Any, start: Any) -> Any:
    value = run.latest(node.inputs[0])
    return start if value is None else value


def assertion(holds: Any, *data: Any, summarize: int) -> Any:
    if holds.all():
        return np.True_
    shown = []
    for x in map(np.asarray, data):
        first = x.ravel()[: None if summarize < 0 else summarize]
        words = (y.decode(errors="replace") if isinstance(y, bytes) else str(y) for y in first)
        shown.append(f"[{' '.join(words)}{'...' * (first.size < x.size)}]")
    raise InvalidArgumentError(f"assertion failed: {' '.join(shown)}")


def counting(size: int, dtype: Any) -> Any:
    return np.arange(size, dtype=dtype)


# fmt: off
DEFAULT = Primitive("PlaceholderWithDefault", unchanged, [unchanged], _default, "movement", "a")
SHAPE = Primitive("Shape", lambda shape, dtype: shape, kind="source",
                  shape=lambda shape, dtype: (None if shape is None else len(shape),))
RANGE = Primitive("range", counting, shape=lambda size, dtype: shapes.valid((size,)), kind="source")

# A variable after the updates that the run has made so far.
READ = Primitive("ReadVariableOp", lambda run, node, _: run.latest(node.inputs[0]), [unchanged],
                 takes="a", stateful=True)
# A variable as another's initializer sees it. Its inputs are the variable and its initial value.
INITIALIZED_VALUE = Primitive("InitializedValue", _once_initialised, (), shapes.assigned, "other",
                              "a", stateful=True)
GROUP = Primitive("group_deps", lambda *_: np.False_, shape=lambda *_: (), kind="other", takes="*",
                  stateful=True)
# Its inputs are a condition, and what to show if that does not hold.
ASSERT = Primitive("Assert", assertion, (), lambda *_, summarize: (), "other", "b*", bool_)

# Whether one of its inputs is fed. Its stable form is False, so only then does a run compute it.
IS_FED = Primitive("IsFed", lambda *_: np.True_, shape=lambda *_: (), kind="other", takes="*",
                   gives=bool_)

# Its first input, with the gradient that `rule` builds for the inputs after that.
CUSTOM_GRADIENT = Primitive("CustomGradient", unchanged, lambda g, y, *xs, rule: [None, *rule(g)],
                            lambda y, *xs, rule: y, "other", "a*")
# fmt: on
