"""The compiler's own form of a graph, in which every shape is known and no node has an effect."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import primitives as p
from ..support.dtypes import DType, bool_
from ..support.errors import InvalidArgumentError, ReplanNeeded
from ..support.numerics import stay_finite
from .sizes import Extent, Name, example


class CannotPlan(Exception):
    """Only the interpreter can run this, as when a shape differs between the rounds of a loop."""


def require(holds: Any, problem: str) -> None:
    if not holds.all():
        raise InvalidArgumentError(problem)


def assume(holds: Any) -> None:
    if not holds:
        raise ReplanNeeded


def _check(name: str, value: Callable[..., Any], takes: str) -> p.Primitive:
    return p.Primitive(name, value, (), lambda *_, **attrs: (), "other", takes, bool_)


# Primitives that only programs have. A check has no value, and raises if its inputs are wrong.
REQUIRED, ASSUMED = _check("Check", require, "b"), _check("Assume", assume, "b")
STAYS_FINITE = _check("StayFinite", stay_finite, "f")
SIZE = p.Primitive("size", lambda size, dtype: dtype.type(size), (), lambda **_: (), "source")


class Node:
    """One step of a program. Its operators let a rewrite read as a formula."""

    __slots__ = (
        "attrs",
        "builder",
        "dtype",
        "id",
        "inputs",
        "known",
        "origin",
        "primitive",
        "shape",
        "size",
        "stands_for",
        "value",
    )
    _ids = count()

    def __init__(
        self,
        builder: Any,
        primitive: p.Primitive,
        inputs: tuple[Node, ...],
        attrs: dict[str, Any],
        shape: tuple[Extent, ...],
        dtype: DType,
    ) -> None:
        self.builder, self.primitive, self.inputs, self.attrs = builder, primitive, inputs, attrs
        self.shape, self.dtype, self.id = shape, dtype, next(self._ids)
        self.size: Extent = math.prod(shape)
        self.origin: Any = builder.origin
        """The tensor for whose sake it was made, which errors point to."""
        self.stands_for: Any = None
        """The tensor whose value it has, if any, which it is named after."""
        self.value: Any = None
        """A constant's array, or the array in which the Session keeps a variable."""
        self.known: Any = None
        """An object array of its value, if that is a formula in the named sizes."""

    @property
    def nbytes(self) -> Extent:
        return self.size * self.dtype.itemsize

    @property
    def before_the_run(self) -> Any:
        """Its value if planning knows that, as an array of numbers or formulas. Otherwise None."""
        return self.value if self.primitive is p.CONSTANT else self.known

    @property
    def gradient_of(self) -> Any:
        """For the interpreter, which folds constants. Their tensors have had its checks."""
        return self.origin

    def apply(self, primitive: p.Primitive, *others: Any, **attrs: Any) -> Node:
        node: Node = self.builder.apply(primitive, self, *others, **attrs)
        return node

    def reshaped(self, shape: tuple[Extent, ...]) -> Node:
        return self.apply(p.RESHAPE, shape=shape)

    def cast(self, dtype: Any) -> Node:
        return self.apply(p.CAST, dtype=np.dtype(dtype))

    def __add__(self, other: Any) -> Node:
        return self.apply(p.ADD, other)

    def __sub__(self, other: Any) -> Node:
        return self.apply(p.SUBTRACT, other)

    def __mul__(self, other: Any) -> Node:
        return self.apply(p.MULTIPLY, other)

    def __truediv__(self, other: Any) -> Node:
        return self.apply(p.DIVIDE, other)

    def __neg__(self) -> Node:
        return self.apply(p.NEGATIVE)


class Update(NamedTuple):
    variable: Node
    value: Node
    rows: Node | None = None
    """If set, `value` is only these rows of the variable."""


@dataclass
class Program:
    """A function from `feeds` to `results`, which ends by storing its updates if all checks pass.

    Any node can be a feed, so a part of a program is a program too.
    """

    feeds: Sequence[Node]
    results: Sequence[Node]
    updates: Sequence[Update] = ()
    checks: Sequence[Node] = ()
    """Nodes that are computed only for the errors that they may raise."""
    names: Sequence[Name] = ()
    """The named sizes that its shapes may use."""
    stored: list[Node] = field(init=False)
    """The constants and variables that it reads."""
    nodes: list[Node] = field(init=False)
    """What it computes, inputs first. Whatever no output or check needs is left out."""

    def __post_init__(self) -> None:
        feeds = set(self.feeds)
        found = needed([*self.outputs, *self.checks], lambda node: node not in feeds)
        self.stored = [x for x in found if x.value is not None and x not in feeds]
        self.nodes = [x for x in found if x.value is None and x not in feeds]

    @property
    def outputs(self) -> list[Node]:
        updated = (x for update in self.updates for x in update[1:] if x is not None)
        return [*self.results, *updated]


def needed(roots: Sequence[Node], followed: Callable[[Node], bool]) -> list[Node]:
    """`roots` and what they need, inputs first. Going newest first, it knows on reaching a loop or
    a branch which items are read, and so what that need not compute."""
    seen = set(roots)
    waiting, found = sorted((-node.id, node) for node in seen), []
    read: dict[Node, set[int]] = defaultdict(set)
    while waiting:
        node = heapq.heappop(waiting)[1]
        found.append(node)
        if not followed(node):
            continue
        if node.primitive is p.GET:
            read[node.inputs[0]].add(node.attrs["index"])
        elif "block" in node.attrs:
            node.inputs = node.attrs["block"].inputs_for(read[node])
        for source in node.inputs:
            if source not in seen:
                seen.add(source)
                heapq.heappush(waiting, (-source.id, source))
    return found[::-1]


class Runner(Protocol):
    """A program made ready to run: as NumPy code, as a kernel, or as a pass over tiles."""

    kind: str
    program: Program

    @property
    def source(self) -> str: ...

    def bind(self, *sizes: int) -> Callable[..., Sequence[Any]]:
        """The function from feeds to results, given a number for each of the program's names."""

    def instalments(self, *sizes: int) -> Iterator[float]:
        """Does the compiling that `bind` would, in parts, and gives the cost of each."""


def bytes_at_hand(node: Node) -> int:
    return int(example(node.size)) * node.dtype.itemsize
