"""Which nodes of a program treat the rows of a batch one by one, and which add them up.

Tiles, shuffled epochs and Dask's chunks all depend on this one answer.
"""

import math
from collections.abc import Sequence
from typing import Any

from .. import primitives as p
from .builder import Builder
from .program import Node, Program
from .sizes import Extent, Name, NumberNeeded, Size, example
from .traits import is_elementwise, traits


def longest_side(program: Program) -> Extent:
    """The size that tiles would cut. It may be that of data in a constant, which has no name."""
    sizes = {size for node in (*program.feeds, *program.stored) for size in node.shape}
    # A fixed size is more often a layer's width, so it has to be much the longer.
    fixed = max((size for size in sizes if isinstance(size, int) and size >= 1024), default=0)
    named = max((x.size for x in program.names if x.size in sizes), key=example, default=0)
    return fixed if fixed > 16 * example(named) else named


class Rows:
    """`count` is the number of rows, usually a name. An axis of that size is taken to be rows."""

    largest_scatter_bytes: float = 2**20
    """Each tile makes a whole table of its own, so that must be small."""
    most_passes: float = 8
    """Each pass repeats some of those before it. Past this many, whole arrays are better."""

    def __init__(self, count: Extent) -> None:
        self.count = count

    def touches(self, node: Node) -> bool:
        """Whether the shape of `node` depends on the number of rows."""
        if isinstance(self.count, Size):
            return isinstance(node.size, Size) and bool(node.size.names & self.count.names)
        return self.count in node.shape

    def per_row(self, size: Extent) -> Extent | None:
        """How much of an axis of this size each row takes up, or None if it is not the rows."""
        return 1 if size == self.count else None

    def axis(self, node: Node) -> int | None:
        """The axis of `node` that is the rows, if just one is and no other depends on them."""
        if node.shape.count(self.count) != 1:
            return None
        at, rest = node.shape.index(self.count), [n for n in node.shape if n != self.count]
        mixed = any(n.names & self.count.names for n in rest if type(n) is type(self.count) is Size)
        return None if mixed else at

    def kept_apart(self, node: Node) -> bool:
        """Whether some rows of `node` need just those rows of each input that has rows."""
        axes = [self.axis(x) for x in node.inputs]
        if self.axis(node) is None or any(
            self.touches(x) and at is None for x, at in zip(node.inputs, axes)
        ):
            return False
        if is_elementwise(node):
            return True
        match traits(node).rows:
            case "product":
                return len(node.shape) == 2 and node.inputs[0].shape[1] != self.count
            case "gather":
                return axes[0] is None or node.attrs["axis"] % len(node.inputs[0].shape) != axes[0]
            case "scatter":
                return axes[0] is not None and axes[1] is None
            case _ if None in axes or not axes:
                return False
            case "reshape":
                return len({math.prod(x.shape[: self.axis(x)]) for x in (node, *node.inputs)}) == 1
            case "slice":
                whole = node if "shape" in node.attrs else node.inputs[0]
                given = node.attrs.get("keys") or [node.attrs["key"]]
                keys = (
                    [x for x in p.spelt_out(y, len(whole.shape)) if x is not None] for y in given
                )
                return all(key[self.axis(whole) or 0] == slice(None) for key in keys)
            case "along":
                return bool(node.attrs["axis"] % len(node.shape) != axes[0])
        return traits(node).rows == "other axes"

    def can_be_joined(self, node: Node) -> bool:
        """A pass writes its results tile after tile, so their rows must be the first axis."""
        return self.axis(node) == 0

    def added_up(self, node: Node) -> bool:
        """Whether `node` can be had by combining its values on parts of the rows."""
        if self.touches(node) or not node.inputs or any(self.axis(x) is None for x in node.inputs):
            return False
        if node.primitive is p.SCATTER:
            return not isinstance(node.size, Size) and node.nbytes <= self.largest_scatter_bytes
        flat = node.primitive is not p.MATMUL or len(node.shape) == 2
        return traits(node).form == "check" or (traits(node).combine is not None and flat)

    def order_shows(self, program: Program, batched: Sequence[Node]) -> bool:
        """False only if shuffling the rows of the `batched` feeds changes nothing but rounding."""
        others = [
            x for x in (*program.feeds, *program.stored, *program.outputs) if x not in batched
        ]
        if any(map(self.touches, others)) or any(self.axis(x) != 0 for x in batched):
            return True
        involved = (x for x in program.nodes if any(map(self.touches, (x, *x.inputs))))
        return not all(self.kept_apart(x) or self.added_up(x) for x in involved) or any(
            x in batched for x in program.outputs
        )

    def for_any_number(self, program: Program, rows: Name) -> Program:
        """`program`, whose nodes keep rows apart or add them up, on another number of rows."""

        def cut(shape: tuple[Extent, ...]) -> tuple[Extent, ...]:
            return tuple(n if (k := self.per_row(n)) is None else rows.size * k for n in shape)

        builder, new = Builder(), {}
        for node in (*program.feeds, *program.stored):
            builder.origin = node.origin
            fed: Any = node in program.feeds
            kind, value = (p.PLACEHOLDER, None) if fed else (node.primitive, node.value)
            new[node] = builder.source(kind, cut(node.shape), node.dtype, value)
            new[node].stands_for = node.stands_for
        for node in program.nodes:
            builder.origin = node.origin
            attrs = {key: cut(x) if key == "shape" else x for key, x in node.attrs.items()}
            new[node] = builder.apply(node.primitive, *[new[x] for x in node.inputs], **attrs)
            if new[node].stands_for is None:
                new[node].stands_for = node.stands_for
        builder.close()
        feeds, results, checks = (
            [new[x] for x in y] for y in (program.feeds, program.results, program.checks)
        )
        return Program(feeds, results, (), checks, [*program.names, rows])


class ChunkRows(Rows):
    """The rows of Dask's chunks. There is no falling back on whole arrays, so more is allowed:
    random draws, stacks of matrices, and rows that a reshape has merged with later axes."""

    most_passes = largest_scatter_bytes = math.inf

    def per_row(self, size: Extent) -> Extent | None:
        if not (isinstance(size, Size) and isinstance(self.count, Size)):
            return super().per_row(size)
        try:
            each = size // self.count
        except NumberNeeded:
            return None
        return None if self._grows(each) else each

    def _grows(self, size: Extent) -> bool:
        if isinstance(size, Size) and isinstance(self.count, Size):
            return bool(size.names & self.count.names)
        return bool(size == self.count)

    def touches(self, node: Node) -> bool:
        return any(map(self._grows, node.shape))  # Even if another axis is empty.

    def axis(self, node: Node) -> int | None:
        found = [at for at, size in enumerate(node.shape) if self._grows(size)]
        alone = len(found) == 1 and self.per_row(node.shape[found[0]]) is not None
        return found[0] if alone else None

    def kept_apart(self, node: Node) -> bool:
        if node.primitive in (p.RANDOM, p.MATMUL):
            return None not in map(self.axis, (node, *filter(self.touches, node.inputs)))
        if node.primitive is p.CONCAT and self._grows(node.shape[node.attrs["axis"]]):
            return False  # Its size is a multiple of the rows too, but they are not in order.
        return super().kept_apart(node)

    def can_be_joined(self, node: Node) -> bool:
        return True
