"""The graph with all of TF1's methods, and saying which graph and scope new tensors go into."""

import copyreg
import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from .. import primitives as p
from ..control.bodies import bodies_of
from ..core import DType, Operation, Tensor, TensorLike, Variable
from ..core import graph as core
from ..core.context import defaults
from ..core.errors import (
    DTypeError,
    FailedPreconditionError,
    InvalidArgumentError,
    Location,
    user_line,
)
from ..core.graph import global_graph as global_graph
from ..core.primitive import Primitive
from ..core.tensor import tensors_in
from ..primitives.indexing import indexed
from ..support.left_out import our_name_for

__all__ = [
    "Graph", "device", "disable_eager_execution", "disable_v2_behavior", "get_default_graph",
    "name_scope", "reset_default_graph",
]  # fmt: skip


class NodeDef(NamedTuple):
    name: str
    op: str
    input: list[str]
    """A name after "^" only has to run first."""

    def __str__(self) -> str:
        fields = [("name", self.name), ("op", self.op), *(("input", x) for x in self.input)]
        return "".join(f"{key}: {json.dumps(text, ensure_ascii=False)}\n" for key, text in fields)


class GraphDef(NamedTuple):
    node: list[NodeDef]

    def __repr__(self) -> str:
        bodies = (str(node)[:-1].replace("\n", "\n  ") for node in self.node)
        return "".join(f"node {{\n  {body}\n}}\n" for body in bodies)


def device(device_name_or_function: object) -> AbstractContextManager[None]:
    """Accepted, and without effect: everything runs on the CPU."""
    return nullcontext()


