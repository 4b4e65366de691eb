"""Variables: the nodes whose values last from one run to the next, and the ops that set them.

Training is nothing more than running `w.assign_sub(rate * gradient)` again and again.
"""

from bisect import insort
from collections.abc import Callable, Collection
from typing import Any, NoReturn

import numpy as np

from . import dtypes, shapes
from .context import TOP_LEVEL, session_or_default
from .dtypes import Array, DTypeLike
from .errors import DTypeError, FailedPreconditionError, ShapeError, refuse, user_line
from .graph import ancestors, convert_to_tensor, substitute
from .interpreter import Run
from .primitive import Primitive
from .rules import IDENTITY, unchanged
from .tensor import Tensor, TensorLike


class Uninitialised:
    """The value of a variable that has none. It is an error only if something uses it."""

    def __init__(self, variable: Tensor) -> None:
        self.variable = variable

    def __getattr__(self, _: str) -> NoReturn:
        raise FailedPreconditionError(f"{self.variable.name!r} is not initialised.")


def latest(run: Run, node: Tensor, _: object = None, default: Any = None) -> Any:
    """The value of the variable of `node` after the updates so far. If it has none, `default`."""
    assert node.variable is not None
    fallback = Uninitialised(node.variable) if default is None else default
    return run.pending.get(node.variable, run.stored.get(node.variable, fallback))


def assigned(variable: shapes.Shape, value: shapes.Shape, **_: object) -> shapes.Shape:
    if not shapes.compatible(variable, value):
        raise ShapeError(
            f"The variable has shape {shapes.show(variable)} but the value {shapes.show(value)}."
        )
    return variable


def _update(name: str, combine: Callable[[Array, Array], Any] | None, types: str) -> Primitive:
    """An op of a variable and a value, which evaluates to the variable's new value."""

    def update(run: Run, node: Tensor, _: object, value: Array, **attrs: object) -> Array:
        assigned(node.dims, value.shape)
        new = value if combine is None else np.asarray(combine(latest(run, node).view(), value))
        run.pending[node.writes[0]] = new
        return new

    return Primitive(name, update, None, assigned, "update", types, effects=True)


# fmt: off
VARIABLE = Primitive("Variable", lambda run, node, **_: run.stored.get(node, Uninitialised(node)),
                     shape=shapes.declared, effects=True)
ASSIGN = _update("Assign", None, "a")
ASSIGN_ADD, ASSIGN_SUB = _update("AssignAdd", np.add, "n"), _update("AssignSub", np.subtract, "n")
# A second input is the value to give if the variable has none yet.
READ = Primitive("ReadVariableOp", latest, [unchanged, None], unchanged, "read", "a", effects=True)
# fmt: on


def _assigning(primitive: Primitive) -> Callable[..., Any]:
    def method(
        self: Tensor,
        value: Any = None,
        use_locking: bool = False,  # Every run is locked.
        name: str | None = None,
        read_value: bool = True,
        delta: TensorLike | None = None,
    ) -> Any:
        """The tensor that changes this variable when it is run."""
        update = self.graph.apply(primitive, self, value if delta is None else delta, name=name)
        return update if read_value else update.op

    return method


class Variable(Tensor):
    """A tensor whose value a Session keeps from one run to the next."""

    optimizer: str | None = None  # The name of the optimizer whose state this is, if any.

    def __init__(
        self,
        initial_value: TensorLike | Callable[[], TensorLike],
        trainable: bool | None = None,
        collections: Collection[str] | None = None,
        validate_shape: bool = True,
        caching_device: object = None,
        name: str | None = None,
        variable_def: None = None,
        dtype: DTypeLike = None,
        *,
        shape: object = None,
        **others: None,
    ) -> None:
        refuse("Variable", validate_shape=not validate_shape, variable_def=variable_def, **others)
        for text in (x for x in (trainable, collections) if isinstance(x, str)):
            cure = f"A name goes by keyword, as name={text!r}, and collections is a list of names."
            raise DTypeError(f"Variable() cannot take {text!r} there. {cure}\n  at {user_line()}")
        value = initial_value() if callable(initial_value) else initial_value
        start = convert_to_tensor(value, dtype)
        graph, dims = start.graph, shapes.merge(start.dims, shapes.as_shape(shape))
        if shapes.size(dims) is None or start.dtype == dtypes.string:
            raise ShapeError(
                f"A variable holds numbers in a fully known shape, but its initial value is "
                f"{start}. Give it a shape with reshape().\n  built at {user_line()}"
            )
        # Wherever a variable is made it is initialised on its own, after those that it reads.
        start = graph.building.block.lifted(start)
        with graph.building.setting(block=TOP_LEVEL):
            read = [x for x in ancestors([start]) if isinstance(x, Variable)]
            (self.initial_value,) = substitute([start], {x: x.initialized_value() for x in read})
            graph.add(self, VARIABLE, (), {"shape": dims, "dtype": start.dtype}, name)
            self.variable, self.saved_as = self, self.label  # The second is for checkpoints.
            with graph.name_scope(self.label + "/"):
                self.initializer = self.apply(ASSIGN, self.initial_value).op
        keys = {"variables"} if collections is None else set(collections)
        graph.add_to_collections(keys - {"trainable_variables"}, self)
        self.trainable = trainable is None or trainable or "trainable_variables" in keys

    @property
    def trainable(self) -> bool:
        """Whether optimizers change it by default. Setting it affects steps built afterwards."""
        return self._trainable

    @trainable.setter
    def trainable(self, wanted: bool) -> None:
        listed = self.graph.get_collection_ref("trainable_variables")
        if hasattr(self, "_trainable") and self in listed:
            listed.remove(self)
        if wanted:
            insort(listed, self, key=lambda variable: variable.id)
        self._trainable = bool(wanted)

    assign, assign_add, assign_sub = map(_assigning, [ASSIGN, ASSIGN_ADD, ASSIGN_SUB])

    def initialized_value(self) -> Tensor:
        """This variable's value once initialised, even in the run that initialises it."""
        return self.apply(READ, self.initial_value)

    def read_value(self) -> Tensor:
        return self.apply(IDENTITY)

    def load(self, value: object, session: Any = None) -> None:
        """Set this variable in a Session, without adding to the graph."""
        session_or_default(session).load({self: value})

    def eval(self, session: Any = None) -> Any:  # type: ignore[override]
        """Its value. As in TF1, this takes no feeds."""
        return super().eval(session=session)

    value, __str__ = read_value, Tensor.__repr__
