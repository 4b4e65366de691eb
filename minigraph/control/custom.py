"""An op whose gradient is a body that the user's function built."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from .. import primitives as p
from ..autodiff.patterns import is_zero, unmoved
from ..core import Tensor
from ..core.errors import Location
from ..core.primitive import Gradients
from .bodies import Body, bodies_of, inlined

_ADDITIVE = (p.ADD, p.SUBTRACT, p.NEGATIVE, p.WHERE, p.SUM, p.MEAN, p.CAST, p.IDENTITY, p.BROADCAST)
# The inputs in each of which an op is linear, if the others are fixed.
_FACTORS = {
    p.MULTIPLY: (0, 1), p.MATMUL: (0, 1), p.DIVIDE: (0,), p.SOLVE: (1,), p.TRIANGULAR_SOLVE: (1,),
    p.REQUIRE: (0,),
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Closure:
    """A gradient function, kept as the nodes that it built so that it can be pickled. Its body
    takes a gradient for each output, and then `tensors`. Those are no inputs of the op, since a run
    that wants no gradient does not need them."""

    body: Body
    tensors: Sequence[Tensor]
    places: Sequence[int]
    """The input of the op that each result of the body is the gradient of."""
    defined_at: Location

    def mapped(self, new: Callable[[Tensor], Tensor]) -> "Closure":
        return replace(self, tensors=[*map(new, self.tensors)])


def _is_linear(body: Body, seeds: Sequence[Tensor]) -> bool:
    """Whether the results are plainly linear in `seeds`, as those of a true derivative are."""
    linear = set(seeds)

    def adds_nothing(x: Tensor) -> bool:
        return x in linear or is_zero(unmoved(p.uncaptured(x))[0])

    for node in body.nodes:
        if places := [at for at, x in enumerate(node.inputs) if x in linear]:
            terms = [x for x in node.inputs if x.dtype.kind == "f"]
            adds = node.primitive in _ADDITIVE or node.primitive.kind in p.MOVEMENTS
            scales = len(places) == 1 and places[0] in _FACTORS.get(node.primitive, ())
            if node.dtype.kind != "f" or not (scales or (adds and all(map(adds_nothing, terms)))):
                return False
            linear.add(node)
    return all(map(adds_nothing, body.results))


def nonlinear_rule(nodes: Iterable[Tensor]) -> Closure | None:
    """The first custom gradient among these nodes, or inside them, that may not be linear."""
    for node in nodes:
        if node.primitive is CUSTOM_GRADIENT:
            closure: Closure = node.attrs["closure"]
            if not _is_linear(closure.body, closure.body.parameters[: len(node.outputs)]):
                return closure
        if inner := nonlinear_rule(x for body in bodies_of(node) for x in body.nodes):
            return inner
    return None


def _vjp(node: Tensor, arriving: Gradients, wanted: Sequence[int]) -> Gradients:
    closure: Closure = node.attrs["closure"]
    seeds = [y.filled(0) if g is None else g for y, g in zip(node.outputs, arriving)]
    new = inlined(closure.body, dict(zip(closure.body.parameters, [*seeds, *closure.tensors])))
    for x in closure.body.nodes:
        new[x].owner = node
    found = {at: new[x] for at, x in zip(closure.places, closure.body.results)}
    return [found.get(at) for at in wanted]


# Its outputs are its first `count` inputs. The others are those that get a gradient.
CUSTOM_GRADIENT = p.Primitive(
    "CustomGradient",
    lambda *inputs, count, closure: inputs[:count],
    kind="other",
    input_types="*",
    outputs=lambda *inputs, count, closure: [(x.dims, x.dtype) for x in inputs[:count]],
    vjp=_vjp,
)
