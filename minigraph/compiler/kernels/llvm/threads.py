"""The machine code that shares a piece of work among threads, in a fraction of a microsecond.

Waking a thread takes longer than many a step. So each helper watches a mailbox of its own, and ends
once that has been empty for about a millisecond. Whichever thread comes first takes a part, so
nobody waits for a helper that has not begun.
"""

import ctypes
import os

from ....support.cores import MOST_THREADS
from .code import Index, Words, address_of

# A mailbox has its state, whether a helper watches it, its part's outcome, and the call to make.
# The first has no helper, and its state tells whether any caller is using the others.
_PITCH, _WATCHED, _OUTCOME, _CALL = 128, 8, 16, 24
_EMPTY, _POSTED, _TAKEN = 0, 1, 2
MAILBOX_BYTES = MOST_THREADS * _PITCH
_FIRST = "ptrtoint (ptr @mailboxes to i64)"
# A helper or a caller looks so often between offers of its core. A helper makes so many offers.
_LOOKS, _CALLERS_LOOKS, _OFFERS, _FOR_EVER = 2**13, 2**20, 400, 2**62


def share(code: Words, function: str, a: str, b: str, parts: str, allowed: str) -> Index:
    """Calls `function(a, b, part)` for each part, and gives the union of their outcomes."""

    def post(part: Index, _: object) -> None:
        box = code.plus(_FIRST, code.times(part, _PITCH))
        code.put(code.plus(box, _CALL), function, a, b, part)
        code.put(box, _POSTED)
        with code.when(code.exchange(watched := code.plus(box, _WATCHED), 0, 1)):
            helper = code.python("PyThread_start_new_thread", "ptrtoint (ptr @watch to i64)", box)
            with code.if_(helper, "eq", -1):
                code.put(watched, 0)

    def collect(part: Index, worst: list[str]) -> list[str]:
        _take(code, box := code.plus(_FIRST, code.times(part, _PITCH)))
        _wait(code, box, _EMPTY, _CALLERS_LOOKS, _FOR_EVER)
        return [code.let(f"or i64 {worst[0]}, {code.get(box, _OUTCOME)}")]

    def alone(part: Index, worst: list[str]) -> list[str]:
        return [code.let(f"or i64 {worst[0]}, {code.outcome(function, a, b, part)}")]

    with code.if_(allowed, "ne", 0), code.when(code.exchange(_FIRST, _EMPTY, _TAKEN)):
        code.loop(1, parts, 1, post)
        (worst,) = code.loop(1, parts, 1, collect, [("i64", code.outcome(function, a, b, 0))])
        code.put(_FIRST, _EMPTY)
        code.do(f"ret i64 {worst}")
    return code.loop(0, parts, 1, alone, [("i64", "0")])[0]


def watch(code: Words, box: str) -> Index:
    """The life of a helper."""

    def serve(*_: object) -> None:
        _wait(code, box, _POSTED, _LOOKS, _OFFERS)
        _take(code, box)

    code.loop(0, _FOR_EVER, 1, serve)
    return 0


def _take(code: Words, box: Index) -> None:
    with code.when(code.exchange(box, _POSTED, _TAKEN)):
        call = [code.get(box, _CALL + 8 * at) for at in range(4)]
        code.put(code.plus(box, _OUTCOME), code.outcome(*call))
        code.put(box, _EMPTY)


def _wait(code: Words, box: Index, state: int, looks: int, offers: int) -> None:
    """Goes on once the mailbox is in this state. A helper that has waited in vain ends here."""
    offer = ("SwitchToThread", ctypes.CDLL("kernel32")) if os.name == "nt" else ("sched_yield",)
    reached = code.fresh("b")

    def look(*_: object) -> None:
        there = code.let(f"icmp eq i64 {code.get(box)}, {state}")
        code.branch(there, reached, onward := code.fresh("b"))
        code.enter(onward)

    def round_of_looks(*_: object) -> None:
        code.loop(0, looks, 1, look)
        code.invoke(address_of(*offer))

    code.loop(0, offers, 1, round_of_looks)
    code.put(code.plus(box, _WATCHED), 0)
    code.do("ret i64 0")
    code.enter(reached)
