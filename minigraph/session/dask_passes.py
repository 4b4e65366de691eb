"""Runs a program on the chunks of Dask arrays. Dask does all of the scheduling and the transport.

The program is split into passes over the rows, just as it is for tiles. Each pass is one Dask
computation with a task for each chunk, and only its sums come back. What has no rows, the updates
included, is computed here, so nothing is stored until every pass has succeeded.
"""

import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from .. import primitives as p
from ..compiler.numpy_source import NumPyCode
from ..compiler.program import Node, Program, needed
from ..compiler.rows import ChunkRows
from ..compiler.sizes import Size, formula
from ..compiler.tiles import in_passes
from ..compiler.traits import traits
from ..support.dask_values import on_dask
from ..support.errors import UnsupportedError
from . import chunks

_COMBINED_AT_ONCE = 8


@dataclass
class Run:
    """One run's values so far, and what its tasks need to know."""

    values: dict[Node, Any]
    sizes: Sequence[int]
    lengths: tuple[int, ...]
    """The number of rows in each chunk."""
    compiled: bool

    def compute(self, code: NumPyCode) -> None:
        results = code.bind(*self.sizes)(*[self.values[x] for x in code.program.feeds])
        self.values.update(zip(code.program.results, results))


class Passes:
    """`program`, whose feeds `remote` are Dask arrays."""

    def __init__(self, program: Program, remote: Collection[Node], rows: ChunkRows) -> None:
        self._program, self._rows = program, rows
        self._steps: list[tuple[NumPyCode, list[_Tasks]]] = []
        steps: Sequence[Node | Program] = in_passes(program, rows) or program.nodes
        for node in steps:
            if isinstance(node, Node) and any(map(rows.touches, (node, *node.inputs))):
                self._refuse("The op " + node.origin.primitive.name, node.origin)
        for update in program.updates:
            if any(x is not None and rows.touches(x) for x in update):
                self._refuse("Updating", update.variable.origin)

        known, lazy = list(program.feeds), set(remote)
        every_check, checks = set(program.checks), []
        for step in steps:
            if isinstance(step, Node):
                checks += [step] * (step in every_check)
                continue
            tasks = self._tasks_of(step)
            # NumPy code returns copies, so the tasks keep this run's values however late they run.
            sent = dict.fromkeys(x for each in tasks for x in each.feeds if x not in remote)
            before = NumPyCode(Program(known, list(sent), (), checks, program.names))
            self._steps.append((before, tasks))
            known, checks = [*known, *(x for x in step.results if not rows.touches(x))], []
            lazy.update(filter(rows.touches, step.results))
        self._lazy, results = lazy, [x for x in program.results if x not in lazy]
        self._last = NumPyCode(Program(known, results, program.updates, checks, program.names))

    def _tasks_of(self, step: Program) -> list["_Tasks"]:
        """The sums and checks, which run now, and each result that has rows, which waits."""
        rows = self._rows
        sums = [x for x in step.results if not rows.touches(x)]
        waiting = [x for x in step.results if rows.touches(x)]
        # Checks can wait too, unless an update depends on them or the rows are read now anyway.
        updates = any(x.variable.origin.primitive is p.VARIABLE for x in self._program.updates)
        now = bool(sums or (step.checks and (updates or not waiting)))
        tasks = [_Tasks(step, [x], () if now else step.checks, rows) for x in waiting]
        return [_Tasks(step, sums, step.checks, rows), *tasks] if now else tasks

    def _refuse(self, what: str, tensor: Any) -> NoReturn:
        what += " in the gradient of" * (tensor.gradient_of is not None)
        while tensor.gradient_of is not None:
            tensor = tensor.gradient_of
        hint = ""
        if not isinstance(self._rows.count, Size):
            hint = (
                f" Every axis of size {self._rows.count} was taken for the rows, since the graph "
                "depends on that very number. If a placeholder declares it, declare None instead."
            )
        raise UnsupportedError(
            f"{what} {tensor.name!r} needs all of the rows at once, so it cannot run on the chunks "
            "of a Dask array. Rows can be worked on one by one, and reduced by sums, means, "
            "extremes and matmul. If the data fits in memory, feed value.compute()."
            f"{hint}{tensor.built_at}"
        )

    def run(self, run: Run) -> list[Any]:
        for before, tasks in self._steps:
            run.compute(before)
            for each in tasks:
                run.values.update(zip(each.results, each.values(run)))
        results = iter(self._last.bind(*run.sizes)(*map(run.values.get, self._last.program.feeds)))
        return [run.values[x] if x in self._lazy else next(results) for x in self._program.results]


