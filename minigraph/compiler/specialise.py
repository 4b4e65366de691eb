"""Turns the part of a graph that one run needs into a `Program` for the shapes that were fed.

It walks the graph as the interpreter does, but with a node of the program in place of each value.
Every read of a variable is the same node, its value at the start. Updates are met in the order they
were built, each on the value that the one before left pending, and are stored at the very end.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import primitives as p
from ..core.graph import Tensor, ancestors
from ..support.attributes import map_attrs
from ..support.dtypes import Array, DType, float64, int64
from ..support.errors import FAILURES, DTypeError, InvalidArgumentError, located
from ..support.operands import check_pairing
from . import control, windows
from .builder import Builder
from .names import namesake
from .program import REQUIRED, STAYS_FINITE, CannotPlan, Node, Program, Update
from .sizes import Extent, Name

_ARITHMETIC = {p.ASSIGN_ADD: p.ADD, p.ASSIGN_SUB: p.SUBTRACT}


class State(Protocol):
    """The arrays in which a Session keeps variables and random streams."""

    initialised: set[Tensor]

    def array(self, owner: Tensor) -> Array: ...


class Fed(NamedTuple):
    """All that a plan may assume about a fed value."""

    shape: tuple[Extent, ...]
    dtype: DType


@dataclass
class Lessons:
    """What earlier plans of one call guessed wrong."""

    room: dict[Tensor, int] = field(default_factory=dict)
    """How many rounds of each unbounded loop to keep for its gradient."""
    clipped: set[Tensor] = field(default_factory=set)
    """The slices that reach past an end, so that their size depends on their start."""
    assertion_failed: bool = False
    """Whether the next plan has to show an Assert's data. Others only test its condition."""


class SizeNeeded(Exception):
    """A shape depends on the value of `tensor`. Run `program`, and ask again with its result."""

    def __init__(self, tensor: Tensor, program: Program) -> None:
        self.tensor, self.program = tensor, program


