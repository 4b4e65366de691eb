"""A copy of a graph with each loop written out, which shows backpropagation through time."""

from collections.abc import Iterable

import numpy as np

from .. import primitives as p
from ..control.bodies import bodies_of, inlined
from ..control.loop_gradients import LOOP
from ..core import Tensor
from ..core.errors import InvalidArgumentError
from ..core.interpreter import Values
from ..gradcheck.replica import Replica

MAX_ITERATIONS = 12

# One card, where `stack` would have one for each row as well.
_STACK = p.Primitive(
    "stack",
    lambda *rows: np.stack(rows),
    shape=lambda *rows: None if rows[0] is None else (len(rows), *rows[0]),
    kind="other",
    input_types="a",
    vjp=lambda node, arriving, wanted: [arriving[0][at] for at in wanted],  # type: ignore[index]
)


class Unrolled(Replica):
    def __init__(self, tensors: Iterable[Tensor], fed: Values, rolled: Replica) -> None:
        loops = {x.outputs[0] for x in rolled.copies if x.primitive is LOOP and x.body is None}
        if not loops or any(x.role != "forward" for x in loops):
            raise InvalidArgumentError("To unroll a loop, draw its result, with gradients=True.")
        # Only a run can tell when a while_loop ends.
        counts = {x: x.outputs[-1] if x.attrs["conditional"] else x.inputs[0] for x in loops}
        self._lengths = {x: int(rolled.value(rolled[n], rolled.feed)) for x, n in counts.items()}
        self.states: list[Tensor] = []
        """What each iteration hands to the next."""
        super().__init__(tensors, fed)
        self.stored = {self[rolled.originals[x]]: value for x, value in rolled.stored.items()}

    def _copy(self, node: Tensor, fed: bool) -> dict[Tensor, Tensor]:
        if fed or (length := self._lengths.get(node.outputs[0])) is None:
            return super()._copy(node, fed)
        body, carries = self._closed(*bodies_of(node)), node.attrs["carries"]
        plain = not any(x.has_effects or bodies_of(x) for x in body.nodes)
        if not (plain and 0 < length <= MAX_ITERATIONS):
            raise InvalidArgumentError(
                f"This loop has {length} iterations. One that is unrolled has 1 to "
                f"{MAX_ITERATIONS}, and no loop, branch, update or draw inside.{node.built_at}"
            )
        given, split = [self[x] for x in node.inputs[1:]], carries + node.attrs["sequences"]
        state, results = given[:carries], {}
        for t in range(length)[:: -1 if node.attrs["reverse"] else 1]:
            with self.graph.name_scope(f"t={t + 1}"):
                rows = [x[t] for x in given[carries:split]]
                for row in rows:
                    row.label = self.graph.unique_name("element")
                arguments = [self.graph.convert(np.int64(t)), *state, *rows, *given[split:]]
                new = inlined(body, dict(zip(body.parameters, arguments)))
            self.originals |= {new[x]: self.originals[x] for x in body.nodes}
            results[t] = [new[x] for x in body.results[: body.first_residual]]
            state = results[t][:carries]
            self.states += [x for x in state if x.dtype.kind == "f" and x not in arguments]
        columns = [*zip(*map(results.__getitem__, range(length)))][carries:]
        stacks = [self.graph.apply(_STACK, *column) for column in columns]
        return dict(zip(node.outputs, [*(x.apply(p.IDENTITY) for x in state), *stacks]))
