"""The bookkeeping of a graph: its names and collections, and the `with` blocks of each thread."""

import re
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

from .defaults import defaults, pushed
from .errors import DTypeError, FailedPreconditionError, InvalidArgumentError, user_line


class Building(threading.local):
    """What one thread is in the middle of building."""

    scope = ""
    gradient_of: Any = None
    variable_scope: Any = None
    rounds: tuple[Any, ...] = ()
    """The counters of the loops whose bodies are being traced, which random ops mix in."""
    depth = 0
    """How many bodies of loops and branches are being traced."""
    ordering: Callable[[Any, Sequence[Any]], Any] | None = None
    """Set under `control_dependencies`, where it stands in for `ordered`."""

    def ordered(self, primitive: Any, operands: Sequence[Any]) -> Any:
        """What a new node has to run after, and the operands that it should then read."""
        return self.ordering(primitive, operands) if self.ordering else ((), operands)

    @contextmanager
    def setting(self, **fields: Any) -> Iterator[None]:
        outer = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(outer)

    def gradient(self, node: Any) -> AbstractContextManager[None]:
        """Mark the nodes built inside as part of the backward pass of `node`."""
        return self.setting(gradient_of=node)


class Namespace:
    """The base of `Graph`."""

    def __init__(self) -> None:
        self.lock, self.building = threading.RLock(), Building()
        self._by_name: dict[str, Any] = {}
        self._name_counts: dict[str, int] = {}
        self._collected: dict[Hashable, list[Any]] = {}
        self.finalized = False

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

    def register(self, node: Any, name: str) -> str:
        """Give a new node a label that no other has."""
        self._check_open()
        label = self.unique_name(name)
        label = self._numbered(label) if label in self._by_name else label
        self._by_name[label] = node
        return label

    def has_label(self, label: str) -> bool:
        return label in self._by_name

    def own(self, tensor: Any) -> Any:
        if tensor.graph is not self:
            raise InvalidArgumentError(
                f"{tensor.name!r} belongs to another graph. Build everything that runs together in "
                "one graph; after reset_default_graph(), build it all again and make a new Session."
                f"{tensor.built_at}"
            )
        return tensor

    def get_tensor_by_name(self, name: str) -> Any:
        """The tensor called `"x:0"`, or the operation called `"train"`."""
        found = self._by_name.get(name[:-2]) if name.endswith(":0") else None
        if found is None:
            found = self._by_name.get(name)
        if found is None:
            from difflib import get_close_matches

            names = [node.name for node in list(self._by_name.values())[-2000:]]
            hint = "".join(f" Did you mean {x!r}?" for x in get_close_matches(name, names, 1))
            raise InvalidArgumentError(f"The graph has no tensor named {name!r}.{hint}")
        return found

    def get_operation_by_name(self, name: str) -> Any:
        return self.get_tensor_by_name(name).op

    def get_operations(self) -> list[Any]:
        """Every node's operation, in the order of building."""
        return [node.op for node in list(self._by_name.values())]

    def finalize(self) -> None:
        """Make further building an error, to catch a training loop that adds nodes."""
        self.finalized = True

    def _check_open(self) -> None:
        if self.finalized:
            raise FailedPreconditionError(
                f"The graph is finalized, so nothing can be added to it.\n  at {user_line()}"
            )

    def device(self, device_name_or_function: Any) -> AbstractContextManager[None]:
        """Accepted, and without effect: everything runs on the CPU."""
        return nullcontext()

    def get_collection_ref(self, name: Hashable) -> list[Any]:
        return self._collected.setdefault(name, [])

    def get_collection(self, name: Hashable, scope: str | None = None) -> list[Any]:
        items = self._collected.get(name, [])
        if scope is None:
            return list(items)
        return [x for x in items if hasattr(x, "name") and re.match(scope, x.name)]

    def add_to_collection(self, name: Hashable, value: Any) -> None:
        self._check_open()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Iterable[Hashable], value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)
