"""Writes one fused loop: elementwise nodes and the reductions that follow them.

The body is each primitive's own expression, on scalars. LLVM turns the innermost loop into vector
instructions, so the job here is to make that loop long and its memory contiguous.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from .. import primitives as p
from ..dtypes import DType, float32, float64
from .program import REDUCTIONS, Node, Rows
from .schedule import loop_space, space, spelt
from .writer import Place, Writer, dense_strides, times

# Fewer columns than this do not fill a vector, so the loop over rows goes innermost.
_NARROW = 16
# A float32 sum adds this many terms, spread over the vector's lanes, before it goes to float64.
_BLOCK = 1024


def compute(writer: Writer, node: Node, operands: Sequence[str]) -> str:
    """Write one elementwise node on scalars, and return the name of its value."""
    if node.primitive.requires:
        writer.add(f"ok &= {p.expression(node, operands, node.primitive.requires)}")
        return operands[0]
    name = writer.name("v")
    value = p.expression(node, operands)
    # Numba widens small integers, and NumPy does not.
    exact = node.dtype.kind == "f" or node.primitive is p.CAST
    writer.add(f"{name} = {value if exact else f'{p.scalar_type_name(node.dtype)}({value})'}")
    return name


def loop_order(sizes: Sequence[int]) -> list[int]:
    narrow = len(sizes) == 2 and isinstance(sizes[0], Rows) and sizes[1] < _NARROW
    return [1, 0] if narrow else list(range(len(sizes)))


def write_loop(
    writer: Writer,
    nodes: Sequence[Node],
    renames: Mapping[Node, Node],
    places: dict[Node, Place],
    home: Callable[[Node, tuple[str, ...]], Place | None],
) -> None:
    """`home(node, strides)` is where to store a node, or None if nothing outside needs it."""
    sizes, inside = loop_space(nodes[0]), set(nodes)
    read = [x for node in nodes for x in node.inputs if renames.get(x, x) not in inside]
    layouts = {places[renames.get(x, x)].strides for x in read} - {None}
    order = loop_order(sizes)
    orders = [order, order[::-1]]
    agreed = [each for each in orders if layouts <= {dense_strides(sizes, each)}]
    flat = bool(agreed) and not any(space(x) for x in nodes if x.primitive in REDUCTIONS)
    order = agreed[0] if flat else order

    strides = dense_strides(sizes, order)
    homes = {x: home(x, strides) for x in nodes if x.primitive not in REDUCTIONS}
    places.update({x: place for x, place in homes.items() if place is not None})
    flat = flat and all(place is None or place.strides == strides for place in homes.values())
    if flat:
        # Every array is laid out alike, so one loop can run through them all.
        indices = ["i" if axis == order[-1] else "0" for axis in range(len(sizes))]
        outer, inner, length = [], "i", times(*map(spelt, sizes))
    else:
        indices = [f"i{axis}" for axis in range(len(sizes))]
        outer = [f"for i{axis} in range({spelt(sizes[axis])}):" for axis in order[:-1]]
        inner, length = indices[order[-1]], spelt(sizes[order[-1]])

    totals = [_Total(writer, x, indices, inner) for x in nodes if x.primitive in REDUCTIONS]
    steps = f"range({length})"
    if any(total.wide and total.part for total in totals) and not (
        length.isdigit() and int(length) <= _BLOCK
    ):
        outer.append(f"for start in range(0, {length}, {_BLOCK}):")
        steps = f"range(start, min(start + {_BLOCK}, {length}))"

    values: dict[Node, str] = {}

    def operand(x: Node, of: Node) -> str:
        source = renames.get(x, x)
        if source in inside:
            return values[source]
        looped = [at for at, size in enumerate(of.shape) if size != 1]
        own = [at + len(of.shape) - len(x.shape) for at, size in enumerate(x.shape) if size != 1]
        return writer.read(places[source], [indices[looped.index(at)] for at in own])

    with writer.indented(*outer):
        for total in totals:
            total.begin()
        with writer.indented(f"for {inner} in {steps}:"):
            for node, place in homes.items():
                values[node] = compute(writer, node, [operand(x, node) for x in node.inputs])
                if place is not None:
                    writer.write(place, indices, values[node])
            for total in totals:
                total.take(operand(total.node.inputs[0], total.node.inputs[0]))
        for total in totals:
            total.end()
    places.update({total.node: total.result() for total in totals})


class _Total:
    """One reduction's accumulators. If it runs along the innermost loop it gathers a `part` in a
    register first. Otherwise it goes straight to memory, where neighbours fill the vector."""

    def __init__(self, writer: Writer, node: Node, indices: Sequence[str], inner: str) -> None:
        self.writer, self.node = writer, node
        shape, axes = node.inputs[0].shape, node.attrs["axes"]
        looped = [axis for axis, size in enumerate(shape) if size != 1]
        self.indices = [index for index, axis in zip(indices, looped) if axis not in axes]
        self.part = None if inner in self.indices else writer.name("part")

        terms = [shape[axis] for axis in axes]
        many = any(isinstance(size, Rows) for size in terms) or math.prod(terms) > p.SHORT_SUM
        self.wide = many and node.primitive is p.SUM and node.dtype == float32
        lowest, highest = p.lowest_and_highest(node.dtype)
        start = {p.SUM: 0, p.MAX: lowest, p.MIN: highest}[node.primitive]
        self.start = f"{p.scalar_type_name(node.dtype)}({start})"
        adding = "maximum" if node.dtype.kind == "b" else "add_in_any_order"
        self.combine = {p.SUM: adding, p.MAX: "maximum", p.MIN: "minimum"}[node.primitive]
        self.place = self._new_place(float64 if self.wide else node.dtype)
        writer.copy(Place(self.start, node.dtype), self.place, space(node))

    def _new_place(self, dtype: DType) -> Place:
        sizes = space(self.node)
        if not sizes:
            return Place(self.writer.name("total"), dtype)
        return self.writer.scratch(dtype, sizes, dense_strides(sizes))

    def begin(self) -> None:
        if self.part:
            self.writer.add(f"{self.part} = {self.start}")

    def take(self, value: str) -> None:
        if self.part:
            self.writer.add(f"{self.part} = {self.combine}({self.part}, {value})")
        else:
            self._store(value)

    def end(self) -> None:
        if self.part:
            self._store(self.part)

    def _store(self, value: str) -> None:
        so_far = self.writer.read(self.place, self.indices)
        self.writer.write(self.place, self.indices, f"{self.combine}({so_far}, {value})")

    def result(self) -> Place:
        if not self.wide:
            return self.place
        return self.writer.copy(self.place, self._new_place(self.node.dtype), space(self.node))
