"""A Session's run on the interpreter, and the account of a step that diverged."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from .. import primitives as p
from ..core.graph import Tensor, ancestors
from ..core.interpreter import Run, Values, initialised
from ..support.dask_values import on_dask
from ..support.errors import DivergenceError, NotInitialisedError
from .store import Store

_HAVE_A_DOMAIN = (p.LOG, p.LOG1P, p.SQRT, p.DIVIDE, p.POWER, p.MOD, p.FLOOR_DIVIDE)
# The interpreter keeps every value, so on more fed bytes than this it does not look for the cause.
_MOST_BYTES_TRACED = 2**28


def interpret(fetches: Sequence[Tensor], feeds: Values, store: Store, guard: bool) -> list[Any]:
    """The values of those `fetches` that have one. The updates are stored if all goes well."""
    wanted = [x.node for x in fetches]
    needed = [x for x in ancestors(wanted, stop_at=feeds) if x not in feeds]
    run = Run(store.values([*needed, *feeds]), guard)
    try:
        values = run.evaluate(wanted, feeds)
        # A variable that is fetched directly gives its value after the run.
        values |= {x: run.latest(x) for x in wanted if x.primitive is p.VARIABLE and x not in feeds}
        results = [initialised(x, values[x]).copy() for x in fetches if x.has_value]
    except NotInitialisedError:
        store.check_initialised(x for x in needed if x not in run.pending)
        raise
    store.load({x: np.array(value) for x, value in run.pending.items()})
    return [x if x.ndim else x[()] for x in results]


def divergence(update: Tensor, feeds: Values, store: Store) -> DivergenceError:
    """Takes the failed step again without its guard, and follows the NaN or infinity back."""
    name = update.inputs[0].name
    problem = f"This step would make {name!r} NaN or infinite, so no variable was changed."
    needed = ancestors([update], stop_at=feeds)
    inner = any(x.primitive is p.PLACEHOLDER and x not in feeds for x in needed)
    lazy = any(map(on_dask, feeds.values()))
    if inner or lazy or sum(x.nbytes for x in feeds.values()) > _MOST_BYTES_TRACED:
        return DivergenceError(f"{problem} Lower the learning rate, or look for NaN in the data.")
    fed = {x: np.asarray(value, x.dtype) for x, value in feeds.items()}
    first = tensor = first_non_finite(
        update, Run(store.values(needed)).evaluate([update], fed), fed
    )
    while tensor.gradient_of is not None:
        tensor = tensor.gradient_of
    culprit = repr(tensor.name) if tensor is first else f"the gradient of {tensor.name!r}"
    if first in feeds or not first.inputs:
        cure = "It came in that way: look for NaN or infinity in your data."
    elif tensor.primitive in _HAVE_A_DOMAIN:
        cure = (
            f"Keep the input of {tensor.primitive.name} where it and its slope are finite, with "
            "where() or clip_by_value(), or use a loss that takes logits. If the variables had "
            "grown huge, lower the learning rate."
        )
    else:
        cure = "Lower the learning rate, or standardise the inputs."
    return DivergenceError(
        f"{problem} The first value that was not finite is {culprit}. {cure}{tensor.built_at}"
    )


def is_finite(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_finite, value))
    return value.dtype.kind != "f" or bool(np.isfinite(value).all())


def first_non_finite(node: Tensor, values: Values, fed: Container[Tensor] = ()) -> Tensor:
    """Where the NaN or infinity in `node` began. A branch that `where` left out is no cause."""
    while node not in fed:
        if node.primitive is p.GET:
            call = one_call(node.inputs[0], values)
            result = None if call is None else call.non_finite_result(node.attrs["index"])
            if call is not None and result is not None:
                parameters, owner = call.body.parameters, node.inputs[0]
                node = first_non_finite(result, call.values, set(parameters))
                if node not in parameters:
                    break
                node = owner.inputs[parameters.index(node) - len(parameters)]
                continue
        # What a stable form bypasses may overflow and do no harm.
        steps = node.route(fed)
        inputs = [x for step in steps for x in step.inputs if x not in steps]
        used = [values[x] for x in inputs]
        if node.primitive is p.WHERE and steps == (node,):
            used[1:] = np.where(used[0], used[1], 0), np.where(used[0], 0, used[2])
        causes = [x for x, value in zip(inputs, used) if not is_finite(value)]
        if not causes:
            break
        node = min(causes, key=lambda x: x.id)
    return node


class BodyCall(NamedTuple):
    """One round of a loop, or the side that a branch took."""

    body: p.Function
    values: Values
    number: int
    out_of: int = 0

    def non_finite_result(self, preferred: int = 0) -> Tensor | None:
        results = self.body.results[: self.body.first_spare]
        found = (x for x in results[preferred:] + results if not is_finite(self.values[x]))
        return next(found, None)


class _Watched(Run):
    def __init__(self, owner: Tensor, values: Values, watch: Callable[[BodyCall], None]) -> None:
        super().__init__(values)
        self.owner, self.watch, self.calls = owner, watch, count()

    def evaluate(self, tensors: Iterable[Tensor], feeds: Mapping[Tensor, Any]) -> Values:
        found = super().evaluate(tensors, feeds)
        for body in p.functions_of(self.owner):
            if tuple(feeds) == body.parameters and tensors == [*body.results[: body.first_spare]]:
                self.watch(BodyCall(body, found, next(self.calls)))
                break
        return found


def replay(owner: Tensor, values: Values, watch: Callable[[BodyCall], None]) -> int:
    """Runs a loop or a branch again on its inputs in `values`, and counts its calls of a body."""
    run = _Watched(owner, values, watch)
    run.compute(owner, values)
    return next(run.calls)


def one_call(owner: Tensor, values: Values) -> BodyCall | None:
    """The first call of a body that gives NaN or infinity, or else the last."""
    kept: list[BodyCall] = []

    def watch(call: BodyCall) -> None:
        if not kept or kept[0].non_finite_result() is None:
            kept[:] = [call]

    calls = replay(owner, values, watch)
    return kept[0]._replace(out_of=calls) if kept else None
