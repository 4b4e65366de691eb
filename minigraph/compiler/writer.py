"""The bookkeeping of writing a kernel: its lines, where each value lives, and its table.

A kernel takes one argument, the address of a table of integers. Arrays, constants and the batch
size all come through that table, so the source depends on none of them, and one compiled kernel
serves every batch size, learning rate and Session.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from .. import primitives as p
from ..dtypes import DType
from .schedule import spelt

CACHE_LINE = 64


@dataclass
class Buffer:
    """A stretch of scratch memory, needed from one task to another."""

    slot: int
    nbytes: int
    first: int
    last: int


class Place(NamedTuple):
    """Where a value lives: behind a pointer, or without strides in a local variable."""

    name: str
    dtype: DType
    strides: tuple[str, ...] | None = None
    """In elements, as source, for each axis whose size is not 1."""
    buffer: Buffer | None = None

    def for_every_axis(self, shape: Sequence[int]) -> tuple[str, ...]:
        strides = iter(self.strides or ())
        return tuple("0" if size == 1 else next(strides) for size in shape)

    def with_strides(self, of_every_axis: Sequence[str], shape: Sequence[int]) -> "Place":
        return self._replace(strides=tuple(s for s, size in zip(of_every_axis, shape) if size != 1))


def times(*factors: str) -> str:
    """A product as source, in one spelling, so that equal strides compare equal."""
    parts = [part for factor in factors for part in factor.split("*")]
    symbols = sorted(part for part in parts if not part.lstrip("-").isdigit())
    number = math.prod(int(part) for part in parts if part not in symbols)
    return "*".join([str(number)] * (number != 1 or not symbols) + symbols * bool(number))


def dense_strides(space: Sequence[int], order: Sequence[int] | None = None) -> tuple[str, ...]:
    """The strides of an array with no gaps. The last axis in `order` varies fastest."""
    axes = list(range(len(space)) if order is None else order)
    faster = {axis: axes[at + 1 :] for at, axis in enumerate(axes)}
    return tuple(times(*(spelt(space[a]) for a in faster[axis])) for axis in range(len(space)))


def offset(indices: Sequence[str], strides: Sequence[str]) -> str:
    terms = [times(index, stride) for index, stride in zip(indices, strides)]
    return " + ".join(term for term in terms if term != "0") or "0"


def stored_type(dtype: DType) -> str:
    """Numba cannot read a bool through a pointer, so those go as bytes."""
    return "uint8" if dtype.kind == "b" else p.scalar_type_name(dtype)


class Writer:
    def __init__(self) -> None:
        self.table: list[int] = []
        self.setup: list[str] = []
        """Lines that run once a call."""
        self.body: list[str] = []
        """Lines that run once a step."""
        self.task = 0
        self._depth = 0
        self._numbers = count()
        self._buffers: list[Buffer] = []

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def slot(self, value: int = 0) -> str:
        """A new entry in the table, as the source that reads it."""
        self.table.append(value)
        return f"table[{len(self.table) - 1}]"

    def hoisted(self, prefix: str, source: str) -> str:
        name = self.name(prefix)
        self.setup.append(f"{name} = {source}")
        return name

    def add(self, line: str) -> None:
        self.body.append("    " * self._depth + line)

    @contextmanager
    def indented(self, *headers: str) -> Iterator[None]:
        for header in headers:
            self.add(header)
            self._depth += 1
        yield
        self._depth -= len(headers)

    def scratch(self, dtype: DType, space: Sequence[int], strides: tuple[str, ...]) -> Place:
        lines = -(-math.prod(space) * dtype.itemsize // CACHE_LINE)
        buffer = Buffer(len(self.table), lines * CACHE_LINE, self.task, self.task)
        self._buffers.append(buffer)
        name = self.hoisted("t", f"pointer(scratch + {self.slot()}, {stored_type(dtype)})")
        return Place(name, dtype, strides, buffer)

    def address(self, place: Place, at: str = "0") -> str:
        """The source of a pointer into `place`, which must then live through this task."""
        if place.buffer is not None:
            place.buffer.last = self.task
        return place.name if at == "0" else f"shifted({place.name}, {at})"

    def read(self, place: Place, indices: Sequence[str] = ()) -> str:
        if place.strides is None:
            return place.name
        element = f"{self.address(place)}[{offset(indices, place.strides)}]"
        return f"({element} != 0)" if place.dtype.kind == "b" else element

    def write(self, place: Place, indices: Sequence[str], value: str) -> None:
        if place.strides is None:
            self.add(f"{place.name} = {p.scalar_type_name(place.dtype)}({value})")
        else:
            self.add(f"{self.address(place)}[{offset(indices, place.strides)}] = {value}")

    def copy(self, source: Place, target: Place, space: Sequence[int]) -> Place:
        indices = [f"i{axis}" for axis in range(len(space))]
        sizes, into = list(map(spelt, space)), target
        if (
            len(space) > 1
            and target.strides == dense_strides(space)
            and source.strides in (None, target.strides)
        ):
            indices, sizes, into = ["i0"], [times(*sizes)], target._replace(strides=("1",))
            source = source._replace(strides=source.strides and into.strides)
        with self.indented(*(f"for {i} in range({size}):" for i, size in zip(indices, sizes))):
            self.write(into, indices, self.read(source, indices))
        return target

    def laid_out(self, place: Place, space: Sequence[int], strides: tuple[str, ...]) -> Place:
        """`place` if it has these strides, or else a copy that has."""
        if place.strides == strides:
            return place
        return self.copy(place, self.scratch(place.dtype, space, strides), space)

    def allocate(self) -> int:
        """Enter each buffer's offset in the table, and return the size of them all.

        A buffer takes the place of one that is done with, which keeps the work in the cache.
        """
        end, by_size = 0, defaultdict[int, list[Buffer]](list)
        for buffer in self._buffers:
            alike = by_size[buffer.nbytes]
            done = next((old for old in reversed(alike) if old.last < buffer.first), None)
            if done is None:
                self.table[buffer.slot], end = end, end + buffer.nbytes
            else:
                self.table[buffer.slot] = self.table[done.slot]
                alike.remove(done)
            alike.append(buffer)
        return end + CACHE_LINE
