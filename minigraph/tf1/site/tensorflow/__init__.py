"""What `import tensorflow` finds under `minigraph run`, which puts this folder on the path.

Each of its modules is a view of a path in minigraph. Every import succeeds, since programs import
much that they never use. If minigraph has nothing at that path, the view says so when it is used.
"""

import importlib
import pkgutil
import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Programs choose between spellings by the version.
__version__ = VERSION = "1.15.0"

# TensorFlow's inner paths, and where minigraph keeps their names. The first that matches counts.
_HOMES = {
    r"python\.ops\.rnn_cell(_impl)?": ".nn.rnn_cell",
    r"python\.ops\.(nn|nn_ops|nn_impl|rnn|embedding_ops)": ".nn",
    r"python\.layers(\.\w+)?": ".layers",
    r"python\.training(\.\w+)?": ".train",
    r"python\.platform\.tf_logging": ".logging",
    r"python\.(ops|framework)(\.\w+)?|python(\.platform)?|core\.framework\.summary_pb2": "",
    r"contrib\.layers\.python(\.layers){0,2}(\.(initial|regular)izers)?": ".contrib.layers",
}


def _found(path: str) -> Any:
    path = path.replace(".compat.v1", "")
    for inner, home in _HOMES.items():
        path = re.sub(rf"^tensorflow\.({inner})\b", "minigraph" + home, path)
    return pkgutil.resolve_name(re.sub("^tensorflow", "minigraph", path))


class _View(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            home = _found(self.__name__)
            return getattr(home, name, None) or [x for x in dir(home) if x[0] != "_"]
        if name.startswith("__"):
            raise AttributeError(name)
        found = _found(path := f"{self.__name__}.{name}")
        if isinstance(found, ModuleType):
            found = sys.modules[__name__] if name == "v1" else importlib.import_module(path)
        return vars(self).setdefault(name, found)

    def __setattr__(self, name: str, value: Any) -> None:
        # An import sets each module on its parent, after which `hasattr` would find it there.
        if getattr(value, "__name__", None) != f"{self.__name__}.{name}":
            super().__setattr__(name, value)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return _found(self.__name__)(*args, **options)

    def __dir__(self) -> list[str]:
        return list(getattr(self, "__all__", ()))

    __mro_entries__ = __call__  # Deriving a class from a name is a use of it too.


class _Importer:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name.startswith("tensorflow.") else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _View(spec.name)

    def exec_module(self, view: ModuleType) -> None:
        vars(view).update(__version__=VERSION, VERSION=VERSION)


sys.modules[__name__].__class__ = _View
sys.meta_path.insert(0, _Importer())
