"""What a picture shows, in plain text: cards, the boxes around them and the arrows between them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal[
    "placeholder", "variable", "constant", "op", "scope", "update", "gradient"
]


class Entry(NamedTuple):
    """One compartment of a card."""

    title: str
    formula: str
    value: str = ""
    first_non_finite: bool = False


@dataclass(eq=False)
class Card:
    """A tensor or a collapsed scope, with its gradients beneath it."""

    kind: Kind
    entry: Entry
    boxes: tuple[str, ...] = ()
    """The titles of the boxes that it is in, outermost first."""
    gradients: list[Entry] = field(default_factory=list)


class Arrow(NamedTuple):
    """`left` is laid out before `right`, whichever way the arrow points."""

    left: Card
    right: Card
    kind: Literal["value", "size", "gradient", "update"]
    leftward: bool = False
    label: str = ""


class Diagram(NamedTuple):
    cards: list[Card]
    arrows: list[Arrow]


def shortened(text: str, limit: int = 28) -> str:
    """Both ends of a long text, since names often differ only in their last characters."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"
