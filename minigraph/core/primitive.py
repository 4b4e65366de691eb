"""One record says all there is to say about a primitive op: its value, gradient and shape.

The value is a function of arrays, usually one of NumPy's. It gets the node's attributes, such as
`axes`, as keyword arguments.

A gradient rule reads as calculus. For `y = f(a, b)` it gets `(g, y, a, b)`, where `g` is the
gradient that has reached `y`, and returns `g * dy/da`. All of these are tensors, so the rule adds
nodes to the graph and computes nothing. Rules never mention broadcasting: `shares` undoes it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ..support import shapes
from ..support.dtypes import DType
from ..support.pickling import PickledByName

# A tensor. Rules need only its operators and methods, so they do not import `graph`.
Term: TypeAlias = Any
Rule: TypeAlias = Callable[..., Term]


@dataclass(frozen=True, eq=False, repr=False)
class Primitive(PickledByName):
    name: str
    """TF1's name for the op where it has one. It is the default name of the tensor."""

    value: Callable[..., Any]
    """The result, from the inputs' values and the attributes."""

    gradient: Sequence[Rule | None] | Rule = ()
    """A list with a rule for each input, or None for one that has no gradient. An op with any
    number of inputs gives a single rule instead, which returns a list."""

    shape: Callable[..., shapes.Shape] = shapes.broadcast
    """The result's shape, from the inputs' shapes and the attributes."""

    kind: Literal["elementwise", "reduction", "movement", "source", "update", "other"] = (
        "elementwise"
    )
    """Elementwise inputs broadcast. A movement only copies or adds up elements. A reduction takes
    `axes` and `keepdims`. If in doubt, "other"."""

    takes: str = "n"
    """A letter for each input, the last repeating. Inputs marked f (float), n (number) or a (any)
    share one dtype. Apart from those stand b (bool), i (integer) and * (unchecked). So "ba" is a
    condition, and then any number of inputs of one dtype."""

    gives: DType | None = None
    """The result's dtype, if it is neither the shared one nor the attribute `dtype`."""

    # Few primitives need the rest.

    stateful: bool = False
    """Whether `value` takes the `Run` and the node first, to reach variables or run a subgraph."""

    taken: Sequence[Rule | None] = ()
    """For an op that selects: where each input was chosen, from `(y, *inputs)`."""

    picks: bool = False
    """Whether it is a movement that may leave elements out, which then count as not taken."""

    compares: bool = False
    """Whether it pairs predictions with targets, so that (n, 1) against (n,) is a mistake."""

    whole_shares: bool = False
    """Whether `gradient` does all that `pass_back` would, as the rule of a loop has to."""

    merge: Callable[[list[Term]], list[Term]] | None = None
    """Turns many gradients that this op built for one tensor into fewer with the same sum."""

    def __repr__(self) -> str:
        return self.name
