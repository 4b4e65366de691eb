"""The one module that imports Numba. It compiles kernels, and defines the words that they use.

Kernels work on raw pointers, which Numba compiles several times as fast as its arrays. `fastmath`
stays off, so NaN and infinity behave as in NumPy. Only sums may be regrouped.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from .. import primitives as p
from .disk_cache import compiled_through_cache

_INDEX, _INT32 = ir.IntType(64), ir.IntType(32)
_ADDRESS = ir.IntType(8).as_pointer()


@cache
def compiled(source: str) -> Callable[[int], int]:
    """The machine code of a kernel, as a function of its table's address."""
    versions = (sys.version, numba.__version__, np.__version__, _target())
    key = hashlib.sha256(Path(__file__).read_bytes() + f"{versions}{source}".encode()).hexdigest()
    # Numba links by name, so two kernels loaded from the cache must not share one.
    name = f"kernel_{key[:32]}"
    text = source.replace("def kernel(", f"def {name}(")

    def dispatcher(file: str, on_disk: bool) -> Any:
        namespace = {**p.NAMESPACE, **_WORDS, "inf": np.inf, "__name__": __name__}
        exec(compile(text, file, "exec"), namespace)
        return numba.njit(namespace[name], nogil=True, error_model="numpy", cache=on_disk)

    # The entry point skips the dispatch on argument types, which is half the cost of a call.
    return compiled_through_cache(name, text, dispatcher, lambda f: f.compile((types.int64,)))


def _target() -> tuple[str, str, str]:
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, cpu, features


@cache
def vector_unit() -> tuple[int, int]:
    """The bytes in a vector register, and how many registers there are."""
    triple, _, features = _target()
    if "+avx512f" in features:
        return 64, 32
    return (32, 16) if "+avx" in features else (16, 16 if "x86" in triple else 32)


@intrinsic
def pointer(_: Any, address: Any, element: Any) -> Any:
    result = types.CPointer(element.instance_type)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, element), build


@intrinsic
def data(_: Any, array_id: Any) -> Any:
    """`PyArray_DATA`: where the elements are of the array that has this `id`.

    Asking Python for that address takes longer than a small training step.
    """

    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        field = builder.add(arguments[0], _INDEX(object.__basicsize__))
        return builder.load(builder.inttoptr(field, _INDEX.as_pointer()))

    return types.int64(types.int64), build


@intrinsic
def shifted(_: Any, start: Any, elements: Any) -> Any:
    return start(start, types.int64), lambda _, builder, __, x: builder.gep(x[0], [x[1]])


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """On scalars Numba's `np.where` makes an array."""
    return a(types.boolean, a, a), lambda _, builder, __, x: builder.select(*x)


@intrinsic
def add_in_any_order(_: Any, total: Any, term: Any) -> Any:
    """Leave to regroup is what lets a loop with a sum in it use vectors."""

    def build(_: Any, builder: Any, __: Any, x: Any) -> Any:
        return (
            builder.fadd(*x, flags=["reassoc"]) if total in types.real_domain else builder.add(*x)
        )

    return total(total, total), build


@intrinsic
def numpy_loop(_: Any, function: Any, extra: Any, arrays: Any, sizes: Any, steps: Any) -> Any:
    """Calls a ufunc's `void loop(char **arrays, npy_intp *sizes, npy_intp *steps, void *extra)`."""

    def build(_: Any, builder: Any, __: Any, x: Any) -> None:
        lists = [builder.bitcast(cgutils.alloca_once_value(builder, v), _ADDRESS) for v in x[2:]]
        loop = builder.inttoptr(x[0], ir.FunctionType(ir.VoidType(), [_ADDRESS] * 4).as_pointer())
        builder.call(loop, [*lists, builder.inttoptr(x[1], _ADDRESS)])

    integers = [types.UniTuple(types.int64, len(each)) for each in (sizes, steps)]
    return types.void(types.int64, types.int64, arrays, *integers), build


