"""What a gradient check found, as data and as a table for a terminal or a notebook."""

from dataclasses import dataclass
from html import escape
from typing import Literal, TypeAlias

Verdict: TypeAlias = Literal["ok", "kink", "wrong gradient", "wrong formula", "not finite"]


@dataclass(frozen=True)
class InputReport:
    """The worst element of the gradient with respect to one input."""

    name: str
    order: int
    verdict: Verdict
    index: tuple[int, ...] | None
    """None if the input is empty, or if the numbers are slopes along a random direction."""
    autodiff: float
    numeric: float
    expected: float | None = None

    @property
    def ok(self) -> bool:
        return self.verdict in ("ok", "kink")


@dataclass(frozen=True, repr=False)
class GradientReport:
    """True if every gradient is right. A kink is reported, but is no failure."""

    name: str
    inputs: tuple[InputReport, ...]
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return all(row.ok for row in self.inputs)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join([self._headline(), *lines, *self.notes])

    def _repr_html_(self) -> str:
        head, *body = ([escape(cell) for cell in row] for row in self._table())
        rows = ["<tr><th>" + "</th><th>".join(head) + "</th></tr>"]
        for cells, row in zip(body, self.inputs):
            style = "" if row.ok else ' style="color:#d32f2f;font-weight:bold"'
            rows.append(f"<tr{style}><td>" + "</td><td>".join(cells) + "</td></tr>")
        notes = "".join(f"<pre>{escape(note)}</pre>" for note in self.notes)
        return f"<b>{escape(self._headline())}</b><table>{''.join(rows)}</table>{notes}"

    def _headline(self) -> str:
        kinks = any(row.verdict == "kink" for row in self.inputs)
        result = "FAILED" if not self.ok else "passed, at a kink" if kinks else "passed"
        return f"Gradient check of {self.name!r}: {result}"

    def _table(self) -> list[tuple[str, ...]]:
        columns: dict[str, list[str]] = {
            "input": [row.name for row in self.inputs],
            "order": [str(row.order) for row in self.inputs],
            "worst element": [str(list(row.index)) if row.index else "" for row in self.inputs],
            "autodiff": [_number(row.autodiff) for row in self.inputs],
            "numeric": [_number(row.numeric) for row in self.inputs],
            "formula": [_number(row.expected) for row in self.inputs],
            "verdict": [row.verdict for row in self.inputs],
        }
        if all(row.order == 1 for row in self.inputs):
            del columns["order"]
        filled = [(heading, *cells) for heading, cells in columns.items() if any(cells)]
        return list(zip(*filled))


def _number(value: float | None) -> str:
    return "" if value is None else f"{value + 0.0: .9g}"
