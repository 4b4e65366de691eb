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
        has_value: bool
        derivative: Any

        def eval(self, feed_dict: Any = None, session: Any = None) -> Any: ...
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

    def replace(item: Any) -> Any:
        if isinstance(item, Deferred):
            value = value_of(item)
            return tuple(value) if type(value) is list else value
        if isinstance(item, SizesOf):
            return shape_of(item.tensor)
        if isinstance(item, slice):
            return slice(*map(bound, (item.start, item.stop, item.step)))
        return tuple(map(replace, item)) if type(item) is tuple else item

    def bound(item: Any) -> Any:
        new = replace(item)
        return shapes.UNKNOWN_BOUND if new is None and item is not None else new

    return {key: replace(item) for key, item in attrs.items()} if attrs else attrs
