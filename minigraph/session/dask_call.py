"""A run whose feeds are Dask arrays. It is planned like any other, and then goes by `Passes`.

This module loads only when a Dask collection is fed.
"""

import math
from collections.abc import Container, Mapping, Sequence
from functools import partial, reduce
from operator import add
from typing import Any
from weakref import WeakKeyDictionary

import dask.array
import numpy as np

from .. import primitives as p
from ..compiler.plan import Plan
from ..compiler.program import Node
from ..compiler.rows import ChunkRows
from ..compiler.sizes import Size
from ..compiler.specialise import Specialiser
from ..core.graph import Graph, Tensor
from ..support.dask_values import on_dask
from ..support.dtypes import int64
from ..support.errors import FAILURES, ShapeError, UnsupportedError
from . import chunks, feeds
from .call import Call
from .dask_passes import Passes, Run
from .plans import Context, Planner


def as_array(tensor: Tensor, value: Any) -> Any:
    """A Dask collection as an array of known shape, in a dtype that a plan takes for `tensor`."""
    array = value.to_dask_array() if hasattr(value, "to_dask_array") else dask.array.asarray(value)
    if math.isnan(array.size):
        array = array.copy().compute_chunk_sizes()
    if not array.ndim or array.shape[_row_axis(tensor, array)] < 2:
        raise ShapeError(
            f"The Dask array for {tensor.name!r} has shape {array.shape}, which is too few rows to "
            f"share out. Feed value.compute().{tensor.built_at}"
        )
    if feeds.plan_converts(tensor, array.dtype):
        return array
    convert = partial(feeds.to_dtype_of, chunks.stand_in(tensor, Graph()))
    return array.map_blocks(convert, meta=np.empty((0,) * array.ndim, tensor.dtype))


def _row_axis(tensor: Tensor, array: Any) -> int:
    axis = feeds.batch_axis(tensor)
    return axis if axis < array.ndim else 0


class DaskCall(Call):
    def __init__(self, context: Context, fetches: Any, fed: Sequence[Tensor]) -> None:
        if not context.compile:
            raise UnsupportedError(
                "Session(compile=False) works on whole arrays, so it cannot take a Dask array. Use "
                "a plain Session(), or if the data fits in memory, feed value.compute()."
            )
        super().__init__(context, fetches, fed)
        self._planner = _Planner(context, self.wanted, fed)

    def run(self, values: Sequence[Any]) -> Any:
        """`values` are converted, and the caller holds the Session's lock."""
        plan, sizes, _ = self.choose(values, regardless=True)
        if plan is None:
            raise UnsupportedError(
                "This run cannot take a Dask array, because only the interpreter can do it, as "
                "when a shape inside a loop or a branch depends on a value."
            )
        try:
            results = iter(self._planner.run(plan, sizes, values))
        except FAILURES as error:
            self._learn_or_raise(error, values)
            return self.run(values)
        self.context.store.initialised.update(x.variable.origin for x in plan.program.updates)
        plan.forgone += plan.costs.at(*sizes).saving
        return self.nested([next(results) if x.has_value else None for x in self.wanted])


class _Specialiser(Specialiser):
    """Recasts two things that would otherwise need all of the rows at once."""

    def _translate(self, tensor: Tensor, nodes: Mapping[Tensor, Any], read: Container[Any]) -> Any:
        if tensor.primitive is p.COND and self.first_inner_id == math.inf:
            nodes = self._with_branch_chosen(tensor, nodes)
        node = super()._translate(tensor, nodes, read)
        listed = "scatters" in vars(tensor) and node.size != 0
        return self._for_whole_table(tensor, nodes) if listed else node

    def _with_branch_chosen(
        self, cond: Tensor, nodes: Mapping[Tensor, Any]
    ) -> Mapping[Tensor, Any]:
        """A branch that uses rows gets a plan for each side, as a shape does for each value."""
        if not any(isinstance(size, Size) for x in cond.inputs for size in nodes[x].shape):
            return nodes
        condition = cond.inputs[0]
        holds = self._size(condition, nodes[condition].cast(int64))
        return {x: nodes[x] for x in cond.inputs} | {
            condition: self.builder.constant(np.array(holds != 0))
        }

    def _for_whole_table(self, tensor: Tensor, nodes: Mapping[Tensor, Any]) -> Node:
        """An optimizer that steps only some rows of a table lists each index that `gather` read,
        and its gradient. Here both lists are as long as the table, which makes them sums."""
        size, scatters = vars(tensor)["scatters"]

        def table(values: Node, indices: Node) -> Node:
            if tensor.dtype.kind != "f":
                values = self.builder.size(1, int64).apply(p.BROADCAST, shape=indices.shape)
            return values.apply(p.SCATTER, indices, axis=0, size=size)

        total = reduce(add, (table(nodes[x], nodes[indices]) for x, indices in scatters))
        if tensor.dtype.kind == "f":
            return total
        # A row that was not read has a gradient of 0, which is listed under a row that was.
        every_row = self.builder.apply(p.RANGE, size=size, dtype=int64)
        return total.apply(p.GREATER, 0).apply(p.WHERE, every_row, total.apply(p.ARGMAX, axis=0))


class _Planner(Planner):
    specialiser = _Specialiser

    def __init__(self, context: Context, wanted: Sequence[Tensor], fed: Sequence[Tensor]) -> None:
        super().__init__(context, wanted, fed)
        self._first_sizes = None  # A width that equals the number of rows must not share its name.
        self._passes: WeakKeyDictionary[Plan, dict[Any, Passes]] = WeakKeyDictionary()

    def run(self, plan: Plan, sizes: Sequence[int], values: Sequence[Any]) -> Sequence[Any]:
        program = plan.program
        self.context.store.check_initialised(
            x.origin for x in program.stored if x.primitive is p.VARIABLE
        )
        fed = dict(zip(program.feeds, values))
        axes = {x: _row_axis(x.origin, value) for x, value in fed.items() if on_dask(value)}
        if len({x.shape[axis] for x, axis in axes.items()}) > 1:
            found = ", ".join(f"{fed[x].shape[at]} for {x.origin.name!r}" for x, at in axes.items())
            raise ShapeError(
                "The Dask arrays of one run need one number of rows, which their placeholders "
                f"declare as None. They have {found}."
            )
        # The largest feed stays where it lies, and the others are cut to match.
        largest = max(axes, key=lambda x: fed[x].nbytes)
        made, remote = self._passes.setdefault(plan, {}), tuple(axes)
        if remote not in made:
            made[remote] = Passes(program, remote, ChunkRows(largest.shape[axes[largest]]))
        lengths = _two_rows_or_more(fed[largest].chunks[axes[largest]])
        return made[remote].run(Run(fed, sizes, lengths, plan.compiled))


def _two_rows_or_more(lengths: Sequence[int]) -> tuple[int, ...]:
    """A plan serves any number of rows from 2 up, so a shorter chunk joins its neighbour."""
    joined: list[int] = []
    for length in map(int, lengths):
        joined.append(length + (joined.pop() if joined and joined[-1] < 2 else 0))
    return tuple(joined) if joined[-1] >= 2 else (*joined[:-2], sum(joined[-2:]))
