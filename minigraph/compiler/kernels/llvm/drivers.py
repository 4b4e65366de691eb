"""The machine code between Python and a kernel's step, which is compiled once for each process.

A call through ctypes takes longer than a small training step, so these are builtin functions of
Python's own kind. They read an array's address and flags from `PyArrayObject`, and a scalar's value
from just after its header, as NumPy's C API documents.
"""

import ctypes
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .jit import Compiled, host

_HEADER = object.__basicsize__

# `self` is an int64 array: the step's address, the scratch bytes, whether to release the GIL, the
# id of what to call if the step cannot be taken, and then the step's `fixed` table.
_TEXT = """
define ptr @once(ptr %self, ptr %objects, i64 %count) nounwind {
entry:
  %small = alloca [4096 x i8], align 64
  %pairs = add i64 %count, 1
  %arguments = alloca [2 x i64], i64 %pairs
  %table = call ptr @data(ptr %self)
  br label %next
next:
  %at = phi i64 [0, %entry], [%following, %put]
  %more = icmp slt i64 %at, %count
  br i1 %more, label %look, label %room
look:
  %object.at = getelementptr ptr, ptr %objects, i64 %at
  %object = load ptr, ptr %object.at
  %type.at = getelementptr i8, ptr %object, i64 $TYPE
  %type = load i64, ptr %type.at
  %inside = getelementptr i8, ptr %object, i64 $HEADER
  %is.array = icmp eq i64 %type, $NDARRAY
  br i1 %is.array, label %array, label %put
array:
  %elements = load ptr, ptr %inside
  %flags.at = getelementptr i8, ptr %inside, i64 48
  %flags = load i32, ptr %flags.at
  %needed = and i32 %flags, 257 ; C_CONTIGUOUS and ALIGNED
  %fit = icmp eq i32 %needed, 257
  br i1 %fit, label %put, label %otherwise
put:
  %address = phi ptr [%inside, %look], [%elements, %array]
  %following = add i64 %at, 1
  %slot = getelementptr [2 x i64], ptr %arguments, i64 %following
  store ptr %address, ptr %slot
  %pitch.slot = getelementptr i64, ptr %slot, i64 1
  store i64 0, ptr %pitch.slot
  br label %next
room:
  %bytes.at = getelementptr i64, ptr %table, i64 1
  %bytes = load i64, ptr %bytes.at
  %large = icmp sgt i64 %bytes, 4096
  br i1 %large, label %allocate, label %run
allocate:
  %padded = add i64 %bytes, 64
  %block = call ptr &PyMem_RawMalloc(i64 %padded)
  %number = ptrtoint ptr %block to i64
  %past = add i64 %number, 63
  %line = and i64 %past, -64
  %aligned = inttoptr i64 %line to ptr
  %got = icmp ne i64 %number, 0
  br i1 %got, label %run, label %otherwise
run:
  %scratch = phi ptr [%small, %room], [%aligned, %allocate]
  %owned = phi ptr [null, %room], [%block, %allocate]
  store i64 0, ptr %scratch
  store ptr %scratch, ptr %arguments
  %steps.at = getelementptr i64, ptr %arguments, i64 1
  store i64 1, ptr %steps.at
  %step = load ptr, ptr %table
  %fixed = getelementptr i64, ptr %table, i64 4
  %long.at = getelementptr i64, ptr %table, i64 2
  %long = load i64, ptr %long.at
  %quick = icmp eq i64 %long, 0
  br i1 %quick, label %holding, label %releasing
holding:
  %held = call i32 %step(ptr %fixed, ptr %arguments)
  br label %ended
releasing:
  %thread = call ptr &PyEval_SaveThread()
  %released = call i32 %step(ptr %fixed, ptr %arguments)
  call void &PyEval_RestoreThread(ptr %thread)
  br label %ended
ended:
  %outcome = phi i32 [%held, %holding], [%released, %releasing]
  br i1 %large, label %free, label %report
free:
  call void &PyMem_RawFree(ptr %owned)
  br label %report
report:
  switch i32 %outcome, label %raised [i32 0, label %passed  i32 1, label %otherwise]
passed:
  %nothing = call ptr &PyTuple_New(i64 0)
  ret ptr %nothing
otherwise:
  %other.at = getelementptr i64, ptr %table, i64 3
  %other = load ptr, ptr %other.at
  %result = call ptr &PyObject_Vectorcall(ptr %other, ptr %objects, i64 %count, ptr null)
  ret ptr %result
raised:
  ret ptr null
}

; Its arguments are all arrays: the job, the scratch memory, the feeds and the results. The job is
; int64: the first row, the batches in a pass, the batch to begin at, the steps, the first result,
; the rows in a batch, and then for each other argument the bytes that it moves on for each row, for
; each result, and so for each step. Returns the steps taken.
define ptr @sweep(ptr %self, ptr %objects, i64 %count) nounwind {
entry:
  %table = call ptr @data(ptr %self)
  %object = load ptr, ptr %objects
  %job = call ptr @data(ptr %object)
  %head = load <6 x i64>, ptr %job, align 8
  %first.row = extractelement <6 x i64> %head, i32 0
  %period = extractelement <6 x i64> %head, i32 1
  %first.batch = extractelement <6 x i64> %head, i32 2
  %steps = extractelement <6 x i64> %head, i32 3
  %first.result = extractelement <6 x i64> %head, i32 4
  %rows = extractelement <6 x i64> %head, i32 5
  %slots = sub i64 %count, 1
  %places = getelementptr i64, ptr %job, i64 6
  %arguments = alloca [2 x i64], i64 %slots
  %count.at = getelementptr i64, ptr %arguments, i64 1
  %step = load ptr, ptr %table
  %fixed = getelementptr i64, ptr %table, i64 4
  %thread = call ptr &PyEval_SaveThread()
  %any = icmp sgt i64 %steps, 0
  br i1 %any, label %pass, label %end
pass:
  %before = phi i64 [0, %entry], [%after, %onward]
  %from = phi i64 [%first.batch, %entry], [0, %onward]
  %skipped = mul i64 %from, %rows
  %row = add i64 %first.row, %skipped
  %result = add i64 %first.result, %before
  br label %aim
aim:
  %at = phi i64 [0, %pass], [%following, %aim]
  %following = add i64 %at, 1
  %array.at = getelementptr ptr, ptr %objects, i64 %following
  %array = load ptr, ptr %array.at
  %elements = call ptr @data(ptr %array)
  %row.at = getelementptr [3 x i64], ptr %places, i64 %at, i64 0
  %step.at = getelementptr [3 x i64], ptr %places, i64 %at, i64 1
  %start = ptrtoint ptr %elements to i64
  %row.bytes = load i64, ptr %row.at
  %step.bytes = load i64, ptr %step.at
  %by.row = mul i64 %row, %row.bytes
  %by.step = mul i64 %result, %step.bytes
  %moved = add i64 %by.row, %by.step
  %address = add i64 %start, %moved
  %slot = getelementptr [2 x i64], ptr %arguments, i64 %at
  store i64 %address, ptr %slot
  %pitch.at = getelementptr [3 x i64], ptr %places, i64 %at, i64 2
  %pitch = load i64, ptr %pitch.at
  %pitch.slot = getelementptr i64, ptr %slot, i64 1
  store i64 %pitch, ptr %pitch.slot
  %others = icmp slt i64 %following, %slots
  br i1 %others, label %aim, label %run
run:
  %in.pass = sub i64 %period, %from
  %left = sub i64 %steps, %before
  %fewer = icmp slt i64 %left, %in.pass
  %now = select i1 %fewer, i64 %left, i64 %in.pass
  store i64 %now, ptr %count.at
  %outcome = call i32 %step(ptr %fixed, ptr %arguments)
  %passed = icmp eq i32 %outcome, 0
  br i1 %passed, label %onward, label %stopped
onward:
  %after = add i64 %before, %now
  %more = icmp slt i64 %after, %steps
  br i1 %more, label %pass, label %end
stopped:
  %scratch = load ptr, ptr %arguments
  %number.at = getelementptr i64, ptr %scratch, i64 1
  %number = load i64, ptr %number.at
  %reached = add i64 %before, %number
  br label %end
end:
  %last = phi i32 [0, %entry], [%outcome, %stopped], [0, %onward]
  %count.done = phi i64 [0, %entry], [%reached, %stopped], [%after, %onward]
  call void &PyEval_RestoreThread(ptr %thread)
  %is.raised = icmp eq i32 %last, 2
  br i1 %is.raised, label %raised, label %report
report:
  %taken = call ptr &PyLong_FromLongLong(i64 %count.done)
  ret ptr %taken
raised:
  ret ptr null
}

; Runs Python's signal handlers. Not 0 if one of them has raised an exception.
define i32 @poll() nounwind {
  %state = call i32 &PyGILState_Ensure()
  %raised = call i32 &PyErr_CheckSignals()
  call void &PyGILState_Release(i32 %state)
  ret i32 %raised
}
"""


