"""A body: the part of a graph that a loop or a branch runs, from its parameters to its results.

A node that is built inside belongs to the body, and cannot be used outside. When it reads a tensor
from outside, the body captures that as one more parameter. So a finished body is closed, and the
node that runs it has everything that it uses for inputs.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from .. import primitives as p
from ..autodiff.forms import stable_form
from ..autodiff.masks import mask_of
from ..autodiff.stable import StableBackward
from ..core import DType, Tensor, shapes
from ..core.context import TOP_LEVEL, Block
from ..core.dtypes import int64
from ..core.errors import InvalidArgumentError, user_line
from ..core.graph import Graph, ancestors
from ..core.interpreter import Run
from ..core.tensor import SizesOf, replaced

# Python cannot compile loops that nest much deeper, and each level uses some of its own stack.
MAX_NESTED_LOOPS, MAX_NESTING = 16, 50


class Nested(Block):
    """A block inside another."""

    def __init__(self, graph: Graph, outer: Block) -> None:
        self.graph, self.outer = graph, outer
        self.counters: tuple[Tensor, ...] = getattr(outer, "counters", ())
        """The iteration number of each loop around it, which random ops mix into their draws."""
        self.depth: int = getattr(outer, "depth", 0)

    def entered(self) -> AbstractContextManager[None]:
        return self.graph.building.setting(block=self)

    def lifted(self, x: Tensor) -> Tensor:
        def given(node: Tensor) -> Tensor | None:
            if node in self.counters:
                return self.graph.convert(0, int64)
            if node.primitive is p.PARAMETER:
                raise InvalidArgumentError(
                    f"A variable is initialised once, so it cannot start from a loop's state."
                    f"{x.built_at}"
                )
            if node.primitive.kind == "read" and len(node.inputs) == 1:
                return rebuilt(node.inputs[0], new, given)
            return node if node.body is None and not node.after else None

        new: dict[Tensor, Tensor] = {}
        with self.graph.building.setting(block=TOP_LEVEL):
            return rebuilt(x, new, given)


class Body(Nested):
    parameters: Sequence[Tensor]
    results: Sequence[Tensor]
    first_residual: int
    """The results from here on are computed only if they are read, as by a gradient. Their shapes
    may differ between iterations or sides, and are padded with zeros."""

    def __init__(self, graph: Graph, loop: bool = False) -> None:
        super().__init__(graph, graph.building.block)
        self._captures: dict[Tensor, Tensor] = {}
        self.depth += 1
        if loop:
            self.counters += (self.parameter((), int64, "iteration"),)
        if len(self.counters) > MAX_NESTED_LOOPS or self.depth > MAX_NESTING:
            raise InvalidArgumentError(
                f"Loops nest {MAX_NESTED_LOOPS} deep at most, and loops and branches together "
                f"{MAX_NESTING}. For many alternatives use case().\n  at {user_line()}"
            )

    def parameter(self, dims: shapes.Shape, dtype: DType, name: str) -> Tensor:
        with self.entered():
            return self.graph.apply(p.PARAMETER, shape=dims, dtype=dtype, name=name)

    def admit(self, node: Tensor) -> None:
        node.body = self
        if node.primitive is not p.CAPTURE:
            read_all(node, self.read)

    def read(self, x: Tensor) -> Tensor:
        if x.body is self:
            return x
        source = self.outer.read(x)
        if source not in self._captures:
            with self.entered():
                self._captures[source] = source.apply(p.CAPTURE, name="captured")
        return self._captures[source]

    def captures_for(self, results: Iterable[Tensor]) -> list[Tensor]:
        """The captured tensors that `results` need, as the body sees them."""
        return [x for x in within(map(self.read, results)) if x.primitive is p.CAPTURE]

    def close(
        self,
        parameters: Sequence[Tensor],
        results: Sequence[Tensor],
        residuals: Sequence[Tensor] = (),
    ) -> None:
        self.parameters, self.first_residual = parameters, len(results)
        self.results = [self.read(x) for x in (*results, *residuals)]

    @cached_property
    def nodes(self) -> list[Tensor]:
        """What it computes, in topological order."""
        return [x for x in within(self.results) if x.primitive not in (p.PARAMETER, p.CAPTURE)]

    def places(self, outputs: Sequence[Tensor], needed: Container[Tensor]) -> list[int]:
        """Which results to compute, for a node that has these `outputs`."""
        every = range(len(self.results))
        return [at for at in every if at < self.first_residual or outputs[at] in needed]

    def caller(self, run: Run, places: Sequence[int]) -> Callable[..., dict[int, Any]]:
        """The function from a value for each parameter to the results at `places`."""
        nodes = within(self.results[at] for at in places)

        def call(*arguments: Any) -> dict[int, Any]:
            values = run.execute(nodes, dict(zip(self.parameters, arguments, strict=True)))
            return {at: values[self.results[at]] for at in places}

        return call


def read_all(node: Tensor, read: Callable[[Tensor], Tensor], first: int = 0) -> None:
    """Make a new node use what `read` gives for its sizes, and for its inputs from `first` on."""
    node.inputs = (*node.inputs[:first], *map(read, node.inputs[first:]))
    if node.size_inputs:
        node.attrs = replaced(node.attrs, read, lambda x: SizesOf(read(x)))
        node.size_inputs = tuple(map(read, node.size_inputs))


def within(results: Iterable[Tensor]) -> list[Tensor]:
    """What `results` need inside their body, parameters and captures included."""
    return ancestors(results, lambda x: x.primitive is p.CAPTURE)


def bodies_of(node: Tensor) -> Sequence[Body]:
    """A loop's body, or a branch's two sides. Other nodes have none."""
    return tuple(node.attrs.get("bodies", ())) if node.primitive.effects else ()


def effect_values(results: Iterable[Tensor]) -> list[Tensor]:
    """What a gradient cannot compute again, so that the body has to keep it as residuals."""
    return list(dict.fromkeys(y for x in within(results) if x.has_effects for y in x.outputs))


def written_by(results: Iterable[Tensor]) -> set[Tensor | None]:
    return {variable for x in within(results) for variable in x.writes}


def effects_of(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> dict[str, object]:
    """The attributes that state the effects of a node whose bodies give `results`."""
    written = written_by(results)
    places = {x.variable: at for at, x in enumerate(inputs) if x.variable in written}
    return {"has_effects": bool(effect_values(results)), "writes": tuple(places.values())}


def copy(node: Tensor, new: Callable[[Tensor], Tensor], **changes: Any) -> dict[Tensor, Tensor]:
    """`Graph.copy`, for a node that may have a closure."""
    if "closure" in node.attrs and node.primitive.vjp:
        changes["closure"] = node.attrs["closure"].mapped(new)
    return node.graph.copy(node, new, **changes)


def rebuilt(
    x: Tensor, new: dict[Tensor, Tensor], given: Callable[[Tensor], Tensor | None]
) -> Tensor:
    """`x` built again in the present block, without its control dependencies. `given` supplies what
    need not be, and `new` remembers each node's counterpart."""
    waiting = [x]
    while waiting:
        if (node := waiting[-1]) in new:
            waiting.pop()
        elif (found := given(node)) is not None:
            new[node] = found
        elif missing := [y for y in node.inputs + node.size_inputs if y not in new]:
            waiting += missing
        else:
            new |= copy(node, lambda y: rebuilt(y, new, given), after=False)
    return new[x]


