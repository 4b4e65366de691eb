"""A run whose feeds are Dask arrays. This module loads only when one is fed.

It is planned like any other, and cut into passes over the rows just as it would be for tiles. Each
pass is one Dask computation with a task for each chunk, and only its sums come back. What has no
rows, the updates included, is computed here, so nothing is stored until every pass has succeeded.
"""

import math
import operator
import uuid
from collections import ChainMap
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import cloudpickle
import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from .. import primitives as p
from ..autodiff.marks import forward_owner
from ..compiler.cache import Query
from ..compiler.numpy_source import NumPyCode
from ..compiler.plan import Plan
from ..compiler.program import Extents, Node, Program, needed
from ..compiler.rows import Rows
from ..compiler.sizes import Extent, Polynomial, formula
from ..compiler.specialise import Specialiser
from ..compiler.tiles import Pass, in_passes
from ..control.branches import COND
from ..core import Operation, Tensor
from ..core.dtypes import int64, string
from ..core.errors import ShapeError, UnsupportedError
from ..support.arguments import listed
from ..support.dask_values import check_one_shuffle, on_dask
from . import chunks, feeds
from .store import VariableStore

_COMBINED_AT_ONCE = 8


class _Specialiser(Specialiser):
    """Recasts two things that would otherwise need all of the rows at once."""

    def call(self, node: Tensor, values: Any) -> Sequence[Node]:
        """A branch that uses rows gets a plan for each side, as a shape does for each value."""
        sizes = (size for x in node.inputs for size in values[x].shape)
        outermost = node.primitive is COND and self.first_inner_id == math.inf
        if outermost and any(isinstance(size, Polynomial) for size in sizes):
            holds = self.size(node.inputs[0], values[node.inputs[0]].cast(int64))
            values = ChainMap({node.inputs[0]: self.builder.constant(np.array(holds != 0))}, values)
        return super().call(node, values)

    def row_sums(self, values: Sequence[Node], indices: Sequence[Node], size: int) -> list[Node]:
        """It lists as many rows as the table has, which makes both lists sums over the chunks."""

        def table(terms: Sequence[Node]) -> Node:
            scatters = (x.apply(p.SCATTER, i, axis=0, size=size) for x, i in zip(terms, indices))
            return reduce(operator.add, scatters)

        if not size:
            return super().row_sums(values, indices, size)
        one = self.builder.size(1, int64)
        reads = table([one.apply(p.BROADCAST, shape=x.shape) for x in indices])
        # In place of a row that was not read, it lists one that was.
        every_row = self.builder.apply(p.RANGE, size=size, dtype=int64)
        rows = reads.apply(p.GREATER, 0).apply(p.WHERE, every_row, reads.apply(p.ARGMAX, axis=0))
        return [table(values).apply(p.GATHER, rows, axis=0), rows]


class DaskQuery(Query):
    specialiser = _Specialiser

    def __init__(
        self, wanted: Sequence[Tensor | Operation], fed: Sequence[Tensor], store: VariableStore
    ) -> None:
        super().__init__(wanted, fed)
        self.first_sizes = None  # A width that equals the number of rows must not share its symbol.
        self._store = store
        self._code: WeakKeyDictionary[Plan, dict[Extent, NumPyCode]] = WeakKeyDictionary()

    def run_plan(self, plan: Plan, sizes: Sequence[int], values: Sequence[Any]) -> Sequence[Any]:
        program, fed = plan.program, dict(zip(plan.program.feeds, values))
        self._store.check_initialised(x.origin for x in program.stored if x.primitive is p.VARIABLE)
        axes = {x: feeds.row_axis(x.origin, value) for x, value in fed.items() if on_dask(value)}
        if len({x.shape[axis] for x, axis in axes.items()}) > 1:
            found = ", ".join(f"{fed[x].shape[at]} for {x.origin.name!r}" for x, at in axes.items())
            raise ShapeError(
                "The Dask arrays of one run need one number of rows, which their placeholders "
                f"declare as None. They have {found}."
            )
        check_one_shuffle({repr(x.origin.name): fed[x] for x in axes})
        # The largest feed stays where it lies, and the others are cut to match.
        largest = max(axes, key=lambda x: fed[x].nbytes)
        made, count = self._code.setdefault(plan, {}), largest.shape[axes[largest]]
        if count not in made:
            made[count] = _in_passes(program, Rows(count, on_dask=True))
        for part in made[count].parts:
            assert isinstance(part, DaskPass)
            part.lengths = _two_rows_or_more(fed[largest].chunks[axes[largest]])
            part.compiled = plan.compiled
        results = made[count].bind(*sizes)(*values)
        self._store.initialised.update(x.variable.origin for x in program.updates)
        return results


def _two_rows_or_more(lengths: Sequence[int]) -> tuple[int, ...]:
    """A plan serves any number of rows from 2 up, so a shorter chunk joins its neighbour."""
    joined: list[int] = []
    for length in map(int, lengths):
        joined.append(length + (joined.pop() if joined and joined[-1] < 2 else 0))
    return tuple(joined) if joined[-1] >= 2 else (*joined[:-2], sum(joined[-2:]))


def _in_passes(program: Program, rows: Rows) -> NumPyCode:
    steps: Sequence[Node | Program] = in_passes(program, rows) or program.nodes
    for node in steps:
        if isinstance(node, Node) and any(map(rows.touches, (node, *node.inputs))):
            _refuse("The op " + node.origin.primitive.name, node.origin, rows)
    for update in program.updates:
        if any(x is not None and rows.touches(x) for x in update):
            _refuse("Updating", update.variable.origin, rows)
    updates = any(x.variable.origin.primitive is p.VARIABLE for x in program.updates)
    parts = [x if isinstance(x, Node) else _passes(x, rows, updates) for x in steps]
    return NumPyCode(program, [x for part in parts for x in listed(part)])


