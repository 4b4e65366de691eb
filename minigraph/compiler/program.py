"""The compiler's own form of a graph, in which every shape is known and no node has an effect."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from .. import primitives as p
from ..dtypes import DType
from ..graph import Tensor

VIEWS = (p.RESHAPE, p.TRANSPOSE, p.BROADCAST, p.INDEX)
REDUCTIONS = (p.SUM, p.MAX, p.MIN)
# Kernels call NumPy's vectorised loops for these, which beat Numba's scalar libm several times.
BORROWED = (p.EXP, p.EXPM1, p.LOG, p.LOG1P, p.SIN, p.COS, p.TAN, p.ATAN, p.TANH, p.POWER)
_MOST_WEIGHTS_WITHOUT_BLAS = 2**14


class Rows(int):
    """A size that is the batch size. Kernels take it as an argument, so one serves every batch.

    The mark is only a hint: a size that loses it is compiled in, and the result is the same.
    """


class Node:
    """One step of a program. Its operators let a primitive be defined in terms of others."""

    __slots__ = (
        "attrs",
        "builder",
        "dtype",
        "follows_rows",
        "id",
        "inputs",
        "origin",
        "primitive",
        "shape",
        "value",
    )
    _ids = count()

    def __init__(
        self,
        builder: Any,
        primitive: p.Primitive,
        inputs: tuple[Node, ...],
        attrs: dict[str, Any],
        shape: tuple[int, ...],
        dtype: DType,
    ) -> None:
        self.builder, self.primitive, self.inputs, self.attrs = builder, primitive, inputs, attrs
        self.shape, self.dtype, self.id = shape, dtype, next(self._ids)
        self.origin: Tensor = builder.origin
        # A constant's array, or the array in which the Session keeps a variable.
        self.value: Any = None
        # True of a constant such as 1 / batch size, on whose value no kernel's text may depend.
        self.follows_rows = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.shape

    def apply(self, primitive: p.Primitive, *others: Any, **attrs: Any) -> Node:
        node: Node = self.builder.apply(primitive, self, *others, **attrs)
        return node

    def reshaped(self, shape: tuple[int, ...]) -> Node:
        return self.apply(p.RESHAPE, shape=shape)

    def count(self, axes: Any, dtype: DType) -> Node:
        node: Node = self.builder.apply(p.COUNT, shape=self.shape, axes=axes, dtype=dtype)
        return node

    def __add__(self, other: Any) -> Node:
        return self.apply(p.ADD, other)

    def __sub__(self, other: Any) -> Node:
        return self.apply(p.SUBTRACT, other)

    def __mul__(self, other: Any) -> Node:
        return self.apply(p.MULTIPLY, other)

    def __truediv__(self, other: Any) -> Node:
        return self.apply(p.DIVIDE, other)

    def __rtruediv__(self, other: Any) -> Node:
        node: Node = self.builder.apply(p.DIVIDE, other, self)
        return node

    def __neg__(self) -> Node:
        return self.apply(p.NEGATIVE)

    __radd__, __rmul__ = __add__, __mul__


@dataclass
class Program:
    """A function from `feeds` to `results`, which ends by storing each (variable, new value).

    Any node can be a feed, so a part of a program is a program too.
    """

    feeds: Sequence[Node]
    results: Sequence[Node]
    updates: Sequence[tuple[Node, Node]] = ()
    stored: list[Node] = field(init=False)
    """The constants and variables that it reads."""
    nodes: list[Node] = field(init=False)
    """What it computes, inputs first. Whatever no result or update needs is left out."""

    def __post_init__(self) -> None:
        found = set(self.feeds)
        needed, unvisited = [], list(self.outputs)
        while unvisited:
            node = unvisited.pop()
            if node not in found:
                found.add(node)
                needed.append(node)
                unvisited += node.inputs
        needed.sort(key=attrgetter("id"))
        self.stored = [node for node in needed if node.value is not None]
        self.nodes = [node for node in needed if node.value is None]

    @property
    def outputs(self) -> list[Node]:
        return [*self.results, *(new for _, new in self.updates)]


class Region(NamedTuple):
    """A part of a program that some other function computes: a kernel, or a pass over tiles."""

    kind: str
    program: Program
    function: Callable[..., Sequence[Any]]
    source: str
    groups: Sequence[Sequence[Node]] = ()
    """In a kernel, the nodes that share each loop."""


def goes_to_blas(m: int, k: int, n: int) -> bool:
    """Whether a kernel hands an (m, k) by (k, n) product to BLAS.

    That does not depend on the batch size, so neither does the kernel's text.
    """
    weights = sorted((m, k, n), key=lambda size: (isinstance(size, Rows), size))[:2]
    return 1 not in (m, n) and math.prod(weights) > _MOST_WEIGHTS_WITHOUT_BLAS
