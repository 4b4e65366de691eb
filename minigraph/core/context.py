"""What `with` blocks say about new nodes, and a graph's names and collections."""

from __future__ import annotations

import re
import threading
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypeVar

from .errors import DTypeError, FailedPreconditionError, InvalidArgumentError, user_line

if TYPE_CHECKING:
    from .tensor import Tensor

# A node is part of what the user wrote, or of a backward pass. The layers above add the other two.
Role: TypeAlias = Literal["forward", "gradient", "mask", "stable form"]
_Item = TypeVar("_Item")


class _Defaults(threading.local):
    """The graphs and Sessions whose `with` blocks this thread is inside."""

    def __init__(self) -> None:
        self.graphs: list[Any] = []
        self.sessions: list[Any] = []


defaults = _Defaults()


@contextmanager
def pushed(stack: list[Any], item: _Item) -> Iterator[_Item]:
    stack.append(item)
    try:
        yield item
    finally:
        # An InteractiveSession may be closed out of order, so the item need not be on top.
        del stack[max(at for at, other in enumerate(stack) if other is item)]


def session_or_default(session: Any) -> Any:
    if session is None and not defaults.sessions:
        raise FailedPreconditionError(
            "There is no default Session. Work inside `with Session():`, or pass session=sess."
        )
    return defaults.sessions[-1] if session is None else session


class Block:
    """The top level of a graph. A loop's body and `control_dependencies` are subclasses."""

    def admit(self, node: Tensor) -> None:
        """Make a new node part of this block."""
        for x in node.inputs + node.size_inputs:
            self.read(x)

    def read(self, x: Tensor) -> Tensor:
        """The tensor by which this block's nodes reach `x`."""
        if x.body is not None:
            raise InvalidArgumentError(
                f"{x.name!r} has a value only inside its loop or branch. To use it outside, return "
                f"it from the function that built it.{x.built_at}"
            )
        return x

    def lifted(self, x: Tensor) -> Tensor:
        """`x` as it would have been built at the top level."""
        return x


TOP_LEVEL = Block()


class Building(threading.local):
    """What one thread is in the middle of building."""

    scope = ""
    variable_scope: Any = None
    block = TOP_LEVEL
    role: Role = "forward"
    owner: Tensor | None = None

    @contextmanager
    def setting(self, **fields: object) -> Iterator[None]:
        outer = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(outer)


class Namespace:
    """The base of `Graph`."""

    def __init__(self) -> None:
        self.lock, self.building = threading.RLock(), Building()
        self.by_label: dict[str, Tensor] = {}
        self._name_counts: dict[str, int] = {}
        self._collections: dict[Hashable, list[Any]] = {}

    def as_default(self) -> AbstractContextManager[Self]:
        """Within the `with` block, new tensors go into this graph."""
        return pushed(defaults.graphs, self)

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefix the names made inside. A name that ends in "/" re-enters that very scope."""
        with self.building.setting(scope=self.unique_name(name) + "/" if name else ""):
            yield self.building.scope

    def unique_name(self, name: str) -> str:
        """`name` inside the current scope, numbered `_1`, `_2`, ... if it is taken."""
        if not isinstance(name, str):
            raise DTypeError(f"A name must be text, not {name!r}.\n  at {user_line()}")
        if name.endswith("/") and name[:-1] in self._name_counts:
            return name[:-1]
        return self._numbered(self.building.scope + name.removesuffix("/"))

    def _numbered(self, base: str) -> str:
        with self.lock:
            name = base
            while name in self._name_counts:
                self._name_counts[base] += 1
                name = f"{base}_{self._name_counts[base]}"
            self._name_counts[name] = 0
            return name

    def register(self, node: Tensor, name: str) -> None:
        label = self.unique_name(name)
        node.label = self._numbered(label) if label in self.by_label else label
        self.by_label[node.label] = node

    def get_collection_ref(self, name: Hashable) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Hashable, scope: str | None = None) -> list[Any]:
        items = [x for x in self._collections.get(name, []) if scope is None or hasattr(x, "name")]
        return [x for x in items if scope is None or re.match(scope, x.name)]

    def add_to_collection(self, name: Hashable, value: object) -> None:
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Iterable[Hashable], value: object) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)
