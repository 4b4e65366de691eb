"""Rows that lie in the chunks of a Dask array or DataFrame.

Each chunk is checked and summed where it lies, by the code that does so in memory. Only small
matrices come back, joined in a fixed order, so a result does not depend on which worker was first.
"""

import numbers
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias, cast

import dask
import dask.array
import dask.bag
import numpy as np
from dask.delayed import Delayed

from minigraph.support.dask_values import check_one_shuffle
from minigraph.support.errors import DTypeError, InvalidArgumentError, ShapeError

from . import inputs
from .checks import Array, PerRow
from .columns import TEXT, Source
from .data import Data, Part, Statistics
from .design import Design
from .formula import columns_in
from .inputs import Targets

Lazy: TypeAlias = "dask.array.Array | dask.dataframe.DataFrame | dask.dataframe.Series"


class Chunks:
    """The `Dataset` of a fit. Each pass computes the chunks anew, unless they are persisted."""

    def __init__(self, X: Lazy, targets: Targets, design: Design, missing: str) -> None:
        self._on_chunk, self._chunks = partial(_on_chunk, design, missing), _aligned(X, targets)
        work = partial(self._on_chunk, lambda x: x.stats)
        # One task counts and surveys a chunk, so that no chunk waits in memory for a second one.
        both = dask.delayed(lambda at, *chunk: (work(at, *chunk), len(chunk[0])), pure=False)
        parts, sizes = zip(*dask.delayed([both(*x) for x in self._chunks]).compute())
        if not any(parts):
            raise InvalidArgumentError("Every row lacks a value or has no weight.")
        self.stats: Statistics = reduce(Statistics.merge, (x for part in parts for x in part))
        self.dropped = sum(sizes) - self.stats.rows

    def reduce(self, work: Callable[[Data], Part], join: Callable[[Part, Part], Part]) -> Part:
        task = dask.delayed(partial(self._on_chunk, work), pure=False)
        joined = dask.bag.from_delayed([task(*chunk) for chunk in self._chunks]).fold(join)
        # A bag would start processes of its own, where a Delayed uses the current scheduler.
        result: Part = joined.to_delayed(optimize_graph=False).compute()
        return result


def _on_chunk(
    design: Design, missing: str, work: Callable[[Data], Part], at: int, X: Array, *targets: PerRow
) -> list[Part]:
    """The result of `work`, or none if the chunk has no row to fit."""
    try:
        with np.errstate(all="ignore"):
            if not len(X):
                return []
            source = design.match(Source(X), "The model")
            return [work(inputs.prepare(source, Targets(*targets), design, missing, True).data)]
    except inputs.NoRowsError:
        return []
    except InvalidArgumentError as error:
        raise type(error)(f"In chunk {at}: {error}") from None


def design_for(X: Lazy, targets: Targets, features: Sequence[str] | None) -> Design:
    source = outline(X)
    given = features or inputs.without_weights(inputs.candidates(source, targets), source, targets)
    features, _ = inputs.choose_features(source, targets, given)
    for name in columns_in(features, source.names):
        if source.column(name).kind == TEXT:
            raise DTypeError(
                f"Column {name!r} holds text, and a fit on Dask takes only numbers and dates. "
                "Leave it out, or make 0/1 columns of it with dask.dataframe.get_dummies."
            )
    return Design.of(source, features, True)


def for_each_row(X: Lazy, work: Callable[[Array], Array], shape: tuple[int, ...]) -> Array:
    """A lazy array of `work` on each chunk, which gives this shape for each row."""
    empty, extra = np.empty((0, *shape)), dict(zip("k", shape))

    def on_chunk(chunk: Array) -> Array:
        return work(chunk) if len(chunk) else empty

    if _is_frame(X):
        return cast(Array, X.map_partitions(on_chunk, meta=empty))
    axes = "i" + "".join(extra), X, "ij"[: X.ndim]
    lazy = dask.array.blockwise(on_chunk, *axes, new_axes=extra, concatenate=True, meta=empty)
    return cast(Array, lazy)


def outline(X: Lazy) -> Source:
    """One made-up row, which has the names and kinds of X's columns."""
    if _is_frame(X):
        return Source(X._meta_nonempty)
    if X.ndim > 2 or np.isnan(X.shape[1:]).any():
        raise ShapeError(f"X must be (rows,) or (rows, features), but has shape {X.shape}.")
    return Source(np.zeros((1, *X.shape[1:]), X.dtype))


def _is_frame(values: object) -> bool:
    return hasattr(type(values), "map_partitions")


def _aligned(X: Lazy, targets: Targets) -> list[tuple[Delayed, ...]]:
    """For each chunk of X: its number, that chunk, and the same rows of each of the targets."""
    columns = [chunks := _delayed(X)]
    sizes = None if _is_frame(X) or np.isnan(X.shape[0]) else X.chunks[0]
    for what, given in targets._asdict().items():
        if isinstance(given, str | numbers.Real | None):
            columns.append([given] * len(chunks))
            continue
        values = given if _is_frame(given) else dask.array.asarray(given)
        if not _is_frame(values) and not np.isnan(values.shape[0]):
            sizes = sizes or dask.compute(*map(dask.delayed(len), chunks))
            if len(values) != sum(sizes):
                raise ShapeError(f"X has {sum(sizes)} rows, but {what} has {len(values)}.")
            values = values.rechunk({0: sizes})
        columns.append(_delayed(values))
        check_one_shuffle({"X": chunks[0], what: columns[-1][0]})
        if len(columns[-1]) != len(chunks):
            raise ShapeError(
                f"X has {len(chunks)} chunks and {what} has {len(columns[-1])}, of unknown sizes. "
                "Take both from one table, or call compute_chunk_sizes()."
            )
    return list(zip(range(len(chunks)), *columns))


def _delayed(values: Lazy) -> list[Delayed]:
    """The chunks of whole rows. Optimised apart, X and y would each compute their table again."""
    if _is_frame(values):
        return list(values.to_delayed(optimize_graph=False))
    whole_rows = values.rechunk({1: -1}) if values.ndim == 2 else values
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())
