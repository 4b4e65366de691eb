"""The text of a kernel's `step(fixed, arguments, part)`, which runs its statements some times.

`arguments` points to the address of the scratch memory, the number of steps to take, and for each
feed and result its address and the bytes that it moves on after a step. `fixed` points to a table
of int64: see `Module.table`. Only a loop that threads share heeds `part`.

Each distinct loop is a function that is compiled once and called from every place that has its
like, so thirty equal layers cost little more than one.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ....core.dtypes import int64
from ...sizes import Extent, Polynomial, Symbol, only_in
from .. import ir
from ..buffers import SCALAR, Scratch
from ..ir import Buffer, Choose, Let, Map, Product, Repeat, Statement, UfuncCall, View
from ..loop_order import work
from ..objects import inner_loop
from ..sharing import Sharing
from .code import RAISED, RARELY, Index, Vector
from .drivers import drivers
from .elements import cast
from .jit import Machine
from .maps import write_map
from .measures import MOST_LINES, carried_scalars, is_small, length, most_parts, operations
from .places import LoopContext
from .products import panels, write_by_dots, write_by_rows

# Loops look for a Ctrl-C after about this many operations on elements.
_BETWEEN_POLLS = 120_000_000
_TABLES = ("ptr %fixed", "ptr %arguments")
_WRITERS = {Map: "_map", Product: "_product", UfuncCall: "_ufunc_call", Let: "_let"}
_WRITERS |= {Repeat: "_repeat", Choose: "_choose"}


class Module:
    def __init__(
        self, statements: Sequence[Statement], symbols: Sequence[Symbol], machine: Machine
    ) -> None:
        self.machine, self.symbols = machine, symbols
        self.part, self.sharing = Symbol("part", 0), Sharing()
        self.count, self.steps_taken = Symbol("steps", 1), Symbol("step", 0)
        steps = Repeat(self.steps_taken, self.count.size, list(statements))
        every = list(ir.every_statement([steps]))
        local = [x[0] for x in every if isinstance(x, Let | Repeat)]
        # The first cell of the scratch memory counts the work since the last poll, and the second
        # is the number of the step.
        self.cells = {name: SCALAR * (at + 1) for at, name in enumerate(local)}
        self.scratch = Scratch(statements, symbols, SCALAR * (len(local) + 1))
        self.interruptible = any(isinstance(x, Repeat) and x.interruptible for x in every)
        self.arrays: dict[int, tuple[int, Any]] = {}
        self.declarations: set[str] = set()
        self.functions: dict[str, str] = {}
        """The name of each function's text. Those that are called come first."""
        self.step = _Caller(self).function([steps])
        self.shares = id(self.sharing.allowed) in self.arrays
        self._addresses = [array.ctypes.data for _, array in self.arrays.values()]

    def table(self, *sizes: int) -> tuple[int, list[int]]:
        """The scratch bytes, and `fixed`: the sizes, each pool's start and pitch, and the address
        of each constant and variable."""
        nbytes, pools = self.scratch.layout(*sizes)
        return nbytes, [*sizes, *pools, *self._addresses]

    def defined(self, text: str) -> str:
        return self.functions.setdefault(text, f"@f{len(self.functions)}")


def _driver(name: str) -> str:
    return f"inttoptr (i64 {drivers().code.address(name)} to ptr)"


class _Callee(LoopContext):
    """A loop's own function. Whatever differs between its like becomes a parameter."""

    def __init__(self, module: Module, parts: int) -> None:
        super().__init__(module, parts)
        self.passed: list[View | Extent] = []
        self._names: dict[View | Polynomial, str] = {}

    def _parameter(self, thing: View | Extent) -> str:
        self.passed.append(thing)
        return f"%p{len(self.passed) - 1}"

    def _named(self, thing: View | Polynomial) -> str:
        if thing not in self._names:
            self._names[thing] = self._parameter(thing)
        return self._names[thing]

    def pointer(self, view: View) -> str:
        return self._named(view)

    def index(self, size: Extent) -> Index:
        return self._named(size) if isinstance(size, Polynomial) else int(size)

    def any_index(self, size: Extent) -> Index:
        return self.index(size) if size in (0, 1) else self._parameter(size)