@dataclass
class Specialiser:
    state: State
    guard: bool
    sizes: Mapping[Tensor, Any] = field(default_factory=dict)
    """The values of tensors that decide shapes, as earlier `SizeNeeded`s asked."""
    names: Sequence[Name] = ()
    lessons: Lessons = field(default_factory=Lessons)

    def program(self, fetches: Sequence[Tensor], feeds: Mapping[Tensor, Fed]) -> Program:
        """Operations among `fetches` get no result."""
        self.builder = Builder()
        self.pending: dict[Tensor, Node] = {}
        self.first_inner_id: float = np.inf
        """Inside a loop or branch, the id of the first node that was made there."""
        self._reads: dict[Tensor, Node] = {}
        self._feeds, fed = [], {}
        for tensor, (shape, dtype) in feeds.items():
            self.builder.origin = tensor
            self._feeds.append(self.builder.source(p.PLACEHOLDER, shape, dtype))
            self._feeds[-1].stands_for = tensor
            fed[tensor] = _converted(self._feeds[-1], tensor.dtype)
        nodes = self.evaluate([x.node for x in fetches], fed)
        self.run_anyway([x.node for x in fetches if not x.has_value], nodes)
        # A variable that is fetched directly gives its value after the run.
        after = {
            x: self.pending[x] for x in self.pending.keys() - feeds if x.primitive is p.VARIABLE
        }
        results = [after.get(x, nodes[x]) for x in fetches if x.has_value]
        updates = [self._stored(self.read(x), new) for x, new in self.pending.items()]
        return Program(self._feeds, results, updates, self.builder.checks, self.names)

    def evaluate(self, tensors: Sequence[Tensor], fed: Mapping[Tensor, Any]) -> dict[Tensor, Any]:
        nodes, walk, outer = dict(fed), ancestors(tensors, stop_at=fed), self.builder.origin
        items_read = {(x.inputs[0], x.attrs["index"]) for x in walk if x.primitive is p.GET}
        for tensor in walk:
            if tensor not in nodes:
                self.builder.origin = tensor
                try:
                    for step in tensor.route(fed):
                        node = nodes[tensor] = nodes[step] = self._translate(
                            step, nodes, items_read
                        )
                except FAILURES as error:
                    raise located(error, tensor) from None
                if isinstance(node, Node):
                    node.stands_for = namesake(node.stands_for, tensor)
        # What is run only for its effect still has to raise its errors.
        awaited = [x for y in walk if y not in fed for x in y.after + y.inputs * (not y.has_value)]
        self.run_anyway([x for x in awaited if x not in fed], nodes)
        self.builder.origin = outer
        return nodes

    def run_anyway(self, tensors: Sequence[Tensor], nodes: Mapping[Tensor, Any]) -> None:
        awaited = (nodes[x] for x in tensors if not x.primitive.stateful)
        self.builder.checks += [node for node in awaited if node.inputs]

    def read(self, owner: Tensor) -> Node:
        if owner not in self._reads:
            array = self.state.array(owner)
            self._reads[owner] = self.builder.source(p.VARIABLE, array.shape, array.dtype, array)
            self._reads[owner].origin = self._reads[owner].stands_for = owner
        return self._reads[owner]

    def latest(self, variable: Tensor) -> Node:
        return self.pending.get(variable) or self.read(variable)

    def _translate(self, tensor: Tensor, nodes: Mapping[Tensor, Any], read: Container[Any]) -> Any:
        primitive, builder = tensor.primitive, self.builder
        inputs = [nodes[x] for x in tensor.inputs]
        if primitive is p.CONSTANT:
            return builder.constant(tensor.attrs["value"])
        if primitive.stateful and primitive not in (p.LOOP, p.COND):
            return self._stateful(tensor, inputs)
        if tensor.size_inputs and tensor not in self.lessons.clipped:
            window = windows.moving_window(tensor, nodes)
            if window is not None:
                return window
        attrs = map_attrs(tensor.attrs, lambda x: self._size(x, nodes[x]), lambda x: nodes[x].shape)
        if primitive is p.LOOP:
            return control.loop(self, tensor, inputs, read, **attrs)
        if primitive is p.COND:
            return control.branch(self, tensor, inputs, read, **attrs)
        if primitive is p.REQUIRE:
            builder.check(REQUIRED, inputs[1], **attrs)
            return inputs[0]
        if primitive is p.ASSERT and not self.lessons.assertion_failed:
            builder.check(REQUIRED, inputs[0], problem="assertion failed")
            return builder.constant(np.array(True))
        if primitive.compares:
            check_pairing(tensor, *[x.shape for x in inputs])
        return builder.apply(primitive, *inputs, **attrs)

    def _stateful(self, tensor: Tensor, inputs: Sequence[Any]) -> Any:
        primitive = tensor.primitive
        if primitive.kind == "update":
            return self._update(tensor, *inputs[1:])
        match primitive:
            case p.VARIABLE:
                return self.read(tensor)
            case p.STREAM:
                self.pending[tensor] = self.read(tensor) + 1
                return self.read(tensor)
            case p.READ:
                return self.latest(tensor.inputs[0])
            case p.INITIALIZED_VALUE:
                variable = tensor.inputs[0]
                ready = variable in self.state.initialised or variable in self.pending
                return self.latest(variable) if ready else inputs[1]
            case p.GET:
                return inputs[0][tensor.attrs["index"]]
            case p.GROUP:
                return self.builder.constant(np.array(False))
        raise CannotPlan

    def _update(self, tensor: Tensor, value: Node, rows: Node | None = None) -> Node:
        variable = tensor.inputs[0]
        tensor.primitive.shape(variable.dims, value.shape, *[rows.shape] if rows else [])
        whole = self.latest(variable)
        old = whole if rows is None else whole.apply(p.GATHER, rows, axis=0)
        new = (
            old.apply(_ARITHMETIC[tensor.primitive], value)
            if tensor.primitive in _ARITHMETIC
            else value
        )
        if self.guard and tensor.attrs.get("guarded"):
            self.builder.check(STAYS_FINITE, new, old)
        if rows is not None:
            self.builder.checks.append(old)  # Reading them proves that the rows exist.
            new = whole.apply(p.WITH_ROWS, rows.cast(int64), new)
        self.pending[variable] = new
        return new

    def _stored(self, variable: Node, new: Node) -> Update:
        if new.primitive is p.WITH_ROWS and new.inputs[0] is variable:
            return Update(variable, new.inputs[2], new.inputs[1])
        return Update(variable, new)

    def _size(self, tensor: Tensor, node: Node) -> Any:
        if node.dtype.kind not in "iu":
            raise DTypeError(f"A size or a slice bound must be an integer, not {tensor}.")
        if len(node.shape) > 1:
            raise InvalidArgumentError(f"{tensor.name!r} is a matrix, so it cannot be a size.")
        value = node.before_the_run
        if value is not None:
            return value.tolist()
        if node.id >= self.first_inner_id:
            raise CannotPlan
        if tensor not in self.sizes:
            raise SizeNeeded(tensor, Program(self._feeds, [node], names=self.names))
        return self.sizes[tensor]


def _converted(feed: Node, dtype: DType) -> Node:
    """A large feed comes in its own dtype, so that it can be converted a tile at a time."""
    value = feed.cast(dtype)
    if value is not feed:
        if dtype.kind == "f":
            same = value.apply(p.IS_FINITE).apply(p.EQUAL, feed.apply(p.IS_FINITE))
        else:
            same = value.cast(float64).apply(p.EQUAL, feed.cast(float64))
        feed.builder.check(
            REQUIRED, same, problem=f"The feed has a value that {dtype} cannot hold."
        )
    return value
