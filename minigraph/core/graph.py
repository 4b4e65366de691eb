"""The graph: a record of what to compute, which holds no results.

A `Tensor` is one node: a primitive, its input tensors and its attributes. Building one only checks
dtypes and shapes. A node's inputs must exist before it does, so the order of creation is already
an order of evaluation, and nothing here needs recursion.

`a * b`, `apply(MULTIPLY, a, b)` and `a.apply(MULTIPLY, b)` all mean the same, and end in
`Graph.add`. Read that and `ancestors` first. The base classes only add names, pickling, and TF1's
`with` blocks, whose state is `graph.building`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..support import dtypes, shapes
from ..support.attributes import Deferred, SizesOf, map_attrs, tensors_in
from ..support.defaults import defaults
from ..support.dtypes import DType
from ..support.errors import Location, building, user_line
from ..support.naming import Namespace
from ..support.operands import check_pairing, shared_dtype, typed_inputs
from ..support.pickling import PickledAsTable, PickledByPlace
from . import rules
from .primitive import Primitive

# A tensor, or a number, list or array that can become one.
TensorLike: TypeAlias = Any


def _operator(primitive: Primitive, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    return lambda x, other: apply(primitive, other, x) if reflected else apply(primitive, x, other)


class Tensor(Deferred, PickledByPlace):
    """One node of a graph. It stands for a value that a run computes."""

    graph: Graph
    id: int
    """Its place in `graph.nodes`."""
    label: str
    """Its name without TF1's ":0"."""
    primitive: Primitive
    inputs: tuple[Tensor, ...]
    attrs: dict[str, Any]
    """Its settings, such as the `axes` of a sum."""
    dtype: DType
    dims: shapes.Shape
    """Its shape as far as that is known before a run. None stands for what is not."""
    size_inputs: tuple[Tensor, ...]
    """The tensors in `attrs`. They decide shapes, and get no gradient."""
    after: tuple[Tensor, ...]
    """What has to run before it, though it does not use their values."""
    defined_at: Location
    """The user's line that built it, for error messages."""
    gradient_of: Tensor | None
    """For a node of a backward pass, the forward node whose rule built it."""
    steps: tuple[Tensor, ...] = ()
    """A safer way to its value, as softplus(x) is for log(1 + exp(x)). See `ops/stable/`."""
    bypassed: frozenset[Tensor] = frozenset()
    """The tensors that those steps leave out. If one is fed, the node is computed as written."""

    def apply(self, primitive: Primitive, *others: TensorLike, **attrs: Any) -> Tensor:
        """A new node that has this tensor for its first input, and `others` after it."""
        return self.graph.apply(primitive, self, *others, **attrs)

    def route(self, fed: Container[Tensor]) -> tuple[Tensor, ...]:
        """What a run computes to get this node's value, which is that of the last."""
        return self.steps if self.steps and not any(x in fed for x in self.bypassed) else (self,)

    __add__, __radd__ = _operator(rules.ADD), _operator(rules.ADD, True)
    __sub__, __rsub__ = _operator(rules.SUBTRACT), _operator(rules.SUBTRACT, True)
    __mul__, __rmul__ = _operator(rules.MULTIPLY), _operator(rules.MULTIPLY, True)
    __pow__, __rpow__ = _operator(rules.POWER), _operator(rules.POWER, True)
    __matmul__, __rmatmul__ = _operator(rules.MATMUL), _operator(rules.MATMUL, True)
    __and__, __rand__ = _operator(rules.AND), _operator(rules.AND, True)
    __or__, __ror__ = _operator(rules.OR), _operator(rules.OR, True)

    def __truediv__(self, other: TensorLike) -> Tensor:
        return divide(self, other)

    def __rtruediv__(self, other: TensorLike) -> Tensor:
        return divide(other, self)

    def __neg__(self) -> Tensor:
        return self.apply(rules.NEGATIVE)

    def __invert__(self) -> Tensor:
        return self.apply(rules.NOT)

    # Gradient rules build with these too.

    @property
    def sizes(self) -> Any:
        """This tensor's shape for use in an attribute, whether or not it is known yet."""
        return SizesOf(self) if shapes.size(self.dims) is None else self.dims

    def size_along(self, axis: int) -> Any:
        size = self.dims and self.dims[shapes.axis_of(axis, len(self.dims))]
        return size if isinstance(size, int) else self.count((axis,), dtypes.int64)

    def count(self, axes: shapes.Axes, dtype: DType) -> Tensor:
        """How many elements lie along `axes`."""
        return self.graph.apply(rules.COUNT, shape=self.sizes, axes=axes, dtype=dtype)

    def filled(self, value: float) -> Tensor:
        """A tensor of this shape and dtype with `value` everywhere."""
        scalar = self.graph.convert(value, self.dtype)
        return scalar if self.dims == () else scalar.apply(rules.BROADCAST, shape=self.sizes)


