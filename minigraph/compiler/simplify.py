"""Rewrites that make a node cheaper and leave its value alone.

Gradient rules are written for any shapes, so most of what they build turns out to do nothing once
the shapes are known. Nothing here regroups arithmetic or assumes that a value is finite: `x * 0`,
`x - x` and `x / x` stay, since they are NaN for some x.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import shapes
from .program import FLOAT_POWER, SPARSE_PRODUCT, Node

# Beyond this, products would round more than `power` does.
_HIGHEST_POWER_BY_PRODUCTS = 8
_MOST_PARTS = 16


def simplified(node: Node) -> Node | None:
    """A cheaper node with the same value, if there is one."""
    rule = _RULES.get(node.primitive, _as_reshape if node.primitive.kind == "reshape" else None)
    cheaper = rule(node, *node.inputs) if rule else None
    if cheaper is None and node.primitive.kind == "elementwise":
        cheaper = _broadcast_last(node)
    if cheaper is None or cheaper.shape == node.shape:
        return cheaper
    return cheaper.apply(p.BROADCAST, shape=node.shape)


def _scalar(x: Node) -> Any:
    fixed = x.primitive is p.CONSTANT and x.size == 1
    return x.value.item() if fixed else None


def _unstretched(x: Node) -> Node:
    return x.inputs[0] if x.primitive is p.BROADCAST else x


def _broadcast_last(node: Node) -> Node | None:
    """Work on the small operands, and stretch the result if it is still too small."""
    small = tuple(map(_unstretched, node.inputs))
    if small == node.inputs or node.size == 0:
        return None
    attrs = {"shape": node.shape} if node.primitive is p.BROADCAST else node.attrs
    return small[0].apply(node.primitive, *small[1:], **attrs)


def _broadcast(node: Node, x: Node) -> Node | None:
    return x.reshaped(node.shape) if x.size == node.size != 0 else None


def _reshape(node: Node, x: Node) -> Node | None:
    if x.shape == node.shape:
        return x
    if x.primitive is p.RESHAPE:
        return x.inputs[0].reshaped(node.shape)
    if x.primitive is p.BROADCAST and x.inputs[0].size == 1:
        return x.inputs[0].reshaped(())
    return None if node.attrs == {"shape": node.shape} else _as_reshape(node, x)


def _as_reshape(node: Node, x: Node) -> Node:
    return x.reshaped(node.shape)


def _first_input(node: Node, x: Node, *_: Node) -> Node:
    return x


def _matrix_transpose(node: Node, x: Node) -> Node:
    *batch, rows, columns = range(len(x.shape))
    return x.apply(p.TRANSPOSE, perm=(*batch, columns, rows))


def _sum_to(node: Node, x: Node) -> Node:
    axes = p.broadcast_axes(x.shape, node.shape)
    return x.apply(p.SUM, axes=axes, keepdims=False).reshaped(node.shape)


def _mean(node: Node, x: Node) -> Node:
    terms: Node = node.builder.size(p.count(x.shape, node.attrs["axes"]), x.dtype)
    return x.apply(p.SUM, **node.attrs) / terms


def _shape(node: Node) -> Node:
    sizes: list[Node] = [
        node.builder.size(size, node.dtype).reshaped((1,)) for size in node.attrs["shape"]
    ]
    empty: Node = node.builder.constant(np.zeros(0, node.dtype))
    return sizes[0].apply(p.CONCAT, *sizes[1:], axis=0) if sizes else empty


def _transpose(node: Node, x: Node) -> Node | None:
    rank, given = len(x.shape), node.attrs["perm"]
    perm = tuple(reversed(range(rank))) if given is None else shapes.axes_of(given, rank)
    moved = [axis for axis in perm if x.shape[axis] != 1]
    if moved == sorted(moved):
        return x.reshaped(node.shape)
    if x.primitive is p.TRANSPOSE:
        return x.inputs[0].apply(p.TRANSPOSE, perm=tuple(x.attrs["perm"][axis] for axis in perm))
    return None if perm == given else x.apply(p.TRANSPOSE, perm=perm)


def _index(node: Node, x: Node, *more: Node) -> Node | None:
    """Also for PLACE, its mirror image."""
    key = node.attrs["key"] if node.primitive is p.INDEX else node.attrs["keys"][0]
    whole = x.size == node.size != 0 and all(getattr(item, "step", 1) in (1, None) for item in key)
    return x.reshaped(node.shape) if whole and not more else None


def _fit(node: Node, x: Node) -> Node:
    if x.shape == node.shape or len(x.shape) != len(node.shape):
        return x.reshaped(node.shape)
    corner = p.overlap(x.shape, node.shape)
    return x.apply(p.INDEX, key=corner).apply(p.PLACE, keys=(corner,), shape=node.shape)


def _reduction(node: Node, x: Node) -> Node | None:
    axes = tuple(sorted(shapes.axes_of(node.attrs["axes"], len(x.shape))))
    if all(x.shape[axis] == 1 for axis in axes):
        return x.reshaped(node.shape)
    if axes == node.attrs["axes"]:
        return None
    return x.apply(node.primitive, axes=axes, keepdims=node.attrs["keepdims"])


def _matmul(node: Node, a: Node, b: Node) -> Node | None:
    """Later passes see only matrices, and an outer product as the broadcast that it is."""
    if len(a.shape) == 1 or len(b.shape) == 1:
        a, b = a.apply(p.AS_MATRIX, axis=0), b.apply(p.AS_MATRIX, axis=1)
        return a.apply(p.MATMUL, b).reshaped(node.shape)
    if len(a.shape) > len(b.shape) == 2 and a.size != 0:
        return a.reshaped((-1, a.shape[-1])).apply(p.MATMUL, b).reshaped(node.shape)
    return a * b if a.shape[-1] == 1 else None


def _power(node: Node, x: Node, exponent: Node) -> Node | None:
    n = _scalar(exponent)
    if n == 0.5:
        return x.apply(p.EQUAL, -np.inf).apply(p.WHERE, np.inf, x.apply(p.SQRT).apply(p.ABS))
    highest = _HIGHEST_POWER_BY_PRODUCTS
    whole = range(-highest if x.dtype.kind == "f" else 0, highest + 1)
    if n is not None and n not in whole and 2 * n in whole:
        return x.apply(p.POWER, 0.5).apply(p.POWER, 2 * n)
    if n not in whole:  # For integers, NumPy's loop may raise an error.
        return x.apply(FLOAT_POWER, exponent) if x.dtype.kind == "f" else None
    if n <= 0:
        return x.builder.apply(p.DIVIDE, 1, x).apply(p.POWER, -n) if n else exponent + 1
    return x if n == 1 else x.apply(p.POWER, n - n // 2) * x.apply(p.POWER, n // 2)


def _multiply(node: Node, a: Node, b: Node) -> Node | None:
    for factor, other in [(a, b), (b, a)]:
        if _scalar(factor) == 1:
            return other
        if _scalar(factor) == 2:
            return other + other
    return None


def _concat(node: Node, *parts: Node) -> Node | None:
    filled = [x for x in parts if x.size != 0] or parts[:1]
    if len(filled) == 1 and filled[0].shape == node.shape:
        return filled[0]
    fewer = node.size != 0 and len(filled) < len(parts)
    return filled[0].apply(p.CONCAT, *filled[1:], **node.attrs) if fewer else None


def _add(node: Node, a: Node, b: Node) -> Node | None:
    """The gradients of several slices fill one array."""
    if not (a.primitive is b.primitive is p.PLACE and a.shape == b.shape):
        return None
    parts, keys = a.inputs + b.inputs, a.attrs["keys"] + b.attrs["keys"]
    few = len(parts) <= _MOST_PARTS
    return parts[0].apply(p.PLACE, *parts[1:], keys=keys, shape=a.shape) if few else None


def _scatter(node: Node, x: Node, targets: Node) -> Node | None:
    """Rows that are gathered, perhaps weighted, and then scattered need not be kept in between."""
    one = node.builder.constant(np.ones((), x.dtype))
    for rows, weights in (x.inputs, x.inputs[::-1]) if x.primitive is p.MULTIPLY else [(x, one)]:
        if rows.primitive is p.GATHER and rows.attrs["axis"] == node.attrs["axis"] == 0:
            table, sources = rows.inputs
            listed = sources.shape == targets.shape == x.shape[:1] and rows.shape == x.shape
            if listed and len(x.shape) == 2 and weights.shape in ((), (x.shape[0], 1)):
                return table.apply(SPARSE_PRODUCT, weights, sources, targets, size=node.shape[0])
    return None


def _where(node: Node, condition: Node, a: Node, b: Node) -> Node | None:
    if _scalar(condition) is not None:
        return a if _scalar(condition) else b
    if a.primitive is p.WHERE and a.inputs[0] is condition:
        return condition.apply(p.WHERE, a.inputs[1], b)
    if condition.primitive is p.NOT:
        return condition.inputs[0].apply(p.WHERE, b, a)
    if b.primitive is p.WHERE and b.inputs[0] is condition:
        return condition.apply(p.WHERE, a, b.inputs[2])
    return None


def _logical(node: Node, a: Node, b: Node) -> Node | None:
    deciding = node.primitive is p.OR
    for known, other in [(a, b), (b, a)]:
        if _scalar(known) is not None:
            return known if _scalar(known) == deciding else other
    return a if a is b else None


def _equal(node: Node, a: Node, b: Node) -> Node | None:
    """Most checks of a size compare a formula with itself."""
    return node.builder.constant(np.array(True)) if a is b and a.dtype.kind in "iub" else None


_RULES: dict[p.Primitive, Callable[..., Node | None]] = {
    # These never reach the rest of the compiler.
    **dict.fromkeys((p.IDENTITY, p.STOP_GRADIENT, p.DEFAULT, p.AT_TIP), _first_input),
    p.FIT: _fit,
    p.MATRIX_TRANSPOSE: _matrix_transpose,
    p.SUM_TO: _sum_to,
    p.MEAN: _mean,
    **dict.fromkeys((p.SQUARE, p.FAR_SQUARE), lambda node, x: x * x),
    p.FIRST_MAX: lambda node, x: x.apply(p.MAX, **node.attrs),
    p.LOGISTIC: lambda node, x: x.apply(p.SIGMOID),
    p.ROOT_OF_SQUARES: lambda node, x: x.apply(p.SQRT),
    p.IS_FED: lambda node, *_: node.builder.constant(np.array(True)),
    p.SHAPE: _shape,
    p.COUNT: lambda node: node.builder.size(p.count(**node.attrs), node.dtype),
    # These may.
    p.BROADCAST: _broadcast,
    p.RESHAPE: _reshape,
    p.TRANSPOSE: _transpose,
    p.INDEX: _index,
    p.PLACE: _index,
    p.SUM: _reduction,
    p.MAX: _reduction,
    p.MIN: _reduction,
    p.PRODUCT: _reduction,
    p.MATMUL: _matmul,
    p.POWER: _power,
    p.ADD: _add,
    p.SCATTER: _scatter,
    p.MULTIPLY: _multiply,
    p.DIVIDE: lambda node, a, b: a if _scalar(b) == 1 else None,
    p.CAST: lambda node, x: x if x.dtype == node.dtype else None,
    p.CONCAT: _concat,
    p.NOT: lambda node, x: x.inputs[0] if x.primitive is p.NOT else None,
    p.WHERE: _where,
    p.AND: _logical,
    p.OR: _logical,
    p.EQUAL: _equal,
}
