"""Writes a program as Python that calls NumPy, one line for each node.

The source is meant to be read: `Session.explain` shows it, and so do tracebacks.
"""

import contextvars
import keyword
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import starmap
from typing import Any

import numpy as np

from .. import primitives as p
from ..core.errors import FAILURES
from ..core.interpreter import as_declared
from ..core.rules import LONG_PRODUCT
from ..core.shapes import show
from .generated import define, located_in_source
from .limits import size_check
from .names import Names
from .program import SIZE, STAYS_FINITE, Branch, Loop, Node, Program, Runner, every_node
from .sizes import Polynomial, hint

# Running in a copy of this context costs a tenth of entering `np.errstate(all="ignore")`.
_IEEE_ARITHMETIC = contextvars.Context()
_IEEE_ARITHMETIC.run(np.seterr, all="ignore")
_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "logical_and": "&",
    "logical_or": "|", "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "greater": ">", "greater_equal": ">=",
}  # fmt: skip
_SPELLINGS = {name: f"{{0}} {symbol} {{1}}" for name, symbol in _OPERATORS.items()}
_SPELLINGS |= {"negative": "-{0}", "logical_not": "~{0}"}
_METHODS = {p.RESHAPE: "{0}.reshape({shape})", p.TRANSPOSE: "{0}.transpose({perm})"}
_METHODS |= {p.INDEX: "{0}[{key}]", p.ARGMAX: "{0}.argmax({axis})", p.ARGMIN: "{0}.argmin({axis})"}
# Smaller arrays are not worth a `del` each.
_FREED_EARLY_BYTES = 2**14


class NumPyCode:
    """A program as a Python function, which takes feeds, stores updates and returns results.

    `steps` are the program's nodes in order, with other runners in place of some of them.
    """

    kind = "NumPy code"

    def __init__(self, program: Program, steps: Sequence[Node | Runner] | None = None) -> None:
        steps = program.nodes if steps is None else steps
        self.program, self.parts = program, [x for x in steps if not isinstance(x, Node)]
        held = every_node([x for x in steps if isinstance(x, Node)])
        held += [x for part in self.parts if part.kind != "dask" for x in part.program.results]
        self._check_sizes = size_check(held, program.symbols)
        writer = _Writer(program)
        writer.write(program, steps)
        writer.finish(program, {x for part in self.parts for x in part.program.results})
        self._own_source = "\n".join(writer.lines) + "\n"
        self._step = define(self._own_source, "step", writer.namespace)

    @property
    def source(self) -> str:
        return "\n\n".join([self._own_source, *(part.source for part in self.parts)])

    def bind(self, *sizes: int) -> Callable[..., Sequence[Any]]:
        self._check_sizes(*sizes)
        step, context = self._step, _IEEE_ARITHMETIC

        def run(*feeds: Any) -> Sequence[Any]:
            try:
                return context.copy().run(step, *feeds, *sizes)  # type: ignore[no-any-return]
            except FAILURES as error:
                raise located_in_source(error) from None

        return run


