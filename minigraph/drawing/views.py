"""From fetches to a picture: choose a view, and turn it into a `Diagram`."""

from typing import Any, Literal

from .. import primitives as p
from ..core import Tensor, Variable
from ..core.context import session_or_default
from ..core.errors import InvalidArgumentError
from ..core.graph import ancestors
from ..gradcheck.replica import Replica, read_feeds
from ..ops.graphs import graph_of
from ..session import Session
from ..session.fetches import as_tensor
from ..support.arguments import listed
from ..support.nests import leaves
from .backward import passes_shown, with_their_passes
from .diagram import Diagram
from .graph_view import graph_diagram
from .picture import Picture
from .plan_view import plan_diagram
from .python_names import python_names
from .shown import Shown
from .unrolled import Unrolled

MAX_NODES, MAX_CARDS, MAX_SPAN = 20_000, 500, 25_000


def draw(
    fetches: Any,
    feed_dict: Any = None,
    *,
    session: Session | None = None,
    gradients: Any = False,
    collapse: Any = None,
    depth: int | None = None,
    direction: Literal["LR", "TB"] | None = None,
    gradient_nodes: bool = False,
    unroll: bool = False,
    plan: bool = False,
) -> Picture:
    """A picture of `fetches` and all they depend on. Neither graph nor Session is changed.

    `gradients=True` adds the backward pass to the trainable variables, and a list of tensors the
    pass to those. With a `session` or a `feed_dict`, each card shows its value. `collapse` names
    scopes to draw as one card, or is True for all or False for none, and `depth` is how many levels
    of scopes are open. `direction` is left to right or top to bottom. `gradient_nodes` gives each
    op of a backward pass a card, and `unroll` each iteration of a loop a box. `plan=True` shows
    what the Session compiled in place of the graph.
    """
    items = leaves(fetches)
    graph = graph_of(items) if session is None else session.graph
    tensors = [as_tensor(item, graph, "fetch") for item in items]
    if not tensors:
        raise InvalidArgumentError("There is nothing to draw: pass a tensor or a list of them.")
    if direction not in ("LR", "TB", None):
        raise InvalidArgumentError(f'direction is "LR" or "TB", not {direction!r}.')
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise InvalidArgumentError(f"depth is a whole number from 0 up, not {depth!r}.")
    fed = read_feeds(feed_dict, graph)
    _refuse_past(len(ancestors(tensors, fed)), MAX_NODES, "nodes")
    if plan:
        if gradients is not False or (collapse, depth) != (None, None) or gradient_nodes or unroll:
            raise InvalidArgumentError("A plan is drawn as it is, with no option but `direction`.")
        diagram = _within_limits(plan_diagram(session_or_default(session).plan(items, feed_dict)))
        return Picture(lambda depth: diagram, diagram, direction)
    nodes = with_their_passes(tensors, fed)
    xs = _differentiated_by(gradients, nodes)
    replica, with_values = Replica([*nodes, *xs], fed), session is not None or feed_dict is not None
    if with_values or unroll:
        replica.start_from(session, fed)
    if unroll:
        replica = Unrolled([*nodes, *xs], fed, replica)
    fetches = [replica[x] for x in tensors]
    floats = [y for y in fetches if xs and y.dtype.kind == "f"]
    ys = [y for y in floats if y.role == "forward"] or floats
    backward = passes_shown(fetches, ys, [replica[x] for x in xs])
    in_passes, values = [x for each in backward[0] for x in each.tensors()], {}
    if with_values:
        values = replica.values([*(replica[x] for x in nodes), *in_passes], replica.feed)
    assigned, originals = python_names(graph, replica.copies), replica.originals
    names = dict.fromkeys(getattr(replica, "states", ()), "state")
    names |= {copy: assigned[x] for copy, x in originals.items() if x in assigned}
    fetches, passes = (fetches + in_passes, None) if gradient_nodes else (fetches, backward)
    collapse, depth = (None, 0) if collapse is True else (collapse, depth)

    def view(depth: int | None) -> Diagram:
        shown = Shown(fetches, passes, values, originals, names, collapse, depth)
        return _within_limits(graph_diagram(shown))

    return Picture(view, view(depth), direction)


def _differentiated_by(gradients: Any, nodes: list[Tensor]) -> list[Tensor]:
    if gradients is False:
        return []
    if gradients is not True:
        return [as_tensor(x, nodes[0].graph, "member of `gradients`") for x in listed(gradients)]
    floats = [x for x in nodes if x.dtype.kind == "f"]
    return (
        [x for x in floats if isinstance(x, Variable) and x.trainable]
        or [x for x in floats if x.primitive in (p.VARIABLE, p.PLACEHOLDER, p.DEFAULT)]
        or [x for x in floats if x.primitive is p.CONSTANT]
    )


def _within_limits(diagram: Diagram) -> Diagram:
    _refuse_past(len(diagram.cards), MAX_CARDS, "cards")
    _refuse_past(diagram.extent()[1], MAX_SPAN, "columns crossed by its arrows")
    return diagram


def _refuse_past(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InvalidArgumentError(
            f"This picture would have {size:,} {what}, and the limit is {limit:,}. Draw a tensor "
            "that depends on less, or build the parts inside name_scope(), so that each can be "
            "collapsed. summary.FileWriter shows a graph of any size in TensorBoard."
        )
