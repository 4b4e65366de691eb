"""The Python name that a tensor was assigned to, read from the bytecode that built it.

A node only keeps the instruction that was running, so a graph that is never drawn pays no more.
"""

import dis
import os
import re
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
    last, names = {x.defined_at: _stem(x.label) for x in built}, {}
    for x in (x for x in nodes if last.get(x.defined_at) == _stem(x.label)):
        targets = (_target(*call) for call in x.defined_at.calls)
        name = next((each for each in targets if each != _RETURNED), "")
        label = x.label.rpartition("/")[0] if bodies_of(x) else x.label
        if name.isidentifier() and x.primitive is not p.GROUP and is_default(label, x):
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
    stem, steps = _stem(label).rpartition("/")[2], _instructions(node.defined_at.calls[0][0])
    line = [x for x in steps if x.positions and x.positions.lineno == node.defined_at.line]
    if any(x.opname == "LOAD_CONST" and x.argval == stem for x in line):
        return False
    words = (str(x.argval).replace("_", "") for x in line if x.opcode in dis.hasname)
    by_function = len(stem) > 2 and any(x.startswith(stem.replace("_", "").lower()) for x in words)
    return by_function or stem == node.primitive.name


def _stem(label: str) -> str:
    return re.sub(r"_\d+(?=/|$)", "", label)


@lru_cache(16)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [*dis.get_instructions(code)]


def _target(code: CodeType, offset: int) -> str:
    """Follows the value of the instruction at `offset` on the stack, until something takes it."""
    steps, above = [] if code.co_filename.startswith(_OURS) else _instructions(code), 0
    later = [step for step in steps if step.offset > offset and step.opname not in _IDLE]
    # In Python 3.11 a PRECALL may make the call itself.
    later = later[any(step.offset == offset and step.opname == "PRECALL" for step in steps) :]
    for at, (op, value) in enumerate((step.opname, step.argval) for step in later):
        effect = dis.stack_effect(later[at].opcode, later[at].arg)
        if op == "STORE_ATTR" and above == 1:
            return str(value)
        if op.startswith(("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")):
            # Since Python 3.13 one instruction may store two names, or store one and load one.
            if above < op.count("STORE"):
                return str(value[above] if isinstance(value, tuple) else value)
        elif op == "SWAP":
            above = {0: value - 1, value - 1: 0}.get(above, above)
        elif _REPACKING in ([x.opname for x in later[k : k + 2]] for k in (at - 1, at)):
            above = value - 1 - above if op == "BUILD_TUPLE" else above
        elif op == "JUMP_FORWARD" and not above:
            return _target(code, value - 1)
        elif op.startswith(("RETURN", "JUMP", "POP_JUMP")) or above + effect <= 0:
            return _RETURNED if op == "RETURN_VALUE" and not above else ""
        above += effect
    return ""