class _Writer:
    def __init__(self, program: Program) -> None:
        self._sizes = [name.text for name in program.symbols]
        self._names = Names(self._sizes)
        self._name, self._depth = self._names.of, 1
        self.namespace: dict[str, Any] = {"np": np, "__nodes__": {}}
        self.lines = [f"def step({', '.join([*map(self._name, program.feeds), *self._sizes])}):"]
        for node in program.stored:
            self._load(node)

    def _add(self, line: str, node: Node | None = None) -> None:
        self.lines.append("    " * self._depth + line)
        self.namespace["__nodes__"][len(self.lines)] = node

    @contextmanager
    def _indented(self, header: str, node: Node) -> Iterator[None]:
        self._add(header, node)
        self._depth += 1
        yield
        if self.lines[-1].endswith(":"):
            self._add("pass")
        self._depth -= 1

    def _tuple(self, nodes: Iterable[Node]) -> str:
        return "".join(f"{self._name(x)}, " for x in nodes)

    def _global(self, value: object, text: str) -> str:
        name = self._names.unique(id(value), text)
        self.namespace[name] = value
        return name

    def _load(self, node: Node) -> None:
        name, scalar = self._name(node), node.shape == () and node.dtype.kind != "O"
        if node.primitive is p.VARIABLE and scalar:
            # Arithmetic on a NumPy scalar is ten times as fast as on an array of no dimensions.
            self._add(f"{name} = {self._storage(node)}[()]")
        else:
            self.namespace[name] = node.value[()] if scalar else node.value
            kind = "variable" if node.primitive is p.VARIABLE else "constant"
            about = f" = {node.value!s}" if scalar else f": {kind} {show(node.shape)}"
            self._add(f"# {name}{about}")

    def _storage(self, variable: Node) -> str:
        name = self._name(variable, "_stored" if variable.shape == () else "")
        self.namespace[name] = variable.value
        return name

    def write(self, program: Program, steps: Sequence[Node | Runner]) -> None:
        # A body may share a node with the program around it, so only the outermost frees any.
        freed = _last_uses(program, steps) if self._depth == 1 else {}
        for at, step in enumerate(steps):
            if not isinstance(step, Node):
                self._call(step)
            elif step.is_first and isinstance(step.block, Loop):
                self._loop(step, step.block)
            elif step.is_first and isinstance(step.block, Branch):
                self._branch(step, step.block)
            elif step.is_first:
                self._compute(step)
            if at in freed:
                self._add(f"del {', '.join(map(self._name, freed[at]))}")

    def _compute(self, node: Node) -> None:
        value = self._expression(node, [self._name(x) for x in node.inputs])
        if node.primitive is STAYS_FINITE and not node.inputs[0].shape:
            new = self._name(node.inputs[0])
            self._add(f"if {new} - {new}: {value}", node)  # That is 0 unless it is not finite.
        elif node.primitive.kind == "check":
            self._add(value, node)
        else:
            line = f"{self._tuple(node.siblings) or self._name(node) + ' '}= {value}"
            self._add(f"{line}  # {show(node.shape)}" if node.shape else line, node)

    def _expression(self, node: Node, operands: Sequence[str]) -> str:
        primitive = node.primitive
        attrs = {key: self._attribute(value) for key, value in node.attrs.items()}
        if primitive is SIZE:
            return f"np.{node.dtype.name}({attrs['size']})"
        whole = primitive is p.WHERE and [x.shape for x in node.inputs] == [(), *[node.shape] * 2]
        if whole and self._depth > 1:
            # This shares its operand's memory. That is safe in a body, whose results are copied.
            return "{1} if {0} else {2}".format(*operands)
        depth = node.inputs[0].shape[-1] if primitive is p.MATMUL else None
        if isinstance(depth, int) and depth <= LONG_PRODUCT:
            return " @ ".join(operands)
        title = getattr(primitive.value, "__name__", "<")
        spelling = _SPELLINGS.get(title) if primitive.form == "inline" else _METHODS.get(primitive)
        if spelling:
            value = spelling.format(*operands, **attrs)
        else:
            function = self._global(primitive.value, primitive.name if "<" in title else title)
            value = f"{function}({', '.join([*operands, *starmap(_keyword, attrs.items())])})"
        if node.siblings or (_is_exact(node) and node.dtype.kind != "O"):
            return value
        checked = self._global(as_declared, "as_declared")
        return f"{checked}({value}, {node.shape}, {self._attribute(node.dtype)})"

    def _attribute(self, value: object) -> str:
        if isinstance(value, np.dtype):
            return self._global(np.dtype(value.name), value.name)
        if _is_literal(value):
            return repr(value)
        if type(value) is tuple:
            return f"({''.join(self._attribute(x) + ', ' for x in value)})"
        return self._global(value, "attribute")

    def _call(self, part: Runner) -> None:
        bind = self._global(lru_cache(4)(part.bind), part.kind)
        results = self._tuple(part.program.results)
        feeds = ", ".join(map(self._name, part.program.feeds))
        call = f"{bind}({', '.join(self._sizes)})({feeds})"
        self._add(f"{results}= {call}" if results else call)

    def _loop(self, node: Node, loop: Loop) -> None:
        name, counter, body = self._name, self._name(loop.counter), loop.bodies[0]
        state = self._tuple(x.parameter for x in loop.carries)
        stacks = dict(zip(node.siblings[len(loop.carries) :], loop.stacks))
        taken = name(node.siblings[-1]) if loop.counts else self._names.unique(node, "taken")
        self._add(f"{state}{taken} = {self._tuple(x.start for x in loop.carries)}np.int64(0)")
        for x in stacks:
            self._add(f"{name(x)} = np.zeros({x.shape}, {self._attribute(x.dtype)})", node)
        numbers = f"range({name(loop.limit)})" + ("[::-1]" if loop.reverse else "")
        with self._indented(f"for {counter} in map(np.int64, {numbers}):", node):
            if loop.conditional:
                self._add(f"if not {name(loop.carries[0].parameter)}: break")
            for row, sequence in loop.rows.items():
                self._add(f"{name(row)} = {name(sequence)}[{counter}]", node)
            self.write(body, body.nodes)
            for stack, row in stacks.items():
                self._add(f"{name(stack)}[{counter}] = {name(row)}", node)
            self._add(f"{state}{taken} = {self._tuple(x.next for x in loop.carries)}{taken} + 1")
        for output, carry in zip(node.siblings, loop.carries):
            self._add(f"{name(output)} = {name(carry.parameter)}")

    def _branch(self, node: Node, branch: Branch) -> None:
        for header, body in zip([f"if {self._name(node.inputs[0])}:", "else:"], branch.bodies):
            with self._indented(header, node):
                self.write(body, body.nodes)
                for output, result in zip(node.siblings, body.results):
                    self._add(f"{self._name(output)} = {self._name(result)}")

    def finish(self, program: Program, made_by_parts: set[Node]) -> None:
        """Copies whatever may share memory, then stores the updates."""
        given = {*program.feeds, *program.stored}

        def owner(node: Node, through: Callable[[Node], bool]) -> Node:
            while node not in made_by_parts and node not in given and through(node):
                node = node.inputs[0]
            return node

        results, returned = [], set(given)
        for node in program.results:
            base = owner(node, lambda x: x.primitive is p.RESHAPE)
            fresh = base in made_by_parts or (_is_exact(base) and base.primitive.form != "view")
            copy = ".copy()" if base in returned or not fresh else ""
            results.append(self._name(node) + (copy if node.shape else "[()]"))
            returned.add(base)
        self._add(f"results = ({''.join(result + ', ' for result in results)})")

        def unaliased(node: Node) -> str:
            base = owner(node, lambda x: x.primitive.form == "view")
            risky = not _is_exact(base) and base.primitive is not p.CONSTANT
            return self._name(node) + (".copy()" if risky else "")

        targets, values = [], []
        for variable, new, rows in program.updates:
            index = "()" if rows is None else self._name(rows, "_kept")
            if rows is not None:
                self._add(f"{index} = {unaliased(rows)}")
            targets.append(f"{self._storage(variable)}[{index}]")
            values.append(unaliased(new))
        if targets:
            # With no call among the stores, Python cannot take a Ctrl-C between two of them.
            self._add(f"{', '.join(targets)} = {', '.join(values)}")
        self._add("return results")


def _is_exact(node: Node) -> bool:
    """Whether its value is known to give its very shape and dtype, in new memory or as a view."""
    op = node.primitive
    return bool(op.form) or not op.can_fail or op.kind in ("check", *p.MOVEMENTS)


def _is_literal(value: Any) -> bool:
    if type(value) in (tuple, slice):
        parts = value if type(value) is tuple else (value.start, value.stop, value.step)
        return all(map(_is_literal, parts))
    return value is None or value is ... or type(value) in (bool, int, str, Polynomial)


def _keyword(key: str, value: str) -> str:
    plain = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
    return f"{key}={value}" if plain else f"**{{{key!r}: {value}}}"


def _last_uses(program: Program, steps: Sequence[Node | Runner]) -> dict[int, list[Node]]:
    """For each step, the large arrays that nothing after it needs."""
    reads = (step.inputs if isinstance(step, Node) else step.program.feeds for step in steps)
    last = {node: at for at, nodes in enumerate(reads) for node in nodes}
    kept, dead = {*program.feeds, *program.stored, *program.outputs}, defaultdict(list)
    for node, at in last.items():
        if node not in kept and hint(node.nbytes) >= _FREED_EARLY_BYTES:
            dead[at].append(node)
    return dead