def _refuse(what: str, tensor: Tensor, rows: Rows) -> NoReturn:
    if tensor.owner is not None:
        what += " in the gradient of"
    tensor, cure = forward_owner(tensor), ""
    if isinstance(rows.count, int):
        cure = (
            f" Every axis of size {rows.count} was taken for the rows, since the graph depends on "
            "that very number. If a placeholder declares it, declare None instead."
        )
    raise UnsupportedError(
        f"{what} {tensor.name!r} needs all of the rows at once, so it cannot run on the chunks "
        "of a Dask array. Rows can be worked on one by one, and reduced by sums, means, "
        f"extremes and matmul. If the data fits in memory, feed value.compute().{cure}"
        f"{tensor.built_at}"
    )


def _passes(step: Program, rows: Rows, updates: bool) -> list["DaskPass"]:
    """One for the sums and checks, which runs now, and a lazy one for each result that has rows."""
    sums = [x for x in step.results if not rows.touches(x)]
    lazy = [x for x in step.results if rows.touches(x)]
    # Checks can wait too, unless an update depends on them or the rows are read now anyway.
    now = bool(sums or (step.checks and (updates or not lazy)))
    passes = [DaskPass(step, [x], () if now else step.checks, rows) for x in lazy]
    return [DaskPass(step, sums, step.checks, rows), *passes] if now else passes


class DaskPass(Pass):
    """A task for each chunk, which computes the `results` and `checks` of the pass `step`."""

    kind = "dask"
    lengths: tuple[int, ...]
    """The number of rows in each chunk of the present run."""
    compiled: bool

    def __init__(
        self, step: Program, results: Sequence[Node], checks: Sequence[Node], rows: Rows
    ) -> None:
        # The variables are feeds too, since a worker has none of its own.
        used = needed([*results, *checks], stop_at=step.feeds)
        inputs = [x for x in used if x in step.feeds or x.primitive is p.VARIABLE]
        inputs.sort(key=rows.touches, reverse=True)
        super().__init__(Program(inputs, results, (), checks, step.symbols), rows)
        # With its nodes in order first, pickle follows no long chain.
        self._pickled = cloudpickle.dumps((self.tile.nodes, self.tile))
        self._token = uuid.uuid4().hex

    def bind(self, *sizes: int) -> Callable[..., Sequence[Any]]:
        return partial(self._run, sizes)

    def _run(self, sizes: Sequence[int], *values: Any) -> list[Any]:
        """One lazy array that has rows, or else the sums."""
        results = self.program.results
        if results and self.rows.touches(results[0]):
            return [self._array(sizes, values, results[0])]
        ways = [x.primitive.combine for x in results]
        combined = dask.delayed(partial(chunks.combined_chunks, ways), pure=False)
        # As an array, the tasks get Dask's fusing of the steps that make each chunk.
        parts = list(self._array(sizes, values, None).to_delayed())
        while len(parts) > 1:
            starts = range(0, len(parts), _COMBINED_AT_ONCE)
            parts = [combined(*parts[at : at + _COMBINED_AT_ONCE]) for at in starts]
        return [np.array(x, node.dtype)[()] for x, node in zip(parts[0].compute(), results)]

    def _array(self, sizes: Sequence[int], values: Sequence[Any], lazy: Node | None) -> Any:
        """The Dask array of a result that has rows, or one whose chunks are lists of sums."""
        work = chunks.rows_of_chunk if lazy else chunks.results_on_chunk
        shape, dtype = (lazy.shape, lazy.dtype) if lazy else ((self.rows.count,), string)
        name, job = (f"{text}-{uuid.uuid4().hex}" for text in ("minigraph", "variables"))
        cut = [x for x in self.program.feeds if self.rows.touches(x)]
        # With copies, the tasks keep this run's values however late they run.
        values = [x if on_dask(x) else np.array(x) for x in values]
        shared = chunks.Job(self._token, self._pickled, sizes, values[len(cut) :], self.compiled)
        arrays = [_chunked(value, self._chunks(x.shape, sizes)) for x, value in zip(cut, values)]
        tasks: dict[Hashable, object] = {job: shared}
        for number, length in enumerate(self.lengths):
            blocks = [self._key(x.name, node.shape, number) for x, node in zip(arrays, cut)]
            tasks[self._key(name, shape, number)] = (work, job, number, length, *blocks)
        graph = HighLevelGraph.from_collections(name, tasks, arrays)
        meta = np.empty((0,) * len(shape), dtype)
        return dask.array.Array(graph, name, self._chunks(shape, sizes), meta=meta)

    def _chunks(self, shape: Extents, sizes: Sequence[int]) -> tuple[tuple[int, ...], ...]:
        each = [self.rows.per_row(size) for size in shape]
        numbers = formula(
            [x if k is None else k for x, k in zip(shape, each)], self.program.symbols
        )
        return tuple(
            (number,) if k is None else tuple(number * length for length in self.lengths)
            for number, k in zip(numbers(*sizes), each)
        )

    def _key(self, name: str, shape: Extents, number: int) -> Hashable:
        return name, *(0 if self.rows.per_row(size) is None else number for size in shape)


def _chunked(value: Any, sizes: tuple[tuple[int, ...], ...]) -> Any:
    return value.rechunk(sizes) if on_dask(value) else dask.array.from_array(value, sizes, False)
