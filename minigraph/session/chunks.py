"""The work on one chunk of a Dask array's rows. This is the part that runs on Dask's workers.

A program cannot be pickled, since it holds a Session's arrays and points into a whole graph. So the
client writes down the steps of one pass, with the variables as feeds, and a worker builds them into
a plan once. The plan has the number of rows as a name, so it serves chunks of every size.
"""

import pickle
import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from .. import primitives as p
from ..compiler import workers
from ..compiler.builder import Builder
from ..compiler.generated import failed_node
from ..compiler.plan import Plan
from ..compiler.program import Node, Program
from ..compiler.rows import Rows
from ..compiler.sizes import Name, example, formula
from ..compiler.traits import TRAITS
from ..core.graph import Graph, Tensor
from ..support.dtypes import DType, float64, int64, to_array
from ..support.errors import FAILURES, ShapeError, located
from ..support.extras import installed
from ..support.recent import Recent

_MOST_PLANS_KEPT = 64


def stand_in(tensor: Tensor, graph: Graph) -> Tensor:
    """A tensor of `graph` that errors quote like `tensor`, whose own graph may be huge."""
    other = graph.apply(p.PLACEHOLDER, shape=tensor.dims, dtype=tensor.dtype, name=tensor.label)
    other.defined_at = tensor.defined_at
    return other


def _portable(primitive: p.Primitive) -> Any:
    """A user's own primitive may be from a notebook, where a worker cannot look it up by name."""
    if primitive in TRAITS or primitive.kind == "source":
        return primitive
    return {x: getattr(primitive, x) for x in ("name", "value", "shape", "kind", "takes", "gives")}


class Recipe:
    """`program`, which keeps rows apart or adds them up, in a form that can travel."""

    def __init__(self, program: Program, rows: Rows) -> None:
        chunk = Name("chunk", example(rows.count), set())
        program = rows.for_any_number(program, chunk)
        nodes = [*program.feeds, *program.stored, *program.nodes]
        place, computed = {node: at for at, node in enumerate(nodes)}, set(program.nodes)
        graph, steps = Graph(), []
        origins = {x: stand_in(x, graph) for x in dict.fromkeys(node.origin for node in nodes)}
        for x in nodes:
            given = (x.shape, x.dtype, x.value) if x not in computed else None
            inputs = [place[source] for source in x.inputs]
            steps.append((_portable(x.primitive), inputs, x.attrs, given, origins[x.origin]))
        parts = [[place[x] for x in y] for y in (program.feeds, program.results, program.checks)]
        self.token = uuid.uuid4().hex
        self._pickled = cloudpickle.dumps((steps, parts, program.names))

    def program(self) -> Program:
        """Its last feed is the chunk's number, and its last name is the chunk's size."""
        steps, parts, names = pickle.loads(self._pickled)
        builder, nodes = Builder(), list[Node]()
        builder.origin = Graph().apply(p.PLACEHOLDER, shape=(), dtype=int64, name="chunk_number")
        number = builder.source(p.PLACEHOLDER, (), int64)
        for record, places, attrs, given, builder.origin in steps:
            primitive = p.Primitive(**record) if isinstance(record, dict) else record
            # Mixing in the number gives each chunk draws of its own, the same in every pass.
            inputs = [nodes[at] for at in places] + [number] * (primitive is p.RANDOM)
            if given:
                nodes.append(builder.source(primitive, *given))
            else:
                nodes.append(builder.apply(primitive, *inputs, **attrs))
        builder.close()
        feeds, results, checks = ([nodes[at] for at in places] for places in parts)
        return Program([*feeds, number], results, (), checks, names)


class _Kept(threading.local):
    """A plan serves one thread at a time, so each of a worker's threads keeps its own."""

    def __init__(self) -> None:
        self.plans: Recent[Plan] = Recent(_MOST_PLANS_KEPT)


_kept = _Kept()


@dataclass
class Job:
    """All that the chunks of one pass in one run share. It goes to each worker once."""

    recipe: Recipe
    sizes: Sequence[int]
    values: Sequence[Any]
    """Those of the feeds without rows, which follow the feeds with them."""
    compiled: bool
    """The client decides, so that a result's bits do not depend on what a worker ran before."""


def results_on_chunk(job: Job, number: int, rows: int, *blocks: Any) -> list[Any]:
    key, sizes = (job.recipe.token, job.compiled), (*job.sizes, rows)
    plan = _kept.plans.recall(key) or _kept.plans.keep(key, _plan_of(job))
    fed = [_checked(*pair, plan.program.names, sizes) for pair in zip(blocks, plan.program.feeds)]
    try:
        with workers.alone():  # Dask has a task for each core already.
            return list(plan.runner(*sizes).bind(*sizes)(*fed, *job.values, np.int64(number)))
    except FAILURES as error:
        node = failed_node(error)
        raise located(error, node.origin) if node else error from None


def rows_of_chunk(job: Job, number: int, rows: int, *blocks: Any) -> Any:
    return results_on_chunk(job, number, rows, *blocks)[0]


def _plan_of(job: Job) -> Plan:
    if not (job.compiled and installed("llvmlite")):
        return Plan(job.recipe.program(), compiled=False)
    from ..compiler.kernels import works

    return Plan(job.recipe.program(), compiled=works())


def _checked(block: Any, feed: Node, names: Sequence[Name], sizes: Sequence[int]) -> Any:
    """Dask does not hold a chunk to the shape and dtype that its array declares. A plan must."""
    array, shape = to_array(block, feed.dtype), formula(feed.shape, names)(*sizes)
    if array.shape != shape:
        raise ShapeError(
            f"A chunk has shape {array.shape}, but its Dask array says {shape}. Pass the right "
            f"`chunks` to map_blocks(), or call compute_chunk_sizes().{feed.origin.built_at}"
        )
    return array


def combined(ways: Sequence[tuple[Any, DType]], *parts: Sequence[Any]) -> list[Any]:
    """The sums of several chunks as one, added in order. Floats go on in float64."""
    totals = []
    for (combine, dtype), (first, *rest) in zip(ways, zip(*parts)):
        total = np.array(first, float64 if dtype.kind == "f" else dtype)
        with np.errstate(all="ignore"):
            for part in rest:
                combine(total, part, out=total)
        totals.append(total)
    return totals
