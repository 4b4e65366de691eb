"""Event files, which TensorBoard reads as they grow."""

import os
import time
import weakref
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ..core import Tensor
from ..core.errors import DTypeError, FailedPreconditionError, refuse
from ..ops.graphs import Graph
from .messages import graph_message, record, tensorboardx


class FileWriter(AbstractContextManager["FileWriter"]):
    """Writes summaries, and `graph` if given, to a new event file in `logdir`.

    Each event is written at once, so nothing ever waits as long as `max_queue` or `flush_secs`.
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
        self._event = tensorboardx("proto.event_pb2").Event
        self._logdir, self._suffix = os.fspath(logdir), filename_suffix or ""
        self._open()
        if graph is not None:
            self.add_graph(graph)

    def get_logdir(self) -> str:
        return self._logdir

    def _open(self) -> None:
        folder = Path(self._logdir)
        folder.mkdir(parents=True, exist_ok=True)
        # tensorboardX's own writers overwrite a file begun in the same second, and either keep
        # events waiting or wait for the disk after each.
        name = f"events.out.tfevents.{time.time():.6f}.{os.urandom(4).hex()}{self._suffix}"
        self._file = (folder / name).open("xb")
        weakref.finalize(self, self._file.close)
        self._add(None, file_version="brain.Event:2")

    def reopen(self) -> None:
        """After `close()`, carry on in a new file."""
        if self._file.closed:
            self._open()

    def add_summary(self, summary: Any, global_step: int | None = None) -> None:
        """Record the fetched value of a summary, or a `Summary` message, at this step."""
        if hasattr(summary, "SerializeToString"):
            summary = summary.SerializeToString()
        if not isinstance(summary, bytes):
            raise DTypeError(
                f"add_summary() takes a summary's value, from Session.run(), not {summary!r}."
            )
        message = tensorboardx("proto.summary_pb2").Summary.FromString(summary)
        self._add(global_step, summary=message)

    def add_graph(
        self, graph: Graph, global_step: int | None = None, graph_def: None = None
    ) -> None:
        """Record a graph, for TensorBoard's Graphs tab."""
        refuse("add_graph", graph_def=graph_def)
        if not isinstance(graph, Graph):
            raise DTypeError(f"Expected a Graph, such as sess.graph, not {graph!r}.")
        self._add(global_step, graph_def=graph_message(graph).SerializeToString())

    def _add(self, step: Any, **content: Any) -> None:
        if isinstance(step, Tensor):
            raise DTypeError(f"The step is a number. Fetch {step.name!r} with Session.run() first.")
        step = None if step is None else int(step)
        event = self._event(wall_time=time.time(), step=step, **content)
        if self._file.closed:
            raise FailedPreconditionError("This FileWriter is closed. Call reopen() first.")
        # One call for the whole record, so that threads cannot interleave theirs.
        self._file.write(record(event.SerializeToString()))
        self._file.flush()

    def flush(self) -> None:
        """Wait until the events are on the disk itself."""
        if not self._file.closed:
            os.fsync(self._file)

    def close(self) -> None:
        self.flush()
        self._file.close()

    def __exit__(self, *_: object) -> None:
        self.close()
