"""One record says all there is to say about a primitive op. Its first three fields are enough:

    CUBE = Primitive("Cube", lambda x: x**3, [lambda g, y, x: g * 3 * x * x])
    y = x.apply(CUBE)

The value is a function of arrays. It gets the node's attributes, such as `axes`, as keywords.

A gradient rule reads as calculus. For `y = f(a, b)` it gets `(g, y, a, b)`, where `g` is the
gradient that has reached `y`, and returns `g * dy/da`: a vector-Jacobian product. All of these are
tensors, so a rule adds nodes to the graph and computes nothing. It need not undo broadcasting.
"""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from . import shapes
from .dtypes import DType

if TYPE_CHECKING:
    from .tensor import Tensor

Rule: TypeAlias = Callable[..., "Tensor"]
Gradients: TypeAlias = Sequence["Tensor | None"]
Kind: TypeAlias = Literal[
    "elementwise",  # Its inputs broadcast, and each element is computed from the same one of each.
    "reduction",  # It takes `axes` and `keepdims`.
    "movement",  # It only copies or adds up elements, so that it is linear.
    "reshape",  # A movement that keeps every element, in its order.
    "selection",  # A movement that may leave elements out.
    "matrix",  # It works on each matrix of a batch.
    "read",  # It has the value of its input, or if that is a variable, a later one.
    "update",  # It sets the variable that is its first input.
    "check",  # It has no value, and raises if its inputs are wrong.
    "other",
]


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    name: str
    value: Callable[..., Any]
    gradient: Sequence[Rule | None] | None = ()
    """A rule for each input. None, for one input or for the list, means that there is none."""
    shape: Callable[..., shapes.Shape] = shapes.broadcast
    """The result's shape, from the inputs' shapes and the attributes."""
    kind: Kind | None = None
    """If it is left out, the inputs broadcast, but nothing relies on its being elementwise."""
    input_types: str = "n"
    """A letter for each input, the last repeating. Inputs marked f (float), n (number) or a (any)
    share one dtype. Apart from those stand b (bool), i (integer) and * (unchecked)."""
    output_dtype: DType | None = None
    """If it is neither the shared dtype nor the attribute `dtype`."""

    # Few primitives need these.
    outputs: Callable[..., Sequence[tuple[shapes.Shape, DType]]] | None = None
    """For several results: the shape and dtype of each, from the inputs and the attributes."""
    vjp: "Callable[[Tensor, Gradients, Sequence[int]], Gradients] | None" = None
    """All the rules as one: from the node, the gradient of each result and the places of the inputs
    that need a gradient, the gradient of each of those."""
    effects: bool = False
    """Whether it uses the state of a run. If so, `value` takes the `Run` and the node first."""
    compares: bool = False
    """Whether it pairs predictions with targets, so that (n, 1) against (n,) is a mistake."""

    # These are for the layers above the core. The defaults are safe for any op.
    taken: Sequence[Rule | None] = ()
    """For an op that chooses between its inputs: where it chose each, from `(y, *inputs)`."""
    mixes: Callable[..., Sequence[shapes.Axes]] | None = None
    """From the inputs' shapes and the attributes: the axes of each input along which it combines
    or moves elements. Along any other, the rows of a batch can be worked on apart."""
    combine: np.ufunc | None = None
    """What joins its results on the parts of an axis that it reduces."""
    form: Literal["inline", "ufunc", "view"] | None = None
    """Whether a kernel may trace `value`, may call its ufunc, or can share the input's memory."""
    can_fail: bool = True
    cost: int = 1
    """About how many of NumPy's quickest calls it takes as long as."""

    def __post_init__(self) -> None:
        if self.kind is None and isinstance(self.value, np.ufunc) and not self.value.signature:
            vars(self)["kind"] = "elementwise"
        frame = sys._getframe()
        while frame.f_code.co_name != "<module>" and frame.f_back:
            frame = frame.f_back
        vars(self)["module"] = frame.f_globals.get("__name__", "__main__")

    def __reduce__(self) -> tuple[Any, ...]:
        """Lambdas do not pickle, so a primitive that is a global travels as that global's name."""
        module = vars(self)["module"]
        for name, value in getattr(sys.modules.get(module), "__dict__", {}).items():
            if value is self:
                return pkgutil.resolve_name, (f"{module}:{name}",)
        return Primitive, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return self.name
