"""`get_variable` and `variable_scope`: finding variables by name, so that layers can share them."""

import enum
import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from ..core.graph import get_default_graph, graph_of
from ..support import shapes
from ..support.dtypes import as_dtype, float32
from ..support.errors import DTypeError, InvalidArgumentError, ShapeError, refuse, user_line
from .initializers import glorot_uniform_initializer, zeros_initializer
from .variables import Variable

__all__ = ["AUTO_REUSE", "get_variable", "get_variable_scope", "variable_scope"]


class _Reuse(enum.Enum):
    AUTO_REUSE = "make the variable, or reuse it if it exists"


AUTO_REUSE = _Reuse.AUTO_REUSE


@dataclass
class VariableScope:
    """A prefix for variable names, with the defaults that apply under it."""

    name: str = ""
    reuse: Any = False
    initializer: Any = None
    dtype: Any = float32

    def reuse_variables(self) -> None:
        self.reuse = True

    def prefixed(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name and name else self.name or name


def get_variable_scope() -> VariableScope:
    """The innermost variable scope."""
    building = get_default_graph().building
    if building.variable_scope is None:
        building.variable_scope = VariableScope()
    scope: VariableScope = building.variable_scope
    return scope


@contextmanager
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: None = None,
    caching_device: None = None,
    partitioner: None = None,
    custom_getter: None = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: None = None,
    constraint: None = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Prefix the names that `get_variable` uses. `reuse` says whether they must exist already."""
    refuse(
        "variable_scope",
        regularizer=regularizer,
        caching_device=caching_device,
        partitioner=partitioner,
        custom_getter=custom_getter,
        use_resource=use_resource,
        constraint=constraint,
    )
    graph = graph_of(values)
    with graph.as_default():
        outer = get_variable_scope()
        opened = graph.collections.setdefault("variable_scopes", set())
        if isinstance(name_or_scope, VariableScope):
            scope = replace(name_or_scope)
        elif name_or_scope is not None:
            scope = replace(outer, name=outer.prefixed(name_or_scope))
        elif default_name is None or reuse:
            raise InvalidArgumentError("variable_scope() needs a name, above all to reuse one.")
        else:
            scope, number = replace(outer, name=outer.prefixed(default_name)), 0
            while scope.name in opened:
                number += 1
                scope.name = outer.prefixed(f"{default_name}_{number}")
        scope.reuse = reuse or scope.reuse
        scope.initializer = scope.initializer if initializer is None else initializer
        scope.dtype = scope.dtype if dtype is None else dtype
        opened.add(scope.name)
        last = name_or_scope if isinstance(name_or_scope, str) else scope.name.rpartition("/")[2]
        graph.building.variable_scope = scope
        try:
            with graph.name_scope(last) if last and auxiliary_name_scope else nullcontext():
                yield scope
        finally:
            graph.building.variable_scope = outer
            # As in TF1, entering this scope again numbers its unnamed layers from the start.
            if not isinstance(name_or_scope, VariableScope):
                opened -= {name for name in opened if name.startswith(scope.name + "/")}


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: None = None,
    trainable: bool | None = None,
    collections: None = None,
    caching_device: None = None,
    partitioner: None = None,
    validate_shape: bool = True,
    use_resource: None = None,
    custom_getter: None = None,
    constraint: None = None,
    synchronization: None = None,
    aggregation: None = None,
) -> Variable:
    """A new variable under the current variable scope, or with `reuse` the one of that name."""
    refuse(
        "get_variable",
        regularizer=regularizer,
        collections=collections,
        caching_device=caching_device,
        partitioner=partitioner,
        validate_shape=not validate_shape,
        use_resource=use_resource,
        custom_getter=custom_getter,
        constraint=constraint,
        synchronization=synchronization,
        aggregation=aggregation,
    )
    graph, scope, dims = get_default_graph(), get_variable_scope(), shapes.as_shape(shape)
    shared: dict[str, Variable] = graph.collections.setdefault("shared_variables", {})
    name = scope.prefixed(name)
    if name in shared:
        return _reused(shared[name], scope, dims, dtype)
    if scope.reuse and scope.reuse is not AUTO_REUSE:
        raise InvalidArgumentError(
            f"There is no variable {name!r} to reuse. Make it with get_variable() first, or use "
            f"reuse=AUTO_REUSE.\n  asked for at {user_line()}"
        )
    initializer = scope.initializer if initializer is None else initializer
    with graph.name_scope(None):
        if initializer is None or callable(initializer):
            if shapes.size(dims) is None:
                raise ShapeError(f"The variable {name!r} needs a full shape.\n  at {user_line()}")
            dtype = as_dtype(scope.dtype if dtype is None else dtype)
            with graph.name_scope(name + "/Initializer"):
                initializer = _ready(initializer, floats=dtype.kind == "f")(dims, dtype=dtype)
        shared[name] = Variable(initializer, trainable, name=name, dtype=dtype, shape=dims)
    return shared[name]


def _ready(initializer: Any, floats: bool) -> Any:
    if initializer is None:
        return glorot_uniform_initializer() if floats else zeros_initializer()
    # TF1 takes `zeros_initializer` as well as `zeros_initializer()`.
    parameters = inspect.signature(initializer).parameters.values()
    return initializer if any(x.default is x.empty for x in parameters) else initializer()


def _reused(variable: Variable, scope: VariableScope, dims: shapes.Shape, dtype: Any) -> Variable:
    if not scope.reuse:
        raise InvalidArgumentError(
            f"The variable {variable.label!r} exists already. To share it, use reuse=True or "
            "reuse=AUTO_REUSE in variable_scope(). To start again, as when a notebook cell is "
            f"run twice, call reset_default_graph() first.{variable.built_at}"
        )
    if not shapes.compatible(dims, variable.dims):
        raise ShapeError(f"Cannot reuse {variable} with shape {dims}.{variable.built_at}")
    if dtype is not None and as_dtype(dtype) != variable.dtype:
        raise DTypeError(f"Cannot reuse {variable} with dtype {dtype}.{variable.built_at}")
    return variable
