"""Decides which nodes share a loop, and the order of the loops.

Going backwards, a node joins the loop of its first user if that reads it element for element. So a
value is computed as late as it can be, and is stored only if some other loop needs it too.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

from ... import primitives as p
from ...core.shapes import broadcast
from ..program import Extents, Node, Program
from .ir import squeezed

# Larger loops would run out of registers, and LLVM's time grows faster than a block does.
_MOST_IN_A_LOOP, _MOST_SCALARS = 40, 120


@dataclass(eq=False)
class Group:
    """Nodes that one loop over `space` computes. `reduced` are the axes that its sums run over."""

    place: int
    space: Extents
    reduced: tuple[int, ...] = ()
    nodes: list[Node] = field(default_factory=list)
    stored: set[Node] = field(default_factory=set)

    @property
    def has_room(self) -> bool:
        return len(self.nodes) < (_MOST_IN_A_LOOP if self.space else _MOST_SCALARS)


def domain(node: Node) -> Extents:
    """The shape of the loop that computes `node`."""
    if node.primitive.form == "inline":
        return node.shape
    return broadcast(*[x.shape for x in node.inputs]) or ()  # type: ignore[arg-type, return-value]


def only_renames(node: Node) -> bool:
    """Whether it only adds or drops axes of size 1."""
    return node.primitive is p.RESHAPE and squeezed(node.shape) == squeezed(node.inputs[0].shape)


def scheduled(program: Program) -> list[Group | Node]:
    """The program's work in order. A node that only renames another is left out."""
    own = set(program.nodes)

    def renamed(node: Node) -> Node:
        return node.inputs[0] if node in own and only_renames(node) else node

    # For each node: the place of each of its users, and the user's group if it has one.
    uses: dict[Node, list[tuple[float, Group | None]]] = defaultdict(list)
    for node in program.outputs:
        uses[renamed(node)].append((math.inf, None))
    steps: list[Group | Node] = []
    nearest: dict[Extents, Group] = {}
    scalars: list[Group] = []
    for place, node in reversed(list(enumerate(program.nodes))):
        form = "map" if node.primitive.form == "inline" else node.primitive.kind
        # What is run only for its errors, as in `group(x + 1)`, may have none to give.
        if only_renames(node) or (form in ("map", "reduction") and not uses[node]):
            continue
        if form not in ("map", "reduction", "check"):
            steps.append(node)
            for x in node.inputs:
                uses[renamed(x)].append((place, None))
            if node.primitive.form != "view":
                nearest = {}
            continue

        space, reduced = squeezed(domain(node)), _reduced_axes(node)
        first, user = min(uses[node], key=lambda use: use[0], default=(math.inf, None))
        beside = nearest.get(space) if form == "reduction" else None
        if not space:
            latest = bisect_right(scalars, -first, key=lambda each: -each.place)
            beside = next(
                (x for x in (*scalars[latest : latest + 2], *scalars[-1:]) if x.has_room), None
            )
        if form == "check" and space:
            # It can go wherever the value that it checks is used.
            beside = min(uses[renamed(node.inputs[0])], key=lambda x: x[0], default=(0, None))[1]
        if form == "map" and user and user.space == space and user.has_room:
            group = user
        elif beside and beside.place < first and _takes(beside, space, reduced):
            group = beside
        else:
            group = Group(place, space)
            steps.append(group)
            scalars += [] if space else [group]
        nearest[space] = min(group, nearest.get(space, group), key=lambda each: each.place)
        group.nodes.append(node)
        group.reduced = group.reduced or reduced
        if any(user is not group for _, user in uses[node]):
            group.stored.add(node)
        for x in node.inputs:
            uses[renamed(x)].append((group.place, group))

    for step in steps:
        if isinstance(step, Group):
            step.nodes.reverse()
    return steps[::-1]


def _takes(group: Group, space: Extents, reduced: tuple[int, ...]) -> bool:
    sums_agree = not reduced or group.reduced in ((), reduced)
    return group.space == space and group.has_room and sums_agree


def _reduced_axes(node: Node) -> tuple[int, ...]:
    """Counted in the squeezed shape."""
    if node.primitive.kind != "reduction":
        return ()
    kept = [axis for axis, size in enumerate(node.inputs[0].shape) if size != 1]
    return tuple(at for at, axis in enumerate(kept) if axis in node.attrs["axes"])
