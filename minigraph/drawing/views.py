"""From fetches to a picture: choose a view, and turn it into a `Diagram`."""

from typing import Any

from .. import primitives as p
from ..core import Tensor, Variable
from ..core.context import session_or_default
from ..core.errors import InvalidArgumentError
from ..core.graph import ancestors
from ..core.interpreter import Values
from ..gradcheck.replica import Replica, read_feeds, session_with_values
from ..ops.graphs import Graph, graph_of
from ..session import Session
from ..session.fetches import as_tensor
from ..support.arguments import listed
from ..support.nests import leaves
from .backward import passes_shown, with_their_passes
from .diagram import Diagram
from .graph_view import graph_diagram
from .picture import Picture
from .plan_view import plan_diagram
from .shown import Shown

MAX_NODES, MAX_CARDS, MAX_SPAN = 20_000, 500, 25_000


def draw(
    fetches: Any,
    feed_dict: Any = None,
    *,
    session: Session | None = None,
    gradients: Any = False,
    collapse: Any = None,
    plan: bool = False,
) -> Picture:
    """A picture of `fetches` and all they depend on. Neither graph nor Session is changed.

    `gradients=True` adds the backward pass to the trainable variables, and a list of tensors the
    pass to those. With a `session` or a `feed_dict`, each card shows its value. `collapse` names
    scopes to draw as one card, or is True for all or False for none. `plan=True` shows what the
    Session compiled in place of the graph.
    """
    items = leaves(fetches)
    graph = graph_of(items) if session is None else session.graph
    tensors = [as_tensor(item, graph, "fetch") for item in items]
    if not tensors:
        raise InvalidArgumentError("There is nothing to draw: pass a tensor or a list of them.")
    fed = read_feeds(feed_dict, graph)
    _refuse_past(len(ancestors(tensors, fed)), MAX_NODES, "nodes")
    if not plan:
        with_values = session is not None or feed_dict is not None
        diagram = _graph_diagram(graph, tensors, fed, with_values, session, gradients, collapse)
    elif gradients is not False or collapse is not None:
        raise InvalidArgumentError("A plan is drawn as it is, without `gradients` or `collapse`.")
    else:
        diagram = plan_diagram(session_or_default(session).plan(items, feed_dict))
    _refuse_past(len(diagram.cards), MAX_CARDS, "cards")
    _refuse_past(diagram.span(), MAX_SPAN, "columns crossed by its arrows")
    return Picture(diagram)


def _graph_diagram(
    graph: Graph,
    tensors: list[Tensor],
    fed: Values,
    with_values: bool,
    session: Session | None,
    gradients: Any,
    collapse: Any,
) -> Diagram:
    nodes = with_their_passes(tensors, fed)
    xs = _differentiated_by(gradients, nodes, graph)
    replica = Replica([*nodes, *xs], fed)
    fetches = [replica[x] for x in tensors]
    floats = [y for y in fetches if xs and y.dtype.kind == "f"]
    ys = [y for y in floats if y.role == "forward"] or floats
    passes, pass_of = passes_shown(fetches, ys, [replica[x] for x in xs])
    values: Values = {}
    if with_values:
        replica.start_from(session_with_values(graph, replica, fed, session))
        wanted = [*(replica[x] for x in nodes), *(x for each in passes for x in each.tensors())]
        values = replica.values(wanted, replica.feed)
    state = {replica[x] for x in nodes if isinstance(x, Variable) and x.optimizer}
    return graph_diagram(Shown(fetches, passes, pass_of, values, collapse, state))


def _differentiated_by(gradients: Any, nodes: list[Tensor], graph: Graph) -> list[Tensor]:
    if gradients is False:
        return []
    if gradients is not True:
        return [as_tensor(x, graph, "member of `gradients`") for x in listed(gradients)]
    floats = [x for x in nodes if x.dtype.kind == "f"]
    return (
        [x for x in floats if isinstance(x, Variable) and x.trainable]
        or [x for x in floats if x.primitive in (p.VARIABLE, p.PLACEHOLDER, p.DEFAULT)]
        or [x for x in floats if x.primitive is p.CONSTANT]
    )


def _refuse_past(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InvalidArgumentError(
            f"This picture would have {size:,} {what}, and the limit is {limit:,}. Draw a tensor "
            "that depends on less, or build the parts inside name_scope(), so that each can be "
            "collapsed. summary.FileWriter shows a graph of any size in TensorBoard."
        )
