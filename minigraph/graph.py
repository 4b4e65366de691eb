"""The graph: a record of what to compute, which holds no results and never changes once written.

A `Tensor` is one node: a primitive, its input tensors and its attributes. Building one only checks
dtypes and shapes. A node's inputs must exist before it does, so the order of creation is already
an order of evaluation, and nothing here needs recursion.

An attribute may itself hold tensors, for sizes that are known only at run time.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias

import numpy as np

from . import dtypes, shapes
from . import primitives as p
from .dtypes import DType, as_dtype, to_array
from .errors import (
    DTypeError,
    FailedPreconditionError,
    InvalidArgumentError,
    Location,
    ShapeError,
    UnsupportedError,
    refuse,
    user_line,
)
from .primitives import Primitive
from .shapes import Axes, Shape, TensorShape

# A tensor, or a number, list or array that can become one.
TensorLike: TypeAlias = Any

_KINDS = {
    "f": ("f", "floats"),
    "n": ("fiu", "numbers"),
    "b": ("b", "booleans"),
    "i": ("iu", "integers"),
}


class Graph:
    """A set of tensors that a Session can run, each with a name of its own."""

    def __init__(self) -> None:
        self.nodes: list[Tensor] = []
        self.variables: list[Any] = []
        self.collections: dict[str, Any] = {}
        self.seed: int | None = None
        self._by_name: dict[str, Tensor] = {}
        self._name_counts: dict[str, int] = {}
        self._lock = threading.RLock()
        self.building = _Building()

    @contextmanager
    def as_default(self) -> Iterator[Graph]:
        """Within the `with` block, new tensors go into this graph."""
        with pushed(defaults.graphs, self):
            yield self

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefix the names made inside. A name that ends in "/" re-enters that very scope."""
        outer = self.building.scope
        self.building.scope = self.unique_name(name) + "/" if name else ""
        try:
            yield self.building.scope
        finally:
            self.building.scope = outer

    def unique_name(self, name: str) -> str:
        """`name` inside the current scope, numbered `_1`, `_2`, ... if it is taken."""
        if not isinstance(name, str):
            raise DTypeError(f"A name must be text, not {name!r}.\n  at {user_line()}")
        if name.endswith("/") and name[:-1] in self._name_counts:
            return name[:-1]
        return self._numbered(self.building.scope + name.removesuffix("/"))

    def _numbered(self, base: str) -> str:
        with self._lock:
            name = base
            while name in self._name_counts:
                self._name_counts[base] += 1
                name = f"{base}_{self._name_counts[base]}"
            self._name_counts[name] = 0
            return name

    def get_tensor_by_name(self, name: str) -> Tensor:
        """The tensor called `"x:0"`, or the operation called `"train"`."""
        found = self._by_name.get(name[:-2]) if name.endswith(":0") else None
        if found is None:
            found = self._by_name.get(name)
        if found is None:
            from difflib import get_close_matches

            close = get_close_matches(name, [node.name for node in self.nodes[-2000:]], 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise InvalidArgumentError(f"The graph has no tensor named {name!r}.{hint}")
        return found

    def get_operation_by_name(self, name: str) -> Operation:
        return self.get_tensor_by_name(name).op

    def apply(
        self, primitive: Primitive, *operands: TensorLike, name: str | None = None, **attrs: Any
    ) -> Tensor:
        """Add one node. Operands that are not tensors become constants."""
        node = object.__new__(Operation if primitive is p.GROUP else Tensor)
        return self.add(node, primitive, operands, attrs, name)

    def add(
        self,
        node: Tensor,
        primitive: Primitive,
        operands: Sequence[TensorLike],
        attrs: dict[str, Any],
        name: str | None,
    ) -> Tensor:
        """Check a blank node's inputs, fill it in and enter it in the graph."""
        node.graph, node.primitive, node.attrs = self, primitive, attrs
        node.defined_at, node.gradient_of = user_line(), self.building.gradient_of
        try:
            node.inputs, shared = self._typed_inputs(primitive, operands)
            node.dtype = attrs.get("dtype", shared) if primitive.gives is None else primitive.gives
            node.size_inputs, known = (), attrs
            if attrs:
                node.size_inputs = tuple(map(self._own, tensors_in(list(attrs.values()))))
                known = map_attrs(attrs, lambda sized: None, lambda sized: sized.dims)
            node.dims = primitive.shape(*[x.dims for x in node.inputs], **known)
            if primitive.compares:
                node.check_pairing(*[x.dims for x in node.inputs])
        except InvalidArgumentError as error:
            problem = str(error).partition("\n  built at ")[0]
            raise type(error)(
                f"{name or primitive.name}: {problem}\n  built at {node.defined_at}"
            ) from None
        with self._lock:
            node.label = self.unique_name(name or primitive.name)
            if node.label in self._by_name:
                node.label = self._numbered(node.label)
            self._by_name[node.label] = node
            node.id = len(self.nodes)
            self.nodes.append(node)
        return node

    def _own(self, tensor: Tensor) -> Tensor:
        if tensor.graph is not self:
            raise InvalidArgumentError(tensor.from_another_graph())
        return tensor

    def _typed_inputs(
        self, primitive: Primitive, operands: Sequence[TensorLike]
    ) -> tuple[tuple[Tensor, ...], DType]:
        letters = primitive.takes.ljust(len(operands), primitive.takes[-1])
        sharing = [x for x, letter in zip(operands, letters) if letter in "fna"]
        shared = shared_dtype(sharing, "f" in letters) if sharing else dtypes.bool_
        inputs = []
        for operand, letter in zip(operands, letters):
            wanted = shared if letter in "fna" else dtypes.bool_ if letter == "b" else None
            x = self._own(operand) if isinstance(operand, Tensor) else self.convert(operand, wanted)
            if isinstance(x, Operation) and primitive is not p.GROUP:
                raise DTypeError(f"{x.name!r} is an operation, which has no value to compute with.")
            kinds, described = _KINDS.get(letter, ("fiubO", ""))
            if x.dtype.kind not in kinds:
                raise DTypeError(f"Expected {described}, but {x.name!r} is {x.dtype}. Use cast().")
            if letter in "fna" and x.dtype != shared:
                raise DTypeError(
                    f"The inputs must have one dtype, but {x.name!r} is {x.dtype} and another is "
                    f"{shared}. Convert one with cast(x, {shared})."
                )
            inputs.append(x)
        return tuple(inputs), shared

    def convert(
        self, value: TensorLike, dtype: DType | None = None, name: str | None = None
    ) -> Tensor:
        """A constant, or for a list with tensors in it, those tensors stacked."""
        inner = next(tensors_in(value), None) if isinstance(value, list | tuple) else None
        if inner is not None:
            items = [x if isinstance(x, Tensor) else self.convert(x, inner.dtype) for x in value]
            rows = [item.apply(p.EXPAND_DIMS, axes=(0,)) for item in items]
            return self.apply(p.CONCAT, *rows, axis=0, name=name or "stack")
        array = np.array(to_array(value, dtype), order="C")
        array.flags.writeable = False
        return self.apply(p.CONSTANT, value=array, dtype=array.dtype, name=name)

    # Pickle follows references by recursion, which a long chain of tensors would exhaust. So a
    # tensor is pickled as its place in the graph, and the graph as a flat table of their fields.
    def __reduce__(self) -> tuple[Any, ...]:
        state = {key: value for key, value in vars(self).items() if key not in _NOT_PICKLED}
        blanks = [type(node) for node in self.nodes]
        return _blank_graph, (blanks,), (state, [vars(node) for node in self.nodes])

    def __setstate__(self, state: tuple[dict[str, Any], list[dict[str, Any]]]) -> None:
        vars(self).update(state[0])
        for node, fields in zip(self.nodes, state[1]):
            vars(node).update(fields)


_NOT_PICKLED = ("nodes", "_lock", "building")


def _blank_graph(node_types: list[type[Tensor]]) -> Graph:
    graph = Graph()
    graph.nodes = [object.__new__(node_type) for node_type in node_types]
    return graph


def _node_at(graph: Graph, index: int) -> Tensor:
    return graph.nodes[index]


class _Building(threading.local):
    """What one thread is in the middle of building."""

    scope = ""
    gradient_of: Tensor | None = None
    variable_scope: Any = None


def shared_dtype(operands: Sequence[TensorLike], floats: bool) -> DType:
    """A tensor decides. Without one an array does, and then a float among the numbers."""
    for tensor in tensors_in(operands):
        return tensor.dtype
    found = [(to_array(x).dtype, hasattr(x, "dtype")) for x in operands]
    dtype = max(found, key=lambda pair: (pair[0].kind == "f", pair[1]))[0]
    return dtypes.float32 if floats and dtype.kind in "iu" else dtype


class SizesOf:
    """In an attribute: the shape that `tensor` turns out to have."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor | SizesOf):
        yield value if isinstance(value, Tensor) else value.tensor
    elif isinstance(value, slice):
        yield from tensors_in((value.start, value.stop, value.step))
    elif isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, Tensor):
                yield item
            elif not isinstance(item, int | float):
                yield from tensors_in(item)


def map_attrs(
    attrs: dict[str, Any], value_of: Callable[[Tensor], Any], shape_of: Callable[[Tensor], Any]
) -> dict[str, Any]:
    """The attributes with each tensor and each `SizesOf` in them replaced."""

    def replace(item: Any) -> Any:
        if isinstance(item, Tensor | SizesOf):
            return value_of(item) if isinstance(item, Tensor) else shape_of(item.tensor)
        if isinstance(item, slice):
            return slice(*map(bound, (item.start, item.stop, item.step)))
        return tuple(map(replace, item)) if type(item) is tuple else item

    def bound(item: Any) -> Any:
        new = replace(item)
        return shapes.UNKNOWN_BOUND if new is None and item is not None else new

    return {key: replace(item) for key, item in attrs.items()}


def _operator(primitive: Primitive, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: TensorLike) -> Tensor:
        return apply(primitive, other, self) if reflected else apply(primitive, self, other)

    return method


class Tensor:
    """One node of a graph. It stands for a value that a Session computes."""

    graph: Graph
    id: int
    """Its place in `graph.nodes`."""
    label: str
    """Its name without the ":0"."""
    primitive: Primitive
    inputs: tuple[Tensor, ...]
    attrs: dict[str, Any]
    size_inputs: tuple[Tensor, ...]
    """The tensors in `attrs`. They decide shapes, and get no gradient."""
    dtype: DType
    dims: Shape
    defined_at: Location
    gradient_of: Tensor | None
    """For a node of a backward pass, the forward node whose rule built it."""

    # Makes `array * tensor` call our reflected operator, not NumPy's loop over the elements.
    __array_ufunc__ = None

    @property
    def name(self) -> str:
        return self.label + ":0"

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.dims)

    def get_shape(self) -> TensorShape:
        return self.shape

    @property
    def op(self) -> Operation:
        """An operation of the same name, which computes this tensor and returns nothing."""
        if "_op" not in vars(self):
            op = object.__new__(Operation)
            vars(op).update(vars(self), primitive=p.GROUP, inputs=(self,), attrs={}, size_inputs=())
            with self.graph._lock:
                op.id = len(self.graph.nodes)
                self.graph.nodes.append(op)
            self._op = op
        return self._op

    @property
    def is_op_of_input(self) -> bool:
        """Whether this is some tensor's `.op`: that tensor again, with no name of its own."""
        return self.primitive is p.GROUP and [x.label for x in self.inputs] == [self.label]

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Run this tensor in `session`, or else in the default Session."""
        return session_or_default(session).run(self, feed_dict)

    # These five, with the operators, are what gradient rules build with.

    def apply(self, primitive: Primitive, *others: TensorLike, **attrs: Any) -> Tensor:
        return apply(primitive, self, *others, **attrs)

    @property
    def sizes(self) -> Any:
        """This tensor's shape for use in an attribute, whether or not it is known yet."""
        return SizesOf(self) if shapes.size(self.dims) is None else self.dims

    def size_along(self, axis: int) -> Any:
        size = self.dims and self.dims[shapes.axis_of(axis, len(self.dims))]
        return size if isinstance(size, int) else self.count((axis,), dtypes.int64)

    def count(self, axes: Axes, dtype: DType) -> Tensor:
        """How many elements lie along `axes`."""
        return self.graph.apply(p.COUNT, shape=self.sizes, axes=axes, dtype=dtype)

    def filled(self, value: float) -> Tensor:
        """A tensor of this shape and dtype with `value` everywhere."""
        scalar = self.graph.convert(value, self.dtype)
        return scalar if self.dims == () else scalar.apply(p.BROADCAST, shape=self.sizes)

    __add__, __radd__ = _operator(p.ADD), _operator(p.ADD, True)
    __sub__, __rsub__ = _operator(p.SUBTRACT), _operator(p.SUBTRACT, True)
    __mul__, __rmul__ = _operator(p.MULTIPLY), _operator(p.MULTIPLY, True)
    __truediv__, __rtruediv__ = _operator(p.DIVIDE), _operator(p.DIVIDE, True)
    __floordiv__, __rfloordiv__ = _operator(p.FLOOR_DIVIDE), _operator(p.FLOOR_DIVIDE, True)
    __mod__, __rmod__ = _operator(p.MOD), _operator(p.MOD, True)
    __pow__, __rpow__ = _operator(p.POWER), _operator(p.POWER, True)
    __matmul__, __rmatmul__ = _operator(p.MATMUL), _operator(p.MATMUL, True)
    __and__, __rand__ = _operator(p.AND), _operator(p.AND, True)
    __or__, __ror__ = _operator(p.OR), _operator(p.OR, True)
    __lt__, __le__ = _operator(p.LESS), _operator(p.LESS_EQUAL)
    __gt__, __ge__ = _operator(p.GREATER), _operator(p.GREATER_EQUAL)

    def __neg__(self) -> Tensor:
        return self.apply(p.NEGATIVE)

    def __abs__(self) -> Tensor:
        return self.apply(p.ABS)

    def __invert__(self) -> Tensor:
        return self.apply(p.NOT)

    def __getitem__(self, key: Any) -> Tensor:
        """NumPy's indexing, with ints, slices, `None`, `...` and at most one array of indices."""
        items = [_index_item(self.graph, item) for item in (key if type(key) is tuple else [key])]
        picks = [(at, item) for at, item in enumerate(items) if isinstance(item, Tensor)]
        if items.count(...) > 1 or sum(item.dims != () for _, item in picks) > 1:
            raise UnsupportedError(f"Index with one `...` and one array at most.{self.where()}")
        points = [at for at, item in enumerate(items) if isinstance(item, int | Tensor)]
        if any(item.dims != () for _, item in picks) and points[-1] - points[0] >= len(points):
            # NumPy would move the array's axes to the front, which few people expect.
            raise UnsupportedError(
                f"Index in two steps, as x[0][:, indices] for x[0, :, indices].{self.where()}"
            )
        basic = tuple(slice(None) if isinstance(item, Tensor) else item for item in items)
        result = self.apply(p.INDEX, key=basic)
        # Each pick leaves the axes of the picks still to come where they were.
        after_ellipsis = [pick for pick in picks if ... in items[: pick[0]]]
        for at, indices in after_ellipsis + [x for x in picks[::-1] if x not in after_ellipsis]:
            if ... in items[:at]:
                axis = -sum(not isinstance(item, int) for item in items[at:])
            else:
                axis = sum(not isinstance(item, int) for item in items[:at])
            wrapped = (indices < 0).apply(
                p.WHERE, indices + result.count((axis,), indices.dtype), indices
            )
            result = result.apply(p.GATHER, wrapped, axis=axis)
        return result

    def __iter__(self) -> Iterator[Tensor]:
        if not self.dims or self.dims[0] is None:
            raise DTypeError(f"Cannot loop over {self}: its first size is unknown.{self.where()}")
        return (self[row] for row in range(self.dims[0]))

    def __bool__(self) -> NoReturn:
        raise DTypeError(
            f"{self.name!r} has no value until a Session runs it, so `if`, `and` and `not` cannot "
            f"test it. Use where(), & and ~, or `is not None`.\n  tested at {user_line()}"
        )

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise DTypeError(
            f"{self.name!r} is a tensor, not an array. Get its value with Session.run(), or use "
            "minigraph's ops on it in place of NumPy's."
        )

    def __str__(self) -> str:
        return f'Tensor("{self.name}", {self._shape_and_dtype()})'

    def __repr__(self) -> str:
        return f"<mg.{type(self).__name__} {self.name!r} {self._shape_and_dtype()}>"

    def _shape_and_dtype(self) -> str:
        shape = "" if self.dims is None else f"shape={self.shape}, "
        return f"{shape}dtype={dtypes.dtype_name(self.dtype)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _node_at, (self.graph, self.id)

    def where(self) -> str:
        """The last line of an error about this tensor."""
        return f"\n  {self.name!r} was built at {self.defined_at}"

    def from_another_graph(self) -> str:
        return (
            f"{self.name!r} belongs to another graph. Build everything that runs together in one "
            f"graph; after reset_default_graph(), build it all again and make a new Session."
            f"{self.where()}"
        )

    def check_pairing(self, a: Shape, b: Shape) -> None:
        """Refuse a user's (n, 1) - (n,): it runs, and quietly fits every row to every target."""
        if self.gradient_of is not None or a is None or b is None or {len(a), len(b)} != {1, 2}:
            return
        (rows, width), (length,) = (a, b) if len(a) == 2 else (b, a)
        column, vector = self.inputs if len(a) == 2 else self.inputs[::-1]
        on_purpose = column.primitive is p.EXPAND_DIMS or None in column.attrs.get("key", ())
        declared = [x.dims is not None and x.dims[0] is not None for x in (column, vector)]
        by_chance = declared[0] != declared[1]
        if width == 1 and rows == length and (rows or 0) > 1 and not (on_purpose or by_chance):
            raise ShapeError(
                f"The shapes {shapes.show(a)} and {shapes.show(b)} would broadcast to "
                f"({rows}, {rows}), pairing every row with every other. For one result a row, use "
                "reshape(column, [-1]) - vector. For all pairs, use x[:, None] - vector."
            )


def _index_item(graph: Graph, item: Any) -> Any:
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        if item.step == 0:
            raise ShapeError(f"A slice cannot have step 0.\n  built at {user_line()}")
        return slice(
            *[x if x is None or isinstance(x, Tensor) else operator.index(x) for x in bounds]
        )
    if item is None or item is ...:
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    indices = item if isinstance(item, Tensor) else graph.convert(item)
    if indices.dtype.kind not in "iu":
        raise DTypeError(
            f"Indices must be integers, not {indices.dtype}. To select by a condition, use where()."
            f"\n  built at {user_line()}"
        )
    return indices.apply(p.CAST, dtype=dtypes.int64)


class Operation(Tensor):
    """A node that is run for its effect, such as a training step. Fetching it gives None."""

    @property
    def name(self) -> str:
        return self.label

    @property
    def op(self) -> Operation:
        return self

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        self.eval(feed_dict, session)

    def __repr__(self) -> str:
        return f"<mg.Operation {self.name!r}>"

    __str__ = __repr__


def apply(primitive: Primitive, *operands: TensorLike, **attrs: Any) -> Tensor:
    """Add one node to the graph of its operands, with Python's meaning of integer division."""
    graph = graph_of([*operands, *attrs.values()])
    if primitive in (p.DIVIDE, p.FLOOR_DIVIDE, p.MOD):
        dtype = shared_dtype(operands, floats=False)
        if dtype.kind in "iu":
            a, b = (x if isinstance(x, Tensor) else graph.convert(x, dtype) for x in operands)
            if primitive is not p.DIVIDE:
                operands = a, b.apply(p.REQUIRE, b.apply(p.NOT_EQUAL, 0), problem="Division by 0.")
            elif a.dtype == b.dtype:
                operands = tuple(x.apply(p.CAST, dtype=dtypes.float64) for x in (a, b))
    return graph.apply(primitive, *operands, **attrs)


def convert_to_tensor(
    value: TensorLike,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: None = None,
    dtype_hint: None = None,
) -> Tensor:
    """A tensor as it is, or anything else as a constant."""
    refuse("convert_to_tensor", preferred_dtype=preferred_dtype, dtype_hint=dtype_hint)
    wanted = None if dtype is None else as_dtype(dtype)
    try:
        x = value if isinstance(value, Tensor) else graph_of(value).convert(value, wanted, name)
        if wanted is not None and x.dtype != wanted:
            raise DTypeError(f"Expected {wanted}, but {x.name!r} is {x.dtype}. Use cast().")
    except InvalidArgumentError as error:
        problem = str(error).partition("\n  built at ")[0]
        raise type(error)(f"{problem}\n  built at {user_line()}") from None
    return x


class _Defaults(threading.local):
    """The graphs and Sessions whose `with` blocks this thread is inside."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.sessions: list[Any] = []


defaults = _Defaults()
_global_graph = Graph()


@contextmanager
def pushed(stack: list[Any], item: Any) -> Iterator[Any]:
    stack.append(item)
    try:
        yield item
    finally:
        # An InteractiveSession may be closed out of order, so the item need not be on top.
        del stack[max(at for at, other in enumerate(stack) if other is item)]


def get_default_graph() -> Graph:
    return defaults.graphs[-1] if defaults.graphs else _global_graph


def reset_default_graph() -> None:
    """Start again with an empty default graph."""
    global _global_graph
    if defaults.graphs:
        raise FailedPreconditionError(
            "reset_default_graph() cannot be called inside `with Session()` or "
            "`with graph.as_default()`. Leave the block first."
        )
    _global_graph = Graph()


def disable_v2_behavior() -> None:
    """Programs for `tensorflow.compat.v1` start with this. Graphs are all that minigraph has."""


disable_eager_execution = disable_v2_behavior


def graph_of(values: Any) -> Graph:
    """The graph of the first tensor among `values`, or else the default graph."""
    for tensor in tensors_in(values):
        return tensor.graph
    return get_default_graph()


@contextmanager
def name_scope(
    name: str | None, default_name: str | None = None, values: Any = None
) -> Iterator[str]:
    """Prefix the names made inside, in the graph of `values` if they hold a tensor."""
    graph = graph_of(values)
    with graph.as_default(), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


def get_default_session() -> Any:
    return defaults.sessions[-1] if defaults.sessions else None


def session_or_default(session: Any) -> Any:
    if session is None and not defaults.sessions:
        raise FailedPreconditionError(
            "There is no default Session. Work inside `with Session():`, or pass session=sess."
        )
    return get_default_session() if session is None else session
