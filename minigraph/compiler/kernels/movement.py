"""Lowers the nodes that move elements about, or go through them one at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ... import primitives as p
from ...core.dtypes import bool_, float32, float64, int64
from ...core.rules import SHORT_SUM
from ..program import Extents, Node
from ..sizes import Extent, hint
from .ir import Expr, Store, View, constant, load
from .writer import Writer


def view(writer: Writer, node: Node) -> None:
    x = writer.view(node.inputs[0])
    if node.primitive is p.BROADCAST:
        writer.views[node] = x.stretched(node.shape)
    elif node.primitive is p.TRANSPOSE:
        writer.views[node] = x.transposed(node.attrs["perm"])
    elif node.primitive is p.INDEX:
        writer.views[node] = _indexed(x, node.attrs["key"])
    elif node.primitive is p.WINDOWS:
        strides = p.windows_strides(x.strides, **node.attrs)
        writer.views[node] = x._replace(shape=node.shape, strides=strides)
    else:
        writer.views[node] = writer.reshaped(x, node.shape)


def _indexed(x: View, key: tuple[Any, ...]) -> View:
    axis = 0
    for item in p.full_key(key, len(x.shape)):
        if item is None:
            shape, strides = ((*y[:axis], z, *y[axis:]) for y, z in [(x.shape, 1), (x.strides, 0)])
            x = x._replace(shape=shape, strides=strides)
        elif isinstance(item, slice):
            first, step, count = p.sliced(x.shape[axis], item)
            x = x.cut(axis, first, count, step)
        else:
            x, axis = x.at(axis, item + x.shape[axis] if item < 0 else item), axis - 1
        axis += 1
    return x


def place(writer: Writer, node: Node) -> None:
    out = writer.room_for(node)
    writer.assign(out, 0)
    for part, key in zip(node.inputs, node.attrs["keys"]):
        target = _indexed(out, key)
        value = writer.operand(part, target.shape)
        writer.assign(target, load(target) + value if node.inputs[1:] else value)


def overlap(writer: Writer, node: Node) -> None:
    """Windows share elements, but no vector holds one twice, so one loop can add them all."""
    parts, out = writer.view(node.inputs[0]), writer.room_for(node)
    target = out._replace(shape=parts.shape, strides=p.windows_strides(out.strides, **node.attrs))
    writer.assign(out, 0)
    writer.assign(target, load(target) + load(parts))


def concat(writer: Writer, node: Node) -> None:
    out, axis, first = writer.room_for(node), node.attrs["axis"] % len(node.shape), 0
    for part in node.inputs:
        writer.assign(out.cut(axis, first, part.shape[axis]), writer.operand(part, part.shape))
        first += part.shape[axis]


@contextmanager
def _each_index(
    writer: Writer, indices: Node, table: Extents, rows: View, axis: int
) -> Iterator[tuple[Extent, View]]:
    """A loop that gives each index into a table of this shape, and the matching one of `rows`."""
    flat = writer.reshaped(writer.view(indices), (indices.size,))
    rows = writer.reshaped(rows, p.with_size(table, axis, indices.size))
    with writer.repeat(indices.size) as at:
        yield writer.let(flat.at(0, at), table[axis] - 1), rows.at(axis, at)


def gather(writer: Writer, node: Node) -> None:
    table, out = writer.view(node.inputs[0]), writer.room_for(node)
    axis = node.attrs["axis"] % len(table.shape)
    with _each_index(writer, node.inputs[1], table.shape, out, axis) as (index, target):
        writer.assign(target, table.at(axis, index))


@contextmanager
def _summing(writer: Writer, node: Node, axis: int) -> Iterator[Callable[[Extent, Expr], None]]:
    """Gives a function that adds a term to one slice of `node`, which starts as zeros.

    Many float32 terms can land on one slice, and then it needs float64. That would double the
    memory touched, so a slice that fills a vector moves there only after each `SHORT_SUM` terms.
    """
    out, size = writer.room_for(node), node.shape[axis]
    wide = writer.scratch(float64, node.shape) if node.dtype == float32 else out
    counted = wide is not out and hint(node.size) >= 4 * hint(size)
    sums, counts = out if counted else wide, writer.scratch(int64, (size,))
    any_moved = writer.scratch(bool_, ())
    for view in [sums, counts, any_moved] if counted else [sums]:
        writer.assign(view, 0)

    def add(at: Extent, term: Expr) -> None:
        row, moved, count = sums.at(axis, at), wide.at(axis, at), counts.at(0, at)
        writer.assign(row, load(row) + term.astype(sums.dtype))
        if counted:
            writer.assign(count, load(count) + 1)
            with writer.only_if(load(count) & SHORT_SUM - 1 == 0):
                earlier = np.where(load(count.stretched(row.shape)) > SHORT_SUM, load(moved), 0)
                writer.assign(moved, earlier + load(row).astype(float64))
                writer.assign(row, 0)
                writer.assign(any_moved, 1)

    yield add
    if counted:
        with writer.repeat(size, only_while=any_moved) as at:
            row, moved = out.at(axis, at), wide.at(axis, at)
            with writer.only_if(load(counts.at(0, at)) >= SHORT_SUM):
                writer.assign(row, load(moved) + load(row).astype(float64))
    elif wide is not out:
        writer.assign(out, wide)


def scatter(writer: Writer, node: Node) -> None:
    terms, axis = writer.view(node.inputs[0]), node.attrs["axis"] % len(node.shape)
    with (
        _summing(writer, node, axis) as add,
        _each_index(writer, node.inputs[1], node.shape, terms, axis) as (index, term),
    ):
        add(index, load(term))


def sparse_product(writer: Writer, node: Node) -> None:
    table, _, sources, targets = map(writer.view, node.inputs)
    weights = writer.operand(node.inputs[1], (*sources.shape, node.shape[1]))
    with _summing(writer, node, 0) as add, writer.repeat(sources.shape[0]) as at:
        row = table.at(0, writer.let(sources.at(0, at), table.shape[0] - 1))
        weight = load(weights.data.at(0, at)) if weights.op == "load" else weights
        add(writer.let(targets.at(0, at), node.shape[0] - 1), load(row) * weight)


def set_rows(writer: Writer, table: View, indices: Node, rows: View) -> None:
    with _each_index(writer, indices, table.shape, rows, 0) as (index, source):
        writer.assign(table.at(0, index), source)


def with_rows(writer: Writer, node: Node) -> None:
    table, indices, rows = node.inputs
    writer.assign(writer.room_for(node), writer.view(table))
    set_rows(writer, writer.view(node), indices, writer.view(rows))


def number(size: Extent) -> Any:
    return Expr("size", int64, data=size)


def position(writer: Writer, node: Node) -> None:
    x, out = writer.view(node.inputs[0]), writer.room_for(node)
    axis = node.attrs["axis"] % len(x.shape)
    beats = np.greater if node.primitive is p.ARGMAX else np.less
    best = writer.copied(x.at(axis, 0))
    writer.assign(out, 0)
    with writer.repeat(x.shape[axis]) as at:
        new: Any = load(x.at(axis, at))
        old: Any = load(best)
        # As in NumPy, the first NaN wins.
        better = beats(new, old) | ((new != new) & (old == old))
        choices: Any = np.where(better, new, old), np.where(better, number(at), load(out))
        writer.map(node.shape, *map(Store, (best, out), choices))


def cumsum(writer: Writer, node: Node) -> None:
    x, out = writer.view(node.inputs[0]), writer.room_for(node)
    axis = node.attrs["axis"] % len(x.shape)
    total = writer.scratch(float64 if x.dtype.kind == "f" else x.dtype, x.at(axis, 0).shape)
    writer.assign(total, 0)
    with writer.repeat(x.shape[axis], reverse=node.attrs["reverse"]) as at:
        before = load(total)
        after = before + load(x.at(axis, at)).astype(total.dtype)
        shown = (before if node.attrs["exclusive"] else after).astype(x.dtype)
        writer.map(total.shape, Store(total, after), Store(out.at(axis, at), shown))


def first_places(writer: Writer, node: Node) -> None:
    """By a hash table that is a third full at most, so that the time is that of the batch alone."""
    indices, out, count = writer.view(node.inputs[0]), writer.room_for(node), node.size
    places, keys = (writer.scratch(int64, (4 * count,)) for _ in "ab")
    probe, searching = writer.scratch(int64, ()), writer.scratch(bool_, ())
    writer.map(places.shape, *(Store(x, constant(-1, int64)) for x in (places, keys)))
    with writer.repeat(count) as at:
        key: Any = load(indices.at(0, at)).astype(int64)
        scattered = (key.astype(np.uint64) * 0x9E3779B97F4A7C15) >> 33
        start = (scattered * number(3 * count).astype(np.uint64)) >> 31
        writer.map((), Store(probe, start.astype(int64)), Store(searching, constant(True, bool_)))
        with writer.repeat(count, only_while=searching):
            slot = writer.let(probe, 4 * count - 1)
            place_there, key_there = places.at(0, slot), keys.at(0, slot)
            free: Any = load(place_there) < 0
            found: Any = np.where(free, number(at), load(place_there))
            owner: Any = np.where(free, key, load(key_there))
            targets = place_there, out.at(0, at), key_there, searching, probe
            values = found, found, owner, owner != key, load(probe) + 1
            writer.map((), *map(Store, targets, values))
