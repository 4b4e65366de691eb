"""Reverse-mode automatic differentiation: the chain rule, applied from the result backwards.

Start with dy/dy = 1. Visit the nodes newest first, so that everything that uses a node has already
handed it a share of the gradient. Add those shares up, and let the node's rule pass a share on to
each of its inputs. The shares are ordinary graph nodes, so a gradient can be drawn, run, and
differentiated again.

Two things are done here so that no rule has to:

- Broadcasting. An input that was stretched gets the sum of its share over the stretched axes.
- Branches not taken. `where(x > 0, sqrt(x), 0)` sends sqrt a gradient of 0 at x = -1, but sqrt's
  rule makes that 0 * NaN. So a share carries a mask of the elements that were really used, and
  the mask is applied again after every rule. Graphs that select nothing have no masks.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import add, or_
from typing import Any, NamedTuple

from . import primitives as p
from . import shapes
from .errors import DTypeError, InvalidArgumentError, refuse
from .graph import Tensor, TensorLike, convert_to_tensor, graph_of, name_scope
from .traversal import ancestors

_FEW_SLICES = 16


class _Share(NamedTuple):
    """Part of a tensor's gradient. It is exactly zero wherever the mask, if any, is false."""

    gradient: Tensor
    mask: Tensor | None


def gradients(
    ys: TensorLike,
    xs: TensorLike,
    grad_ys: TensorLike = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: None = None,
    stop_gradients: TensorLike = None,
    unconnected_gradients: str = "none",
) -> list[Any]:
    """The gradient of the sum of `ys` with respect to each of `xs`: a tensor of that x's shape,
    or None if `ys` does not depend on it. `grad_ys` weights the elements of `ys`."""
    refuse(
        "gradients",
        colocate_gradients_with_ops=colocate_gradients_with_ops,
        aggregation_method=aggregation_method,
    )
    if unconnected_gradients not in ("none", "zero"):
        raise InvalidArgumentError('unconnected_gradients must be "none" or "zero".')
    ys, xs, stops = _tensors(ys), _tensors(xs), set(_tensors(stop_gradients))
    weights = [None] * len(ys) if grad_ys is None else listed(grad_ys)
    if len(weights) != len(ys):
        raise InvalidArgumentError(f"There are {len(ys)} ys but {len(weights)} grad_ys.")
    for tensor in ys + xs:
        if tensor.graph is not graph_of(ys + xs):
            raise InvalidArgumentError(tensor.from_another_graph())

    nodes = ancestors(ys, stop_at=stops, sizes=False)
    affected = {x for x in xs if x.dtype.kind == "f"}
    for node in nodes:
        if node.dtype.kind == "f" and node not in stops and not affected.isdisjoint(node.inputs):
            affected.add(node)

    shares: dict[Tensor, list[_Share]] = defaultdict(list)
    totals: dict[Tensor, Tensor] = {}
    with name_scope(name, values=ys):
        for y, weight in zip(ys, weights):
            if y in affected:
                with differentiating(y):
                    shares[y].append(_Share(_seed(y, weight), None))
        for node in reversed(nodes):
            if node in shares:
                with differentiating(node):
                    total = _add_up(shares.pop(node))
                    totals[node] = total.gradient
                    for x, share in _pass_back(node, total, () if node in stops else affected):
                        shares[x].append(share)
        if unconnected_gradients == "zero":
            totals = {x: totals[x] if x in totals else x.filled(0) for x in xs}
    return [totals.get(x) for x in xs]


def _seed(y: Tensor, weight: TensorLike) -> Tensor:
    if weight is None:
        return y.filled(1)
    return convert_to_tensor(weight, y.dtype).apply(p.BROADCAST, shape=y.sizes)


