"""The exceptions, and the way back from inside the library to the user's own line.

A graph is built in one place and run in another, so a traceback alone points at the wrong line.
Every tensor therefore remembers the line that built it, and errors quote that line.
"""

import linecache
import sys
from typing import Any, NamedTuple


class Location(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int

    def __str__(self) -> str:
        code = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}" + (f"\n    {code}" if code else "")


def user_line() -> Location:
    """The innermost caller that is not part of minigraph."""
    frame, ours = sys._getframe(1), ("minigraph.", "contextlib")
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(ours):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)


def line_of(function: Any) -> Location | None:
    """Where a function is written, looking through decorators, `partial` and callable objects."""
    while hasattr(function, "__wrapped__") or hasattr(function, "func"):
        function = getattr(function, "__wrapped__", None) or function.func
    code = getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
    return code and Location(code.co_filename, code.co_firstlineno)


class MinigraphError(Exception):
    """The base of every error that minigraph raises on purpose."""


class InvalidArgumentError(MinigraphError, ValueError):
    """A value that an op or a Session cannot use, such as a missing feed or a bad index."""


class ShapeError(InvalidArgumentError):
    """Shapes that do not fit together."""


class DTypeError(InvalidArgumentError, TypeError):
    """A dtype that an op does not take, or a value that its dtype cannot hold."""


class FailedPreconditionError(MinigraphError, RuntimeError):
    """A Session that is not ready: it is closed, or a variable is not initialised."""


class NotInitialisedError(FailedPreconditionError):
    """A variable that was read before it had a value."""


class DivergenceError(MinigraphError, FloatingPointError):
    """An optimizer step would have made a variable NaN or infinite, so it was not applied."""


class CheckpointError(MinigraphError, ValueError):
    """A checkpoint that is missing, damaged or made for other variables."""


# What TF1 programs catch around `restore`.
NotFoundError = CheckpointError


class ResourceExhaustedError(MinigraphError, MemoryError):
    """A tensor too large to hold."""


class UnsupportedError(MinigraphError, NotImplementedError):
    """A TensorFlow 1 argument that minigraph does not honour."""


class MissingExtraError(MinigraphError, ImportError):
    """A feature whose optional dependency is not installed."""


class ReplanNeeded(ValueError):
    """A plan's guess about a tensor proved wrong. The Session catches it, and plans again."""


# What computing an op can raise for bad values. NumPy's LinAlgError is a ValueError.
FAILURES = (ValueError, MemoryError, DivergenceError)


def located(error: Exception, tensor: Any) -> Exception:
    """`error` again, with the line that built `tensor`, which it keeps as `.tensor`."""
    kind: type[Exception] = type(error)
    if isinstance(error, MemoryError):
        kind = ResourceExhaustedError
    elif not isinstance(error, MinigraphError | ReplanNeeded):
        kind = InvalidArgumentError
    result = kind(str(error) if "was built at" in str(error) else f"{error}{tensor.built_at}")
    vars(result)["tensor"] = getattr(error, "tensor", tensor)
    return result


class building:
    """Within the `with` block, an error names the op that was being built and the user's line."""

    def __init__(self, name: str | None) -> None:
        self.name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, _: Any) -> None:
        if isinstance(error, InvalidArgumentError):
            problem = f"{self.name}: " * bool(self.name) + str(error).partition("\n  built at ")[0]
            raise kind(f"{problem}\n  built at {user_line()}") from None


def refuse(function: str, **arguments: object) -> None:
    """Raise for any of these TF1 arguments that is set, since ignoring it could change a result."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise UnsupportedError(
                f"{function}() does not support the argument `{name}`. Leave it at its default."
                f"\n  called at {user_line()}"
            )


def renamed(new_name: str, new: Any, old_name: str, old: Any) -> Any:
    """The value of an argument that TF1 accepts under two names."""
    if new is not None and old is not None:
        raise InvalidArgumentError(f"Pass `{new_name}` or its old name `{old_name}`, not both.")
    return old if new is None else new
