"""A set that does not keep its members alive."""

import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

_Member = TypeVar("_Member")


class Living(Generic[_Member]):
    """`weakref.WeakSet` runs Python code as a member dies, and that can swallow a Ctrl-C."""

    def __init__(self) -> None:
        self._references: set[weakref.ref[_Member]] = set()

    def add(self, member: _Member) -> None:
        self._references.add(weakref.ref(member, self._references.discard))

    def __iter__(self) -> Iterator[_Member]:
        members = [reference() for reference in self._references.copy()]
        return (member for member in members if member is not None)
