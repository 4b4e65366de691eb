"""`get_variable` and `variable_scope`: finding variables by name, so that layers can share them."""

import enum
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..core import DType, DTypeLike, TensorLike, Variable, shapes
from ..core.context import TOP_LEVEL
from ..core.dtypes import as_dtype, float32
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError, refuse, user_line
from ..core.graph import convert_to_tensor, get_default_graph, graph_of
from .collecting import GraphKeys, add_to_collection
from .initializers import by_name
from .sizes import ShapeLike
from .state import global_variables, trainable_variables

__all__ = ["AUTO_REUSE", "get_variable", "get_variable_scope", "variable_scope"]


class _Reuse(enum.Enum):
    AUTO_REUSE = "make the variable, or reuse it if it exists"


AUTO_REUSE = _Reuse.AUTO_REUSE


@dataclass
class VariableScope:
    """A prefix for variable names, with the defaults that apply under it."""

    name: str = ""
    reuse: object = False
    initializer: Any = None
    dtype: DTypeLike = float32
    regularizer: Any = None
    custom_getters: tuple[Any, ...] = ()
    """Those of this scope and the ones around it, outermost first."""

    def reuse_variables(self) -> None:
        self.reuse = True

    def global_variables(self) -> list[Variable]:
        return global_variables(re.escape(self.name + "/") if self.name else None)

    def trainable_variables(self) -> list[Variable]:
        return trainable_variables(re.escape(self.name + "/") if self.name else None)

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
    regularizer: Any = None,
    caching_device: object = None,
    partitioner: None = None,
    custom_getter: Any = None,
    reuse: object = None,
    dtype: DTypeLike = None,
    *,
    auxiliary_name_scope: bool = True,
    **unsupported: None,
) -> Iterator[VariableScope]:
    """Prefix the names that `get_variable` uses. `reuse` says whether they must exist already."""
    refuse("variable_scope", partitioner=partitioner, **unsupported)
    graph = graph_of(values)
    with graph.as_default():
        outer = get_variable_scope()
        opened = graph.notes["variable scopes"]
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
        scope.regularizer = scope.regularizer if regularizer is None else regularizer
        scope.custom_getters += (custom_getter,) if custom_getter else ()
        opened[scope.name] = True
        before = dict(opened) if isinstance(name_or_scope, VariableScope) else None
        last = name_or_scope if isinstance(name_or_scope, str) else scope.name.rpartition("/")[2]
        names = graph.name_scope(last) if last and auxiliary_name_scope else nullcontext()
        try:
            with graph.building.setting(variable_scope=scope), names:
                yield scope
        finally:
            # As in TF1, entering this scope again numbers its unnamed layers from the start.
            if before is None:
                before = {x: True for x in opened if not x.startswith(scope.name + "/")}
            opened.clear()
            opened.update(before)


def get_variable(
    name: str,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: object = None,
    partitioner: None = None,
    validate_shape: bool = True,
    use_resource: None = None,
    custom_getter: Any = None,
    **unsupported: None,
) -> Variable:
    """A new variable under the current variable scope, or with `reuse` the one of that name."""
    refuse("get_variable", partitioner=partitioner, validate_shape=not validate_shape)
    refuse("get_variable", use_resource=use_resource, **unsupported)
    scope, getter = get_variable_scope(), _found_or_made
    for custom in (custom_getter,) if custom_getter else scope.custom_getters:
        getter = partial(custom, getter)
    return getter(
        name=scope.prefixed(name),
        shape=shape,
        dtype=dtype,
        initializer=scope.initializer if initializer is None else initializer,
        regularizer=scope.regularizer if regularizer is None else regularizer,
        reuse=scope.reuse,
        trainable=trainable,
        collections=collections,
    )


def _found_or_made(
    name: str,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: object = None,
    trainable: bool | None = None,
    collections: Any = None,
) -> Variable:
    """`get_variable` by full name. It is the `getter` that a custom getter is handed."""
    graph, dims = get_default_graph(), shapes.as_shape(shape)
    shared: dict[str, Variable] = graph.notes["shared variables"]
    if name in shared:
        return _reused(shared[name], reuse, dims, dtype)
    if reuse and reuse is not AUTO_REUSE:
        raise InvalidArgumentError(
            f"There is no variable {name!r} to reuse. Make it with get_variable() first, or use "
            f"reuse=AUTO_REUSE.\n  asked for at {user_line()}"
        )
    with graph.name_scope(None):
        if isinstance(initializer, str | None) or callable(initializer):
            if dims is None or None in dims:
                raise ShapeError(f"The variable {name!r} needs a full shape.\n  at {user_line()}")
            dtype = as_dtype(get_variable_scope().dtype if dtype is None else dtype)
            with graph.name_scope(name + "/Initializer"):
                initializer = _first_value(initializer, list(dims), dtype)
        made = Variable(initializer, trainable, collections, name=name, dtype=dtype, shape=dims)
        shared[name] = made
        if regularizer is not None:
            # The penalty is no part of a loop or branch in which the variable happens to be made.
            with graph.name_scope(name + "/Regularizer"), graph.building.setting(block=TOP_LEVEL):
                regularize(regularizer(made))
    return made


def regularize(penalty: TensorLike | None) -> None:
    if penalty is not None:
        add_to_collection(GraphKeys.REGULARIZATION_LOSSES, convert_to_tensor(penalty))


def _first_value(initializer: Any, shape: list[Any], dtype: DType) -> TensorLike:
    if isinstance(initializer, str | None):
        initializer = by_name(initializer or ("glorot_uniform" if dtype.kind == "f" else "zeros"))
    # TF1 takes `zeros_initializer` as well as `zeros_initializer()`.
    parameters = inspect.signature(initializer).parameters
    if "shape" not in parameters and all(x.default is not x.empty for x in parameters.values()):
        initializer = initializer()
    whole = {"partition_info": None} if "partition_info" in parameters else {}
    return initializer(shape, dtype=dtype, **whole)  # type: ignore[no-any-return]


def _reused(variable: Variable, reuse: object, dims: shapes.Shape, dtype: DTypeLike) -> Variable:
    if not reuse:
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
