"""A Session's run on the interpreter, and the account of a step that diverged."""

from collections.abc import Callable, Container, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from .. import primitives as p
from ..autodiff.forms import stable_form
from ..autodiff.marks import forward_owner
from ..autodiff.stable import StableRun
from ..control.bodies import Body, bodies_of
from ..control.custom import CUSTOM_GRADIENT
from ..core import Array, Operation, Tensor
from ..core.errors import FailedPreconditionError
from ..core.graph import ancestors
from ..core.interpreter import Values
from ..ops.graphs import node_of
from ..support.dask_values import on_dask
from ..support.errors import DivergenceError
from .store import VariableStore

_HAVE_A_DOMAIN = (p.LOG, p.LOG1P, p.SQRT, p.DIVIDE, p.POWER, p.MOD, p.FLOOR_DIVIDE)
# The interpreter keeps every value, so on more fed bytes than this it does not look for the cause.
_MOST_BYTES_TRACED = 2**28


class _GuardedRun(StableRun):
    """It refuses an optimizer's step to NaN or infinity."""

    def call(self, node: Tensor, values: Mapping[Tensor, Array]) -> Sequence[Array]:
        if node.primitive.kind != "update" or not node.attrs.get("guarded"):
            return super().call(node, values)
        old, (new,) = p.latest(self, node).view(), super().call(node, values)
        p.stay_finite(new, old)
        return [new]


def interpret(
    fetches: Sequence[Tensor | Operation], feeds: Values, store: VariableStore, guard: bool
) -> list[Any]:
    """The values of those `fetches` that have one. The updates are stored if all goes well."""
    wanted = [*map(node_of, fetches)]
    needed = [x for x in ancestors(wanted, stop_at=feeds) if x not in feeds]
    run = (_GuardedRun if guard else StableRun)(store.values([*needed, *feeds]))
    try:
        values = run.evaluate(wanted, feeds)
        # A variable that is fetched directly gives its value after the run.
        values |= {x: p.latest(run, x) for x in wanted if x.variable is x and x not in feeds}
        results = [values[x].copy() for x in fetches if isinstance(x, Tensor)]
    except FailedPreconditionError:
        store.check_initialised(x for x in needed if x not in run.pending)
        raise
    store.load({x: np.array(value) for x, value in run.pending.items()})
    return [x if x.ndim else x[()] for x in results]


def divergence(error: DivergenceError, feeds: Values, store: VariableStore) -> DivergenceError:
    """Takes the failed step again without its guard, and follows the NaN or infinity back."""
    update = error.tensor
    if update is None or not update.writes:
        return error
    name = update.writes[0].name
    problem = f"This step would make {name!r} NaN or infinite, so no variable was changed."
    needed = ancestors([update], stop_at=feeds)
    # Taking the step again would compute a Dask array, or call a `py_func` a second time.
    once = any(map(on_dask, feeds.values())) or update.graph.notes["calls of Python"]
    if update.body or once or sum(x.nbytes for x in feeds.values()) > _MOST_BYTES_TRACED:
        return DivergenceError(f"{problem} Lower the learning rate, or look for NaN in the data.")
    fed = {x: np.asarray(value, x.dtype) for x, value in feeds.items()}
    first = first_non_finite(update, StableRun(store.values(needed)).evaluate([update], fed), fed)
    tensor = forward_owner(first)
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


def is_finite(value: Array | None) -> bool:
    return value is None or value.dtype.kind != "f" or bool(np.isfinite(value).all())


def first_non_finite(node: Tensor, values: Values, fed: Container[Tensor] = ()) -> Tensor:
    """Where the NaN or infinity in `node` began. A branch that `where` left out is no cause."""
    while node not in fed:
        at = node.outputs.index(node)
        call = one_call(node, values) if bodies_of(node) else None
        if call is not None and (result := call.non_finite_result(at)) is not None:
            parameters, owner = call.body.parameters, node
            node = first_non_finite(result, call.values, set(parameters))
            if node not in set(parameters):
                break
            node = owner.inputs[parameters.index(node) - len(parameters)]
            continue
        # What a stable form bypasses may overflow and do no harm.
        steps = form.steps if (form := stable_form(node, fed)) else [node]
        inputs = [x for step in steps for x in step.inputs if x not in set(steps)]
        if node.primitive in (p.BEGIN_STEP, CUSTOM_GRADIENT):
            inputs = [inputs[at]]
        used = [values[x] for x in inputs]
        if node.primitive is p.WHERE and not form:
            used[1:] = np.where(used[0], used[1], 0), np.where(used[0], 0, used[2])
        causes = [x for x, value in zip(inputs, used) if not is_finite(value)]
        if not causes:
            break
        node = min(causes, key=lambda x: x.id)
    return node


class BodyCall(NamedTuple):
    """One iteration of a loop, or the side that a branch took."""

    body: Body
    values: Values
    number: int
    out_of: int = 0

    def non_finite_result(self, preferred: int = 0) -> Tensor | None:
        results = self.body.results
        found = (x for x in [*results[preferred:], *results] if not is_finite(self.values.get(x)))
        return next(found, None)


class _WatchedRun(StableRun):
    def __init__(self, owner: Tensor, values: Values, watch: Callable[[BodyCall], None]) -> None:
        super().__init__({x.variable: values[x] for x in owner.inputs if x.variable is not None})
        self.bodies, self.watch, self.calls = bodies_of(owner), watch, count()
        self.needed.update(x for x in owner.outputs if values.get(x) is not None)

    def execute(self, nodes: Sequence[Tensor], values: Values) -> Values:
        super().execute(nodes, values)
        for body in self.bodies:
            if nodes and nodes[0].body is body:
                self.watch(BodyCall(body, values, next(self.calls)))
        return values


def replay(owner: Tensor, values: Values, watch: Callable[[BodyCall], None]) -> int:
    """Runs a loop or a branch again on its inputs in `values`, and counts its calls of a body."""
    run = _WatchedRun(owner, values, watch)
    with np.errstate(all="ignore"):
        run.compute(owner.outputs[0], values)
    return next(run.calls)


def one_call(owner: Tensor, values: Values) -> BodyCall | None:
    """The first call of a body that gives NaN or infinity, or else the last."""
    kept: list[BodyCall] = []

    def watch(call: BodyCall) -> None:
        if not kept or kept[0].non_finite_result() is None:
            kept[:] = [call]

    calls = replay(owner, values, watch)
    return kept[0]._replace(out_of=calls) if kept else None
