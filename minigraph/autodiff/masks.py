"""A backward pass in which an element that was left out adds nothing to the gradient.

`where(x > 0, sqrt(x), 0)` sends sqrt a gradient of 0 at x = -1, but sqrt's rule makes that 0 * NaN.
So a gradient may have a mask of the elements that were really used, outside which it is exactly 0.
The mask is applied again after every rule. A graph that selects nothing has no masks.

Taking a mask through a matrix product costs passes over its factors. That is worth it for one that
leaves data out, such as rows with missing values. The masks of activations and dropout stop at the
product: the values that they switch off are as finite as any.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add, or_

import numpy as np

from .. import primitives as p
from ..core import Array, Tensor, shapes
from ..core.gradients import Backward, Contribution, apply_rules, may_be_broadcast
from ..core.graph import ancestors
from ..core.primitive import Gradients
from ..support.arguments import has_tensors

_FEW_SLICES = 16


def mask_of(gradient: Tensor) -> Tensor | None:
    return gradient.graph.notes["masks"].get(gradient)


def with_mask(gradient: Tensor, mask: Tensor | None = None) -> Tensor:
    """Notes that `gradient` is 0 wherever `mask`, which broadcasts to it, is false."""
    if mask is not None:
        gradient.graph.notes["masks"][gradient] = mask
    return gradient


class MaskedBackward(Backward):
    def add_up(self, node: Tensor, contributions: Sequence[Contribution]) -> Tensor:
        gradients = [each.gradient for each in contributions]
        total, masks = reduce(add, _merged(gradients)), [mask_of(x) for x in gradients]
        known = [mask for mask in masks if mask is not None]
        if len(known) < len(masks):
            return total
        return with_mask(total, reduce(or_, _merged([*dict.fromkeys(known)])))

    def vjp(self, node: Tensor, arriving: Gradients, wanted: Sequence[int]) -> Gradients:
        primitive, g, inputs = node.primitive, arriving[0], [*node.inputs]
        if primitive.outputs or g is None:  # Loops and branches see to their own masks.
            return super().vjp(node, arriving, wanted)
        with node.graph.building.setting(role="mask"):
            masks = dict(zip(wanted, _masks_of_inputs(node, mask_of(g), wanted)))
            if primitive is p.MATMUL:
                masks = dict(enumerate(_through_product(mask_of(g), node)))
                # A factor's gradient sums over the other's rows, where an unused NaN would spread.
                for at, mask in masks.items():
                    inputs[at] = inputs[at] if mask is None else mask.apply(p.WHERE, inputs[at], 0)
        gradients = apply_rules(node, arriving, wanted, inputs)
        with node.graph.building.setting(role="mask"):
            pairs = zip(wanted, gradients)
            return [x if x is None else _masked(node, at, x, g, masks.get(at)) for at, x in pairs]

    def unbroadcast(self, node: Tensor, x: Tensor, gradient: Tensor) -> Tensor:
        result, mask = super().unbroadcast(node, x, gradient), mask_of(gradient)
        if mask is not None and mask.dims != () and may_be_broadcast(x, node):
            mask = mask.apply(p.BROADCAST, shape=node.sizes).apply(p.SUM_TO, shape=x.sizes)
        return with_mask(result, mask)


def _masked(node: Tensor, at: int, gradient: Tensor, g: Tensor, mask: Tensor | None) -> Tensor:
    """The gradient of input number `at`, which a rule has made from `g`, with its mask."""
    primitive = node.primitive
    if at < len(primitive.taken) and (rule := primitive.taken[at]):
        chosen = rule(node, *node.inputs, **node.attrs)
        return with_mask(gradient, chosen if mask is None else mask & chosen)
    if mask is None or gradient is g or primitive.kind in ("read", *p.MOVEMENTS):
        return with_mask(gradient, mask)  # These keep the zeros that they were given.
    if primitive.kind is None:
        problem = f'The op {primitive} is not elementwise, so its record needs kind="other".'
        zero_or_nan = gradient.apply(p.EQUAL, 0) | ~gradient.apply(p.IS_FINITE)
        gradient = gradient.apply(p.REQUIRE, mask | zero_or_nan, problem=problem)
    return with_mask(mask.apply(p.WHERE, gradient, 0), mask)


def _masks_of_inputs(node: Tensor, mask: Tensor | None, wanted: Sequence[int]) -> Gradients:
    """Which elements of each wanted input feed the used elements of `node`, where that is known."""
    primitive, kind = node.primitive, node.primitive.kind
    # Nothing lies behind a variable or a placeholder that a mask could protect.
    selects = kind == "selection" and node.role in ("forward", "stable form")
    source = p.uncaptured(node.inputs[0])
    selects = selects and (bool(source.inputs) or source.primitive is p.PARAMETER)
    if mask is None and selects:
        mask = node.graph.convert(True)
    opaque = kind == "other" or (kind is None and primitive.shape is not shapes.broadcast)
    if mask is None or opaque or primitive is p.MATMUL:
        return []
    if kind in ("elementwise", None) or (mask.dims == () and not selects):
        return [mask] * len(wanted)
    mask = mask.apply(p.BROADCAST, shape=node.sizes)
    if kind == "reduction":
        return [p.spread(mask, node, node.inputs[0], **node.attrs)]
    if kind != "matrix":
        return apply_rules(node, [mask], wanted, node.inputs)
    if primitive.shape is p.solution_shape:  # Its inputs may be broadcast over the batch.
        return []
    rank = len(primitive.shape(*[(None, None)] * len(node.inputs), **node.attrs) or ())
    each = mask.apply(p.SUM, axes=tuple(range(-rank, 0)), keepdims=False)
    return [each.apply(p.EXPAND_DIMS, axes=(-2, -1))] * len(wanted)


def _through_product(mask: Tensor | None, y: Tensor) -> Gradients:
    """For y = a @ b, a row of a is used if any of that row of y is, and so with b's columns."""
    if mask is None or not _leaves_data_out(mask):
        return []
    a, b = y.inputs
    matrices = len(a.dims or ()) == len(b.dims or ()) == 2
    factors = a.apply(p.AS_MATRIX, axis=0), b.apply(p.AS_MATRIX, axis=1)
    mask = mask.apply(p.BROADCAST, shape=y.sizes)
    if not matrices:
        mask = mask.apply(p.RESHAPE, shape=(factors[0] @ factors[1]).sizes)

    def used(x: Tensor, factor: Tensor, axis: int) -> Tensor | None:
        if x.variable is not None:
            return None  # Weights have no missing values, and nothing lies behind them.
        lines = mask.apply(p.SUM, axes=(axis,), keepdims=True)
        if matrices:
            return lines
        every = y.graph.convert(True).apply(p.BROADCAST, shape=factor.sizes)
        return (lines & every).apply(p.SUM_TO, shape=factor.sizes).apply(p.RESHAPE, shape=x.sizes)

    return [used(a, factors[0], -1), used(b, factors[1], -2)]