def inlined(body: Body, arguments: Mapping[Tensor, Tensor]) -> dict[Tensor, Tensor]:
    """A copy of each node of `body` in the present block, given a tensor for each parameter."""
    new = dict(arguments)
    for node in body.nodes:
        if node not in new:
            name = node.label.rpartition("/")[2] if node.label in body.graph.by_label else None
            new |= copy(node, lambda x: new.get(x, x), name=name)
    return new


class BackwardBody(Body):
    """The body of a gradient. It computes again whatever it reads of the `forward` body, except
    for parameters and the results that were kept. For those `supply` gives a tensor."""

    def __init__(
        self, forward: Body, supply: Callable[[Tensor], Tensor], first_kept: int, loop: bool = False
    ) -> None:
        super().__init__(forward.graph, loop)
        self._forward, self._copies = forward, dict[Tensor, Tensor]()
        # With a part of it kept, a formula would no longer be recognised for its stable form.
        forms = {y for x in forward.nodes if (form := stable_form(x)) for y in (x, *form.bypassed)}
        # A residual may have been padded, so it stands for its node only if nothing else can.
        whole = set(forward.results[: forward.first_residual])
        kept = {x for x in forward.results[first_kept:] if x.has_effects or x in whole}
        kept = {x for x in kept if (x.inputs or x.has_effects) and x not in forms}
        self._supply, self._supplied = supply, {*forward.parameters, *kept}

    def read(self, x: Tensor) -> Tensor:
        if x.body is not self._forward:
            return super().read(x)
        with self.entered():
            return super().read(rebuilt(x, self._copies, self._given))

    def _given(self, x: Tensor) -> Tensor | None:
        if x in self._supplied:
            return self._supply(x)
        if x.primitive is p.CAPTURE:  # A custom gradient's closure reads it, and the body did not.
            return x.inputs[0]
        return None if x.body is self._forward else x

    def pulled_back(
        self, seeds: Mapping[int, Tensor], xs: Sequence[Tensor]
    ) -> dict[Tensor, Tensor]:
        """The gradients of the forward parameters `xs`, given those of some results."""
        forward = self._forward
        backward = StableBackward([forward.results[at] for at in seeds], xs, {*forward.parameters})
        with self.entered():
            backward.run(list(seeds.values()))
        return {x: backward.adjoints[x] for x in xs if x in backward.adjoints}

    def close(self, *parts: Sequence[Tensor]) -> None:
        super().close(*parts)
        del self._supply  # A function would keep the graph from being pickled.
        self._forward = None  # type: ignore[assignment]


def is_by_element(gradient: Tensor | None) -> bool:
    mask = None if gradient is None else mask_of(gradient)
    return mask is not None and mask.dims != ()


def where_used(gradient: Tensor | None, x: Tensor, by_element: bool) -> Tensor:
    """Where `x` was used, as one bool or in the shape of `x`. With no gradient that is nowhere."""
    mask = None if gradient is None else mask_of(gradient)
    mask = x.graph.convert(gradient is not None) if mask is None else mask
    return mask.apply(p.BROADCAST, shape=x.sizes) if by_element else mask
