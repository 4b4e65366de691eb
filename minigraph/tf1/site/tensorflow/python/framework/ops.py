"""Many programs reach into TensorFlow for `ops.reset_default_graph()` and its like."""

from typing import Any

import minigraph


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(minigraph, name)
