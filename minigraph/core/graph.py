"""The graph: a record of what to compute, which holds no results.

Adding a node only checks dtypes and shapes. A node's inputs must exist before it does, so the order
of creation is a topological order, and nothing here needs recursion.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import dtypes, rules, shapes
from .context import TOP_LEVEL, Namespace, defaults
from .dtypes import DType, DTypeLike
from .errors import DTypeError, InvalidArgumentError, ShapeError, refuse, user_line, while_building
from .primitive import Primitive
from .tensor import Operation, Tensor, TensorLike, replaced, tensors_in

_KINDS = {"f": "floats", "n": "numbers", "b": "booleans", "i": "integers"}
_NUMPY_KINDS = {"f": "f", "n": "fiu", "b": "b", "i": "iu"}


class Graph(Namespace):
    """A list of tensors. `mg.Graph` is a subclass, with indexing and the rest of TF1's methods."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Tensor] = []
        self.notes: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
        """Tables that the layers above the core keep about its nodes."""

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
        node.role, node.owner = self.building.role, self.building.owner
        node.defined_at = user_line()
        try:
            node.inputs, dtype = self._typed(primitive.input_types, operands)
            node.size_inputs = tuple(map(self.own, tensors_in([*attrs.values()]))) if attrs else ()
            # The attributes as far as they are known now: a size that is a tensor becomes None.
            known = attrs and replaced(attrs, lambda size: None, lambda sized: sized.dims)
            if primitive.outputs:
                results = primitive.outputs(*node.inputs, **known)
            else:
                dims = checked_shape(node, [x.dims for x in node.inputs], known)
                results = [(dims, primitive.output_dtype or attrs.get("dtype", dtype))]
            self.building.block.admit(node)
        except InvalidArgumentError as error:
            raise while_building(error, name or primitive.name) from None
        if primitive.kind in ("read", "update"):
            node.variable = node.inputs[0].variable
        if primitive.effects:
            node.has_effects = attrs.get("has_effects", True)
            places = attrs.get("writes", [0] if primitive.kind == "update" else [])
            node.writes = [x for at in places if (x := node.inputs[at].variable) is not None]
        node.outputs = (node, *(Tensor() for _ in results[1:]))
        for output in node.outputs[1:]:
            vars(output).update(vars(node))
        with self.lock:
            for output, (dims, dtype) in zip(node.outputs, results):
                output.dims, output.dtype, output.id = dims, dtype, len(self.nodes)
                self.register(output, name or primitive.name)
                self.nodes.append(output)
        return node

    def _typed(self, types: str, operands: Sequence[Any]) -> tuple[tuple[Tensor, ...], DType]:
        """The operands as tensors, and the dtype that they share. See `Primitive.input_types`."""
        letters = types.ljust(len(operands), types[-1])
        sharing = [x for x, letter in zip(operands, letters) if letter in "fna"]
        shared = shared_dtype(sharing, floats="f" in letters) if sharing else dtypes.bool_
        inputs = []
        for operand, letter in zip(operands, letters):
            wanted = shared if letter in "fna" else dtypes.bool_ if letter == "b" else None
            x = self.own(operand) if isinstance(operand, Tensor) else self.convert(operand, wanted)
            if x.dtype.kind not in _NUMPY_KINDS.get(letter, "fiubO"):
                kind = _KINDS[letter]
                raise DTypeError(f"Expected {kind}, but {x.name!r} is {x.dtype}. Use cast().")
            if letter in "fna" and x.dtype != shared:
                raise DTypeError(
                    f"The inputs must have one dtype, but {x.name!r} is {x.dtype} and another is "
                    f"{shared}. Convert one with cast(x, {shared})."
                )
            inputs.append(x)
        return tuple(inputs), shared

    def convert(self, value: Any, dtype: DType | None = None, name: str | None = None) -> Tensor:
        if isinstance(value, Operation):
            raise DTypeError(f"{value.name!r} is an operation, which has no value to compute with.")
        array = np.array(dtypes.to_array(value, dtype), order="C")
        array.flags.writeable = False
        return self.apply(rules.CONSTANT, value=array, dtype=array.dtype, name=name)

    def arithmetic(self, primitive: Primitive, x: Any, y: Any, name: str | None = None) -> Tensor:
        """An operator. As in Python, `/` gives a float, and an integer cannot be divided by 0."""
        divides = primitive in (rules.DIVIDE, rules.FLOOR_DIVIDE, rules.MOD)
        if divides and (dtype := shared_dtype([x, y], floats=False)).kind in "iu":
            x, y = (z if isinstance(z, Tensor) else self.convert(z, dtype) for z in (x, y))
            if primitive is not rules.DIVIDE:
                y = y.apply(rules.REQUIRE, y.apply(rules.NOT_EQUAL, 0), problem="Division by 0.")
            elif x.dtype == y.dtype:
                x, y = (z.apply(rules.CAST, dtype=dtypes.float64) for z in (x, y))
        return self.apply(primitive, x, y, name=name)

    def copy(
        self, node: Tensor, new: Callable[[Tensor], Tensor], after: bool = True, **changes: Any
    ) -> dict[Tensor, Tensor]:
        """The op of `node` again, on the tensors that `new` gives. Returns each output's copy."""
        attrs = replaced(node.attrs, new, lambda x: new(x).sizes) | changes
        with self.building.setting(role=node.role, owner=node.owner):
            first = self.apply(node.primitive, *map(new, node.inputs), **attrs)
        awaited = first.after + tuple(self.building.block.read(new(x)) for x in node.after if after)
        for old, copy in zip(node.outputs, first.outputs):
            copy.dims, copy.after, copy.defined_at = old.dims, awaited, old.defined_at
        return dict(zip(node.outputs, first.outputs))

    def index(self, x: Tensor, key: object) -> Tensor:
        raise NotImplementedError("Indexing comes with mg.Graph.")

    def advice(self, name: str) -> str:
        """What to use in place of this function of NumPy's."""
        return "minigraph's ops"

    def own(self, tensor: Tensor) -> Tensor:
        if tensor.graph is not self:
            raise InvalidArgumentError(
                f"{tensor.name!r} belongs to another graph. Build everything that runs together in "
                "one graph; after reset_default_graph(), build it all again and make a new Session."
                f"{tensor.built_at}"
            )
        return tensor


