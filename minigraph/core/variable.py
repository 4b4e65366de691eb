"""Variables: the nodes whose values last from one run to the next, and the ops that set them.

Training is nothing more than running `w.apply(ASSIGN_SUB, rate * gradient)` again and again.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..support import numerics, shapes
from ..support.dtypes import Array
from .graph import Tensor
from .interpreter import Run, initialised
from .primitive import Primitive

VARIABLE = Primitive(
    "Variable",
    lambda run, node, **_: run.stored.get(node),
    shape=shapes.declared,
    kind="source",
    stateful=True,
)


def _update(name: str, combine: Callable[[Array, Array], Any] | None, takes: str) -> Primitive:
    """An op of a variable and a value, which evaluates to the variable's new value.

    A third input names the only rows that change. An optimizer's updates are `guarded`.
    """

    def update(run: Run, node: Tensor, _: Any, value: Any, rows: Any = None, **attrs: bool) -> Any:
        # In short: pending[variable] = combine(its latest value, value). The rest is checks.
        variable, new = node.inputs[0], initialised(node.inputs[1], value)
        shapes.assigned(variable.dims, new.shape, *([] if rows is None else [rows.shape]))
        if combine or attrs.get("guarded") or rows is not None:
            whole = initialised(variable, run.latest(variable))
            old = whole if rows is None else numerics.gathered(whole, rows, 0)
            new = np.asarray(combine(old, new)) if combine else new
            if run.guard and attrs.get("guarded"):
                numerics.stay_finite(new, old)
            new = new if rows is None else numerics.with_rows(whole, rows, new)
        run.pending[variable] = new
        return new

    return Primitive(name, update, (), shapes.assigned, "update", takes * 2 + "i", stateful=True)


ASSIGN = _update("Assign", None, "a")
ASSIGN_ADD = _update("AssignAdd", np.add, "n")
ASSIGN_SUB = _update("AssignSub", np.subtract, "n")


class Variable(Tensor):
    """A tensor whose value a Session keeps. `mg.Variable` is this with TF1's further arguments."""

    optimizer: str | None = None
    """The name of the optimizer whose state this is, if any."""

    def __init__(self, start: Tensor, name: str | None = None, trainable: bool = True) -> None:
        start.graph.add(self, VARIABLE, (), {"shape": start.dims, "dtype": start.dtype}, name)
        self.trainable, self.initial_value = trainable, start
        with self.graph.name_scope(self.label + "/"):
            self.initializer = self.apply(ASSIGN, start).op
        self.graph.variables.append(self)
