"""Running graphs. `session` is the public face, and `call` the path that each run takes."""

from .session import InteractiveSession, Session

__all__ = ["InteractiveSession", "Session"]
