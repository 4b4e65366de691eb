"""The machine code between Python and a kernel's step, which is compiled once for each process.

A call through ctypes takes longer than a small training step, so these are builtin functions of
Python's own kind. Each gets its `self`, its argument `objects` and their `count`. `self` is an
int64 array: the step's address, the scratch's bytes or minus its address, whether to release the
GIL, the id of what to call if the step cannot be taken, and then the step's `fixed` table.
"""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..buffers import LINE
from ..objects import CONTIGUOUS_AND_ALIGNED, FLAGS, HEADER, TYPE, check_layout
from .code import FAILED, PASSED, RAISED, Code, Index
from .jit import Compiled, host

_SCRATCH_ON_THE_STACK = 4096
_METH_FASTCALL = 0x80


class _Driver(Code):
    """Every value is an i64, even an address. Offsets are in bytes."""

    def _pointer(self, address: Index, offset: Index) -> str:
        return self.let(f"inttoptr i64 {self.plus(address, offset)} to ptr")

    def get(self, address: Index, offset: Index = 0, kind: str = "i64") -> str:
        return self.let(f"load {kind}, ptr {self._pointer(address, offset)}")

    def put(self, address: Index, *words: Index) -> None:
        for at, word in enumerate(words):
            self.do(f"store i64 {word}, ptr {self._pointer(address, 8 * at)}")

    def on_the_stack(self, words: Index, alignment: int = 8) -> str:
        room = self.let(f"alloca i64, i64 {words}, align {alignment}")
        return self.let(f"ptrtoint ptr {room} to i64")

    def invoke(self, function: Index, *arguments: Index, returns: str = "i64") -> str:
        listing = ", ".join(f"i64 {x}" for x in arguments)
        return self.let(f"call {returns} {self._pointer(function, 0)}({listing})")

    def python(self, name: str, *arguments: Index) -> str:
        return self.invoke(_address_of(name), *arguments)

    def ready_scratch(self, arguments: str) -> None:
        """Moves the scratch's address up to a cache line. No work has been done since a poll."""
        start = self.rounded_down(self.plus(self.get(arguments), LINE - 1), LINE)
        self.put(arguments, start)
        self.put(start, 0)

    def step(self, table: str, arguments: str) -> str:
        outcome = self.invoke(self.get(table), self.plus(table, 32), arguments, returns="i32")
        return self.let(f"zext i32 {outcome} to i64")

    def if_(self, a: Index, test: str, b: Index, kind: str = "i64") -> AbstractContextManager[None]:
        return self.when(self.let(f"icmp {test} {kind} {a}, {b}"))


