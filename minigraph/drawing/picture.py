"""A finished picture: a diagram, written as DOT and laid out by whichever Graphviz is at hand."""

import os
import shutil
from functools import cached_property
from pathlib import Path

import graphviz

from ..core.errors import InvalidArgumentError
from ..support.errors import MissingExtraError
from ..support.extras import require
from ..support.files import atomic_write
from .diagram import Diagram
from .dot import to_dot

_SOURCE_FORMATS, _IMAGE_FORMATS = ("dot", "gv"), ("svg", "png", "pdf")


class Picture:
    """What `draw` returns. A notebook shows it inline."""

    def __init__(self, diagram: Diagram, step: int | None = None) -> None:
        self._diagram, self._step = diagram, step

    @cached_property
    def source(self) -> str:
        """The picture in the DOT language."""
        return to_dot(self._diagram, self._step)

    def steps(self) -> list["Picture"]:
        """Pictures for slides: the forward pass, and then one for each step of the chain rule."""
        if not self._diagram.steps:
            raise InvalidArgumentError(
                "This picture has no backward pass to go through. Draw it with gradients=True."
            )
        return [Picture(self._diagram, step) for step in range(self._diagram.last_step + 1)]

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
