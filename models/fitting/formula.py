"""Arithmetic typed as text, such as `Vm*Conc/(K+Conc)`, turned into graph ops.

The text is never given to Python. It is parsed into steps for a stack, which can only apply the
operators and functions that are listed here.
"""

import math
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, NoReturn

import numpy as np

import minigraph as mg
from minigraph.support.errors import DTypeError, InvalidArgumentError

from .checks import Array, listed

MAX_LENGTH = 2_000

Op = Callable[..., mg.Tensor]
Step = float | str | tuple[Op, int]
"""A number or a name's value to push, or an op with how many values it pops."""
_NAMES = "abs acos asin atan cos cosh erf erfc exp expm1 lgamma log log10 log1p log2 sigmoid sin"
FUNCTIONS: dict[str, Op] = {name: getattr(mg, name) for name in _NAMES.split()}
FUNCTIONS |= {"sinh": mg.sinh, "sqrt": mg.sqrt, "tan": mg.tan, "tanh": mg.tanh}
FUNCTIONS |= {"ln": mg.log, "max": mg.maximum, "min": mg.minimum}
# Each operator, with how tightly it binds on its left and on its right. Powers group to the right.
_OPERATORS: dict[str, tuple[Op, int, int]] = {
    "+": (mg.add, 1, 2),
    "-": (mg.subtract, 1, 2),
    "*": (mg.multiply, 3, 4),
    "/": (mg.divide, 3, 4),
    "^": (mg.pow, 6, 5),
}
_CONSTANTS: dict[str, Step] = {"pi": math.pi}
_NEGATION = (mg.negative, 1), 5
_TOKEN = re.compile(
    r"(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)|(?P<call>[^\W\d][\w.]*)\s*\("
    r"|(?P<name>[^\W\d][\w.]*(\[[^][]+\])?)|(?P<quoted>`[^`]+`)|\*\*|\S|\Z"
)
_INDEXED = re.compile(r"[\w.]+\[(.+)\]")
_TYPOGRAPHY = {"**": "^", "−": "-", "×": "*", "·": "*", "÷": "/"}


class FormulaError(InvalidArgumentError):
    """Text that is not a formula."""


class Formula(NamedTuple):
    steps: tuple[Step, ...]

    @property
    def names(self) -> list[str]:
        """The columns and parameters, in the order in which they first appear."""
        return list(dict.fromkeys(step for step in self.steps if isinstance(step, str)))

    def groups(self, columns: Container[str]) -> dict[str, str]:
        """The parameters that have a value for each level, such as a[Site], with their columns."""
        matches = (_INDEXED.fullmatch(name) for name in self.names if name not in columns)
        return {match[0]: match[1].strip(" `") for match in matches if match}

    def build(self, tensors: Mapping[str, mg.Tensor]) -> mg.Tensor:
        stack: list[mg.Tensor] = []
        for step in self.steps:
            if isinstance(step, tuple):
                op, count = step
                stack[-count:] = [op(*stack[-count:])]
            elif isinstance(step, str):
                stack.append(tensors[step])
            else:
                stack.append(mg.constant(step, mg.float64))
        return stack[0]


def evaluate(text: str, columns: Mapping[str, Array]) -> Array:
    with mg.Session(graph=mg.Graph(), compile=False) as session, np.errstate(all="ignore"):
        tensors = {name: mg.placeholder(mg.float64, [None]) for name in parse(text).names}
        feeds = {tensors[name]: np.asarray(columns[name], np.float64) for name in tensors}
        return np.asarray(session.run(parse(text).build(tensors), feeds))


class _Pending(NamedTuple):
    """An operator that waits for its right side, or a bracket that waits for its `closer`."""

    step: Step | None
    binding: int = 0
    closer: str | None = None