class _Method(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_METH_FASTCALL = 0x80
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class Drivers(NamedTuple):
    code: Compiled
    once: _Method
    sweep: _Method
    poll: int


@cache
def drivers() -> Drivers:
    def address(found: re.Match[str]) -> str:
        function = ctypes.cast(getattr(ctypes.pythonapi, found[1]), ctypes.c_void_p)
        return f"inttoptr (i64 {function.value} to ptr)"

    text = re.sub(r"&(\w+)", address, _TEXT)
    text = re.sub(
        r"(%\w+) = call ptr @data\(ptr (%\w+)\)",
        r"\1.at = getelementptr i8, ptr \2, i64 $HEADER\n  \1 = load ptr, ptr \1.at",
        text,
    )
    for word, number in {
        "$HEADER": _HEADER,
        "$TYPE": _HEADER - 8,
        "$NDARRAY": id(np.ndarray),
    }.items():
        text = text.replace(word, str(number))
    code = Compiled([text], host())
    once, sweep = (_Method(b"kernel", code.address(x), _METH_FASTCALL) for x in ("once", "sweep"))
    made = Drivers(code, once, sweep, code.address("poll"))
    # Builtins that were made from these may outlive this module, as the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(made))
    return made


class _Table(np.ndarray[Any, Any]):
    keeps: Any


def builtin(method: _Method, table: Sequence[int], *keeps: Any) -> Callable[..., Any]:
    """A driver bound to its `self`. `keeps` are the objects that the table has addresses in."""
    array = np.array(table, np.int64).view(_Table)
    array.keeps = keeps
    function: Callable[..., Any] = _new_builtin(ctypes.addressof(method), array, None)
    return function
