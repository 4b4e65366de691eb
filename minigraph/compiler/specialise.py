"""Turns the part of a graph that one run needs into a `Program` for the shapes that were fed.

This is where the rules of a run are settled. Every read of a variable is the same node, its value
at the start. Updates are met in the order they were built, each on the value that the one before
left pending, and the program stores the last of them at its very end.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import primitives as p
from ..dtypes import Array, DType, float64
from ..errors import DTypeError, InvalidArgumentError
from ..graph import Operation, Tensor, map_attrs
from .builder import Builder
from .failures import FAILURES, located
from .program import Node, Program, Rows


class State(Protocol):
    """The arrays in which a Session keeps variables and random streams."""

    initialised: set[Tensor]

    def array(self, owner: Tensor) -> Array: ...


class Fed(NamedTuple):
    """All that a plan may assume about a fed value."""

    shape: tuple[int, ...]
    dtype: DType


class SizeNeeded(Exception):
    """A shape depends on the value of `tensor`. Run `program`, and ask again with its result."""

    def __init__(self, tensor: Tensor, program: Program) -> None:
        self.tensor, self.program = tensor, program


def specialise(
    tensors: Sequence[Tensor],
    fetches: Sequence[Tensor],
    feeds: Mapping[Tensor, Fed],
    sizes: Mapping[Tensor, Any],
    state: State,
    guard: bool,
) -> Program:
    """`tensors` are all that `fetches` need, inputs first. Operations get no result."""
    run = _Run(feeds, sizes, state, guard)
    for tensor in tensors:
        if tensor not in run.nodes and not isinstance(tensor, Operation):
            run.builder.origin = tensor
            try:
                run.nodes[tensor] = run.translate(tensor)
            except FAILURES as error:
                raise located(error, tensor) from None
    # A variable that is fetched directly gives its value after the run.
    final = {
        x: new for x, new in run.pending.items() if x.primitive is p.VARIABLE and x not in feeds
    }
    results = [final.get(x, run.nodes[x]) for x in fetches if not isinstance(x, Operation)]
    return Program(run.feeds, results, [(run.read(x), new) for x, new in run.pending.items()])


class _Run:
    def __init__(
        self, feeds: Mapping[Tensor, Fed], sizes: Mapping[Tensor, Any], state: State, guard: bool
    ) -> None:
        self.sizes, self.state, self.guard = sizes, state, guard
        self.builder = Builder()
        self.nodes: dict[Tensor, Node] = {}
        self.pending: dict[Tensor, Node] = {}
        self.feeds: list[Node] = []
        self._reads: dict[Tensor, Node] = {}
        batches = {
            x: fed.shape[0] for x, fed in feeds.items() if fed.shape and not (x.dims and x.dims[0])
        }
        self.rows = next(iter(batches.values()), 0)
        for tensor, (shape, dtype) in feeds.items():
            if batches.get(tensor) == self.rows > 1:
                shape = (Rows(self.rows), *shape[1:])
            self.builder.origin = tensor
            self.feeds.append(self.builder.source(p.PLACEHOLDER, shape, dtype))
            self.nodes[tensor] = _converted(self.feeds[-1], tensor.dtype)

    def read(self, owner: Tensor) -> Node:
        if owner not in self._reads:
            array = self.state.array(owner)
            self._reads[owner] = self.builder.source(p.VARIABLE, array.shape, array.dtype, array)
            self._reads[owner].origin = owner
        return self._reads[owner]

    def translate(self, tensor: Tensor) -> Node:
        primitive, builder = tensor.primitive, self.builder
        if primitive is p.CONSTANT:
            return builder.constant(tensor.attrs["value"])
        if primitive is p.VARIABLE:
            return self.read(tensor)
        if primitive is p.INITIALIZED_VALUE:
            variable, start = tensor.inputs
            ready = variable in self.state.initialised
            return self.pending.get(variable, self.read(variable) if ready else self.nodes[start])
        if primitive.kind == "update":
            return self._update(tensor)
        attrs = tensor.attrs
        if tensor.size_inputs:
            attrs = map_attrs(attrs, self._size, lambda x: self.nodes[x].shape)
        if primitive is p.RANDOM:
            stream = self.read(tensor)
            self.pending[tensor] = stream + builder.constant(np.array([0, 0, 0, 1]))
            return builder.apply(primitive, stream, **attrs)
        inputs = [self.nodes[x] for x in tensor.inputs]
        if primitive.compares:
            tensor.check_pairing(*[x.shape for x in inputs])
        return builder.apply(primitive, *inputs, **attrs)

    def _update(self, tensor: Tensor) -> Node:
        variable, value = tensor.inputs
        old = self.pending.get(variable, self.read(variable))
        new = old.apply(tensor.primitive, self.nodes[value])
        if self.guard and tensor.attrs.get("guarded"):
            new = new.apply(p.STAY_FINITE, old)
        self.pending[variable] = new
        return new

    def _size(self, tensor: Tensor) -> Any:
        node = self.nodes[tensor]
        if node.dtype.kind not in "iu":
            raise DTypeError(f"A size or a slice bound must be an integer, not {tensor}.")
        if node.primitive is not p.CONSTANT and tensor not in self.sizes:
            raise SizeNeeded(tensor, Program(self.feeds, [node]))
        value = self.sizes.get(tensor, node.value)
        if value.ndim > 1:
            raise InvalidArgumentError(f"{tensor.name!r} is a matrix, so it cannot be a size.")
        if value.ndim:
            return tuple(value.tolist())
        return Rows(value) if node.follows_rows and value == self.rows else int(value)


def _converted(feed: Node, dtype: DType) -> Node:
    """A large feed comes in its own dtype, so that it can be converted a tile at a time."""
    value = feed.apply(p.CAST, dtype=dtype)
    if value is feed:
        return feed
    if dtype.kind == "f":
        same = value.apply(p.IS_FINITE).apply(p.EQUAL, feed.apply(p.IS_FINITE))
    else:
        same = value.apply(p.CAST, dtype=float64).apply(p.EQUAL, feed.apply(p.CAST, dtype=float64))
    return value.apply(p.REQUIRE, same, problem=f"The feed has a value that {dtype} cannot hold.")
