"""Optional dependencies, imported at first use so that `import minigraph` stays quick."""

import importlib
import importlib.util
from functools import cache
from typing import Any

from .errors import MissingExtraError

_EXTRA_OF_PACKAGE = {
    "llvmlite": "fast",
    "matplotlib": "plot",
    "pygraphviz": "plot",
    "bs4": "stats",
    "openpyxl": "stats",
    "pandas": "stats",
    "scipy": "stats",
    "tqdm": "stats",
    "sympy": "sympy",
    "tensorboardX": "tensorboard",
    "absl": "tf1",
}


@cache
def installed(package: str) -> bool:
    """Whether a package is there, without paying for its import."""
    return importlib.util.find_spec(package) is not None


def require(module: str, feature: str) -> Any:
    """Import `module`, or say which extra `feature` needs."""
    package = module.partition(".")[0]
    if not installed(package):
        extra = _EXTRA_OF_PACKAGE[package]
        raise MissingExtraError(
            f"{feature} needs {package}, which comes with minigraph's `{extra}` extra. "
            f'Add that to your install command. In a clone it is: pip install ".[{extra}]"'
        )
    return importlib.import_module(module)
