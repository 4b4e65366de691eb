"""Keeps Sessions whole across a fork."""

import os
import threading
from typing import Any

from ..compiler import compiling
from ..support.caches import WeakRegistry

# A fork waits for the runs in other threads to end, so that the child inherits no half of an
# update. It does not wait for ever, since a run may need a lock that the fork has taken already.
_FORK_WAITS_SECONDS = 5
_stores: WeakRegistry[Any] = WeakRegistry()
_registry_lock = threading.RLock()
_held_for_fork: "list[threading.RLock]" = []


def watch(store: Any) -> None:
    with _registry_lock:
        _stores.add(store)


def _before_fork() -> None:
    _registry_lock.acquire()
    locks = [store.lock for store in _stores]
    _held_for_fork.extend(lock for lock in locks if lock.acquire(timeout=_FORK_WAITS_SECONDS))
    compiling.lock.acquire()  # Last, since a run that compiles cannot end without it.


def _after_fork() -> None:
    compiling.lock.release()
    while _held_for_fork:
        _held_for_fork.pop().release()
    _registry_lock.release()


def _in_child() -> None:
    for store in _stores:
        if store.lock not in _held_for_fork:
            # Its holder does not exist here. `threading` and `logging` free theirs the same way.
            store.lock._at_fork_reinit()
        store.reseed()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
