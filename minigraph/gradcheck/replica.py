"""A private copy of part of a graph, which the interpreter runs.

Checking or drawing a gradient builds nodes and runs them. Doing that on a copy leaves the user's
names, variables and random streams as they were, and lets the checker work in float64.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import primitives as p
from ..core.gradients import Backward
from ..core.graph import Graph, Tensor, ancestors
from ..core.interpreter import Run, Values
from ..core.shares import Share
from ..ops.copying import copied, with_functions
from ..ops.variables import Variable
from ..session import Session, feeds
from ..session.fetches import as_tensor
from ..support.defaults import get_default_session
from ..support.dtypes import Array, float64
from ..support.errors import DTypeError


def read_feeds(feed_dict: Any, graph: Graph) -> Values:
    """The feeds as a Session would take them: keyed by tensor, and rounded to its dtype."""
    if not isinstance(feed_dict, Mapping | None):
        raise DTypeError(f"feed_dict is a dict such as {{x: value}}, not {type(feed_dict)}.")
    given = {as_tensor(key, graph, "key of the feeds"): x for key, x in (feed_dict or {}).items()}
    fed = {tensor: feeds.to_dtype_of(tensor, value) for tensor, value in given.items()}
    for tensor, array in fed.items():
        feeds.check_shape(tensor, array.shape)
    return fed


class Rerun(Run):
    """A run on the shapes that an earlier one has checked. Leaving that out triples its speed."""

    def compute(self, node: Tensor, values: Values) -> Any:
        primitive = node.primitive
        if primitive.stateful or node.size_inputs:
            return super().compute(node, values)
        result = primitive.value(*[values[x] for x in node.inputs], **node.attrs)
        return np.asarray(result, node.dtype)


class Replica:
    """`tensors` and all that they and their gradients need. `replica[x]` is the copy of `x`."""

    def __init__(self, tensors: Iterable[Tensor], fed: Values, wide: bool = False) -> None:
        self.graph, self._wide = Graph(), wide
        self.copies: dict[Tensor, Tensor] = {}
        self._kept_by_a_session: dict[Tensor, Tensor] = {}
        self.stored: Values = {}
        """The variables and random streams, from which every run starts."""
        for node in _with_subgraphs(tensors, fed):
            owner = node.gradient_of
            self.graph.building.gradient_of = self[owner] if owner in self.copies else owner
            copy = self.copies[node] = self._copy(node, node in fed)
            copy.label, copy.defined_at = node.label, node.defined_at
        self.graph.building.gradient_of = None
        self.originals = {copy: node for node, copy in self.copies.items()}
        self.feed = {self[x]: fed[x].astype(self[x].dtype) for x in fed if x in self.copies}
        self._copy_passes()

    def __getitem__(self, node: Tensor) -> Tensor:
        return self.copies[node.node]

    def _copy(self, node: Tensor, fed: bool) -> Tensor:
        primitive = node.primitive
        dtype = float64 if self._wide and node.dtype.kind == "f" else node.dtype
        if fed and primitive is not p.VARIABLE:
            return self.graph.apply(p.PLACEHOLDER, shape=node.dims, dtype=dtype, name=node.label)
        new, changes = self.__getitem__, {"name": node.label, **with_functions(node, self._body)}
        if primitive is p.CONSTANT:
            changes["value"] = node.attrs["value"].astype(dtype, copy=False)
        elif primitive is p.CUSTOM_GRADIENT:
            rule = node.attrs["rule"]
            results = [*map(self.copies.get, rule.results)]
            changes["rule"] = replace(rule, stand_in=self[rule.stand_in], results=results)
        elif primitive is p.CHOLESKY and self._wide:
            # It reads one triangle, but its gradient is for a matrix that stays symmetric.
            matrix = self[node.inputs[0]]
            new = ChainMap(
                {node.inputs[0]: (matrix + p.transposed(matrix)) / 2}, self.copies
            ).__getitem__
        # A random op keeps its dtype, since another would draw other numbers.
        if "dtype" in node.attrs and primitive is not p.RANDOM:
            changes["dtype"] = dtype
        copy = copied(node, self.graph, new, **changes)
        if primitive in (p.VARIABLE, p.STREAM) and not fed:
            self._kept_by_a_session[node] = copy
        return copy.apply(p.CAST, dtype=dtype) if self._wide and primitive is p.RANDOM else copy

    def _body(self, function: p.Function) -> p.Function:
        parameters, results = map(self.copies.__getitem__, function.parameters), function.results
        return replace(function, parameters=(*parameters,), results=(*(self[x] for x in results),))

    def _copy_passes(self) -> None:
        """Tell each gradient what it is the gradient of, as far as that was copied too."""
        new, passes = self.copies, {}
        for node, copy in new.items():
            mark = node.derivative
            if mark is None or any(x not in new for x in (mark.x, *mark.backward.ys)):
                continue
            if id(done := mark.backward) not in passes:
                totals = {new[x]: new[g] for x, g in done.totals.items() if x in new and g in new}
                shares = {
                    new[x]: [Share(*map(new.get, s)) for s in each if s.gradient in new]  # type: ignore[arg-type]
                    for x, each in done.shares.items()
                    if x in new
                }
                passes[id(done)] = Backward([new[y] for y in done.ys], shares, totals)
            copy.derivative = mark._replace(
                backward=passes[id(done)], x=new[mark.x], via=new.get(mark.via)
            )

    def start_from(self, session: Session) -> None:
        """Take the variables' values, and the draws that the next run of `session` would make."""
        with session.lock:
            kept = self._kept_by_a_session
            variables = [x for x in kept if isinstance(x, Variable)]
            state: Values = dict(zip(variables, session.run(variables)))
            state |= {x: session.store.array(x).copy() for x in kept if x not in state}
        self.stored = {kept[x]: np.asarray(value, kept[x].dtype) for x, value in state.items()}

    def values(self, tensors: Iterable[Tensor], feed: Values) -> Values:
        """The values of `tensors` and all they need, with variables as they are before updates."""
        wanted = list(tensors)
        unfed = (x for x in ancestors(wanted, feed) if x not in feed)
        feeds.check_none_missing((x for x in unfed if x.primitive is p.PLACEHOLDER), feed)
        return Run(self.stored).evaluate(wanted, feed)

    def value(self, tensor: Tensor, feed: Values) -> Array:
        return np.asarray(self.values([tensor], feed)[tensor])

    def function(self, y: Tensor, x: Tensor, feed: Values) -> Callable[[Array], Array]:
        """`y` as a function of `x`. What does not depend on x is worked out only once."""
        values, fixed = self.values([y], feed), dict(feed)
        nodes = ancestors([y], feed)
        if not any(map(p.updated_by, nodes)):
            moving = depending_on([x], nodes)
            needed = {z for node in moving for z in node.inputs + node.size_inputs} - moving
            needed -= {z for node in nodes for z in node.bypassed}  # Fed, they undo a stable form.
            fixed |= {z: values[z] for z in needed & values.keys() if not p.functions_of(z)}
        return lambda value: np.asarray(Rerun(self.stored).evaluate([y], fixed | {x: value})[y])


