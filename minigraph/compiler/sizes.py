"""Symbolic sizes, such as the batch size `n`, and the polynomials in them that shapes hold.

The rules that work out shapes take these in place of ints. A symbol stands for any size from 2 up,
so it never broadcasts and equals nothing but itself. Where a rule asks more, as in `n > 5`, it gets
the answer for the present sizes, and that answer becomes a condition of the plan. Where it needs
the very number, `NumberNeeded` is raised, and the plan is made for one size alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

Terms: TypeAlias = dict[tuple["Symbol", ...], Any]


class NumberNeeded(Exception):
    """A symbolic size will not do."""


class Symbol:
    """`hint` is the present size, and `conditions` collects the formulas that must stay >= 0."""

    def __init__(self, text: str, hint: int, conditions: set[Polynomial] | None = None) -> None:
        self.text, self.hint = text, hint
        self.conditions = set() if conditions is None else conditions
        self.size = Polynomial({(self,): 1})

    def __reduce__(self) -> tuple[Any, ...]:
        return Symbol, (self.text, self.hint)


class Polynomial:
    """A polynomial in symbols. Arithmetic that leaves no symbol in it gives a plain number."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self._hash = terms, hash(frozenset(terms.items()))
        # A program has few sizes, and asks each the same questions for every node.
        self._multiples: dict[int, Extent] = {}
        self._at_least: dict[Extent, bool] = {}

    @cached_property
    def symbols(self) -> set[Symbol]:
        return {name for product in self.terms for name in product}

    @cached_property
    def hint(self) -> Any:
        return sum(k * math.prod(x.hint for x in product) for product, k in self.terms.items())

    def __add__(self, other: Extent) -> Extent:
        terms = dict(self.terms)
        for product, factor in _terms(other).items():
            terms[product] = terms.get(product, 0) + factor
        return _simplest(terms)

    def __mul__(self, other: Extent) -> Extent:
        if type(other) is not int:
            return self._times(other)
        if other != 1 and other not in self._multiples:
            self._multiples[other] = self._times(other)
        return self._multiples.get(other, self)

    def _times(self, other: Extent) -> Extent:
        terms: Terms = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                product = tuple(sorted(left + right, key=lambda name: name.text))
                terms[product] = terms.get(product, 0) + a * b
        return _simplest(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: Extent) -> Extent:
        return -self + other

    def __floordiv__(self, other: Extent) -> Extent:
        """Only where every term divides exactly."""
        if other == self:
            return 1 if self else 0
        (divisor, by), *more = _terms(other).items()
        terms: Terms = {}
        for product, factor in self.terms.items():
            rest = list(product)
            for name in divisor:
                if name not in rest:
                    raise NumberNeeded
                rest.remove(name)
            if more or factor % by:
                raise NumberNeeded
            terms[tuple(rest)] = factor // by
        return _simplest(terms)

    def __index__(self, *_: object) -> int:
        raise NumberNeeded

    __rfloordiv__ = __truediv__ = __rtruediv__ = __mod__ = __rmod__ = __pow__ = __abs__ = __index__

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Polynomial) and self.terms == other.terms)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Polynomial, (self.terms,)  # A symbol has another hash in another process.

    def __ge__(self, other: Extent) -> bool:
        if other not in self._at_least:
            self._at_least[other] = _assumed(self - other)
        return self._at_least[other]

    def __gt__(self, other: Extent) -> bool:
        return bool(self >= other + 1)

    def __le__(self, other: Extent) -> bool:
        return not self > other

    def __lt__(self, other: Extent) -> bool:
        return not self >= other

    def __bool__(self) -> bool:
        return self > 0 or self < 0

    def __repr__(self) -> str:
        products = sorted(self.terms, key=lambda names: (-len(names), [x.text for x in names]))
        spelt = [
            "*".join([str(self.terms[x])] * (self.terms[x] != 1 or not x) + [n.text for n in x])
            for x in products
        ]
        return " + ".join(spelt).replace("+ -", "- ")


Extent: TypeAlias = int | Polynomial


def _terms(value: Extent) -> Terms:
    return value.terms if isinstance(value, Polynomial) else {(): value}


def _simplest(terms: Terms) -> Extent:
    terms = {product: factor for product, factor in terms.items() if factor}
    return Polynomial(terms) if any(terms) else terms.get((), 0)


def _assumed(margin: Extent) -> bool:
    """Whether `margin >= 0`. The answer is recorded, unless no size could change it."""
    holds = bool(hint(margin) >= 0)
    needed = margin if holds else -margin - 1
    if isinstance(needed, Polynomial) and least(needed) < 0:
        for name in needed.symbols:
            name.conditions.add(needed)
    return holds


def hint(size: Extent) -> int:
    """The present number. It is for choices that affect only speed."""
    return size.hint if isinstance(size, Polynomial) else size


def only_in(size: Extent, symbols: Iterable[Symbol]) -> Extent:
    """`size` with 0 in place of any other symbol."""
    return _simplest({names: k for names, k in _terms(size).items() if {*names} <= {*symbols}})


def least(size: Extent) -> Any:
    """A number that `size` is never below."""
    terms = _terms(size)
    if any(factor < 0 for product, factor in terms.items() if product):
        return -math.inf
    return sum(factor * 2 ** len(product) for product, factor in terms.items())


def formula(sizes: Iterable[object], symbols: Sequence[Symbol]) -> Callable[..., tuple[Any, ...]]:
    """The function from a number for each of `symbols` to the numbers of sizes or of shapes."""
    source = f"lambda {', '.join(x.text for x in symbols)}: ({''.join(f'{x},' for x in sizes)})"
    function: Callable[..., tuple[Any, ...]] = eval(source, {})
    return function
