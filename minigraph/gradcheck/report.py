"""What a gradient check found, as data and as a table for a terminal or a notebook."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Verdict: TypeAlias = Literal[
    "ok", "kink", "rounding", "wrong gradient", "wrong formula", "wrong shape", "not finite",
    "untested",
]  # fmt: skip
_PASSES = {"rounding": "passed, op by op", "kink": "passed, at a kink", "ok": "passed"}


@dataclass(frozen=True)
class InputReport:
    """The gradient with respect to one input, with the numbers of its worst element."""

    name: str
    order: int
    verdict: Verdict
    index: tuple[int, ...] | None = None
    """None if the input is empty, or if the numbers are slopes along a random direction."""
    autodiff: float | None = None
    numeric: float | None = None
    expected: float | None = None
    relative_error: float | None = None
    differing: int = 0
    tested: int = 0

    @property
    def ok(self) -> bool:
        return self.verdict in _PASSES


@dataclass(frozen=True, repr=False)
class GradientReport:
    """True if every gradient is right. A kink is reported, but is no failure."""

    name: str
    inputs: tuple[InputReport, ...]
    notes: tuple[str, ...]
    checked: str = "autodiff"

    def __bool__(self) -> bool:
        return all(row.ok for row in self.inputs)

    ok = property(__bool__)

    def __repr__(self) -> str:
        verdicts = {row.verdict for row in self.inputs}
        result = next(_PASSES[x] for x in _PASSES if x in verdicts) if self.ok else "FAILED"
        rows = [self._cells(row) for row in self.inputs]
        columns = [[key, *(x[key] for x in rows)] for key in rows[0] if any(x[key] for x in rows)]
        widths = [max(map(len, column)) for column in columns]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns)]
        return "\n".join([f"Gradient check of {self.name!r}: {result}", *lines, *self.notes])

    def _cells(self, row: InputReport) -> dict[str, str]:
        return {
            "input": row.name,
            "order": str(row.order) if self.inputs[-1].order > 1 else "",
            "worst element": str(list(row.index)) if row.index else "",
            self.checked: _number(row.autodiff),
            "numeric": _number(row.numeric),
            "formula": _number(row.expected),
            "relative error": _number(row.relative_error, ".1e"),
            "differing": f"{row.differing} of {row.tested}" if row.differing else "",
            "verdict": row.verdict,
        }


def required(report: GradientReport) -> GradientReport:
    __tracebackhide__ = True
    if not report.ok:
        raise AssertionError(str(report))
    return report


def _number(value: float | None, style: str = " .9g") -> str:
    return "" if value is None else format(value + 0.0, style)
