"""What a Session remembers between runs: variables' values, and where each random op has got to."""

import os
import threading
from collections.abc import Iterable, Mapping
from itertools import repeat

import numpy as np

from .. import primitives as p
from ..compiler.limits import check_size
from ..core import Array, Tensor, Variable
from ..core.errors import FailedPreconditionError
from ..core.graph import Graph
from . import forking


class VariableStore:
    """Each value stays in one array for good, so that plans can hold on to it."""

    def __init__(self) -> None:
        self.initialised: set[Tensor] = set()
        self.lock, self._closed = threading.RLock(), False
        self._arrays: dict[Tensor, Array] = {}
        forking.watch(self)

    def array(self, owner: Tensor) -> Array:
        if owner not in self._arrays:
            check_size(owner.dims, owner.dtype, owner)
            self._arrays[owner] = np.zeros(owner.sizes, owner.dtype.name)
            if owner.primitive is p.STREAM:
                self._arrays[owner][()] = _start_of(owner)
                self.initialised.add(owner)
        return self._arrays[owner]

    def values(self, tensors: Iterable[Tensor]) -> dict[Tensor, Array]:
        """Those of the random streams and the initialised variables among `tensors`."""
        return {
            x: self.array(x) for x in tensors if x in self.initialised or x.primitive is p.STREAM
        }

    def load(self, values: Mapping[Tensor, Array]) -> None:
        targets = [self.array(variable) for variable in values]
        # One loop in C, so that a Ctrl-C comes before all of the copies or after.
        list(map(np.ndarray.__setitem__, targets, repeat(...), values.values()))
        self.initialised.update(values)

    def check_initialised(self, owners: Iterable[Tensor]) -> None:
        missing = [x for x in owners if isinstance(x, Variable) and x not in self.initialised]
        if not missing:
            return
        names = ", ".join(repr(x.name) for x in missing[:5]) + (", ..." if missing[5:] else "")
        cure = "Run global_variables_initializer() in this Session, made after every variable."
        if all(x.optimizer for x in missing):
            cure = (
                f"They are the state of {missing[0].optimizer}, which minimize() built after the "
                "init op. Run variables_initializer(optimizer.variables()), or make "
                "global_variables_initializer() after minimize()."
            )
        raise FailedPreconditionError(
            f"These variables are not initialised: {names}. {cure}{missing[0].built_at}"
        )

    def _streams(self, seeded: bool) -> list[Tensor]:
        streams = (x for x in self._arrays if x.primitive is p.STREAM)
        return [x for x in streams if bool(x.attrs["seeds"]) == seeded]

    def draw_counts(self) -> dict[str, int]:
        """How many times each seeded random op has drawn."""
        return {x.label: int(self._arrays[x]) - _start_of(x) for x in self._streams(seeded=True)}

    def set_draw_counts(self, graph: Graph, counts: Mapping[str, int]) -> None:
        for op in graph.notes["random streams"]:
            if op.attrs["seeds"]:
                self.array(op)[()] = _start_of(op) + counts.get(op.label, 0)

    def reseed(self) -> None:
        """Move each unseeded stream elsewhere, so that forked workers make different draws."""
        for stream in self._streams(seeded=False):
            self._arrays[stream][()] = _start_of(stream)

    def check_open(self) -> None:
        if self._closed:
            raise FailedPreconditionError(
                "This Session is closed, and its variables are gone. Do the work inside its `with` "
                "block, or make a new Session and initialise or restore the variables."
            )

    def close(self) -> None:
        self._closed = True
        self._arrays.clear()
        self.initialised.clear()


def _start_of(stream: Tensor) -> int:
    """A place below 2**62, so that counting on from it cannot overflow."""
    key = np.zeros(1, np.uint64)
    for seed in stream.attrs["seeds"] or [int.from_bytes(os.urandom(8))]:
        key = p.scrambled(key + seed + 0x9E3779B97F4A7C15)
    return int(key[0] >> 2)
