"""`Variable` with TF1's arguments and methods. What a variable is, is in `core/variable.py`."""

from bisect import insort
from typing import Any

from .. import primitives as p
from ..core import variable
from ..core.graph import Tensor, TensorLike, ancestors
from ..support import dtypes, shapes
from ..support.defaults import session_or_default
from ..support.errors import DTypeError, InvalidArgumentError, ShapeError, refuse, user_line
from .collecting import GraphKeys
from .copying import detached, substitute
from .methods import Operation
from .tensors import convert_to_tensor


class Variable(variable.Variable):
    """A tensor whose value a Session keeps from one run to the next."""

    initializer: Operation
    saved_as: str
    """Its name in a checkpoint."""

    def __init__(
        self,
        initial_value: TensorLike = None,
        trainable: Any = None,
        collections: Any = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: None = None,
        dtype: Any = None,
        expected_shape: None = None,
        import_scope: None = None,
        constraint: None = None,
        use_resource: bool | None = None,
        synchronization: None = None,
        aggregation: None = None,
        shape: Any = None,
    ) -> None:
        refuse(
            "Variable",
            validate_shape=not validate_shape,
            variable_def=variable_def,
            expected_shape=expected_shape,
            import_scope=import_scope,
            constraint=constraint,
            use_resource=use_resource,
            synchronization=synchronization,
            aggregation=aggregation,
        )
        if not isinstance(collections, list | tuple | set | None):
            raise DTypeError(
                f"collections is a list of names, not {collections!r}.\n  at {user_line()}"
            )
        value = initial_value() if callable(initial_value) else initial_value
        start = convert_to_tensor(value, dtype)
        dims = shapes.merge(start.dims, shapes.as_shape(shape))
        if shapes.size(dims) is None or start.dtype == dtypes.string:
            raise ShapeError(
                f"A variable holds numbers in a fully known shape, but its initial value is "
                f"{start}. Give it a shape with reshape().\n  built at {user_line()}"
            )
        # Wherever a variable is made, it is initialised on its own.
        building = start.graph.building
        enclosed = building.ordering or building.rounds
        with building.setting(ordering=None):
            start = _before_the_run(detached(start, building.rounds) if enclosed else start)
            if start.dims != dims:
                start = start.apply(p.ENSURE_SHAPE, shape=dims)
            super().__init__(start, name, trainable is None or bool(trainable))
        self.saved_as = self.label
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        if GraphKeys.GLOBAL_VARIABLES not in keys:
            self.graph.variables.remove(self)
        if GraphKeys.TRAINABLE_VARIABLES in keys:
            self.trainable = True
        listed = {GraphKeys.GLOBAL_VARIABLES, GraphKeys.TRAINABLE_VARIABLES}
        self.graph.add_to_collections(set(keys) - listed, self)

    @property
    def trainable(self) -> bool:
        """Whether optimizers change it by default. Setting it affects steps built afterwards."""
        return self._trainable

    @trainable.setter
    def trainable(self, wanted: bool) -> None:
        listed = self.graph.get_collection_ref(GraphKeys.TRAINABLE_VARIABLES)
        if hasattr(self, "_trainable") and self in listed:
            listed.remove(self)
        if wanted:
            insort(listed, self, key=lambda variable: variable.id)
        self._trainable = bool(wanted)

    def initialized_value(self) -> Tensor:
        """This variable's value once initialised, even in the run that initialises it."""
        return self.apply(p.INITIALIZED_VALUE, self.initial_value)

    def read_value(self) -> Tensor:
        return self.apply(p.IDENTITY)

    value = read_value

    # Every run is locked, so `use_locking` is always honoured.
    def assign(
        self,
        value: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Tensor:
        """The tensor that sets this variable when it is run."""
        return self._update(p.ASSIGN, value, name, read_value)

    def assign_add(
        self,
        delta: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Tensor:
        """The tensor that adds to this variable when it is run."""
        return self._update(p.ASSIGN_ADD, delta, name, read_value)

    def assign_sub(
        self,
        delta: TensorLike,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Tensor:
        """The tensor that subtracts from this variable when it is run."""
        return self._update(p.ASSIGN_SUB, delta, name, read_value)

    def _update(self, how: p.Primitive, value: TensorLike, name: str | None, read: bool) -> Tensor:
        update = self.apply(how, value, name=name)
        return update if read else update.op

    def load(self, value: Any, session: Any = None) -> None:
        """Set this variable in a Session, without adding to the graph."""
        session_or_default(session).load({self: value})

    def eval(self, session: Any = None) -> Any:  # type: ignore[override]
        """Its value. As in TF1, this takes no feeds."""
        return super().eval(session=session)

    __str__ = Tensor.__repr__


def _before_the_run(start: Tensor) -> Tensor:
    """An initial value, made to wait for those of the variables that it reads."""
    needed = ancestors([start])
    if any(isinstance(x, p.Parameter) for x in needed):
        raise InvalidArgumentError(
            f"A variable is initialised once, so it cannot start from a loop's state."
            f"{start.built_at}"
        )
    read = [x for x in needed if isinstance(x, Variable)]
    return substitute([start], {x: x.initialized_value() for x in read})[0]
