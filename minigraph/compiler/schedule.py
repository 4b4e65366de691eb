"""Decides which of a kernel's nodes share a loop, and in what order the loops run.

A value that is used only inside its own loop lives in a register and never touches memory, which
is where a kernel's speed comes from. So each node goes into the earliest loop over its shape that
can have its inputs, and a new round of loops starts only after a sum, a product or a call.
"""

from collections import defaultdict
from typing import Literal, NamedTuple, TypeAlias

from .. import primitives as p
from .program import BORROWED, REDUCTIONS, VIEWS, Node, Program, Rows

Role: TypeAlias = Literal["view", "scalar", "loop", "call"]


class Task(NamedTuple):
    """One node, or for a loop all the nodes in it."""

    role: Role
    nodes: list[Node]


def space(node: Node) -> tuple[int, ...]:
    """The sizes that need a loop. (n,) and (n, 1) have the same, so they can share one."""
    return tuple(size for size in node.shape if size != 1)


def only_renames(node: Node) -> bool:
    """Whether it is a reshape that just adds or drops sizes of 1."""
    return node.primitive is p.RESHAPE and space(node) == space(node.inputs[0])


def loop_space(node: Node) -> tuple[int, ...]:
    return space(node.inputs[0] if node.primitive in REDUCTIONS else node)


def spelt(size: int) -> str:
    return "n" if isinstance(size, Rows) and size != 1 else str(int(size))


def schedule(program: Program) -> tuple[list[Task], dict[Node, Node]]:
    """The tasks in order, and for each node that `only_renames`, the one it stands for."""
    inside = set(program.nodes)
    renames: dict[Node, Node] = {}
    rounds: dict[Node, int] = {}
    tasks: dict[tuple[int, bool], dict[object, Task]] = defaultdict(dict)
    for node in program.nodes:
        inputs = [renames.get(x, x) for x in node.inputs]
        if only_renames(node):
            renames[node] = inputs[0]
            continue
        at = rounds[node] = max(
            (rounds[x] + _waits(node, x) for x in inputs if x in inside), default=0
        )
        role = _role(node)
        key = _loop_key(node) if role == "loop" else node
        # In each round the views and scalars go first, since its loops may use them.
        late = role in ("loop", "call")
        tasks[at, late].setdefault(key, Task(role, [])).nodes.append(node)
    return [task for key in sorted(tasks) for task in tasks[key].values()], renames


def _role(node: Node) -> Role:
    if node.primitive in VIEWS:
        return "view"
    if node.primitive in (p.MATMUL, p.PLACE):
        return "call"
    if not loop_space(node):
        return "scalar"
    return "call" if node.primitive in BORROWED else "loop"


def _loop_key(node: Node) -> tuple[str, ...]:
    return tuple(map(spelt, loop_space(node)))


def _waits(node: Node, source: Node) -> bool:
    """Whether `node` must wait for the next round to have `source`."""
    if _role(source) in ("view", "scalar"):
        return False
    together = _role(node) == _role(source) == "loop" and _loop_key(node) == _loop_key(source)
    return not together or source.primitive in REDUCTIONS
