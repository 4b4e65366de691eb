"""The gradient of a loop, which is a loop over the same iterations in the opposite order.

Each iteration passes the gradients of the carries back through the body, gives a row of each
sequence's gradient, and adds to the gradient of each captured tensor. Masks travel beside those
gradients, so that a value which was never used stays out of them, as it would if unrolled.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import add, or_
from typing import TypeAlias

from .. import primitives as p
from ..autodiff import sparse
from ..autodiff.masks import mask_of, with_mask
from ..core import Tensor
from ..core.dtypes import bool_
from ..core.graph import ancestors
from ..core.primitive import Gradients
from .bodies import BackwardBody, Body, is_by_element, where_used
from .loops import Carry, closed, loop_outputs, run_loop

# A tensor that can be built once the backward loop has its outputs.
Later: TypeAlias = Callable[[], Tensor]
# How much of a mask a carry has. It is the same in every iteration.
_NO_MASK, _ONE_BOOL, _BY_ELEMENT = range(3)


class _BackwardLoop:
    """`arriving` has the gradients of the outputs of `node`. The `wanted` inputs need one."""

    def __init__(self, node: Tensor, arriving: Gradients, wanted: Sequence[int]) -> None:
        self.node, self.wanted = node, wanted
        self.given = {at: g for at, g in enumerate(arriving) if g is not None}
        self.forward: Body = node.attrs["bodies"][0]
        carries, parameters = node.attrs["carries"], self.forward.parameters
        self.state = parameters[1:][:carries]
        self.scanned = set(parameters[1 + carries :][: node.attrs["sequences"]])
        self.others = [parameters[at] for at in wanted if at > carries]
        self.argument = dict(zip(parameters, node.inputs))
        self.stack_of = dict(list(zip(self.forward.results, node.outputs))[carries:])
        # The parts of the backward loop, as `closed` takes them.
        self.body = BackwardBody(self.forward, self._supply, first_kept=carries, loop=True)
        self.carries: list[Carry] = []
        self.sequences: dict[Tensor, Tensor] = {}
        self.rows: list[Tensor] = []

    def _supply(self, x: Tensor) -> Tensor:
        if x is self.forward.parameters[0]:
            return self.body.counters[-1]
        if x in self.stack_of or x in self.scanned:
            return self._row_of(self.argument[x] if x in self.scanned else self.stack_of[x], x)
        return self.argument[x]

    def _row_of(self, sequence: Tensor, like: Tensor) -> Tensor:
        row = self.body.parameter(like.dims, sequence.dtype, "row")
        self.sequences[row] = sequence
        return row

    def gradients(self) -> Gradients:
        node, (seeds, found) = self.node, self._one_iteration()
        later = {self.state[at]: self._handed_back(at, seeds[at], found) for at in seeds}
        for x in filter(found.__contains__, self.others):
            with self.body.entered():
                mask = mask_of(found[x])
                by_element = x in self.scanned or is_by_element(found[x])
                mask = mask if mask is None else where_used(found[x], x, by_element)
            total = self._stacked if x in self.scanned else self._summed
            later[x] = [total(x, each) for each in (found[x], mask) if each is not None]
        if not later:
            return [None] * len(self.wanted)
        length = node.attrs["length"]
        count = node.outputs[-1] if node.attrs["conditional"] else node.inputs[0]
        inputs, attrs = closed(self.body, count, self.carries, self.sequences, (), self.rows)
        self.outputs = node.graph.apply(
            LOOP,
            *inputs,
            length=self.stack_of[self.state[0]].size_along(0) if length is None else length,
            reverse=not node.attrs["reverse"],
            conditional=False,
            name=node.label.rpartition("/")[2] + "_grad",
            **attrs,
        ).outputs
        parts = (later.get(self.forward.parameters[at]) for at in self.wanted)
        return [with_mask(*(part() for part in each)) if each else None for each in parts]

    def _one_iteration(self) -> tuple[dict[int, Tensor], dict[Tensor, Tensor]]:
        """The parameters for the carries' gradients, and the forward parameters' gradients."""
        of_rows = {at: self._seed_of_row(at) for at in self.given if at >= len(self.state)}
        live = self._carries_that_matter()
        masking = {at: _masking(self.given.get(at)) for at in live}
        while True:
            seeds = {}
            for at, level in masking.items():
                x = self.state[at]
                dims = x.dims if level == _BY_ELEMENT else ()
                mask = self.body.parameter(dims, bool_, "used") if level else None
                result = self.forward.results[at]
                seeds[at] = with_mask(self.body.parameter(result.dims, x.dtype, "gradient"), mask)
            found = self.body.pulled_back(seeds | of_rows, [*self.state, *self.others])
            needed = {at: _masking(found.get(self.state[at])) for at in live}
            if all(needed[at] <= masking[at] for at in live):
                return seeds, found
            # Raising them all together takes two more tries at most.
            masking = dict.fromkeys(live, max(*needed.values(), *masking.values()))

    def _carries_that_matter(self) -> list[int]:
        """Those that lead to an output with a gradient. The others get none at all."""

        def ends(x: Tensor) -> bool:
            return x.primitive is p.CAPTURE or x.dtype.kind != "f" or x.primitive.gradient is None

        places = set(self.given)
        floats = {x: at for at, x in enumerate(self.state) if x.dtype.kind == "f"}
        while True:
            reached = ancestors([self.forward.results[at] for at in places], ends, values_only=True)
            if not (more := {floats[x] for x in reached if x in floats} - places):
                return sorted(at for at in places if at < len(self.state))
            places |= more

    def _seed_of_row(self, at: int) -> Tensor:
        """One row of the gradient of a stack."""

        def row_of(stack: Tensor) -> Tensor:
            row = self._row_of(stack, result)
            if at < self.forward.first_residual or result.shape.is_fully_defined():
                return row
            with self.body.entered():
                return row.apply(p.FIT, shape=result.sizes)

        gradient, result, mask = self.given[at], self.forward.results[at], mask_of(self.given[at])
        if is_by_element(gradient):
            mask = row_of(where_used(gradient, gradient, True))
        return with_mask(row_of(gradient), mask)

    def _carried(self, before: Tensor, start: Tensor, after: Tensor) -> Later:
        at = len(self.carries)
        self.carries.append(Carry(before, start, after))
        return lambda: self.outputs[at]

    def _collected(self, row: Tensor) -> Later:
        at = len(self.rows)
        self.rows.append(row)
        return lambda: self.outputs[len(self.carries) + at]

    def _handed_back(self, at: int, seed: Tensor, found: Mapping[Tensor, Tensor]) -> list[Later]:
        """The gradient of a carry, and its mask if it has one."""
        x, mask = self.state[at], mask_of(seed)
        first, last, inner = self.argument[x], self.given.get(at), found.get(x)
        with self.body.entered():
            after = x.filled(0) if inner is None else inner
            used = where_used(inner, x, is_by_element(seed))
        parts = [self._carried(seed, first.filled(0) if last is None else last, after)]
        if mask is not None:
            carried = self._carried(mask, where_used(last, first, is_by_element(seed)), used)
            if last is not None or _masking(inner):
                parts.append(carried)
        return parts

    def _stacked(self, x: Tensor, row: Tensor) -> Later:
        stack = self._collected(row)
        # The shape is stated for the sake of a loop that takes no iterations.
        return lambda: stack().apply(p.FIT, shape=self.argument[x].sizes)

    def _summed(self, x: Tensor, term: Tensor) -> Later:
        """The sum of `term` over the iterations. For a sparse one the slices are collected and
        scattered once, since adding up a whole array in each iteration would be quadratic."""
        whole, plus = self.argument[x], or_ if term.dtype == bool_ else add
        with self.body.entered():
            terms = sparse.as_slices(term, x) or ()
            stacks = [([*map(self._collected, sparse.handed_on(y))], y.axis) for y in terms]
        if stacks:  # The generator runs only once the loop has its outputs.
            dense = (sparse.scattered(rows(), at(), axis, whole) for (rows, at), axis in stacks)
            return lambda: reduce(plus, dense)
        start = whole.graph.convert(0, term.dtype)
        start = start if term.dims == () else start.apply(p.BROADCAST, shape=whole.sizes)
        total = self.body.parameter(start.dims, term.dtype, "sum")
        with self.body.entered():
            return self._carried(total, start, plus(total, term))


def _masking(gradient: Tensor | None) -> int:
    if gradient is not None and mask_of(gradient) is None:
        return _NO_MASK
    return _BY_ELEMENT if is_by_element(gradient) else _ONE_BOOL


LOOP = p.Primitive(
    "While",
    run_loop,
    kind="other",
    input_types="*",
    outputs=loop_outputs,
    vjp=lambda *arguments: _BackwardLoop(*arguments).gradients(),
    effects=True,
)
