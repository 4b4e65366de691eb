"""`while_loop`, `scan` and their kin, with TF1's signatures. Each adds one LOOP to the graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import primitives as p
from ..control.bodies import Body, inlined, written_by
from ..control.loop_gradients import LOOP
from ..control.loops import Carry, check_carry, closed
from ..core import DTypeLike, Operation, Size, Tensor, TensorLike, dtypes
from ..core.errors import DTypeError, ShapeError, user_line
from ..core.graph import convert_to_tensor, graph_of
from ..support.arguments import renamed
from ..support.nests import leaves, map_leaves, packed
from .arrays import stop_gradient
from .graphs import apply, name_scope
from .math import cast, published
from .tracing import as_condition, as_result, check_callable, leaves_like, outline

__all__ = ["foldl", "foldr", "map_fn", "scan", "while_loop"]


class _Loop(Body):
    """A loop's body while it is traced."""

    def __init__(self, starts: Sequence[Tensor], sequences: Sequence[Tensor]) -> None:
        super().__init__(graph_of([*starts, *sequences]), loop=True)
        self.starts = starts
        self.state = [self.parameter(x.dims, x.dtype, "state") for x in starts]
        self.sequences = {
            self.parameter(x.dims and x.dims[1:], x.dtype, "element"): x for x in sequences
        }

    def carries(self, model: object, returned: object) -> list[Carry]:
        """The state, from what the user's function returned for it."""
        problem = "A loop's state and what its body returns must have the same structure"
        values, carries = leaves_like(model, returned, problem), []
        for before, start, value in zip(self.state, self.starts, values):
            is_op = isinstance(value, Operation)
            after = value.node if is_op else as_result(value, before, "A loop's body")
            if is_op or after.dtype != before.dtype:
                raise DTypeError(
                    f"A loop's state has to keep its dtype, but one iteration takes it from "
                    f"{before.dtype} to {'an operation' if is_op else after.dtype}.{after.built_at}"
                )
            check_carry(before.dims, after.dims, after)
            carries.append(Carry(before, start, after))
        return carries

    def finish(
        self, count: Size, carries: Sequence[Carry], rows: Sequence[Tensor], **how: object
    ) -> list[Tensor]:
        """Adds the loop, and gives its last carries and then a stack of each of `rows`."""
        given, results = len(carries), [*map(self.read, [*(x.next for x in carries), *rows])]
        # A variable that the body changes is carried too, so that each iteration sees the last's.
        written = written_by(results)
        with self.entered():
            changing = [x for x in self.captures_for(results) if x.variable in written]
            carries = [*carries, *(Carry(x, x.inputs[0], x.apply(p.READ)) for x in changing)]
        count = convert_to_tensor(count, dtypes.int64)
        inputs, attrs = closed(self, count, carries, self.sequences, rows)
        how = {"reverse": False, "conditional": False} | how
        outputs = apply(LOOP, *inputs, name="result", **how, **attrs).outputs
        del self.starts, self.state, self.sequences
        return [*outputs[:given], *outputs[len(carries) :][: len(rows)]]


def _returned(results: Any, back_prop: bool) -> Any:
    return results if back_prop else map_leaves(stop_gradient, results)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: object = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: TensorLike | None = None,
    return_same_structure: bool = False,
) -> Any:
    """Replace `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` holds."""
    check_callable(cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple) or not leaves(loop_vars):
        raise DTypeError(f"loop_vars is a list of the loop's first values.\n  at {user_line()}")
    with name_scope(name, "while", [*leaves(loop_vars), maximum_iterations]):
        starts = [*map(convert_to_tensor, leaves(loop_vars))]
        count: Size = np.iinfo(np.int64).max
        if maximum_iterations is not None:
            count = convert_to_tensor(maximum_iterations)
            if count.dtype.kind not in "iu" or count.dims not in ((), None):
                raise DTypeError(f"maximum_iterations is one integer.{count.built_at}")
            count = cast(count, dtypes.int64).apply(p.RESHAPE, shape=()).apply(p.MAXIMUM, 0)
        # The test runs once before the loop, and then at the end of each iteration.
        test, loop = _Loop(starts, []), _Loop(starts, [])
        with test.entered():
            holds = test.read(as_condition(cond(*packed(loop_vars, test.state))))
        captures = test.captures_for([holds])
        test.close([test.counters[-1], *test.state, *captures], [holds])
        with loop.entered():
            returned = body(*packed(loop_vars, loop.state))
            if len(loop_vars) == 1 and outline(returned) != outline(loop_vars):
                returned = [returned]
            carries = loop.carries(loop_vars, returned)
        written = written_by([holds, *(loop.read(x.next) for x in carries)])

        def tested(number: Tensor, values: Iterable[Tensor]) -> Tensor:
            outer = [x.inputs[0] for x in captures]
            outer = [x.apply(p.READ) if x.variable in written else x for x in outer]
            return inlined(test, dict(zip(test.parameters, [number, *values, *outer])))[holds]

        with loop.entered():
            again = tested(loop.counters[-1], [x.next for x in carries])
        first = tested(convert_to_tensor(-1, dtypes.int64), starts)
        going = Carry(loop.parameter((), dtypes.bool_, "going"), first, again)
        _, *values = loop.finish(count, [going, *carries], [], length=None, conditional=True)
        result = _returned(packed(loop_vars, values), back_prop)
        return result[0] if len(loop_vars) == 1 and not return_same_structure else result