class Graph(Namespace, PickledAsTable):
    """A list of tensors, each with a name of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Tensor] = []
        self.variables = self.get_collection_ref("variables")
        self.collections: dict[str, Any] = {}
        """The library's own notes. Those of `add_to_collection` are kept apart."""
        self.seed: int | None = None

    def apply(
        self, primitive: Primitive, *operands: TensorLike, name: str | None = None, **attrs: Any
    ) -> Tensor:
        """Add one node. Operands that are not tensors become constants."""
        return self.add(Tensor(), primitive, operands, attrs, name)

    def add(
        self,
        node: Tensor,
        primitive: Primitive,
        operands: Sequence[TensorLike],
        attrs: dict[str, Any],
        name: str | None,
    ) -> Tensor:
        """Fill in a blank node, check that its inputs fit together, and append it."""
        node.graph, node.primitive, node.attrs = self, primitive, attrs
        node.defined_at, node.gradient_of = user_line(), self.building.gradient_of
        # Outside `control_dependencies`, `after` is empty and the operands are as they were.
        node.after, operands = self.building.ordered(primitive, operands)
        with building(name or primitive.name):
            node.inputs, shared = typed_inputs(self, primitive.takes, operands)
            node.dtype = attrs.get("dtype", shared) if primitive.gives is None else primitive.gives
            node.size_inputs = tuple(map(self.own, tensors_in(list(attrs.values()))))
            # The attributes as far as they are known now: a size that is a tensor becomes None.
            known = map_attrs(attrs, lambda size: None, lambda sized: sized.dims)
            node.dims = primitive.shape(*[x.dims for x in node.inputs], **known)
            if primitive.compares:
                check_pairing(node, *[x.dims for x in node.inputs])
        with self.lock:
            node.label, node.id = self.register(node, name or primitive.name), len(self.nodes)
            self.nodes.append(node)
        self.stabilise(node)  # Sets `steps`, if this node ends a formula that has a stable form.
        return node

    def convert(
        self, value: TensorLike, dtype: DType | None = None, name: str | None = None
    ) -> Tensor:
        """A constant, or for a list with tensors in it, those tensors stacked."""
        if isinstance(value, list | tuple) and any(True for _ in tensors_in(value)):
            return self.stack(value, name)
        array = np.array(dtypes.to_array(value, dtype), order="C")
        array.flags.writeable = False
        return self.apply(rules.CONSTANT, value=array, dtype=array.dtype, name=name)

    stack: Callable[[Any, str | None], Tensor]
    stabilise: Callable[[Tensor], None]
    detours: Callable[..., Any]
    """`ops/methods.py` supplies these, and TF1's `name`, `shape`, `op`, `<` and indexing."""


defaults.use_globally(Graph())


def get_default_graph() -> Graph:
    """The graph that a new tensor goes into if it has no input to say otherwise."""
    graph: Graph = defaults.graph
    return graph


def graph_of(values: Any) -> Graph:
    """The graph of the first tensor among `values`, or else the default graph."""
    return next((tensor.graph for tensor in tensors_in(values)), None) or get_default_graph()


def apply(primitive: Primitive, *operands: TensorLike, **attrs: Any) -> Tensor:
    """Add one node to the graph of its operands."""
    return graph_of([*operands, *attrs.values()]).apply(primitive, *operands, **attrs)


def divide(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """x / y. As in Python, integers give a float64."""
    dtype = shared_dtype([x, y], floats=False)
    if dtype.kind in "iu":
        a, b = (z if isinstance(z, Tensor) else graph_of([x, y]).convert(z, dtype) for z in (x, y))
        if a.dtype == b.dtype:
            x, y = (z.apply(rules.CAST, dtype=dtypes.float64) for z in (a, b))
    return apply(rules.DIVIDE, x, y, name=name)


def ancestors(
    tensors: Iterable[Tensor], stop_at: Container[Tensor] = (), sizes: bool = True, since: int = 0
) -> list[Tensor]:
    """`tensors` and all they depend on, inputs first. `sizes=False` follows values alone.

    Those in `stop_at`, or with an id below `since`, are listed but not followed.
    """
    found = set(tensors)
    unvisited = list(found)
    while unvisited:
        node = unvisited.pop()
        if node not in stop_at and node.id >= since:
            for source in (node.inputs + node.size_inputs + node.after) if sizes else node.inputs:
                if source not in found:
                    found.add(source)
                    unvisited.append(source)
    return sorted(found, key=operator.attrgetter("id"))