def _leaves_data_out(mask: Tensor) -> bool:
    """Whether any test that went into `mask` is about the data, and not about activations."""
    seen, unvisited, scalar = {mask}, [mask], mask.dims == ()
    while unvisited:
        test = unvisited.pop()
        parts = [x for x in test.inputs if x.dtype.kind == "b"]
        owner = test.owner if test.primitive is p.SUM else None
        if (owner is not None and owner.primitive is p.MATMUL) or _picks_rows(test):
            return True
        if not parts and (test.dims == ()) == scalar and _is_about_data(test):
            return True
        unvisited += [x for x in parts if x not in seen]
        seen.update(parts)
    return False


def _picks_rows(mask: Tensor) -> bool:
    """Whether it is the mask of a gather or a slice along the first axis."""
    if mask.primitive is p.PLACE and mask.dims:
        firsts = (p.full_key(key, len(mask.dims))[0] for key in mask.attrs["keys"])
        return all(first not in (None, slice(None)) for first in firsts)
    if mask.primitive is not p.SCATTER or mask.attrs["axis"] != 0:
        return False
    # A gather from a flattened result picks an element of each row, as Q-learning does.
    source = mask.owner.inputs[0] if mask.owner is not None else mask
    flattened = source.primitive in (p.RESHAPE, p.MERGE_AXES)
    return not flattened or _comes_from(mask.inputs[1], p.ARGWHERE)


def _is_about_data(test: Tensor) -> bool:
    """A test for NaN is about the data, as is any that depends on no random draw or product."""
    if test.primitive is p.CONSTANT:
        return not test.attrs["value"].all()
    for_nan = test.primitive is p.NOT_EQUAL and test.inputs[0] is test.inputs[1]
    if test.role == "forward" and (for_nan or test.primitive is p.IS_FINITE):
        return True
    return not _comes_from(test, p.MATMUL, p.RANDOM)


def _comes_from(tensor: Tensor, *primitives: p.Primitive) -> bool:
    """The walk ends at the first that it finds, which is usually near."""
    found: list[Tensor] = []

    def is_done(x: Tensor) -> bool:
        if x.primitive in primitives:
            found.append(x)
        return bool(found)

    ancestors([tensor], is_done, values_only=True)
    return bool(found)


def _merged(terms: list[Tensor]) -> list[Tensor]:
    """Fewer terms with the same sum. Each slice hands back a whole tensor that is nearly all 0."""
    places = [term for term in terms if term.primitive is p.PLACE and len(term.inputs) == 1]
    if places[1:] and places[0].dtype.kind == "b" and _cover_everything(places):
        return [terms[0].graph.convert(True)]
    if len(places) <= _FEW_SLICES:
        return terms
    keys, merged = tuple(term.attrs["keys"][0] for term in places), set(places)
    parts, shape = [term.inputs[0] for term in places], places[0].attrs["shape"]
    whole = parts[0].apply(p.PLACE, *parts[1:], keys=keys, shape=shape)
    return [whole, *(term for term in terms if term not in merged)]


def _cover_everything(masks: list[Tensor]) -> bool:
    """Whether these are the masks of slices that leave nothing out, as those of `split` do."""
    dims, covered = masks[0].dims, dict[int, Array]()
    for mask in masks if dims else ():
        source, key = mask.inputs[0], mask.attrs["keys"][0]
        while source.primitive is p.BROADCAST:
            source = source.inputs[0]
        whole = source.primitive is p.CONSTANT and source.attrs["value"].all()
        if whole and dims and len(cuts := p.cut_axes(key, dims)) == 1 and not has_tensors(key):
            items = [item for item in p.full_key(key, len(dims)) if item is not None]
            if size := dims[cuts[0]]:
                covered.setdefault(cuts[0], np.zeros(size, bool))[items[cuts[0]]] = True
    return any(places.all() for places in covered.values())
