"""A diagram in Graphviz's DOT language.

Users' text appears only inside HTML-like labels, escaped. Nodes are known by number. What a slide
does not show yet is laid out too, but is invisible, so that nothing moves from one to the next.
"""

import html
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import graphviz

from .diagram import Card, Diagram, Entry, Grid, Kind

_FONT, _WIDTH = "Helvetica", 25
_GREY, _VALUE, _BACKWARD, _UPDATE, _ALARM = "#5f6b76", "#0b4f9e", "#b8400a", "#6a3fb5", "#c4001a"
_SHARE, _NOW, _PALE = "#fff6ef", "#ffe27a", "#9aa4ad"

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
_BOX = {"style": "rounded,filled", "color": "#b9c2cb", "fillcolor": "#5f6b760f", "fontsize": "13"}

# Curving long arrows round each other can take Graphviz a hundred times as long.
_MAX_CURVED_SPAN = 600
# With more, a picture that runs from left to right is too wide for a page.
_MAX_COLUMNS = 7


def to_dot(diagram: Diagram, step: int | None, direction: str | None) -> str:
    """The slide for one `step` of the backward pass, or with None, the whole picture."""
    now, (columns, span) = math.inf if step is None else step, diagram.extent()
    direction = direction or ("LR" if columns <= _MAX_COLUMNS else "TB")
    dot = graphviz.Digraph(
        graph_attr={"rankdir": direction, "fontname": _FONT, "nodesep": "0.2", "ranksep": "0.4"},
        node_attr={"shape": "plain", "fontname": _FONT, "fontsize": "12"},
        edge_attr={"fontname": _FONT, "fontsize": "10", "fontcolor": _GREY, "arrowsize": "0.7"},
    )
    # Without these two, the layout of a tangled graph can go on polishing for minutes.
    dot.attr(nslimit="4", mclimit="0.5")
    dot.attr(splines="spline" if span <= _MAX_CURVED_SPAN else "line", pad="0.15", fontsize="11")
    dot.attr(label=_legend(diagram, step, "→←" if direction == "LR" else "↓↑"))
    names, numbers = {card: f"n{at}" for at, card in enumerate(diagram.cards)}, count()

    def from_step(*parts: Entry | None) -> dict[str, str]:
        """The sliders of a page go by these tooltips."""
        due = max(part.step for part in parts if part)
        look = {"tooltip": f"step {due}"} if due else {}
        return look | {"style": "invis"} if due > now else look

    def fill(graph: graphviz.Digraph, cards: Sequence[Card], depth: int) -> None:
        boxes = defaultdict(list)
        for card in cards:
            if len(card.boxes) > depth:
                boxes[card.boxes[depth]].append(card)
            else:
                graph.node(names[card], _label(card, now), **from_step(card.entry))
        for (_, title), inside in boxes.items():
            with graph.subgraph(name=f"cluster_{next(numbers)}", graph_attr=_BOX) as box:
                box.attr(label=f"<{_text(title)}>", labeljust="l", labelloc="t", fontcolor=_GREY)
                box.attr(margin="5")
                fill(box, inside, depth + 1)

    fill(dot, diagram.cards, 0)
    for left, right, kind, leftward, label, ends in diagram.arrows:
        tail, head = names[left], names[right]
        if direction == "LR":  # From above or below, no arrow can reach a compartment.
            tail += f":p{_entries(left).index(ends[0] or left.entry)}:e"
            head += f":p{_entries(right).index(ends[1] or right.entry)}:w"
        look = _ARROWS[kind] | from_step(left.entry, right.entry, *ends)
        if ends[0] and ends[0].step == now:
            look["penwidth"] = "3"
        dot.edge(tail, head, label and f" {label} ", dir="back" if leftward else None, **look)
    return str(dot.source)


def _entries(card: Card) -> list[Entry]:
    """From top to bottom, where contributions stand above their sum."""
    gradients = (x for each in card.gradients.values() for x in (*each.contributions, each))
    return [card.entry, *gradients]


