"""Writes the text of one LLVM function. A value is the string that LLVM knows it by."""

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ....core import DType

Index: TypeAlias = int | str
"""An i64: a number, or the name of a value."""
PASSED, FAILED, RAISED = 0, 1, 2
"""What a function returns. After RAISED a Python exception is set."""
RARELY = ', !prof !{!"branch_weights", i32 1, i32 9999}'


class Vector(NamedTuple):
    """A type. With one lane it is a scalar."""

    dtype: DType
    lanes: int = 1

    @property
    def element(self) -> str:
        kind, bits = self.dtype.kind, 8 * self.dtype.itemsize
        return {"b": "i1", "f": "float" if bits == 32 else "double"}.get(kind, f"i{bits}")

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell it."""
        element = f"f{8 * self.dtype.itemsize}" if self.dtype.kind == "f" else self.element
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def literal(self, value: Any) -> str:
        if self.dtype.kind == "f":
            text = "0x" + struct.pack(">d", float(self.dtype.type(value))).hex()
        else:
            text = str(int(value))
        return text if self.lanes == 1 else f"splat ({self.element} {text})"


class Code:
    def __init__(self, declarations: set[str]) -> None:
        self._declarations = declarations
        self.head: list[str] = []
        """The entry block, for what never changes while the function runs."""
        self.lines = ["start:"]
        self.block, self._count = "start", 0

    def fresh(self, letter: str = "%v") -> str:
        self._count += 1
        return f"{letter}{self._count}"

    def let(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def enter(self, block: str) -> None:
        self.lines.append(block + ":")
        self.block = block

    def branch(self, condition: str, then: str, otherwise: str, weights: str = "") -> None:
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}{weights}")

    def text(self, parameters: Sequence[str]) -> str:
        """All of the function but its name."""
        body = "\n".join([*self.head, "br label %start", *self.lines, f"ret i32 {PASSED}"])
        return f"({', '.join(parameters)}) nounwind {{\nentry:\n{body}\n}}\n"

    def intrinsic(self, name: str, result: Any, *arguments: tuple[Any, Any]) -> str:
        types = ", ".join(str(kind) for kind, _ in arguments)
        self._declarations.add(f"declare {result} @llvm.{name}({types})")
        call = f"call {result} @llvm.{name}({', '.join(f'{kind} {x}' for kind, x in arguments)})"
        if result == "void":
            self.do(call)
            return ""
        return self.let(call)

    def plus(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self.let(f"add i64 {a}, {b}")

    def times(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        if 0 in (a, b):
            return 0
        return a if b == 1 else b if a == 1 else self.let(f"mul i64 {a}, {b}")

    def divided(self, a: Index, b: Index) -> Index:
        return a if b == 1 else self.let(f"udiv i64 {a}, {b}")

    def least(self, a: Index, b: Index) -> Index:
        return self.intrinsic("smin.i64", "i64", ("i64", a), ("i64", b))

    def rounded_down(self, size: Index, power_of_two: int) -> Index:
        if isinstance(size, int) or power_of_two == 1:
            return size if isinstance(size, str) else size - size % power_of_two
        return self.let(f"and i64 {size}, {-power_of_two}")

    def moved(self, pointer: str, elements: Index, itemsize: int) -> str:
        if elements == 0:
            return pointer
        return self.let(f"getelementptr i{8 * itemsize}, ptr {pointer}, i64 {elements}")

    def leave_unless(self, condition: str, code: Index = FAILED) -> None:
        with self.when(self.let(f"xor i1 {condition}, true"), RARELY):
            self.do(f"ret i32 {code}")

    @contextmanager
    def when(self, condition: str, weights: str = "") -> Iterator[None]:
        then, after = self.fresh("b"), self.fresh("b")
        self.branch(condition, then, after, weights)
        self.enter(then)
        yield
        if not self.lines[-1].startswith("ret "):
            self.do(f"br label %{after}")
        self.enter(after)

    def call(self, function: str, arguments: Sequence[str], can_fail: bool) -> None:
        code = self.let(f"call i32 {function}({', '.join(arguments)})")
        if can_fail:
            self.leave_unless(self.let(f"icmp eq i32 {code}, {PASSED}"), code)

    def loop(
        self,
        start: Index,
        stop: Index,
        step: Index,
        body: Callable[[Index, list[str]], Sequence[str] | None],
        carried: Sequence[tuple[Any, str]] = (),
        unroll: int = 1,
    ) -> list[str]:
        """Calls `body(counter, values)` for the text of an iteration. It gives the next `carried`
        values, and this returns the last. A loop of up to `unroll` iterations is written out."""
        values = [value for _, value in carried]
        known = [x for x in (start, stop, step) if isinstance(x, int)]
        if len(known) == 3 and len(range(*known)) <= unroll:
            for at in range(*known):
                values = list(body(at, values) or ())
            return values
        before, top, after = self.block, self.fresh("b"), self.fresh("b")
        self.branch(self.let(f"icmp slt i64 {start}, {stop}"), top, after)
        self.enter(top)
        first_line, names = len(self.lines), [self.fresh() for _ in range(len(carried) + 1)]
        ends = list(body(names[0], names[1:]) or ())
        following = self.let(f"add nsw i64 {names[0]}, {step}")
        self.branch(self.let(f"icmp slt i64 {following}, {stop}"), top, after)
        joins = [
            f"phi {kind} [{first}, %{before}], [{end}, %{self.block}]"
            for (kind, first), end in zip([("i64", start), *carried], [following, *ends])
        ]
        self.lines[first_line:first_line] = [f"{x} = {join}" for x, join in zip(names, joins)]
        self.enter(after)
        return [self.let(join) for join in joins[1:]]

    def loops(self, spans: Sequence[tuple[Index, Index, Index]], body: Callable[..., None]) -> None:
        """One inside another. `body` takes all their counters."""
        if spans:
            self.loop(*spans[0], lambda at, _: self.loops(spans[1:], partial(body, at)))
        else:
            body()

    def spread(self, kind: Vector, scalar: Index) -> str:
        if kind.lanes == 1:
            return str(scalar)
        first = self.let(f"insertelement {kind} poison, {kind.element} {scalar}, i32 0")
        return self.let(
            f"shufflevector {kind} {first}, {kind} poison, <{kind.lanes} x i32> zeroinitializer"
        )

    def shuffle(self, kind: Vector, a: str, b: str, lanes: Sequence[int]) -> str:
        if len(lanes) == 1:
            which, lane = divmod(lanes[0], kind.lanes)
            return self.let(f"extractelement {kind} {(a, b)[which]}, i32 {lane}")
        chosen = ", ".join(f"i32 {lane}" for lane in lanes)
        return self.let(f"shufflevector {kind} {a}, {kind} {b}, <{len(lanes)} x i32> <{chosen}>")

    def widened(self, kind: Vector, value: str, lanes: int, filler: Any) -> str:
        """`value` with more lanes, which hold `filler`."""
        if kind.lanes == lanes:
            return value
        if kind.lanes == 1:
            wide = Vector(kind.dtype, lanes)
            return self.let(f"insertelement {wide} {wide.literal(filler)}, {kind} {value}, i32 0")
        chosen = [min(lane, kind.lanes) for lane in range(lanes)]
        return self.shuffle(kind, value, kind.literal(filler), chosen)

    def load(self, kind: Vector, pointer: str, stride: Index = 1) -> str:
        size = kind.dtype.itemsize
        if kind.dtype.kind == "b":
            byte = Vector(np.dtype(np.uint8), kind.lanes)
            return self.let(f"icmp ne {byte} {self.load(byte, pointer, stride)}, {byte.literal(0)}")
        if stride == 1 or kind.lanes == 1:
            return self.let(f"load {kind}, ptr {pointer}, align {size}")
        if stride == 0:
            return self.spread(kind, self.load(Vector(kind.dtype), pointer))
        if isinstance(stride, int) and 1 < stride <= 4 <= kind.lanes:
            return self._picked(kind, pointer, stride)
        value = "poison"
        for lane in range(kind.lanes):
            one = self.load(Vector(kind.dtype), self.moved(pointer, self.times(stride, lane), size))
            value = self.let(f"insertelement {kind} {value}, {kind.element} {one}, i32 {lane}")
        return value

    def _picked(self, kind: Vector, pointer: str, stride: int) -> str:
        """Elements that lie close together, out of whole vectors that end at the last of them."""
        lanes, value = kind.lanes, "poison"
        span = (lanes - 1) * stride + 1
        for first in (min(at, span - lanes) for at in range(0, span, lanes)):
            whole = self.load(kind, self.moved(pointer, first, kind.dtype.itemsize))
            places = [lane * stride - first for lane in range(lanes)]
            chosen = [lanes + at if 0 <= at < lanes else lane for lane, at in enumerate(places)]
            value = self.shuffle(kind, value, whole, chosen)
        return value

    def store(self, kind: Vector, value: str, pointer: str, stride: Index = 1) -> None:
        size = kind.dtype.itemsize
        if kind.dtype.kind == "b":
            byte = Vector(np.dtype(np.uint8), kind.lanes)
            self.store(byte, self.let(f"zext {kind} {value} to {byte}"), pointer, stride)
        elif stride == 1 or kind.lanes == 1:
            self.do(f"store {kind} {value}, ptr {pointer}, align {size}")
        else:
            for lane in range(kind.lanes):
                one = self.let(f"extractelement {kind} {value}, i32 {lane}")
                place = self.moved(pointer, self.times(stride, lane), size)
                self.store(Vector(kind.dtype), one, place)


class Words(Code):
    """A function that deals with C and with threads. Every value is an i64, even an address, and
    offsets are in bytes. A thread that gets a word also sees all that was written before it."""

    def _pointer(self, address: Index, offset: Index = 0) -> str:
        return self.let(f"inttoptr i64 {self.plus(address, offset)} to ptr")

    def get(self, address: Index, offset: Index = 0, size: int = 8) -> str:
        place = self._pointer(address, offset)
        return self.let(f"load atomic i{8 * size}, ptr {place} acquire, align {size}")

    def put(self, address: Index, *words: Index) -> None:
        for at, word in enumerate(words):
            place = self._pointer(address, 8 * at)
            self.do(f"store atomic i64 {word}, ptr {place} release, align 8")

    def exchange(self, address: Index, old: int, new: int) -> str:
        """Whether the word was `old`, in which case it has become `new`."""
        swap = f"cmpxchg ptr {self._pointer(address)}, i64 {old}, i64 {new} acq_rel acquire"
        return self.let(f"extractvalue {{i64, i1}} {self.let(swap)}, 1")

    def on_the_stack(self, words: Index, alignment: int = 8) -> str:
        room = self.let(f"alloca i64, i64 {words}, align {alignment}")
        return self.let(f"ptrtoint ptr {room} to i64")

    def invoke(self, function: Index, *arguments: Index, returns: str = "i64") -> str:
        listing = ", ".join(f"i64 {x}" for x in arguments)
        return self.let(f"call {returns} {self._pointer(function)}({listing})")

    def outcome(self, function: Index, *arguments: Index) -> str:
        return self.let(f"zext i32 {self.invoke(function, *arguments, returns='i32')} to i64")

    def python(self, name: str, *arguments: Index) -> str:
        return self.invoke(address_of(name), *arguments)

    def if_(self, a: Index, test: str, b: Index, kind: str = "i64") -> AbstractContextManager[None]:
        return self.when(self.let(f"icmp {test} {kind} {a}, {b}"))


def address_of(name: str, library: Any = None) -> int:
    return ctypes.cast(getattr(library or ctypes.pythonapi, name), ctypes.c_void_p).value or 0
