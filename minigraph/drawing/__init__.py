"""Pictures of graphs. Start with `draw`."""

from .draw import draw
from .picture import Picture

__all__ = ["Picture", "draw"]
