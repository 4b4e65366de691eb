"""A diagram in Graphviz's DOT language.

Users' text appears only inside HTML-like labels, escaped. Nodes are known by number.
"""

import html
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import graphviz

from .diagram import Arrow, Card, Diagram, Entry, Kind

_FONT, _GREY, _BACKWARD, _UPDATE, _ALARM = "Helvetica", "#5f6b76", "#b8400a", "#6a3fb5", "#c4001a"

# The fill, the border, and the table's style. Kinds differ in more than colour.
_LOOKS: dict[Kind, tuple[str, str, str]] = {
    "placeholder": ("#dcecfb", "#2a6fb0", 'style="rounded,dashed" border="2"'),
    "variable": ("#dcf3dc", "#2e7d32", 'style="rounded" border="3"'),
    "constant": ("#eeeeee", "#eeeeee", 'border="1"'),
    "op": ("#ffffff", _GREY, 'style="rounded" border="1"'),
    "scope": ("#e9edf2", _GREY, 'border="3"'),
    "update": ("#ebe2fb", _UPDATE, 'border="1"'),
    "gradient": ("#ffeadb", _BACKWARD, 'style="rounded" border="1"'),
}
_ARROWS = {
    "value": {"color": _GREY},
    "size": {"color": _GREY, "style": "dotted"},
    "gradient": {"color": _BACKWARD, "penwidth": "1.5"},
    "update": {"color": _UPDATE, "style": "dashed"},
}


def to_dot(diagram: Diagram) -> str:
    dot = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "fontname": _FONT, "nodesep": "0.3", "ranksep": "0.25"},
        node_attr={"shape": "plain", "fontname": _FONT, "fontsize": "12"},
        edge_attr={"fontname": _FONT, "fontsize": "10", "fontcolor": _GREY, "arrowsize": "0.7"},
    )
    # Without these two, the layout of a tangled graph can go on polishing for minutes.
    dot.attr(nslimit="4", mclimit="0.5", pad="0.15", label=_legend(diagram.cards))
    names = {card: f"n{at}" for at, card in enumerate(diagram.cards)}
    numbers = count()

    def fill(graph: graphviz.Digraph, cards: Sequence[Card], depth: int) -> None:
        boxes = defaultdict(list)
        for card in cards:
            if len(card.boxes) > depth:
                boxes[card.boxes[depth]].append(card)
            else:
                graph.node(names[card], _label(card))
        for title, inside in boxes.items():
            with graph.subgraph(name=f"cluster_{next(numbers)}") as box:
                box.attr(label=f"<{_text(title)}>", labeljust="l", labelloc="t", fontcolor=_GREY)
                box.attr(
                    style="rounded,filled", color="#b9c2cb", fillcolor="#f7f9fb", fontsize="13"
                )
                fill(box, inside, depth + 1)

    fill(dot, diagram.cards, 0)
    for arrow in diagram.arrows:
        left, right = (_port(card, arrow) for card in (arrow.left, arrow.right))
        dot.edge(
            f"{names[arrow.left]}:{left}:e",
            f"{names[arrow.right]}:{right}:w",
            f" {arrow.label} " if arrow.label else None,
            dir="back" if arrow.leftward else None,
            **_ARROWS[arrow.kind],
        )
    return str(dot.source)


def _port(card: Card, arrow: Arrow) -> str:
    return "gradient0" if arrow.kind == "gradient" and card.gradients else "value"


def _label(card: Card) -> str:
    fill, border, style = _LOOKS[card.kind]
    rows = [_row(card.entry, "value", "black", None)]
    for at, entry in enumerate(card.gradients):
        rows.append(_row(entry, f"gradient{at}", _BACKWARD, _LOOKS["gradient"][0]))
    return f"<{_table(card.kind, ''.join(rows))}>"


def _table(kind: Kind, rows: str) -> str:
    fill, border, style = _LOOKS[kind]
    return (
        f'<table {style} color="{border}" bgcolor="{fill}" cellborder="0" cellspacing="2" '
        f'cellpadding="4">{rows}</table>'
    )


def _row(entry: Entry, port: str, ink: str, fill: str | None) -> str:
    lines = [f"<b>{_text(entry.title)}</b>", *map(_text, textwrap.wrap(entry.formula, 34))]
    if entry.first_non_finite:
        ink, fill = "white", _ALARM
    if entry.value:
        colour = "white" if entry.first_non_finite else "#0b4f9e"
        lines.append(f'<font color="{colour}">{_text(entry.value)}</font>')
    if entry.first_non_finite:
        lines.append("<b>first NaN or infinity</b>")
    background = f' bgcolor="{fill}"' if fill else ""
    text = "<br/>".join(lines)
    return f'<tr><td port="{port}"{background}><font color="{ink}">{text}</font></td></tr>'


def _legend(cards: Sequence[Card]) -> str:
    kinds = {card.kind for card in cards} | {"gradient" for card in cards if card.gradients}
    cells = [
        _table(kind, f'<tr><td><font point-size="10">{kind}</font></td></tr>')
        for kind in _LOOKS
        if kind in kinds
    ]
    row = "".join(f"<td>{cell}</td>" for cell in cells)
    return f'<<table border="0" cellspacing="4"><tr>{row}</tr></table>>'


def _text(text: str) -> str:
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    # Graphviz reads \N and its like even in these labels.
    return html.escape(visible).replace("\\", "\\\\") or " "