class _Caller(LoopContext):
    def __init__(self, module: Module, parts: int = 1) -> None:
        super().__init__(module, parts)
        self._known: dict[Any, Index] = {}
        self._local: dict[Symbol, Index] = {module.part: "%part"}
        self._inside_a_loop = False
        """Whether this is the inner loop of one op, all of which is in this function."""

    def function(self, statements: Sequence[Statement]) -> str:
        self._write(statements)
        return self.module.defined(self.code.text([*_TABLES, "i64 %part"]))

    def _once(self, key: Any, make: Callable[[], Index]) -> Any:
        """A value that never changes, worked out as the function starts."""
        if key not in self._known:
            lines, self.code.lines = self.code.lines, self.code.head
            self._known[key] = make()
            self.code.lines = lines
        return self._known[key]

    def _entry(self, table: str, at: int, kind: str) -> Any:
        code = self.code
        return self._once(
            (table, at), lambda: code.let(f"load {kind}, ptr {code.moved(table, at, 8)}")
        )

    def _cell(self, offset: Index) -> str:
        return self.code.moved(self._entry("%arguments", 0, "ptr"), offset, 1)

    def _value_of(self, name: Symbol) -> Any:
        if name in self._local:
            return self._local[name]
        if name is self.module.count:
            return self._entry("%arguments", 1, "i64")
        if name in self.module.cells:  # It was set before this function was called.
            cell = self.module.cells[name]
            return self._once(name, lambda: self.code.let(f"load i64, ptr {self._cell(cell)}"))
        return self._entry("%fixed", self.module.symbols.index(name), "i64")

    def index(self, size: Extent) -> Index:
        if not isinstance(size, Polynomial):
            return int(size)
        total: Index = 0
        for names, factor in size.terms.items():
            for name in names:
                factor = self.code.times(factor, self._value_of(name))
            total = self.code.plus(total, factor)
        return total

    any_index = index

    def pointer(self, view: View) -> str:
        module, code, buffer = self.module, self.code, view.buffer
        scratch, sizes = module.scratch, len(module.symbols)
        if buffer.argument is not None:
            first = self._entry("%arguments", 2 * buffer.argument + 2, "ptr")
            pitch = self._entry("%arguments", 2 * buffer.argument + 3, "i64")
            start = code.moved(first, code.times(self._value_of(module.steps_taken), pitch), 1)
        elif buffer.array is not None:
            at = module.arrays.setdefault(id(buffer.array), (len(module.arrays), buffer.array))[0]
            slot = code.moved("%fixed", sizes + 2 * scratch.pools + at, 8)
            start = code.let(f"load ptr, ptr {slot}, !invariant.load !{{}}")
        elif buffer in scratch.offsets:
            start = self._cell(scratch.offsets[buffer])
        else:
            pool, place = scratch.pooled[buffer]
            first, pitch = (self._entry("%fixed", sizes + 2 * pool + x, "i64") for x in (0, 1))
            start = self._cell(code.plus(first, code.times(pitch, place)))
        return code.moved(start, self.index(view.offset), buffer.dtype.itemsize)

    def _write(self, statements: Sequence[Statement]) -> None:
        if sum(map(length, statements)) <= MOST_LINES or len(statements) == 1:
            for statement in statements:
                self._statement(statement)
            return
        parts: list[list[Statement]] = [[]]
        lines = 0
        for statement in statements:
            if parts[-1] and lines + length(statement) > MOST_LINES:
                parts.append([])
                lines = 0
            parts[-1].append(statement)
            lines += length(statement)
        for part in parts:
            function = _Caller(self.module).function(part)
            self.code.call(function, [*_TABLES, "i64 0"], can_fail=True)

    def _statement(self, statement: Statement) -> None:
        parts = min(self.module.machine.threads, most_parts(statement, self.vector_bytes))
        if parts < 2 or self.parts > 1 or self._inside_a_loop:
            getattr(self, _WRITERS[type(statement)])(statement)
        else:
            function = _Caller(self.module, parts).function([statement])
            switch = self.pointer(View(Buffer(int64, 1, array=self.module.sharing.allowed), (), ()))
            how = f"i64 {parts}", f"i64 {self.code.load(Vector(int64), switch)}"
            self.code.call(_driver("share"), [f"ptr {function}", *_TABLES, *how], can_fail=True)

    def _map(self, loop: Map) -> None:
        if is_small(loop) or (self._inside_a_loop and work(loop.values) < 10):
            write_map(self, loop)
        else:
            self._call(*self._outlined(loop, write_map), can_fail=bool(loop.holds))

    def _product(self, product: Product) -> None:
        write = write_by_dots if product.by_dots else write_by_rows
        for part in panels(product, self.vector_bytes, self.registers):
            self._call(*self._outlined(part, write), can_fail=False)

    def _outlined(self, statement: Statement, write: Any) -> tuple[str, list[View | Extent]]:
        write(callee := _Callee(self.module, self.parts), statement)
        kinds = ["ptr" if isinstance(x, View) else "i64" for x in callee.passed]
        text = callee.code.text([f"{kind} %p{at}" for at, kind in enumerate(kinds)])
        return self.module.defined(text), callee.passed

    def _call(self, function: str, passed: Sequence[View | Extent], can_fail: bool) -> None:
        arguments = [
            f"ptr {self.pointer(x)}" if isinstance(x, View) else f"i64 {self.index(x)}"
            for x in passed
        ]
        self.code.call(function, arguments, can_fail)

    def _ufunc_call(self, call: UfuncCall) -> None:
        """NumPy's `void loop(char **arrays, npy_intp *sizes, npy_intp *strides, void *data)`."""
        code, lists = self.code, []
        function, data = inner_loop(call.ufunc, [x.dtype for x in call.views]) or (0, 0)
        arrays: list[tuple[str, str, Sequence[Index]]] = [
            ("arrays", "ptr", list(map(self.pointer, call.views))),
            ("sizes", "i64", list(map(self.index, call.sizes))),
            ("strides", "i64", list(map(self.index, call.strides))),
        ]
        for role, kind, values in arrays:
            lists.append(self._once(role, lambda: code.let("alloca [9 x i64]")))
            for at, value in enumerate(values):
                code.do(f"store {kind} {value}, ptr {code.moved(lists[-1], at, 8)}")
        arguments = ", ".join(f"ptr {x}" for x in (*lists, f"inttoptr (i64 {data} to ptr)"))
        code.do(f"call void inttoptr (i64 {function} to ptr)({arguments})")

    def _define(self, name: Symbol, value: Index) -> None:
        self._local[name] = value
        if not self._inside_a_loop:
            self.code.do(f"store i64 {value}, ptr {self._cell(self.module.cells[name])}")

    def _let(self, let: Let) -> None:
        code, kind = self.code, Vector(let.view.dtype)
        value = cast(code, kind, code.load(kind, self.pointer(let.view)), Vector(int64))
        for limit in let.limits:
            # Taken as unsigned, a negative number is above any limit.
            code.leave_unless(code.let(f"icmp ule i64 {value}, {self.index(limit)}"))
        self._define(let.name, value)

    def _repeat(self, repeat: Repeat) -> None:
        code, count, done = self.code, self.index(repeat.times), self.code.fresh("b")
        outer = self._inside_a_loop, self.held
        inner = not repeat.interruptible and repeat.counter is not self.module.steps_taken
        inner &= all(most_parts(x, self.vector_bytes) < 2 for x in ir.every_statement(repeat.body))
        self._inside_a_loop = inner and sum(map(length, repeat.body)) <= MOST_LINES
        scalars = carried_scalars(repeat)

        def iteration(at: Index, values: list[str]) -> list[str]:
            self.held = dict(zip(scalars, values))
            if repeat.only_while is not None:
                code.branch(self._test(repeat.only_while), onward := code.fresh("b"), done)
                code.enter(onward)
            counter = code.plus(code.plus(count, -1), code.times(at, -1)) if repeat.reverse else at
            self._define(repeat.counter, counter)
            self._write(repeat.body)
            if repeat.interruptible:
                self._poll(only_in(sum(map(operations, repeat.body)), self.module.symbols))
            return list(self.held.values())

        kinds = [Vector(buffer.dtype) for buffer in scalars]
        starts = [code.load(x, self.pointer(View(y, (), ()))) for x, y in zip(kinds, scalars)]
        code.loop(0, count, 1, iteration, list(zip(kinds, starts)))
        code.do(f"br label %{done}")
        code.enter(done)
        self._inside_a_loop, self.held = outer

    def _poll(self, operations: Extent) -> None:
        code, cell = self.code, self._cell(0)
        spent = code.plus(code.let(f"load i64, ptr {cell}"), self.index(operations + 16))
        code.do(f"store i64 {spent}, ptr {cell}")
        with code.when(code.let(f"icmp ugt i64 {spent}, {_BETWEEN_POLLS}"), RARELY):
            code.do(f"store i64 0, ptr {cell}")
            raised = code.let(f"call i32 {_driver('_poll')}()")
            code.leave_unless(code.let(f"icmp eq i32 {raised}, 0"), RAISED)

    def _test(self, view: View) -> str:
        return self.code.load(Vector(view.dtype), self.pointer(view))

    def _choose(self, choice: Choose) -> None:
        holds = self._test(choice.condition)
        for test, body in zip([holds, self.code.let(f"xor i1 {holds}, true")], choice.bodies):
            with self.code.when(test):
                self._write(body)
