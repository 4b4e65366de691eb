"""`Session.run_epochs`: the minibatch loop, with as little Python in it as the step allows.

The rows arrive in blocks: the user's own arrays where those can be read in place, or else a buffer
of bounded size that is filled in shuffled order. A block is a count of rows, from the top of those
arrays and perhaps many times round them. A stepper takes steps over a block. If the plan is one
kernel it takes thousands in a call, and otherwise it loops here.
"""

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..compiler.limits import check_size
from ..compiler.sizes import formula
from ..core import Array, Shape, Tensor
from ..core.errors import InvalidArgumentError, ShapeError, UnsupportedError
from ..core.interpreter import Values
from ..support.dask_values import on_dask
from ..support.extras import installed, require
from . import feeds
from .call import Call

_BUFFER_BYTES = 2**20
# Smaller data is converted once, not once an epoch.
_CONVERTED_WHOLE_BYTES = 2**22
# Python sees Ctrl-C, and other threads get their turn, only between calls of a kernel.
_MICROSECONDS_A_CALL = 30_000


def run_epochs(
    call: Call,
    data: dict[Any, Any],
    alike: dict[Any, Any],
    epochs: int,
    batch_size: int | None,
    shuffle: bool,
    seed: int | None,
    progress: bool | None,
) -> Any:
    tables = {tensor: _table(tensor, value) for tensor, value in zip(call.fed, data.values())}
    fixed = list(map(feeds.converted, call.fed[len(data) :], alike.values()))
    rows = _row_count(tables)
    epochs = _count("epochs", epochs, least=0)
    batch = rows if batch_size is None else min(rows, _count("batch_size", batch_size, least=1))
    full, short = divmod(rows, batch)

    lazy = any(map(on_dask, [*tables.values(), *fixed]))
    if lazy and (shuffle or batch < rows):
        raise UnsupportedError(
            "On Dask each step takes all of the rows, so leave out batch_size and shuffle. For "
            "minibatches, call run_epochs() on one chunk after another: value.blocks[i].compute()."
        )
    ready = lazy or all(x.flags.c_contiguous and x.dtype == t.dtype for t, x in tables.items())
    if shuffle or not (ready or batch * _row_bytes(tables) > _BUFFER_BYTES):
        random = np.random.default_rng(seed) if shuffle else None
        arrays, blocks = _buffered(tables, rows, epochs, batch, random)
    else:
        arrays, blocks = list(tables.values()), iter([rows * epochs])

    with _progress_bar(epochs * (full + bool(short)), progress) as advance:
        main, held = _Stepper(call, arrays, fixed, batch, epochs * full), len(arrays[0])
        last = _Stepper(call, arrays, fixed, short, epochs) if short else None
        for count in blocks:
            batches, left = divmod(min(count, rows), batch)
            if last is not None and left:
                for start in range(0, count, rows):
                    main.take(start % held, batches, batches, advance)
                    last.take(start % held + batches * batch, 1, 1, advance)
            else:
                main.take(0, held // batch, count // batch, advance)

    columns = main.results if last is None else map(_interleaved, main.results, last.results)
    return call.nested(list(x) if getattr(x, "ndim", 0) > 1 else x for x in columns)


class _Stepper:
    """Takes the steps that have one batch size, and keeps their results."""

    def __init__(
        self, call: Call, arrays: Sequence[Array], fixed: Sequence[Any], batch: int, steps: int
    ) -> None:
        self.call, self.arrays, self.fixed, self.batch = call, arrays, fixed, batch
        with call.store.lock:
            first = call.converted([*(array[:batch] for array in arrays), *fixed])
            plan, sizes, by_shapes_alone = call.choose(first, steps)
            plan = None if any(map(on_dask, first)) else plan
            kernel: Any = plan.runner(*sizes) if plan and by_shapes_alone else None
        valued = [x for x in call.wanted if isinstance(x, Tensor)]
        self.sweep, self.steps_a_call, self.done = None, 1, 0
        if plan is None:
            self.results: list[Any] = [_column(steps, x.dims, x, stacked=False) for x in valued]
            return
        exact = all(x.dtype == node.dtype for x, node in zip(arrays, plan.program.feeds))
        in_place = exact and all(x.flags.c_contiguous and x.flags.aligned for x in arrays)
        sweeps = in_place and by_shapes_alone and kernel.kind == "kernel"
        shapes = formula([x.shape for x in plan.program.results], plan.program.symbols)(*sizes)
        self.results = [_column(steps, shape, x, sweeps) for shape, x in zip(shapes, valued)]
        if sweeps:
            fed = [*arrays, *(np.require(x, requirements=["C", "A"]) for x in fixed)]
            strides = [x.strides[0] for x in arrays] + [0] * len(fixed)
            pitches = [x[:1].nbytes for x in self.results]
            sweep = kernel.sweeper([(batch, tuple(sizes))], strides, pitches)
            self.sweep = partial(sweep, fed + self.results)
        cost = plan.costs.at(*sizes)
        microseconds = (cost.kernel if sweeps else cost.numpy) + 0.1
        self.steps_a_call = max(1, int(_MICROSECONDS_A_CALL / microseconds))

    def take(self, first_row: int, period: int, steps: int, advance: Callable[[int], Any]) -> None:
        """`steps` steps, cycling through the `period` batches that start at `first_row`."""
        taken = 0
        while taken < steps:
            wanted, count = min(steps - taken, self.steps_a_call), 0
            if self.sweep is not None:
                with self.call.store.lock:
                    self.call.store.check_open()
                    count = self.sweep((first_row, period, taken % period, wanted, self.done))
                self.done += count
                # A kernel stops before a step that fails, so that running it here can say why.
                wanted = min(wanted, count + 1)
            for at in range(count, wanted):
                self._one(first_row + (taken + at) % period * self.batch)
            taken += wanted
            advance(wanted)

    def _one(self, row: int) -> None:
        rows = slice(row, row + self.batch)
        run = self.call.entry or self.call.look_up
        values = run(*[array[rows] for array in self.arrays], *self.fixed)
        for at, value in enumerate(self.call.flattened(values) if self.results else ()):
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
    tables: Values, rows: int, epochs: int, batch: int, random: np.random.Generator | None
) -> tuple[list[Array], Iterator[int]]:
    """Buffers, and the blocks that fill them in turn: whole epochs if they fit, else batches."""
    room = _BUFFER_BYTES // (_row_bytes(tables) + 8)
    epochs_a_block = max(1, min(room // rows, epochs)) if random else 1
    capacity = rows * epochs_a_block if room >= rows else max(1, room // batch) * batch
    buffers = [np.zeros((capacity, *x.shape[1:]), tensor.dtype) for tensor, x in tables.items()]

    def fill(chosen: slice | Array) -> int:
        for buffer, (tensor, table) in zip(buffers, tables.items()):
            # `take` is the faster, but it would first copy all of an array that is not contiguous.
            quick = isinstance(chosen, np.ndarray) and table.flags.c_contiguous
            picked = table.take(chosen, axis=0) if quick else table[chosen]
            buffer[: len(picked)] = feeds.to_dtype_of(tensor, picked)
        return len(picked)

    def blocks() -> Iterator[int]:
        for done in range(0, epochs, epochs_a_block):
            passes = min(epochs_a_block, epochs - done)
            if random:
                orders = np.tile(np.arange(rows), (passes, 1))
                random.permuted(orders, axis=1, out=orders)
            for start in range(0, rows * passes, capacity):
                chosen = slice(start, start + capacity)
                yield fill(orders.ravel()[chosen] if random else chosen)

    fill(slice(batch))  # Plans are made from the buffers, and a shape may depend on their values.
    return buffers, blocks()


def _row_bytes(tables: Values) -> int:
    return sum(table[:1].nbytes for table in tables.values())


def _table(tensor: Tensor, value: object) -> Any:
    table = feeds.converted(tensor, value)
    if on_dask(table):
        return table
    if np.ndim(table) == 0:
        raise ShapeError(f"The data for {tensor.name!r} has no rows. Put it in feed_dict.")
    if table.nbytes <= _CONVERTED_WHOLE_BYTES:
        return np.ascontiguousarray(feeds.to_dtype_of(tensor, table))
    return np.asarray(table)


def _row_count(tables: Values) -> int:
    counts = {len(table) for table in tables.values()}
    if len(counts) != 1 or 0 in counts:
        found = ", ".join(f"{len(x)} for {tensor.name!r}" for tensor, x in tables.items())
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
