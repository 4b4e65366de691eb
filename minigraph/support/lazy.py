"""Names that load at first use, so that `import minigraph` costs little more than NumPy does."""

import importlib
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name
from operator import attrgetter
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
            public = (x for x in _public(own) if not x.isupper())
            return sorted({*public, *homes}.union(*(x.__all__ for x in modules)))
        for found in modules if name[:1] != "_" else ():
            if name in found.__all__:
                return getattr(found, name)
        return explainer(package.partition(".")[2])(name)

    def load(name: str) -> Any:
        setattr(own, name, found := find(name))
        _make_namespace(found, name)
        return found

    vars(own)["__dir__"] = lambda: own.__all__
    return load


def _public(module: ModuleType) -> list[str]:
    held = vars(module).copy().items()
    return [name for name, x in held if name[0] != "_" and not isinstance(x, ModuleType)]


def _make_namespace(module: Any, path: str) -> None:
    """Has a public module list only its own names, and say why any other name is missing."""
    if isinstance(module, ModuleType) and "__getattr__" not in vars(module):
        names = vars(module).setdefault("__all__", _public(module))
        vars(module).update(__getattr__=explainer(path), __dir__=names.copy)
        for name in names:
            _make_namespace(getattr(module, name), f"{path}.{name}")


class Aliases:
    """The importer of modules such as `minigraph.nn`, which are attributes but not files."""

    def find_spec(self: Any, name: str) -> ModuleSpec | None:
        if name.startswith("minigraph.models."):  # Those are files, in a folder of their own.
            return None
        try:
            found = attrgetter(name.partition(".")[2])(sys.modules["minigraph"])
        except AttributeError as error:
            # After a ModuleNotFoundError, `from package import name` would drop the explanation.
            raise ImportError(str(error), name=name) from None
        return ModuleSpec(name, self, loader_state=found) if isinstance(found, ModuleType) else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, blank: Any) -> None:
        sys.modules[blank.__name__] = blank.__spec__.loader_state
