"""Writes a program as straight-line Python that calls NumPy, one line for each node.

The source is meant to be read: `Session.explain` shows it, and so do tracebacks. Users' names get
into it only as sanitised identifiers.
"""

import builtins
import keyword
import linecache
import math
import re
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from .. import primitives as p
from ..dtypes import IEEE_ARITHMETIC, Array
from ..errors import DivergenceError, InvalidArgumentError
from ..shapes import show
from .failures import check_size
from .program import VIEWS, Node, Program, Region

# Smaller arrays are not worth a `del` each.
_FREED_EARLY_BYTES = 2**14
_file_numbers = count()


def define(source: str, name: str, namespace: dict[str, Any]) -> Any:
    """The function `name` from `source`, whose lines tracebacks can show while it lives."""
    file = f"<minigraph {name} {next(_file_numbers)}>"
    exec(compile(source, file, "exec"), namespace)
    function = namespace.pop(name)
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    weakref.finalize(function, linecache.cache.pop, file, None).atexit = False
    return function


def _require(holds: Any, problem: str) -> None:
    if not holds.all():
        raise InvalidArgumentError(problem)


def _stay_finite(new: Array, old: Array) -> None:
    # One pass through BLAS clears nearly every step.
    if not math.isfinite(np.vdot(new, new)) and (np.isfinite(old) & ~np.isfinite(new)).any():
        raise DivergenceError


_HELPERS = {"require": _require, "stay_finite": _stay_finite}
_RESERVED = {*p.NAMESPACE, *_HELPERS, *keyword.kwlist, *vars(builtins), "step", "results"}