def _add_up(shares: list[_Share]) -> _Share:
    masks = dict.fromkeys(share.mask for share in shares)
    terms = [share.gradient for share in shares]
    # Each slice of a tensor hands back a whole tensor that is nearly all zeros.
    slices = [term for term in terms if term.primitive is p.PLACE]
    if len(slices) > _FEW_SLICES:
        parts, keys = zip(*((term.inputs[0], term.attrs["key"]) for term in slices))
        whole = parts[0].apply(p.PLACE_ALL, *parts[1:], keys=keys, shape=slices[0].attrs["shape"])
        terms = [whole, *(term for term in terms if term.primitive is not p.PLACE)]
    gradient = reduce(add, terms)
    return _Share(gradient, None if None in masks else reduce(or_, masks))


def _pass_back(node: Tensor, share: _Share, affected: Any) -> Iterator[tuple[Tensor, _Share]]:
    """The share of the gradient that `node` owes each input that leads to an x."""
    primitive = node.primitive
    wanted = [at for at, x in enumerate(node.inputs) if x in affected]
    masks = _masks_of_inputs(node, share.mask, wanted)
    for at, gradient in _apply_rules(node, share.gradient, wanted).items():
        x, mask = node.inputs[at], masks.get(at)
        if at < len(primitive.taken) and (taken := primitive.taken[at]):
            chosen = taken(node, *node.inputs, **node.attrs)
            mask = chosen if mask is None else mask & chosen
        if mask is not None and (gradient is not share.gradient or mask is not share.mask):
            gradient = mask.apply(p.WHERE, gradient, 0)
        if primitive.kind == "elementwise" and _may_be_stretched(x, node):
            if mask is not None:
                mask = mask.apply(p.BROADCAST, shape=node.sizes).apply(p.SUM_TO, shape=x.sizes)
            gradient = gradient.apply(p.SUM_TO, shape=x.sizes)
        if gradient.dims != x.dims:
            gradient = gradient.apply(p.ENSURE_SHAPE, shape=x.sizes)
        yield x, _Share(gradient, mask)


def _apply_rules(node: Tensor, g: Tensor, wanted: list[int]) -> dict[int, Tensor]:
    rules, arguments = node.primitive.gradient, (g, node, *node.inputs)
    if callable(rules):
        results = rules(*arguments, **node.attrs) if wanted else []
        return {at: results[at] for at in wanted if results[at] is not None}
    applicable = [(at, rules[at]) for at in wanted if at < len(rules)]
    return {at: rule(*arguments, **node.attrs) for at, rule in applicable if rule}


def _masks_of_inputs(node: Tensor, mask: Tensor | None, wanted: list[int]) -> dict[int, Tensor]:
    """Which elements of each input feed the masked elements of `node`, where that is simple."""
    kind = node.primitive.kind
    if mask is None or kind not in ("elementwise", "movement", "reduction"):
        return {}
    if kind == "elementwise":
        return dict.fromkeys(wanted, mask)
    mask = mask.apply(p.BROADCAST, shape=node.sizes)
    if kind == "reduction":
        return {0: p.spread(mask, node, node.inputs[0], **node.attrs)}
    return _apply_rules(node, mask, wanted)


def _may_be_stretched(x: Tensor, node: Tensor) -> bool:
    """Two shapes of (None,) are not known to be equal: either may turn out to be (1,)."""
    if node.primitive is not p.BROADCAST and all(y is x or y.dims == () for y in node.inputs):
        return False
    return shapes.size(x.dims) is None or x.dims != node.dims


@contextmanager
def differentiating(node: Tensor) -> Iterator[None]:
    """Mark the nodes built inside as part of the backward pass of `node`."""
    building = node.graph.building
    outer, building.gradient_of = building.gradient_of, node
    try:
        yield
    finally:
        building.gradient_of = outer


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _tensors(value: Any) -> list[Tensor]:
    for item in listed(value):
        if not isinstance(item, Tensor):
            raise DTypeError(f"Gradients are of tensors and with respect to tensors, not {item!r}.")
    return listed(value)
