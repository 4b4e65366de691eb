"""Running a recurrent cell along sequences. It is `tf.contrib.rnn` too, so it has the cells."""

from functools import partial
from typing import Any

import minigraph as mg

from .. import primitives as p
from ..core import Tensor
from ..core.errors import InvalidArgumentError, user_line
from ..ops.loops import scan_with_outputs
from ..ops.sizes import known_rank
from ..support.nests import leaves, map_leaves, packed
from .rnn_cell import *


def _first_state(cell: RNNCell, given: Any, batch_size: Any, dtype: Any) -> Any:
    if given is None and dtype is None:
        raise InvalidArgumentError(f"Give an initial_state, or a dtype.\n  at {user_line()}")
    return cell.zero_state(batch_size, dtype) if given is None else given


def _step(cell: RNNCell, state: Any, x: Any, going: Tensor | None = None) -> tuple[Any, Any]:
    """Where `going` is false a sequence has ended, so its state stays and its output is 0."""
    output, after = cell(x, state)
    if going is None:
        return after, output

    def chosen(new: Tensor, old: Any = 0) -> Tensor:
        rows = going.apply(p.ENSURE_SHAPE, shape=(new.size_along(0),))
        return rows[(..., *[None] * (known_rank(new, "rnn") - 1))].apply(p.WHERE, new, old)

    return packed(after, map(chosen, leaves(after), leaves(state))), map_leaves(chosen, output)


def _swapped(x: Any) -> Tensor:
    x = mg.convert_to_tensor(x)
    return mg.transpose(x, [1, 0, *range(2, known_rank(x, "dynamic_rnn"))])


def dynamic_rnn(
    cell: RNNCell,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
    *,
    _reverse: bool = False,
) -> tuple[Any, Any]:
    """Every output, and the last state. Time is axis 1, or with `time_major` axis 0."""
    arranged = partial(map_leaves, mg.convert_to_tensor if time_major else _swapped)
    with mg.variable_scope(scope or "rnn", values=leaves(inputs)):
        first = leaves(xs := arranged(inputs))[0]
        start, steps = _first_state(cell, initial_state, first.size_along(1), dtype), [xs]
        if sequence_length is not None:
            steps.append(_swapped(mg.sequence_mask(sequence_length, first.size_along(0))))
        state, outputs = scan_with_outputs(lambda h, x: _step(cell, h, *x), steps, start, _reverse)
        return arranged(outputs), state


def bidirectional_dynamic_rnn(
    cell_fw: RNNCell, cell_bw: RNNCell, inputs: Any, sequence_length: Any = None, **options: Any
) -> Any:
    """`dynamic_rnn` forward and backward: a pair of outputs, and a pair of last states."""
    starts = [options.pop(f"initial_state_{way}", None) for way in ("fw", "bw")]
    with mg.variable_scope(options.pop("scope", None) or "bidirectional_rnn"):
        run: Any = partial(dynamic_rnn, inputs=inputs, sequence_length=sequence_length, **options)
        forward = run(cell_fw, initial_state=starts[0], scope="fw")
        back = run(cell_bw, initial_state=starts[1], scope="bw", _reverse=True)
    return tuple(zip(forward, back))


def static_rnn(
    cell: RNNCell,
    inputs: Any,
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """`dynamic_rnn` on a list with an input for each step. The graph grows with that list."""
    if not isinstance(inputs, list | tuple) or not inputs:
        raise InvalidArgumentError(f"static_rnn() takes a list of inputs.\n  at {user_line()}")
    with mg.variable_scope(scope or "rnn", values=leaves(inputs)) as inside:
        batch_size = mg.convert_to_tensor(leaves(inputs)[0]).size_along(0)
        state, outputs = _first_state(cell, initial_state, batch_size, dtype), []
        for time, x in enumerate(inputs):
            going = None if sequence_length is None else mg.greater(sequence_length, time)
            state, output = _step(cell, state, x, going)
            outputs.append(output)
            inside.reuse_variables()
        return outputs, state
