"""Layers as objects: each makes its variables in its first call, and shares them in later ones."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from ..core import Variable
from ..core.errors import refuse
from ..core.graph import get_default_graph
from ..support.nests import map_leaves
from .scopes import VariableScope, get_variable, variable_scope

__all__ = ["make_template"]


class Layer:
    """A subclass defines `call`, and may make its variables in `build`, with `add_weight`."""

    # The defaults are here, since TF1 programs often leave out `super().__init__()`.
    trainable, built, _name, _reuse, dtype = True, False, "", None, None
    variable_scope: VariableScope | None = None

    def __init__(
        self, trainable: bool = True, name: str | None = None, dtype: Any = None, **unsupported: Any
    ) -> None:
        self._reuse = unsupported.pop("_reuse", None)
        refuse(type(self).__name__, **unsupported)
        self.trainable, self._name, self.dtype = trainable, name or "", dtype

    def build(self, input_shape: Any) -> None:
        """Runs once, before the first `call`."""

    call: Callable[..., Any]

    def __call__(self, *inputs: Any, scope: Any = None, **options: Any) -> Any:
        self._graph = get_default_graph()
        with variable_scope(self._own_scope(scope), reuse=self.built or self._reuse):
            if not self.built:
                first = inputs[0] if inputs else options.get("inputs")
                self.build(map_leaves(lambda x: getattr(x, "shape", None), first))
            outputs = self.call(*inputs, **options)
        self.built = True
        return outputs

    def _own_scope(self, given: Any = None) -> VariableScope:
        if self.variable_scope is None:
            # BasicLSTMCell gives "basic_lstm_cell".
            words = re.sub("(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
            name = self._name or words.lower()
            given = given or (name if self._reuse else None)
            with variable_scope(given, name, dtype=self.dtype, auxiliary_name_scope=False) as own:
                self.variable_scope = own
        return self.variable_scope

    def add_weight(self, *args: Any, trainable: bool = True, **options: Any) -> Variable:
        """`get_variable`, which gives no trainable variable if the layer is not trainable."""
        options["trainable"] = trainable and self.trainable
        return get_variable(*args, **options)

    @property
    def variables(self) -> list[Variable]:
        """Those that `get_variable` has made in its scope."""
        if self.variable_scope is None or not self.built:
            return []
        shared, prefix = self._graph.notes["shared variables"], self.variable_scope.name + "/"
        return [x for name, x in shared.items() if name.startswith(prefix)]

    @property
    def trainable_variables(self) -> list[Variable]:
        return [x for x in self.variables if x.trainable]

    def apply(self, *inputs: Any, **options: Any) -> Any:
        return self(*inputs, **options)

    add_variable, trainable_weights = add_weight, trainable_variables
    weights = global_variables = variables


def make_template(
    name_: str, func_: Callable[..., Any], create_scope_now_: bool = False, **kwargs: Any
) -> Layer:
    """`func_` with `kwargs` given, as a function whose calls all share one set of variables."""
    refuse("make_template", **{x: kwargs.pop(x, None) for x in ("unique_name_", "custom_getter_")})
    template = Layer(name=name_)
    template.call = partial(func_, **kwargs)
    if create_scope_now_:
        template._own_scope()
    return template
