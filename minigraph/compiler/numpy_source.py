"""Writes a program as Python that calls NumPy, one line for each node.

The source is meant to be read: `Session.explain` shows it, and so do tracebacks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from .. import primitives as p
from ..support.dtypes import IEEE_ARITHMETIC
from ..support.numerics import LONG_PRODUCT
from ..support.operands import as_declared
from ..support.shapes import show
from .blocks import Branch, Loop, every_node
from .generated import define
from .limits import size_check
from .names import Names
from .program import SIZE, STAYS_FINITE, Node, Program, Runner, bytes_at_hand
from .traits import traits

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
        made_by_parts = [x for part in self.parts for x in part.program.results]
        self._check_sizes = size_check([*held, *made_by_parts], program.names)
        writer = _Writer(program)
        writer.write(program, steps)
        writer.finish(program, set(made_by_parts))
        self._own_source = "\n".join(writer.lines) + "\n"
        self._step = define(self._own_source, "step", writer.namespace)

    @property
    def source(self) -> str:
        return "\n\n".join([self._own_source, *(part.source for part in self.parts)])

    def instalments(self, *sizes: int) -> Iterator[float]:
        for part in self.parts:
            yield from part.instalments(*sizes)

    def bind(self, *sizes: int) -> Callable[..., Sequence[Any]]:
        self._check_sizes(*sizes)
        step, context = self._step, IEEE_ARITHMETIC
        return lambda *feeds: context.copy().run(step, *feeds, *sizes)


class _Writer:
    def __init__(self, program: Program) -> None:
        self._sizes = [name.text for name in program.names]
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

    def _global(self, value: Any, text: str) -> str:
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
            self._add(
                f"# {name}" + (f" = {node.value!s}" if scalar else f": {kind} {show(node.shape)}")
            )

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
            elif step.primitive is p.LOOP:
                self._loop(step, step.attrs["block"])
            elif step.primitive is p.COND:
                self._branch(step, step.attrs["block"])
            elif step.primitive is p.GET:
                self._add(f"{self._name(step)} = {self._item(step.inputs[0], step.attrs['index'])}")
            else:
                self._compute(step)
            if at in freed:
                self._add(f"del {', '.join(map(self._name, freed[at]))}")

    def _compute(self, node: Node) -> None:
        value = self._expression(node, [self._name(x) for x in node.inputs])
        if node.primitive is STAYS_FINITE and not node.inputs[0].shape:
            new = self._name(node.inputs[0])
            self._add(f"if {new} - {new}: {value}", node)  # That is 0 unless it is not finite.
        elif traits(node).form == "check":
            self._add(value, node)
        else:
            comment = f"  # {show(node.shape)}" * bool(node.shape)
            self._add(f"{self._name(node)} = {value}{comment}", node)

    def _expression(self, node: Node, operands: Sequence[str]) -> str:
        primitive, known = node.primitive, traits(node)
        attrs = {key: self._attribute(value) for key, value in node.attrs.items()}
        if primitive is SIZE:
            return f"np.{node.dtype.name}({attrs['size']})"
        whole = primitive is p.WHERE and [x.shape for x in node.inputs] == [(), *[node.shape] * 2]
        if whole and self._depth > 1:
            # This shares its operand's memory, which is safe in a body, since items are copied.
            return "{1} if {0} else {2}".format(*operands)
        depth = node.inputs[0].shape[-1] if primitive is p.MATMUL else None
        if isinstance(depth, int) and depth <= LONG_PRODUCT:
            return " @ ".join(operands)
        if known.spelling:
            value = known.spelling.format(*operands, **attrs)
        else:
            title = getattr(primitive.value, "__name__", "<")
            function = self._global(primitive.value, primitive.name if "<" in title else title)
            arguments = [*operands, *(f"{key}={value}" for key, value in attrs.items())]
            value = f"{function}({', '.join(arguments)})"
        # The interpreter converts every result. Only those that the compiler knows can do without.
        if known.form is None:
            checked = self._global(as_declared, "as_declared")
            return f"{checked}({value}, {node.shape}, {self._attribute(node.dtype)})"
        if node.dtype.kind == "O" or known.form == "first_places":
            return f"np.asarray({value}, {self._attribute(node.dtype)})"
        return value

    def _attribute(self, value: Any) -> str:
        if isinstance(value, np.dtype):
            return self._global(np.dtype(value.name), value.name)
        plain = value is None or isinstance(value, int | str | tuple) or hasattr(value, "terms")
        return repr(value) if plain else self._global(value, "attribute")

    def _call(self, part: Runner) -> None:
        bind = self._global(lru_cache(4)(part.bind), part.kind)
        results = "".join(f"{self._name(x)}, " for x in part.program.results)
        feeds = ", ".join(map(self._name, part.program.feeds))
        call = f"{bind}({', '.join(self._sizes)})({feeds})"
        self._add(f"{results}= {call}" if results else call, part.program.nodes[-1])

    def _item(self, block: Node, index: int) -> str:
        return self._names.unique((block, index), "item")

    def _loop(self, node: Node, loop: Loop) -> None:
        name, counter = self._name, self._name(loop.counter)
        state = "".join(f"{name(x.parameter)}, " for x in loop.carries.values())
        taken = self._item(node, loop.rounds_taken)
        starts = "".join(f"{name(x.start)}, " for x in loop.carries.values())
        self._add(f"{state}{taken} = {starts}np.int64(0)")
        for at, row in loop.stacks.items():
            zeros = f"np.zeros({(loop.length, *row.shape)}, {self._attribute(row.dtype)})"
            self._add(f"{self._item(node, at)} = {zeros}", node)
        rounds = f"range({name(loop.rounds)})" + "[::-1]" * loop.reverse
        with self._indented(f"for {counter} in map(np.int64, {rounds}):", node):
            if loop.conditional:
                self._add(f"if not {name(loop.carries[0].parameter)}: break")
            for row, sequence in loop.rows.items():
                self._add(f"{name(row)} = {name(sequence)}[{counter}]", node)
            self.write(loop.body, loop.body.nodes)
            for at, row in loop.stacks.items():
                self._add(f"{self._item(node, at)}[{counter}] = {name(row)}", node)
            following = "".join(f"{name(x.next)}, " for x in loop.carries.values())
            self._add(f"{state}{taken} = {following}{taken} + 1")
        for at, carry in loop.carries.items():
            self._add(f"{self._item(node, at)} = {name(carry.parameter)}")

    def _branch(self, node: Node, branch: Branch) -> None:
        for header, body in zip([f"if {self._name(branch.condition)}:", "else:"], branch.bodies):
            with self._indented(header, node):
                self.write(body, body.nodes)
                for at, result in zip(branch.read, body.results):
                    self._add(f"{self._item(node, at)} = {self._name(result)}")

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
            fresh = base in made_by_parts or traits(base).form not in (None, "view", "item")
            copy = ".copy()" * (base in returned or not fresh)
            results.append(self._name(node) + (copy if node.shape else "[()]"))
            returned.add(base)
        self._add(f"results = ({''.join(result + ', ' for result in results)})")

        def unaliased(node: Node) -> str:
            base = owner(node, lambda x: traits(x).form == "view")
            risky = base.primitive is p.VARIABLE or traits(base).form in (None, "item")
            return self._name(node) + ".copy()" * (risky and base.primitive is not p.CONSTANT)

        targets, values = [], []
        for variable, new, rows in program.updates:
            if rows is not None:
                self._add(f"{self._name(rows, '_kept')} = {unaliased(rows)}")
            targets.append(
                f"{self._storage(variable)}[{self._name(rows, '_kept') if rows else ()}]"
            )
            values.append(unaliased(new))
        if targets:
            # With no call among the stores, Python cannot take a Ctrl-C between two of them.
            self._add(f"{', '.join(targets)} = {', '.join(values)}")
        self._add("return results")


def _last_uses(program: Program, steps: Sequence[Node | Runner]) -> dict[int, list[Node]]:
    """For each step, the large arrays that nothing after it needs."""
    last = {}
    for at, step in enumerate(steps):
        for node in step.inputs if isinstance(step, Node) else step.program.feeds:
            last[node] = at
    kept, dead = {*program.feeds, *program.stored, *program.outputs}, defaultdict(list)
    for node, at in last.items():
        if node not in kept and bytes_at_hand(node) >= _FREED_EARLY_BYTES:
            dead[at].append(node)
    return dead
