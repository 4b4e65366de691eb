"""`while_loop`, `scan` and their kin, with TF1's signatures. Each adds one LOOP to the graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import primitives as p
from ..core.graph import Graph, Tensor, TensorLike
from ..support import dtypes
from ..support.errors import DTypeError, ShapeError, renamed, user_line
from ..support.nests import leaves, packed
from .arrays import stop_gradient
from .copying import inlined
from .math import cast
from .tensors import convert_to_tensor, name_scope
from .tracing import as_condition, as_result, check_callable, leaves_like, outline, tracing

__all__ = ["foldl", "foldr", "map_fn", "scan", "while_loop"]


class _Tracer:
    """One loop while it is being built. Make it, trace the body under `inside()`, and `finish`."""

    def __init__(self, graph: Graph, starts: Sequence[Tensor], sequences: Sequence[Tensor]) -> None:
        self.graph, self.starts, self.since = graph, starts, len(graph.nodes)
        self.counter = p.parameter(graph, (), dtypes.int64, "round")
        self.state = [p.parameter(graph, x.dims, x.dtype, "state") for x in starts]
        self.sequences = {
            p.parameter(graph, x.dims and x.dims[1:], x.dtype, "element"): x for x in sequences
        }

    def inside(self) -> Any:
        return tracing(self.graph, self.counter)

    def carries(self, model: Any, returned: Any) -> list[p.Carry]:
        """The state, from what the body returned for it."""
        problem = "A loop's state and what its body returns must have the same structure"
        carries = []
        for before, start, value in zip(
            self.state, self.starts, leaves_like(model, returned, problem)
        ):
            after = as_result(value, before, "A loop's body")
            if after.dtype != before.dtype or not after.has_value:
                raise DTypeError(
                    f"A loop's state has to keep its dtype, but one round takes it from "
                    f"{before.dtype} to {after.dtype if after.has_value else 'an operation'}."
                    f"{after.built_at}"
                )
            p.check_carry(before.dims, after.dims, after)
            carries.append(p.Carry(before, start, after))
        return carries

    def updated(self, results: Sequence[Tensor]) -> list[Tensor]:
        """The variables that the body changes on its way to `results`."""
        return self.function(results).updated

    def function(self, results: Sequence[Tensor]) -> p.Function:
        """The body up to `results`, with all that it reaches for parameters."""
        return p.Function((*p.captured_by(results, (), self.since),), (*results,))

    def finish(
        self, rounds: TensorLike, carries: Sequence[p.Carry], rows: Sequence[Tensor], **how: Any
    ) -> list[Tensor]:
        """The last carries, and then a stack of each of `rows`."""
        given, results = len(carries), [*(x.next for x in carries), *rows]
        # A variable that the body changes is carried too, so that each round sees the last one's.
        updated = self.updated(results)
        with self.inside():
            ends = [x.apply(p.READ) for x in updated]
        carries = [*carries, *(p.Carry(x, x.apply(p.READ), y) for x, y in zip(updated, ends))]
        own = {self.counter, *(x.parameter for x in carries), *self.sequences}
        captured = {x: x for x in p.captured_by(results, own, self.since)}
        count = rounds if isinstance(rounds, Tensor) else self.graph.convert(rounds, dtypes.int64)
        node = p.loop(count, self.counter, carries, self.sequences, captured, rows, **how)
        places = [*range(given), *range(len(carries), len(carries) + len(rows))]
        return [p.item(node, at) for at in places]


def _returned(model: Any, values: Sequence[Tensor], back_prop: bool) -> Any:
    return packed(model, values if back_prop else [*map(stop_gradient, values)])


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: TensorLike = None,
    return_same_structure: bool = False,
) -> Any:
    """Replace `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` holds."""
    check_callable(cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple) or not leaves(loop_vars):
        raise DTypeError(f"loop_vars is a list of the loop's first values.\n  at {user_line()}")
    with name_scope(name, "while", [*leaves(loop_vars), maximum_iterations]):
        starts = [*map(convert_to_tensor, leaves(loop_vars))]
        rounds: TensorLike = np.iinfo(np.int64).max
        if maximum_iterations is not None:
            rounds = convert_to_tensor(maximum_iterations)
            if rounds.dtype.kind not in "iu" or rounds.dims not in ((), None):
                raise DTypeError(f"maximum_iterations is one integer.{rounds.built_at}")
            rounds = cast(rounds, dtypes.int64).apply(p.RESHAPE, shape=()).apply(p.MAXIMUM, 0)
        graph = starts[0].graph
        tracer = _Tracer(graph, starts, [])
        state = packed(loop_vars, tracer.state)
        with tracer.inside():
            test = tracer.function([as_condition(cond(*state))])
            returned = body(*packed(loop_vars, tracer.state))
            if len(loop_vars) == 1 and outline(returned) != outline(loop_vars):
                returned = [returned]
            carries = tracer.carries(loop_vars, returned)
            updated = tracer.updated([*test.results, *(x.next for x in carries)])

        def holds(values: Sequence[Tensor], number: Tensor) -> Tensor:
            latest = {x: x.apply(p.READ) for x in updated}
            given = {tracer.counter: number, **dict(zip(tracer.state, values)), **latest}
            return inlined(test, given)[0]

        # The test runs once before the loop, and then at the end of each round.
        with tracer.inside():
            again = holds([x.next for x in carries], tracer.counter)
        first = holds(starts, graph.convert(-1, dtypes.int64))
        going = p.Carry(p.parameter(graph, (), dtypes.bool_, "going"), first, again)
        _, *values = tracer.finish(rounds, [going, *carries], [], length=None, conditional=True)
        result = _returned(loop_vars, values, back_prop)
        return result[0] if len(loop_vars) == 1 and not return_same_structure else result


def _sequences(elems: Any) -> tuple[list[Tensor], Any]:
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
            checked = sequences[at].apply(p.REQUIRE, same, problem="The elems differ in length.")
            # Stating the length makes a plan refuse a mismatch before any round reads past an end.
            rest = (None,) * (len(checked.dims) - 1) if checked.dims else None
            sequences[at] = (
                checked if rest is None else checked.apply(p.ENSURE_SHAPE, shape=(length, *rest))
            )
    return sequences, length


def _accumulated(
    fn: Callable[..., Any], elems: Any, initializer: Any, reverse: bool, stacked: bool
) -> tuple[Any, list[Tensor]]:
    """The structure of the state, and its last value or else all of its values."""
    check_callable(fn=fn)
    sequences, length = _sequences(elems)
    if initializer is None:
        model, starts = elems, [x[-1 if reverse else 0] for x in sequences]
        sequences, length = [x[:-1] if reverse else x[1:] for x in sequences], length - 1
    else:
        model, starts = initializer, [*map(convert_to_tensor, leaves(initializer))]
    tracer = _Tracer(sequences[0].graph, starts, sequences)
    with tracer.inside():
        returned = fn(packed(model, tracer.state), packed(elems, [*tracer.sequences]))
        carries = tracer.carries(model, returned)
    rows = [x.next for x in carries if stacked]
    values = tracer.finish(length, carries, rows, length=length, reverse=reverse)
    if not stacked:
        return model, values
    stacks = []
    for start, value in zip(starts, values[len(carries) :]):
        if start.dims is not None and value.dims != (known := (_fixed(length), *start.dims)):
            value = value.apply(p.ENSURE_SHAPE, shape=known)
        if initializer is None:
            parts = [start[None], value][:: -1 if reverse else 1]
            value = parts[0].apply(p.CONCAT, parts[1], axis=0)
        stacks.append(value)
    return model, stacks


def _fixed(length: Any) -> int | None:
    return None if isinstance(length, Tensor) else length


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
        return _returned(*_accumulated(fn, elems, initializer, reverse, stacked=True), back_prop)


def foldl(
    fn: Callable[..., Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `scan`."""
    with name_scope(name, "foldl", leaves([elems, initializer])):
        return _returned(*_accumulated(fn, elems, initializer, False, stacked=False), back_prop)


def foldr(
    fn: Callable[..., Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """`foldl` from the last element to the first."""
    with name_scope(name, "foldr", leaves([elems, initializer])):
        return _returned(*_accumulated(fn, elems, initializer, True, stacked=False), back_prop)


def map_fn(
    fn: Callable[..., Any],
    elems: Any,
    dtype: Any = None,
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
    with name_scope(name, "map", leaves(elems)):
        sequences, length = _sequences(elems)
        tracer = _Tracer(sequences[0].graph, [], sequences)
        with tracer.inside():
            returned = fn(packed(elems, [*tracer.sequences]))
            if dtype is None:
                rows = [as_result(x, None, "fn") for x in leaves(returned)]
            elif isinstance(dtype, Mapping | list | tuple):
                problem = "dtype and what fn returns must have the same structure"
                rows = [
                    *map(convert_to_tensor, leaves_like(dtype, returned, problem), leaves(dtype))
                ]
                returned = dtype
            else:
                returned = convert_to_tensor(returned, dtype)
                rows = [returned]
        return _returned(returned, tracer.finish(length, [], rows, length=length), back_prop)
