"""Variables: the nodes whose values a Session keeps between runs."""

from typing import Any

from . import dtypes, shapes
from . import primitives as p
from .errors import ShapeError, refuse, user_line
from .graph import Tensor, TensorLike, convert_to_tensor, session_or_default
from .traversal import ancestors, substitute


class Variable(Tensor):
    """A tensor whose value a Session keeps from one run to the next."""

    optimizer: str | None = None
    """The name of the optimizer whose state this is, if any."""

    def __init__(
        self,
        initial_value: TensorLike = None,
        trainable: Any = None,
        collections: None = None,
        validate_shape: bool = True,
        caching_device: None = None,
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
            collections=collections,
            validate_shape=not validate_shape,
            caching_device=caching_device,
            variable_def=variable_def,
            expected_shape=expected_shape,
            import_scope=import_scope,
            constraint=constraint,
            use_resource=use_resource,
            synchronization=synchronization,
            aggregation=aggregation,
        )
        value = initial_value() if callable(initial_value) else initial_value
        start = convert_to_tensor(value, dtype)
        dims = shapes.merge(start.dims, shapes.as_shape(shape))
        if shapes.size(dims) is None or start.dtype == dtypes.string:
            raise ShapeError(
                f"A variable holds numbers in a fully known shape, but its initial value is "
                f"{start}. Give it a shape with reshape().\n  built at {user_line()}"
            )
        start.graph.add(self, p.VARIABLE, (), {"shape": dims, "dtype": start.dtype}, name)
        self.trainable = trainable is None or bool(trainable)
        with self.graph.name_scope(self.label + "/"):
            read = [x for x in ancestors([start]) if isinstance(x, Variable)]
            (self.initial_value,) = substitute([start], {x: x.initialized_value() for x in read})
            self.initializer = self.assign(self.initial_value).op
        self.graph.variables.append(self)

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
