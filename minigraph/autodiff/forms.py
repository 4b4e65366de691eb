"""The formulas that have a stable form. docs/numerics.md lists them for users.

A rule gets a new node and its inputs. If it knows the formula, it builds the same value in a safer
way, and if not it builds nothing.
"""

import math
from collections.abc import Callable, Container, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from .. import primitives as p
from ..core import Tensor
from ..core.context import TOP_LEVEL
from ..core.graph import ancestors
from ..primitives import finite_max, finite_or_zero, log_of_odds
from . import patterns


class Form(NamedTuple):
    steps: Sequence[Tensor]
    """The nodes of the safer formula, in order. The last has the value."""
    bypassed: frozenset[Tensor]
    """What the steps leave out. If a run feeds one of these, the formula is computed as written."""


def stable_form(node: Tensor, fed: Container[Tensor] = ()) -> Form | None:
    """The form of the formula that `node` ends, if it has one. It is built at first need."""
    if node.primitive not in _RULES or (node.role != "forward" and node.primitive is not p.IS_FED):
        return None
    if not getattr(node.graph, "stable_forms", True):
        return None
    forms = node.graph.notes["stable forms"]
    if node not in forms:
        with node.graph.lock:
            if node not in forms:  # Another thread may have built it meanwhile.
                forms[node] = _built(node)
    form: Form | None = forms[node]
    return None if form is None or any(x in fed for x in form.bypassed) else form


def _built(node: Tensor) -> Form | None:
    first, block, scope = len(node.graph.nodes), node.body or TOP_LEVEL, node.label + "/stable/"
    with node.graph.building.setting(scope=scope, role="stable form", owner=node, block=block):
        result = _RULES[node.primitive](node, *node.inputs)
    if result is None:
        return None
    steps = [x for x in ancestors([result], lambda x: x.id < first) if x.id >= first]
    for step in steps:
        step.defined_at = node.defined_at
    leaves = {x for step in steps for x in step.inputs if x.id < first}
    # A step that stands in for the last op alone bypasses the gradient of that op's input.
    ends = leaves or set(node.inputs)
    written = set(ancestors(node.inputs, lambda x: x in ends or x.primitive is p.CAPTURE, True))
    return Form(steps, frozenset(written - leaves or leaves)) if leaves <= written else None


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
        return p.log_determinant(x.inputs[0])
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
    return x.apply(p.ROOT_OF_SQUARES) if patterns.squares_in(x) else None


def _squared_distance(node: Tensor, *_: Tensor) -> Tensor | None:
    """The root has a kink at 0, and its square has none."""
    twice = node.primitive is not p.MULTIPLY or node.inputs[0] is node.inputs[1]
    root = patterns.squared(node) if twice else None
    if root is None:
        return None
    root, moved = patterns.unmoved(root)
    if (u := patterns.under_norm(root)) is not None:
        return moved(patterns.again(root, u.apply(p.SQUARE)))
    if root.primitive is p.ABS:
        return moved(root.inputs[0].apply(p.SQUARE))
    total = root.inputs[0] if root.primitive is p.SQRT else patterns.base_of(root, 0.5)
    if total is None or not stable_form(root):
        return None
    # A sum of squares can be negative if it is divided.
    return moved(total * (total < 0).apply(p.WHERE, math.nan, total.filled(1)))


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
