"""A finished picture: a diagram, written as DOT and laid out by whichever Graphviz is at hand."""

import html
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import graphviz

from ..core.errors import InvalidArgumentError
from ..support.errors import MissingExtraError
from ..support.extras import require
from ..support.files import atomic_write
from .diagram import Diagram
from .dot import to_dot
from .page import page


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """What `draw` returns. A notebook shows it inline."""

    _diagram: Diagram
    _at_each_depth: Callable[[], list[Diagram]]
    _direction: str | None
    _step: int | None = None

    @property
    def source(self) -> str:
        """The picture in the DOT language."""
        return to_dot(self._diagram, self._step, self._direction)

    def steps(self) -> "Steps":
        """Pictures for slides: the forward pass, and then one for each step of the chain rule."""
        if not self._diagram.last_step:
            raise InvalidArgumentError(
                "This picture has no backward pass to go through. Draw it with gradients=True."
            )
        return Steps(replace(self, _step=step) for step in range(self._diagram.last_step + 1))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .dot, .svg, .png or .pdf file, or an .html page to explore."""
        format = Path(path).suffix[1:].lower()
        if format in ("svg", "png", "pdf"):
            data = _laid_out(self.source, format)
        elif format in ("dot", "gv", "html"):
            data = (self._page() if format == "html" else self.source).encode()
        else:
            raise InvalidArgumentError(f"{path!s} must end in .dot, .svg, .png, .pdf or .html.")
        with atomic_write(path) as file:
            file.write(data)

    def _page(self) -> str:
        diagrams = [*self._at_each_depth(), self._diagram]
        # A window is wider than it is tall, and can be panned.
        sources = [to_dot(each, None, self._direction or "LR") for each in diagrams]
        views = [
            (x, _laid_out(dot, "svg").decode()) for dot, x in dict(zip(sources, diagrams)).items()
        ]
        return page(views, sources.index(sources[-1]), self._step)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        try:
            return {"image/svg+xml": _laid_out(self.source, "svg").decode()}
        except MissingExtraError as error:
            return {"text/plain": f"{error}\n\n{self.source}"}

    def __repr__(self) -> str:
        return "<mg.Picture: write it with .save('graph.svg'), or read its DOT in .source>"


class Steps(list[Picture]):
    """A list of slides. A notebook shows them as one picture, with a slider."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        try:
            frame = 'sandbox="allow-scripts" width="100%" height="480" style="border:0"'
            return {
                "text/html": f'<iframe {frame} srcdoc="{html.escape(self[0]._page())}"></iframe>'
            }
        except MissingExtraError as error:
            return {"text/plain": str(error)}


def _laid_out(source: str, format: str) -> bytes:
    if shutil.which("dot"):
        return bytes(graphviz.pipe("dot", format, source.encode(), quiet=True))
    pygraphviz = require("pygraphviz", "Without Graphviz's `dot` program, laying out a picture")
    return bytes(pygraphviz.AGraph(string=source).draw(format=format, prog="dot"))
