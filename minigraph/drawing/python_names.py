"""The Python name that a tensor was assigned to, read from the bytecode that built it.

A node only keeps the instruction that was running, so a graph that is never drawn pays no more.
"""

import dis
import os
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from types import CodeType

from .. import primitives as p
from ..control.bodies import bodies_of
from ..core import Tensor, Variable
from ..core.graph import Graph

_OURS, _RETURNED = os.path.dirname(os.path.dirname(__file__)) + os.sep, "return"
# These leave a value where it is on the stack, or a copy of it.
_IDLE = ("EXTENDED_ARG", "NOP", "COPY")
_REPACKING = ["BUILD_TUPLE", "UNPACK_SEQUENCE"]  # Together they reverse the values.


def python_names(graph: Graph, nodes: Iterable[Tensor]) -> dict[Tensor, str]:
    """For those of `nodes` that were assigned to a name, and were not given a `name=`."""
    # One call may build many nodes, and returns the last. In a loop it returns several like that.
    initializers = {x.initializer.node for x in graph.nodes if isinstance(x, Variable)}
    built = (x for x in graph.nodes if x.role == "forward" and x not in initializers)
    last = {x.defined_at: x for x in built}
    names = {}
    for x in nodes:
        result = last.get(x.defined_at)
        if result is not None and _stem(x.label) == _stem(result.label):
            unnamed = is_default(x.label.rpartition("/")[0] if bodies_of(x) else x.label, x)
            calls = (
                call for call in x.defined_at.calls if not call[0].co_filename.startswith(_OURS)
            )
            targets = (_target(*call) for call in calls)
            name = next((each for each in targets if each != _RETURNED), None)
            if name and name.isidentifier() and unnamed and x.primitive is not p.GROUP:
                names[x] = name
    return names


def told_apart(names: dict[Tensor, str], among: Iterable[Tensor]) -> dict[Tensor, str]:
    """`names`, with a number after each that is not the only one of its kind."""
    uses, numbered = Counter(names.get(x, x.label) for x in among), {}
    for x in (x for x in names if uses[names[x]] > 1):
        numbered[x] = next(new for n in count(1) if (new := f"{names[x]}_{n}") not in uses)
        uses[numbered[x]] += 1
    return names | numbered


def is_default(label: str, node: Tensor) -> bool:
    """Whether minigraph chose this label or scope. It goes by the op, or the function called."""
    stem = _stem(label).rpartition("/")[2]
    codes = [code for code, _ in node.defined_at.calls[:1] if stem not in code.co_consts]
    called = (name.replace("_", "") for code in codes for name in code.co_names)
    by_function = len(stem) > 2 and any(x.startswith(stem.replace("_", "").lower()) for x in called)
    return bool(codes) and (stem == node.primitive.name or by_function)


def _stem(label: str) -> str:
    return re.sub(r"_\d+(?=/|$)", "", label)


@lru_cache(16)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [*dis.get_instructions(code)]


def _target(code: CodeType, offset: int) -> str | None:
    """Follows the value of the instruction at `offset` on the stack, until something takes it."""
    steps, above = _instructions(code), 0
    start = bisect_right(steps, offset, key=lambda step: step.offset)
    start += steps[start - 1].opname == "PRECALL"  # In Python 3.11 that may make the call itself.
    for at in range(start, len(steps)):
        op, arg, value = steps[at].opname, steps[at].arg or 0, steps[at].argval
        if op == "STORE_ATTR" and above == 1:
            return str(value)
        if op.startswith(("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")):
            # Since Python 3.13 one instruction may store two names, or store one and load one.
            if above < op.count("STORE"):
                return str(value[above] if isinstance(value, tuple) else value)
        elif op == "SWAP":
            above = {0: arg - 1, arg - 1: 0}.get(above, above)
        elif _REPACKING in ([x.opname for x in steps[k : k + 2]] for k in (at - 1, at)):
            above = arg - 1 - above if op == "BUILD_TUPLE" else above
            continue
        elif op == "JUMP_FORWARD" and not above:
            return _target(code, value - 2)
        elif op.startswith(("RETURN", "JUMP", "POP_JUMP")):
            return _RETURNED if op == "RETURN_VALUE" and not above else None
        elif op not in _IDLE and above + dis.stack_effect(steps[at].opcode, steps[at].arg) <= 0:
            return None
        above += 0 if op in _IDLE else dis.stack_effect(steps[at].opcode, steps[at].arg)
    return None
