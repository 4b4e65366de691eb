"""What a picture shows, in plain text: cards, the boxes around them and the arrows between them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from .. import primitives as p
from ..core import Array, Tensor, shapes

# What tells a box from its neighbours, and its title.
Box: TypeAlias = tuple[str | int, str]
Kind: TypeAlias = Literal[
    "placeholder", "variable", "constant", "op", "scope", "update", "gradient"
]
# A small matrix, by rows.
Grid: TypeAlias = tuple[tuple[str, ...], ...]


@dataclass(eq=False)
class Entry:
    """One compartment of a card."""

    title: str
    formula: str
    value: str | Grid = ""
    first_non_finite: bool = False
    contributions: Sequence["Entry"] = ()
    """What a gradient is the sum of, if the tensor has several users."""
    remark: str = ""
    step: int = 0
    """When it appears. The forward pass is step 0, and what uses the gradients comes last."""


@dataclass(eq=False)
class Card:
    """A tensor or a collapsed scope, with its gradients beneath it."""

    kind: Kind
    entry: Entry
    tensor: Tensor
    shape: tuple[object, ...] | None
    boxes: tuple[Box, ...] = ()
    """The boxes that it is in, outermost first."""
    value: Array | None = None
    gradients: dict[object, Entry] = field(default_factory=dict)
    """By their backward pass."""


class Arrow(NamedTuple):
    """`left` is laid out before `right`, whichever way the arrow points."""

    left: Card
    right: Card
    kind: Literal["value", "size", "gradient", "update"]
    leftward: bool = False
    label: str = ""
    ends: tuple[Entry | None, Entry | None] = (None, None)
    """The compartments that it joins on the left and the right, if not the top ones."""


class Diagram(NamedTuple):
    cards: list[Card]
    arrows: list[Arrow]
    last_step: int = 0

    def extent(self) -> tuple[int, int]:
        """About how many columns there are, and how many the arrows cross in all. The time that
        a layout takes grows with the second."""
        place = {card: at for at, card in enumerate(self.cards)}
        pairs = [sorted(arrow[:2], key=place.__getitem__) for arrow in self.arrows]
        column = dict.fromkeys(self.cards, 0)
        for before, after in sorted(pairs, key=lambda pair: place[pair[1]]):
            column[after] = max(column[after], column[before] + 1)
        # A card with no inputs moves up to its first user.
        for before, after in sorted(pairs, key=lambda pair: column[pair[1]]):
            column[before] = column[before] or max(column[after] - 1, 1)
        span = sum(abs(column[after] - column[before]) for before, after in pairs)
        return max(column.values()) + 1, span


_KINDS: dict[p.Primitive, Kind] = {
    p.PLACEHOLDER: "placeholder",
    p.DEFAULT: "placeholder",
    p.VARIABLE: "variable",
    p.CONSTANT: "constant",
    p.GROUP: "update",
}


def kind_of(primitive: p.Primitive, tensor: Tensor) -> Kind:
    if primitive.kind == "update":
        return "update"
    return _KINDS.get(primitive, "op" if tensor.role == "forward" else "gradient")


def shape_label(shape: tuple[object, ...] | None) -> str:
    return "" if shape is None else shapes.show(shape) if shape else "scalar"


def shortened(text: str, limit: int = 28) -> str:
    """Both ends of a long text, since names often differ only in their last characters."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"