def _sequences(elems: Any) -> tuple[list[Tensor], Size]:
    """The tensors that a loop walks along, and their common length."""
    sequences = [*map(convert_to_tensor, leaves(elems))]
    if not sequences or any(x.dims == () for x in sequences):
        raise ShapeError(
            "elems is a tensor with an axis to walk along, or a tuple of such tensors. A list of "
            f"numbers counts as several scalars: pass it through constant().\n  at {user_line()}"
        )
    lengths = [x.size_along(0) for x in sequences]
    known = {length for length in lengths if not isinstance(length, Tensor)}
    if len(known) > 1:
        raise ShapeError(f"The elems differ in length: {sorted(known)}.\n  at {user_line()}")
    length = known.pop() if known else lengths[0]
    for at, other in enumerate(lengths):
        if other is not length and isinstance(other, Tensor):
            same = other.apply(p.EQUAL, length)
            x = sequences[at].apply(p.REQUIRE, same, problem="The elems differ in length.")
            # With the length stated, a plan refuses a mismatch before it can read past an end.
            sequences[at] = x.apply(p.ENSURE_SHAPE, shape=x.dims and (length, *x.dims[1:]))
    return sequences, length


def _accumulated(
    fn: Callable[..., Any], elems: Any, initializer: Any, reverse: bool, stacked: bool
) -> Any:
    """The last value of the state, or else all of its values."""
    check_callable(fn=fn)
    sequences, length = _sequences(elems)
    if initializer is None:
        model, starts = elems, [x[-1 if reverse else 0] for x in sequences]
        sequences, length = [x[:-1] if reverse else x[1:] for x in sequences], length - 1
    else:
        model, starts = initializer, [*map(convert_to_tensor, leaves(initializer))]
    loop = _Loop(starts, sequences)
    with loop.entered():
        returned = fn(packed(model, loop.state), packed(elems, [*loop.sequences]))
        carries = loop.carries(model, returned)
    rows = [x.next for x in carries if stacked]
    values = loop.finish(length, carries, rows, length=length, reverse=reverse)
    if not stacked:
        return packed(model, values)
    stacks, count = [], None if isinstance(length, Tensor) else length
    for start, value in zip(starts, values[len(carries) :]):
        if start.dims is not None and value.dims != (known := (count, *start.dims)):
            value = value.apply(p.ENSURE_SHAPE, shape=known)
        if initializer is None:
            parts = [start[None], value][:: -1 if reverse else 1]
            value = parts[0].apply(p.CONCAT, parts[1], axis=0)
        stacks.append(value)
    return packed(model, stacks)


def scan(
    fn: Callable[..., Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Every value that `state = fn(state, element)` takes along the first axis of `elems`.

    Without an `initializer` the first element is the first state.
    """
    with name_scope(name, "scan", leaves([elems, initializer])):
        return _returned(_accumulated(fn, elems, initializer, reverse, stacked=True), back_prop)


def scan_with_outputs(fn: Callable[..., Any], elems: Any, initializer: Any, reverse: bool) -> Any:
    """For `state, output = fn(state, element)`: the last state, and the outputs stacked."""
    sequences, length = _sequences(elems)
    loop = _Loop([*map(convert_to_tensor, leaves(initializer))], sequences)
    with loop.entered():
        state, output = fn(packed(initializer, loop.state), packed(elems, [*loop.sequences]))
        carries = loop.carries(initializer, state)
    values = loop.finish(length, carries, leaves(output), length=length, reverse=reverse)
    return packed((state, output), values)


def _fold(public_name: str, reverse: bool, doc: str) -> Callable[..., Any]:
    def fold(
        fn: Callable[..., Any],
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        with name_scope(name, public_name, leaves([elems, initializer])):
            return _returned(_accumulated(fn, elems, initializer, reverse, False), back_prop)

    return published(fold, public_name, doc)


foldl = _fold("foldl", False, "The last value of `scan`.")
foldr = _fold("foldr", True, "`foldl` from the last element to the first.")


def map_fn(
    fn: Callable[..., Any],
    elems: Any,
    dtype: DTypeLike = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` of each element along the first axis of `elems`, stacked. `dtype` may be left out."""
    check_callable(fn=fn)
    dtype = renamed("fn_output_signature", fn_output_signature, "dtype", dtype)

    def step(state: tuple[()], element: Any) -> tuple[tuple[()], Any]:
        returned = fn(element)
        if dtype is None:
            return state, map_leaves(lambda x: as_result(x, None, "fn"), returned)
        if not isinstance(dtype, Mapping | list | tuple):
            return state, convert_to_tensor(returned, dtype)
        problem = "dtype and what fn returns must have the same structure"
        values = leaves_like(dtype, returned, problem)
        return state, packed(dtype, map(convert_to_tensor, values, leaves(dtype)))

    with name_scope(name, "map", leaves(elems)):
        return _returned(scan_with_outputs(step, elems, (), reverse=False)[1], back_prop)
