"""Calling Python in a run. The op has effects, so it runs once, and on the interpreter."""

import sys
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import minigraph as mg

from .. import primitives as p
from ..core import Tensor, TensorLike, dtypes, shapes
from ..core.errors import InvalidArgumentError
from ..ops.graphs import apply
from ..support.arguments import listed

__all__ = ["Print", "py_func"]


def _call(run: Any, node: Tensor, *inputs: Any, func: Any, types: Any) -> list[Any]:
    values = listed(func(*(x.copy()[()] for x in inputs)))
    if types and len(values) != len(types):
        raise InvalidArgumentError(f"Expected {len(types)} results, but got {len(values)}.")
    arrays = [dtypes.to_array(x, t).copy() for x, t in zip(values, types)] or [dtypes.to_array(0)]
    for array, output in zip(arrays, node.outputs):
        shapes.merge(array.shape, output.dims)  # That may be from `set_shape`.
    return arrays


def _outputs(*inputs: Tensor, func: Any, types: Any) -> Any:
    return [(None, dtype) for dtype in types or [dtypes.int32]]


PY_FUNC = p.Primitive("PyFunc", _call, None, input_types="*", outputs=_outputs, effects=True)


def py_func(
    func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """`func` of the values of the tensors in `inp`. `Tout` is a dtype, or a list of them."""
    types = tuple(map(dtypes.as_dtype, listed(Tout)))
    node = apply(PY_FUNC, *inp, func=func, types=types, name=name)
    node.graph.notes["calls of Python"][node] = func
    results = [*node.outputs] if isinstance(Tout, list | tuple) else node
    return results if types else mg.group(node)


def _show(times_left: list[float], message: str | None, summarize: Any, *values: Any) -> None:
    times_left[0] -= 1
    if times_left[0] >= 0:
        print(message or "", *p.abridged(values, summarize or 3), sep="", file=sys.stderr)


def Print(
    input_: TensorLike,
    data: Any,
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`, which as it is computed shows the start of each of `data` on standard error."""
    show = partial(_show, [inf if first_n is None or first_n < 0 else first_n], message, summarize)
    with mg.control_dependencies([py_func(show, data, [])]):
        return mg.identity(input_, name or "Print")
