"""Nodes and values written as a person would write them: `w × x`, not `mul(w, x)`."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import primitives as p
from ..autodiff.marks import forward_owner
from ..control.branches import COND
from ..control.loop_gradients import LOOP
from ..core import Array, Tensor
from ..core.tensor import replaced
from .diagram import Grid, shortened

SMALL = 4
"""An array of up to this many elements, or a matrix of this many rows and columns, is written
out in full."""

_ATOM, _MOST_OPS = 9, 24

# Each template, how tightly it binds, and how tightly its operands must to go without brackets.
_NOTATION = {
    p.OR: ("{} or {}", 0, (0, 0)),
    p.AND: ("{} and {}", 1, (1, 1)),
    p.NOT: ("not {}", 2, (_ATOM,)),
    p.EQUAL: ("{} == {}", 3, (4, 4)),
    p.NOT_EQUAL: ("{} ≠ {}", 3, (4, 4)),
    p.LESS: ("{} < {}", 3, (4, 4)),
    p.LESS_EQUAL: ("{} ≤ {}", 3, (4, 4)),
    p.GREATER: ("{} > {}", 3, (4, 4)),
    p.GREATER_EQUAL: ("{} ≥ {}", 3, (4, 4)),
    p.ADD: ("{} + {}", 4, (4, 4)),
    p.SUBTRACT: ("{} − {}", 4, (4, 5)),
    p.MULTIPLY: ("{} × {}", 5, (5, 6)),
    p.DIVIDE: ("{} / {}", 5, (5, 6)),
    p.MATMUL: ("{} @ {}", 5, (5, 6)),
    p.NEGATIVE: ("−{}", 5, (5,)),
    p.POWER: ("{}^{}", 7, (8, 8)),
    p.SQUARE: ("{}²", 7, (8,)),
    p.ONE_LESS_SQUARE: ("1 − {}²", 4, (8,)),
    p.WEIGH: ("{} × {}", 5, (5, 6)),
    p.MATRIX_TRANSPOSE: ("{}.T", 8, (8,)),
    p.ASSIGN: ("{} ← {}", 0, (0, 0)),
    p.ASSIGN_ADD: ("{} += {}", 0, (0, 0)),
    p.ASSIGN_SUB: ("{} −= {}", 0, (0, 0)),
}
_OPPOSITE = {p.LESS: p.GREATER_EQUAL, p.LESS_EQUAL: p.GREATER}
# The others are called by their own names, in snake case.
_SPELLING = {
    p.WHERE: "where",
    p.SUM_TO: "sum",
    p.BROADCAST: "broadcast",
    p.INDEX: "index",
    p.LOGISTIC: "sigmoid",
    p.ROOT_OF_SQUARES: "sqrt",
}
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SHOWN_ATTRIBUTES = ("axes", "axis", "perm", "distribution", "order", "size")


def formula(node: Any, operand: Callable[[Any], Any]) -> str:
    """`operand(x)` gives the text for an input, or else a node to write out in its place."""
    budget = iter(range(_MOST_OPS))

    def written(item: Any, at_least: int) -> str:
        if isinstance(item, str):
            # A gradient's name has a slash in it, and a number may have a sign.
            loose = item.startswith(("∂", "Σ∂", "−")) and at_least > 6
            return f"({item})" if loose else item
        if item.primitive is p.CONSTANT:
            value = item.attrs["value"] if isinstance(item, Tensor) else item.value
            return written(summary(value), at_least)
        if next(budget, None) is None:
            return "…"
        primitive = item.primitive
        if primitive in (LOOP, COND) and isinstance(item, Tensor) and item.role != "forward":
            return f"back through {scope_of(forward_owner(item))}"
        if primitive is p.COUNT and not item.size_inputs:
            return str(primitive.value(**item.attrs))
        inputs = [operand(x) for x in item.inputs[:_MOST_OPS]]
        if primitive is p.NOT and getattr(inputs[0], "primitive", None) in _OPPOSITE:
            primitive, inputs = _OPPOSITE[inputs[0].primitive], [*map(operand, inputs[0].inputs)]
        if primitive not in _NOTATION:
            arguments = [written(x, 0) for x in inputs] + attributes(item)
            name = _SPELLING.get(primitive) or re.sub("(?<=[a-z])(?=[A-Z])", "_", primitive.name)
            return f"{name.lower()}({', '.join(arguments)})"
        template, binds, needs = _NOTATION[primitive]
        text = template.format(*map(written, inputs, needs))
        if primitive is p.POWER:
            text = re.sub(r"\^(\d+)$", lambda whole: whole[1].translate(_RAISED), text)
        return text if binds >= at_least else f"({text})"

    def attributes(item: Any) -> list[str]:
        attrs = replaced(item.attrs, name := lambda x: written(operand(x), 0), name)
        texts = [f"{key}={attrs[key]}" for key in _SHOWN_ATTRIBUTES if attrs.get(key) is not None]
        if item.primitive.kind == "reduction" and item.shape == ():
            return []
        if item.primitive is p.CAST:
            texts.append(item.dtype.name)
        for key in attrs.get("keys", [attrs["key"]] if "key" in attrs else [])[:1]:
            texts.append(f"[{', '.join(map(_index, key))}]")
        return [str(attrs["shape"]), *texts] if item.primitive in (p.COUNT, p.SHAPE) else texts

    return shortened(written(node, 0), 120)


def scope_of(node: Any) -> str:
    """What a loop or a branch is called, given one of its outputs."""
    return shortened(node.label.rpartition("/")[0] or node.label)


def _index(item: Any) -> str:
    if not isinstance(item, slice):
        return "..." if item is ... else str(item)
    bounds = ("" if x is None else str(x) for x in (item.start, item.stop, item.step))
    return ":".join(bounds).removesuffix(":")


def raised(power: int) -> str:
    return "" if power == 1 else str(power).translate(_RAISED)


def numbers(value: Array) -> str | Grid:
    """A value as a card shows it."""
    if value.ndim == 2 and value.size and max(value.shape) <= SMALL and value.dtype.kind != "O":
        return tuple(tuple(map(_listed, row)) for row in value.tolist())
    return summary(value)


def summary(value: Array) -> str:
    """A few numbers in full, and of more their mean and range."""
    if value.size <= SMALL or value.dtype.kind == "O":
        return shortened(_listed(value.tolist() if value.size else []), 60)
    if value.dtype.kind == "b":
        return f"{value.sum()} of {value.size} true"
    if bad := value.size - np.isfinite(value).sum():
        return f"{bad} of {value.size} not finite"
    mean = (value.astype(np.float64) / value.size).sum()
    low, high, mean = (_listed(x.item()) for x in (value.min(), value.max(), mean))
    return f"all {low}" if value.min() == value.max() else f"{low} to {high}\nmean {mean}"


def _listed(item: Any) -> str:
    if isinstance(item, list):
        return f"[{', '.join(map(_listed, item[: SMALL + 1]))}]"
    if isinstance(item, bytes):
        return repr(item[:100])
    text = f"{item + 0:.4g}" if isinstance(item, float) else str(item)
    return "−" + text[1:] if text.startswith("-") else text
