"""`Session.run_epochs`: the minibatch loop, with as little Python in it as the step allows.

The rows arrive in blocks: the user's own arrays where those can be read in place, or else a buffer
of bounded size that is filled in shuffled order. A stepper takes steps over a block. If the plan
is one kernel it takes thousands in a call, and otherwise it loops here.
"""

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..compiler.limits import check_size
from ..compiler.sizes import formula
from ..core import Array, Operation, Shape, Tensor
from ..core.errors import InvalidArgumentError, ShapeError, UnsupportedError
from ..support.dask_values import on_dask
from ..support.extras import installed, require
from . import feeds
from .call import Call

_BUFFER_BYTES = 2**20
# Smaller data is converted once, not once an epoch.
_CONVERTED_WHOLE_BYTES = 2**22
# Python sees Ctrl-C, and other threads get their turn, only between calls of a kernel.
_MICROSECONDS_A_CALL = 30_000


class _Block(NamedTuple):
    """`passes` passes over `rows` rows, each starting `stride` rows after the one before."""

    rows: int
    passes: int
    stride: int


def run_epochs(
    call: Call,
    data: Sequence[Any],
    fixed: Sequence[Any],
    epochs: int,
    batch_size: int | None,
    shuffle: bool,
    seed: int | None,
    progress: bool | None,
) -> Any:
    tables = [_table(tensor, value) for tensor, value in zip(call.fed, data)]
    fixed = list(map(feeds.converted, call.fed[len(data) :], fixed))
    rows = _row_count(call.fed, tables)
    epochs = _count("epochs", epochs, least=0)
    batch = rows if batch_size is None else min(rows, _count("batch_size", batch_size, least=1))
    full, short = divmod(rows, batch)
    steps = epochs * (full + bool(short))

    lazy = any(map(on_dask, [*tables, *fixed]))
    if lazy and (shuffle or batch < rows):
        raise UnsupportedError(
            "On Dask each step takes all of the rows, so leave out batch_size and shuffle. For "
            "minibatches, call run_epochs() on one chunk after another: value.blocks[i].compute()."
        )
    pairs = zip(tables, call.fed)
    ready = lazy or all(x.flags.c_contiguous and x.dtype == tensor.dtype for x, tensor in pairs)
    if shuffle or not (ready or batch * _row_bytes(tables) > _BUFFER_BYTES):
        arrays, blocks = _buffered(call.fed, tables, epochs, batch, shuffle, seed)
    else:
        arrays, blocks = tables, iter([_Block(rows, epochs, 0)])

    with _progress_bar(steps, progress) as advance:
        main = _Stepper(call, arrays, fixed, batch, epochs * full, advance)
        last = _Stepper(call, arrays, fixed, short, epochs, advance) if short else None
        for block in blocks:
            batches, left = divmod(block.rows, batch)
            if last is not None and left:
                for at in range(block.passes):
                    main.take(at * block.stride, batches, batches)
                    last.take(at * block.stride + block.rows - left, 1, 1)
            else:
                count = batches * block.passes
                main.take(0, count if block.stride else batches, count)

    columns = iter(main.results if last is None else map(_interleaved, main.results, last.results))
    results: list[Any] = [None if isinstance(x, Operation) else next(columns) for x in call.wanted]
    return call.nested([list(x) if getattr(x, "ndim", 0) > 1 else x for x in results])


class _Stepper:
    """Takes the steps that have one batch size, and keeps their results."""

    def __init__(
        self,
        call: Call,
        arrays: Sequence[Array],
        fixed: Sequence[Any],
        batch: int,
        steps: int,
        advance: Callable[[int], object],
    ) -> None:
        self.call, self.arrays, self.fixed, self.batch = call, arrays, fixed, batch
        self.advance, self.done = advance, 0
        with call.store.lock:
            first = call.converted([*(array[:batch] for array in arrays), *fixed])
            plan, sizes, by_shapes_alone = call.choose(first, steps)
            plan = None if any(map(on_dask, first)) else plan
            kernel: Any = plan.runner(*sizes) if plan and by_shapes_alone else None
        valued = [x for x in call.wanted if isinstance(x, Tensor)]
        self.sweep, self.steps_a_call = None, 1
        if plan is None:
            self.results: list[Any] = [_column(steps, x.dims, x, stacked=False) for x in valued]
            return
        exact = all(x.dtype == node.dtype for x, node in zip(arrays, plan.program.feeds))
        in_place = exact and all(x.flags.c_contiguous and x.flags.aligned for x in arrays)
        sweeps = in_place and hasattr(kernel, "sweep")
        shapes = formula([x.shape for x in plan.program.results], plan.program.symbols)(*sizes)
        self.results = [_column(steps, shape, x, sweeps) for shape, x in zip(shapes, valued)]
        if sweeps:
            fed = [*arrays, *(np.require(x, requirements=["C", "A"]) for x in fixed)]
            strides = [x.strides[0] for x in arrays] + [0] * len(fixed)
            pitches = [x[:1].nbytes for x in self.results]
            self.sweep = kernel.sweep(sizes, fed, strides, batch, self.results, pitches)
        cost = plan.costs.at(*sizes)
        microseconds = (cost.kernel if sweeps else cost.numpy) + 0.1
        self.steps_a_call = max(1, int(_MICROSECONDS_A_CALL / microseconds))

    def take(self, first_row: int, period: int, steps: int) -> None:
        """`steps` steps, cycling through the `period` batches that start at `first_row`."""
        taken = 0
        while taken < steps:
            wanted, count = min(steps - taken, self.steps_a_call), 0
            if self.sweep is not None:
                with self.call.store.lock:
                    self.call.store.check_open()
                    count = self.sweep(first_row, period, taken % period, wanted, self.done)
                self.done += count
                # A kernel stops before a step that fails, so that running it here can say why.
                wanted = min(wanted, count + 1)
            for at in range(count, wanted):
                self._one(first_row + (taken + at) % period * self.batch)
            taken += wanted
            self.advance(wanted)

    def _one(self, row: int) -> None:
        rows = slice(row, row + self.batch)
        run = self.call.entry or self.call.look_up
        values = run(*[array[rows] for array in self.arrays], *self.fixed)
        if self.results:
            present = [value for value in self.call.flattened(values) if value is not None]
            for at, value in enumerate(present):
                column = self.results[at]
                if isinstance(column, np.ndarray) and column.shape[1:] != np.shape(value):
                    # A shape that depends on values has changed, so the results are not alike.
                    column = self.results[at] = list(column)
                    self.sweep = None
                column[self.done] = value
        self.done += 1