@lru_cache(maxsize=256)
def parse(text: str) -> Formula:
    """Dijkstra's shunting yard: an operator waits until one that binds less tightly comes."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"A formula may have {MAX_LENGTH:,} characters, not {len(text):,}.")
    steps: list[Step | None] = []
    pending, after_operand = [_Pending(None, closer="")], False
    for token in _TOKEN.finditer(text):
        kind, word = token.lastgroup, _TYPOGRAPHY.get(token[0], token[0])
        if after_operand:
            op, left, right = _OPERATORS.get(word, (None, 0, 0))
            while pending[-1].binding > left:
                steps.append(pending.pop().step)
            if op:
                pending.append(_Pending((op, 2), right))
            elif word == (closer := pending[-1].closer):
                steps.append(pending.pop().step)
            else:
                _unexpected(token, repr(closer) if closer else "an operator such as *")
            after_operand = word == ")"
        elif kind in ("number", "name", "quoted"):
            steps.append(_operand(token))
            after_operand = True
        elif kind == "call":
            pending += _call(token)
        elif word in ("(", "-"):
            pending.append(_Pending(None, 0, ")") if word == "(" else _Pending(*_NEGATION))
        elif word != "+":
            _unexpected(token, "a number or a name")
    return Formula(tuple(step for step in steps if step is not None))


def _operand(token: re.Match[str]) -> Step:
    if token["number"] and math.isinf(float(token[0])):
        _refuse(token, f"{token[0]:.20} is too large for float64")
    return float(token[0]) if token["number"] else _CONSTANTS.get(token[0], token[0].strip("`"))


def _call(token: re.Match[str]) -> list[_Pending]:
    if (name := token["call"]) not in FUNCTIONS:
        known = ", ".join(sorted(FUNCTIONS))
        problem = f"{name!r:.40} is not a function. To multiply, write *. The functions are {known}"
        _refuse(token, problem)
    if name in ("max", "min"):
        return [_Pending((FUNCTIONS[name], 2), closer=")"), _Pending(None, closer=",")]
    return [_Pending((FUNCTIONS[name], 1), closer=")")]


def _unexpected(token: re.Match[str], wanted: str) -> NoReturn:
    if token[0] in ("=", "~"):
        _refuse(token, f"give only what is to the right of the {token[0]}")
    found = f"{token[0]!r:.40} at character {token.start() + 1}" if token[0] else "its end"
    cure = "A name with spaces or signs goes in `backticks`"
    _refuse(token, f"it needs {wanted} before {found}. {cure}")


def _refuse(token: re.Match[str], problem: str) -> NoReturn:
    raise FormulaError(f"{token.string!r:.80} is not a formula: {problem}.")


def names_in(text: str) -> list[str]:
    """The names in `text`, or none if it is no formula."""
    try:
        return parse(text).names
    except FormulaError:
        return []


def columns_in(specs: Iterable[str], columns: Sequence[str]) -> list[str]:
    """The columns that these specs read. A column wins over an expression of the same text."""
    found, known = [], set(columns)
    for spec in specs:
        if not isinstance(spec, str):
            raise DTypeError(f"A feature is a column's name or an expression, not {spec!r:.40}.")
        found += [spec] if spec in known else operands(spec)
    if absent := [name for name in found if name not in known]:
        raise InvalidArgumentError(f"There is no column {absent[0]!r:.80}, only {listed(columns)}.")
    return list(dict.fromkeys(found))


def refuse_pi(specs: Iterable[str], columns: Container[str]) -> None:
    for spec in specs if "pi" in columns else ():
        if spec not in columns and "pi" in (token[0] for token in _TOKEN.finditer(spec)):
            cure = "Write `pi` in backticks for the column, or 3.141592653589793."
            raise InvalidArgumentError(f"In {spec!r:.80}, pi could be a column or a number. {cure}")


def factors(text: str) -> set[str]:
    """The names that appear once, and there multiply the whole formula."""
    stack, steps = list[set[str]](), parse(text).steps
    for step in steps:
        if isinstance(step, tuple):
            counted = {mg.multiply: 2, mg.divide: 1, mg.negative: 1}.get(step[0], 0)
            stack[-step[1] :] = [set().union(*stack[-step[1] :][:counted])]
        else:
            stack.append({step} if isinstance(step, str) and steps.count(step) == 1 else set())
    return stack[0]


def with_levels(text: str, levels: Mapping[str, str]) -> str:
    """A category or an expression with a level after each category, as in Price*US[Yes]."""
    suffixes = {name: f"[{level}]" for name, level in levels.items()}
    if text in suffixes or not suffixes:
        return text + suffixes.get(text, "")
    return _TOKEN.sub(lambda token: token[0] + suffixes.get(token[0].strip("`"), ""), text)


def operands(spec: str) -> list[str]:
    """The names in a spec that is no column. With no operator, it is a misspelt one."""
    try:
        return parse(spec).names or [spec]
    except FormulaError as error:
        if re.search(r"[-+*/^(]", spec):
            raise FormulaError(f"There is no column {spec!r:.80}. {error}") from None
        return [spec]
