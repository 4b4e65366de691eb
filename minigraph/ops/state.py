"""Changing variables, initialising them, and running several ops as one."""

from collections.abc import Iterable
from typing import Any

from .. import primitives as p
from ..core import Operation, Tensor, TensorLike, Variable
from ..core.errors import DTypeError, refuse, user_line
from ..support.nests import leaves
from .collecting import GraphKeys, get_collection
from .graphs import apply, node_of

__all__ = [
    "all_variables", "assign", "assign_add", "assign_sub", "global_variables",
    "global_variables_initializer", "group", "initialize_all_variables", "local_variables",
    "local_variables_initializer", "no_op", "trainable_variables", "variables_initializer",
]  # fmt: skip


def _variable(ref: Any) -> Variable:
    if not isinstance(ref, Variable):
        raise DTypeError(f"Only a Variable can be assigned to, not {ref!r}.\n  at {user_line()}")
    return ref


def assign(
    ref: Variable,
    value: TensorLike,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Set a variable when this is run. It evaluates to the new value."""
    refuse("assign", validate_shape=validate_shape is False)
    return _variable(ref).apply(p.ASSIGN, value, name=name)


def assign_add(
    ref: Variable, value: TensorLike, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Add to a variable when this is run. It evaluates to the new value."""
    return _variable(ref).apply(p.ASSIGN_ADD, value, name=name)


def assign_sub(
    ref: Variable, value: TensorLike, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Subtract from a variable when this is run. It evaluates to the new value."""
    return _variable(ref).apply(p.ASSIGN_SUB, value, name=name)


def nodes_of(nest: object, function: str) -> list[Tensor]:
    for item in leaves(nest):
        if not isinstance(item, Tensor | Operation):
            raise DTypeError(
                f"{function}() takes tensors and operations, not {item!r}.\n  at {user_line()}"
            )
    return list(map(node_of, leaves(nest)))


def group(*inputs: object, name: str | None = None) -> Operation:
    """One operation that runs all of these, which may come in lists."""
    return apply(p.GROUP, *nodes_of(inputs, "group"), name=name).op


def no_op(name: str | None = None) -> Operation:
    """An operation that does nothing."""
    return group(name=name or "NoOp")


def global_variables(scope: str | None = None) -> list[Variable]:
    """The default graph's variables, or those whose names match the pattern `scope`."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """The variables that an optimizer changes by default."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    """The variables in the collection LOCAL_VARIABLES, which a Saver leaves out by default."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    """The operation that gives these variables their initial values."""
    return group([_variable(variable).initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation:
    """The operation that initialises every variable built so far."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """The operation that initialises the local variables."""
    return variables_initializer(local_variables())


initialize_all_variables, all_variables = global_variables_initializer, global_variables
