"""Turns a failure inside generated code into an error about the user's own graph."""

from collections.abc import Callable, Sequence
from traceback import walk_tb
from typing import Any

from .. import primitives as p
from ..errors import (
    DivergenceError,
    InvalidArgumentError,
    MinigraphError,
    ResourceExhaustedError,
)
from ..graph import Tensor
from ..shapes import show
from .program import Node, Program

# NumPy's LinAlgError is a ValueError.
FAILURES = (ValueError, MemoryError, DivergenceError)

# A tensor that has to be held whole may take this much. Feeds that go by tiles may be larger.
MAX_TENSOR_BYTES = 64 * 2**30

_HAVE_A_DOMAIN = (p.LOG, p.LOG1P, p.SQRT, p.DIVIDE, p.POWER, p.MOD, p.FLOOR_DIVIDE)


def check_size(shape: tuple[int, ...], nbytes: int, tensor: Tensor) -> None:
    if nbytes > MAX_TENSOR_BYTES:
        raise ResourceExhaustedError(
            f"A tensor of shape {show(shape)} would take {nbytes / 2**30:,.0f} GiB, and the limit "
            f"is {MAX_TENSOR_BYTES // 2**30} GiB. Check for a wrong size or an unintended "
            f"broadcast.{tensor.where()}"
        )


def located(error: Exception, tensor: Tensor) -> Exception:
    """`error` again, with the line that built `tensor`."""
    kind: type[Exception] = type(error)
    if isinstance(error, MemoryError):
        kind = ResourceExhaustedError
    elif not isinstance(error, MinigraphError):
        kind = InvalidArgumentError
    message = str(error) if "was built at" in str(error) else f"{error}{tensor.where()}"
    return kind(message)


def failed_node(error: Exception) -> Node | None:
    """The node on whose line of generated source `error` arose."""
    frames = walk_tb(error.__traceback__)
    nodes = [frame.f_globals.get("__nodes__", {}).get(line) for frame, line in frames]
    return next((node for node in reversed(nodes) if node), None)


def divergence(
    step: Node, program: Program, run: Callable[[Program], Sequence[Any]]
) -> DivergenceError:
    """Runs the failed step again to see which nodes are finite, then follows the others back."""
    guards = [node for node in program.nodes if node.primitive is p.STAY_FINITE]
    guard = next(node for node in guards if node.origin is step.origin)
    before = Program(program.feeds, guard.inputs[:1])
    floats = [x for x in (*before.feeds, *before.stored, *before.nodes) if x.dtype.kind == "f"]
    parts = {node: _parts_used(node) for node in floats}
    asked = list(dict.fromkeys([*floats, *(x for used in parts.values() for x, _ in used)]))
    checks = [x.apply(p.IS_FINITE).apply(p.MIN, axes=None, keepdims=False) for x in asked]
    finite = dict(zip(asked, run(Program(program.feeds, checks))))

    first = guard.inputs[0]
    while causes := [x for part, x in parts[first] if not finite[part]]:
        first = min(causes, key=lambda node: node.id)

    tensor = first.origin
    culprit = repr(tensor.name)
    if tensor.gradient_of is not None:
        while tensor.gradient_of is not None:
            tensor = tensor.gradient_of
        culprit = f"the gradient of {tensor.name!r}"
    if not first.inputs:
        cure = "It came in that way: look for NaN or infinity in your data."
    elif tensor.primitive in _HAVE_A_DOMAIN:
        cure = (
            f"Keep the input of {tensor.primitive.name} where it and its slope are finite, with "
            "where() or clip_by_value(), or use a loss that takes logits. If the variables had "
            "grown huge, lower the learning rate."
        )
    else:
        cure = "Lower the learning rate, or standardise the inputs."
    return DivergenceError(
        f"This step would make {step.origin.inputs[0].name!r} NaN or infinite, so no variable was "
        f"changed. The first value that was not finite is {culprit}. {cure}{tensor.where()}"
    )


def _parts_used(node: Node) -> list[tuple[Node, Node]]:
    """Each float input, after the part of it that `node` uses: `where` uses only what it takes."""
    if node.primitive is p.WHERE:
        condition, a, b = node.inputs
        return [(condition.apply(p.WHERE, a, 0), a), (condition.apply(p.WHERE, 0, b), b)]
    return [(x, x) for x in node.inputs if x.dtype.kind == "f"]
