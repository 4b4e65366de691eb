"""`tf.flags`: options that any file of a program may define, read from the command line."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..support import left_out

__all__ = [
    "FLAGS", "DEFINE_bool", "DEFINE_boolean", "DEFINE_float", "DEFINE_integer", "DEFINE_list",
    "DEFINE_string",
]  # fmt: skip
__getattr__, __dir__ = left_out.explainer("flags"), __all__.copy

_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ValueError(text)
    return _TRUTH[text.lower()]


class FlagValues:
    """Each flag is an attribute. The first one that is read has the command line parsed."""

    __slots__ = ("__dict__", "_defined", "_words")

    def __init__(self) -> None:
        self._defined: dict[str, dict[str, Any]] = {}
        self._words = sys.argv

    def __call__(self, argv: Sequence[str]) -> list[str]:
        """Take the flags from `argv`, and return the rest of it."""
        self._words = list(argv)
        given, rest = self._parsed(help=True)
        vars(self).update(given)
        return [*argv[:1], *rest]

    def _parsed(self, help: bool) -> tuple[dict[str, Any], list[str]]:
        parser = argparse.ArgumentParser(allow_abbrev=False, add_help=help)
        spelt_out: dict[str, str] = {}
        for name, flag in self._defined.items():
            text = f"{flag['help']} (default: {flag['default']!r})".replace("%", "%%")
            options = {"dest": name, "type": flag["type"], "default": argparse.SUPPRESS}
            parser.add_argument(f"--{name}", help=text, **options)
            if flag["type"] is boolean:
                spelt_out |= {f"--{name}": f"--{name}=true", f"--no{name}": f"--{name}=false"}
        given, rest = parser.parse_known_args([spelt_out.get(x, x) for x in self._words[1:]])
        return vars(given), rest

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._defined:
            raise AttributeError(f"No flag called {name!r} has been defined.")
        # Other files may have flags still to define, so --help waits for `app.run`.
        setattr(self, name, self._parsed(help=False)[0].get(name, self._defined[name]["default"]))
        return vars(self)[name]

    def flag_values_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defined}


FLAGS = FlagValues()


def _definer(read: Callable[[str], Any]) -> Callable[..., None]:
    def define(name: str, default: Any, help: str = "") -> None:
        """Define `--name`, whose value is then `FLAGS.name`."""
        if default is not None and (isinstance(default, str) or read is float):
            default = read(default)
        FLAGS._defined[name] = {"type": read, "default": default, "help": help}

    return define


DEFINE_string, DEFINE_integer, DEFINE_float = _definer(str), _definer(int), _definer(float)
DEFINE_bool = DEFINE_boolean = _definer(boolean)
DEFINE_list = _definer(lambda text: [item.strip() for item in text.split(",")] if text else [])
