"""Names that load at first use, so that `import minigraph` costs little more than NumPy does."""

import importlib
import re
import sys
from collections.abc import Callable
from functools import reduce
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from .left_out import explainer


def loader(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module, which carries out its imports under `if TYPE_CHECKING`.

    So the names are listed once, where editors and type checkers see them too. A module with no
    `__all__` of its own gets one from here.
    """
    own = sys.modules[module]
    package, source = str(own.__package__), Path(str(own.__file__)).read_text("utf-8")
    imports = re.findall(r"^    from (\.\S*) import (.+)", source, re.MULTILINE)
    homes = {name: home for home, names in imports for name in re.findall(r"\b(?!as\b)\w+", names)}
    # Those that supply their whole `__all__`.
    whole = [home for home, names in imports if names == "*"]

    def find(name: str) -> Any:
        if name in homes:
            home = resolve_name(homes[name], package)
            if homes[name] == ".":  # Asking the package itself would come back here.
                return importlib.import_module("." + name, package)
            return getattr(__import__(home, fromlist=[name]), name)
        modules = (importlib.import_module(home, package) for home in whole)
        if name == "__all__":
            loaded = {x: y for x, y in vars(own).copy().items() if x[0] != "_" and not x.isupper()}
            public = [x for x, y in loaded.items() if not isinstance(y, ModuleType)]
            return sorted({*public, *homes}.union(*(x.__all__ for x in modules)))
        for found in modules if name[:1] != "_" else ():
            if name in found.__all__:
                return getattr(found, name)
        return explainer(package.partition(".")[2])(name)

    def load(name: str) -> Any:
        setattr(own, name, found := find(name))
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
