"""Collects the statements of a kernel, and knows where each node's value is."""

import itertools
import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from ... import primitives as p
from ...core import DType
from ..program import Extents, Node
from ..sizes import Extent, Symbol, hint
from . import ir
from .ir import Buffer, Expr, Map, Statement, Store, View, constant, dense, load, walk
from .loop_order import best_order, work


class Writer:
    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self.bodies: list[list[Statement]] = [[]]
        """The statements so far of the kernel, and of each loop or branch that is still open."""
        self.views: ChainMap[Node, View] = ChainMap()
        self.destinations: dict[Node, View] = {}
        """Where results have to end up, so that they can be computed in place."""
        self._packed: ChainMap[View, View] = ChainMap()
        self._numbers = itertools.count(1)

    def add(self, statement: Statement) -> None:
        self.bodies[-1].append(statement)

    def view(self, node: Node) -> View:
        if node in self.views:
            return self.views[node]
        if node.value is None:  # It only renames another.
            return self.reshaped(self.view(node.inputs[0]), node.shape)
        buffer = Buffer(node.dtype, node.size, array=node.value)
        return self.views.setdefault(node, View(buffer, node.shape, dense(node.shape)))

    def operand(self, node: Node, shape: Extents) -> Any:
        """The elements of `node`, stretched to `shape`."""
        if node.primitive is p.CONSTANT and node.size == 1:
            return constant(node.value.item(), node.dtype)
        return load(self.view(node).stretched(shape))

    def scratch(self, dtype: DType, shape: Extents, order: Any = None) -> View:
        buffer = Buffer(dtype, math.prod(shape), depth=len(self.bodies) - 1)
        return View(buffer, shape, dense(shape, order))

    def room_for(self, node: Node) -> View:
        """Contiguous memory for the value of `node`."""
        room = self.destinations.pop(node, None)
        self.views[node] = room or self.scratch(node.dtype, node.shape)
        return self.views[node]

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)

    def map(self, shape: Extents, *stores: Store, reduced: tuple[int, ...] = ()) -> None:
        if all(shape[axis] == 1 for axis in reduced):  # There is nothing to combine.
            stores, reduced = tuple(Store(view, value) for view, value, _ in stores), ()
        values = walk([store.value for store in stores])
        views = [*(x.data for x in values if x.op == "load"), *(store.view for store in stores)]
        lanes = self.lanes(stores[0].view.dtype)
        order = best_order(shape, [x.strides for x in views], reduced, work(values) + 1, lanes)
        self.add(Map(shape, stores, (), reduced, order))

    def assign(self, target: View, value: Expr | View | float) -> None:
        if isinstance(value, View):
            value = load(value.stretched(target.shape))
        value = value if isinstance(value, Expr) else constant(value, target.dtype)
        self.map(target.shape, Store(target, value.astype(target.dtype)))

    def assign_together(self, pairs: Sequence[tuple[View, View]]) -> None:
        """Copies each source to its target, as if all were read before any is written."""
        pairs = [(x.squeezed, y.squeezed) for x, y in pairs if x.squeezed != y.squeezed]
        # Arrays go first, one by one. Then come the scalars, which are read all at once.
        pairs.sort(key=lambda pair: not pair[0].shape)
        written: set[Buffer] = set()
        for at, (target, source) in enumerate(pairs):
            written |= {target.buffer} if target.shape else set()
            pairs[at] = target, self.copied(source) if source.buffer in written else source
        arrays = [pair for pair in pairs if pair[0].shape]
        scalars = [Store(target, load(source)) for target, source in pairs[len(arrays) :]]
        for target, source in arrays:
            self.assign(target, source)
        last = self.bodies[-1][-1] if self.bodies[-1] else None
        if scalars and isinstance(last, Map) and not last.shape:
            # Taking the values from registers shortens the chain from one step to the next.
            held = {store.view: store.value for store in last.stores}
            others = {store.view.buffer for store in last.stores}
            if all(x.value.data in held or x.value.data.buffer not in others for x in scalars):
                more = [Store(x.view, held.get(x.value.data, x.value)) for x in scalars]
                self.bodies[-1][-1], scalars = replace(last, stores=[*last.stores, *more]), []
        if scalars:
            self.add(Map((), scalars))

    def copied(self, view: View, gap: int = 0) -> View:
        """`gap` elements follow each row."""
        shape = (*view.shape[:-1], *(n + gap for n in view.shape[-1:]))
        copy = self.scratch(view.dtype, shape)._replace(shape=view.shape)
        self.assign(copy, view)
        return copy

    def scalar(self, value: Expr) -> View:
        self.assign(room := self.scratch(value.dtype, ()), value)
        return room

    def reshaped(self, view: View, shape: Extents) -> View:
        return view.reshaped(shape) or self.reshaped(self.copied(view), shape)

    def stays(self, view: View) -> bool:
        """Whether it is the same in each iteration of the loop that is being written."""
        return isinstance(view.offset, int) and view.buffer.depth < len(self.bodies) - 1

    def packed(self, view: View, gap: int = 0) -> View:
        """`view` with contiguous rows. A copy is made outside any loops that leave it alone."""
        if view.strides[-1] == 1 and not gap:
            return view
        if view not in self._packed:
            inner = self.bodies[view.buffer.depth + 1 :] if self.stays(view) else []
            del self.bodies[len(self.bodies) - len(inner) :]
            self._packed[view] = self.copied(view, gap)
            self.bodies += inner
        return self._packed[view]

    def let(self, view: View, *limits: Extent, about: int = 0) -> Extent:
        """The integer at `view`. The kernel fails unless it is from 0 to each of `limits`."""
        name = Symbol(f"at{next(self._numbers)}", about)
        self.add(ir.Let(name, view, limits))
        return name.size

    @contextmanager
    def body(self) -> Iterator[list[Statement]]:
        """Statements written inside go into the list, and their values are not known outside."""
        outer = self.views, self.destinations, self._packed
        self.views, self.destinations = self.views.new_child(), {}
        self._packed = self._packed.new_child()
        self.bodies.append([])
        yield self.bodies[-1]
        self.bodies.pop()
        self.views, self.destinations, self._packed = outer

    @contextmanager
    def repeat(self, count: Extent, **options: Any) -> Iterator[Extent]:
        """A loop around the statements written inside. It gives its counter."""
        counter = Symbol(f"i{next(self._numbers)}", hint(count) // 2)
        with self.body() as statements:
            yield counter.size
        self.add(ir.Repeat(counter, count, statements, **options))

    @contextmanager
    def only_if(self, test: Expr) -> Iterator[None]:
        holds = self.scalar(test)
        with self.body() as statements:
            yield
        self.add(ir.Choose(holds, [statements, []]))

    @contextmanager
    def each_matrix(self, batch: Extents, *views: View) -> Iterator[Sequence[View]]:
        """Loops over the leading axes of `views`, which have this shape. It gives what is left."""
        with ExitStack() as loops:
            for size in batch:
                at = loops.enter_context(self.repeat(size))
                views = tuple(view.at(0, at) for view in views)
            yield views
