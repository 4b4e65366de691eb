"""The small language between a program and machine code: loops over views of buffers.

Shapes, strides and offsets are formulas in symbols, which are the plan's symbolic sizes, the
counters of loops, and indices that were loaded and checked.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...core import DType
from ...core.dtypes import bool_
from ..program import Extents
from ..sizes import Extent, Symbol


@dataclass(eq=False)
class Buffer:
    dtype: DType
    count: Extent
    argument: int | None = None
    """For a feed or a result, its place among the kernel's arguments."""
    array: Any = None
    """For a constant or a variable, its array. Any other buffer is scratch memory."""
    depth: int = 0
    """How many loops or branches deep it is written."""

    @property
    def is_scratch(self) -> bool:
        return self.argument is None and self.array is None


class View(NamedTuple):
    """Elements of a buffer. `strides` and `offset` count elements."""

    buffer: Buffer
    shape: Extents
    strides: Extents
    offset: Extent = 0

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    def transposed(self, order: Sequence[int]) -> View:
        shape, strides = (tuple(each[a] for a in order) for each in (self.shape, self.strides))
        return View(self.buffer, shape, strides, self.offset)

    @property
    def T(self) -> View:
        return self.transposed(range(len(self.shape))[::-1])

    @property
    def squeezed(self) -> View:
        return self.transposed([axis for axis, size in enumerate(self.shape) if size != 1])

    def at(self, axis: int, index: Extent) -> View:
        """One slice along `axis`, without that axis."""
        rest = self.transposed([a for a in range(len(self.shape)) if a != axis])
        return rest._replace(offset=self.offset + index * self.strides[axis])

    def cut(self, axis: int, first: Extent, count: Extent, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return View(self.buffer, (*shape,), (*strides,), self.offset + first * self.strides[axis])

    def stretched(self, shape: Extents) -> View:
        own = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides)]
        return View(self.buffer, shape, (*[0] * (len(shape) - len(own)), *own), self.offset)

    def reshaped(self, shape: Extents) -> View | None:
        """None if that takes a copy."""
        kept = [stride for size, stride in zip(self.shape, self.strides) if size != 1]
        if squeezed(shape) == squeezed(self.shape):
            remaining = iter(kept)
            strides = tuple(0 if size == 1 else next(remaining) for size in shape)
        elif tuple(kept) == dense(squeezed(self.shape)):
            strides = dense(shape)
        else:
            return None
        return View(self.buffer, shape, strides, self.offset)


def squeezed(shape: Extents) -> Extents:
    return tuple(size for size in shape if size != 1)


def dense(shape: Extents, order: Sequence[int] | None = None) -> Extents:
    """The strides that leave no gaps, with the axes in memory in this order."""
    order = range(len(shape)) if order is None else order
    after = {axis: math.prod(shape[a] for a in order[at + 1 :]) for at, axis in enumerate(order)}
    return tuple(after[axis] for axis in range(len(shape)))


_GIVE_BOOL = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isfinite"}


