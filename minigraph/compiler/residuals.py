"""Lets a loop's gradient read costly values from the forward loop, and not compute them again.

The graph keeps only the carries, which suits any shapes and any order of derivative. Here the
shapes are known, and so is which values the gradient needs.
"""

from collections.abc import Hashable, Sequence

from .. import primitives as p
from .builder import as_key
from .program import Loop, Node, Program, needed

# A loop with more than this to keep goes on computing it again, which takes no memory.
_MOST_BYTES, _LARGEST_COMPARED = 2**28, 2**14


def reuse(counter: Node, count: Node, rows: dict[Node, Node], roots: Sequence[Node]) -> None:
    """Turns nodes of the body that gives `roots` into more `rows`, where an earlier loop over the
    same iterations has computed them."""
    loops = {x.siblings[0]: x.block for x in rows.values() if isinstance(x.block, Loop)}
    for first, loop in loops.items():
        taken = first.siblings[-1] if loop.counts else None
        if count is not taken and (count is not loop.limit or loop.conditional):
            continue
        row_of = dict(zip(first.siblings[len(loop.carries) :], loop.stacks))
        row_of |= {sequence: row for row, sequence in loop.rows.items()}
        twins = {row: row_of[x] for row, x in rows.items() if x in row_of} | {counter: loop.counter}
        earlier, own = loop.bodies[0].nodes, _made_in(counter, roots)
        _match(_made_in(loop.counter, earlier) + own, twins)
        costly = {x for x in earlier if x.primitive.cost > 1}
        worked = (x for x in own if x.id > counter.id and x.primitive.kind not in p.MOVEMENTS)
        found = {x for x in worked if twins.get(x) in costly}
        if sum(x.nbytes for x in found) * loop.length > _MOST_BYTES:
            continue
        for x in found:
            x.primitive, x.inputs, x.attrs = p.PLACEHOLDER, (), {}
        rows |= {x: _stack(first, loop, twins[x]) for x in _made_in(counter, roots) if x in found}


def _made_in(counter: Node, roots: Sequence[Node]) -> list[Node]:
    return needed(roots, lambda x: x.id < counter.id)


def _match(nodes: Sequence[Node], twins: dict[Node, Node]) -> None:
    """Adds to `twins` the first of `nodes` that has the same value as each."""
    first: dict[Hashable, Node] = {}
    for x in nodes:
        if x.primitive is p.CONSTANT and x.size <= _LARGEST_COMPARED:
            twins[x] = first.setdefault((x.dtype, x.shape, x.value.tobytes()), x)
        elif (x.inputs or x.attrs) and not x.siblings:
            inputs = [twins.get(y, y) for y in x.inputs]
            twins[x] = first.setdefault((x.primitive, as_key((*x.attrs.items(),)), *inputs), x)


def _stack(first: Node, loop: Loop, row: Node) -> Node:
    """The output of `loop` that has `row` from each iteration. It is added if there is none."""
    if row not in loop.stacks:
        body, kind = loop.bodies[0], ((loop.length, *row.shape), row.dtype)
        (stack,) = row.builder.several(first.primitive, first.inputs, {}, [kind])
        at = len(loop.carries) + len(loop.stacks)
        first.sibling_references[at:at] = stack.sibling_references
        stack.sibling_references, stack.block = first.sibling_references, loop
        stack.id, stack.origin = first.id, row.origin  # It is made when the loop is.
        loop.stacks.append(row)
        loop.bodies[0] = Program(body.feeds, [*body.results, row], checks=body.checks)
    return first.siblings[len(loop.carries) + loop.stacks.index(row)]
