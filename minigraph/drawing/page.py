"""A picture as one HTML file: the template `page.html`, with the diagrams for data."""

import json
import os
from collections.abc import Iterable
from importlib.resources import files

import numpy as np

from ..core.dtypes import dtype_name
from .diagram import Card, Diagram, shape_label


def page(views: Iterable[tuple[Diagram, str]], depth: int, step: int | None) -> str:
    """`views` has a diagram and its SVG for each depth. The sliders start at `depth` and `step`."""
    listed = [
        {"svg": svg, "steps": diagram.last_step, "cards": [*map(_details, diagram.cards)]}
        for diagram, svg in views
    ]
    # With no "<" in it, no name can end the script element that holds it.
    data = json.dumps({"views": listed, "depth": depth, "step": step}).replace("<", "\\u003c")
    return (files(__package__) / "page.html").read_text("utf-8").replace("{{data}}", data)


def _details(card: Card) -> dict[str, str]:
    x = card.tensor
    return {
        "name": card.entry.title,
        "tensor": f"{x.name} ({x.primitive.name})",
        "shape": f"{shape_label(card.shape) or 'any shape'}, {dtype_name(x.dtype)}",
        "values": "" if card.value is None else np.array2string(np.asarray(card.value), 60, 5),
        # The page may be passed on, and its reader needs no one's folders.
        "source": str(x.defined_at).removeprefix(os.path.dirname(x.defined_at.file) + os.sep),
    }
