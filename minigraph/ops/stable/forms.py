"""The formulas that have a stable form. docs/numerics.md lists them for users.

A rule gets a new node and its inputs. If it knows the formula, it builds the same value in a safer
way, and if not it builds nothing.
"""

from collections.abc import Callable
from functools import reduce
from operator import add

from ... import primitives as p
from ...core.graph import Tensor, ancestors
from ..reductions import finite_max, finite_or_zero, log_of_odds
from . import patterns


def attach(node: Tensor) -> None:
    """Give a new node its stable form, if it has one."""
    rule = _RULES.get(node.primitive)
    if rule is None or (
        node.graph.building.gradient_of is not None and node.primitive is not p.IS_FED
    ):
        return
    # As nodes of a backward pass, the steps are left out of pictures and get no forms themselves.
    with node.graph.building.setting(
        scope=node.label + "/stable/", gradient_of=node, ordering=None
    ):
        result = rule(node, *node.inputs)
    if result is None:
        return
    steps = [x for x in ancestors([result], since=node.id) if x.id > node.id]
    leaves = {x for step in steps for x in step.inputs if x.id < node.id}
    # A step that stands in for the last op alone bypasses the gradient of that op's input.
    written = set(ancestors(node.inputs, stop_at=leaves or node.inputs, sizes=False))
    if leaves <= written:
        node.steps, node.bypassed = tuple(steps), frozenset(written - leaves or leaves)


def _log(node: Tensor, x: Tensor) -> Tensor | None:
    x, moved = patterns.unmoved(x)
    for rule in (_log_of_sigmoid, _softplus, _log_sum_exp, _log_softmax, _log_determinant):
        if (found := rule(x)) is not None:
            return moved(found)
    return None


def _log1p(node: Tensor, x: Tensor) -> Tensor | None:
    if (u := patterns.input_of(x, p.EXP)) is not None:
        return u.apply(p.SOFTPLUS)
    chance = patterns.input_of(x, p.NEGATIVE)
    return None if chance is None else _log_of_chance(chance, complement=True)


def _log_of_sigmoid(x: Tensor) -> Tensor | None:
    """log(sigmoid(u)) is -softplus(-u), and log(1 - sigmoid(u)) is -softplus(u)."""
    chance = patterns.taken_from_one(x)
    return _log_of_chance(x if chance is None else chance, complement=chance is not None)


def _log_of_chance(chance: Tensor, complement: bool) -> Tensor | None:
    chance, moved = patterns.unmoved(chance)
    found = patterns.logit(chance)
    if found is None:
        return None
    u, negated = found
    return moved(-(u if negated != complement else -u).apply(p.SOFTPLUS))


def _softplus(x: Tensor) -> Tensor | None:
    u = patterns.softplus_input(x)
    return None if u is None else u.apply(p.SOFTPLUS)


def _factored(total: Tensor) -> tuple[Tensor | None, Tensor] | None:
    """For a sum or mean of exponentials, `top` and `rest` such that it is exp(top) * rest.

    `top` is None if the largest exponent has been taken off already.
    """
    if total.primitive in (p.SUM, p.MEAN):
        odds, moved = patterns.unmoved(total.inputs[0])
        if odds.primitive is not p.EXP:
            return None
        u = moved(odds.inputs[0])
        if patterns.is_shifted(total):
            return None, patterns.again(total, u.apply(p.EXP))
        top = finite_max(u, total.attrs["axes"])
        return patterns.again(total, top), patterns.again(total, (u - top).apply(p.EXP))
    terms = patterns.terms_of(total) if total.primitive is p.ADD else None
    if terms is None:
        return None
    others = [x for x in terms if x.primitive is not p.EXP]
    exponents = [x.inputs[0] for x in terms if x.primitive is p.EXP]
    if not exponents or not all(patterns.is_number(x, 1, exponents[0]) for x in others):
        return None
    exponents += [total.graph.convert(0, total.dtype) for _ in others]
    top = finite_or_zero(reduce(lambda a, b: a.apply(p.MAXIMUM, b), exponents))
    return top, reduce(add, [(u - top).apply(p.EXP) for u in exponents])


def _log_sum_exp(x: Tensor) -> Tensor | None:
    found = None if patterns.is_shifted(x) else _factored(x)
    return None if found is None else log_of_odds(found[1]) + found[0]


def _softmax_parts(x: Tensor) -> tuple[Tensor, Tensor] | None:
    """For exp(u) over a sum of exponentials, u and that sum, both freed of the largest."""
    u = patterns.input_of(x.inputs[0], p.EXP) if x.primitive is p.DIVIDE else None
    if u is None:
        return None
    total, moved = patterns.unmoved(x.inputs[1])
    found = _factored(total)
    if found is None:
        return None
    top, rest = found
    return u if top is None else u - moved(top), moved(rest)


def _log_softmax(x: Tensor) -> Tensor | None:
    found = _softmax_parts(x)
    return None if found is None else found[0] - found[1].apply(p.LOG)


def _log_determinant(x: Tensor) -> Tensor | None:
    if x.primitive is p.DETERMINANT:
        from ..linalg import logdet  # It loads at first use.

        return logdet(x.inputs[0])
    signed = patterns.input_of(x, p.ABS)
    matrix = None if signed is None else patterns.input_of(signed, p.DETERMINANT)
    return None if matrix is None else matrix.apply(p.LOG_ABS_DETERMINANT)


def _sigmoid(node: Tensor) -> Tensor | None:
    found = patterns.logit(node)
    return None if found is None else (-found[0] if found[1] else found[0]).apply(p.LOGISTIC)


def _divide(node: Tensor, above: Tensor, below: Tensor) -> Tensor | None:
    if (sigmoid := _sigmoid(node)) is not None:
        return sigmoid
    if patterns.is_shifted(patterns.unmoved(below)[0]):
        return None
    if (found := _softmax_parts(node)) is not None:
        return found[0].apply(p.EXP) / found[1]
    u = patterns.softplus_input(below)
    return None if u is None else above * (-u).apply(p.LOGISTIC)


def _distance(node: Tensor, x: Tensor) -> Tensor | None:
    return x.apply(p.ROOT_OF_SQUARES) if patterns.is_sum_of_squares(x) else None


def _squared_distance(node: Tensor, *_: Tensor) -> Tensor | None:
    """The root has a kink at 0, and its square has none."""
    twice = node.primitive is not p.MULTIPLY or node.inputs[0] is node.inputs[1]
    root = patterns.squared(node) if twice else None
    if root is None:
        return None
    root, moved = patterns.unmoved(root)
    if (u := patterns.under_norm(root)) is not None:
        return moved(patterns.again(root, u.apply(p.SQUARE)))
    total = root.inputs[0] if root.primitive is p.SQRT else patterns.base_of(root, 0.5)
    return moved(total.apply(p.IDENTITY)) if total is not None and root.steps else None


def _power(node: Tensor, x: Tensor, exponent: Tensor) -> Tensor | None:
    if patterns.is_number(exponent, 0.5, x):
        return _distance(node, x)
    return _sigmoid(node) if patterns.is_number(exponent, -1, x) else _squared_distance(node)


_RULES: dict[p.Primitive, Callable[..., Tensor | None]] = {
    p.LOG: _log,
    p.LOG1P: _log1p,
    p.DIVIDE: _divide,
    p.SQRT: _distance,
    p.POWER: _power,
    p.SQUARE: _squared_distance,
    p.MULTIPLY: _squared_distance,
    p.IS_FED: lambda node, *_: node.graph.convert(False),
}
