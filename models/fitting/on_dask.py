"""Rows that lie in the chunks of a Dask array or DataFrame.

Each chunk is checked and summed where it lies, by the code that does so in memory. Only small
matrices come back, joined in a fixed order, so a result does not depend on which worker was first.
"""

import copy
import numbers
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import dask
import dask.array
import numpy as np

from minigraph.support.errors import DTypeError, InvalidArgumentError, ShapeError

from . import inputs
from .checks import Array, one_of
from .columns import Source
from .data import Data, Part, Survey
from .design import Design, columns_in
from .inputs import Given

_JOINED_AT_ONCE = 16


class Chunks:
    """The `Rows` of a fit. Each pass computes the chunks anew, unless they are persisted."""

    def __init__(self, X: Any, given: Given, design: Design, missing: str) -> None:
        self._prepare = partial(_prepared, design=design, missing=missing)
        self._chunks = _aligned(X, given)
        survey, self.offered = self._over_chunks(_surveyed, _joined_surveys)
        if survey is None:
            raise InvalidArgumentError(
                "No row is left to fit: each lacks a value or has no weight."
            )
        self.survey: Survey = survey

    def fold(self, work: Callable[[Data], Part], join: Callable[[Part, Part], Part]) -> Part:
        result: Part = self._over_chunks(partial(_if_any_rows, work), partial(_either, join))
        return result

    def _over_chunks(self, work: Callable[..., Any], join: Callable[..., Any]) -> Any:
        task = dask.delayed(partial(_on_chunk, self._prepare, work), pure=False)
        parts = [task(at, *chunk) for at, chunk in enumerate(self._chunks)]
        joined = dask.delayed(partial(_join_all, join), pure=False)
        while len(parts) > 1:
            starts = range(0, len(parts), _JOINED_AT_ONCE)
            parts = [joined(*parts[start : start + _JOINED_AT_ONCE]) for start in starts]
        return parts[0].compute()


def prepare(model: Any, X: Any, given: Given) -> tuple[Design, Chunks, list[str]]:
    one_of("missing", model.missing, ("raise", "drop"))
    source = _outline(X)
    specs = [spec for spec in given if isinstance(spec, str)]
    features = model.features or [x for x in source.names if x not in columns_in(specs, source)]
    features, _ = inputs.choose_features(source, given, features)
    columns = {name: source.column(name).kind for name in columns_in(features, source)}
    for name in (name for name, kind in columns.items() if kind == "text"):
        raise DTypeError(
            f"Column {name!r} holds text, and a fit on Dask takes only numbers and dates. Leave it "
            "out of the features, or make 0/1 columns of it with dask.dataframe.get_dummies."
        )
    design = Design(dict(columns), features, source.named)
    rows = Chunks(X, given, design, model.missing)
    dropped = rows.offered - rows.survey.rows
    return (
        design,
        rows,
        [f"Dropped {dropped:,} rows for missing values or no weight."] * (dropped > 0),
    )


def for_each_row(model: Any, X: Any, work: Callable[[Any, Any], Array], empty: Array) -> Any:
    """A lazy array of `work(model, chunk)`, which for no rows would be `empty`."""
    model.design_.match(_outline(X), type(model).__name__)
    # The result must not change if the model is fitted again before it is computed.
    apply = partial(_unless_empty, partial(work, copy.copy(model)), empty)
    if _is_frame(X):
        return X.map_partitions(apply, meta=empty)
    X = _whole_rows(X)
    rows, extra = "ij"[: X.ndim], dict(zip("k", empty.shape[1:]))
    return dask.array.blockwise(
        apply, "i" + "".join(extra), X, rows, new_axes=extra, concatenate=True, meta=empty
    )


def _outline(X: Any) -> Source:
    """One made-up row, which has the names and kinds of X's columns."""
    if _is_frame(X):
        return Source(X._meta_nonempty)
    if X.ndim > 2 or np.isnan(X.shape[1:]).any():
        raise ShapeError(f"X must be (rows,) or (rows, features), but has shape {X.shape}.")
    return Source(np.zeros((1, *X.shape[1:]), X.dtype))


def _is_frame(values: Any) -> bool:
    return hasattr(type(values), "map_partitions")


def _whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _aligned(X: Any, given: Given) -> list[tuple[Any, ...]]:
    """For each chunk of X, that chunk and the same rows of each of `given`."""
    X = X if _is_frame(X) else _whole_rows(X)
    count = X.npartitions
    sizes = None if _is_frame(X) or np.isnan(X.shape[0]) else X.chunks[0]

    def chunks_of(values: Any, what: str) -> list[Any]:
        nonlocal sizes
        if isinstance(values, str | numbers.Real | None):
            return [values] * count
        if not _is_frame(values):
            values = _whole_rows(dask.array.asarray(values))
            if not np.isnan(values.shape[0]):
                if sizes is None:
                    lengths = (dask.delayed(len)(x) for x in np.ravel(X.to_delayed()))
                    sizes = dask.compute(*lengths)
                if len(values) != sum(sizes):
                    raise ShapeError(f"X has {sum(sizes)} rows, but {what} has {len(values)}.")
                values = values.rechunk({0: tuple(sizes)})
        if values.npartitions != count:
            raise ShapeError(
                f"X has {count} chunks and {what} has {values.npartitions}, of unknown sizes. Take "
                "both from one table, or call compute_chunk_sizes() or to_dask_array(lengths=True)."
            )
        return _delayed(values)

    return list(zip(_delayed(X), *map(chunks_of, given, Given._fields)))


def _delayed(values: Any) -> list[Any]:
    # Optimised apart, X and y would each compute again the table that both come from.
    chunks = values.to_delayed(optimize_graph=False)
    return list(chunks if _is_frame(values) else chunks.ravel())


def _prepared(X: Any, given: Given, design: Design, missing: str) -> Data | None:
    if not len(X):
        return None
    source = Source(X)
    design.match(source, "The model")
    try:
        return inputs.prepare(source, given, design, missing).data
    except inputs.NoRowsError:
        return None


def _on_chunk(
    prepare: Callable[..., Any], work: Callable[..., Any], at: int, X: Any, *given: Any
) -> Any:
    try:
        with np.errstate(all="ignore"):
            return work(prepare(X, Given(*given)), len(X))
    except InvalidArgumentError as error:
        raise type(error)(f"In chunk {at}: {error}") from None


def _surveyed(data: Data | None, offered: int) -> tuple[Survey | None, int]:
    return None if data is None else data.survey, offered


def _joined_surveys(first: Any, second: Any) -> tuple[Survey | None, int]:
    return _either(Survey.merge, first[0], second[0]), first[1] + second[1]


def _if_any_rows(work: Callable[[Data], Any], data: Data | None, _: int) -> Any:
    return None if data is None else work(data)


def _either(join: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else join(first, second)


def _join_all(join: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return reduce(join, parts)


def _unless_empty(work: Callable[[Any], Array], empty: Array, chunk: Any) -> Array:
    return work(chunk) if len(chunk) else empty
