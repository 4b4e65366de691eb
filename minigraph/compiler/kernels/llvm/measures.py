"""What the writer of a step asks about a statement, to choose how to write it."""

import math

from ...sizes import Extent, hint
from ..ir import Buffer, Choose, Map, Product, Repeat, Statement, UfuncCall, every_statement
from ..loop_order import work

# LLVM's time grows faster than a function does, so longer ones are cut.
MOST_LINES = 600
_MOST_CARRIED = 12
# Handing a part to a thread takes as long as so many operations for each byte of a vector.
_HANDING_OVER = 350


def is_small(loop: Map) -> bool:
    """Whether a call would cost more than the work."""
    size = math.prod(loop.shape)
    return size == 1 or (isinstance(size, int) and size <= 8 and work(loop.values) < 12)


def most_parts(statement: Statement, vector_bytes: int) -> int:
    """How many threads it is worth. Each takes a range of the loop, and adds to the overhead."""
    most = math.isqrt(max(hint(operations(statement)), 0) // (vector_bytes * _HANDING_OVER))
    if isinstance(statement, Map):
        axes = [axis for axis in statement.order if statement.shape[axis] != 1]
        read = {x.data.buffer for x in statement.values if x.op == "load"}
        # Fused nodes store each element once. Other loops that add in place may overlap themselves.
        in_place = not statement.nodes and any(x.view.buffer in read for x in statement.stores)
        return 1 if in_place or not axes or axes[0] in statement.reduced else most
    return min(most, hint(statement.a.shape[0]) // 4) if isinstance(statement, Product) else 1


def carried_scalars(repeat: Repeat) -> list[Buffer]:
    """The scalars that one iteration of a loop leaves for the next, and that can stay in registers.
    They are stored too, but waiting for them to come back from memory would slow each iteration."""
    if sum(map(length, repeat.body)) > MOST_LINES and len(repeat.body) > 1:
        return []
    plain = [x for x in repeat.body if isinstance(x, Map) and math.prod(x.shape) == 1]
    others = [x for x in every_statement(repeat.body) if not any(x is y for y in plain)]
    written = [store.view for x in others if isinstance(x, Map) for store in x.stores]
    written += [view for x in others if isinstance(x, UfuncCall) for view in x.views]
    written += [x.out for x in others if isinstance(x, Product)]
    elsewhere = {view.buffer for view in written}
    read: set[Buffer] = set()
    carried: dict[Buffer, bool] = {}
    for loop in plain:
        read |= {x.data.buffer for x in loop.values if x.op == "load"}
        for store in loop.stores:
            carried.setdefault(store.view.buffer, store.view.buffer in read)
    fit = (x for x, read_first in carried.items() if read_first and x not in elsewhere)
    return [x for x in fit if x.count == 1 and x.argument is None][:_MOST_CARRIED]


def length(statement: Statement) -> int:
    """About how much a statement adds to the function that it is in."""
    every = every_statement([statement])
    return sum(3 * work(x.values) if isinstance(x, Map) and is_small(x) else 15 for x in every)


def operations(statement: Statement) -> Extent:
    """About how many it does, apart from those in loops that poll by themselves."""
    match statement:
        case Map():
            return (math.prod(statement.shape) + 3) * (work(statement.values) + 1)
        case Product():
            return math.prod(statement.a.shape) * statement.b.shape[1]
        case UfuncCall():
            return 4 * math.prod(statement.sizes)
        case Repeat() if not statement.interruptible:
            return statement.times * sum(map(operations, statement.body))
        case Choose():
            return sum(operations(x) for body in statement.bodies for x in body)
    return 1