def _label(card: Card, now: float) -> str:
    rows = []
    for at, entry in enumerate(_entries(card)):
        is_part = at and entry not in card.gradients.values()
        title = f"<i>{_text(entry.title)}</i>" if is_part else f"<b>{_text(entry.title)}</b>"
        fill = _NOW if entry.step == now else _SHARE if is_part else _LOOKS["gradient"][0]
        fill = _ALARM if entry.first_non_finite else fill if at else ""
        hidden = entry.step > now
        look = f' bgcolor="{fill}"' if fill and not hidden else ""
        # Graphviz drops the tooltip of a cell that has no target.
        look += f' tooltip="step {entry.step}" target="_self"' if at else ""
        lines = _lines(entry, title, _BACKWARD if at else "black", hidden)
        rows.append(f'<tr><td port="p{at}"{look}>{lines}</td></tr>')
    return f"<{_frame(card.kind, ''.join(rows))}>"


def _frame(kind: Kind, rows: str) -> str:
    fill, border, style = _LOOKS[kind]
    return (
        f'<table {style} color="{border}" bgcolor="{fill}" cellborder="0" cellspacing="2" '
        f'cellpadding="3">{rows}</table>'
    )


def _lines(entry: Entry, title: str, ink: str, hidden: bool) -> str:
    """A hidden entry keeps a pale title, as a blank to be filled in."""
    ink, value_ink = ("white", "white") if entry.first_non_finite else (ink, _VALUE)
    cells = [_inked(_text(line), ink) for line in _wrapped(entry.formula)]
    if entry.remark:
        cells += [_inked(f"<i>{_text(line)}</i>", ink) for line in _wrapped(entry.remark)]
    if isinstance(entry.value, str):
        cells += [_inked(_text(line), value_ink) for line in entry.value.splitlines()]
    else:
        cells.append(_matrix(entry.value, value_ink))
    if entry.first_non_finite:
        cells.append(_inked("<b>first NaN or infinity</b>", ink))
    below = [_column(cells, hidden)] if cells else []
    return _column([_inked(title, _PALE if hidden else ink), *below])


def _column(cells: Sequence[str], hidden: bool = False) -> str:
    return _bare_table("".join(f"<tr><td>{cell}</td></tr>" for cell in cells), 1, hidden)


def _inked(text: str, ink: str) -> str:
    return f'<font color="{ink}">{text}</font>'


def _matrix(grid: Grid, ink: str) -> str:
    rows = ["".join(f'<td align="right">{_inked(f" {x} ", ink)}</td>' for x in row) for row in grid]
    tall = f'rowspan="{len(rows)}"'
    bracket = f'<td {tall} width="4" border="1" color="{ink}" sides="{{}}tb"></td>'
    # Graphviz shares spare width among all columns. Empty ones take most, to keep numbers close.
    margin = f"<td {tall}></td>" * 8
    rows[0] = margin + bracket.format("l") + rows[0] + bracket.format("r") + margin
    return _bare_table("".join(f"<tr>{row}</tr>" for row in rows), 0)


def _wrapped(formula: str) -> list[str]:
    """Lines of about even length, which break before an operator and never after one."""
    glued = re.sub(r"(?<!\S)([=+−×/@]) ", "\\1\N{NO-BREAK SPACE}", formula)
    width = len(glued) // (len(glued) // _WIDTH + 1) + 4
    lines = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def _bare_table(rows: str, padding: int, hidden: bool = False) -> str:
    style = ' style="invis"' * hidden
    return f'<table border="0" cellspacing="0" cellpadding="{padding}"{style}>{rows}</table>'


def _legend(diagram: Diagram, step: int | None, arrows: str) -> str:
    kinds = {card.kind for card in diagram.cards}
    cells = [_frame(kind, f"<tr><td>{kind}</td></tr>") for kind in _LOOKS if kind in kinds]
    if any(card.gradients for card in diagram.cards):
        cells.append(f'<font color="{_GREY}">{arrows[0]} values go forward</font>')
        cells.append(f'<font color="{_BACKWARD}">{arrows[1]} gradients come back</font>')
    row = "".join(f"<td>{cell}</td>" for cell in cells)
    if step is not None:
        row += f'<td width="110"><b>step {step} of {diagram.last_step}</b></td>'
    return f"<{_bare_table(f'<tr>{row}</tr>', 5)}>"


def _text(text: str) -> str:
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    # Graphviz reads \N and its like even in these labels.
    return html.escape(visible).replace("\\", "\\\\") or " "
