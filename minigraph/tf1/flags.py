"""`tf.flags`: absl's flags, except that reading one has the command line parsed."""

import sys
from functools import cache
from typing import Any

from ..support.extras import require

# The usual ones. Any other name of absl's is here too.
_KINDS = ("bool", "boolean", "float", "integer", "list", "string")
__all__ = ["FLAGS", *(f"DEFINE_{kind}" for kind in _KINDS)]  # noqa: F822
__dir__ = __all__.copy


@cache
def _values(flags: Any) -> Any:
    class FlagValues(flags.FlagValues):  # type: ignore[misc]
        def __getattribute__(self, name: str) -> Any:
            read = name in flags.FLAGS or name in ("flag_values_dict", "__flags")
            if read and not flags.FLAGS.is_parsed():
                flags.FLAGS(sys.argv, known_only=True)
            return super().__getattribute__(name)

    # It shares absl's own state, which is where the DEFINE functions put a flag.
    object.__setattr__(values := FlagValues(), "__dict__", vars(flags.FLAGS))
    return values


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    flags = require("absl.flags", "tf.flags")
    return _values(flags) if name == "FLAGS" else getattr(flags, name)
