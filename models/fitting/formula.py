"""Arithmetic typed as text, such as `Vm*Conc/(K+Conc)`, turned into graph ops.

The text is never given to Python. It is parsed into steps for a stack, which can only apply the
operators and functions that are listed here.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import numpy as np

import minigraph as mg
from minigraph.support.errors import InvalidArgumentError

from .checks import Array

MAX_LENGTH, MAX_DEPTH = 2_000, 50

Op = Callable[..., mg.Tensor]
_SAME_NAME = (
    "abs acos asin atan cos cosh erf erfc exp expm1 lgamma log log10 log1p log2 sigmoid sin sinh "
    "sqrt tan tanh"
)
FUNCTIONS: dict[str, Op] = {name: getattr(mg, name) for name in _SAME_NAME.split()} | {
    "ln": mg.log,
    "max": mg.maximum,
    "min": mg.minimum,
}
_OF_TWO = ("max", "min")
# Each operator, with how tightly it binds on its left and on its right. Powers group to the right.
_OPERATORS: dict[str, tuple[Op, int, int]] = {
    "+": (mg.add, 1, 2),
    "-": (mg.subtract, 1, 2),
    "*": (mg.multiply, 3, 4),
    "/": (mg.divide, 3, 4),
    "^": (mg.pow, 6, 5),
    "**": (mg.pow, 6, 5),
}
_SIGN = 5
_TOKEN = re.compile(
    r"(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d][\w.]*)|(?P<quoted>`[^`]+`)|(?P<sign>\*\*|\S)"
)
_TYPOGRAPHY = {"−": "-", "×": "*", "·": "*", "÷": "/"}

Step = float | str | tuple[Op, int]
"""A number or a name's value to push, or an op with how many values it pops."""


class FormulaError(InvalidArgumentError):
    """Text that is not a formula."""


class Formula(NamedTuple):
    steps: tuple[Step, ...]

    @property
    def names(self) -> list[str]:
        """The columns and parameters, in the order in which they first appear."""
        return list(dict.fromkeys(step for step in self.steps if isinstance(step, str)))

    def build(self, tensors: Mapping[str, mg.Tensor]) -> mg.Tensor:
        stack: list[mg.Tensor] = []
        for step in self.steps:
            if isinstance(step, tuple):
                op, count = step
                stack[-count:] = [op(*stack[-count:])]
            else:
                is_name = isinstance(step, str)
                stack.append(tensors[str(step)] if is_name else mg.constant(step, mg.float64))
        return stack[0]

    def evaluate(self, columns: Mapping[str, Array]) -> Array:
        with mg.Session(graph=mg.Graph(), compile=False) as session, np.errstate(all="ignore"):
            tensors = {name: mg.placeholder(mg.float64, [None]) for name in self.names}
            feeds = {tensors[name]: np.asarray(columns[name], np.float64) for name in tensors}
            return np.asarray(session.run(self.build(tensors), feeds))


@lru_cache(maxsize=256)
def parse(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"A formula may have {MAX_LENGTH:,} characters, not {len(text):,}.")
    parser = _Parser(text)
    steps = tuple(parser.expression(0, 0))
    parser.expect("", "an operator such as *")
    return Formula(steps)


def names_in(text: str) -> list[str]:
    """The names in `text`, or none if it is no formula."""
    try:
        return parse(text).names
    except FormulaError:
        return []


def as_base(text: str) -> str:
    """The formula, in brackets if a power written after it would bind to only a part."""
    return text if re.fullmatch(r"\w+\([^()]*\)", text) else f"({text})"


class _Token(NamedTuple):
    kind: Any
    text: str
    start: int


class _Parser:
    """Precedence climbing. Each method yields the steps of what it has read."""

    def __init__(self, text: str) -> None:
        self.text = text
        tokens = [
            _Token(match.lastgroup, _TYPOGRAPHY.get(match[0], match[0]), match.start())
            for match in _TOKEN.finditer(text)
        ]
        self.left = [_Token("end", "", len(text)), *reversed(tokens)]

    def expression(self, binding: int, depth: int) -> Iterator[Step]:
        """An operand, and the operators after it that bind at least this tightly."""
        if depth > MAX_DEPTH:
            self.refuse(f"it is nested more than {MAX_DEPTH} deep")
        yield from self.operand(depth + 1)
        while (operator := _OPERATORS.get(self.left[-1].text)) and operator[1] >= binding:
            self.left.pop()
            yield from self.expression(operator[2], depth + 1)
            yield operator[0], 2

    def operand(self, depth: int) -> Iterator[Step]:
        kind, text, _ = self.left[-1]
        if kind in ("sign", "end") and text not in ("(", "-", "+"):
            self.unexpected("a number or a name")
        self.left.pop()
        if kind == "number":
            if math.isinf(float(text)):
                self.refuse(f"{text:.20} is too large for float64")
            yield float(text)
        elif kind == "quoted":
            yield text[1:-1]
        elif kind == "name" and self.left[-1].text == "(":
            yield from self.call(text, depth)
        elif kind == "name":
            yield math.pi if text == "pi" else text
        elif text == "(":
            yield from self.expression(0, depth)
            self.expect(")")
        else:
            yield from self.expression(_SIGN, depth)
            if text == "-":
                yield mg.negative, 1

    def call(self, name: str, depth: int) -> Iterator[Step]:
        if name not in FUNCTIONS:
            self.refuse(
                f"{name!r:.40} is not a function. To multiply, write *. The functions are "
                + ", ".join(sorted(FUNCTIONS))
            )
        openers = "(," if name in _OF_TWO else "("
        for opener in openers:
            self.expect(opener)
            yield from self.expression(0, depth)
        self.expect(")")
        yield FUNCTIONS[name], len(openers)

    def expect(self, text: str, wanted: str | None = None) -> None:
        if self.left[-1].text != text:
            self.unexpected(wanted or repr(text))
        self.left.pop()

    def unexpected(self, wanted: str) -> NoReturn:
        _, text, start = self.left[-1]
        if text in ("=", "~"):
            self.refuse(f"give only what is to the right of the {text}")
        found = f"{text!r:.40} at character {start + 1}" if text else "its end"
        self.refuse(
            f"it needs {wanted} before {found}. A name with spaces or signs goes in `backticks`"
        )

    def refuse(self, problem: str) -> NoReturn:
        raise FormulaError(f"{self.text!r:.80} is not a formula: {problem}.")
