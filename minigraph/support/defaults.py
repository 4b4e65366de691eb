"""The graph and the Session that are meant when none is named."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .errors import FailedPreconditionError


class _Defaults(threading.local):
    """The graphs and Sessions whose `with` blocks this thread is inside."""

    _global_graph: Any = None

    def __init__(self) -> None:
        self.graphs: list[Any] = []
        self.sessions: list[Any] = []

    @classmethod
    def use_globally(cls, graph: Any) -> None:
        cls._global_graph = graph

    @property
    def graph(self) -> Any:
        return self.graphs[-1] if self.graphs else self._global_graph


defaults = _Defaults()


@contextmanager
def pushed(stack: list[Any], item: Any) -> Iterator[Any]:
    stack.append(item)
    try:
        yield item
    finally:
        # An InteractiveSession may be closed out of order, so the item need not be on top.
        del stack[max(at for at, other in enumerate(stack) if other is item)]


def get_default_session() -> Any:
    return defaults.sessions[-1] if defaults.sessions else None


def session_or_default(session: Any) -> Any:
    if session is None and not defaults.sessions:
        raise FailedPreconditionError(
            "There is no default Session. Work inside `with Session():`, or pass session=sess."
        )
    return get_default_session() if session is None else session
