"""Pictures of graphs. Start with `views`."""

from .picture import Picture
from .views import draw

__all__ = ["Picture", "draw"]