def checked_shape(node: Tensor, inputs: Sequence[shapes.Shape], attrs: Mapping[str, Any]) -> Any:
    """The shape of `node`. It refuses (n, 1) against (n,), which fits every row to every target."""
    compares = node.primitive.compares and node.role == "forward"
    if compares and {len(x or ()) for x in inputs} == {1, 2}:
        pairs = sorted(zip(inputs, node.inputs), key=lambda pair: len(pair[0] or ()))
        ((length,), vector), ((rows, width), column) = pairs  # type: ignore[misc]
        while column.primitive.kind == "read" and column.body is not None and column.inputs:
            column = column.inputs[0]
        on_purpose = column.primitive is rules.EXPAND_DIMS or None in column.attrs.get("key", ())
        by_chance = len({bool(x.dims and x.dims[0]) for x in (column, vector)}) == 2
        if width == 1 and rows == length and (rows or 0) > 1 and not (on_purpose or by_chance):
            raise ShapeError(
                f"The shapes {' and '.join(map(shapes.show, inputs))} would broadcast to "
                f"({rows}, {rows}), pairing every row with every other. For one result a row, use "
                "reshape(column, [-1]). For all pairs, write the column as x[:, None]."
            )
    return node.primitive.shape(*inputs, **attrs)


def shared_dtype(operands: Sequence[Any], floats: bool = False) -> DType:
    """A tensor decides. Without one an array does, and then a float among the numbers."""
    for tensor in tensors_in(operands):
        return tensor.dtype
    found = [(dtypes.to_array(x).dtype, hasattr(x, "dtype")) for x in operands]
    dtype = max(found, key=lambda pair: (pair[0].kind == "f", pair[1]))[0]
    return dtypes.float32 if floats and dtype.kind in "iu" else dtype


def ancestors(
    tensors: Iterable[Tensor],
    stop_at: Container[Tensor] | Callable[[Tensor], bool] = (),
    values_only: bool = False,
) -> list[Tensor]:
    """`tensors` and all that they need, in topological order. `stop_at` are not followed."""
    found, stops = set(tensors), stop_at if callable(stop_at) else stop_at.__contains__
    unvisited = list(found)
    while unvisited:
        if not stops(node := unvisited.pop()):
            for source in node.inputs if values_only else node.needs:
                if source not in found:
                    found.add(source)
                    unvisited.append(source)
    return sorted(found, key=lambda node: node.id)


def substitute(tensors: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """`tensors` as they would be with `replacements` made. Only what changes is built again."""
    new = dict(replacements)
    for node in ancestors(tensors, stop_at=replacements):
        if node not in new and any(x in new for x in node.needs):
            new |= node.graph.copy(node, lambda x: new.get(x, x))
    return [new.get(tensor, tensor) for tensor in tensors]


global_graph = [Graph()]


def get_default_graph() -> Graph:
    """The graph that a new tensor goes into if it has no input to say otherwise."""
    return (defaults.graphs or global_graph)[-1]


def graph_of(values: object) -> Graph:
    """The graph of the first tensor among `values`, or else the default graph."""
    return next((tensor.graph for tensor in tensors_in(values)), None) or get_default_graph()


def convert_to_tensor(
    value: TensorLike, dtype: DTypeLike = None, name: str | None = None, **unsupported: None
) -> Tensor:
    """A tensor as it is, or anything else as a constant."""
    refuse("convert_to_tensor", **unsupported)
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    try:
        x = value if isinstance(value, Tensor) else graph_of(value).convert(value, wanted, name)
        if wanted is not None and x.dtype != wanted:
            raise DTypeError(f"Expected {wanted}, but {x.name!r} is {x.dtype}. Use cast().")
    except InvalidArgumentError as error:
        raise while_building(error, None) from None
    return x


def placeholder(dtype: DTypeLike, shape: object = None, name: str | None = None) -> Tensor:
    """An input that each run must feed. None is any size, and no shape is any shape."""
    graph, attrs = get_default_graph(), {"shape": shapes.as_shape(shape)}
    with graph.building.setting(block=TOP_LEVEL):
        return graph.apply(rules.PLACEHOLDER, name=name, dtype=dtypes.as_dtype(dtype), **attrs)
