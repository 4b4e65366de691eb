"""One record says all there is to say about a primitive: its value, shape and gradient.

The value is a NumPy expression held as text, so that the same words serve as a line of generated
array code, as the body of a fused loop, and for folding constants.

A gradient rule reads as calculus. For `y = f(a, b)` it gets `(g, y, a, b)`, where `g` is the
gradient that has reached `y`, and builds `g * dy/da` out of more graph nodes. Rules never mention
broadcasting: `autodiff` undoes it for them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from .. import shapes
from ..dtypes import DType

# A tensor. Rules need only its operators and its `apply`, so this layer does not import `graph`.
Term: TypeAlias = Any
Rule: TypeAlias = Callable[..., Term]
Kind: TypeAlias = Literal["elementwise", "reduction", "movement", "source", "update", "other"]
_Function = TypeVar("_Function", bound=Callable[..., Any])

PRIMITIVES: dict[str, "Primitive"] = {}

# The names that expressions may use: NumPy's, and those registered with `@callable_in_expressions`.
NAMESPACE: dict[str, Any] = {
    name: value
    for name, value in vars(np).items()
    if isinstance(value, np.ufunc) or (isinstance(value, type) and issubclass(value, np.generic))
} | {"np": np, "array": np.array}


def callable_in_expressions(function: _Function) -> _Function:
    NAMESPACE[function.__name__] = function
    return function


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    name: str
    """TF1's name for the op where it has one. It is the default name of the tensor."""

    value: str | Rule
    """An expression in the inputs `{0}`, `{1}`, ... (or all `{inputs}`) and the attributes. Or a
    function of simpler primitives, for an op that is here only for the sake of its own gradient."""

    gradient: Sequence[Rule | None] | Rule = ()
    """One rule for each input, or for any number of inputs a single rule that returns a list."""

    shape: Callable[..., shapes.Shape] = shapes.broadcast
    """The result's shape, from the inputs' shapes and the attributes."""

    kind: Kind = "elementwise"
    """A movement only copies or adds up elements, so its gradient rule can move a mask too."""

    takes: str = "n"
    """A letter for each input, the last repeating. Inputs marked f (float), n (number) or a (any)
    share one dtype. Apart from those stand b (bool), i (integer) and * (unchecked)."""

    gives: DType | None = None
    """The result's dtype, if it is neither the shared one nor the attribute `dtype`."""

    taken: Sequence[Rule | None] = ()
    """For an op that selects: where each input was chosen, from `(y, *inputs)`."""

    requires: str = ""
    """An expression that must hold for every element, or else the run fails."""

    compares: bool = False
    """Whether it compares predictions with targets, so that (n, 1) against (n,) is a mistake."""

    def __post_init__(self) -> None:
        PRIMITIVES[self.name] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _primitive_named, (self.name,)


def _primitive_named(name: str) -> Primitive:
    return PRIMITIVES[name]
