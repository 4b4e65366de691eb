"""What each gradient is the gradient of, so that source and pictures can call it that."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from ..core import Tensor
from ..core.gradients import Contribution


class Pass(NamedTuple):
    """A finished backward pass."""

    ys: Sequence[Tensor]
    contributions: dict[Tensor, list[Contribution]]
    adjoints: dict[Tensor, Tensor]
    plain: bool
    """Whether it had no weights and no stops, so that its `ys` say all about it."""


class Derivative(NamedTuple):
    backward: Pass
    x: Tensor
    via: Tensor | None = None
    """If it is only one contribution to the gradient, the user of `x` that made it."""


def derivative(tensor: Tensor) -> Derivative | None:
    return tensor.graph.notes["derivatives"].get(tensor)


def whole_derivative(tensor: Tensor) -> Derivative | None:
    found = derivative(tensor)
    return found if found and found.via is None else None


def mark(done: Pass, xs: Sequence[Tensor]) -> None:
    """An addition hands one tensor to both its inputs as their gradient. That is named for an
    input that was asked about, or else for the first tensor whose gradient it was."""
    totals = [(done.adjoints[x], x, None) for x in (*xs, *done.adjoints) if x in done.adjoints]
    parts = [(g, x, user) for x, each in done.contributions.items() for g, user in each]
    for tensor, x, via in (*totals, *parts):
        if tensor.role != "forward":
            tensor.graph.notes["derivatives"].setdefault(tensor, Derivative(done, x, via))


def as_partial(
    ys: Sequence[Tensor], x: Tensor
) -> tuple[Sequence[Tensor], list[tuple[Tensor, int]]]:
    """The gradient of `ys` by `x` as one partial derivative, even if `ys` is a gradient itself:
    what it is of, and each tensor that it is by, with how many times."""
    by = [x]
    while len(ys) == 1 and (inner := whole_derivative(ys[0])) and by[-1].role == "forward":
        ys, by = inner.backward.ys, [*by, inner.x]
    return ys, [(each, len(list(run))) for each, run in groupby(by)]


def forward_owner(node: Tensor) -> Tensor:
    """The user's op that `node` is, or that it was built for."""
    while node.owner is not None:
        node = node.owner
    return node
