"""Which name scopes become boxes, and which are collapsed into one card."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from .. import primitives as p
from ..core import Tensor
from ..core.errors import InvalidArgumentError

COLLAPSE_PAST = 120
"""With more cards than this, scopes are collapsed from the innermost out."""

_DEEPEST = 8


class Placement(NamedTuple):
    boxes: tuple[str, ...]
    """The open scopes around a tensor, outermost first."""
    collapsed: str | None
    """The scope whose card stands for it, if any."""


def placements(
    nodes: Mapping[Tensor, Sequence[str]], collapse: Any, depth: int | None, state: set[Tensor]
) -> dict[Tensor, Placement]:
    """`nodes` gives the bodies that each is in. `state` is optimizers' own variables, which go with
    the updates that change them."""
    paths = {x: _scopes_of(x.label) for x in nodes}
    scopes = {scope for path in paths.values() for scope in path}
    # An op made of several primitives, such as softmax, gives its scope's name to its result.
    results = [x for x in nodes if x.label in scopes and x.inputs]
    paths |= {x: [*paths[x], x.label] for x in results}
    for node in nodes:
        if node.primitive.kind == "update" and node.variable in state:
            paths[node.writes[0]] = paths[node]
    for node, bodies in nodes.items():
        for body in bodies:
            # It goes inside the scopes around its loop or branch, and outside those made in it.
            path = paths[node]
            at = sum(body.startswith(scope + "/") or scope in bodies for scope in path)
            paths[node] = [*path[:at], body, *path[at:]]
    sizes = Counter(scope for path in paths.values() for scope in path)

    asked = [collapse] if isinstance(collapse, str) else collapse or ()
    closed = {scope.removesuffix("/") for scope in asked}
    if unknown := closed - scopes:
        known = f"The scopes are {sorted(scopes, key=len)[:20]}."
        raise InvalidArgumentError(f"There is no scope {min(unknown)!r} to collapse. {known}")
    closed |= set() if collapse is False else {x.label for x in results}

    def place(node: Tensor, depth: int) -> Placement:
        path = [scope for scope in paths[node] if sizes[scope] > 1 or scope in nodes[node]]
        too_deep = [scope for scope in path if scope not in nodes[node]][depth:]
        for at, scope in enumerate(path):
            if scope in closed or scope in too_deep:
                return Placement(tuple(path[:at]), scope)
        return Placement(tuple(path), None)

    for levels in range(_DEEPEST + 1, -1, -1) if depth is None else [depth]:
        found = {x: place(x, levels) for x in nodes}
        cards = {at.collapsed or x for x, at in found.items() if x.primitive is not p.CONSTANT}
        if len(cards) <= COLLAPSE_PAST or collapse is False:
            break
    return found


def _scopes_of(label: str) -> list[str]:
    prefixes = accumulate(label.split("/", _DEEPEST)[:-1], lambda outer, name: f"{outer}/{name}")
    return [prefix for prefix in prefixes if prefix and not prefix.endswith("/")]
