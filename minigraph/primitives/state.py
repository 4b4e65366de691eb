"""Primitives that bring values into a graph, and those that change variables.

Those with an empty value have none of their own: the Session supplies or stores it.
"""

import math
from typing import Any

import numpy as np

from .. import shapes
from ..dtypes import Array
from ..errors import ShapeError
from ..shapes import Axes, Shape, show
from .record import Primitive, callable_in_expressions


def _declared(*_: Shape, shape: Shape, **attrs: object) -> Shape:
    return shapes.valid(shape)


PLACEHOLDER = Primitive("Placeholder", "", shape=_declared, kind="source")
VARIABLE = Primitive("Variable", "", shape=_declared, kind="source")
CONSTANT = Primitive("Const", "", shape=lambda value, dtype: value.shape, kind="source")


def _default(x: Shape, shape: Shape) -> Shape:
    shapes.merge(x, shape)
    return shape


DEFAULT = Primitive(
    "PlaceholderWithDefault",
    lambda x, shape: x,
    [lambda g, y, x, shape: g],
    _default,
    "movement",
    "a",
)


@callable_in_expressions
def count(shape: tuple[int, ...], axes: Axes) -> int:
    return math.prod(shape[axis] for axis in shapes.axes_of(axes, len(shape)))


SHAPE = Primitive(
    "Shape",
    "array({shape}, {dtype})",
    shape=lambda shape, dtype: (None if shape is None else len(shape),),
    kind="source",
)
COUNT = Primitive("Size", "{dtype}(count({shape}, {axes}))", shape=lambda **_: (), kind="source")
RANGE = Primitive(
    "range",
    "np.arange({size}, dtype={dtype})",
    shape=lambda size, dtype: shapes.valid((size,)),
    kind="source",
)


@callable_in_expressions
def drawn(stream: Array, distribution: str, shape: tuple[int, ...], dtype: Any) -> Any:
    """A pure function of `stream`, the op's seeds and the number of draws so far. So a run that
    fails can be replayed, and one that succeeds has only a counter to advance."""
    generator = np.random.default_rng(stream.view(np.uint32))
    if distribution == "uniform":
        return generator.random(shape, dtype)
    values = generator.standard_normal(shape, dtype)
    while distribution == "truncated_normal" and (outside := abs(values) > 2).any():
        values[outside] = generator.standard_normal(outside.sum(), dtype)
    return values


RANDOM = Primitive(
    "random", "drawn({0}, {distribution}, {shape}, {dtype})", shape=_declared, kind="source"
)


def _assigned(variable: Shape, value: Shape, **_: object) -> Shape:
    if not shapes.compatible(variable, value):
        raise ShapeError(f"The variable has shape {show(variable)} but the value {show(value)}.")
    return variable


# The first input is the variable, and the value is its new one. An optimizer's updates carry the
# attribute `guarded`, which makes a step to NaN or infinity an error.
ASSIGN = Primitive("Assign", lambda old, new, **_: new, (), _assigned, "update", "a")
ASSIGN_ADD = Primitive("AssignAdd", lambda old, step, **_: old + step, (), _assigned, "update")
ASSIGN_SUB = Primitive("AssignSub", lambda old, step, **_: old - step, (), _assigned, "update")

# A variable as another's initializer sees it. Its inputs are the variable and its initial value.
INITIALIZED_VALUE = Primitive("InitializedValue", "", (), _assigned, "other", "a")
GROUP = Primitive("group_deps", "", shape=lambda *_: (), kind="other", takes="*")

# Its first input, with the gradient that `rule` builds for the inputs after that.
CUSTOM_GRADIENT = Primitive(
    "CustomGradient",
    lambda y, *xs, rule: y,
    lambda g, y, *inputs, rule: [None, *rule(g)],
    lambda y, *xs, rule: y,
    "other",
    "a*",
)
