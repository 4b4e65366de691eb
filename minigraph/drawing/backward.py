"""The backward passes that a picture shows.

`gradients` marks each gradient with the pass that built it. So a pass that is already in the graph,
under an optimizer, is simply read off its nodes.
"""

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ..autodiff.marks import Derivative, Pass, derivative, whole_derivative
from ..core import Tensor
from ..core.graph import ancestors
from ..ops.gradients import gradients


@dataclass(eq=False)
class ShownPass:
    """The gradients of `ys` that are shown. Several calls of `gradients` may have built them."""

    ys: Sequence[Tensor]
    built_by: dict[Tensor, Pass] = field(default_factory=dict)
    """For each tensor whose gradient is shown."""

    def total(self, x: Tensor) -> Tensor:
        return self.built_by[x].adjoints[x]

    def tensors(self) -> Iterator[Tensor]:
        for x, done in self.built_by.items():
            yield from (x, self.total(x), *(each.gradient for each in done.contributions[x]))


def with_their_passes(tensors: Iterable[Tensor], fed: Container[Tensor]) -> list[Tensor]:
    """All that `tensors` need, and the rest of each backward pass among that. An optimizer's step
    does not need the loss itself, but its picture does."""
    roots = set(tensors)
    while True:
        nodes = ancestors(roots, fed)
        passes = _passes({x for x in nodes if derivative(x)}).values()
        more = {x for each in passes for x in (*each.ys, *each.tensors())}
        if more <= set(nodes):
            return nodes
        roots |= more


def passes_shown(
    fetches: Sequence[Tensor], ys: Sequence[Tensor], xs: Sequence[Tensor]
) -> tuple[list[ShownPass], dict[Tensor, ShownPass]]:
    """The passes that `fetches` use, and new ones from `ys` back to `xs`. The second result gives
    the pass of each gradient in them, which is written on the card of another tensor."""
    asked = [g for y in ys for g in gradients(y, xs) if g is not None]
    nodes = with_their_passes([*fetches, *asked], ())
    marked = {x for x in nodes if whole_derivative(x)}
    # A gradient that is differentiated again is part of a forward pass now, and is drawn as one.
    marked -= set(ancestors([*ys, *(y for x in marked for y in mark_of(x).backward.ys)]))
    passes = _passes(marked & set(ancestors([*fetches, *asked])))
    return [*passes.values()], {x: passes[_key(x)] for x in marked if _key(x) in passes}


def mark_of(gradient: Tensor) -> Derivative:
    mark = derivative(gradient)
    assert mark is not None
    return mark


def _key(gradient: Tensor) -> Hashable:
    done = mark_of(gradient).backward
    return tuple(done.ys) if done.plain else id(done)


def _passes(marked: set[Tensor]) -> dict[Hashable, ShownPass]:
    """Each reaches from its `ys` back to the tensors that have one of `marked` as a gradient."""
    passes: dict[Hashable, ShownPass] = {}
    firsts = {id(mark_of(x).backward): x for x in sorted(marked, key=lambda x: x.id)}
    for gradient in firsts.values():
        done = mark_of(gradient).backward
        found = passes.setdefault(_key(gradient), ShownPass(done.ys))
        unvisited = [x for x, total in done.adjoints.items() if total in marked]
        while unvisited:
            x = unvisited.pop()
            if x not in found.built_by:
                found.built_by[x] = done
                unvisited += [user for _, user in done.contributions[x] if user is not None]
    return passes
