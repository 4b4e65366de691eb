"""Names that load at first use, so that `import minigraph` costs little more than NumPy does."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .left_out import explainer


def loader(
    package: str, homes: Mapping[str, str], whole: Sequence[str] = ()
) -> Callable[[str], Any]:
    """A package's `__getattr__`. `homes` has the names that each of its modules supplies, with
    spaces between. A name that is the last part of the module's own stands for the module.

    The modules in `whole` supply their `__all__`, and are tried in turn. A package with no
    `__all__` of its own gets one from here.
    """
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def module(home: str) -> ModuleType:
        return importlib.import_module("." + home, package.removesuffix(".api"))

    def find(name: str) -> Any:
        if name in home_of:
            return vars(module(home_of[name])).get(name, module(home_of[name]))
        if name == "__all__":
            loaded = vars(sys.modules[package]).copy()
            own = [x for x in loaded if x[0] != "_" and not x.isupper()]
            own = [x for x in own if not isinstance(loaded[x], ModuleType)]
            return sorted({*own, *home_of}.union(*(module(home).__all__ for home in whole)))
        if name[:1] != "_":
            for found in map(module, whole):
                if name in found.__all__:
                    return getattr(found, name)
        return explainer(package.removesuffix(".api").partition(".")[2])(name)

    def load(name: str) -> Any:
        setattr(sys.modules[package], name, found := find(name))
        return found

    return load


class Aliases:
    """An importer for modules that are attributes of `package`, but are not in its folder.

    It serves `package.child` and all beneath it, for each child that `serves` accepts.
    """

    def __init__(self, package: str, serves: Callable[[str], bool]) -> None:
        self.package, self.serves = package, serves

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, *parts = name.split(".")
        if top != self.package or not parts or not self.serves(parts[0]):
            return None
        try:
            found = reduce(getattr, parts, sys.modules[top])
        except AttributeError as error:
            # After a ModuleNotFoundError, `from package import name` would drop the explanation.
            raise ImportError(str(error), name=name) from None
        loader: Any = self
        return (
            ModuleSpec(name, loader, loader_state=found) if isinstance(found, ModuleType) else None
        )

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, blank: Any) -> None:
        sys.modules[blank.__name__] = blank.__spec__.loader_state