def _column(steps: int, shape: Shape, tensor: Tensor, stacked: bool) -> Array | list[Any]:
    """Room for each step's value of `tensor`, whose `shape` may be partly unknown."""
    whole = (steps, *(1 if size is None else size for size in shape or ()))
    check_size(whole, tensor.dtype, tensor)
    return np.empty(whole, tensor.dtype) if stacked or not shape else [None] * steps


def _interleaved(main: Array | list[Any], last: Array | list[Any]) -> Array | list[Any]:
    """The results of the full batches, with that of the short one after each epoch's."""
    full = len(main) // max(len(last), 1)
    if isinstance(main, np.ndarray) and main.ndim == 1:
        return np.column_stack([main.reshape(len(last), full), last]).ravel()
    return [x for at, end in enumerate(last) for x in (*main[at * full : (at + 1) * full], end)]


def _buffered(
    tensors: Sequence[Tensor],
    tables: Sequence[Array],
    epochs: int,
    batch: int,
    shuffle: bool,
    seed: int | None,
) -> tuple[list[Array], Iterator[_Block]]:
    """Buffers, and the blocks that fill them in turn: whole epochs if they fit, else batches."""
    rows, room = len(tables[0]), _BUFFER_BYTES // (_row_bytes(tables) + 8)
    epochs_a_block = max(1, min(room // rows, epochs))
    capacity = rows * epochs_a_block if room >= rows else max(1, room // batch) * batch
    buffers = [np.zeros((capacity, *x.shape[1:]), t.dtype) for x, t in zip(tables, tensors)]

    # Plans are made from the buffers, and a shape may depend on their values.
    for buffer, table, tensor in zip(buffers, tables, tensors):
        buffer[:batch] = feeds.to_dtype_of(tensor, table[:batch])

    def blocks() -> Iterator[_Block]:
        generator = np.random.default_rng(seed)
        for done in range(0, epochs, epochs_a_block):
            passes = min(epochs_a_block, epochs - done)
            order = None
            if shuffle or passes > 1:
                orders = np.tile(np.arange(rows), (passes, 1))
                if shuffle:
                    generator.permuted(orders, axis=1, out=orders)
                order = orders.ravel()
            for start in range(0, rows * passes, capacity):
                count = min(capacity, rows * passes - start)
                chosen = slice(start, start + count)
                for buffer, table, tensor in zip(buffers, tables, tensors):
                    picked = table[chosen] if order is None else _rows(table, order[chosen])
                    buffer[:count] = feeds.to_dtype_of(tensor, picked)
                yield _Block(min(rows, count), passes, rows)

    return buffers, blocks()


def _rows(table: Array, indices: Array) -> Array:
    # `take` is the faster, but it would first copy all of an array that is not contiguous.
    return table.take(indices, axis=0) if table.flags.c_contiguous else table[indices]


def _row_bytes(tables: Sequence[Array]) -> int:
    return sum(table[:1].nbytes for table in tables)


def _table(tensor: Tensor, value: object) -> Any:
    table = feeds.converted(tensor, value)
    if on_dask(table):
        return table
    if np.ndim(table) == 0:
        raise ShapeError(f"The data for {tensor.name!r} has no rows. Put it in feed_dict.")
    if table.nbytes <= _CONVERTED_WHOLE_BYTES:
        return np.ascontiguousarray(feeds.to_dtype_of(tensor, table))
    return np.asarray(table)


def _row_count(tensors: Sequence[Tensor], tables: Sequence[Array]) -> int:
    counts = {len(table) for table in tables}
    if len(counts) != 1 or 0 in counts:
        found = ", ".join(f"{len(x)} for {tensor.name!r}" for x, tensor in zip(tables, tensors))
        raise ShapeError(
            f"run_epochs() needs data with one number of rows, above 0, but got {found or 'none'}."
        )
    return counts.pop()


def _count(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise InvalidArgumentError(f"{name} is a whole number from {least} up, not {value!r}.")
    return operator.index(value)


@contextmanager
def _progress_bar(steps: int, wanted: bool | None) -> Iterator[Callable[[int], object]]:
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if wanted or (wanted is None and on_terminal and installed("tqdm")):
        tqdm = require("tqdm", "A progress bar").tqdm
        with tqdm(total=steps, unit="step", unit_scale=True, delay=0 if wanted else 1) as bar:
            yield bar.update
    else:
        yield lambda steps: None
