"""`tf.app`."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from . import flags

__all__ = ["flags", "run"]


def run(
    main: Callable[[list[str]], Any] | None = None, argv: Sequence[str] | None = None
) -> NoReturn:
    """Read the flags, call the program's `main` with the other arguments, and exit."""
    words = list(sys.argv if argv is None else argv)
    # `absl.app` would define flags of its own, such as `log_dir`, that clash with a program's.
    if "absl.flags" in sys.modules:
        try:
            words = flags.FLAGS(words, known_only=True)
        except flags.Error as error:
            sys.exit(str(error))
        if {"-h", "--help"} & set(words):
            print(flags.FLAGS)
            sys.exit()
    sys.exit((main or sys.modules["__main__"].main)(words))
