"""Checking what a user's function for a loop or a branch returns."""

from collections.abc import Mapping
from typing import Any

from .. import primitives as p
from ..core import Tensor, TensorLike, dtypes, shapes
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError, user_line
from ..core.graph import convert_to_tensor


def check_callable(**functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise DTypeError(
                f"{name} must be a function, such as `lambda: x + 1`, not {function!r}."
                f"\n  at {user_line()}"
            )


def as_condition(value: TensorLike) -> Tensor:
    condition = convert_to_tensor(value, dtypes.bool_)
    if shapes.size(condition.dims) not in (1, None):
        raise ShapeError(
            f"A condition is one boolean, but this has the shape {condition.shape}. Use "
            f"reduce_all() or reduce_any(), or where() to choose by element.{condition.built_at}"
        )
    return condition if condition.dims == () else condition.apply(p.RESHAPE, shape=())


def outline(nest: object) -> object:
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


def as_result(value: TensorLike | None, like: object, role: str) -> Tensor:
    """What a traced function returned, as a tensor. A plain number takes the dtype of `like`."""
    if value is None:
        raise InvalidArgumentError(f"{role} has to return a value.\n  at {user_line()}")
    dtype = like.dtype if isinstance(like, Tensor) else None
    return value if isinstance(value, Tensor) else convert_to_tensor(value, dtype)