class _Tasks:
    """A task for each chunk, which computes the `results` and `checks` of the pass `step`."""

    def __init__(
        self, step: Program, results: Sequence[Node], checks: Sequence[Node], rows: ChunkRows
    ) -> None:
        given = set(step.feeds)
        used = needed([*results, *checks], lambda x: x not in given)
        inputs = [x for x in used if x in given or x.primitive is p.VARIABLE]
        self._cut = [x for x in inputs if rows.touches(x)]
        self._shared = [x for x in inputs if not rows.touches(x)]
        self.feeds, self.results = [*self._cut, *self._shared], results
        self._rows, self._names = rows, step.names
        self._recipe = chunks.Recipe(Program(self.feeds, results, (), checks, step.names), rows)

    def values(self, run: Run) -> list[Any]:
        """One lazy array that has rows, or else the sums."""
        for node in filter(self._rows.touches, self.results):
            return [self._array(chunks.rows_of_chunk, run, node.shape, node.dtype)]
        # As an array, the tasks get Dask's fusing of the steps that make each chunk.
        tasks = self._array(chunks.results_on_chunk, run, (self._rows.count,), object)
        ways = [(traits(x).combine, x.dtype) for x in self.results]
        combined = dask.delayed(partial(chunks.combined, ways), pure=False)
        parts = list(tasks.to_delayed())
        while len(parts) > 1:
            starts = range(0, len(parts), _COMBINED_AT_ONCE)
            parts = [combined(*parts[at : at + _COMBINED_AT_ONCE]) for at in starts]
        totals = parts[0].compute()
        with np.errstate(all="ignore"):
            return [np.array(x, node.dtype)[()] for x, node in zip(totals, self.results)]

    def _array(self, work: Callable[..., Any], run: Run, shape: tuple[Any, ...], dtype: Any) -> Any:
        """The Dask array whose chunks `work` gives."""
        name, job = (f"{text}-{uuid.uuid4().hex}" for text in ("minigraph", "variables"))
        shared = [run.values[x] for x in self._shared]
        tasks: dict[Any, Any] = {job: chunks.Job(self._recipe, run.sizes, shared, run.compiled)}
        arrays = [self._chunked(run.values[x], self._chunks(x.shape, run)) for x in self._cut]
        for number, length in enumerate(run.lengths):
            blocks = [self._key(x.name, node.shape, number) for x, node in zip(arrays, self._cut)]
            tasks[self._key(name, shape, number)] = (work, job, number, length, *blocks)
        graph = HighLevelGraph.from_collections(name, tasks, arrays)
        meta = np.empty((0,) * len(shape), dtype)
        return dask.array.Array(graph, name, self._chunks(shape, run), meta=meta)

    def _chunks(self, shape: tuple[Any, ...], run: Run) -> tuple[tuple[int, ...], ...]:
        each = [self._rows.per_row(size) for size in shape]
        numbers = formula([x if k is None else k for x, k in zip(shape, each)], self._names)
        return tuple(
            (number,) if k is None else tuple(number * length for length in run.lengths)
            for number, k in zip(numbers(*run.sizes), each)
        )

    def _key(self, name: str, shape: tuple[Any, ...], number: int) -> tuple[Any, ...]:
        return name, *(0 if self._rows.per_row(size) is None else number for size in shape)

    @staticmethod
    def _chunked(value: Any, sizes: tuple[tuple[int, ...], ...]) -> Any:
        return (
            value.rechunk(sizes) if on_dask(value) else dask.array.from_array(value, sizes, False)
        )
