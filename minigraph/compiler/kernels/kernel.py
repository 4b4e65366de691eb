"""A compiled program, and the two ways to call it: for one step, or for a sweep of many.

Machine code trusts the addresses that it is given, so all that reaches it is made or checked here.
No two calls share their memory, so any number of threads may use a kernel.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from ...core import Array, DType
from ...support import cores
from ...support.caches import WeakRegistry
from ..costs import Costs
from ..generated import define
from ..limits import size_check
from ..numpy_source import NumPyCode
from ..program import Extents, Node, Program, every_node
from ..rows import Rows
from ..sizes import Extent, Symbol, formula
from .buffers import LINE
from .ir import Map, every_statement
from .llvm import jit
from .llvm.drivers import builtin, drivers
from .llvm.step import Module
from .lowering import lowered

# Letting other threads run costs a little, so it is for steps of more microseconds than this.
_LONG_STEP = 20
# malloc maps a larger block afresh each time, and faulting it in can double a step's time. So the
# kernel that last used such scratch keeps it, until it or any other needs some.
_LARGEST_REUSED = 2**25 - 2**17
_keeping: WeakRegistry["Kernel"] = WeakRegistry()


class Kernel:
    """`layouts` has the strides of any feeds that are not contiguous, in the `stride_symbols`.
    A kernel that is not `trusting` checks its feeds' shapes and dtypes."""

    kind = "kernel"

    def __init__(
        self,
        program: Program,
        threads: int,
        trusting: bool = True,
        layouts: Mapping[Node, Extents] | None = None,
        stride_symbols: Sequence[Symbol] = (),
    ) -> None:
        self.program, self._trusting = program, trusting
        self._machine = jit.host()._replace(threads=cores.threads(threads))
        self._symbols, nodes = [*program.symbols, *stride_symbols], every_node(program.nodes)
        self._check_sizes = size_check(nodes, program.symbols)
        self._statements = lowered(program, layouts or {}, self._machine.vector_bytes)
        ends = (*program.feeds, *program.results)
        self._shapes = formula([x.shape for x in ends], program.symbols)
        self._costs = Costs(program)
        self._kept: dict[int, Any] = {}
        self._by_pattern: dict[Hashable, Kernel] = {}
        """By which feeds are not contiguous, and which of their strides are 1."""
        self._code: tuple[Module, jit.Compiled, int] | None = None

    @property
    def source(self) -> str:
        return f"# A kernel of machine code does the work of this:\n{self._numpy_code.source}"

    @property
    def groups(self) -> list[Sequence[Node]]:
        """The nodes that share each loop."""
        every = every_statement(self._statements)
        return [x.nodes for x in every if isinstance(x, Map) and x.shape and len(x.nodes) > 1]

    def module(self, machine: jit.Machine) -> Module:
        return Module(self._statements, self._symbols, machine)

    def _written(self) -> tuple[Module, jit.Compiled, int]:
        """The text, the machine code, and the address of its step."""
        if self._code is None:
            module = self.module(self._machine)
            texts = jit.module_texts(module.declarations, module.functions)
            code = jit.compiled(texts, self._machine)
            self._code = module, code, code.address(module.step)
        return self._code

    @cached_property
    def _numpy_code(self) -> NumPyCode:
        return NumPyCode(self.program)

    def bind(self, *sizes: int) -> Callable[..., Sequence[Any]]:
        self._check_sizes(*sizes)
        module, code, address = self._written()
        nbytes, fixed = module.table(*sizes)
        count, shapes = len(self.program.feeds), self._shapes(*sizes)
        work = self._costs.at(*sizes).kernel
        long = module.interruptible or work > _LONG_STEP

        def native(otherwise: Callable[..., Any], scratch: int = nbytes) -> Callable[..., Any]:
            table = [address, scratch, long, id(otherwise), *fixed]
            return builtin(drivers().once, table, module, code, otherwise)

        def in_numpy(*arguments: Array) -> Sequence[Array]:
            """A kernel only knows that some check failed. NumPy code raises the error for it."""
            return self._numpy_code.bind(*sizes)(*arguments[:count])

        def on_copies(*arguments: Array) -> Any:
            if all(x.flags.c_contiguous and x.flags.aligned for x in arguments):
                return in_numpy(*arguments)
            copies = [np.require(x, requirements=["C", "A"]) for x in arguments]
            return native(in_numpy)(*copies)

        def in_kept_memory(*arguments: Array) -> Any:
            block = max((x._kept.pop(0, ()) for x in _keeping), key=len, default=())
            block = np.asarray(block) if len(block) >= nbytes + LINE else _scratch(nbytes)
            outcome = native(on_copies, -block.ctypes.data)(*arguments)
            self._kept[0] = block
            _keeping.add(self)
            return outcome

        results = tuple([(x.dtype, bool(x.shape)) for x in self.program.results])
        run = native(on_copies) if nbytes < _LARGEST_REUSED else in_kept_memory
        if module.shares:
            run = partial(module.sharing.timed, run, work)
        if results:
            run = _with_results(count, results)(run, *shapes[count:])
        if self._trusting:
            return run
        kinds = list(zip([x.dtype for x in self.program.feeds], shapes))
        return lambda *feeds: run(*[np.asarray(x, t).reshape(s) for x, (t, s) in zip(feeds, kinds)])

    def for_arrays(self, feeds: Sequence[Array]) -> tuple["Kernel", list[int]] | None:
        """The kernel that sweeps over tiles of these arrays in place, and the strides that follow
        its sizes. There is none for arrays that are not aligned."""
        if not all(x.flags.aligned for x in feeds):
            return None
        rows = Rows(self.program.symbols[-1].size)
        loose = {
            node: [stride // x.itemsize for stride in x.strides]
            for node, x in zip(self.program.feeds, feeds)
            if rows.axis(node) or not x.flags.c_contiguous
        }
        symbols: dict[Symbol, int] = {}

        def symbolic(stride: int) -> Extent:
            symbols[symbol := Symbol(f"stride{len(symbols)}", 2)] = stride
            return symbol.size

        layouts = {x: tuple(s if s == 1 else symbolic(s) for s in y) for x, y in loose.items()}
        pattern = tuple((x, *(s == 1 for s in each)) for x, each in loose.items())
        if pattern and pattern not in self._by_pattern:
            self._by_pattern[pattern] = Kernel(self.program, 1, True, layouts, list(symbols))
        return self._by_pattern.get(pattern, self), list(symbols.values())

    def sweeper(
        self,
        jobs: Sequence[tuple[int, tuple[int, ...]]],
        row_strides: Sequence[int],
        pitches: Sequence[int],
        threads: int = 1,
    ) -> Callable[..., int]:
        """A function that takes many steps, in jobs that threads share. Each job has its number of
        rows and its sizes. A step takes that many rows of each feed, which lie its
        `row_strides` apart, and writes its results `pitches` bytes after the last step's."""
        (module, code, address), threads = self._written(), min(cores.threads(threads), len(jobs))
        self._check_sizes(*max(jobs)[1][: len(self.program.symbols)])
        tables = {job: module.table(*job[1]) for job in set(jobs)}
        # A job has the five `numbers` of `sweep`, its rows, whether it is taken, and its table.
        blank = np.array([[0, 0, 0, 0, 0, job[0], 0, *tables[job][1]] for job in jobs], np.int64)
        nbytes = max(nbytes for nbytes, _ in tables.values())
        # The bytes that each array moves on for a row, and for a result.
        moves = [*((x, 0) for x in row_strides), *((0, x) for x in pitches)]
        table = [address, threads, len(moves), blank.strides[0], len(jobs), nbytes]
        table += [module.sharing.allowed.ctypes.data, *chain(*moves)]
        driver = builtin(drivers().sweep, table, module, code)

        def sweep(arrays: Sequence[Array], numbers: Any) -> int:
            """Each job's `numbers` are `first_row, period, batch, steps, first_result`. Its steps
            cycle through the `period` batches that start at `first_row`, beginning with number
            `batch`. Returns how many were taken, which is fewer if one fails a check."""
            assert len(arrays) == len(moves)
            given = blank.copy()
            given[:, :5] = numbers
            rows = int(given[:, 3] @ given[:, 5])
            module.sharing.timed(driver, rows, given, _scratch(threads * nbytes), *arrays)
            return sum(given[:, 3].tolist())

        return sweep


def _scratch(nbytes: int) -> Array:
    """With room for the driver to align it."""
    return np.empty(nbytes + LINE, np.uint8)


@lru_cache(256)
def _with_results(feeds: int, results: tuple[tuple[DType, bool], ...]) -> Callable[..., Any]:
    """A function of a driver and the results' shapes, which makes a function that returns them."""
    xs, ys = [f"x{at}" for at in range(feeds)], [f"y{at}" for at in range(len(results))]
    returned = "".join(f"{y}, " if array else f"{y}[()], " for y, (_, array) in zip(ys, results))
    lines = [
        f"def make(native, {', '.join(f'shape_{y}' for y in ys)}):",
        f"    def run({', '.join(xs)}):",
        *(f"        {y} = empty(shape_{y}, dtype_{y})" for y in ys),
        f"        return native({', '.join(xs + ys)}) or ({returned})",
        "    return run",
    ]
    namespace = {f"dtype_{y}": dtype for y, (dtype, _) in zip(ys, results)}
    return define("\n".join(lines), "make", {**namespace, "empty": np.empty})