def _once(code: _Driver) -> None:
    """Takes one step on the feeds and results, and returns an empty tuple."""
    small = code.on_the_stack(_SCRATCH_ON_THE_STACK // 8, LINE)
    outcome, block = code.on_the_stack(1), code.on_the_stack(1)
    arguments = code.on_the_stack(code.plus(code.times("%count", 2), 2))
    table = code.get("%self", HEADER)

    def give_up() -> None:
        result = code.python("PyObject_Vectorcall", code.get(table, 24), "%objects", "%count", 0)
        code.do(f"ret i64 {result}")

    def pass_address(at: Index, _: object) -> None:
        item = code.get("%objects", code.times(at, 8))
        slot = code.plus(arguments, code.times(code.plus(at, 1), 16))
        code.put(slot, code.plus(item, HEADER), 0)
        with code.if_(code.get(item, TYPE), "eq", id(np.ndarray)):
            flags = code.let(f"and i32 {code.get(item, FLAGS, 'i32')}, {CONTIGUOUS_AND_ALIGNED}")
            with code.if_(flags, "ne", CONTIGUOUS_AND_ALIGNED, "i32"):
                give_up()
            code.put(slot, code.get(item, HEADER))

    code.loop(0, "%count", 1, pass_address)
    code.put(arguments, small, 1)
    nbytes, releases = code.get(table, 8), code.get(table, 16)
    with code.if_(nbytes, "sgt", _SCRATCH_ON_THE_STACK):
        code.put(block, start := code.python("PyMem_RawMalloc", code.plus(nbytes, LINE)))
        with code.if_(start, "eq", 0):
            give_up()
        code.put(arguments, start)
    with code.if_(nbytes, "slt", 0):
        code.put(arguments, code.times(nbytes, -1))
    code.ready_scratch(arguments)
    with code.if_(releases, "eq", 0):
        code.put(outcome, code.step(table, arguments))
    with code.if_(releases, "ne", 0):
        thread = code.python("PyEval_SaveThread")
        code.put(outcome, code.step(table, arguments))
        code.python("PyEval_RestoreThread", thread)
    with code.if_(nbytes, "sgt", _SCRATCH_ON_THE_STACK):
        code.python("PyMem_RawFree", code.get(block))
    with code.if_(code.get(outcome), "eq", FAILED):
        give_up()
    with code.if_(code.get(outcome), "eq", RAISED):
        code.do("ret i64 0")
    code.do(f"ret i64 {code.python('PyTuple_New', 0)}")


def _sweep(code: _Driver) -> None:
    """Takes many steps, with one call of `step` for each pass over the batches, and returns how
    many. Its arguments are all arrays: the job of a sweep, the scratch, the feeds and results."""
    table, job = code.get("%self", HEADER), code.get(code.get("%objects"), HEADER)
    first_row, period, first_batch, steps, first_result, rows = (
        code.get(job, 8 * at) for at in range(6)
    )
    arguments = code.on_the_stack(code.times("%count", 2))
    thread = code.python("PyEval_SaveThread")

    def one_pass(start: Index, _: object) -> None:
        """`start` is the number of the step on its first batch, which may be before the first."""
        done = code.intrinsic("smax.i64", "i64", ("i64", start), ("i64", 0))
        row = code.plus(first_row, code.times(code.let(f"sub i64 {done}, {start}"), rows))
        result = code.plus(first_result, done)

        def pass_address(at: Index, _: object) -> None:
            elements = code.get(code.get("%objects", code.times(code.plus(at, 1), 8)), HEADER)
            moves = code.plus(job, code.times(at, 24))
            by_row, by_result, by_step = (code.get(moves, offset) for offset in (48, 56, 64))
            offset = code.plus(code.times(row, by_row), code.times(result, by_result))
            code.put(code.plus(arguments, code.times(at, 16)), code.plus(elements, offset), by_step)

        code.loop(0, code.plus("%count", -1), 1, pass_address)
        code.ready_scratch(arguments)
        end = code.least(code.plus(start, period), steps)
        code.put(code.plus(arguments, 8), code.let(f"sub i64 {end}, {done}"))
        with code.if_(outcome := code.step(table, arguments), "ne", PASSED):
            code.python("PyEval_RestoreThread", thread)
            with code.if_(outcome, "eq", RAISED):
                code.do("ret i64 0")
            # The second word of the scratch has the number of the step that failed.
            taken = code.plus(done, code.get(code.get(arguments), 8))
            code.do(f"ret i64 {code.python('PyLong_FromLongLong', taken)}")

    code.loop(code.times(first_batch, -1), steps, period, one_pass)
    code.python("PyEval_RestoreThread", thread)
    code.do(f"ret i64 {code.python('PyLong_FromLongLong', steps)}")


def _poll(code: _Driver) -> None:
    """Runs Python's signal handlers. Its result, as an i32, is not 0 if one has raised."""
    state = code.python("PyGILState_Ensure")
    raised = code.python("PyErr_CheckSignals")
    code.python("PyGILState_Release", state)
    code.do(f"ret i64 {raised}")


def _address_of(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


class _Method(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Drivers(NamedTuple):
    code: Compiled
    once: _Method
    sweep: _Method
    poll: int
    new_builtin: Callable[..., Callable[..., Any]]


@cache
def drivers() -> Drivers:
    check_layout()
    declarations, functions = set[str](), []
    for write in (_once, _sweep, _poll):
        write(driver := _Driver(declarations))
        parameters = "" if write is _poll else "i64 %self, i64 %objects, i64 %count"
        functions += [f"define i64 @{write.__name__}({parameters}) nounwind {{", *driver.lines, "}"]
    code = Compiled(["\n".join([*declarations, *functions])], host())
    once, sweep = (_Method(b"kernel", code.address(x), _METH_FASTCALL) for x in ("_once", "_sweep"))
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    made = Drivers(code, once, sweep, code.address("_poll"), kind(_address_of("PyCFunction_NewEx")))
    # Builtins that were made from these may outlive this module, as the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(made))
    return made


class _Table(np.ndarray[Any, Any]):
    keeps: object


def builtin(method: _Method, table: Sequence[int], *keeps: object) -> Callable[..., Any]:
    """A driver bound to its `self`. `keeps` are the objects that the table has addresses in."""
    array = np.array(table, np.int64).view(_Table)
    array.keeps = keeps
    return drivers().new_builtin(ctypes.addressof(method), array, None)
