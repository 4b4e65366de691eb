"""TF1's methods of tensors and graphs, and `Operation`. They stand here to keep `core` short."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from .. import primitives as p
from ..core.graph import Graph, Tensor, TensorLike, apply, divide
from ..support import dtypes
from ..support.attributes import tensors_in
from ..support.defaults import session_or_default
from ..support.errors import DTypeError, building, user_line
from ..support.shapes import TensorShape, as_shape, merge
from .arrays import few_pieces
from .indexing import indexed
from .math import floordiv, mod
from .stable.detours import Detours
from .stable.forms import attach

# NumPy turns `array * tensor` into a call of these.
_OPERATORS = {x.value: x for x in (p.ADD, p.SUBTRACT, p.MULTIPLY, p.LESS, p.LESS_EQUAL)}
_OPERATORS |= {x.value: x for x in (p.GREATER, p.GREATER_EQUAL)}
_OPERATORS |= {np.power: p.POWER, np.matmul: p.MATMUL, np.bitwise_and: p.AND, np.bitwise_or: p.OR}
_DIVISIONS: dict[Any, Any] = {np.divide: divide, np.floor_divide: floordiv, np.remainder: mod}
_OUR_NAMES = {"absolute": "abs", "isnan": "is_nan", "isfinite": "is_finite", "rint": "round"}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
# Where TF1's type of an op is more than its default name with a capital letter.
_TYPES = {"add": "AddV2", "truediv": "RealDiv", "floordiv": "FloorDiv", "mod": "FloorMod"}
_TYPES |= {"concat": "ConcatV2", "Gather": "GatherV2", "strided_slice": "StridedSlice"}
_TYPES |= {"Variable": "VariableV2", "group_deps": "NoOp"}


def extends(target: type) -> Callable[[type], None]:
    """Gives `target` what the decorated class defines."""

    def extend(methods: type) -> None:
        for name, member in vars(methods).items():
            if not name.startswith("__") or callable(member):
                setattr(target, name, member)

    return extend


@extends(Tensor)
class _TensorMethods:
    has_value = True
    derivative = None
    """For a gradient, the `Derivative` that says what it is the gradient of."""

    @property
    def name(self: Any) -> str:
        return f"{self.label}:0"

    @property
    def shape(self: Any) -> TensorShape:
        return TensorShape(self.dims)

    def get_shape(self: Any) -> TensorShape:
        return TensorShape(self.dims)

    def set_shape(self: Any, shape: Any) -> None:
        """Declare more of the shape. Whatever is built on this tensor from now on checks it."""
        with building("set_shape"):
            dims = merge(self.dims, as_shape(shape))
        if dims != self.dims:
            with self.graph.building.setting(ordering=None):
                self._checked = self.apply(p.ENSURE_SHAPE, shape=dims)
            self.dims = dims

    @property
    def node(self: Any) -> Any:
        """The graph's own node: this tensor, or for `x.op`, x."""
        return self

    @property
    def operand(self: Any) -> Any:
        """What an op on this tensor takes as its input: the node, or the check of `set_shape`."""
        return getattr(self, "_checked", self.node)

    @property
    def op(self: Any) -> "Operation":
        """An operation of the same name, which computes this tensor and returns nothing."""
        if "_op" not in vars(self):
            op = Operation()
            vars(op).update(vars(self), _node=self)
            self._op = op
        found: Operation = self._op
        return found

    @property
    def built_at(self: Any) -> str:
        """The last line of an error about this tensor."""
        return f"\n  {self.name!r} was built at {self.defined_at}"

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Run this tensor in `session`, or else in the default Session."""
        return session_or_default(session).run(self, feed_dict)

    def __lt__(self, other: TensorLike) -> Tensor:
        return apply(p.LESS, self, other)

    def __le__(self, other: TensorLike) -> Tensor:
        return apply(p.LESS_EQUAL, self, other)

    def __gt__(self, other: TensorLike) -> Tensor:
        return apply(p.GREATER, self, other)

    def __ge__(self, other: TensorLike) -> Tensor:
        return apply(p.GREATER_EQUAL, self, other)

    def __abs__(self) -> Tensor:
        return apply(p.ABS, self)

    def __rfloordiv__(self, other: TensorLike) -> Tensor:
        return floordiv(other, self)

    def __rmod__(self, other: TensorLike) -> Tensor:
        return mod(other, self)

    __floordiv__, __mod__, __getitem__ = floordiv, mod, indexed

    def __iter__(self: Any) -> Iterator[Tensor]:
        if not self.dims or self.dims[0] is None:
            raise DTypeError(f"Cannot loop over {self}: its first size is unknown.{self.built_at}")
        return (self[row] for row in range(few_pieces(self.dims[0], self)))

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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            if ufunc in _OPERATORS:
                return apply(_OPERATORS[ufunc], *inputs)
            if ufunc in _DIVISIONS:
                return _DIVISIONS[ufunc](*inputs)
            if ufunc in (np.equal, np.not_equal) and inputs[0] is not self:
                return ufunc is np.not_equal  # As in TF1, `array == tensor` compares the objects.
        import minigraph

        theirs = ufunc.__name__
        ours = _OUR_NAMES.get(theirs, theirs.replace("arc", "a")) if method == "__call__" else None
        if method == "reduce" and theirs in _REDUCTIONS:
            theirs, ours = _REDUCTIONS[theirs], "reduce_" + _REDUCTIONS[theirs]
        raise DTypeError(
            f"np.{theirs} works on arrays, but {self.name!r} is a tensor. Use "
            + (f"mg.{ours}" if ours in minigraph.__all__ else "minigraph's ops")
            + " to add to the graph, or Session.run() to get its value."
        )

    def __str__(self) -> str:
        return f'Tensor("{self.name}", {_shape_and_dtype(self)})'

    def __repr__(self) -> str:
        return f"<mg.{type(self).__name__} {self.name!r} {_shape_and_dtype(self)}>"


def _shape_and_dtype(x: Any) -> str:
    shape = "" if x.dims is None else f"shape={x.shape}, "
    return f"{shape}dtype={dtypes.dtype_name(x.dtype)}"


@extends(Graph)
class _GraphMethods:
    stabilise, detours = staticmethod(attach), Detours

    def stack(self: Any, values: Any, name: str | None) -> Tensor:
        dtype = next(tensors_in(values)).dtype
        items = [x if isinstance(x, Tensor) else self.convert(x, dtype) for x in values]
        rows = [item.apply(p.EXPAND_DIMS, axes=(0,)) for item in items]
        return apply(p.CONCAT, *rows, axis=0, name=name or "stack")

    def as_graph_def(self) -> Any:
        """A listing of the nodes, to print or to look through."""
        from .graph_def import listing

        return listing(self)


class Operation(Tensor):
    """A node that is run for its effect, such as a training step. Fetching it gives None."""

    has_value = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.label

    @property
    def node(self) -> Any:  # type: ignore[override]
        return vars(self).get("_node", self)

    @property
    def type(self) -> str:
        """TF1's name for this kind of op, such as "MatMul"."""
        name = self.primitive.name
        return _TYPES.get(name, name[0].upper() + name[1:])

    @property
    def outputs(self) -> list[Tensor]:
        return [self.node] if self.node.has_value else []

    @property
    def op(self) -> "Operation":
        return self

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        self.eval(feed_dict, session)

    def __reduce__(self) -> tuple[Any, ...]:
        return super().__reduce__() if self.node is self else (Operation, (), vars(self))

    def __repr__(self) -> str:
        return f"<mg.Operation {self.name!r}>"

    __str__ = __repr__
