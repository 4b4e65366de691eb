"""TensorBoard summaries, as in TF1. tensorboardX supplies the file format.

A summary is a text tensor whose value is a serialised `Summary` message. Fetch it like any other
tensor, and hand the bytes to a `FileWriter`.
"""

import os
import re
import threading
import time
import weakref
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from . import primitives as p
from .core.graph import Graph, Tensor, TensorLike, get_default_graph
from .ops.methods import Operation
from .ops.tensors import name_scope
from .support import dtypes, left_out, shapes
from .support.errors import (
    DTypeError,
    FailedPreconditionError,
    InvalidArgumentError,
    ShapeError,
    refuse,
)
from .support.extras import require

__all__ = ["FileWriter", "histogram", "merge", "merge_all", "scalar"]
__getattr__ = left_out.explainer("summary")


def _tensorboardx(module: str) -> Any:
    return require(f"tensorboardX.{module}", "Writing for TensorBoard")


@cache
def _bucket_edges() -> dtypes.Array:
    """TF1's: each is a tenth wider than the last, so one set suits values of any size."""
    positive = np.append(1e-12 * 1.1 ** np.arange(774), np.finfo(float).max)
    return np.concatenate([-positive[::-1], [0], positive])


def _summarised(*values: Any, form: str, tag: str) -> bytes:
    if form == "merged":
        # Serialised messages, end to end, read as one message with the values of all.
        return b"".join(np.asarray(value, object).item() for value in values)
    message, numbers = _tensorboardx("proto.summary_pb2").Summary(), np.asarray(values[0], float)
    if form == "scalar":
        message.value.add(tag=tag, simple_value=numbers.item())
    elif not np.isfinite(numbers).all():
        raise InvalidArgumentError(f"The histogram {tag!r} cannot hold NaN or infinity.")
    else:
        counted = numbers.size and _tensorboardx("summary").make_histogram(numbers, _bucket_edges())
        message.value.add(tag=tag, histo=counted or {})
    return bytes(message.SerializeToString())


def _summary_shape(*inputs: shapes.Shape, form: str, tag: str) -> shapes.Shape:
    for shape in inputs:
        if form != "histogram" and any(size not in (1, None) for size in shape or ()):
            raise ShapeError(
                f"Expected one value, but the shape is {shapes.show(shape)}. Use reduce_mean(), or "
                "summary.histogram()."
            )
    return ()


SUMMARY = p.Primitive("Summary", _summarised, (), _summary_shape, "other", "*", dtypes.string)


def scalar(
    name: str, tensor: TensorLike, collections: Any = None, family: str | None = None
) -> Tensor:
    """A summary of one number, which TensorBoard plots against the step."""
    return _summary("scalar", name, [tensor], collections, family)


def histogram(
    name: str, values: TensorLike, collections: Any = None, family: str | None = None
) -> Tensor:
    """A summary of how the elements of `values` are spread."""
    return _summary("histogram", name, [values], collections, family)


def merge(inputs: Iterable[Tensor], collections: Any = None, name: str | None = None) -> Tensor:
    """Several summaries as one."""
    return _summary("merged", name or "Merge", list(inputs), collections or [], None)


def merge_all(key: str = "summaries", scope: str | None = None, name: str | None = None) -> Any:
    """The default graph's summaries as one, or None if there are none. `scope` is a pattern that
    their names must match."""
    collected = get_default_graph().collections.get(key, [])
    chosen = [summary for summary in collected if re.match(scope or "", summary.name)]
    return merge(chosen, name=name) if chosen else None


def _summary(
    form: str, name: str, inputs: list[Any], collections: Any, family: str | None
) -> Tensor:
    if not isinstance(name, str) or isinstance(collections, str):
        raise DTypeError("A summary takes its name first, and `collections` as a list of keys.")
    prefix = f"{family}/" if family else ""
    with name_scope(prefix + name, values=inputs) as scope:
        graph = get_default_graph()
        summary = graph.apply(SUMMARY, *inputs, form=form, tag=prefix + scope[:-1], name=scope)
    for x in summary.inputs:
        if (x.dtype == dtypes.string) != (form == "merged"):
            wanted = "summaries" if form == "merged" else "numbers"
            raise DTypeError(f"Expected {wanted}, not {x}.{summary.built_at}")
    for key in ["summaries"] if collections is None else collections:
        graph.collections.setdefault(key, []).append(summary)
    return summary


