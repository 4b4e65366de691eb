"""What a Session remembers between runs: variables' values, and where each random op has got to."""

import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

import numpy as np

from .. import primitives as p
from ..compiler.failures import check_size
from ..dtypes import Array
from ..errors import FailedPreconditionError
from ..graph import Graph, Tensor
from ..variable import Variable


class Store:
    """Each value stays in one array for good, so that plans can hold on to it."""

    def __init__(self) -> None:
        self.initialised: set[Tensor] = set()
        self.lock = threading.RLock()
        self._arrays: dict[Tensor, Array] = {}
        with _registry_lock:
            _stores.add(self)

    def array(self, owner: Tensor) -> Array:
        if owner not in self._arrays:
            if owner.primitive is p.RANDOM:
                seeds = owner.attrs["seeds"] or np.frombuffer(os.urandom(24), np.int64)
                self._arrays[owner] = np.array([*seeds, 0], np.int64)
                self.initialised.add(owner)
            else:
                shape = owner.sizes
                check_size(shape, p.count(shape, None) * owner.dtype.itemsize, owner)
                self._arrays[owner] = np.zeros(shape, owner.dtype.name)
        return self._arrays[owner]

    def load(self, values: Mapping[Any, Array]) -> None:
        targets = [self.array(variable) for variable in values]
        # One loop in C, so that a Ctrl-C comes before all of the copies or after.
        list(map(np.ndarray.__setitem__, targets, repeat(...), values.values()))
        self.initialised.update(values)

    def check_initialised(self, owners: Iterable[Tensor]) -> None:
        missing = [x for x in owners if isinstance(x, Variable) and x not in self.initialised]
        if not missing:
            return
        names = ", ".join(repr(x.name) for x in missing[:5]) + ", ..." * (len(missing) > 5)
        cure = "Run global_variables_initializer() in this Session, made after every variable."
        if all(x.optimizer for x in missing):
            cure = (
                f"They are the state of {missing[0].optimizer}, which minimize() built after the "
                "init op. Run variables_initializer(optimizer.variables()), or make "
                "global_variables_initializer() after minimize()."
            )
        raise FailedPreconditionError(
            f"These variables are not initialised: {names}. {cure}{missing[0].where()}"
        )

    def draw_counts(self) -> dict[str, int]:
        """How many times each seeded random op has drawn."""
        seeded = [x for x in self._arrays if x.primitive is p.RANDOM and x.attrs["seeds"]]
        return {x.label: int(self._arrays[x][-1]) for x in seeded}

    def set_draw_counts(self, graph: Graph, counts: Mapping[str, int]) -> None:
        for op in graph.collections.get("random_ops", ()):
            if op.attrs["seeds"]:
                self.array(op)[-1] = counts.get(op.label, 0)

    def clear(self) -> None:
        self._arrays.clear()
        self.initialised.clear()


# A fork waits for the runs in other threads to end, so that the child inherits no half of an
# update. It does not wait for ever, since a run may need a lock that the fork has taken already.
_FORK_WAITS_SECONDS = 5
_stores: "weakref.WeakSet[Store]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_held_for_fork: "list[threading.RLock]" = []


def _before_fork() -> None:
    _registry_lock.acquire()
    locks = [store.lock for store in _stores]
    _held_for_fork.extend(lock for lock in locks if lock.acquire(timeout=_FORK_WAITS_SECONDS))


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _registry_lock.release()


def _in_child() -> None:
    for store in _stores:
        if store.lock not in _held_for_fork:
            # Its holder does not exist here. `threading` and `logging` free theirs the same way.
            store.lock._at_fork_reinit()  # type: ignore[attr-defined]
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
