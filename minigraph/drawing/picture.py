"""A finished picture: a diagram, written as DOT and laid out by whichever Graphviz is at hand."""

import html
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import graphviz

from ..core.errors import InvalidArgumentError
from ..support.errors import MissingExtraError
from ..support.extras import require
from ..support.files import atomic_write
from .diagram import Diagram
from .dot import to_dot
from .page import page

_FRAME = '<iframe sandbox="allow-scripts" width="100%" height="480" srcdoc="{}"></iframe>'


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """What `draw` returns. A notebook shows it inline."""

    _at_depth: Callable[[int], Diagram]
    _diagram: Diagram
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
        # A window is wider than it is tall, and can be panned.
        dot, views = partial(to_dot, step=None, direction=self._direction or "LR"), {}
        with suppress(InvalidArgumentError):  # Deeper than this, it is too large to draw.
            for diagram in map(self._at_depth, count()):
                if (source := dot(diagram)) in views:
                    break
                views[source] = diagram
        views[shown := dot(self._diagram)] = self._diagram
        svgs = [_laid_out(source, "svg").decode() for source in views]
        return page(zip(views.values(), svgs), [*views].index(shown), self._step)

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
            return {"text/html": _FRAME.format(html.escape(self[0]._page()))}
        except MissingExtraError as error:
            return {"text/plain": str(error)}


def _laid_out(source: str, format: str) -> bytes:
    if shutil.which("dot"):
        return bytes(graphviz.pipe("dot", format, source.encode(), quiet=True))
    pygraphviz = require("pygraphviz", "Without Graphviz's `dot` program, laying out a picture")
    return bytes(pygraphviz.AGraph(string=source).draw(format=format, prog="dot"))
