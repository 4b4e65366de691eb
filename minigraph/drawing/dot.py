"""A diagram in Graphviz's DOT language.

Users' text appears only inside HTML-like labels, escaped. Nodes are known by number.
"""

import html
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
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


# Curving long arrows round each other can take Graphviz a hundred times as long.
_MAX_CURVED_SPAN = 600
# With more, a picture that runs from left to right is too wide for a page.
_MAX_COLUMNS = 7


class _Moment:
    """What one step of a backward pass shows. The rest is laid out too, but is invisible, so that
    nothing moves from one slide to the next. A `step` of None is the whole picture."""

    def __init__(self, diagram: Diagram, step: int | None) -> None:
        self.later: set[Entry | Card] = set()
        self.now: Entry | None = None
        self.caption = "" if step is None else f"step {step} of {diagram.last_step}"
        if step is not None and step <= len(diagram.steps):
            self.later = {*diagram.steps[step:], *(x for x in diagram.cards if x.uses_gradients)}
            self.now = diagram.steps[step - 1] if step else None


def to_dot(diagram: Diagram, step: int | None, direction: str | None) -> str:
    moment, (columns, span) = _Moment(diagram, step), diagram.extent()
    curved = span <= _MAX_CURVED_SPAN
    direction = direction or ("LR" if columns <= _MAX_COLUMNS else "TB")
    dot = graphviz.Digraph(
        graph_attr={"rankdir": direction, "fontname": _FONT, "nodesep": "0.3", "ranksep": "0.4"},
        node_attr={"shape": "plain", "fontname": _FONT, "fontsize": "12"},
        edge_attr={"fontname": _FONT, "fontsize": "10", "fontcolor": _GREY, "arrowsize": "0.7"},
    )
    # Without these two, the layout of a tangled graph can go on polishing for minutes.
    dot.attr(nslimit="4", mclimit="0.5")
    legend = _legend(diagram, moment.caption, "→←" if direction == "LR" else "↓↑")
    dot.attr(splines="spline" if curved else "line", pad="0.15", label=legend, fontsize="11")
    names = {card: f"n{at}" for at, card in enumerate(diagram.cards)}
    numbers = count()

    def fill(graph: graphviz.Digraph, cards: Sequence[Card], depth: int) -> None:
        boxes = defaultdict(list)
        for card in cards:
            if len(card.boxes) > depth:
                boxes[card.boxes[depth]].append(card)
            else:
                graph.node(names[card], _label(card, moment), style=_invisible([card], moment))
        for (_, title), inside in boxes.items():
            with graph.subgraph(name=f"cluster_{next(numbers)}") as box:
                box.attr(label=f"<{_text(title)}>", labeljust="l", labelloc="t", fontcolor=_GREY)
                box.attr(
                    style="rounded,filled", color="#b9c2cb", fillcolor="#5f6b760f", fontsize="13"
                )
                fill(box, inside, depth + 1)

    fill(dot, diagram.cards, 0)
    for arrow in diagram.arrows:
        ends = [names[card] for card in arrow[:2]]
        if direction == "LR":  # From above or below, no arrow can reach a compartment.
            ends = [*map("{}:{}:{}".format, ends, map(_port, arrow[:2], arrow.ends), "ew")]
        look = _ARROWS[arrow.kind].copy()
        if moment.now is not None and arrow.ends[0] is moment.now:
            look["penwidth"] = "3"
        if _invisible([*arrow[:2], *arrow.ends], moment):
            look["style"] = "invis"
        dot.edge(
            *ends,
            f" {arrow.label} " if arrow.label else None,
            dir="back" if arrow.leftward else None,
            **look,
        )
    return str(dot.source)


def _invisible(parts: Iterable[Card | Entry | None], moment: _Moment) -> str | None:
    return None if moment.later.isdisjoint(parts) else "invis"


def _entries(card: Card) -> list[Entry]:
    """From top to bottom, where contributions stand above their sum."""
    return [
        card.entry,
        *(x for each in card.gradients.values() for x in (*each.contributions, each)),
    ]


def _port(card: Card, entry: Entry | None) -> str:
    return f"p{0 if entry is None else _entries(card).index(entry)}"


def _label(card: Card, moment: _Moment) -> str:
    rows = []
    for at, entry in enumerate(_entries(card)):
        ink, fill = (_BACKWARD, _NOW if entry is moment.now else _SHARE) if at else ("black", "")
        title = f"<i>{_text(entry.title)}</i>"
        if not at or entry in card.gradients.values():
            title = f"<b>{_text(entry.title)}</b>"
            fill = _LOOKS["gradient"][0] if fill == _SHARE else fill
        hidden = entry in moment.later
        fill = _ALARM if entry.first_non_finite else fill
        background = f' bgcolor="{fill}"' if fill and not hidden else ""
        rows.append(
            f'<tr><td port="p{at}"{background}>{_lines(entry, title, ink, hidden)}</td></tr>'
        )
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


def _legend(diagram: Diagram, caption: str, arrows: str) -> str:
    kinds = {card.kind for card in diagram.cards}
    cells = [_frame(kind, f"<tr><td>{kind}</td></tr>") for kind in _LOOKS if kind in kinds]
    if any(card.gradients for card in diagram.cards):
        cells.append(f'<font color="{_GREY}">{arrows[0]} values go forward</font>')
        cells.append(f'<font color="{_BACKWARD}">{arrows[1]} gradients come back</font>')
    row = "".join(f"<td>{cell}</td>" for cell in cells)
    row += f'<td width="110"><b>{caption}</b></td>' * bool(caption)
    return f"<{_bare_table(f'<tr>{row}</tr>', 5)}>"


def _text(text: str) -> str:
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    # Graphviz reads \N and its like even in these labels.
    return html.escape(visible).replace("\\", "\\\\") or " "
