"""A compiled program, and the two ways to call it: for one step, or for a sweep of many.

Machine code checks nothing, so everything that goes into its table is made or checked here.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..dtypes import Array
from . import native
from .emit import Emitted, define
from .failures import check_size
from .kernel_source import HEADER, KernelSource
from .program import Node, Program, Region

# More scratch memory than this is taken for each call, so that idle plans hold little.
_SCRATCH_KEPT_BYTES = 2**19
_SIZE, _SCRATCH = HEADER.index("size"), HEADER.index("scratch")


class Kernel:
    def __init__(
        self, program: Program, layouts: Mapping[Node, tuple[int, ...]] | None = None
    ) -> None:
        for node in program.nodes:
            check_size(node.shape, node.nbytes, node.origin)
        self.program = program
        self._written = KernelSource(program, layouts or {})
        self.source = self._written.text
        self._native = native.compiled(self.source)

    def for_layouts(self, layouts: Mapping[Node, tuple[int, ...]]) -> "Kernel":
        """The same program, for sweeps over feeds with these strides."""
        return Kernel(self.program, layouts)

    @cached_property
    def region(self) -> Region:
        return Region("kernel", self.program, self.run, self.source, self._written.groups)

    @cached_property
    def run(self) -> Callable[..., Sequence[Any]]:
        """The program as a function, like `Emitted.run`. One thread at a time may call it."""
        program, table = self.program, np.array(self._written.table, np.int64)
        namespace: dict[str, Any] = {
            "address": table.ctypes.data,
            "contiguous": np.ascontiguousarray,
            "empty": np.empty,
            "kernel": self,
            "native": self._native,
            "table": table.data,
        }
        lines = []

        def enter(name: str, slot: int, shape: tuple[int, ...], dtype: Any, kept: bool) -> None:
            namespace[f"{name}_dtype"] = dtype
            if kept:
                namespace[f"{name}_kept"] = np.empty(shape, dtype)
                table[slot] = id(namespace[f"{name}_kept"])
            else:
                made = f"contiguous({name}, " if name.startswith("x") else f"empty({shape}, "
                lines.extend([f"{name} = {made}{name}_dtype)", f"table[{slot}] = id({name})"])

        size = self._written.scratch_bytes
        enter("scratch", _SCRATCH, (size,), np.uint8, kept=size <= _SCRATCH_KEPT_BYTES)
        feeds = [f"x{at}" for at in range(len(program.feeds))]
        results = [f"y{at}" for at in range(len(program.results))]
        nodes = dict(zip(feeds + results, [*program.feeds, *program.results]))
        for (name, node), slot in zip(nodes.items(), self._written.slots):
            enter(name, slot, node.shape, node.dtype, kept=not node.shape)
        lines += [f"{x}_kept[()] = {x}" for x in feeds if not nodes[x].shape]
        returned = "".join(f"{y}, " if nodes[y].shape else f"{y}_kept[()], " for y in results)
        lines += [
            f"if native(address): return ({returned})",
            f"return kernel.retry({', '.join(feeds)})",
        ]
        source = "\n    ".join([f"def run({', '.join(feeds)}):", *lines])
        function: Callable[..., Sequence[Any]] = define(source, "run", namespace)
        return function

    @cached_property
    def retry(self) -> Callable[..., Sequence[Any]]:
        """A kernel only knows that some check failed. NumPy code raises the error for it."""
        return Emitted(self.program, self.program.nodes).run

    def sweep(
        self,
        feeds: Sequence[Array],
        row_axes: Sequence[int | None],
        size: int,
        results: Sequence[Array],
    ) -> Callable[[int, int, int, int, int], int]:
        """A function of the first five entries of `HEADER`, which returns the steps completed.

        Each step takes `size` rows from the feeds that have a row axis, and fills the next stretch
        of each result. Sweeps share no memory, so each thread can have one.
        """
        table = np.array(self._written.table, np.int64)
        scratch = np.empty(self._written.scratch_bytes, np.uint8)
        table[_SIZE], table[_SCRATCH] = size, id(scratch)
        pitches = [0 if axis is None else x.strides[axis] for x, axis in zip(feeds, row_axes)]
        pitches += [node.nbytes for node in self.program.results]
        arrays = [*feeds, *results]
        for slot, array, pitch in zip(self._written.slots, arrays, pitches, strict=True):
            table[slot], table[slot + 1] = id(array), pitch
        return _Sweep(self._native, table, (self, scratch, arrays)).take


class _Sweep:
    def __init__(self, function: Callable[[int], int], table: Array, kept_alive: Any) -> None:
        self._function, self._kept_alive = function, kept_alive
        self._table, self._address = table.data, table.ctypes.data

    def take(self, first_row: int, period: int, batch: int, steps: int, first_result: int) -> int:
        table = self._table
        table[0], table[1], table[2], table[3], table[4] = (
            first_row,
            period,
            batch,
            steps,
            first_result,
        )
        return self._function(self._address)