def depending_on(xs: Iterable[Tensor], nodes: Sequence[Tensor]) -> set[Tensor]:
    """`xs`, and those of `nodes` that use their values."""
    found = set(xs)
    for node in nodes:
        if not found.isdisjoint(node.inputs + node.size_inputs + node.after):
            found.add(node)
    return found


def session_with_values(graph: Graph, replica: Replica, fed: Values, given: Any) -> Session:
    """The given Session, or the default one, or else one in which the variables are initial."""
    session: Session | None = get_default_session() if given is None else given
    if session is None or session.graph is not graph:
        session = Session(graph=graph)
        session.run([x.initializer for x in replica.copies if isinstance(x, Variable)], fed)
    return session


def _with_subgraphs(tensors: Iterable[Tensor], fed: Values) -> list[Tensor]:
    """A body or a custom gradient is a subgraph that no input leads to."""
    roots = {x.node for x in tensors}
    while True:
        nodes = ancestors(roots, stop_at=fed)
        rules = [x.attrs["rule"] for x in nodes if x.primitive is p.CUSTOM_GRADIENT]
        ends = {x for rule in rules for x in (rule.stand_in, *rule.results) if x is not None}
        bodies = [body for node in nodes for body in p.functions_of(node)]
        ends |= {x for body in bodies for x in body.parameters + body.results}
        if ends <= roots:
            return nodes
        roots |= ends
