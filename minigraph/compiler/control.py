"""Specialises a graph's loops and branches. Their bodies become programs, with no effects."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import primitives as p
from ..control import loops
from ..control.bodies import Body, bodies_of
from ..core import DType, Tensor
from ..core.dtypes import bool_, int64
from ..core.errors import FAILURES
from . import residuals
from .program import ASSUMED, REQUIRED, Branch, CannotPlan, Carry, Loop, Node, Program, needed
from .sizes import Extent, hint

if TYPE_CHECKING:
    from .specialise import Specialiser

_MOST_ITERATIONS_UNROLLED, _MOST_NODES_UNROLLED = 12, 3000
# A node for each output of a loop or a branch, or None for one that the run does not need.
_Outputs: TypeAlias = list[Node | None]


def loop(run: "Specialiser", tensor: Tensor, inputs: Sequence[Node], attrs: Any) -> _Outputs:
    builder, (body,), (wanted, *others) = run.builder, bodies_of(tensor), inputs
    carries, length = attrs["carries"], attrs["length"]
    first_captured = carries + attrs["sequences"]
    scanned, captured = others[carries:first_captured], others[first_captured:]
    places = body.places(tensor.outputs, run.needed)
    if not carries and _worth_unrolling(body, [wanted, *scanned], length):
        return _unrolled(run, body.caller(run, places), wanted, scanned, captured)

    starts = [*others[:carries], *map(run.latest, tensor.writes)]
    counter = builder.source(p.PLACEHOLDER, (), int64)
    state = [builder.source(p.PLACEHOLDER, x.shape, x.dtype) for x in starts]
    rows = {builder.source(p.PLACEHOLDER, x.shape[1:], x.dtype): x for x in scanned}
    for node, parameter in zip([counter, *state[:carries], *rows], body.parameters):
        node.stands_for = parameter
    with _inside(run, counter) as checks:
        run.pending.update(zip(tensor.writes, state[carries:]))
        results = body.caller(run, places)(counter, *state[:carries], *rows, *captured)
        ends = [*(results[at] for at in range(carries)), *map(run.latest, tensor.writes)]
    for before, after, result in zip(state[:carries], ends, body.results):
        loops.check_carry(before.shape, after.shape, result)

    # Each output is known by its tensor, or by the variable that it is the new value of.
    last, stacked, taken = tensor.outputs[:carries], tensor.outputs[carries:-1], tensor.outputs[-1]
    stacks = {y: results[at] for at, y in enumerate(stacked, carries) if y in run.needed}
    every_carry = dict(zip([*last, *tensor.writes], map(Carry, starts, state, ends)))
    live = {*run.needed.intersection(last), *tensor.writes}
    if attrs["conditional"]:
        live.add(last[0])
    while True:
        kept = {y: carry for y, carry in every_carry.items() if y in live}
        roots = [*(x.next for x in kept.values()), *stacks.values()]
        reached = needed([*roots, *checks], lambda x: x.id < counter.id)
        used = set(reached)
        if not (more := {y for y, carry in every_carry.items() if carry.parameter in used} - live):
            break
        live |= more
    residuals.reuse(counter, wanted, rows, [*roots, *checks])
    reached = needed([*roots, *checks], lambda x: x.id < counter.id)
    rows = {row: rows[row] for row in reached if row in rows}
    parameters = [counter, *(x.parameter for x in kept.values()), *rows]
    # What is the same in every iteration is computed once, outside, unless it could fail there.
    inside = set(parameters)
    for node in reached:
        made_here = node.id >= counter.id and node.value is None
        if made_here and (node.primitive.can_fail or not inside.isdisjoint(node.inputs)):
            inside.add(node)
    program = _body(parameters, roots, checks, inside)

    limit, most = wanted, None
    if length is None:
        length = run.hints.room_for(tensor)
        if stacks:
            bytes_each = sum(x.nbytes for x in stacks.values())
            if length >= loops.most_iterations_kept(hint(bytes_each)):
                length = most = loops.most_iterations_kept(int(bytes_each))
            limit = wanted.apply(p.MINIMUM, length)
    kinds = {y: (x.start.shape, x.start.dtype) for y, x in kept.items()}
    kinds |= {y: ((length, *x.shape), x.dtype) for y, x in stacks.items()}
    if counts := taken in run.needed or limit is not wanted or not kinds:
        kinds[taken] = (), int64
    carried, how = [*kept.values()], (length, attrs["reverse"], attrs["conditional"])
    block = Loop([program], limit, counter, carried, rows, [*stacks.values()], counts, *how)
    given = [limit, *(x.start for x in carried), *rows.values(), *program.feeds[len(parameters) :]]
    outputs = _outputs(run, tensor, block, given, kinds)
    if limit is not wanted:
        finished = outputs[taken].apply(p.GREATER_EQUAL, wanted)
        if attrs["conditional"]:
            finished = finished.apply(p.OR, outputs[last[0]].apply(p.NOT))
        if most is None:
            builder.check(ASSUMED, finished)
        else:
            builder.check(REQUIRED, finished, problem=loops.too_many_iterations(most))
    return [*map(outputs.get, tensor.outputs)]


def _worth_unrolling(body: Body, given: Sequence[Node], length: Extent | None) -> bool:
    """A short map over constants is, as in a Jacobian by a few parameters. Written out, it folds
    those constants and can go by tiles, which makes it several times as fast."""
    if any(x.primitive is not p.CONSTANT for x in given):
        return False
    count = given[0].value.item()
    few = 0 < count <= _MOST_ITERATIONS_UNROLLED and count * len(body.nodes) <= _MOST_NODES_UNROLLED
    return few and count == length and not any(map(bodies_of, body.nodes))


def _unrolled(
    run: "Specialiser",
    call: Callable[..., dict[int, Node]],
    count: Node,
    scanned: Sequence[Node],
    captured: Sequence[Node],
) -> _Outputs:
    stacks: dict[int, list[Node]] = defaultdict(list)
    tensor = run.builder.origin
    for number in range(count.value):
        rows = [x.apply(p.INDEX, key=(number,)) for x in scanned]
        for at, x in call(run.builder.size(number, int64), *rows, *captured).items():
            stacks[at].append(x.reshaped((1, *x.shape)))
    if any(len({x.shape for x in rows}) > 1 for rows in stacks.values()):
        raise CannotPlan
    joined = {at: rows[0].apply(p.CONCAT, *rows[1:], axis=0) for at, rows in stacks.items()}
    return [*map(joined.get, range(len(tensor.outputs) - 1)), count]


def branch(run: "Specialiser", tensor: Tensor, inputs: Sequence[Node]) -> _Outputs:
    (condition, *arguments), bodies = inputs, bodies_of(tensor)
    places = bodies[0].places(tensor.outputs, run.needed)
    if condition.primitive is p.CONSTANT:
        results = bodies[0 if condition.value else 1].caller(run, places)(*arguments)
        return [results.get(at) for at in range(len(tensor.outputs))]
    first, sides = run.builder.source(p.PLACEHOLDER, (), bool_), []
    for body in bodies:
        with _inside(run, first) as checks:
            results = body.caller(run, places)(*arguments)
            read = {y: results[at] for at, y in enumerate(tensor.outputs) if y in run.needed}
            sides.append((read | {x: run.latest(x) for x in tensor.writes}, checks))
    for y, a in sides[0][0].items():
        if a.shape != (b := sides[1][0][y]).shape:
            if y not in set(tensor.outputs[bodies[0].first_residual :]):
                raise CannotPlan
            # One side gives the value, and the other's blank is a scalar or has sizes of 0.
            shape = tuple(n or m for m, n in zip(a.shape, b.shape)) or a.shape or b.shape
            zeros = run.builder.size(0, a.dtype).apply(p.BROADCAST, shape=shape)
            sides[0][0][y], sides[1][0][y] = (x if x.shape == shape else zeros for x in (a, b))
    programs = []
    for read, checks in sides:
        reached = needed([*read.values(), *checks], lambda x: x.id < first.id)
        inside = {x for x in reached if x.id >= first.id and x.value is None}
        programs.append(_body([], [*read.values()], checks, inside))
    kinds = {y: (x.shape, x.dtype) for y, x in sides[0][0].items()}
    given = [condition, *(x for program in programs for x in program.feeds)]
    return [*map(_outputs(run, tensor, Branch(programs), given, kinds).get, tensor.outputs)]


def _body(
    parameters: list[Node], results: list[Node], checks: list[Node], inside: set[Node]
) -> Program:
    reached = needed([*results, *checks], lambda x: x not in inside)
    return Program([*parameters, *(x for x in reached if x not in inside)], results, checks=checks)


@contextmanager
def _inside(run: "Specialiser", first: Node) -> Iterator[list[Node]]:
    """Keeps a body's checks, errors and updates from reaching what is outside it."""
    outer = run.pending, run.builder.checks, run.first_inner_id, run.builder.origin
    run.pending, run.builder.checks = dict(run.pending), []
    run.first_inner_id = min(run.first_inner_id, first.id)
    try:
        with run.builder.apart():
            yield run.builder.checks
    except FAILURES:
        if run.symbols:
            raise  # It may fail at these sizes alone, and they will get a plan of their own.
        raise CannotPlan from None  # It is an error only if the body runs.
    finally:
        run.pending, run.builder.checks, run.first_inner_id, run.builder.origin = outer


def _outputs(
    run: "Specialiser",
    tensor: Tensor,
    block: Loop | Branch,
    inputs: Sequence[Node],
    kinds: Mapping[Tensor, tuple[tuple[Extent, ...], DType]],
) -> dict[Tensor, Node]:
    nodes = run.builder.several(tensor.primitive, inputs, {}, kinds.values())
    for node in nodes:
        node.block = block
    outputs = dict(zip(kinds, nodes))
    run.pending.update({variable: outputs[variable] for variable in tensor.writes})
    if any(body.checks for body in block.bodies):
        run.builder.checks.append(nodes[0])
    return outputs
