"""minigraph: a tiny TF1-style computation graph with reverse-mode autodiff, on NumPy.

To learn how it works, read `core/`. Its `__init__.py` gives the order. `api.py` lists the public
names, which load at first use so that the core can be imported alone.
"""

import importlib
import sys
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from .api import *
else:

    def __getattr__(name):
        if name == "models" or PathFinder.find_spec(name, __path__):
            return importlib.import_module("." + name, __name__)
        globals()[name] = getattr(importlib.import_module(".api", __name__), name)
        return globals()[name]

    def __dir__():
        return __getattr__("__all__")

    class _Finder:
        """For what is not in this folder: `minigraph.nn` and its like, and a clone's `models`."""

        @staticmethod
        def find_spec(name, path=None, target=None):
            top, *rest = name.split(".")
            if name == "minigraph.models":
                return PathFinder.find_spec(name, [*__path__, __path__[0].removesuffix(__name__)])
            if top == __name__ and rest and not PathFinder.find_spec(rest[0], __path__):
                return __getattr__("ALIASES").find_spec(name)

    sys.meta_path.insert(0, _Finder)