class Graph(core.Graph):
    """A set of tensors, each with a name of its own."""

    finalized = False
    seed: int | None = None
    device = staticmethod(device)

    def __init__(self, *, stable_forms: bool = True) -> None:
        """With `stable_forms=False`, log(1 + exp(x)) and its like are computed just as written."""
        super().__init__()
        self.stable_forms = stable_forms

    def index(self, x: Tensor, key: object) -> Tensor:
        return indexed(x, key)

    def _typed(self, types: str, operands: Sequence[Any]) -> tuple[tuple[Tensor, ...], DType]:
        try:
            return super()._typed(types, operands)
        except DTypeError as error:
            # Casting the floats would cure the error, and leave a variable that never trains.
            trained = (x for x in operands if isinstance(x, Variable) and x.trainable)
            for x in (x for x in trained if x.dtype.kind in "iu"):
                cure = "To train it, start it from floats: Variable(0.0), not Variable(0)."
                raise DTypeError(f"{error} {x.name!r} holds integers. {cure}") from None
            raise

    def convert(self, value: Any, dtype: DType | None = None, name: str | None = None) -> Tensor:
        """A constant, or for a list with tensors in it, those tensors stacked."""
        first = next(tensors_in(value), None) if isinstance(value, list | tuple) else None
        if first is None:
            return super().convert(value, dtype, name)
        if hasattr(value, "dense_shape"):
            raise DTypeError("This needs a dense tensor. Use sparse_tensor_to_dense(), or .values.")
        items = [x if isinstance(x, Tensor) else self.convert(x, first.dtype) for x in value]
        rows = [item.apply(p.EXPAND_DIMS, axes=(0,)) for item in items]
        return self.apply(p.CONCAT, *rows, axis=0, name=name or "stack")

    def get_tensor_by_name(self, name: str) -> Any:
        """The tensor called `"x:0"`, or the operation called `"train"`."""
        found = self.by_label.get(name.removesuffix(":0"), self.by_label.get(name))
        if found is None:
            from difflib import get_close_matches

            labels = get_close_matches(name, list(self.by_label)[-2000:], 1)
            hint = "".join(f" Did you mean {label + ':0'!r}?" for label in labels)
            raise InvalidArgumentError(f"The graph has no tensor named {name!r}.{hint}")
        return found.op if found.primitive is p.GROUP else found

    def get_operation_by_name(self, name: str) -> Operation:
        return node_of(self.get_tensor_by_name(name)).op

    def get_operations(self) -> list[Operation]:
        """Every node's operation, in the order of building."""
        return [x.op for x in self.nodes.copy() if x.role != "stable form"]

    def as_graph_def(self) -> GraphDef:
        """A listing of the nodes, to print or to look through."""
        # A body lies between its parameters, which lead from the inputs, and the node that runs it.
        loops = [(body, x) for x in self.nodes if x.role == "forward" for body in bodies_of(x)]
        given = {y: z for body, x in loops for y, z in zip(body.parameters[::-1], x.inputs[::-1])}
        ops = self.get_operations()
        return GraphDef([NodeDef(op.name, op.type, _inputs(op.node, given)) for op in ops])

    def advice(self, name: str) -> str:
        return our_name_for(name) or super().advice(name)

    def finalize(self) -> None:
        """Make further building an error, to catch a training loop that adds nodes."""
        self.finalized = True

    def register(self, node: Tensor, name: str) -> None:
        if node.role != "stable form":  # A run may be the first to need one.
            self._check_open()
        super().register(node, name)

    def add_to_collection(self, name: Hashable, value: object) -> None:
        self._check_open()
        super().add_to_collection(name, value)

    def _check_open(self) -> None:
        if self.finalized:
            raise FailedPreconditionError(
                f"The graph is finalized, so nothing can be added to it.\n  at {user_line()}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """A flat table of the nodes' fields, in which each refers to the others by their places."""
        own = {key: x for key, x in vars(self).items() if key not in ("nodes", "lock", "building")}
        return _blank, ([*map(type, self.nodes)],), [own, *map(vars, self.nodes)]

    def __setstate__(self, state: list[dict[str, Any]]) -> None:
        for each, fields in zip([self, *self.nodes], state):
            vars(each).update(fields)


# The code objects in a location do not pickle.
copyreg.pickle(Location, lambda at: (Location, (at.file, at.line)))


def _blank(node_types: Sequence[type[Tensor]]) -> Graph:
    graph = Graph()
    graph.nodes = list(map(object.__new__, node_types))
    return graph


def _inputs(node: Tensor, given: Mapping[Tensor, Tensor]) -> list[str]:
    results = [x for body in bodies_of(node) for x in body.results[: body.first_residual]]
    used = [given[node]] if node in given else [*node.inputs, *node.size_inputs, *results]
    awaited = [*node.after, *used] if node.primitive is p.GROUP else node.after
    return [x.label for x in used if x not in awaited] + ["^" + x.label for x in awaited]


def node_of(fetch: Tensor | Operation) -> Tensor:
    return fetch if isinstance(fetch, Tensor) else fetch.node


def apply(primitive: Primitive, *operands: TensorLike, **attrs: Any) -> Tensor:
    """Add one node to the graph of its operands."""
    return graph_of([*operands, *attrs.values()]).apply(primitive, *operands, **attrs)


def get_default_graph() -> Graph:
    """The graph that a new tensor goes into if it has no input to say otherwise."""
    return core.get_default_graph()  # type: ignore[return-value]


def graph_of(values: object) -> Graph:
    return core.graph_of(values)  # type: ignore[return-value]


def reset_default_graph() -> None:
    """Start again with an empty default graph."""
    if defaults.graphs:
        raise FailedPreconditionError(
            "reset_default_graph() cannot be called inside `with Session()` or "
            "`with graph.as_default()`. Leave the block first."
        )
    global_graph[0] = Graph()


def disable_v2_behavior() -> None:
    """Programs for `tensorflow.compat.v1` start with this. Graphs are all that minigraph has."""


disable_eager_execution = disable_v2_behavior


@contextmanager
def name_scope(
    name: str | None, default_name: str | None = None, values: object = None
) -> Iterator[str]:
    """Prefix the names made inside, in the graph of `values` if they hold a tensor."""
    graph = graph_of(values)
    with graph.as_default(), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


@contextmanager
def op_scope(name: str | None, default: str, *operands: Any) -> Iterator[tuple[Tensor, str]]:
    """The scope of a composed op. It gives the first operand as a tensor, and the result's name."""
    with name_scope(name, default, operands) as scope:
        yield core.convert_to_tensor(operands[0]), scope
