"""Named sizes, such as the batch size `n`, and the sums and products of them that shapes hold.

The rules that work out shapes take these in place of ints. A name stands for any size from 2 up,
so it never broadcasts and equals nothing but itself. Where a rule asks more, as in `n > 5`, it gets
the answer for the sizes at hand, and that answer becomes a condition of the plan. Where it needs
the very number, `NumberNeeded` is raised, and the plan is made for one size alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

Extent: TypeAlias = Any
"""An int or a `Size`."""
Terms: TypeAlias = dict[tuple["Name", ...], Any]


class NumberNeeded(Exception):
    """A named size will not do."""


class Name:
    """`example` is the size at hand, and `conditions` collects the formulas that must stay >= 0."""

    def __init__(self, text: str, example: int, conditions: set[Size] | None = None) -> None:
        self.text, self.example, self.conditions = text, example, conditions
        self.size = Size({(self,): 1})

    def __reduce__(self) -> tuple[Any, ...]:
        return Name, (self.text, self.example, set())


class Size:
    """A polynomial in names. Arithmetic that leaves no name in it gives a plain number."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self._hash = terms, hash(frozenset(terms.items()))
        # A program has few sizes, and asks each the same questions for every node.
        self._multiples: dict[int, Extent] = {}
        self._at_least: dict[Extent, bool] = {}

    @cached_property
    def names(self) -> set[Name]:
        return {name for product in self.terms for name in product}

    @cached_property
    def example(self) -> Any:
        return sum(k * math.prod(x.example for x in product) for product, k in self.terms.items())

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

    def __rfloordiv__(self, other: Extent) -> Extent:
        raise NumberNeeded

    def __index__(self) -> int:
        raise NumberNeeded

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Size) and self.terms == other.terms)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (self.terms,)  # A name has another hash in another process.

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


def _terms(value: Extent) -> Terms:
    return value.terms if isinstance(value, Size) else {(): value}


def _simplest(terms: Terms) -> Extent:
    terms = {product: factor for product, factor in terms.items() if factor}
    return Size(terms) if any(terms) else terms.get((), 0)


def _assumed(margin: Extent) -> bool:
    """Whether `margin >= 0`. The answer is recorded, unless no size could change it."""
    holds = bool(example(margin) >= 0)
    needed = margin if holds else -margin - 1
    if least(needed) < 0:
        for name in needed.names:
            name.conditions.add(needed)
    return holds


def example(size: Extent) -> Any:
    """The number at hand. It is for choices that affect only speed."""
    return size.example if isinstance(size, Size) else size


def least(size: Extent) -> Any:
    """A number that `size` is never below."""
    terms = _terms(size)
    if any(factor < 0 for product, factor in terms.items() if product):
        return -math.inf
    return sum(factor * 2 ** len(product) for product, factor in terms.items())


def formula(sizes: Iterable[Extent], names: Sequence[Name]) -> Callable[..., tuple[Any, ...]]:
    """The function from a number for each of `names` to the numbers of `sizes`."""
    source = f"lambda {', '.join(x.text for x in names)}: ({''.join(f'{x},' for x in sizes)})"
    function: Callable[..., tuple[Any, ...]] = eval(source, {})
    return function
