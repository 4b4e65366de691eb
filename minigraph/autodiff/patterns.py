"""Recognising the parts of a formula. A function gives None for a tensor of another kind."""

from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

from .. import primitives as p
from ..core import Tensor, shapes
from ..core.tensor import SizesOf

# A formula is looked into this far, so that building a graph stays linear in its size.
_MOST_PARTS = 64
_TURNS = (p.TRANSPOSE, p.MATRIX_TRANSPOSE)
_RESHAPES = (p.IDENTITY, p.RESHAPE, p.EXPAND_DIMS, p.SQUEEZE, p.ENSURE_SHAPE, p.BROADCAST)
_COPIES = (*_TURNS, *_RESHAPES, p.MERGE_AXES, p.INDEX, p.GATHER)

Move: TypeAlias = Callable[[Tensor], Tensor]


def again(node: Tensor, x: Tensor) -> Tensor:
    """The op of `node`, with `x` as its first input."""
    return x.apply(node.primitive, *node.inputs[1:], **node.attrs)


def _copies(x: Tensor) -> bool:
    if x.primitive is p.CAST:
        return x.dtype.kind == x.inputs[0].dtype.kind == "f"
    return x.primitive in _COPIES


def unmoved(x: Tensor) -> tuple[Tensor, Move]:
    """What `x` only reshapes, casts or picks from, and a function that does so to another."""
    moves: list[Tensor] = []
    while _copies(x) and len(moves) < _MOST_PARTS:
        moves.insert(0, x)
        x = x.inputs[0]
    return x, lambda other: reduce(lambda moved, move: again(move, moved), moves, other)


def input_of(x: Tensor, primitive: p.Primitive) -> Tensor | None:
    while x.primitive is p.IDENTITY:
        x = x.inputs[0]
    return x.inputs[0] if x.primitive is primitive else None


def is_number(x: Tensor, number: float, beside: Tensor) -> bool:
    """Whether `x` is that constant, in a shape that does not stretch the tensor `beside` it."""
    fits = x.dims == () or (x.dims == beside.dims and shapes.size(x.dims) is not None)
    if x.primitive is p.BROADCAST:
        like = x.attrs["shape"]
        fits, x = fits or (isinstance(like, SizesOf) and like.tensor is beside), x.inputs[0]
    elif x.dims == (1,) and beside.dims:
        fits = True
    return fits and x.primitive is p.CONSTANT and bool((x.attrs["value"] == number).all())


def is_zero(x: Tensor) -> bool:
    return x.primitive is p.CONSTANT and not x.attrs["value"].any()


def base_of(x: Tensor, power: float) -> Tensor | None:
    """b, if x is b ** power."""
    if x.primitive is p.POWER and is_number(x.inputs[1], power, x.inputs[0]):
        return x.inputs[0]
    return None


def added_to_one(x: Tensor) -> Tensor | None:
    """b, if x is 1 + b or b + 1."""
    if x.primitive is p.ADD:
        for one, other in (x.inputs, x.inputs[::-1]):
            if is_number(one, 1, other):
                return other
    return None


def taken_from_one(x: Tensor) -> Tensor | None:
    """b, if x is 1 - b or -b + 1."""
    if x.primitive is p.SUBTRACT and is_number(x.inputs[0], 1, x.inputs[1]):
        return x.inputs[1]
    negated = added_to_one(x)
    return None if negated is None else input_of(negated, p.NEGATIVE)


def softplus_input(x: Tensor) -> Tensor | None:
    """u, if x is 1 + exp(u)."""
    odds = added_to_one(x)
    return None if odds is None else input_of(odds, p.EXP)


def logit(x: Tensor) -> tuple[Tensor, bool] | None:
    """u and whether it is negated, if x is sigmoid(u) or sigmoid(-u) in any spelling."""
    if x.primitive is p.SIGMOID:
        return x.inputs[0], False
    below = x.inputs[1] if x.primitive is p.DIVIDE else base_of(x, -1)
    u = None if below is None else softplus_input(below)
    if u is None:
        return None
    if x.primitive is p.POWER or is_number(x.inputs[0], 1, x.inputs[1]):
        return u, True
    exponent = input_of(x.inputs[0], p.EXP)
    return (_once(exponent, u), False) if exponent is not None and alike(exponent, u) else None


