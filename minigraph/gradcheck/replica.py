"""A private copy of part of a graph, which the interpreter runs.

Checking or drawing a gradient builds nodes and runs them. Doing that on a copy leaves the user's
names, variables and random streams as they were, and lets the checker work in float64.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import primitives as p
from ..autodiff.forms import stable_form
from ..autodiff.marks import Derivative, Pass, derivative
from ..autodiff.stable import StableRun
from ..control.bodies import Body, bodies_of
from ..control.custom import CUSTOM_GRADIENT
from ..core import Array, Tensor, Variable
from ..core.context import TOP_LEVEL, Block
from ..core.dtypes import float64
from ..core.gradients import Contribution
from ..core.graph import ancestors
from ..core.interpreter import Values
from ..ops.graphs import Graph, graph_of
from ..session import Session, feeds
from ..session.fetches import as_fetch
from ..session.session import get_default_session


def read_feeds(feed_dict: Any, graph: Graph) -> Values:
    """The feeds as a Session would take them: keyed by tensor, and rounded to its dtype."""
    pairs = feeds.unnested(feed_dict).items()
    given = {as_fetch(key, graph, "key of the feeds"): x for key, x in pairs}
    feeds.check_feedable(list(given))
    fed = {tensor: feeds.to_dtype_of(tensor, value) for tensor, value in given.items()}
    for tensor, array in fed.items():
        feeds.check_shape(tensor, array.shape)
    return fed


class Rerun(StableRun):
    """A run on the shapes that an earlier one has checked. Leaving that out triples its speed.
    `watch` is given each node and its value, and returns the value to go on with."""

    def __init__(self, stored: Values, watch: Callable[[Tensor, Any], Any] = lambda _, x: x):
        super().__init__(stored)
        self.watch = watch

    def call(self, node: Tensor, values: Mapping[Tensor, Any]) -> Sequence[Any]:
        primitive = node.primitive
        if primitive.effects or primitive.outputs or node.size_inputs:
            return [self.watch(node, value) for value in super().call(node, values)]
        result = primitive.value(*[values[x] for x in node.inputs], **node.attrs)
        return [self.watch(node, np.asarray(result, node.dtype))]


class Replica:
    """`tensors` and all that they and their gradients need. `replica[x]` is the copy of `x`."""

    def __init__(self, tensors: Iterable[Tensor], fed: Values, wide: bool = False) -> None:
        nodes, self._wide = _with_bodies(tensors, fed), wide
        self.graph = Graph(stable_forms=graph_of(nodes).stable_forms)
        self.copies: dict[Tensor, Tensor] = {}
        self.originals: dict[Tensor, Tensor] = {}
        self._bodies: dict[Block | None, Body] = defaultdict(partial(Body, self.graph))
        self.stored: Values = {}
        """The variables and random streams, from which every run starts."""
        for node in nodes:
            if node in fed or node not in self.copies:
                block = TOP_LEVEL if node.body is None else self._bodies[node.body]
                with self.graph.building.setting(block=block):
                    made = self._copy(node, node in fed)
                for old, copy in made.items():
                    copy.label, copy.defined_at = old.label, old.defined_at
                    if old.owner is not None:
                        copy.owner = self.copies.get(old.owner, old.owner)
                    self.copies[old] = copy if old is node else self.copies.get(old, copy)
                    self.originals[self.copies[old]] = old
        self.feed = {self[x]: fed[x].astype(self[x].dtype) for x in fed if x in self.copies}
        # Tell each gradient what it is the gradient of, as far as that was copied too.
        passes = dict[int, Pass]()
        for x, copy in (new := self.copies).items():
            if (mark := derivative(x)) and {mark.x, *mark.backward.ys} <= new.keys():
                key, via = id(mark.backward), None if mark.via is None else new.get(mark.via)
                passes[key] = passes.get(key) or _copied(mark.backward, new)
                self.graph.notes["derivatives"][copy] = Derivative(passes[key], new[mark.x], via)

    def __getitem__(self, node: Tensor) -> Tensor:
        return self.copies[node]

    def _copy(self, node: Tensor, fed: bool) -> dict[Tensor, Tensor]:
        primitive, new = node.primitive, self.__getitem__
        dtypes = [float64 if self._wide and x.dtype.kind == "f" else x.dtype for x in node.outputs]
        dtype = dtypes[node.outputs.index(node)]
        changes: dict[str, Any] = {"name": node.label}
        if fed and primitive is not p.VARIABLE:
            return {node: self.graph.apply(p.PLACEHOLDER, shape=node.dims, dtype=dtype, **changes)}
        if bodies_of(node):
            changes["bodies"] = tuple(map(self._closed, bodies_of(node)))
        elif primitive is CUSTOM_GRADIENT:
            closure = node.attrs["closure"]
            changes["closure"] = replace(closure.mapped(new), body=self._closed(closure.body))
        elif primitive is p.CONSTANT:
            changes["value"] = node.attrs["value"].astype(dtype, copy=False)
        elif node.attrs.get("types") and primitive.effects:  # It calls Python.
            changes["types"] = tuple(dtypes)
        elif primitive is p.CHOLESKY and self._wide:
            # It reads one triangle, but its gradient is for a matrix that stays symmetric.
            matrix = self[node.inputs[0]]
            new = (self.copies | {node.inputs[0]: (matrix + p.transposed(matrix)) / 2}).__getitem__
        # A random op keeps its dtype, since another would draw other numbers.
        if isinstance(node.attrs.get("dtype"), np.dtype) and primitive is not p.RANDOM:
            changes["dtype"] = dtype
        made = self.graph.copy(node, new, **changes)
        if primitive is p.VARIABLE:
            made[node].variable = made[node]
        widened = self._wide and primitive is p.RANDOM
        return {node: made[node].apply(p.CAST, dtype=dtype)} if widened else made

    def _closed(self, body: Body) -> Body:
        copy, results = self._bodies[body], [self[x] for x in body.results]
        split = body.first_residual
        copy.close([self[x] for x in body.parameters], results[:split], results[split:])
        return copy

    def start_from(self, session: Session | None, fed: Values, *twins: "Replica") -> None:
        """Take the variables' values, and the draws that the next run would make, from `session` or
        the default Session. With neither, the variables have their initial values."""
        graph, session = graph_of([*self.copies]), session or get_default_session()
        variables = [x for x in self.copies if isinstance(x, Variable) and x not in fed]
        if session is None or session.graph is not graph:
            session = Session(graph=graph)
            session.run([x.initializer for x in variables], fed)
        with session.lock:
            session.store.check_open()
            session.store.check_initialised(variables)
            state = session.store.values(x for x in self.copies if x not in fed)
            for each in (self, *twins):
                each.stored = {each[x]: value.astype(each[x].dtype) for x, value in state.items()}

    def values(self, tensors: Iterable[Tensor], feed: Values) -> Values:
        """The values of `tensors` and all they need, with variables as they are before updates."""
        wanted = list(tensors)
        unfed = (x for x in ancestors(wanted, feed) if x not in feed)
        feeds.check_none_missing((x for x in unfed if x.primitive is p.PLACEHOLDER), feed)
        return StableRun(self.stored).evaluate(wanted, feed)

    def value(self, tensor: Tensor, feed: Values) -> Array:
        return np.asarray(self.values([tensor], feed)[tensor])

    def function(self, y: Tensor, x: Tensor, feed: Values) -> Callable[[Array], Array]:
        """`y` as a function of `x`. What does not depend on x is worked out only once."""
        values, fixed = self.values([y], feed), dict(feed)
        nodes = ancestors([y], feed)
        if not any(node.writes for node in nodes):
            moving = depending_on([x], nodes)
            needed = {z for node in moving for z in node.inputs + node.size_inputs} - moving
            # Fed, these would undo a stable form.
            needed -= {z for form in map(stable_form, nodes) if form for z in form.bypassed}
            fixed |= {z: values[z] for z in needed & values.keys()}
        return lambda value: np.asarray(Rerun(self.stored).evaluate([y], fixed | {x: value})[y])


def _copied(done: Pass, new: Mapping[Any, Tensor]) -> Pass:
    adjoints = {new[x]: new[g] for x, g in done.adjoints.items() if x in new and g in new}
    contributions = {}
    for x in done.contributions.keys() & new.keys():
        each = done.contributions[x]
        contributions[new[x]] = [Contribution(new[g], new.get(by)) for g, by in each if g in new]
    return Pass([new[y] for y in done.ys], contributions, adjoints, done.plain)


def depending_on(xs: Iterable[Tensor], nodes: Sequence[Tensor]) -> set[Tensor]:
    """`xs`, and those of `nodes` that use their values."""
    found = set(xs)
    for node in nodes:
        if not found.isdisjoint(node.needs):
            found.add(node)
    return found


def _with_bodies(tensors: Iterable[Tensor], fed: Values) -> list[Tensor]:
    """No input leads to a body, or to what a custom gradient closes over."""
    roots = set(tensors)
    while True:
        nodes = ancestors(roots, stop_at=fed)
        closures = [x.attrs["closure"] for x in nodes if x.primitive is CUSTOM_GRADIENT]
        bodies = [*(body for x in nodes for body in bodies_of(x)), *(x.body for x in closures)]
        ends = {x for body in bodies for x in (*body.parameters, *body.results)}
        if ends <= roots:
            return nodes
        roots |= ends
