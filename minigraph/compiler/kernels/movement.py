"""Lowers the nodes that move elements about, or go through them one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ... import primitives as p
from ...core.dtypes import bool_, float64, int64
from ..program import Node
from ..sizes import Extent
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
    parts, out, how = writer.view(node.inputs[0]), writer.room_for(node), node.attrs
    target = out._replace(shape=parts.shape, strides=p.windows_strides(out.strides, **how))
    if (
        how["sizes"] == how["strides"]
        and node.inputs[0].size == node.size
        and max(how["dilations"]) == 1
    ):
        writer.assign(target, parts)
    else:
        writer.assign(out, 0)
        writer.assign(target, load(target) + load(parts))


def concat(writer: Writer, node: Node) -> None:
    out, axis, first = writer.room_for(node), node.attrs["axis"] % len(node.shape), 0
    for part in node.inputs:
        writer.assign(out.cut(axis, first, part.shape[axis]), writer.operand(part, part.shape))
        first += part.shape[axis]


@contextmanager
def _each_index(
    writer: Writer, indices: Node, table: View, rows: View, axis: int
) -> Iterator[tuple[View, View]]:
    """A loop that gives, for each index, that slice of `table` and the matching one of `rows`."""
    flat = writer.reshaped(writer.view(indices), (indices.size,))
    rows = writer.reshaped(rows, (*table.shape[:axis], indices.size, *table.shape[axis + 1 :]))
    with writer.repeat(indices.size) as at:
        index = writer.let(flat.at(0, at), table.shape[axis] - 1)
        yield table.at(axis, index), rows.at(axis, at)


def gather(writer: Writer, node: Node) -> None:
    table, out = writer.view(node.inputs[0]), writer.room_for(node)
    axis = node.attrs["axis"] % len(table.shape)
    with _each_index(writer, node.inputs[1], table, out, axis) as (source, target):
        writer.assign(target, source)


@contextmanager
def _sums(writer: Writer, node: Node) -> Iterator[View]:
    """Zeros to add to. Many float32 terms can land on one element, so those are float64."""
    out = writer.room_for(node)
    sums = writer.scratch(float64, node.shape, node=node) if node.dtype == np.float32 else out
    writer.assign(sums, 0)
    yield sums
    if sums is not out:
        writer.assign(out, sums)


def scatter(writer: Writer, node: Node) -> None:
    terms, axis = writer.view(node.inputs[0]), node.attrs["axis"] % len(node.shape)
    with (
        _sums(writer, node) as sums,
        _each_index(writer, node.inputs[1], sums, terms, axis) as pair,
    ):
        writer.assign(pair[0], load(pair[0]) + load(pair[1]).astype(sums.dtype))


def sparse_product(writer: Writer, node: Node) -> None:
    table, weights, sources, targets = map(writer.view, node.inputs)
    with _sums(writer, node) as sums, writer.repeat(sources.shape[0]) as at:
        row = table.at(0, writer.let(sources.at(0, at), table.shape[0] - 1))
        total = sums.at(0, writer.let(targets.at(0, at), sums.shape[0] - 1))
        weight = (
            writer.operand(node.inputs[1], row.shape)
            if not weights.shape
            else load(weights.at(0, at).stretched(row.shape))
        )
        writer.assign(total, load(total) + (load(row) * weight).astype(sums.dtype))


def set_rows(writer: Writer, table: View, indices: Node, rows: View) -> None:
    with _each_index(writer, indices, table, rows, 0) as (target, source):
        writer.assign(target, source)


def with_rows(writer: Writer, node: Node) -> None:
    table, indices, rows = node.inputs
    writer.assign(writer.room_for(node), writer.view(table))
    set_rows(writer, writer.view(node), indices, writer.view(rows))


def number(size: Extent) -> Any:
    return Expr("size", int64, data=size)


def position(writer: Writer, node: Node) -> None:
    x, out = writer.view(node.inputs[0]), writer.room_for(node)
    axis, beats = (
        node.attrs["axis"] % len(x.shape),
        np.greater if node.primitive is p.ARGMAX else np.less,
    )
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
            writer.map(
                (), *map(Store, targets, (found, found, owner, owner != key, load(probe) + 1))
            )
