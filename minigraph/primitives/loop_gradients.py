"""The gradient of a loop, which is a loop over the same rounds in the opposite order.

Each round passes the gradients of the carries back through the body, gives a row of each sequence's
gradient, and adds to the gradient of each captured tensor. Masks travel beside those gradients, so
that a value which was never used stays out of them, as it would if the loop were unrolled.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from ..core.graph import Tensor, ancestors
from ..core.rules import ADD, BROADCAST, CAST, ENSURE_SHAPE, OR
from ..core.shares import Share
from ..support import shapes
from ..support.dtypes import bool_, int64
from .functions import (
    GET,
    Function,
    Those,
    is_by_element,
    item,
    mask_of,
    parameter,
    pulled_back,
    replayed,
)
from .loops import Carry, loop
from .movement import INDEX, PLACE, SCATTER

# A value of the backward loop, which can be built once that loop exists.
Later: TypeAlias = Callable[[], Tensor]
# How much of a mask a carry has. It is the same in every round.
_NO_MASK, _ONE_BOOL, _BY_ELEMENT = range(3)


class BackwardLoop:
    """`given` has the gradients of the items of `node`, and `wanted` the inputs that need one."""

    def __init__(self, node: Tensor, given: Mapping[int, Share], wanted: Sequence[int]) -> None:
        self.node, self.graph, self.given = node, node.graph, given
        self.body: Function = node.attrs["body"]
        carries, sequences = node.attrs["carries"], node.attrs["sequences"]
        self.counter, *parameters = self.body.parameters
        self.state, self.scanned = parameters[:carries], parameters[carries:][:sequences]
        self.others = [parameters[at - 1] for at in wanted if at > carries]
        self.argument = dict(zip(parameters, node.inputs[1:]))
        self.since = len(self.graph.nodes)
        # The parts of the backward loop, as `loop` takes them.
        self.carries: list[Carry] = []
        self.sequences: dict[Tensor, Tensor] = {}
        self.captured: dict[Tensor, Tensor] = {}
        self.rows: list[Tensor] = []

    def shares(self) -> dict[int, Share]:
        """The gradient of each input that has one, by its place."""
        with self.graph.building.setting(ordering=None):
            seeds, found = self._one_round()
            later = {self.state[at]: self._handed_back(at, seeds[at], found) for at in seeds}
            for x in filter(found.__contains__, self.others):
                later[x] = (self._stacked if x in self.scanned else self._summed)(x, found[x])
        self.back = self._built()
        return {
            at: Share(*(part() for part in later[x]))
            for at, x in enumerate(self.body.parameters)
            if x in later
        }

    def _one_round(self) -> tuple[dict[int, Share], dict[Tensor, Share]]:
        """The stand-ins for the gradients of the carries, and the parameters' gradients."""
        of_rows = {at: self._row_of(at) for at in self.given if at >= len(self.state)}
        live = self._carries_that_matter()
        masking = {at: _masking(self.given.get(at)) for at in live}
        while True:
            seeds = {}
            for at, level in masking.items():
                x, gradient = self.state[at], self._like(self.body.results[at], "gradient")
                dims = x.dims if level == _BY_ELEMENT else ()
                seeds[at] = Share(gradient, self._mask(dims) if level else None)
            found = pulled_back(self.body, seeds | of_rows, [*self.state, *self.others])
            needed = {at: _masking(found.get(self.state[at])) for at in live}
            if all(needed[at] <= masking[at] for at in live):
                return seeds, found
            # Raising them all together takes two more tries at most.
            masking = dict.fromkeys(live, max(*needed.values(), *masking.values()))

    def _carries_that_matter(self) -> list[int]:
        """Those that lead to an item with a gradient. The others get none at all."""
        places, parameters = set(self.given), set(self.body.parameters)
        ends = Those(lambda x: x in parameters or x.dtype.kind != "f" or not x.primitive.gradient)
        floats = {x: at for at, x in enumerate(self.state) if x.dtype.kind == "f"}
        while True:
            reached = ancestors([self.body.results[at] for at in places], ends, sizes=False)
            more = {floats[x] for x in reached if x in floats} - places
            if not more:
                return sorted(at for at in places if at < len(self.state))
            places |= more

    def _like(self, x: Tensor, name: str) -> Tensor:
        return parameter(self.graph, x.dims, x.dtype, name)

    def _mask(self, dims: shapes.Shape) -> Tensor:
        return parameter(self.graph, dims, bool_, "used")

    def _row_of(self, at: int) -> Share:
        """The stand-in for one row of the gradient of a stack."""
        share, row = self.given[at], self._like(self.body.results[at], "gradient")
        self.sequences[row] = share.gradient
        if share.mask is None:
            return Share(row)
        by_element = is_by_element(share)
        mask = self._mask(row.dims if by_element else ())
        inputs = self.sequences if by_element else self.captured
        inputs[mask] = mask_of(share, share.gradient, by_element)
        return Share(row, mask)

    def _carried(self, before: Tensor, start: Tensor, after: Tensor) -> Later:
        at = len(self.carries)
        self.carries.append(Carry(before, start, after))
        return lambda: item(self.back, at)

    def _collected(self, row: Tensor) -> Later:
        at = len(self.rows)
        self.rows.append(row)
        return lambda: item(self.back, len(self.carries) + at)

    def _handed_back(self, at: int, seed: Share, found: Mapping[Tensor, Share]) -> list[Later]:
        """The gradient of a carry, and its mask if it has one. So with the next two methods."""
        x = self.state[at]
        first, last, share = self.argument[x], self.given.get(at), found.get(x)
        start = last.gradient if last else first.filled(0)
        parts = [self._carried(seed.gradient, start, share.gradient if share else x.filled(0))]
        if seed.mask is not None:
            by_element = seed.mask.dims != ()
            masks = mask_of(last, first, by_element), mask_of(share, x, by_element)
            mask = self._carried(seed.mask, *masks)
            parts += [mask] * bool(last or _masking(share))
        return parts

    def _stacked(self, x: Tensor, share: Share) -> list[Later]:
        rows = [share.gradient] + ([] if share.mask is None else [mask_of(share, x, True)])
        # The shape is stated for the sake of a loop that takes no rounds.
        return [self._collected(row.apply(ENSURE_SHAPE, shape=x.sizes)) for row in rows]

    def _summed(self, x: Tensor, share: Share) -> list[Later]:
        whole, by_element = self.argument[x], is_by_element(share)
        parts = [self._by_rows(whole, share.gradient)]
        if parts[0] is None:
            total = self._like(x, "sum")
            parts[0] = self._carried(total, whole.filled(0), total + share.gradient)
        if share.mask is not None:
            parts.append(self._by_rows(whole, share.mask))
            if parts[1] is None:
                used, start = (
                    self._mask(x.dims if by_element else ()),
                    mask_of(None, whole, by_element),
                )
                parts[1] = self._carried(used, start, used | mask_of(share, x, by_element))
        return [part for part in parts if part]

    def _by_rows(self, whole: Tensor, total: Tensor) -> Later | None:
        """If the body only gathers rows of `whole`, as in `xs[i]`, those rows' gradients are
        collected and scattered once. Adding up a whole array in each round would be quadratic."""
        terms = _scatters(total, set(self.body.parameters))
        if not terms or whole.dims is None:
            return None
        # A stack that is longer than the rounds taken ends in zeros. Those go to an extra row 0.
        extra = int(self.node.attrs["conditional"] or self.node.inputs[0].primitive is GET)
        stacks = [
            (self._collected(rows), self._collected(indices.apply(CAST, dtype=int64) + extra))
            for rows, indices in (term.inputs for term in terms)
        ]

        def scattered() -> Tensor:
            size = whole.size_along(0) + extra
            sums = [rows().apply(SCATTER, at(), axis=0, size=size) for rows, at in stacks]
            result = sum(sums[1:], sums[0])
            return result.apply(INDEX, key=(slice(1, None),)) if extra else result

        return scattered

    def _built(self) -> Tensor:
        node, body, first_stack = self.node, self.body, len(self.state)
        results = [*(x.next for x in self.carries), *self.rows]
        own = {self.counter, *(x.parameter for x in self.carries), *self.sequences, *self.captured}
        stack_of = {x: at for at, x in enumerate(body.results) if at >= first_stack}
        for x, place in replayed(body, results, own, self.since, first_stack).items():
            if place is not None or x in self.state:
                self.sequences[x] = item(node, stack_of[x] if place is None else place)
            else:
                (self.sequences if x in self.scanned else self.captured)[x] = self.argument.get(
                    x, x
                )
        length = node.attrs["length"]
        return loop(
            item(node, len(body.results)) if node.attrs["conditional"] else node.inputs[0],
            *(self.counter, self.carries, self.sequences, self.captured, self.rows),
            length=item(node, stack_of[self.state[0]]).size_along(0) if length is None else length,
            reverse=not node.attrs["reverse"],
            name=node.label.rpartition("/")[2] + "_grad",
        )


def _masking(share: Share | None) -> int:
    if share and share.mask is None:
        return _NO_MASK
    return _BY_ELEMENT if is_by_element(share) else _ONE_BOOL


def _scatters(total: Tensor, parameters: set[Tensor]) -> list[Tensor]:
    """The terms of `total`, if all are scatters of rows, and as many rows in every round."""
    terms, unvisited = [], [total]
    while unvisited:
        term = unvisited.pop()
        key = term.attrs["key"] if term.primitive is PLACE else [None]
        if term.primitive is SCATTER and term.attrs["axis"] == 0:
            indices = term.inputs[1]
            if indices.dims is None or (None in indices.dims and indices not in parameters):
                return []
            terms.append(term)
        elif term.primitive in (ADD, OR, ENSURE_SHAPE, BROADCAST) or all(
            x == slice(None) for x in key
        ):
            if any(x.dims != total.dims for x in term.inputs):
                return []
            unvisited += term.inputs
        else:
            return []
    return terms
