"""Containers that let go of things."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class LRUCache(OrderedDict[Hashable, _Value]):
    """Plain indexing leaves the order alone, which is quicker where every nanosecond counts."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def recall(self, key: Hashable) -> _Value | None:
        if key in self:
            self.move_to_end(key)
        return self.get(key)

    def keep(self, key: Hashable, value: _Value) -> _Value:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self.limit:
            self.popitem(last=False)
        return value


class WeakRegistry(Generic[_Value]):
    """`weakref.WeakSet` runs Python code as a member dies, and that can swallow a Ctrl-C."""

    def __init__(self) -> None:
        self._references: set[weakref.ref[_Value]] = set()

    def add(self, member: _Value) -> None:
        self._references.add(weakref.ref(member, self._references.discard))

    def __iter__(self) -> Iterator[_Value]:
        members = [reference() for reference in self._references.copy()]
        return (member for member in members if member is not None)
