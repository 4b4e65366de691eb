"""A finished picture: a diagram, written as DOT and laid out by whichever Graphviz is at hand."""

import os
import shutil
from collections.abc import Callable
from copy import copy
from pathlib import Path

import graphviz

from ..core.errors import InvalidArgumentError
from ..support.errors import MissingExtraError
from ..support.extras import require
from ..support.files import atomic_write
from .diagram import Diagram, refuse_past
from .dot import to_dot

_SOURCE_FORMATS, _IMAGE_FORMATS = ("dot", "gv"), ("svg", "png", "pdf")
MAX_CARDS, MAX_SPAN = 500, 25_000


class Picture:
    """What `draw` returns. A notebook shows it inline."""

    def __init__(
        self, view: Callable[[int | None], Diagram], depth: int | None, direction: str | None
    ):
        """`view` gives the diagram with so many levels of scopes open."""
        self._view, self._diagram, self._direction = view, view(depth), direction
        self._step: int | None = None
        refuse_past(len(self._diagram.cards), MAX_CARDS, "cards")
        refuse_past(self._diagram.extent()[1], MAX_SPAN, "columns crossed by its arrows")

    @property
    def source(self) -> str:
        """The picture in the DOT language."""
        return to_dot(self._diagram, self._step, self._direction)

    def steps(self) -> list["Picture"]:
        """Pictures for slides: the forward pass, and then one for each step of the chain rule."""
        if not self._diagram.steps:
            raise InvalidArgumentError(
                "This picture has no backward pass to go through. Draw it with gradients=True."
            )
        slides = [copy(self) for _ in range(self._diagram.last_step + 1)]
        for step, slide in enumerate(slides):
            slide._step = step
        return slides

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .dot, .svg, .png or .pdf file."""
        format = Path(path).suffix[1:].lower()
        if format not in _SOURCE_FORMATS + _IMAGE_FORMATS:
            raise InvalidArgumentError(f"{os.fspath(path)!r} must end in .dot, .svg, .png or .pdf.")
        data = self.source.encode() if format in _SOURCE_FORMATS else self._laid_out(format)
        with atomic_write(path) as file:
            file.write(data)

    def _laid_out(self, format: str) -> bytes:
        if shutil.which("dot"):
            return bytes(graphviz.pipe("dot", format, self.source.encode(), quiet=True))
        pygraphviz = require("pygraphviz", "Without Graphviz's `dot` program, laying out a picture")
        return bytes(pygraphviz.AGraph(string=self.source).draw(format=format, prog="dot"))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        try:
            return {"image/svg+xml": self._laid_out("svg").decode()}
        except MissingExtraError as error:
            return {"text/plain": f"{error}\n\n{self.source}"}

    def __repr__(self) -> str:
        return "<mg.Picture: write it with .save('graph.svg'), or read its DOT in .source>"
