"""What loops and branches share: a `Function` for each body, and a tuple for a value.

A body is traced once, into the same graph as everything else. The node that calls it has a tuple
for its value, and GET reads one item of that.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..core.gradients import backward
from ..core.graph import Graph, Tensor, ancestors
from ..core.interpreter import Run, initialised
from ..core.primitive import Primitive
from ..core.rules import BROADCAST, PLACEHOLDER
from ..core.shares import Share, add_up
from ..core.variable import VARIABLE
from ..support import shapes
from ..support.dtypes import DType, float32, int64
from .random import STREAM
from .state import INITIALIZED_VALUE, IS_FED, READ


class Parameter(Tensor):
    """A placeholder that a loop or a branch fills in. It has no value outside that."""


def parameter(graph: Graph, dims: shapes.Shape, dtype: DType, name: str) -> Tensor:
    return graph.add(Parameter(), PLACEHOLDER, (), {"shape": dims, "dtype": dtype}, name)


@dataclass(frozen=True, eq=False)
class Function:
    """The part of a graph between `parameters` and `results`. Calling it feeds the parameters.

    Any tensor can be a parameter, so one that is captured from outside simply stands for itself.
    That includes each variable and random stream that the results depend on.
    """

    parameters: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    spare: int = 0
    """So many of the last results are there in case a gradient needs them."""

    def __call__(self, run: Run, places: Sequence[int], *arguments: Any) -> dict[int, Any]:
        """The results at `places`."""
        wanted, outer = [self.results[at] for at in places], run.schedule
        values = run.evaluate(wanted, dict(zip(self.parameters, arguments, strict=True)))
        run.schedule = outer
        return {at: initialised(x, values[x]) for at, x in zip(places, wanted)}

    @property
    def first_spare(self) -> int:
        return len(self.results) - self.spare

    def places(self, read: Container[int]) -> list[int]:
        """Which results to compute, given the items that are read."""
        return [at for at in range(len(self.results)) if at < self.first_spare or at in read]

    @cached_property
    def nodes(self) -> list[Tensor]:
        """What it computes, inputs first."""
        parameters = set(self.parameters)
        return [x for x in ancestors(self.results, parameters) if x not in parameters]

    @cached_property
    def updated(self) -> list[Tensor]:
        """The variables that calling it may change."""
        return list(dict.fromkeys(variable for x in self.nodes for variable in updated_by(x)))

    @cached_property
    def effects(self) -> list[Tensor]:
        """The nodes that a gradient cannot compute again, since they change or follow variables."""
        return [
            x
            for x in self.nodes
            if names_a_variable(x.primitive) or any(f.effects for f in functions_of(x))
        ]

    def unrepeatable(self) -> list[Tensor]:
        """The values of `effects`, which it has to keep for a gradient."""
        return [y for x in self.effects for y in (items(x) if functions_of(x) else [x])]


def functions_of(node: Tensor) -> tuple[Function, ...]:
    """A loop's body, or a branch's two sides. Other nodes have none."""
    if not node.primitive.stateful:  # Another op may have an attribute of the same name.
        return ()
    return (node.attrs["body"],) if "body" in node.attrs else node.attrs.get("branches", ())


def names_a_variable(primitive: Primitive) -> bool:
    """Whether its first input is the variable itself, and not merely a value."""
    return primitive.kind == "update" or primitive in (READ, INITIALIZED_VALUE)


def updated_by(node: Tensor) -> list[Tensor]:
    if node.primitive.kind == "update":
        return [node.inputs[0]]
    return [variable for function in functions_of(node) for variable in function.updated]


class Those:
    """The tensors that pass a test, for `ancestors` to stop at."""

    def __init__(self, test: Callable[[Tensor], bool]) -> None:
        self.test = test

    def __contains__(self, node: Any) -> bool:
        return self.test(node)


# The Session gives these their values, so they are outside a body even if they were made there.
GIVEN_BY_THE_RUN = (PLACEHOLDER, VARIABLE, STREAM)


def captured_by(results: Sequence[Tensor], own: Collection[Tensor], since: int) -> list[Tensor]:
    """What a body reaches outside itself. Its nodes have the ids from `since` on."""

    def outside(x: Tensor) -> bool:
        # These two ask about their inputs, so they belong where those are.
        if x.primitive in (GET, IS_FED):
            return all(source.id < since for source in x.inputs)
        return x.id < since or x.primitive in GIVEN_BY_THE_RUN

    return [x for x in ancestors(results, Those(outside)) if outside(x) and x not in own]


def replayed(
    forward: Function,
    results: Sequence[Tensor],
    own: Collection[Tensor],
    since: int,
    first: int = 0,
) -> dict[Tensor, int | None]:
    """What the gradient of a body takes in, besides its `own` parameters. It computes the other
    nodes of `forward` again. A result from place `first` on was kept, and comes with its place."""

    def identity(x: Tensor) -> Any:
        return (x.inputs[0], x.attrs["index"]) if x.primitive is GET else x

    inner, given = set(forward.nodes), {*forward.parameters, *own}
    results_kept = list(enumerate(forward.results))[first:]
    # To take in part of a stable form would be to feed it, and so to compute it as written.
    reusable = inner - {part for x in inner if x.steps for part in (x, *x.bypassed)}
    kept = {identity(x): at for at, x in results_kept if x in reusable and x.inputs}
    # A custom gradient may use further nodes, from inside the body or from outside it.
    inside = {*inner, *own, *(x for x in forward.parameters if isinstance(x, Parameter))}
    computed = set()
    for x in ancestors(results, Those(lambda x: x in given or identity(x) in kept)):
        if x not in given and identity(x) not in kept and x.primitive not in GIVEN_BY_THE_RUN:
            new = x.id >= since and x.primitive is not GET
            if new or x in inner or not inside.isdisjoint(x.inputs + x.size_inputs):
                inside.add(x)
                computed.add(x)
    reached = ancestors(results, Those(lambda x: x not in computed))
    return {
        x: None if x in given else kept.get(identity(x))
        for x in reached
        if x not in computed and x not in own
    }


def item(node: Tensor, at: int) -> Tensor:
    """One item of the value of a loop or a branch."""
    dims, dtype = _kind_of_item(node, at)
    with node.graph.building.setting(ordering=None):
        return node.apply(GET, index=at, shape=dims, dtype=dtype, name="result")


def items(node: Tensor) -> list[Tensor]:
    count = len(functions_of(node)[0].results) + ("body" in node.attrs)
    return [item(node, at) for at in range(count)]


def items_read(node: Tensor, among: Sequence[Tensor]) -> set[int]:
    return {x.attrs["index"] for x in among if x.primitive is GET and x.inputs[0] is node}


def _kind_of_item(node: Tensor, at: int) -> tuple[shapes.Shape, DType]:
    if "branches" in node.attrs:
        a, b = (side.results[at] for side in node.attrs["branches"])
        if at >= node.attrs["branches"][0].first_spare:
            return (a if a.inputs else b).dims, a.dtype
        if a.dims is None or b.dims is None or len(a.dims) != len(b.dims):
            return None, a.dtype
        return tuple(m if m == n else None for m, n in zip(a.dims, b.dims)), a.dtype
    body, length = node.attrs["body"], node.attrs["length"]
    if at == len(body.results):
        return (), int64
    if at < node.attrs["carries"]:
        return body.parameters[1 + at].dims, body.results[at].dtype
    row = body.results[at]
    rows = None if isinstance(length, Tensor) else length
    return None if row.dims is None else (rows, *row.dims), row.dtype


def pulled_back(
    function: Function, seeds: Mapping[int, Share], xs: Sequence[Tensor]
) -> dict[Tensor, Share]:
    """The gradients of the parameters `xs`, given those of the results at some places."""
    ys = [function.results[at] for at in seeds]
    done = backward(ys, xs, list(seeds.values()), set(function.parameters))
    return {x: Share(done.totals[x], add_up(done.shares[x]).mask) for x in xs if x in done.totals}


def mask_of(share: Share | None, x: Tensor, by_element: bool) -> Tensor:
    """Where `x` was used, as one bool or in the shape of `x`. With no share it was used nowhere."""
    mask = x.graph.convert(share is not None) if not share or share.mask is None else share.mask
    return mask.apply(BROADCAST, shape=x.sizes) if by_element else mask


def is_by_element(share: Share | None) -> bool:
    return share is not None and share.mask is not None and share.mask.dims != ()


def shares_of_items(total: Share) -> dict[int, Share]:
    """Unpacks the gradient of a tuple. Items that nothing depends on are left out."""
    found, parts = defaultdict(list), iter(total.gradient.inputs)
    for at, masked in total.gradient.attrs["items"]:
        found[at].append(Share(next(parts), next(parts) if masked else None))
    return {at: add_up(found[at]) for at in sorted(found)}


def _share_of_item(total: Share, node: Tensor, _: Any) -> dict[int, Share]:
    masks, place = [] if total.mask is None else [total.mask], node.attrs["index"]
    return {0: Share(total.gradient.apply(ITEM_GRADIENTS, *masks, items=((place, bool(masks)),)))}


def _in_one_tuple(terms: list[Tensor]) -> list[Tensor]:
    parts = [part for term in terms for part in term.inputs]
    every_item = tuple(each for term in terms for each in term.attrs["items"])
    return [parts[0].apply(ITEM_GRADIENTS, *parts[1:], items=every_item)]


def holding_a_tuple(name: str, value: Any, gradient: Any = (), **more: Any) -> Primitive:
    """To the chain rule a tuple is one float, so that its rule is called once for all items."""
    return Primitive(name, value, gradient, lambda *_, **attrs: (), "other", "*", float32, **more)


# It only brings the gradients of a tuple's items, and their masks, to the rule of a loop or branch.
ITEM_GRADIENTS = holding_a_tuple("ItemGradients", lambda *_, items: 0, merge=_in_one_tuple)
GET = Primitive(
    "Get",
    lambda run, node, whole, index, **_: whole[index],
    _share_of_item,
    shapes.declared,
    "other",
    "*",
    stateful=True,
    whole_shares=True,
)