class Expr(NDArrayOperatorsMixin):
    """The value of each element of a loop. NumPy's ufuncs and `where` build these instead of
    computing, so a primitive's own value function says what its kernel does.

    `op` is a ufunc's name, or one of: load and place (of the view in `data`), constant, size,
    where, cast, bits, and fma, which may round once or twice.
    """

    size = 1

    def __init__(self, op: str, dtype: Any, *operands: Expr, data: Any = None) -> None:
        self.op, self.dtype, self.operands, self.data = op, np.dtype(dtype), operands, data

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Expr:
        operands = alike(*inputs)
        name = ufunc.__name__
        return Expr(name, bool_ if name in _GIVE_BOOL else operands[0].dtype, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        a, b = alike(*args[1:])
        return Expr("where", a.dtype, args[0], a, b)

    def astype(self, dtype: Any) -> Expr:
        return self if self.dtype == dtype else Expr("cast", dtype, self)

    def view(self, dtype: Any) -> Expr:
        return Expr("bits", dtype, self)


def constant(value: Any, dtype: Any) -> Expr:
    return Expr("constant", dtype, data=np.dtype(dtype).type(value))


def load(view: View) -> Any:
    return Expr("load", view.dtype, data=view)


def alike(*values: Any) -> list[Expr]:
    """As in NumPy, a Python number takes the dtype of what it is beside."""
    dtype = next(x.dtype for x in values if hasattr(x, "dtype"))
    return [x if isinstance(x, Expr) else constant(x, dtype) for x in values]


def fma(a: Any, b: Any, c: Any) -> Any:
    operands = alike(a, b, c)
    return Expr("fma", operands[0].dtype, *operands)


def series(x: Any, coefficients: Any) -> Any:
    """Horner's rule, with the constant term first."""
    total: Any = float(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, float(coefficient))
    return total


def walk(roots: Sequence[Expr], done: Container[int] = ()) -> list[Expr]:
    """`roots` and their operands, each once, operands first. `done` has ids to leave out."""
    found: dict[int, Expr] = {}
    waiting = [(root, False) for root in roots[::-1]]
    while waiting:
        expr, ready = waiting.pop()
        if ready:
            found.setdefault(id(expr), expr)
        elif id(expr) not in found and id(expr) not in done:
            waiting += [(expr, True), *((x, False) for x in expr.operands[::-1])]
    return list(found.values())


class Store(NamedTuple):
    view: View
    value: Expr
    combine: Any = None
    """For a reduction, the ufunc that combines the values. `view` has stride 0 on its axes."""


@dataclass(eq=False)
class Map:
    """For each element of `shape`: compute every value, fail unless all `holds`, and then store.

    Each view in it has that shape. `order` is the axes from the slowest to the one that vectors run
    along.
    """

    shape: Extents
    stores: Sequence[Store]
    holds: Sequence[Expr] = ()
    reduced: tuple[int, ...] = ()
    order: Sequence[int] = ()
    nodes: Sequence[Any] = ()
    """The nodes that it computes."""
    values: list[Expr] = field(init=False)

    def __post_init__(self) -> None:
        self.order = self.order or range(len(self.shape))
        self.values = walk([*(store.value for store in self.stores), *self.holds])


class Product(NamedTuple):
    """out = a @ b. With `by_dots`, the rows of a and the columns of b and out are contiguous.
    Otherwise the rows of b and out are."""

    out: View
    a: View
    b: View
    by_dots: bool
    widths: tuple[int, ...] = ()
    """The vectors across a tile, once those are chosen."""


class UfuncCall(NamedTuple):
    """A call of one of NumPy's inner loops. The last view is the result."""

    ufunc: Any
    views: Sequence[View]
    sizes: Extents
    strides: Extents
    """In bytes."""


class Let(NamedTuple):
    """Gives a name to an integer in memory, and fails unless it is from 0 to each of `limits`."""

    name: Symbol
    view: View
    limits: Extents


class Repeat(NamedTuple):
    counter: Symbol
    times: Extent
    body: list[Statement]
    reverse: bool = False
    only_while: View | None = None
    interruptible: bool = False


class Choose(NamedTuple):
    condition: View
    bodies: Sequence[list[Statement]]
    """For true, and for false."""


Statement: TypeAlias = Map | Product | UfuncCall | Let | Repeat | Choose


def views_of(statement: Statement) -> Iterator[View]:
    """The memory that a statement uses itself, apart from any statements inside it."""
    match statement:
        case Map():
            yield from (x.data for x in statement.values if x.op == "load")
            yield from (store.view for store in statement.stores)
        case UfuncCall():
            yield from statement.views
        case _:
            yield from (x for x in statement if isinstance(x, View))


def nested_in(statement: Statement) -> Sequence[list[Statement]]:
    if isinstance(statement, Repeat):
        return [statement.body]
    return statement.bodies if isinstance(statement, Choose) else ()


def every_statement(statements: Sequence[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        for body in nested_in(statement):
            yield from every_statement(body)
