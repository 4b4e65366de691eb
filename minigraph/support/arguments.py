"""Reading users' arguments."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..core.errors import InvalidArgumentError, Location, while_building
from ..core.tensor import tensors_in


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def has_tensors(value: object) -> bool:
    return next(tensors_in(value), None) is not None


def renamed(new_name: str, new: object, old_name: str, old: object) -> Any:
    """The value of an argument that TF1 accepts under two names."""
    if new is not None and old is not None:
        raise InvalidArgumentError(f"Pass `{new_name}` or its old name `{old_name}`, not both.")
    return old if new is None else new


@contextmanager
def building(op: str) -> Iterator[None]:
    """Within the `with` block, an error names the op that was being built and the user's line."""
    try:
        yield
    except InvalidArgumentError as error:
        raise while_building(error, op) from None


def line_of(function: Any) -> Location | None:
    """Where a function is written, looking through decorators, `partial` and callable objects."""
    while hasattr(function, "__wrapped__") or hasattr(function, "func"):
        function = getattr(function, "__wrapped__", None) or function.func
    code = getattr(function, "__code__", None) or getattr(function.__call__, "__code__", None)
    return code and Location(code.co_filename, code.co_firstlineno)