class _Vectors:
    """LLVM instructions on vectors of `width` floats, of which the first `count` are real."""

    def __init__(self, builder: Any, element: Any, width: int, count: Any = None) -> None:
        self.builder, self.element, self.type = builder, element, ir.VectorType(element, width)
        self.bytes = 4 if isinstance(element, ir.FloatType) else 8
        self.zero, self.mask = ir.Constant(self.type, None), None
        if count is not None:
            lanes = ir.Constant(ir.VectorType(_INT32, width), list(range(width)))
            self.mask = builder.icmp_signed("<", lanes, self.spread(builder.trunc(count, _INT32)))

    def _call(self, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        full_name = "llvm." + name.format(f"v{self.type.count}f{self.bytes * 8}")
        function = cgutils.get_or_insert_function(self.builder.module, signature, full_name)
        return self.builder.call(function, arguments, **options)

    def at(self, start: Any, index: Any, stride: Any) -> Any:
        return self.builder.gep(start, [self.builder.mul(index, stride)])

    def spread(self, scalar: Any) -> Any:
        blank = ir.Constant(ir.VectorType(scalar.type, self.type.count), None)
        first = self.builder.insert_element(blank, scalar, _INT32(0))
        everywhere = ir.Constant(ir.VectorType(_INT32, self.type.count), None)
        return self.builder.shuffle_vector(first, blank, everywhere)

    def load(self, start: Any) -> Any:
        start = self.builder.bitcast(start, self.type.as_pointer())
        if self.mask is None:
            return self.builder.load(start, align=1)
        return self._call("masked.load.{}.p0", self.type, start, _INT32(1), self.mask, self.zero)

    def store(self, value: Any, start: Any) -> None:
        start = self.builder.bitcast(start, self.type.as_pointer())
        if self.mask is None:
            self.builder.store(value, start, align=1)
        else:
            self._call("masked.store.{}.p0", ir.VoidType(), value, start, _INT32(1), self.mask)

    def sums(self, count: int) -> list[Any]:
        cells = [cgutils.alloca_once(self.builder, self.type) for _ in range(count)]
        for cell in cells:
            self.builder.store(self.zero, cell)
        return cells

    def add_product(self, cell: Any, a: Any, b: Any) -> None:
        self.builder.store(self._call("fmuladd.{}", self.type, a, b, self.builder.load(cell)), cell)

    def across(self, vector: Any) -> Any:
        start = self.element(-0.0)
        return self._call(
            "vector.reduce.fadd.{}", self.element, start, vector, fastmath=["reassoc"]
        )


@intrinsic(prefer_literal=True)
def block(
    _: Any, c: Any, c_row: Any, a: Any, a_row: Any, a_column: Any, b: Any, b_row: Any,
    depth: Any, columns: Any, rows: Any, width: Any,
) -> Any:  # fmt: skip
    """c[:rows, :width] = a[:rows, :depth] @ b[:depth, :width], or fewer `columns` at the edge."""

    def build(context: Any, builder: Any, _: Any, x: Any) -> None:
        element = context.get_value_type(c.dtype)
        c_start, c_row, a_start, a_row, a_column, b_start, b_row, depth, columns = x[:9]
        whole = builder.icmp_signed(">=", columns, _INDEX(width.literal_value))
        with builder.if_else(whole) as branches:
            for branch, count in zip(branches, (None, columns)):
                with branch:
                    v = _Vectors(builder, element, width.literal_value, count)
                    sums = v.sums(rows.literal_value)
                    with cgutils.for_range(builder, depth) as k:
                        row = v.load(v.at(b_start, k.index, b_row))
                        column = v.at(a_start, k.index, a_column)
                        for i, cell in enumerate(sums):
                            factor = builder.load(v.at(column, _INDEX(i), a_row))
                            v.add_product(cell, v.spread(factor), row)
                    for i, cell in enumerate(sums):
                        v.store(builder.load(cell), v.at(c_start, _INDEX(i), c_row))

    size = types.int64
    return types.void(c, size, a, size, size, b, size, size, size, rows, width), build


@intrinsic(prefer_literal=True)
def dots(_: Any, c: Any, a: Any, a_row: Any, b: Any, depth: Any, rows: Any, width: Any) -> Any:
    """c[:rows] = a[:rows, :depth] @ b[:depth]."""

    def build(context: Any, builder: Any, _: Any, x: Any) -> None:
        element, lanes = context.get_value_type(c.dtype), _INDEX(width.literal_value)
        c_start, a_start, a_row, b_start, depth = x[:5]
        whole = _Vectors(builder, element, width.literal_value)
        sums = whole.sums(rows.literal_value)

        def take(v: _Vectors, chunk: Any) -> None:
            column, first = v.load(v.at(b_start, chunk, lanes)), v.at(a_start, chunk, lanes)
            for i, cell in enumerate(sums):
                v.add_product(cell, v.load(v.at(first, _INDEX(i), a_row)), column)

        chunks, rest = builder.udiv(depth, lanes), builder.urem(depth, lanes)
        with cgutils.for_range(builder, chunks) as chunk:
            take(whole, chunk.index)
        with builder.if_then(builder.icmp_signed("!=", rest, _INDEX(0))):
            take(_Vectors(builder, element, width.literal_value, rest), chunks)
        for i, cell in enumerate(sums):
            builder.store(whole.across(builder.load(cell)), builder.gep(c_start, [_INDEX(i)]))

    return types.void(c, a, types.int64, b, types.int64, rows, width), build


_WORDS = {
    word.__name__: word
    for word in (pointer, data, shifted, where, add_in_any_order, numpy_loop, block, dots)
}
