"""The machine code between Python and a kernel's step, which is compiled once for each process.

A call through ctypes takes longer than a small training step, so these are builtin functions of
Python's own kind. Each gets its `self`, its argument `objects` and their `count`. For one step,
`self` is an int64 array: the step's address, the scratch's bytes or minus its address, whether to
release the GIL, the id of what to call if the step cannot be taken, and the step's `fixed` table.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..buffers import LINE
from ..objects import CONTIGUOUS_AND_ALIGNED, FLAGS, HEADER, TYPE, check_layout
from .code import FAILED, PASSED, RAISED, Index, Words, address_of
from .jit import Compiled, host
from .threads import MAILBOX_BYTES, share, watch

_SCRATCH_ON_THE_STACK = 4096
_METH_FASTCALL = 0x80


def _ready_scratch(code: Words, arguments: str) -> None:
    """Moves the scratch's address up to a cache line. No work has been done since a poll."""
    start = code.rounded_down(code.plus(code.get(arguments), LINE - 1), LINE)
    code.put(arguments, start)
    code.put(start, 0)


def _once(code: Words, own: str, objects: str, count: str) -> Index:
    """Takes one step on the feeds and results, and returns an empty tuple."""
    small = code.on_the_stack(_SCRATCH_ON_THE_STACK // 8, LINE)
    outcome, block = code.on_the_stack(1), code.on_the_stack(1)
    arguments = code.on_the_stack(code.plus(code.times(count, 2), 2))
    table = code.get(own, HEADER)

    def give_up() -> None:
        result = code.python("PyObject_Vectorcall", code.get(table, 24), objects, count, 0)
        code.do(f"ret i64 {result}")

    def pass_address(at: Index, _: object) -> None:
        item = code.get(objects, code.times(at, 8))
        slot = code.plus(arguments, code.times(code.plus(at, 1), 16))
        code.put(slot, code.plus(item, HEADER), 0)
        with code.if_(code.get(item, TYPE), "eq", id(np.ndarray)):
            flags = code.let(f"and i32 {code.get(item, FLAGS, 4)}, {CONTIGUOUS_AND_ALIGNED}")
            with code.if_(flags, "ne", CONTIGUOUS_AND_ALIGNED, "i32"):
                give_up()
            code.put(slot, code.get(item, HEADER))

    code.loop(0, count, 1, pass_address)
    code.put(arguments, small, 1)
    nbytes, releases = code.get(table, 8), code.get(table, 16)
    with code.if_(nbytes, "sgt", _SCRATCH_ON_THE_STACK):
        code.put(block, start := code.python("PyMem_RawMalloc", code.plus(nbytes, LINE)))
        with code.if_(start, "eq", 0):
            give_up()
        code.put(arguments, start)
    with code.if_(nbytes, "slt", 0):
        code.put(arguments, code.times(nbytes, -1))
    _ready_scratch(code, arguments)
    step = code.get(table), code.plus(table, 32), arguments
    with code.if_(releases, "eq", 0):
        code.put(outcome, code.outcome(*step))
    with code.if_(releases, "ne", 0):
        thread = code.python("PyEval_SaveThread")
        code.put(outcome, code.outcome(*step))
        code.python("PyEval_RestoreThread", thread)
    with code.if_(nbytes, "sgt", _SCRATCH_ON_THE_STACK):
        code.python("PyMem_RawFree", code.get(block))
    with code.if_(code.get(outcome), "eq", FAILED):
        give_up()
    with code.if_(code.get(outcome), "eq", RAISED):
        code.do("ret i64 0")
    return code.python("PyTuple_New", 0)


def _sweep(code: Words, own: str, objects: str, count: str) -> Index:
    """Does some jobs of many steps, and returns an empty tuple. Its arguments are all arrays: the
    jobs, the scratch, the feeds and the results. `Kernel.sweeper` lays out its table and jobs."""
    table, thread = code.get(own, HEADER), code.python("PyEval_SaveThread")
    functions = (f"ptrtoint (ptr @{name} to i64)" for name in ("share", "_jobs"))
    threads = code.get(table, 8)
    # With one thread for the jobs, the helpers stay free for the loops inside a step.
    allowed = code.times(code.get(code.get(table, 48)), code.plus(threads, -1))
    outcome = code.invoke(*functions, table, objects, threads, allowed)
    code.python("PyEval_RestoreThread", thread)
    with code.if_(outcome, "uge", RAISED):
        code.do("ret i64 0")
    return code.python("PyTuple_New", 0)


def _jobs(code: Words, table: str, objects: str, part: str) -> Index:
    """A thread starts at its own share of the jobs, and takes each that no other has taken."""
    step, threads, arrays, job_bytes, count, nbytes = (code.get(table, 8 * at) for at in range(6))
    jobs, scratch = (code.get(code.get(objects, at), HEADER) for at in (0, 8))
    arguments = code.on_the_stack(code.plus(code.times(arrays, 2), 2))
    code.put(arguments, code.plus(scratch, code.times(part, nbytes)))
    _ready_scratch(code, arguments)

    def one_pass(job: Index, numbers: list[str], start: Index, _: object) -> None:
        """A pass over the batches. Its first is step number `start`, which may be before 0."""
        first_row, period, _, steps, first_result, rows = numbers
        done = code.intrinsic("smax.i64", "i64", ("i64", start), ("i64", 0))
        row = code.plus(first_row, code.times(code.let(f"sub i64 {done}, {start}"), rows))
        result = code.plus(first_result, done)

        def pass_address(at: Index, _: object) -> None:
            elements = code.get(code.get(code.plus(objects, 16), code.times(at, 8)), HEADER)
            moves = code.plus(table, code.times(at, 16))
            by_row, by_result = code.get(moves, 56), code.get(moves, 64)
            offset = code.plus(code.times(row, by_row), code.times(result, by_result))
            by_step = code.plus(code.times(rows, by_row), by_result)
            slot = code.plus(arguments, code.times(code.plus(at, 1), 16))
            code.put(slot, code.plus(elements, offset), by_step)

        code.loop(0, arrays, 1, pass_address)
        last = code.least(code.plus(start, period), steps)
        code.put(code.plus(arguments, 8), code.let(f"sub i64 {last}, {done}"))
        with code.if_(outcome := code.outcome(step, code.plus(job, 56), arguments), "ne", PASSED):
            # The second word of the scratch has the number of the step that failed.
            code.put(code.plus(job, 24), code.plus(done, code.get(code.get(arguments), 8)))
            code.do(f"ret i64 {outcome}")

    def one_job(at: Index, _: object) -> None:
        job = code.plus(jobs, code.times(code.let(f"urem i64 {at}, {count}"), job_bytes))
        with code.when(code.exchange(code.plus(job, 48), 0, 1)):
            numbers = [code.get(job, 8 * at) for at in range(6)]
            passes = code.times(numbers[2], -1), numbers[3], numbers[1]
            code.loop(*passes, partial(one_pass, job, numbers))

    first = code.divided(code.times(part, count), threads)
    code.loop(first, code.plus(first, count), 1, one_job)
    return PASSED


def _poll(code: Words) -> Index:
    """Runs Python's signal handlers. Its result, as an i32, is not 0 if one has raised."""
    state = code.python("PyGILState_Ensure")
    raised = code.python("PyErr_CheckSignals")
    code.python("PyGILState_Release", state)
    return raised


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
    new_builtin: Callable[..., Callable[..., Any]]


@cache
def drivers() -> Drivers:
    check_layout()
    declarations = {f"@mailboxes = global [{MAILBOX_BYTES} x i8] zeroinitializer, align 128"}
    functions = []
    for write in (_once, _sweep, _jobs, _poll, share, watch):
        parameters = [f"%p{at}" for at in range(write.__code__.co_argcount - 1)]
        result = write(text := Words(declarations), *parameters)
        head = f"define i64 @{write.__name__}({', '.join(f'i64 {x}' for x in parameters)})"
        functions += [f"{head} nounwind {{", *text.lines, f"ret i64 {result}", "}"]
    code = Compiled(["\n".join([*declarations, *functions])], host())
    if hasattr(os, "register_at_fork"):  # A child has none of its parent's helpers.
        forget = partial(ctypes.memset, code.address("mailboxes"), 0, MAILBOX_BYTES)
        os.register_at_fork(after_in_child=forget)
    once, sweep = (_Method(b"kernel", code.address(x), _METH_FASTCALL) for x in ("_once", "_sweep"))
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    made = Drivers(code, once, sweep, kind(address_of("PyCFunction_NewEx")))
    # Helpers, and builtins that were made from these, may outlive this module, as the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(made))
    return made


class _Table(np.ndarray[Any, Any]):
    keeps: object


def builtin(method: _Method, table: Sequence[int], *keeps: object) -> Callable[..., Any]:
    """A driver bound to its `self`. `keeps` are the objects that the table has addresses in."""
    array = np.array(table, np.int64).view(_Table)
    array.keeps = keeps
    return drivers().new_builtin(ctypes.addressof(method), array, None)
