"""Turns the part of a graph that one run needs into a `Program` for the shapes that were fed.

It is the interpreter, with a node of the program in place of each value. So the rules of a run are
written once. What is left pending at the end becomes the program's updates.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import primitives as p
from ..autodiff import sparse
from ..autodiff.stable import StableRun
from ..control import branches, custom, loop_gradients
from ..core import Array, DType, Operation, Tensor, shapes
from ..core.dtypes import float64, int64
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError, located
from ..core.graph import checked_shape
from ..core.tensor import replaced
from ..ops.graphs import node_of
from . import control, windows
from .builder import Builder
from .names import namesake
from .program import ASSUMED, REQUIRED, STAYS_FINITE, CannotPlan, Node, Program, Update
from .sizes import Symbol

# An unbounded loop keeps this many iterations for its gradient, until a run takes more.
_FIRST_ROOM = 64
_ARITHMETIC = {p.ASSIGN_ADD: p.ADD, p.ASSIGN_SUB: p.SUBTRACT}


class State(Protocol):
    """The arrays in which a Session keeps variables and random streams."""

    initialised: set[Tensor]

    def array(self, owner: Tensor) -> Array: ...


class Fed(NamedTuple):
    """All that a plan may assume about a fed value."""

    shape: tuple[Any, ...]
    dtype: DType


class Hints(tuple[Tensor, ...]):
    """The tensors whose assumptions have failed, once for each time."""

    def room_for(self, loop: Tensor) -> int:
        return _FIRST_ROOM << 2 * sum(x is loop for x in self)

    def slices_pass_the_end(self, beside: Tensor) -> bool:
        """Slices that are used together must agree in size, so it goes for all or none."""
        return any(x.body is beside.body and x.primitive in (p.INDEX, p.PLACE) for x in self)


class SizeNeeded(Exception):
    """A shape depends on a value. Run `program`, and ask again with its result."""

    def __init__(self, key: Hashable, program: Program) -> None:
        self.key, self.program = key, program


class Specialiser(StableRun):
    """`sizes` has the values of tensors that decide shapes, as earlier `SizeNeeded`s asked."""

    def __init__(
        self,
        state: State,
        guard: bool,
        hints: Hints,
        sizes: Mapping[Hashable, Any],
        symbols: Sequence[Symbol],
    ) -> None:
        super().__init__({})
        self.state, self.guard, self.hints = state, guard, hints
        self.sizes, self.symbols = sizes, symbols
        self.builder = Builder()
        self._checks = self.builder.checks
        self.first_inner_id = math.inf
        """Inside a loop or branch, the id of the first node that was made there."""
        self.windows: list[Tensor] = []
        """The slices that are assumed to stay inside their tensors."""
        self._reads: dict[Tensor, Node] = {}
        self._asked: dict[Tensor, dict[Node, int]] = defaultdict(dict)
        self._feeds: list[Node] = []

    def program(
        self, fetches: Sequence[Tensor | Operation], feeds: Mapping[Tensor, Fed]
    ) -> Program:
        """Operations among `fetches` get no result."""
        fed = {}
        for tensor, (shape, dtype) in feeds.items():
            self.builder.origin = tensor
            self._feeds.append(self.builder.source(p.PLACEHOLDER, shape, dtype))
            self._feeds[-1].stands_for = tensor
            fed[tensor] = _converted(self._feeds[-1], tensor.dtype)
        nodes = self.evaluate(map(node_of, fetches), fed)
        self._run_anyway([x.node for x in fetches if isinstance(x, Operation)], nodes)
        # A variable that is fetched directly gives its value after the run.
        nodes |= {x: new for x, new in self.pending.items() if x not in feeds and x.variable is x}
        results = [nodes[x] for x in fetches if isinstance(x, Tensor)]
        updates = [_stored(self.read(x), new) for x, new in self.pending.items()]
        return Program(self._feeds, results, updates, self.builder.checks, self.symbols)

    def compute(self, node: Tensor, values: Mapping[Tensor, Any]) -> Sequence[Any]:
        outer, self.builder.origin = self.builder.origin, node
        results = super().compute(node, values)
        for tensor, result in zip(node.outputs, results):
            if result is not None:
                result.stands_for = namesake(result.stands_for, tensor)
                try:
                    shapes.merge(result.shape, tensor.dims)  # That may be from `set_shape`.
                except ShapeError as error:
                    raise located(error, tensor) from None
        self.builder.origin = outer
        return results

    def call(self, node: Tensor, values: Mapping[Tensor, Any]) -> Sequence[Any]:
        primitive, builder, inputs = node.primitive, self.builder, [values[x] for x in node.inputs]
        self._run_anyway(node.needs if primitive is p.GROUP else node.after, values)
        if primitive.kind == "update":
            return [self._update(node, *inputs[1:])]
        may_move = node.size_inputs and not self.hints.slices_pass_the_end(node)
        if may_move and (window := windows.moving_window(node, values)) is not None:
            self.windows.append(node)
            return [window]
        attrs = replaced(node.attrs, lambda x: self.size(x, values[x]), lambda x: values[x].shape)
        match primitive:
            case p.CONSTANT:
                return [builder.constant(attrs["value"])]
            case p.VARIABLE:
                return [self.read(node)]
            case p.STREAM:
                self.pending[node] = self.read(node) + 1
                return [self.read(node)]
            case p.READ:
                variable = node if node.variable is None else node.variable
                ready = variable in self.state.initialised or variable in self.pending
                return [self.latest(variable) if ready or not inputs[1:] else inputs[1]]
            case p.BEGIN_STEP | custom.CUSTOM_GRADIENT:
                return inputs[: len(node.outputs)]
            case sparse.ROW_SUMS:
                return self.row_sums(inputs[::2], inputs[1::2], **attrs)
            case loop_gradients.LOOP:
                return control.loop(self, node, inputs, attrs)
            case branches.COND:
                return control.branch(self, node, inputs)
            case p.REQUIRE:
                builder.check(REQUIRED, inputs[1], **attrs)
                return inputs[:1]
            case p.ASSERT if node not in set(self.hints):
                builder.check(ASSUMED, inputs[0])  # Only a plan that fails needs the data.
                return [builder.constant(np.array(True))]
            case p.GROUP:
                return [builder.constant(np.array(False))]
        if primitive.effects:
            raise CannotPlan
        if primitive.outputs:
            return builder.several(primitive, inputs, attrs, primitive.outputs(*inputs, **attrs))
        if primitive.compares:
            checked_shape(node, [x.shape for x in inputs], attrs)
        return [builder.apply(primitive, *inputs, **attrs)]

    def _run_anyway(self, tensors: Iterable[Tensor], values: Mapping[Tensor, Node]) -> None:
        """What is run only for its effect still has to raise its errors."""
        for x in tensors:
            if not (x.primitive.effects or x.primitive is p.CAPTURE) and values[x].inputs:
                self.builder.checks.append(values[x])

    def read(self, owner: Tensor) -> Node:
        if owner not in self._reads:
            array = self.state.array(owner)
            self._reads[owner] = self.builder.source(p.VARIABLE, array.shape, array.dtype, array)
            self._reads[owner].origin = self._reads[owner].stands_for = owner
        return self._reads[owner]

    def latest(self, variable: Tensor) -> Node:
        return self.pending.get(variable) or self.read(variable)

    def _update(self, tensor: Tensor, *inputs: Node) -> Node:
        variable, how = tensor.writes[0], tensor.primitive
        how.shape(variable.dims, *[x.shape for x in inputs])
        old = whole = self.latest(variable)
        new = old.apply(_ARITHMETIC[how], inputs[-1]) if how in _ARITHMETIC else inputs[-1]
        if how is p.ASSIGN_ROWS:
            old = whole.apply(p.GATHER, inputs[0], axis=0)
            self.builder.checks.append(old)  # Reading them proves that the rows exist.
        if self.guard and tensor.attrs.get("guarded"):
            self.builder.check(STAYS_FINITE, new, old)
        if how is p.ASSIGN_ROWS:
            new = whole.apply(p.WITH_ROWS, inputs[0].cast(int64), new)
        self.pending[variable] = new
        return new

    def row_sums(self, values: Sequence[Node], indices: Sequence[Node], size: int) -> list[Node]:
        joined, rows = (x[0].apply(p.CONCAT, *x[1:], axis=0) for x in (values, indices))
        first = rows.apply(p.FIRST_PLACES)
        sums = joined.apply(p.SCATTER, first, axis=0, size=rows.shape[0])
        return [sums.apply(p.GATHER, first, axis=0), rows]

    def size(self, tensor: Tensor, node: Node) -> Any:
        """The value of a tensor that decides a shape."""
        if node.dtype.kind not in "iu":
            raise DTypeError(f"A size or a slice bound must be an integer, not {tensor}.")
        if len(node.shape) > 1:
            raise InvalidArgumentError(f"{tensor.name!r} is a matrix, so it cannot be a size.")
        if node.static_value is not None:
            return node.static_value.tolist()
        if node.id >= self.first_inner_id:
            raise CannotPlan
        # A tensor has another value each time that an update has it computed again.
        key = tensor, self._asked[tensor].setdefault(node, len(self._asked[tensor]))
        if key not in self.sizes:
            assumed = [x for x in self._checks if x.primitive is ASSUMED]
            raise SizeNeeded(key, Program(self._feeds, [node], (), assumed, self.symbols))
        return self.sizes[key]


def _stored(variable: Node, new: Node) -> Update:
    if new.primitive is p.WITH_ROWS and new.inputs[0] is variable:
        return Update(variable, new.inputs[2], new.inputs[1])
    return Update(variable, new)


def _converted(feed: Node, dtype: DType) -> Node:
    """A large feed comes in its own dtype, so that it can be converted a tile at a time."""
    value = feed.cast(dtype)
    if value is not feed:
        if dtype.kind == "f":
            same = value.apply(p.IS_FINITE).apply(p.EQUAL, feed.apply(p.IS_FINITE))
        else:
            same = value.cast(float64).apply(p.EQUAL, feed.cast(float64))
        problem = f"The feed has a value that {dtype} cannot hold."
        feed.builder.check(REQUIRED, same, problem=problem)
    return value
