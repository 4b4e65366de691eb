"""Attributes that hold tensors, for sizes that are known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

from . import shapes


class Deferred:
    """What stands for a value that a run will find. It is the base of `Tensor`."""

    if TYPE_CHECKING:
        # `ops/methods.py` gives tensors these.
        name: str
        built_at: str
        shape: shapes.TensorShape
        op: Any
        node: Self
        operand: Self
        has_value: bool
        derivative: Any

        def eval(self, feed_dict: Any = None, session: Any = None) -> Any: ...
        def set_shape(self, shape: Any) -> None: ...
        def __getitem__(self, key: Any) -> Self: ...
        def __iter__(self) -> Iterator[Self]: ...
        def __lt__(self, other: Any) -> Self: ...
        def __le__(self, other: Any) -> Self: ...
        def __gt__(self, other: Any) -> Self: ...
        def __ge__(self, other: Any) -> Self: ...
        def __floordiv__(self, other: Any) -> Self: ...
        def __mod__(self, other: Any) -> Self: ...
        def __abs__(self) -> Self: ...


class SizesOf:
    """In an attribute: the shape that `tensor` turns out to have."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Deferred | SizesOf):
        yield value if isinstance(value, Deferred) else value.tensor
    elif isinstance(value, slice):
        yield from tensors_in((value.start, value.stop, value.step))
    elif isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, Deferred):
                yield item
            elif not isinstance(item, int | float):
                yield from tensors_in(item)


def map_attrs(
    attrs: dict[str, Any], value_of: Callable[[Any], Any], shape_of: Callable[[Any], Any]
) -> dict[str, Any]:
    """The attributes with each tensor and each `SizesOf` in them replaced."""
    if not attrs:
        return attrs
    return {key: _replaced(item, value_of, shape_of) for key, item in attrs.items()}


# As a closure this would refer to itself, and hold a run's values until a garbage collection.
def _replaced(item: Any, value_of: Callable[[Any], Any], shape_of: Callable[[Any], Any]) -> Any:
    if isinstance(item, Deferred):
        value = value_of(item)
        return tuple(value) if type(value) is list else value
    if isinstance(item, SizesOf):
        return shape_of(item.tensor)
    if isinstance(item, slice):
        old = (item.start, item.stop, item.step)
        pairs = zip(old, _replaced(old, value_of, shape_of))
        return slice(
            *(shapes.UNKNOWN_BOUND if y is None and x is not None else y for x, y in pairs)
        )
    return tuple([_replaced(x, value_of, shape_of) for x in item]) if type(item) is tuple else item
