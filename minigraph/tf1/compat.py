"""`tf.compat`, whose `v1` is minigraph itself."""

import minigraph as v1

__all__ = ["v1"]
__path__: list[str] = []  # So that `import minigraph.compat.v1` looks further.
