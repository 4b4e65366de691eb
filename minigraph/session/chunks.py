"""The work on one chunk of a Dask array's rows. This is the part that runs on Dask's workers.

A worker makes a plan of each pass once. It has the number of rows as a symbol, so it serves chunks
of every size.
"""

import pickle
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.plan import Plan
from ..compiler.program import Node
from ..compiler.sizes import Symbol, formula
from ..compiler.tiles import combined
from ..core import Array
from ..core.dtypes import to_array
from ..core.errors import ShapeError
from ..support.caches import LRUCache
from ..support.extras import installed

_MOST_PLANS_KEPT = 64


class _Plans(threading.local):
    """A plan serves one thread at a time, so each of a worker's threads keeps its own."""

    def __init__(self) -> None:
        self.kept: LRUCache[Plan] = LRUCache(_MOST_PLANS_KEPT)


_plans = _Plans()


@dataclass
class Job:
    """All that the chunks of one pass in one run share. It goes to each worker once."""

    token: str
    pickled_program: bytes
    sizes: Sequence[int]
    values: Sequence[Array]
    """Those of the feeds without rows, which follow the feeds with them."""
    compiled: bool
    """The client decides, so that a result's bits do not depend on what a worker ran before."""


def results_on_chunk(job: Job, number: int, rows: int, *blocks: Array) -> list[Array]:
    key, sizes = (job.token, job.compiled), (*job.sizes, rows)
    plan = _plans.kept.recall(key) or _plans.kept.keep(key, _plan_of(job))
    fed = [_checked(*pair, plan.program.symbols, sizes) for pair in zip(blocks, plan.program.feeds)]
    return list(plan.runner(*sizes).bind(*sizes)(*fed, *job.values, np.int64(number)))


def rows_of_chunk(job: Job, number: int, rows: int, *blocks: Array) -> Array:
    return results_on_chunk(job, number, rows, *blocks)[0]


def _plan_of(job: Job) -> Plan:
    _, program = pickle.loads(job.pickled_program)
    compiled = job.compiled and installed("llvmlite")
    if compiled:
        from ..compiler.kernels import works

        compiled = works()
    return Plan(program, compiled, threads=1)  # Dask has a task for each core already.


def _checked(block: Array, feed: Node, symbols: Sequence[Symbol], sizes: Sequence[int]) -> Array:
    """Dask does not hold a chunk to the shape and dtype that its array declares. A plan must."""
    array, shape = to_array(block, feed.dtype), formula(feed.shape, symbols)(*sizes)
    if array.shape != shape:
        raise ShapeError(
            f"A chunk has shape {array.shape}, but its Dask array says {shape}. Pass the right "
            f"`chunks` to map_blocks(), or call compute_chunk_sizes().{feed.origin.built_at}"
        )
    return array


def combined_chunks(ways: Sequence[Any], *parts: Sequence[Array]) -> list[Array]:
    with np.errstate(all="ignore"):
        return [combined(way, np.stack(each), wide=True) for way, each in zip(ways, zip(*parts))]
