"""The branch. Its gradient is another branch, so a side that is not taken never runs at all."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, or_

from .. import primitives as p
from ..autodiff import sparse
from ..autodiff.masks import mask_of, with_mask
from ..core import Array, DType, Shape, Tensor
from ..core.interpreter import Run
from ..core.primitive import Gradients
from .bodies import BackwardBody, Body, effect_values, effects_of, is_by_element, where_used


def branch(
    condition: Tensor,
    sides: Sequence[Body],
    results: Sequence[Sequence[Tensor]],
    residuals: Sequence[Sequence[Tensor]] = ((), ()),
    name: str = "result",
) -> Sequence[Tensor]:
    """Add a COND, with the side for true first. Its outputs are the results of the side that is
    taken, and then the residuals of each side in turn, which the other side leaves as zeros."""
    own = [[side.read(x) for x in (*y, *z)] for side, y, z in zip(sides, results, residuals)]
    captured = (x.inputs[0] for side, each in zip(sides, own) for x in side.captures_for(each))
    inputs = [condition, *dict.fromkeys(captured)]
    # The residuals that were asked for come first, and then those for a gradient.
    order = [(at, x) for at in (0, 1) for x in residuals[at]]
    order += [(at, x) for at in (0, 1) for x in effect_values(own[at])]
    for at, side in enumerate(sides):
        with side.entered():
            padded = [x if owner == at else _blank(x) for owner, x in order]
        side.close([side.read(x) for x in inputs[1:]], results[at], padded)
    effects = effects_of([*own[0], *own[1]], inputs)
    return condition.apply(COND, *inputs[1:], bodies=tuple(sides), name=name, **effects).outputs


def _blank(x: Tensor) -> Tensor:
    sizes = tuple(size or 0 for size in x.dims or ())
    return x.graph.convert(0, x.dtype).apply(p.BROADCAST, shape=sizes)


def _outputs(*_: Tensor, bodies: Sequence[Body], **attrs: object) -> list[tuple[Shape, DType]]:
    def either(a: Shape, b: Shape) -> Shape:
        if a is None or b is None or len(a) != len(b):
            return None
        return tuple(m if m == n else None for m, n in zip(a, b))

    return [(either(a.dims, b.dims), a.dtype) for a, b in zip(*(side.results for side in bodies))]


def _run(run: Run, node: Tensor, test: Array, *inputs: Array, **_: object) -> list[Array | None]:
    side = node.attrs["bodies"][0 if test.all() else 1]
    results = side.caller(run, side.places(node.outputs, run.needed))(*inputs)
    return [results.get(at) for at in range(len(node.outputs))]


def _vjp(node: Tensor, arriving: Gradients, wanted: Sequence[int]) -> Gradients:
    """An input counts as used only where the side that was taken used it."""
    forward, outer = node.attrs["bodies"], [*node.outputs, *node.inputs[1:]]
    given = [dict(zip([*side.results, *side.parameters], outer)) for side in forward]
    sides = [BackwardBody(x, each.__getitem__, first_kept=0) for x, each in zip(forward, given)]
    seeds = {at: g for at, g in enumerate(arriving) if g is not None}
    xs = [[side.parameters[at - 1] for at in wanted] for side in forward]
    found = [side.pulled_back(seeds, each) for side, each in zip(sides, xs)]
    sums = _Sums(sides)
    parts = []
    for at, *pair in zip(wanted, *xs):
        gradients = [each.get(x) for each, x in zip(found, pair)]
        whole, mask = node.inputs[at], None
        if any(g is None or mask_of(g) is not None for g in gradients):
            by_element, masks = any(map(is_by_element, gradients)), []
            for side, g in zip(sides, gradients):
                with side.entered():
                    masks.append(None if g is None else where_used(g, whole, by_element))
            mask = sums.add(masks, whole, by_element)
        parts.append((sums.add(gradients, whole, True), mask))
    name = node.label.rpartition("/")[2] + "_grad"
    if sums.results[0] or any(sums.residuals):
        sums.outputs = branch(node.inputs[0], sides, sums.results, sums.residuals, name)
    return [with_mask(g(), mask() if mask else None) if g else None for g, mask in parts]


class _Sums:
    """The results of a gradient's two sides. A sparse one is handed on as its parts."""

    outputs: Sequence[Tensor]

    def __init__(self, sides: Sequence[Body]) -> None:
        self.sides = sides
        self.results: list[list[Tensor]] = [[], []]
        self.residuals: list[list[Tensor]] = [[], []]

    def add(self, pair: Gradients, like: Tensor, by_element: bool) -> Callable[[], Tensor] | None:
        """Takes what each side gives, if anything. Returns a function that will give their sum
        once the branch has its `outputs`, or None if neither side gives anything."""
        dense, pieces = list(pair), []
        for at, (side, x) in enumerate(zip(self.sides, pair)):
            with side.entered():
                terms = sparse.as_slices(x, like) if x is not None and by_element else None
                for slices in terms or ():
                    pieces.append((at, len(self.residuals[at]), slices.axis))
                    self.residuals[at] += sparse.handed_on(slices)
                    dense[at] = None
        given, place = [x for x in dense if x is not None], len(self.results[0])
        for side, x, results in zip(self.sides, dense, self.results) if given else ():
            with side.entered():
                zero = like.graph.convert(0, given[0].dtype)
                zero = zero.apply(p.BROADCAST, shape=like.sizes) if by_element else zero
                results.append(zero if x is None else x)

        def total() -> Tensor:
            terms = [self.outputs[place]] if given else []
            for at, first, axis in pieces:
                first += len(self.results[0]) + at * len(self.residuals[0])
                values, places = self.outputs[first : first + 2]
                terms.append(sparse.scattered(values, places, axis, like))
            return reduce(or_ if terms[0].dtype.kind == "b" else add, terms)

        return total if given or pieces else None


# Its inputs are a scalar bool, and then the arguments that both of its `bodies` take.
COND = p.Primitive(
    "If", _run, kind="other", input_types="b*", outputs=_outputs, vjp=_vjp, effects=True
)
