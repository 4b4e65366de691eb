"""The exceptions, and the way back from inside the library to the user's own line.

A graph is built in one place and run in another, so a traceback alone points at the wrong line.
Every tensor therefore remembers the line that built it, and errors quote that line.
"""

import linecache
import sys
from types import CodeType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .tensor import Tensor


class Location(NamedTuple):
    file: str
    line: int
    calls: tuple[tuple[CodeType, int], ...] = ()  # The instructions that pictures take names from.

    def __str__(self) -> str:
        code = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}" + (f"\n    {code}" if code else "")


def user_line() -> Location:
    """The innermost caller that is not part of minigraph."""
    frame, ours = sys._getframe(1), ("minigraph.", "contextlib")
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(ours):
        frame = frame.f_back
    calls = [(each.f_code, each.f_lasti) for each in (frame, frame.f_back) if each]
    return Location(frame.f_code.co_filename, frame.f_lineno, tuple(calls))


class MinigraphError(Exception):
    """The base of every error that minigraph raises on purpose."""

    tensor: "Tensor | None" = None  # The node that failed, if a run raised it.


class InvalidArgumentError(MinigraphError, ValueError):
    """A value that an op or a Session cannot use, such as a missing feed or a bad index."""


class ShapeError(InvalidArgumentError):
    """Shapes that do not fit together."""


class DTypeError(InvalidArgumentError, TypeError):
    """A dtype that an op does not take, or a value that its dtype cannot hold."""


class FailedPreconditionError(MinigraphError, RuntimeError):
    """A Session that is not ready: it is closed, or a variable is not initialised."""


class ResourceExhaustedError(MinigraphError, MemoryError):
    """A tensor too large to hold."""


class UnsupportedError(MinigraphError, NotImplementedError):
    """A TensorFlow 1 argument that minigraph does not honour."""


# What computing an op can raise for bad values. NumPy's LinAlgError is a ValueError.
FAILURES = (ValueError, MemoryError, FloatingPointError)


def located(error: Exception, tensor: "Tensor") -> MinigraphError:
    """`error` as one of ours, with the line that built the tensor that raised it."""
    if not isinstance(error, MinigraphError):
        kind = ResourceExhaustedError if isinstance(error, MemoryError) else InvalidArgumentError
        error = kind(str(error))
    if "was built at" not in str(error):
        error.args = (f"{error}{tensor.built_at}",)
    error.tensor = tensor if error.tensor is None else error.tensor
    return error


def while_building(error: InvalidArgumentError, op: str | None) -> InvalidArgumentError:
    """`error` with the name of the op that was being built, and the user's line."""
    problem = str(error).partition("\n  built at ")[0]
    return type(error)(f"{f'{op}: ' if op else ''}{problem}\n  built at {user_line()}")


def refuse(function: str, **arguments: object) -> None:
    """Raise for any of these TF1 arguments that is set, since ignoring it could change a result."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise UnsupportedError(
                f"{function}() does not support the argument `{name}`. Leave it at its default."
                f"\n  called at {user_line()}"
            )
