"""The summaries: text tensors whose value is a serialised `Summary` message."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import primitives as p
from ..core import Tensor, TensorLike, dtypes, shapes
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError
from ..core.graph import get_default_graph
from ..ops.graphs import name_scope
from .messages import tensorboardx

# TF1's buckets: each is a tenth wider than the last, so one set suits values of any size.
_POSITIVE = np.append(1e-12 * 1.1 ** np.arange(774), np.finfo(float).max)
_BUCKET_EDGES = np.concatenate([-_POSITIVE[::-1], [0], _POSITIVE])


def _summarised(*values: Any, form: str, tag: str) -> bytes:
    if form == "merged":
        # Serialised messages, end to end, read as one message with the values of all.
        return b"".join(np.asarray(value, object).item() for value in values)
    message, numbers = tensorboardx("proto.summary_pb2").Summary(), np.asarray(values[0], float)
    if form == "scalar":
        message.value.add(tag=tag, simple_value=numbers.item())
    elif not np.isfinite(numbers).all():
        raise InvalidArgumentError(f"The histogram {tag!r} cannot hold NaN or infinity.")
    else:
        counted = numbers.size and tensorboardx("summary").make_histogram(numbers, _BUCKET_EDGES)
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


SUMMARY = p.Primitive("Summary", _summarised, None, _summary_shape, "other", "*", dtypes.string)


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
    chosen = get_default_graph().get_collection(key, scope)
    return merge(chosen, name=name) if chosen else None


def _summary(
    form: str, name: str, inputs: list[Any], collections: Any, family: str | None
) -> Tensor:
    if not isinstance(name, str) or isinstance(collections, str):
        raise DTypeError("A summary takes its name first, and `collections` as a list of keys.")
    name = re.sub(r"[^-/\w.]", "_", name).lstrip("/")
    prefix = f"{family}/" if family else ""
    with name_scope(prefix + name, values=inputs) as scope:
        graph = get_default_graph()
        summary = graph.apply(SUMMARY, *inputs, form=form, tag=prefix + scope[:-1], name=scope)
    for x in summary.inputs:
        if (x.dtype == dtypes.string) != (form == "merged"):
            wanted = "summaries" if form == "merged" else "numbers"
            raise DTypeError(f"Expected {wanted}, not {x}.{summary.built_at}")
    graph.add_to_collections(["summaries"] if collections is None else collections, summary)
    return summary
