"""From a program to statements: which nodes a kernel can take, and their loops and branches."""

from collections.abc import Callable, Mapping

import numpy as np

from ... import primitives as p
from ...control.branches import COND
from ...control.loop_gradients import LOOP
from ...core.dtypes import int64
from ..costs import is_small_matrix_op
from ..program import SPARSE_PRODUCT, Carry, Extents, Loop, Node, Program
from . import linalg, movement, products
from .fused import lower_group
from .ir import Buffer, Choose, Statement, View, dense, load
from .objects import inner_loop
from .schedule import Group, only_renames, scheduled
from .writer import Writer


def can_store(node: Node) -> bool:
    return node.size != 0 and node.dtype.kind in "fiub" and node.dtype != np.float16


def can_lower(node: Node) -> bool:
    primitive, dtypes = node.primitive, [x.dtype for x in (*node.inputs, node)]
    if not all(map(can_store, (node, *node.inputs, *node.siblings))):
        return False
    if node.block:
        inside = (x for body in node.block.bodies for x in body.nodes)
        ends = (x for body in node.block.bodies for x in (*body.feeds, *body.results))
        empty = isinstance(node.block, Loop) and node.block.length == 0
        return not empty and all(map(can_lower, inside)) and all(map(can_store, ends))
    if primitive.form == "ufunc":
        return bool(inner_loop(primitive.value, dtypes))
    if primitive is p.MATMUL:
        return node.dtype.kind == "f" and bool(inner_loop(np.matmul, dtypes))
    if primitive in linalg.METHODS:
        return is_small_matrix_op(node) and not (primitive is p.COFACTORS and node.inputs[1:])
    if primitive is p.FIRST_PLACES:
        return dtypes[0].kind in "iu"
    fused = primitive.kind == "check" or (primitive.kind == "reduction" and primitive.combine)
    return bool(fused or primitive.form or primitive in _LOWERINGS)


def lowered(
    program: Program, layouts: Mapping[Node, Extents], vector_bytes: int
) -> list[Statement]:
    """`layouts` has the strides of any feeds that are not contiguous."""
    writer, ends = Writer(vector_bytes), [*program.feeds, *program.results]
    arguments = [Buffer(x.dtype, x.size, argument=at) for at, x in enumerate(ends)]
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
    return writer.bodies[0]


def _write(writer: Writer, program: Program) -> None:
    for step in scheduled(program):
        if isinstance(step, Group):
            lower_group(writer, step)
        elif step.is_first:
            by_form = products.ufunc if step.primitive.form == "ufunc" else movement.view
            _LOWERINGS.get(step.primitive, by_form)(writer, step)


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
    loop = node.block
    assert isinstance(loop, Loop)
    for x in node.inputs:
        writer.views[x] = writer.view(x)
    state = [writer.copied(writer.view(carry.start)) for carry in loop.carries]
    stacks = [writer.scratch(x.dtype, (loop.length, *x.shape)) for x in loop.stacks]
    known, body = loop.limit.static_value, loop.bodies[0]
    lengths = [x.shape[0] for x in loop.rows.values()] + [x.shape[0] for x in stacks]
    if known is not None and all(known.item() == length for length in lengths):
        count = known.item()
    else:
        count, known = writer.let(writer.view(loop.limit), *dict.fromkeys(lengths)), None
    taken = [writer.scratch(int64, ())] if loop.counts else []
    for view in (stacks if loop.conditional or known is None else []) + taken:
        writer.assign(view, 0)

    how = {"reverse": loop.reverse, "only_while": state[0] if loop.conditional else None}
    with writer.repeat(count, interruptible=True, **how) as counter:
        for view, carry in zip(state, loop.carries):
            writer.views[carry.parameter] = view
            view.buffer.depth = len(writer.bodies) - 1
        for row, sequence in loop.rows.items():
            writer.views[row] = writer.view(sequence).at(0, counter)
        if any(loop.counter in x.inputs for x in body.nodes) or loop.counter in body.results:
            writer.views[loop.counter] = writer.scratch(int64, ())
            writer.assign(writer.views[loop.counter], movement.number(counter))
        targets = [stack.at(0, counter) for stack in stacks]
        writer.destinations = dict(zip(loop.stacks, targets))
        writer.destinations |= {y.next: x for x, y in zip(state, loop.carries) if _is_sum(y, body)}
        _write(writer, body)
        sources = [*loop.stacks, *(carry.next for carry in loop.carries)]
        writer.assign_together([*zip(targets + state, map(writer.view, sources))])
        for view in taken:
            writer.assign(view, load(view) + 1)
    for output, view in zip(node.siblings, state + stacks + taken):
        writer.views[output], view.buffer.depth = view, len(writer.bodies) - 1


def _is_sum(carry: Carry, body: Program) -> bool:
    """Whether it is an array that is only added to, which can then be done in place."""
    users = [x for x in body.nodes if carry.parameter in x.inputs]
    alone = users == [carry.next] and carry.parameter not in body.results
    return alone and carry.next.primitive is p.ADD and carry.next.size != 1


def _branch(writer: Writer, node: Node) -> None:
    assert node.block is not None
    for x in node.inputs:
        writer.views[x] = writer.view(x)
    rooms, sides = [writer.scratch(x.dtype, x.shape) for x in node.siblings], []
    for body in node.block.bodies:
        with writer.body() as statements:
            _write(writer, body)
            writer.assign_together([*zip(rooms, map(writer.view, body.results))])
        sides.append(statements)
    writer.add(Choose(writer.view(node.inputs[0]), sides))
    writer.views.update(zip(node.siblings, rooms))


_LOWERINGS: dict[p.Primitive, Callable[[Writer, Node], None]] = {
    p.PLACE: movement.place,
    p.OVERLAP: movement.overlap,
    p.CONCAT: movement.concat,
    p.GATHER: movement.gather,
    p.SCATTER: movement.scatter,
    SPARSE_PRODUCT: movement.sparse_product,
    p.WITH_ROWS: movement.with_rows,
    p.ARGMAX: movement.position,
    p.ARGMIN: movement.position,
    p.CUMSUM: movement.cumsum,
    p.FIRST_PLACES: movement.first_places,
    p.MATMUL: products.product,
    **dict.fromkeys(linalg.METHODS, linalg.lower),
    LOOP: _loop,
    COND: _branch,
}
