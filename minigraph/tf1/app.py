"""`tf.app`."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from . import flags

__all__ = ["flags", "run"]
__dir__ = __all__.copy


def run(
    main: Callable[[list[str]], Any] | None = None, argv: Sequence[str] | None = None
) -> NoReturn:
    """Read the flags, call the program's `main` with the other arguments, and exit."""
    sys.exit(
        (main or sys.modules["__main__"].main)(flags.FLAGS(sys.argv if argv is None else argv))
    )
