"""The one module that imports Numba. It compiles kernels, and defines the words that they use.

Kernels work on raw pointers, which Numba compiles several times as fast as its arrays. `fastmath`
stays off, so NaN and infinity behave as in NumPy. Only sums may be regrouped.
"""

import hashlib
import sys
from collections.abc import Callable, Iterable
from functools import cache, reduce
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
from .writer import CACHE_LINE

_INDEX, _INT32 = ir.IntType(64), ir.IntType(32)
_ADDRESS = ir.IntType(8).as_pointer()
_PREFETCH_BYTES = 4096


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
def cast(_: Any, x: Any, to: Any) -> Any:
    """Numba's scalars have no `astype`."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], x, to.instance_type)

    return to.instance_type(x, to), build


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

    def prefetch(self, start: Any, elements_ahead: Any) -> None:
        """Start a vector's worth of memory on its way to the cache. It can never fault."""
        for lane in range(0, self.type.count, CACHE_LINE // self.bytes):
            line = self.builder.gep(start, [self.builder.add(elements_ahead, _INDEX(lane))])
            reading, to_second_level, as_data = _INT32(0), _INT32(2), _INT32(1)
            line = self.builder.bitcast(line, _ADDRESS)
            self._call("prefetch.p0", ir.VoidType(), line, reading, to_second_level, as_data)

    def totals(self, vectors: list[Any]) -> Any:
        """One vector of each one's total. Folding them in pairs shares the shuffles."""

        def lanes(a: Any, b: Any, chosen: Iterable[int]) -> Any:
            indices = list(chosen)
            mask = ir.Constant(ir.VectorType(_INT32, len(indices)), indices)
            return self.builder.shuffle_vector(a, b, mask)

        each = self.type.count
        while each > 1 or len(vectors) > 1:
            pairs = list(zip(vectors[::2], vectors[1::2])) or [(vectors[0], vectors[0])]
            both = range(pairs[0][0].type.count * min(2, len(vectors)))
            if each == 1:
                vectors = [lanes(a, b, both) for a, b in pairs]
            else:
                low = [lane for lane in both if lane % each < each // 2]
                high = [lane + each // 2 for lane in low]
                vectors = [self.builder.fadd(lanes(*x, low), lanes(*x, high)) for x in pairs]
                each //= 2
        return vectors[0]


@intrinsic(prefer_literal=True)
def block(
    _: Any, c: Any, c_row: Any, a: Any, a_row: Any, a_column: Any, b: Any, b_row: Any,
    depth: Any, columns: Any, rows: Any, width: Any, stream: Any,
) -> Any:  # fmt: skip
    """c[:rows, :width] = a[:rows, :depth] @ b[:depth, :width], or fewer `columns` at the edge.

    `stream` says that the memory after b's is wanted next.
    """
    # Each sum waits on the one before, so a single row takes several terms at a time.
    ways = 4 if rows.literal_value == 1 and width.literal_value * c.dtype.bitwidth <= 1024 else 1

    def build(context: Any, builder: Any, _: Any, x: Any) -> None:
        c_start, c_row, a_start, a_row, a_column, b_start, b_row, depth, columns = x[:9]

        def take(v: _Vectors, sums: list[Any], k: Any) -> None:
            row = v.load(v.at(b_start, k, b_row))
            if stream.literal_value:
                v.prefetch(v.at(b_start, k, b_row), builder.mul(depth, b_row))
            for i, cell in enumerate(sums):
                factor = builder.load(v.at(v.at(a_start, k, a_column), _INDEX(i), a_row))
                v.add_product(cell, v.spread(factor), row)

        def multiply(v: _Vectors) -> None:
            sums = [v.sums(rows.literal_value) for _ in range(ways)]
            even = builder.and_(depth, _INDEX(-ways))
            with cgutils.for_range_slice(builder, _INDEX(0), even, _INDEX(ways)) as (k, _):
                for way in range(ways):
                    take(v, sums[way], builder.add(k, _INDEX(way)))
            if ways > 1:
                with cgutils.for_range(builder, depth, start=even) as rest:
                    take(v, sums[0], rest.index)
            for i, cells in enumerate(zip(*sums)):
                v.store(
                    reduce(builder.fadd, map(builder.load, cells)), v.at(c_start, _INDEX(i), c_row)
                )

        whole = builder.icmp_signed(">=", columns, _INDEX(width.literal_value))
        with builder.if_else(whole) as branches:
            for branch, count in zip(branches, (None, columns)):
                with branch:
                    multiply(
                        _Vectors(
                            builder, context.get_value_type(c.dtype), width.literal_value, count
                        )
                    )

    size = types.int64
    return types.void(c, size, a, size, size, b, size, size, size, rows, width, stream), build


@intrinsic(prefer_literal=True)
def dots(
    _: Any, c: Any, a: Any, a_row: Any, b: Any, depth: Any, rows: Any, width: Any, stream: Any
) -> Any:
    """c[:rows] = a[:rows, :depth] @ b[:depth]. `rows` and `width` are powers of two.

    `stream` says that the memory after a's is wanted next.
    """

    def build(context: Any, builder: Any, _: Any, x: Any) -> None:
        element, lanes = context.get_value_type(c.dtype), _INDEX(width.literal_value)
        c_start, a_start, a_row, b_start, depth = x[:5]
        whole = _Vectors(builder, element, width.literal_value)
        sums = whole.sums(rows.literal_value)

        def take(v: _Vectors, chunk: Any) -> None:
            column, first = v.load(v.at(b_start, chunk, lanes)), v.at(a_start, chunk, lanes)
            for i, cell in enumerate(sums):
                v.add_product(cell, v.load(v.at(first, _INDEX(i), a_row)), column)
                if stream.literal_value:
                    v.prefetch(v.at(first, _INDEX(i), a_row), _INDEX(_PREFETCH_BYTES // v.bytes))

        chunks, rest = builder.udiv(depth, lanes), builder.urem(depth, lanes)
        with cgutils.for_range(builder, chunks) as chunk:
            take(whole, chunk.index)
        with builder.if_then(builder.icmp_signed("!=", rest, _INDEX(0))):
            take(_Vectors(builder, element, width.literal_value, rest), chunks)
        totals = whole.totals([builder.load(cell) for cell in sums])
        _Vectors(builder, element, len(sums)).store(totals, c_start)

    return types.void(c, a, types.int64, b, types.int64, rows, width, stream), build


_WORDS = {
    word.__name__: word
    for word in (pointer, data, shifted, where, cast, add_in_any_order, numpy_loop, block, dots)
}
