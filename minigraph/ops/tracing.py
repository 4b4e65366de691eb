"""Calling a user's function once to trace a body, and checking what it returns."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .. import primitives as p
from ..core.graph import Graph, Tensor, TensorLike
from ..support import dtypes
from ..support.errors import DTypeError, InvalidArgumentError, user_line
from .tensors import convert_to_tensor

# Python cannot compile loops that nest much deeper, and each level uses some of its own stack.
MAX_NESTED_LOOPS, MAX_NESTING = 16, 50


@contextmanager
def tracing(graph: Graph, *counter: Tensor) -> Iterator[None]:
    building = graph.building
    rounds, depth = (*building.rounds, *counter), building.depth + 1
    if len(rounds) > MAX_NESTED_LOOPS or depth > MAX_NESTING:
        raise InvalidArgumentError(
            f"Loops nest {MAX_NESTED_LOOPS} deep at most, and loops and branches together "
            f"{MAX_NESTING}. For many alternatives use case().\n  at {user_line()}"
        )
    # Control dependencies go on the node that calls the body, and so hold for all that is in it.
    with building.setting(rounds=rounds, depth=depth, ordering=None):
        yield


def check_callable(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise DTypeError(
                f"{name} must be a function, such as `lambda: x + 1`, not {function!r}."
                f"\n  at {user_line()}"
            )


def as_condition(value: TensorLike) -> Tensor:
    condition = convert_to_tensor(value, dtypes.bool_)
    p.check_condition(condition.dims, condition)
    return condition if condition.dims == () else condition.apply(p.RESHAPE, shape=())


def outline(nest: Any) -> Any:
    """A nest's structure, in which lists and tuples are alike."""
    if isinstance(nest, Mapping):
        return {key: outline(nest[key]) for key in nest}
    return [*map(outline, nest)] if isinstance(nest, list | tuple) else "tensor"


def leaves_like(model: Any, nest: Any, problem: str) -> list[Any]:
    """The leaves of `nest`, in the order of those of `model`."""
    if outline(model) != outline(nest):
        found = f"{outline(model)} and {outline(nest)}".replace("'tensor'", "tensor")
        raise InvalidArgumentError(f"{problem}, but they are {found}.\n  at {user_line()}")
    if not isinstance(model, Mapping | list | tuple):
        return [nest]
    keys = model if isinstance(model, Mapping) else range(len(model))
    return [leaf for key in keys for leaf in leaves_like(model[key], nest[key], problem)]


def as_result(value: Any, like: Any, role: str) -> Tensor:
    """What a traced function returned, as a tensor. A plain number takes the dtype of `like`."""
    if value is None:
        raise InvalidArgumentError(f"{role} has to return a value.\n  at {user_line()}")
    if isinstance(value, Tensor):
        return value
    return convert_to_tensor(value, like.dtype if isinstance(like, Tensor) else None)
