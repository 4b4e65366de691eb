"""What the compiler knows about each primitive. One that is not here runs as a call of its value.

Only rewrites stand elsewhere, in `simplify`. They turn several primitives into those below.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from .. import primitives as p
from .program import ASSUMED, REQUIRED, SIZE, STAYS_FINITE, Node
from .sizes import Extent, Size, example

_MOST_WEIGHTS_WITHOUT_BLAS = 2**14

Form = Literal[
    "map", "ufunc", "view", "reduce", "check", "product", "gather", "scatter", "with_rows",
    "concat", "place", "position", "cumsum", "first_places", "loop", "branch", "item",
]  # fmt: skip


class Traits(NamedTuple):
    form: Form | None = None
    """How a kernel computes it. A "map" has its value traced into a fused loop, a "ufunc" calls
    NumPy's own loop, and each of the others has a function in `kernels/lowering.py`."""
    spelling: str = ""
    """How NumPy source writes it, if not as a call."""
    rows: str = ""
    """The rule in `rows.py` that says how it treats a batch's rows, unless it is elementwise."""
    combine: np.ufunc | None = None
    """What joins its results on several tiles, when it reduces over their rows."""
    can_fail: bool = False


_INLINE = (
    *(p.SQUARE, p.SQRT, p.EXP, p.EXPM1, p.LOG, p.LOG1P, p.TANH, p.ABS, p.SIGN, p.CAST, p.WHERE),
    *(p.ROUND, p.FLOOR, p.CEIL, p.MAXIMUM, p.MINIMUM, p.IS_FINITE, p.RANGE, p.RANDOM, SIZE),
    *(p.RELU, p.SIGMOID, p.SOFTPLUS, p.LOGISTIC_LOSS, p.WEIGH, p.SOFTSIGN, p.ONE_LESS_SQUARE),
)
_OPERATORS = {p.ADD: "+", p.SUBTRACT: "-", p.MULTIPLY: "*", p.DIVIDE: "/", p.AND: "&", p.OR: "|"}
_OPERATORS |= {p.EQUAL: "==", p.NOT_EQUAL: "!=", p.LESS: "<", p.LESS_EQUAL: "<="}
_OPERATORS |= {p.GREATER: ">", p.GREATER_EQUAL: ">="}

TRAITS: dict[p.Primitive, Traits] = {
    **dict.fromkeys(_INLINE, Traits("map")),
    **{x: Traits("map", f"{{0}} {symbol} {{1}}") for x, symbol in _OPERATORS.items()},
    p.NEGATIVE: Traits("map", "-{0}"),
    p.NOT: Traits("map", "~{0}"),
    p.POWER: Traits("ufunc"),
    p.BROADCAST: Traits("view"),
    p.RESHAPE: Traits("view", "{0}.reshape({shape})", "reshape"),
    p.TRANSPOSE: Traits("view", "{0}.transpose({perm})", "other axes"),
    p.INDEX: Traits("view", "{0}[{key}]", "slice"),
    p.PLACE: Traits("place", rows="slice"),
    p.PLACE_ALL: Traits("place", rows="slice"),
    p.CONCAT: Traits("concat", rows="other axes"),
    p.GATHER: Traits("gather", rows="gather", can_fail=True),
    p.SCATTER: Traits("scatter", rows="scatter", combine=np.add, can_fail=True),
    p.WITH_ROWS: Traits("with_rows", can_fail=True),
    p.FIRST_PLACES: Traits("first_places"),
    p.SUM: Traits("reduce", rows="other axes", combine=np.add),
    p.MAX: Traits("reduce", rows="other axes", combine=np.maximum),
    p.MIN: Traits("reduce", rows="other axes", combine=np.minimum),
    p.PRODUCT: Traits("reduce", rows="other axes"),
    p.ARGMAX: Traits("position", "{0}.argmax({axis})", "other axes"),
    p.ARGMIN: Traits("position", "{0}.argmin({axis})", "other axes"),
    p.CUMSUM: Traits("cumsum", rows="along"),
    p.RECURRENCE: Traits(rows="along"),
    p.MATMUL: Traits("product", rows="product", combine=np.add),
    **dict.fromkeys((REQUIRED, ASSUMED, STAYS_FINITE), Traits("check", can_fail=True)),
    p.LOOP: Traits("loop", can_fail=True),
    p.COND: Traits("branch", can_fail=True),
    p.GET: Traits("item"),
}
_UFUNC, _UNKNOWN = Traits("ufunc"), Traits(can_fail=True)


def traits(node: Node) -> Traits:
    primitive = node.primitive
    if primitive is p.POWER and node.dtype.kind != "f":
        return _UNKNOWN  # NumPy raises an error for a negative exponent, from inside its loop.
    if primitive in TRAITS:
        return TRAITS[primitive]
    return _UFUNC if isinstance(primitive.value, np.ufunc) else _UNKNOWN


def is_elementwise(node: Node) -> bool:
    """That is the default kind, which a user's primitive may have kept though it mixes elements."""
    primitive = node.primitive
    trusted = primitive.home.startswith("minigraph.") or isinstance(primitive.value, np.ufunc)
    return primitive.kind == "elementwise" and trusted


def ufunc_of(node: Node) -> np.ufunc:
    ufunc: Any = np.power if node.primitive is p.POWER else node.primitive.value
    return ufunc  # type: ignore[no-any-return]


def goes_to_blas(m: Extent, k: Extent, n: Extent) -> bool:
    """Whether a kernel hands an (m, k) by (k, n) product to BLAS, whatever the batch size."""
    weights = sorted((m, k, n), key=lambda size: (isinstance(size, Size), example(size)))[:2]
    return 1 not in (m, n) and example(math.prod(weights)) > _MOST_WEIGHTS_WITHOUT_BLAS
