"""Writes a whole program as the source of one Numba function.

The function takes any number of steps. In each it finds its rows of the feeds, works through the
tasks of `schedule`, and stores results and updates only if every check has held. One step is a
`Session.run`; many are an epoch of minibatches, or a sweep over the tiles of a large batch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import primitives as p
from .loops import compute, loop_order, write_loop
from .products import write_product
from .program import Node, Program, Rows
from .schedule import schedule, space, spelt
from .ufuncs import call_inner_loop
from .writer import CACHE_LINE, Place, Writer, dense_strides, offset, stored_type, times

# The first entries of the table. The kernel takes `steps` steps, round and round `period` batches
# of `size` rows that start at `first_row`, beginning with the one numbered `batch`.
HEADER = ("first_row", "period", "batch", "steps", "first_result", "size", "n", "scratch")


def borrowed_ufunc(node: Node) -> np.ufunc:
    ufunc: np.ufunc = p.NAMESPACE[p.expression(node, "xy").partition("(")[0]]
    return ufunc


class KernelSource:
    """`layouts` has the strides, in elements, of those feeds that are not contiguous."""

    def __init__(self, program: Program, layouts: Mapping[Node, tuple[int, ...]]) -> None:
        self._writer = writer = Writer()
        self._places: dict[Node, Place] = {}
        self.slots: list[int] = []
        """For each feed and then each result: where the table has its array's id. The next entry
        is the number of bytes from one row of a feed, or one step of a result, to the next."""
        tasks, self._renames = schedule(program)
        self.groups = [task.nodes for task in tasks if task.role == "loop"]

        every_node = (*program.feeds, *program.nodes)
        rows = next((size for x in every_node for size in x.shape if isinstance(size, Rows)), 0)
        first_values = {"period": 1, "steps": 1, "n": int(rows)}
        writer.setup += [f"{name} = {writer.slot(first_values.get(name, 0))}" for name in HEADER]
        writer.setup[-1] = (
            f"scratch = (data(table[{HEADER.index('scratch')}]) + {CACHE_LINE - 1}) & -{CACHE_LINE}"
        )

        for node in program.feeds:
            self._places[node] = self._loaded(self._port(node, "row", layouts.get(node)))
        ports = [(self._source(x), self._port(x, "result", None)) for x in program.results]
        self._homes = dict(ports)
        stores = {
            x: self._stored(x) for x in dict.fromkeys([*program.stored, *dict(program.updates)])
        }

        task_of = {node: at for at, task in enumerate(tasks) for node in task.nodes}
        self._escaping = set(map(self._source, program.outputs))
        for node, at in task_of.items():
            self._escaping.update(x for x in map(self._source, node.inputs) if task_of.get(x) != at)
        for role, nodes in tasks:
            writer.task += 1
            if role == "loop":
                write_loop(writer, nodes, self._renames, self._places, self._home)
            else:
                write: Any = {"view": self._view, "scalar": self._scalar, "call": self._call}[role]
                self._places[nodes[0]] = write(nodes[0], *map(self._place, nodes[0].inputs))

        writer.task += 1
        with writer.indented("if not ok:"):
            writer.add("return step")
        for node, port in ports:
            if self._places[node] != port:
                writer.copy(self._places[node], port, space(node))
        self._commit(program, stores)

        self.scratch_bytes = writer.allocate()
        self.table = writer.table
        step = [
            "row, result, ok = first_row + batch * size, first_result + step, True",
            *writer.body,
        ]
        step.append("batch = batch + 1 if batch + 1 < period else 0")
        lines = ["table = pointer(address, int64)", *writer.setup, "for step in range(steps):"]
        lines += [*("    " + line for line in step), "return steps"]
        self.text = "\n    ".join(["def kernel(address):", *lines]) + "\n"

    def _source(self, node: Node) -> Node:
        return self._renames.get(node, node)

    def _place(self, node: Node) -> Place:
        return self._places[self._source(node)]

    def _port(self, node: Node, position: str, layout: tuple[int, ...] | None) -> Place:
        writer = self._writer
        self.slots.append(len(writer.table))
        start, pitch = (
            writer.hoisted("start", f"data({writer.slot()})"),
            writer.hoisted("pitch", writer.slot()),
        )
        name = writer.name("x" if position == "row" else "y")
        writer.add(f"{name} = pointer({start} + {position} * {pitch}, {stored_type(node.dtype)})")
        if layout is None:
            return Place(name, node.dtype, dense_strides(space(node)))
        steps = [stride for stride, size in zip(layout, node.shape) if size != 1]
        strides = [
            "1" if step == 1 else writer.hoisted("stride", writer.slot(step)) for step in steps
        ]
        return Place(name, node.dtype, tuple(strides))

    def _stored(self, node: Node) -> Place:
        writer = self._writer
        address = f"pointer(data({writer.slot(id(node.value))}), {stored_type(node.dtype)})"
        prefix = "w" if node.primitive is p.VARIABLE else "c"
        place = Place(writer.hoisted(prefix, address), node.dtype, dense_strides(space(node)))
        # A scalar stays in a register from one step to the next.
        scalar = (
            None if space(node) else Place(writer.hoisted(prefix, writer.read(place)), node.dtype)
        )
        self._places[node] = scalar or place
        return place

    def _loaded(self, place: Place) -> Place:
        if place.strides != ():
            return place
        return self._writer.copy(place, Place(self._writer.name("v"), place.dtype), ())

    def _home(self, node: Node, strides: tuple[str, ...]) -> Place | None:
        if node in self._homes:
            return self._homes[node]
        if node in self._escaping:
            return self._writer.scratch(node.dtype, space(node), strides)
        return None

    def _scalar(self, node: Node, *inputs: Place) -> Place:
        return Place(compute(self._writer, node, [x.name for x in inputs]), node.dtype)

    def _view(self, node: Node, place: Place) -> Place:
        if place.strides is None:
            return place
        if node.primitive is p.RESHAPE:
            sizes = space(node.inputs[0])
            dense = self._writer.laid_out(place, sizes, dense_strides(sizes))
            return dense._replace(strides=dense_strides(space(node)))
        if node.primitive is p.INDEX:
            return self._loaded(self._indexed(place, node.inputs[0].shape, node.attrs["key"]))
        if node.primitive is p.BROADCAST:
            return _stretched(place, node.inputs[0].shape, node.shape)
        strides = place.for_every_axis(node.inputs[0].shape)
        return place.with_strides([strides[axis] for axis in node.attrs["perm"]], node.shape)

    def _indexed(self, place: Place, shape: tuple[int, ...], key: tuple[object, ...]) -> Place:
        items = [item for item in p.spelt_out(key, len(shape)) if item is not None]
        every, starts, strides = place.for_every_axis(shape), [], []
        for item, size, stride in zip(items, shape, every):
            picked = range(size)[item]
            starts.append(str(picked if isinstance(picked, int) else picked.start))
            if isinstance(picked, range) and len(picked) > 1:
                strides.append(times(stride, str(picked.step)))
        name = self._writer.name("t")
        self._writer.add(f"{name} = {self._writer.address(place, offset(starts, every))}")
        return place._replace(name=name, strides=tuple(strides))

    def _call(self, node: Node, *inputs: Place) -> Place:
        writer, sizes = self._writer, space(node)
        if node.primitive is p.MATMUL:
            return self._loaded(write_product(writer, node, *inputs))
        order = loop_order(sizes)
        layouts = [dense_strides(sizes, each) for each in (order, order[::-1])]
        strides = inputs[0].strides if inputs[0].strides in layouts else layouts[0]
        assert strides is not None
        result = writer.scratch(node.dtype, sizes, strides)
        if node.primitive is p.PLACE:
            writer.copy(Place("0", node.dtype), result, sizes)
            part = self._indexed(result, node.shape, node.attrs["key"])
            writer.copy(inputs[0], part, space(node.inputs[0]))
            return self._loaded(result)
        stretched = [
            _stretched(place, x.shape, node.shape) for x, place in zip(node.inputs, inputs)
        ]
        arrays = [*(writer.laid_out(x, sizes, strides) for x in stretched), result]
        count = times(*map(spelt, sizes))
        call_inner_loop(writer, borrowed_ufunc(node), arrays, [count], ["1"] * len(arrays))
        return result

    def _commit(self, program: Program, stores: Mapping[Node, Place]) -> None:
        """All new values are read before any is written, as one may be a view of a variable."""
        writer, ready = self._writer, []
        for variable, new in program.updates:
            place, sizes = self._place(new), space(variable)
            if place.strides is None:
                place = writer.copy(place, Place(writer.name("v"), place.dtype), ())
            elif place.buffer is None:
                place = writer.copy(
                    place, writer.scratch(new.dtype, sizes, dense_strides(sizes)), sizes
                )
            ready.append(place)
        for (variable, _), place in zip(program.updates, ready):
            writer.copy(place, stores[variable], space(variable))
            if not space(variable):
                writer.copy(place, self._places[variable], ())


def _stretched(place: Place, shape: tuple[int, ...], to: tuple[int, ...]) -> Place:
    if place.strides is None:
        return place
    return place.with_strides(place.for_every_axis((1,) * (len(to) - len(shape)) + shape), to)
