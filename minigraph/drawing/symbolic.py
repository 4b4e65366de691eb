"""A tensor as a SymPy expression. That of an array is for one element, such as `w*x[i] + b`."""

import math
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Tensor, shapes
from ..core.errors import DTypeError, UnsupportedError
from ..core.graph import ancestors
from ..core.tensor import replaced
from ..support.extras import require
from .chain_rule import is_in_stable_form
from .python_names import python_names, told_apart

# fmt: off
_FORMULAS = {
    p.ADD: "a + b", p.SUBTRACT: "a - b", p.MULTIPLY: "a * b", p.WEIGH: "a * b", p.DIVIDE: "a / b",
    p.NEGATIVE: "-a", p.POWER: "a**b", p.SQUARE: "a**2", p.FAR_SQUARE: "a**2", p.ABS: "Abs(a)",
    p.ROOT_OF_SQUARES: "sqrt(a)", p.ONE_LESS_SQUARE: "1 - a**2", p.HYPOT: "sqrt(a**2 + b**2)",
    p.EXPM1: "exp(a) - 1", p.LOG1P: "log(1 + a)", p.LOG2: "log(a, 2)", p.LOG10: "log(a, 10)",
    p.SIGMOID: "1 / (1 + exp(-a))", p.LOGISTIC: "1 / (1 + exp(-a))", p.SOFTPLUS: "log(1 + exp(a))",
    p.LOGISTIC_LOSS: "log(1 + exp(a)) - a * b", p.SOFTSIGN: "a / (1 + Abs(a))",
    p.RELU: "Max(a, 0)", p.MAXIMUM: "Max(a, b)", p.MINIMUM: "Min(a, b)", p.ATAN2: "atan2(a, b)",
    p.LESS: "a < b", p.LESS_EQUAL: "a <= b", p.GREATER: "a > b", p.GREATER_EQUAL: "a >= b",
    p.EQUAL: "Eq(a, b)", p.NOT_EQUAL: "Ne(a, b)", p.AND: "a & b", p.OR: "a | b", p.NOT: "~a",
    p.WHERE: "Piecewise((b, a), (c, True))", p.CEIL: "ceiling(a)", p.MOD: "Mod(a, b)",
    p.FLOOR_DIVIDE: "floor(a / b)", p.LGAMMA: "log(Abs(gamma(a)))",
    **dict.fromkeys([p.IDENTITY, p.STOP_GRADIENT, p.BROADCAST, p.ENSURE_SHAPE, p.AT_TIP], "a"),
    **{op: f"{op.name.lower()}(a)" for op in [
        p.SQRT, p.EXP, p.LOG, p.SIGN, p.FLOOR, p.ERF, p.ERFC, p.SIN, p.COS, p.TAN, p.ASIN, p.ACOS,
        p.ATAN, p.SINH, p.COSH, p.TANH, p.ASINH, p.ACOSH, p.ATANH]},
}
# fmt: on
_SUMS = (p.SUM, p.MEAN, p.SUM_TO)


def to_sympy(tensor: Tensor) -> Any:
    """The formula of a graph of elementwise ops and sums, in its placeholders and variables."""
    if not isinstance(tensor, Tensor):
        raise DTypeError(f"to_sympy takes one tensor, not {tensor!r}.")
    sympy, needed = require("sympy", "to_sympy"), {tensor}
    for x in reversed(ancestors([tensor])):
        # A gradient that has a stable form is given as it was written.
        needed.update(() if x not in needed else x.inputs[1:2] if is_in_stable_form(x) else x.needs)
    nodes = sorted(needed, key=lambda x: x.id)
    inputs = [x for x in nodes if x.primitive in (p.PLACEHOLDER, p.VARIABLE)]
    names = {x: x.label for x in inputs} | told_apart(python_names(tensor.graph, inputs), inputs)
    n, *letters = sympy.symbols([k for k in "nijklmpqrs" if k not in names.values()], integer=True)
    axes = letters[: max(1, *(len(x.dims or ()) for x in nodes))]
    # An input of unknown rank is a number, unless it is summed to one.
    unknown = (None,) if any(x.dims == () and x.primitive in _SUMS for x in nodes) else ()
    found: dict[Tensor, Any] = {}
    dims: dict[Tensor, Any] = {}

    def index(x: Tensor) -> list[Any]:
        """Axes line up from the right, as they do in broadcasting."""
        return [0 if size == 1 else k for size, k in zip(dims[x][::-1], axes[::-1])][::-1]

    def number(value: Any) -> Any:
        """Halves and the like are exact. Others keep the digits that they were written with."""
        short = np.isfinite(value) and float(value) * 64 % 1 == 0
        return sympy.Rational(float(value)) if short else sympy.sympify(str(value))

    def element(x: Tensor, attrs: dict[str, Any]) -> Any:
        op, values = x.primitive, [found[z] for z in x.inputs]
        if x in names and dims[x].count(None) < 2:
            symbol = sympy.Symbol(names[x])
            return sympy.IndexedBase(symbol)[(*index(x),)] if dims[x] else symbol
        if op is p.CONSTANT:
            table = [*map(number, attrs["value"].flat)]
            return table[0] if len({*table}) == 1 else sympy.Array(table, dims[x])[(*index(x),)]
        if op is p.COUNT:
            return sympy.S(p.count(tuple(size or n for size in attrs["shape"]), attrs["axes"]))
        if op is p.CAST and x.dtype.kind == "f":
            is_bool = x.inputs[0].dtype.kind == "b"
            return sympy.Piecewise((1, values[0]), (0, True)) if is_bool else values[0]
        if op in _FORMULAS:
            return sympy.sympify(_FORMULAS[op], dict(zip("abc", values)))
        if op not in (*_SUMS, p.EXPAND_DIMS, p.ROW_CONDITION):
            what = "an input with several unknown sizes" if x in names else op.name
            raise UnsupportedError(f"to_sympy has no formula for {what}.{x.built_at}")
        total, before, old = values[0], dims[x.inputs[0]], index(x.inputs[0])
        gone = shapes.axes_of(attrs["axes"], len(before)) if op in (p.SUM, p.MEAN) else ()
        if op is p.SUM_TO:
            gone = tuple(axis for axis, k in enumerate(old) if k not in index(x))
        kept = [k for axis, k in enumerate(old) if k and axis not in gone]
        for axis in (axis for axis in gone if old[axis]):
            # Its own letter will do, unless another sum or a remaining axis may use that.
            taken = {*axes, *total.atoms(sympy.Symbol)} if kept or total.has(sympy.Sum) else ()
            bound = next(k for k in [old[axis], *letters] if k not in taken)
            total = sympy.Sum(total.subs(old[axis], bound), (bound, 0, (before[axis] or n) - 1))
        total = total.xreplace(dict(zip(kept, filter(None, index(x)))))
        return total / math.prod(before[axis] or n for axis in gone) if op is p.MEAN else total

    for x in nodes:
        if is_in_stable_form(x):
            found[x], dims[x] = found[x.inputs[1]], dims[x.inputs[1]]
            continue
        attrs = replaced(x.attrs, lambda size: None, dims.get)
        shape = x.primitive.shape(*map(dims.get, x.inputs), **attrs) if x.dims is None else x.dims
        dims[x] = unknown if shape is None else shape
        is_flag = x.dtype.kind == "b" and not x.inputs  # SymPy has no arrays of truth values.
        found[x] = sympy.Ne(element(x, attrs), 0) if is_flag else element(x, attrs)
    return found[tensor]
