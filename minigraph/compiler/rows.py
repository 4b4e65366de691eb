"""Which nodes of a program treat the rows of a batch one by one, and which add them up.

Tiles and Dask's chunks both depend on this one answer.
"""

import dataclasses
import math
from contextlib import suppress
from functools import cache

from .. import primitives as p
from ..core import Tensor, shapes
from ..core.dtypes import int64
from ..ops.graphs import Graph
from .builder import Builder
from .program import Extents, Node, Program
from .sizes import Extent, NumberNeeded, Polynomial, Symbol, hint

# Each tile makes a whole table of its own when it scatters, so that must be small.
_LARGEST_TILE_SCATTER = 2**20


def longest_side(program: Program) -> Extent:
    """The size that tiles would cut. It may be that of data in a constant, which is no symbol."""
    sizes = {size for node in (*program.feeds, *program.stored) for size in node.shape}
    # A fixed size is more often a layer's width, so it has to be much the longer.
    fixed = max((size for size in sizes if isinstance(size, int) and size >= 1024), default=0)
    symbolic = max((x.size for x in program.symbols if x.size in sizes), key=hint, default=0)
    return fixed if fixed > 16 * hint(symbolic) else symbolic


class Rows:
    """`count` is the number of rows, usually a symbol. An axis of that size is taken to be rows,
    and so is a multiple of the symbol. With `on_dask` there is no falling back on whole arrays."""

    def __init__(self, count: Extent, on_dask: bool = False) -> None:
        self.count, self.on_dask = count, on_dask
        self._per_row: dict[Extent, Extent | None] = {count: 1}

    def _grows(self, size: Extent) -> bool:
        if isinstance(size, Polynomial) and isinstance(self.count, Polynomial):
            return not size.symbols.isdisjoint(self.count.symbols)
        return size == self.count

    def touches(self, node: Node) -> bool:
        """Whether the shape of `node` depends on the number of rows."""
        return any(map(self._grows, node.shape))

    def per_row(self, size: Extent) -> Extent | None:
        """How much of an axis of this size each row takes up, or None if it is not the rows."""
        if size not in self._per_row:
            self._per_row[size] = None
            with suppress(NumberNeeded):
                if self._grows(size) and not self._grows(each := size // self.count):
                    self._per_row[size] = each
        return self._per_row[size]

    def axis(self, node: Node) -> int | None:
        """The axis of `node` that is the rows, if just one is and no other depends on them."""
        found = [at for at, size in enumerate(node.shape) if self._grows(size)]
        alone = len(found) == 1 and self.per_row(node.shape[found[0]]) is not None
        return found[0] if alone else None

    def is_row_parallel(self, node: Node) -> bool:
        """Whether some rows of `node` need just those rows of each input that has rows."""
        primitive, axes = node.primitive, [self.axis(x) for x in node.inputs]
        tangled = any(at is None and self.touches(x) for x, at in zip(node.inputs, axes))
        if tangled or node.siblings or self.axis(node) is None:
            return False
        if primitive.kind == "elementwise" or (primitive is p.RANDOM and self.on_dask):
            return True
        if all(at is None for at in axes):
            return False
        if primitive.kind == "reshape":
            return len({math.prod(x.shape[: self.axis(x)]) for x in (node, *node.inputs)}) == 1
        if primitive.mixes is None:
            return False
        mixed = primitive.mixes(*[x.shape for x in node.inputs], **node.attrs)
        return all(
            at is None or at not in shapes.axes_of(along, len(x.shape))
            for x, at, along in zip(node.inputs, axes, mixed)
        )

    def is_reduction(self, node: Node) -> bool:
        """Whether `node` can be had by combining its values on parts of the rows."""
        if self.touches(node) or not node.inputs or any(self.axis(x) is None for x in node.inputs):
            return False
        if node.primitive is p.SCATTER and not self.on_dask:
            return isinstance(node.nbytes, int) and node.nbytes <= _LARGEST_TILE_SCATTER
        return node.primitive.kind == "check" or node.primitive.combine is not None

    def for_any_number(self, program: Program, rows: Symbol) -> Program:
        """`program`, whose nodes are row-parallel or reductions, on another number of rows.

        For Dask it can be pickled, and its last feed is the chunk's number.
        """

        def cut(shape: Extents) -> Extents:
            return tuple(n if (k := self.per_row(n)) is None else rows.size * k for n in shape)

        builder, new, number, origin = Builder(), dict[Node, Node](), list[Node](), cache(stand_in)
        for node in (*program.feeds, *program.stored, *program.nodes):
            builder.origin = origin(node.origin) if self.on_dask else node.origin
            number = number or ([builder.source(p.PLACEHOLDER, (), int64)] if self.on_dask else [])
            if node in program.feeds:
                new[node] = builder.source(p.PLACEHOLDER, cut(node.shape), node.dtype)
            elif node.value is not None:
                new[node] = builder.source(node.primitive, cut(node.shape), node.dtype, node.value)
            else:
                attrs = {key: cut(x) if key == "shape" else x for key, x in node.attrs.items()}
                # Mixing in its number gives each chunk draws of its own, the same in every pass.
                inputs = [new[x] for x in node.inputs] + (
                    number if node.primitive is p.RANDOM else []
                )
                primitive = _portable(node.primitive) if self.on_dask else node.primitive
                new[node] = builder.apply(primitive, *inputs, **attrs)
            if new[node].stands_for is None and not self.on_dask:
                new[node].stands_for = node.stands_for
        builder.close()
        feeds, results, checks = (
            [new[x] for x in each] for each in (program.feeds, program.results, program.checks)
        )
        return Program(feeds + number, results, (), checks, [*program.symbols, rows])


def stand_in(tensor: Tensor) -> Tensor:
    """A tensor that errors quote like `tensor`, whose own graph may be too large to send."""
    other = Graph().apply(p.PLACEHOLDER, shape=tensor.dims, dtype=tensor.dtype, name=tensor.label)
    other.defined_at = tensor.defined_at
    return other


def _portable(primitive: p.Primitive) -> p.Primitive:
    """A worker cannot look up what a notebook defined. A copy is no global, so it goes by value."""
    in_main = vars(primitive)["module"] == "__main__"
    return dataclasses.replace(primitive, gradient=None) if in_main else primitive
