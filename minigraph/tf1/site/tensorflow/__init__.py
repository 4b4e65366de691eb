"""What `import tensorflow` finds under `minigraph run`, which puts this folder on the path."""

import sys
from typing import Any

import minigraph
from minigraph.support.lazy import Aliases

# Programs choose between spellings by the version.
__version__ = VERSION = "1.15.0"
compat = v1 = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    return getattr(minigraph, name)


def __dir__() -> list[str]:
    return dir(minigraph)


sys.meta_path.insert(0, Aliases(__name__, lambda child: child != "python"))
