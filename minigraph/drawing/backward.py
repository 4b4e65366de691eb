"""The backward passes that a picture shows.

`gradients` marks each gradient with the pass that built it. So a pass that is already in the graph,
under an optimizer, is simply read off its nodes.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core.gradients import Backward
from ..core.graph import Tensor, ancestors
from ..core.shares import Share
from ..ops.gradients import gradients


@dataclass(eq=False)
class Pass:
    """The gradients of `ys` that are shown. Several calls of `gradients` may have built them."""

    ys: Sequence[Tensor]
    built_by: dict[Tensor, Backward] = field(default_factory=dict)
    """For each tensor whose gradient is shown."""

    def total(self, x: Tensor) -> Tensor:
        return self.built_by[x].totals[x]

    def shares(self, x: Tensor) -> list[Share]:
        return self.built_by[x].shares[x]

    def tensors(self) -> Iterator[Tensor]:
        for x in self.built_by:
            yield from (x, self.total(x), *(share.gradient for share in self.shares(x)))


def with_their_passes(tensors: Iterable[Tensor], fed: Container[Tensor]) -> list[Tensor]:
    """All that `tensors` need, and the rest of each backward pass among that. An optimizer's step
    does not need the loss itself, but its picture does."""
    roots = set(tensors)
    while True:
        nodes = ancestors(roots, fed)
        passes = _passes({x for x in nodes if x.derivative is not None}).values()
        more = {x for each in passes for x in (*each.ys, *each.tensors())}
        if more <= set(nodes):
            return nodes
        roots |= more


def passes_shown(
    fetches: Sequence[Tensor], ys: Sequence[Tensor], xs: Sequence[Tensor]
) -> tuple[list[Pass], dict[Tensor, Pass]]:
    """The passes that `fetches` use, and new ones from `ys` back to `xs`. The second result gives
    the pass of each gradient in them, which is written on the card of another tensor."""
    asked = [g for y in ys for g in gradients(y, xs) if g is not None]
    nodes = with_their_passes([*fetches, *asked], ())
    marked = {x for x in nodes if x.derivative is not None and x.derivative.via is None}
    # A gradient that is differentiated again is part of a forward pass now, and is drawn as one.
    marked -= set(ancestors([*ys, *(y for x in marked for y in x.derivative.backward.ys)]))
    passes = _passes(marked & set(ancestors([*fetches, *asked])))
    return [*passes.values()], {x: passes[_key(x)] for x in marked if _key(x) in passes}


def _key(gradient: Tensor) -> Any:
    done = gradient.derivative.backward
    return tuple(done.ys) if gradient.derivative.plain else id(done)


def _passes(marked: set[Tensor]) -> dict[Any, Pass]:
    """Each reaches from its `ys` back to the tensors that have one of `marked` as a gradient."""
    passes: dict[Any, Pass] = {}
    firsts = {id(x.derivative.backward): x for x in sorted(marked, key=lambda x: x.id)}
    for gradient in firsts.values():
        done = gradient.derivative.backward
        found = passes.setdefault(_key(gradient), Pass(done.ys))
        unvisited = [x for x, total in done.totals.items() if total in marked]
        while unvisited:
            x = unvisited.pop()
            if x not in found.built_by:
                found.built_by[x] = done
                unvisited += [share.sender for share in done.shares[x] if share.sender is not None]
    return passes