class Emitted:
    """A program as the function `run`, which takes feeds, stores updates and returns results.

    `steps` are the program's nodes in order, with regions in place of some of them.
    """

    def __init__(self, program: Program, steps: Sequence[Node | Region]) -> None:
        self._names: dict[Any, str] = {}
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._globals: dict[str, Any] = {**p.NAMESPACE, **_HELPERS, "__nodes__": {}}
        self._lines = [f"def step({', '.join(map(self._name, program.feeds))}):"]
        self._regions = [step for step in steps if isinstance(step, Region)]
        for node in program.stored:
            self._load(node)
        for item, dead in zip(steps, _last_uses(program, steps)):
            if isinstance(item, Region):
                self._call(item)
            else:
                self._compute(item)
            if dead:
                self._add(f"del {', '.join(map(self._name, dead))}")
        self._finish(program)
        own_source = "\n".join(self._lines) + "\n"
        self.source = "\n\n".join([own_source, *(region.source for region in self._regions)])
        step = define(own_source, "step", self._globals)
        self.run: Callable[..., Sequence[Any]] = lambda *x: IEEE_ARITHMETIC.copy().run(step, *x)

    def _name(self, node: Node, suffix: str = "") -> str:
        key = (node, suffix) if suffix else node
        if key not in self._names:
            label = node.origin.label.rpartition("/")[2]
            if node.primitive is p.CONSTANT and node.shape == ():
                label = "c"
            elif node.origin.gradient_of is not None:
                label = "grad"
            self._names[key] = self._identifier(label + suffix)
        return self._names[key]

    def _identifier(self, text: str) -> str:
        name = re.sub(r"\W", "_", text[:40], flags=re.ASCII).lstrip("_0123456789") or "t"
        base = name.rstrip("_0123456789")
        while name in _RESERVED or name in self._taken:
            self._counts[base] += 1
            name = f"{base}_{self._counts[base]}"
        self._taken.add(name)
        return name

    def _add(self, line: str, node: Node | None = None) -> None:
        self._lines.append("    " + line)
        self._globals["__nodes__"][len(self._lines)] = node

    def _load(self, node: Node) -> None:
        name, scalar = self._name(node), node.shape == () and node.dtype.kind != "O"
        if node.primitive is p.VARIABLE and scalar:
            # Arithmetic on a NumPy scalar is ten times as fast as on an array of no dimensions.
            self._add(f"{name} = {self._storage(node)}[()]")
        else:
            self._globals[name] = node.value[()] if scalar else node.value
            kind = "variable" if node.primitive is p.VARIABLE else "constant"
            self._add(
                f"# {name} = {node.value[()]!s}"
                if scalar
                else f"# {name}: {kind} {show(node.shape)}"
            )

    def _storage(self, variable: Node) -> str:
        name = self._name(variable, "_stored" if variable.shape == () else "")
        self._globals[name] = variable.value
        return name

    def _compute(self, node: Node) -> None:
        check_size(node.shape, node.nbytes, node.origin)
        operands = [self._name(x) for x in node.inputs]
        if node.primitive.requires:
            self._add(_check(node, operands), node)
            self._names[node] = operands[0]
            return
        value = p.expression(node, operands)
        if node.dtype.kind == "O":
            value = f"array({value}, object)"
        self._add(
            f"{self._name(node)} = {value}" + f"  # {show(node.shape)}" * bool(node.shape), node
        )

    def _call(self, region: Region) -> None:
        for node in region.program.results:
            check_size(node.shape, node.nbytes, node.origin)
        function = self._identifier(region.kind)
        self._globals[function] = region.function
        results, feeds = (
            ", ".join(map(self._name, nodes))
            for nodes in (region.program.results, region.program.feeds)
        )
        self._add(f"{results}, = {function}({feeds})", region.program.results[0])

    def _finish(self, program: Program) -> None:
        """Copies whatever shares memory, then stores the updates."""
        made_by_regions = {node for region in self._regions for node in region.program.results}
        taken = {*program.feeds, *program.stored}

        def owner(node: Node, through: Sequence[p.Primitive]) -> Node:
            while node not in made_by_regions and node not in taken and node.primitive in through:
                node = node.inputs[0]
            return node

        results = []
        for node in program.results:
            base = owner(node, (p.RESHAPE, p.REQUIRE, p.STAY_FINITE))
            shared = base in taken or (base.primitive in VIEWS and base not in made_by_regions)
            results.append(self._name(node) + ("[()]" if not node.shape else ".copy()" * shared))
            taken.add(base)
        self._add(f"results = ({''.join(result + ', ' for result in results)})")

        targets, values = [], []
        for variable, new in program.updates:
            base = new
            while base.primitive in (*VIEWS, p.REQUIRE, p.STAY_FINITE):
                base = base.inputs[0]
            targets.append(f"{self._storage(variable)}[()]")
            values.append(self._name(new) + ".copy()" * (base.primitive is p.VARIABLE))
        if targets:
            # With no call among the stores, Python cannot take a Ctrl-C between two of them.
            self._add(f"{', '.join(targets)} = {', '.join(values)}")
        self._add("return results")


def _check(node: Node, operands: Sequence[str]) -> str:
    if node.primitive is p.STAY_FINITE:
        new, old = operands
        # x - x is 0 unless x is NaN or infinite.
        shortcut = "" if node.shape else f"if {new} - {new}: "
        return f"{shortcut}stay_finite({new}, {old})"
    holds = p.expression(node, operands, node.primitive.requires)
    return f"require({holds}, {node.attrs['problem']!r})"


def _last_uses(program: Program, steps: Sequence[Node | Region]) -> list[list[Node]]:
    """For each step, the large arrays that nothing after it needs."""
    last = {}
    for at, step in enumerate(steps):
        for node in step.program.feeds if isinstance(step, Region) else step.inputs:
            last[node] = at
    # A check shares its name with what it checks.
    checks = [node for node in program.nodes if node.primitive.requires]
    kept = {
        *checks,
        *(node.inputs[0] for node in checks),
        *program.feeds,
        *program.stored,
        *program.outputs,
    }
    dead = defaultdict(list)
    for node, at in last.items():
        if node not in kept and node.nbytes >= _FREED_EARLY_BYTES:
            dead[at].append(node)
    return [dead.get(at, []) for at in range(len(steps))]
