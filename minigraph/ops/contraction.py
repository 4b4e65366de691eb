"""`einsum` and `tensordot`, as transposes and matrix products."""

import math
import re
from collections.abc import Container, Sequence
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

from .. import primitives as p
from ..core import Size, Tensor, TensorLike, shapes
from ..core.errors import InvalidArgumentError, ShapeError
from ..support.arguments import building
from .arrays import identity, in_one_dtype, reshape, transpose
from .graphs import name_scope
from .linalg import matrix_diag_part
from .reductions import reduce_sum
from .sizes import fixed_axes, known_rank

__all__ = ["einsum", "tensordot"]

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
# Choosing the order of products needs a guess at a size that is unknown, which is usually a batch.
_LIKELY_SIZE = 1000
_Label: TypeAlias = str | int


class _Factor(NamedTuple):
    """A tensor with a label for each axis: a letter, or for the axes of `...` a negative int."""

    x: Tensor
    labels: list[_Label]

    def size(self, label: _Label) -> Size:
        return self.x.size_along(self.labels.index(label))

    def arranged(self, labels: Sequence[_Label]) -> Tensor:
        """With its axes in this order, and a new one of size 1 for each label that it lacks."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        x = self.x if order == sorted(order) else transpose(self.x, order)
        new = tuple(at for at, label in enumerate(labels) if label not in self.labels)
        return x.apply(p.EXPAND_DIMS, axes=new) if new else x

    def summed_but_for(self, kept: Container[_Label]) -> "_Factor":
        axes = [at for at, label in enumerate(self.labels) if label not in kept]
        labels = [label for label in self.labels if label in kept]
        return _Factor(reduce_sum(self.x, axes), labels) if axes else self

    def without_repeats(self) -> "_Factor":
        """A label that stands on two axes means their diagonal."""
        x, labels = self
        while repeated := [label for label in labels if labels.count(label) > 1]:
            pair = [at for at, label in enumerate(labels) if label == repeated[0]][:2]
            order = [at for at in range(len(labels)) if at not in pair] + pair
            x, labels = matrix_diag_part(transpose(x, order)), [labels[at] for at in order[:-1]]
        return _Factor(x, labels)


def einsum(equation: str, *inputs: TensorLike, name: str | None = None) -> Tensor:
    """A sum of products in Einstein's notation, such as "ij,jk->ik" for a matrix product."""
    with name_scope(name, "einsum", inputs) as scope, building("einsum"):
        text = "".join(equation.split())
        left, arrow, right = text.partition("->")
        terms = left.split(",")
        if len(terms) != len(inputs) or not all(re.fullmatch(_TERM, x) for x in [*terms, right]):
            raise InvalidArgumentError(f"{equation!r} is no equation for {len(inputs)} tensors.")
        factors = list(map(_labelled, in_one_dtype(inputs), terms))
        labels = [label for factor in factors for label in factor.labels]
        batch = sorted({label for label in labels if isinstance(label, int)})
        if not arrow:
            right = "..." + "".join(sorted(x for x in left if x.isalpha() and left.count(x) == 1))
        wanted = _spelt_out(right, len(batch))
        if len(set(wanted)) < len(wanted) or not set(batch) <= set(wanted) <= set(labels):
            raise InvalidArgumentError(
                f"The result of {equation!r} must have each letter once at most, only letters "
                "of the inputs, and `...` if they do."
            )
        return identity(_contracted(factors, wanted), scope)


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: str | None = None) -> Tensor:
    """The sum of products over a's last and b's first `axes` axes, or over two lists of axes."""
    with name_scope(name, "Tensordot", [a, b]) as scope, building("tensordot"):
        a, b = in_one_dtype([a, b])
        left: list[_Label] = [f"a{at}" for at in range(known_rank(a, "tensordot"))]
        right: list[_Label] = [f"b{at}" for at in range(known_rank(b, "tensordot"))]
        count = not hasattr(axes, "__iter__")
        lists = [range(-axes, 0), range(axes)] if count else axes
        pairs = [shapes.axes_of(fixed_axes(x), len(y)) for x, y in zip(lists, [left, right])]
        if (count and axes < 0) or len(list(lists)) != 2 or len(pairs[0]) != len(pairs[1]):
            raise ShapeError(f"The axes are a count, or two lists of one length, not {axes}.")
        for i, j in zip(*pairs):
            right[j] = left[i]
        wanted = [label for label in left + right if (label in left) != (label in right)]
        return identity(_contracted([_Factor(a, left), _Factor(b, right)], wanted), scope)


def _spelt_out(term: str, hidden: int) -> list[_Label]:
    before, dots, after = term.partition("...")
    return [*before, *range(-hidden if dots else 0, 0), *after]


def _labelled(x: Tensor, term: str) -> _Factor:
    hidden = known_rank(x, "einsum") - len(term.replace(".", "")) if "." in term else 0
    labels = _spelt_out(term, hidden)
    if x.shape.ndims not in (None, len(labels)):
        raise ShapeError(f"{term!r} does not name each axis of {x} once.")
    return _Factor(x, labels)


def _contracted(factors: list[_Factor], wanted: list[_Label]) -> Tensor:
    sizes: dict[_Label, Size] = {}
    for at, (x, labels) in enumerate(factors):
        # A letter has one size everywhere. Only the axes of `...` broadcast.
        own = [(label, x.size_along(axis)) for axis, label in enumerate(labels)]
        shape = tuple(n if isinstance(k, int) else sizes.setdefault(k, n) for k, n in own)
        factors[at] = _Factor(x.apply(p.ENSURE_SHAPE, shape=shape), labels).without_repeats()
    likely = {label: n for x, labels in factors for label, n in zip(labels, x.shape) if n}

    def needed_after(pair: tuple[int, int]) -> set[_Label]:
        return set(wanted).union(*(x.labels for at, x in enumerate(factors) if at not in pair))

    def size_of_product(pair: tuple[int, int]) -> int:
        labels = {label for at in pair for label in factors[at].labels} & needed_after(pair)
        return math.prod(likely.get(label, _LIKELY_SIZE) for label in labels)

    while len(factors) > 1:
        i, j = min(combinations(range(len(factors)), 2), key=size_of_product)
        factors[i] = _product(factors[i], factors[j], needed_after((i, j)))
        del factors[j]
    return factors[0].summed_but_for(wanted).arranged(wanted)


def _product(a: _Factor, b: _Factor, kept: set[_Label]) -> _Factor:
    a, b = a.summed_but_for({*kept, *b.labels}), b.summed_but_for({*kept, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    if not inner or not (rows or columns):
        labels = batch + rows + columns + inner
        return _Factor(a.arranged(labels) * b.arranged(labels), labels).summed_but_for(kept)

    def matrix(factor: _Factor, *sides: list[_Label]) -> Tensor:
        sizes = [math.prod(map(factor.size, side)) for side in sides]
        x = factor.arranged(batch + sides[0] + sides[1])
        return reshape(x, [*map(factor.size, batch), *sizes])

    product = matrix(a, rows, inner) @ matrix(b, inner, columns)
    shape = [*map(product.size_along, range(len(batch))), *map(a.size, rows), *map(b.size, columns)]
    return _Factor(reshape(product, shape), batch + rows + columns)
