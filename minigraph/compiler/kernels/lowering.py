"""From a program to statements: which nodes a kernel can take, and their loops and branches."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ...support.dtypes import int64
from ..blocks import Branch, Loop
from ..program import Node, Program
from ..traits import traits, ufunc_of
from . import movement, products
from .fused import lower_group
from .ir import (
    Buffer,
    Choose,
    Extents,
    Map,
    Statement,
    View,
    dense,
    every_statement,
    load,
    views_of,
)
from .numpy_loops import inner_loop
from .schedule import Group, only_renames, scheduled
from .writer import Writer


def can_store(node: Node) -> bool:
    return node.size != 0 and node.dtype.kind in "fiub" and node.dtype != np.float16


def can_lower(node: Node) -> bool:
    form, dtypes = traits(node).form, [x.dtype for x in (*node.inputs, node)]
    if form is None or not all(map(can_store, (node, *node.inputs))):
        return False
    if form in ("loop", "branch"):
        block = node.attrs["block"]
        inside = (x for body in block.bodies for x in body.nodes)
        ends = (x for body in block.bodies for x in (*body.feeds, *body.results))
        has_rows = form == "branch" or block.length != 0
        return has_rows and all(map(can_lower, inside)) and all(map(can_store, ends))
    if form == "ufunc":
        return bool(inner_loop(ufunc_of(node), dtypes))
    return form != "product" or (node.dtype.kind == "f" and bool(inner_loop(np.matmul, dtypes)))


class Lowered(NamedTuple):
    statements: list[Statement]
    arguments: list[Buffer]
    """The feeds, and then the results."""


def lowered(program: Program, layouts: Mapping[Node, Extents], vector_bytes: int) -> Lowered:
    """`layouts` has the strides of any feeds that are not contiguous."""
    writer, ends = Writer(vector_bytes), [*program.feeds, *program.results]
    arguments = [Buffer(x.dtype, x.size, x, argument=at) for at, x in enumerate(ends)]
    for node, buffer in zip(program.feeds, arguments):
        writer.views[node] = View(buffer, node.shape, layouts.get(node, dense(node.shape)))
    results = [
        (node, View(buffer, node.shape, dense(node.shape)))
        for node, buffer in zip(program.results, arguments[len(program.feeds) :])
    ]
    own = set(program.nodes)
    for node, view in results:
        source = node.inputs[0] if node in own and only_renames(node) else node
        writer.destinations[source] = writer.reshaped(view, source.shape)
    _write(writer, program)
    for node, view in results:
        if writer.view(node).buffer is not view.buffer:
            writer.assign(view, writer.view(node))
    _store_updates(writer, program)
    _drop_unread(writer.bodies[0])
    return Lowered(writer.bodies[0], arguments)


def _drop_unread(statements: list[Statement]) -> None:
    """A value that went straight from registers to its last place needs no scratch memory."""
    every = list(every_statement(statements))
    loops = [x for x in every if isinstance(x, Map)]
    read = {view.buffer for x in every if not isinstance(x, Map) for view in views_of(x)}
    read |= {x.data.buffer for loop in loops for x in loop.values if x.op == "load"}
    for loop in (x for x in loops if not x.shape):
        loop.stores = [
            x for x in loop.stores if x.view.buffer in read or not x.view.buffer.is_scratch
        ]


def _write(writer: Writer, program: Program) -> None:
    for step in scheduled(program):
        if isinstance(step, Group):
            lower_group(writer, step)
        else:
            _LOWERINGS[traits(step).form](writer, step)


def _store_updates(writer: Writer, program: Program) -> None:
    """Nothing can fail from here on. What is stored may be a view of a variable that changes."""
    targets = [writer.view(update.variable) for update in program.updates]
    changing = {target.buffer for target in targets}
    for node in (x for update in program.updates for x in update[1:] if x is not None):
        view = writer.view(node)
        writer.views[node] = writer.copied(view) if view.buffer in changing else view
    whole = []
    for target, (_, value, rows) in zip(targets, program.updates):
        if rows is None:
            whole.append((target, writer.view(value)))
        else:
            movement.set_rows(writer, target, rows, writer.view(value))
    writer.assign_together(whole)


def _loop(writer: Writer, node: Node) -> None:
    loop: Loop = node.attrs["block"]
    for x in node.inputs:
        writer.views[x] = writer.view(x)
    items = {at: writer.copied(writer.view(carry.start)) for at, carry in loop.carries.items()}
    for at, row in loop.stacks.items():
        items[at] = writer.scratch(row.dtype, (loop.length, *row.shape), node=row)
    known = loop.rounds.before_the_run
    lengths = [*(x.shape[0] for x in loop.rows.values()), *[loop.length] * bool(loop.stacks)]
    if known is not None and all(known.item() == length for length in lengths):
        rounds = known.item()
    else:
        rounds, known = writer.let(writer.view(loop.rounds), *lengths), None
    if loop.conditional or known is None:
        for at in loop.stacks:
            writer.assign(items[at], 0)
    if loop.rounds_taken in loop.read:
        items[loop.rounds_taken] = writer.scratch(int64, ())
        writer.assign(items[loop.rounds_taken], 0)

    going = items[0] if loop.conditional else None
    options = {"reverse": loop.reverse, "only_while": going, "interruptible": True}
    with writer.repeat(rounds, **options) as counter:
        for at, carry in loop.carries.items():
            writer.views[carry.parameter] = items[at]
            items[at].buffer.depth = len(writer.bodies) - 1
        for row, sequence in loop.rows.items():
            writer.views[row] = writer.view(sequence).at(0, counter)
        if (
            any(loop.counter in x.inputs for x in loop.body.nodes)
            or loop.counter in loop.body.results
        ):
            writer.views[loop.counter] = writer.scratch(int64, (), node=loop.counter)
            writer.assign(writer.views[loop.counter], movement.number(counter))
        writer.destinations = {row: items[at].at(0, counter) for at, row in loop.stacks.items()}
        _write(writer, loop.body)
        pairs = [(items[at].at(0, counter), writer.view(row)) for at, row in loop.stacks.items()]
        pairs += [(items[at], writer.view(carry.next)) for at, carry in loop.carries.items()]
        writer.assign_together(pairs)
        if loop.rounds_taken in items:
            writer.assign(items[loop.rounds_taken], load(items[loop.rounds_taken]) + 1)
    for view in items.values():
        view.buffer.depth = len(writer.bodies) - 1
    writer.items[node] = items


def _branch(writer: Writer, node: Node) -> None:
    branch: Branch = node.attrs["block"]
    for x in node.inputs:
        writer.views[x] = writer.view(x)
    rooms = [writer.scratch(x.dtype, x.shape, node=x) for x in branch.bodies[0].results]
    sides = []
    for body in branch.bodies:
        with writer.body() as statements:
            _write(writer, body)
            writer.assign_together([(room, writer.view(x)) for room, x in zip(rooms, body.results)])
        sides.append(statements)
    writer.add(Choose(writer.view(branch.condition), sides))
    writer.items[node] = dict(zip(branch.read, rooms))


def _item(writer: Writer, node: Node) -> None:
    writer.views[node] = writer.items[node.inputs[0]][node.attrs["index"]]


_LOWERINGS: dict[str | None, Callable[[Writer, Node], None]] = {
    "view": movement.view,
    "place": movement.place,
    "concat": movement.concat,
    "gather": movement.gather,
    "scatter": movement.scatter,
    "with_rows": movement.with_rows,
    "position": movement.position,
    "cumsum": movement.cumsum,
    "first_places": movement.first_places,
    "product": products.product,
    "ufunc": products.ufunc,
    "loop": _loop,
    "branch": _branch,
    "item": _item,
}
