"""Names that load at first use, so that `import minigraph` costs little more than NumPy does."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from .left_out import explainer


def loader(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`. `homes` has the names that each of its modules supplies, with
    spaces between. A name that is the last part of the module's own stands for the module."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def load(name: str) -> Any:
        if name not in home_of:
            return explainer(package.partition(".")[2])(name)
        module = importlib.import_module("." + home_of[name], package)
        found = vars(module).get(name, module)
        setattr(sys.modules[package], name, found)
        return found

    return load


class Aliases:
    """An importer that gives modules further names. `real_name` is None for those it ignores."""

    def __init__(self, real_name: Callable[[str], str | None]) -> None:
        self.real_name = real_name

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if self.real_name(name) else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, blank: Any) -> None:
        sys.modules[blank.__name__] = importlib.import_module(str(self.real_name(blank.__name__)))


def importable(package: str, modules: Sequence[str]) -> None:
    """Lets `from minigraph.nn import relu` find `minigraph.ops.nn`, and so on."""
    homes = {f"{package}.{path.rpartition('.')[2]}": f"{package}.{path}" for path in modules}
    sys.meta_path.append(Aliases(homes.get))
