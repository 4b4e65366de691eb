"""A diagram in Graphviz's DOT language.

Users' text appears only inside HTML-like labels, escaped. Nodes are known by number.
"""

import html
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import graphviz

from .diagram import Arrow, Card, Diagram, Entry, Kind

_FONT, _WIDTH = "Helvetica", 25
_GREY, _VALUE, _BACKWARD, _UPDATE, _ALARM = "#5f6b76", "#0b4f9e", "#b8400a", "#6a3fb5", "#c4001a"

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


def to_dot(diagram: Diagram, curved: bool) -> str:
    dot = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "fontname": _FONT, "nodesep": "0.3", "ranksep": "0.4"},
        node_attr={"shape": "plain", "fontname": _FONT, "fontsize": "12"},
        edge_attr={"fontname": _FONT, "fontsize": "10", "fontcolor": _GREY, "arrowsize": "0.7"},
    )
    # Without these two, the layout of a tangled graph can go on polishing for minutes.
    dot.attr(nslimit="4", mclimit="0.5")
    dot.attr(
        splines="spline" if curved else "line", pad="0.15", label=_legend(diagram), fontsize="11"
    )
    names = {card: f"n{at}" for at, card in enumerate(diagram.cards)}
    numbers = count()

    def fill(graph: graphviz.Digraph, cards: Sequence[Card], depth: int) -> None:
        boxes = defaultdict(list)
        for card in cards:
            if len(card.boxes) > depth:
                boxes[card.boxes[depth]].append(card)
            else:
                graph.node(names[card], _label(card))
        for (_, title), inside in boxes.items():
            with graph.subgraph(name=f"cluster_{next(numbers)}") as box:
                box.attr(label=f"<{_text(title)}>", labeljust="l", labelloc="t", fontcolor=_GREY)
                box.attr(
                    style="rounded,filled", color="#b9c2cb", fillcolor="#5f6b760f", fontsize="13"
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
    return f"gradient{arrow.gradient_of}" if arrow.gradient_of in card.gradients else "value"


def _label(card: Card) -> str:
    rows = [_compartment(card.entry, "value", "black", None)]
    for at, entry in card.gradients.items():
        rows.append(_compartment(entry, f"gradient{at}", _BACKWARD, _LOOKS["gradient"][0]))
    return f"<{_frame(card.kind, ''.join(rows))}>"


def _frame(kind: Kind, rows: str) -> str:
    fill, border, style = _LOOKS[kind]
    return (
        f'<table {style} color="{border}" bgcolor="{fill}" cellborder="0" cellspacing="2" '
        f'cellpadding="3">{rows}</table>'
    )


def _compartment(entry: Entry, port: str, ink: str, fill: str | None) -> str:
    lines = [
        (f"<b>{_text(entry.title)}</b>", ink),
        *((_text(line), ink) for line in _wrapped(entry.formula)),
    ]
    lines += [(_text(line), _VALUE) for line in entry.value.splitlines()]
    if entry.first_non_finite:
        lines = [(text, "white") for text, _ in [*lines, ("<b>first NaN or infinity</b>", "")]]
        fill = _ALARM
    rows = "".join(f'<tr><td><font color="{each}">{text}</font></td></tr>' for text, each in lines)
    background = f' bgcolor="{fill}"' if fill else ""
    return f'<tr><td port="{port}"{background}>{_bare_table(rows, 1)}</td></tr>'


def _wrapped(formula: str) -> list[str]:
    """Lines of about even length, which break before an operator and never after one."""
    glued = re.sub(r"(?<!\S)([=+−×/@]) ", "\\1\N{NO-BREAK SPACE}", formula)
    width = len(glued) // (len(glued) // _WIDTH + 1) + 4
    lines = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def _bare_table(rows: str, padding: int) -> str:
    return f'<table border="0" cellspacing="0" cellpadding="{padding}">{rows}</table>'


def _legend(diagram: Diagram) -> str:
    kinds = {card.kind for card in diagram.cards}
    cells = [_frame(kind, f"<tr><td>{kind}</td></tr>") for kind in _LOOKS if kind in kinds]
    if any(card.gradients for card in diagram.cards):
        cells.append(f'<font color="{_GREY}">→ values go forward</font>')
        cells.append(f'<font color="{_BACKWARD}">← gradients come back</font>')
    row = "".join(f"<td>{cell}</td>" for cell in cells)
    return f"<{_bare_table(f'<tr>{row}</tr>', 5)}>"


def _text(text: str) -> str:
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    # Graphviz reads \N and its like even in these labels.
    return html.escape(visible).replace("\\", "\\\\") or " "
