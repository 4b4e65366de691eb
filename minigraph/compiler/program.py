"""The compiler's own form of a graph, in which every shape is known and no node has an effect."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from .. import primitives as p
from ..core import Array, DType, Tensor
from ..core.dtypes import bool_
from ..core.errors import InvalidArgumentError, MinigraphError
from ..core.graph import ancestors
from .sizes import Extent, Symbol

if TYPE_CHECKING:
    from .builder import Builder

Extents: TypeAlias = tuple[Extent, ...]


class CannotPlan(Exception):
    """Only the interpreter can run this, as when a shape differs between a loop's iterations."""


class Replan(MinigraphError, ValueError):
    """What a plan assumed about `tensor` does not hold in this run, which has changed nothing."""


def require(holds: Array, problem: str) -> None:
    if not holds.all():
        raise InvalidArgumentError(problem)


def assume(holds: Array) -> None:
    if not holds.all():
        raise Replan


# Primitives that only programs have.
_check = partial(p.Primitive, shape=lambda *_, **attrs: (), kind="check", output_dtype=bool_)
REQUIRED, ASSUMED = _check("Check", require), _check("Assume", assume)
STAYS_FINITE = _check("StayFinite", p.stay_finite)
SIZE = p.Primitive(
    "size", lambda size, dtype: dtype.type(size), (), lambda **_: (), form="inline", can_fail=False
)
SPARSE_PRODUCT = p.movement(
    "SparseProduct",
    lambda x, weights, i, j, size: p.scattered(p.GATHER.value(x, i, 0) * weights, j, 0, size),
    shape=lambda x, *_, size: (size, x[1]),
    input_types="aai",
    can_fail=True,
    cost=40,
)
FLOAT_POWER = p.of_floats("pow", p.POWER.value, cost=12)


def _operator(primitive: p.Primitive) -> Callable[[Node, Node | float], Node]:
    return lambda x, other: x.apply(primitive, other)


class Node:
    """One step of a program. Its operators let a rewrite read as a formula."""

    _ids = count()
    stands_for: Tensor | None = None
    """The tensor whose value it has, if any, which it is named after."""
    value: Any = None
    """A constant's array, or the array in which the Session keeps a variable."""
    formula: Any = None
    """An object array of its value, if that is a formula in the symbolic sizes."""
    block: Loop | Branch | None = None
    sibling_references: Any = ()
    """They are weak, since a cycle would hold on to variables' arrays after a Session is closed."""

    def __init__(
        self,
        builder: Builder,
        primitive: p.Primitive,
        inputs: tuple[Node, ...],
        attrs: dict[str, Any],
        shape: Extents,
        dtype: DType,
    ) -> None:
        self.builder, self.primitive, self.inputs, self.attrs = builder, primitive, inputs, attrs
        self.shape = self.dims = shape
        self.dtype, self.id = dtype, next(self._ids)
        self.size: Extent = math.prod(shape)
        self.origin = builder.origin
        """The tensor for whose sake it was made, which errors point to."""

    @property
    def nbytes(self) -> Extent:
        return self.size * self.dtype.itemsize

    @property
    def siblings(self) -> Sequence[Node]:
        """All the outputs of its op, if there are several. A program has all of them or none."""
        return [x for reference in self.sibling_references if (x := reference())]

    @property
    def needs(self) -> Sequence[Node]:
        return (*self.inputs, *self.siblings) if self.sibling_references else self.inputs

    @property
    def is_first(self) -> bool:
        """An op is written once, at its first output."""
        return not self.sibling_references or self.sibling_references[0]() is self

    @property
    def static_value(self) -> Any:
        """Its value if planning knows that, as an array of numbers or formulas. Otherwise None."""
        return self.value if self.primitive is p.CONSTANT else self.formula

    def apply(self, primitive: p.Primitive, *others: Node | float, **attrs: Any) -> Node:
        return self.builder.apply(primitive, self, *others, **attrs)

    def reshaped(self, shape: Extents) -> Node:
        return self.apply(p.RESHAPE, shape=shape)

    def cast(self, dtype: DType) -> Node:
        return self.apply(p.CAST, dtype=dtype)

    __add__, __sub__ = _operator(p.ADD), _operator(p.SUBTRACT)
    __mul__, __truediv__ = _operator(p.MULTIPLY), _operator(p.DIVIDE)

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
    symbols: Sequence[Symbol] = ()
    """The symbolic sizes that its shapes may use."""
    stored: list[Node] = field(init=False)
    """The constants and variables that it reads."""
    nodes: list[Node] = field(init=False)
    """What it computes, inputs first. Whatever no output or check needs is left out."""

    def __post_init__(self) -> None:
        feeds = set(self.feeds)
        found = needed([*self.outputs, *self.checks], stop_at=feeds)
        self.stored = [x for x in found if x.value is not None and x not in feeds]
        self.nodes = [x for x in found if x.value is None and x not in feeds]

    @property
    def outputs(self) -> list[Node]:
        updated = (x for update in self.updates for x in update[1:] if x is not None)
        return [*self.results, *updated]


class Carry(NamedTuple):
    start: Node
    parameter: Node
    next: Node


class Loop(NamedTuple):
    """Its outputs are the last `carries`, a stack of each of `stacks`, and if it `counts`, the
    number of iterations. A variable that the body changes is one more carry."""

    bodies: list[Program]
    limit: Node
    counter: Node
    carries: Sequence[Carry]
    rows: dict[Node, Node]
    """The sequence whose row each of these parameters is."""
    stacks: list[Node]
    counts: bool
    length: Extent
    reverse: bool
    conditional: bool


class Branch(NamedTuple):
    bodies: Sequence[Program]
    """For true and for false. The nodes outside that each reads are its feeds."""


def needed(roots: Iterable[Node], stop_at: Container[Node] | Callable[[Node], bool]) -> list[Node]:
    """`roots` and what they need, inputs first. The core's walk asks only for `needs` and `id`."""
    return ancestors(roots, stop_at)  # type: ignore[arg-type, return-value]


def every_node(nodes: Sequence[Node]) -> list[Node]:
    """`nodes`, and those in the bodies of any that are loops or branches."""
    bodies = [body for x in nodes if x.block and x.is_first for body in x.block.bodies]
    return [*nodes, *(x for body in bodies for x in every_node(body.nodes))]


class Runner(Protocol):
    """A program made ready to run: as NumPy code, as a kernel, or as a pass over tiles."""

    kind: str
    program: Program

    @property
    def source(self) -> str: ...

    def bind(self, *sizes: int) -> Callable[..., Sequence[Any]]:
        """The function from feeds to results, given a number for each of the program's symbols."""