def _once(a: Tensor, b: Tensor) -> Tensor:
    """One tensor for two that are alike. It is new, so that a feed of either is not missed."""
    if a is b:
        return a
    return a.graph.apply(a.primitive, *map(_once, a.inputs, b.inputs), **a.attrs)


def alike(a: Tensor, b: Tensor, depth: int = 4) -> bool:
    """Whether the two are one formula, perhaps written out twice."""
    if a is b:
        return True
    opaque = a.has_effects or a.primitive is p.CAPTURE or not depth
    if opaque or a.primitive is not b.primitive or a.dims != b.dims:
        return False
    if a.primitive is p.CONSTANT:
        return a.dims == () and bool(a.attrs["value"] == b.attrs["value"])
    same_op = 0 < len(a.inputs) == len(b.inputs) and not a.size_inputs and a.attrs == b.attrs
    return same_op and all(alike(x, y, depth - 1) for x, y in zip(a.inputs, b.inputs))


def terms_of(x: Tensor) -> list[Tensor] | None:
    """What `x` adds up, which is `x` alone if it is no sum."""
    terms, unvisited = [], [x]
    for _ in range(_MOST_PARTS):
        term = unvisited.pop()
        if term.primitive is p.ADD:
            unvisited += term.inputs[::-1]
        else:
            terms.append(term)
        if not unvisited:
            return terms
    return None


def is_shifted(total: Tensor) -> bool:
    """Whether `total` sums exp(u - max(u)), as `softmax` does, so that it cannot overflow."""
    x = input_of(total.inputs[0], p.EXP) if total.primitive in (p.SUM, p.MEAN) else None
    if x is None or x.primitive is not p.SUBTRACT:
        return False
    u, top = x.inputs
    while top.primitive in (p.WHERE, p.STOP_GRADIENT, *_COPIES):
        top = top.inputs[1 if top.primitive is p.WHERE else 0]
    return input_of(top, p.MAX) is u and top.attrs["axes"] == total.attrs["axes"]


def squared(x: Tensor) -> Tensor | None:
    """b, if x is square(b), b ** 2 or b * b."""
    if x.primitive is p.SQUARE or (x.primitive is p.MULTIPLY and alike(x.inputs[0], x.inputs[1])):
        return x.inputs[0]
    return base_of(x, 2)


def squares_in(x: Tensor) -> list[Tensor] | None:
    """The squares that `x` sums. The sum may be a mean, be divided, or be scaled by constants."""
    squares, unvisited = [], [x]
    for _ in range(_MOST_PARTS):
        term, _move = unmoved(unvisited.pop())
        constants = [factor for factor in term.inputs if factor.primitive is p.CONSTANT]
        scales = term.primitive in (p.MULTIPLY, p.DIVIDE)
        if scales and any((factor.attrs["value"] < 0).any() for factor in constants):
            return None
        if term.primitive is p.ADD:
            unvisited += term.inputs
        elif term.primitive in (p.SUM, p.MEAN, p.DIVIDE):
            unvisited.append(term.inputs[0])
        elif term.primitive is p.MULTIPLY and len(constants) == 1:
            unvisited += [factor for factor in term.inputs if factor is not constants[0]]
        elif squared(term) is not None or _is_dot_with_itself(term):
            squares.append(term)
        else:
            return None
        if not unvisited:
            return squares
    return None


def _is_dot_with_itself(x: Tensor) -> bool:
    if x.primitive is not p.MATMUL or x.dims not in ((), (1, 1)):
        return False
    a, b = (z.inputs[0] if z.primitive in _TURNS else z for z in x.inputs)
    return alike(a, b)


def under_norm(x: Tensor) -> Tensor | None:
    """u, if x is the Euclidean `norm` of u, which ends in sum(root(sum(square(u / s))) * s)."""
    for primitive in (p.SUM, p.MULTIPLY, p.ROOT_OF_SQUARES, p.SUM, p.SQUARE, p.DIVIDE):
        if x.primitive is not primitive:
            return None
        x = x.inputs[0]
    return x
