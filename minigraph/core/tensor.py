"""A `Tensor` is one node of a graph: a primitive, its input tensors and its attributes.

`a * b` and `a.apply(MULTIPLY, b)` mean the same, and end in `Graph.add`. Neither computes anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import dtypes, rules, shapes
from .context import Block, Role, session_or_default
from .errors import DTypeError, Location, ShapeError, user_line, while_building
from .primitive import Primitive

if TYPE_CHECKING:
    from .graph import Graph


def _operator(primitive: Primitive, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(x: Tensor, other: TensorLike) -> Tensor:
        return x.graph.arithmetic(primitive, *((other, x) if reflected else (x, other)))

    return method


class Tensor:
    """One node of a graph. It stands for a value that a run computes."""

    graph: Graph
    id: int  # Its place in `graph.nodes`.
    label: str  # Its name without TF1's ":0".
    primitive: Primitive
    inputs: tuple[Tensor, ...]
    attrs: dict[str, Any]  # Its settings, such as the `axes` of a sum.
    outputs: tuple[Tensor, ...]  # All the results of its op. Usually that is itself alone.
    dtype: dtypes.DType
    dims: shapes.Shape  # Its shape, as far as that is known before a run.
    defined_at: Location  # The user's line that built it, for error messages.
    role: Role  # Why it exists.
    owner: Tensor | None  # Unless it is of the forward pass, the node that it was built for.
    body: Block | None = None  # The loop or branch that it is inside.
    size_inputs: tuple[Tensor, ...]  # The tensors in `attrs`, which decide shapes.
    after: tuple[Tensor, ...] = ()  # What has to run before it, though it uses no value of theirs.
    variable: Tensor | None = None  # The variable that it is, reads or sets.
    writes: Sequence[Tensor] = ()  # The variables that it changes.
    has_effects = False  # If so it runs once and in its turn, and is never computed again.

    def apply(self, primitive: Primitive, *others: TensorLike, **attrs: Any) -> Tensor:
        """A new node that has this tensor for its first input, and `others` after it."""
        return self.graph.apply(primitive, self, *others, **attrs)

    @property
    def needs(self) -> tuple[Tensor, ...]:
        return self.inputs + self.size_inputs + self.after

    __add__, __radd__ = _operator(rules.ADD), _operator(rules.ADD, True)
    __sub__, __rsub__ = _operator(rules.SUBTRACT), _operator(rules.SUBTRACT, True)
    __mul__, __rmul__ = _operator(rules.MULTIPLY), _operator(rules.MULTIPLY, True)
    __truediv__, __rtruediv__ = _operator(rules.DIVIDE), _operator(rules.DIVIDE, True)
    __floordiv__, __rfloordiv__ = _operator(rules.FLOOR_DIVIDE), _operator(rules.FLOOR_DIVIDE, True)
    __mod__, __rmod__ = _operator(rules.MOD), _operator(rules.MOD, True)
    __pow__, __rpow__ = _operator(rules.POWER), _operator(rules.POWER, True)
    __matmul__, __rmatmul__ = _operator(rules.MATMUL), _operator(rules.MATMUL, True)
    __and__, __rand__ = _operator(rules.AND), _operator(rules.AND, True)
    __or__, __ror__ = _operator(rules.OR), _operator(rules.OR, True)
    __lt__, __le__ = _operator(rules.LESS), _operator(rules.LESS_EQUAL)
    __gt__, __ge__ = _operator(rules.GREATER), _operator(rules.GREATER_EQUAL)
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return Comparison(rules.EQUAL, self, other)

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return Comparison(rules.NOT_EQUAL, self, other)

    def __neg__(self) -> Tensor:
        return self.apply(rules.NEGATIVE)

    def __abs__(self) -> Tensor:
        return self.apply(rules.ABS)

    def __invert__(self) -> Tensor:
        return self.apply(rules.NOT)

    def __getitem__(self, key: Any) -> Tensor:
        return self.graph.index(self, key)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.dims or self.dims[0] is None:
            raise DTypeError(f"Cannot loop over {self}: its first size is unknown.{self.built_at}")
        return (self[row] for row in range(shapes.few_pieces(self.dims[0])))

    # Gradient rules build with these too.

    @property
    def sizes(self) -> Any:
        """This tensor's shape for use in an attribute, whether or not it is known yet."""
        return SizesOf(self) if shapes.size(self.dims) is None else self.dims

    def size_along(self, axis: int) -> Size:
        size = self.dims and self.dims[shapes.axis_of(axis, len(self.dims))]
        return size if isinstance(size, int) else self.count((axis,), dtypes.int64)

    def count(self, axes: shapes.Axes, dtype: dtypes.DType) -> Tensor:
        """How many elements lie along `axes`."""
        return self.graph.apply(rules.COUNT, shape=self.sizes, axes=axes, dtype=dtype)

    def filled(self, value: float) -> Tensor:
        """A tensor of this shape and dtype with `value` everywhere."""
        scalar = self.graph.convert(value, self.dtype)
        return scalar if self.dims == () else scalar.apply(rules.BROADCAST, shape=self.sizes)

    # The rest is TF1's vocabulary, and messages for mistakes.

    @property
    def name(self) -> str:
        return f"{self.label}:0"

    @cached_property
    def op(self) -> Operation:
        return Operation(self)

    def get_shape(self) -> shapes.TensorShape:
        return shapes.TensorShape(self.dims)

    shape = property(get_shape)

    def set_shape(self, shape: object) -> None:
        """Declare more of the shape, which runs will then check."""
        try:
            self.dims = shapes.merge(self.dims, shapes.as_shape(shape))
        except ShapeError as error:
            raise while_building(error, "set_shape") from None

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Run this tensor in `session`, or else in the default Session."""
        return session_or_default(session).run(self, feed_dict)

    @property
    def built_at(self) -> str:
        """The last line of an error about this tensor."""
        return f"\n  {self.name!r} was built at {self.defined_at}"

    def __bool__(self) -> bool:
        raise DTypeError(
            f"{self.name!r} has no value until a Session runs it, so `if`, `and` and `not` cannot "
            f"test it. Use where(), & and ~, or `is not None`.\n  tested at {user_line()}"
        )

    if not TYPE_CHECKING:  # A type checker would take this to allow any name.

        def __getattr__(self, name):
            cure = f"Use {self.graph.advice(name)}" if "graph" in vars(self) else ""
            raise AttributeError(f"A tensor has no attribute {name!r}. {cure}")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise DTypeError(
            f"{self.name!r} is a tensor, not an array. Get its value with Session.run(), or use "
            "minigraph's ops on it in place of NumPy's."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy turns `array * tensor` into a call of this."""
        if method != "__call__" or options or ufunc.__name__ not in _REFLECTED:
            raise DTypeError(
                f"NumPy works on arrays, but {self.name!r} is a tensor. Use "
                f"{self.graph.advice(f'{ufunc.__name__}.{method}')} to add to the graph, or "
                "Session.run() to get its value."
            )
        own, reflected = _REFLECTED[ufunc.__name__].split()
        name, other = (own, inputs[1]) if inputs[0] is self else (reflected, inputs[0])
        return getattr(self, f"__{name}__")(other)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle would follow a long chain of inputs by recursion. The graph travels as a table."""
        return _node_at, (self.graph, self.id)

    def _described(self) -> str:
        shape = "" if self.dims is None else f"shape={self.shape}, "
        return f"{shape}dtype={dtypes.dtype_name(self.dtype)}"

    def __str__(self) -> str:
        return f'Tensor("{self.name}", {self._described()})'

    def __repr__(self) -> str:
        return f"<mg.{type(self).__name__} {self.name!r} {self._described()}>"


class Comparison(Tensor):
    """`a == b` or `a != b`. To `if` and `in` it says whether a is b, and adds nothing to the graph.
    Any other use turns it into an ordinary node, which compares them element by element."""

    def __init__(self, primitive: Primitive, a: Tensor, b: Any) -> None:
        b = b.copy() if isinstance(b, np.ndarray | list) else b  # It may change before it is used.
        self._unbuilt = primitive, a, b, a.graph.building.block

    def __bool__(self) -> bool:
        primitive, a, b, _ = self._unbuilt
        return (a is b) == (primitive is rules.EQUAL)

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            primitive, a, b, block = vars(self).pop("_unbuilt")
            self.__class__ = Tensor  # type: ignore[assignment]
            with a.graph.building.setting(block=block):
                a.graph.add(self, primitive, (a, b), {}, None)
        return object.__getattribute__(self, name)


TensorLike: TypeAlias = Tensor | ArrayLike | Sequence["TensorLike"]
Size: TypeAlias = int | Tensor
Scalar: TypeAlias = float | Tensor


def _node_at(graph: Graph, id: int) -> Tensor:
    return graph.nodes[id]


_REFLECTED = {
    "add": "add radd", "subtract": "sub rsub", "multiply": "mul rmul", "divide": "truediv rtruediv",
    "floor_divide": "floordiv rfloordiv", "remainder": "mod rmod", "power": "pow rpow",
    "matmul": "matmul rmatmul", "bitwise_and": "and rand", "bitwise_or": "or ror", "less": "lt gt",
    "less_equal": "le ge", "greater": "gt lt", "greater_equal": "ge le", "equal": "eq eq",
    "not_equal": "ne ne",
}  # fmt: skip


class Operation:
    """A node as something to run for its effect, such as a training step. It gives None."""

    def __init__(self, node: Tensor) -> None:
        self.node, self.graph, self.name, self.inputs = node, node.graph, node.label, node.inputs
        name = node.primitive.name
        self.type = _TF1_TYPES.get(name, name[0].upper() + name[1:])
        self.outputs = [] if self.type == "NoOp" else list(node.outputs)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        session_or_default(session).run(self, feed_dict)

    def __repr__(self) -> str:
        return f"<mg.Operation {self.name!r}>"


_TF1_TYPES = {
    "add": "AddV2", "truediv": "RealDiv", "floordiv": "FloorDiv", "mod": "FloorMod",
    "concat": "ConcatV2", "Gather": "GatherV2", "strided_slice": "StridedSlice",
    "Variable": "VariableV2", "group_deps": "NoOp",
}  # fmt: skip


class SizesOf:
    """In an attribute: the shape that `tensor` turns out to have."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor | SizesOf):
        yield value if isinstance(value, Tensor) else value.tensor
    elif isinstance(value, slice):
        yield from tensors_in((value.start, value.stop, value.step))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from () if isinstance(item, int | float) else tensors_in(item)


def replaced(
    item: Any, value_of: Callable[[Tensor], Any], shape_of: Callable[[Tensor], Any]
) -> Any:
    """Attributes, or one of them, with each tensor and each `SizesOf` in them replaced."""
    if isinstance(item, Tensor | SizesOf):
        value = value_of(item) if isinstance(item, Tensor) else shape_of(item.tensor)
        return tuple(value) if type(value) is list else value
    if isinstance(item, slice):
        old = (item.start, item.stop, item.step)
        ends = zip(old, replaced(old, value_of, shape_of))
        return slice(*(shapes.UNKNOWN_BOUND if y is None and x is not y else y for x, y in ends))
    if type(item) is dict:
        return {key: replaced(x, value_of, shape_of) for key, x in item.items()}
    return tuple([replaced(x, value_of, shape_of) for x in item]) if type(item) is tuple else item