class FileWriter:
    """Writes summaries, and `graph` if given, to a new event file in `logdir`.

    Events reach the file once `max_queue` are waiting or the oldest has waited `flush_secs`, and
    on `flush()`, `close()` or the program's end.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        graph: Graph | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: None = None,
        filename_suffix: str | None = None,
        session: None = None,
    ) -> None:
        refuse("FileWriter", graph_def=graph_def, session=session)
        self._event = _tensorboardx("proto.event_pb2").Event
        self._logdir, self._suffix = os.fspath(logdir), filename_suffix or ""
        self._max_queue, self._flush_secs = max_queue, flush_secs
        self._lock, self._waiting = threading.RLock(), 0
        self._timer: threading.Timer | None = None
        self._records: Any = None
        self.reopen()
        if graph is not None:
            self.add_graph(graph)

    def get_logdir(self) -> str:
        return self._logdir

    def reopen(self) -> None:
        """After `close()`, carry on in a new file."""
        with self._lock:
            if self._records is None:
                folder = Path(self._logdir).absolute()
                folder.mkdir(parents=True, exist_ok=True)
                # tensorboardX's own FileWriter would overwrite a file begun in the same second.
                name = f"events.out.tfevents.{time.time():.6f}.{os.urandom(4).hex()}{self._suffix}"
                self._records = _tensorboardx("record_writer").RecordWriter(str(folder / name))
                self._close_file = weakref.finalize(self, self._records.close)
                self._add(None, file_version="brain.Event:2")
                self.flush()

    def add_summary(self, summary: bytes, global_step: int | None = None) -> None:
        """Record the fetched value of a summary at this step."""
        if not isinstance(summary, bytes):
            raise DTypeError(
                f"add_summary() takes a summary's value, from Session.run(), not {summary!r}."
            )
        self._add(
            global_step, summary=_tensorboardx("proto.summary_pb2").Summary.FromString(summary)
        )

    def add_graph(
        self, graph: Graph, global_step: int | None = None, graph_def: None = None
    ) -> None:
        """Record a graph, for TensorBoard's Graphs tab."""
        refuse("add_graph", graph_def=graph_def)
        if not isinstance(graph, Graph):
            raise DTypeError(f"Expected a Graph, such as sess.graph, not {graph!r}.")
        self._add(global_step, graph_def=_graph_def(graph).SerializeToString())
        self.flush()

    def _add(self, step: Any, **content: Any) -> None:
        if isinstance(step, Tensor):
            raise DTypeError(f"The step is a number. Fetch {step.name!r} with Session.run() first.")
        step = None if step is None else int(step)
        event = self._event(wall_time=time.time(), step=step, **content)
        with self._lock:
            if self._records is None:
                raise FailedPreconditionError("This FileWriter is closed. Call reopen() first.")
            self._records.write(event.SerializeToString())
            self._waiting += 1
            if self._waiting >= self._max_queue:
                self.flush()
            elif self._timer is None:
                self._timer = threading.Timer(self._flush_secs, self._flush_on_time)
                self._timer.daemon = True
                self._timer.start()

    def _flush_on_time(self) -> None:
        with self._lock:
            self._timer = None
            self.flush()

    def flush(self) -> None:
        with self._lock:
            if self._waiting:
                self._records.flush()
                self._waiting = 0

    def close(self) -> None:
        with self._lock:
            self.flush()
            self._close_file()
            if self._timer is not None:
                self._timer.cancel()
            self._records = self._timer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _graph_def(graph: Graph) -> Any:
    ids = {node.label: node.id for node in graph.nodes}

    def name(node: Tensor) -> str:
        # In a GraphDef, ":" picks an output and "^" marks an input that only has to run first.
        plain = re.sub("[:^]", "_", node.label)
        return plain if plain == node.label else f"{plain}_{ids[node.label]}"

    message = _tensorboardx("proto.graph_pb2").GraphDef()
    for node in graph.nodes:
        runs_only = isinstance(node, Operation)
        inputs = ["^" * runs_only + name(x) for x in node.inputs + node.size_inputs]
        entry = message.node.add(name=name(node), op=node.primitive.name, input=inputs)
        if not runs_only:
            entry.attr["dtype"].s = dtypes.dtype_name(node.dtype).encode()
            sizes = [{"size": -1 if size is None else size} for size in node.dims or ()]
            entry.attr["_output_shapes"].list.shape.add(dim=sizes, unknown_rank=node.dims is None)
    return message
