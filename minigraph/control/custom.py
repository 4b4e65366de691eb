"""An op whose gradient is a body that the user's function built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .. import primitives as p
from ..core import Tensor
from ..core.errors import Location
from ..core.primitive import Gradients
from .bodies import Body, inlined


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
