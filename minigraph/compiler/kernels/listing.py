"""A kernel's statements as pseudo-Python, for `Session.explain`. Nothing runs this text."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from ...core.shapes import show
from ..names import Names
from ..numpy_source import OPERATORS
from ..program import Program
from ..sizes import Extent, Symbol
from .ir import Buffer, Choose, Expr, Let, Map, Product, Repeat, Statement, UfuncCall, View, walk
from .lowering import Lowered

_SYMBOLS = OPERATORS | {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_SYMBOLS |= {"left_shift": "<<", "right_shift": ">>"}
_PREFIXES = {"negative": "-", "invert": "~", "logical_not": "~"}
_REDUCTIONS = {"add": "sum", "multiply": "product", "maximum": "max", "minimum": "min"}
_COUNTERS = "ijlpqrsu"
_LONGEST_INLINE = 50


def listing(program: Program, lowered: Lowered) -> str:
    return _Listing(program, lowered).text


class _Listing:
    def __init__(self, program: Program, lowered: Lowered) -> None:
        sizes = [name.text for name in program.symbols]
        self._names, self._temporaries = Names([*sizes, *_COUNTERS]), count(1)
        self._owners: dict[Any, Buffer] = {}
        feeds = lowered.arguments[: len(program.feeds)]
        results = lowered.arguments[len(feeds) :]
        lines = [f"def kernel({', '.join([*map(self._name, feeds), *sizes])}):"]
        lines += self._block(lowered.statements)
        lines += [f"    return {', '.join(map(self._name, results))}"] * bool(results)
        self.text = "\n".join(lines) + "\n"

    def _name(self, buffer: Buffer) -> str:
        if buffer.node is None:
            return self._names.unique(buffer, "t")
        # A constant or a variable is one array, however many buffers stand for it.
        owner = self._owners.setdefault(buffer.node, buffer)
        if owner is buffer or (buffer.array is not None and owner.array is buffer.array):
            return self._names.of(buffer.node)
        return self._names.unique(buffer, self._names.of(buffer.node) + "_copy")

    def _element(self, view: View, counters: Sequence[Extent]) -> str:
        at = view.offset + sum(i * stride for i, stride in zip(counters, view.strides))
        return self._name(view.buffer) + (f"[{at}]" if view.buffer.count != 1 else "")

    def _whole(self, view: View) -> str:
        turned = len(view.shape) == 2 and view.strides[0] == 1 and view.strides[1] not in (0, 1)
        start = f"[{view.offset}:]" if view.offset != 0 else ""
        return self._name(view.buffer) + start + (".T" if turned else "")

    def _block(self, statements: Sequence[Statement]) -> list[str]:
        lines = [line for statement in statements for line in self._lines(statement)]
        return ["    " + line for line in lines or ["pass"]]

    def _lines(self, statement: Statement) -> Iterator[str]:
        match statement:
            case Map():
                yield from self._map(statement)
            case Product(out, a, b):
                product = f"{self._whole(a)} @ {self._whole(b)}"
                yield f"{self._whole(out)} = {product}  # {show(out.shape)}"
            case UfuncCall(ufunc, views):
                inputs = ", ".join(map(self._whole, views[:-1]))
                yield f"{self._whole(views[-1])} = np.{ufunc.__name__}({inputs})"
            case Let(name, view, limits):
                yield f"{name.text} = {self._element(view, ())}"
                yield from (f"check(0 <= {name.text} <= {limit})" for limit in limits)
            case Repeat(counter, iterations, body, reverse, only_while):
                yield f"for {counter.text} in range({iterations}){'[::-1]' * reverse}:"
                if only_while is not None:
                    yield f"    if not {self._element(only_while, ())}: break"
                yield from self._block(body)
            case Choose(condition, bodies):
                for header, body in zip([f"if {self._element(condition, ())}:", "else:"], bodies):
                    yield header
                    yield from self._block(body)

    def _map(self, loop: Map) -> Iterator[str]:
        letters = [
            _COUNTERS[at] if at < len(_COUNTERS) else f"i_{at}" for at in range(len(loop.shape))
        ]
        counters = [Symbol(letter, 0).size for letter in letters]
        uses = [id(x) for expr in loop.values for x in expr.operands]
        uses += [id(x) for x in (*(store.value for store in loop.stores), *loop.holds)]
        lines: list[str] = []
        spelt: dict[int, str] = {}
        for expr in loop.values:
            text = self._spelt(expr, [spelt[id(x)] for x in expr.operands], counters)
            named = expr.node is not None and expr.node.primitive.form == "inline"
            if expr.operands and (uses.count(id(expr)) > 1 or len(text) > _LONGEST_INLINE):
                name = (
                    self._names.of(expr.node, "_" + "".join(letters))
                    if named and letters
                    else f"v{next(self._temporaries)}"
                )
                lines.append(f"{name} = {_bare(text)}")
                text = name
            spelt[id(expr)] = text
        lines += [f"check({_bare(spelt[id(x)])})" for x in loop.holds]
        # All values are computed before any is stored, which shows where a store would change one.
        stored: set[View] = set()
        for view, value, _ in loop.stores:
            if any(x.op == "load" and x.data in stored for x in walk([value])):
                lines.append(f"v{(number := next(self._temporaries))} = {_bare(spelt[id(value)])}")
                spelt[id(value)] = f"v{number}"
            stored.add(view)
        for view, value, combine in loop.stores:
            text = _bare(spelt[id(value)])
            if combine is not None:
                over = ", ".join(letters[axis] for axis in loop.reduced)
                over = over if len(loop.reduced) == 1 else f"({over})"
                text = f"{_REDUCTIONS[combine.__name__]}({text}, over={over})"
            lines.append(f"{self._element(view, counters)} = {text}")
        if loop.shape:
            axes = [
                ", ".join(map(str, (each[a] for a in loop.order))) for each in (letters, loop.shape)
            ]
            yield f"for {axes[0]} in {'range' if len(letters) == 1 else 'grid'}({axes[1]}):"
        yield from ("    " * bool(loop.shape) + line for line in lines)

    def _spelt(self, expr: Expr, operands: list[str], counters: Sequence[Extent]) -> str:
        match expr.op:
            case "constant" | "size":
                return f"({expr.data!s})" if " " in str(expr.data) else str(expr.data)
            case "load":
                return self._element(expr.data, counters)
            case "place":
                return f"({sum(i * stride for i, stride in zip(counters, expr.data.strides))})"
            case op if op in _SYMBOLS:
                return f"({f' {_SYMBOLS[op]} '.join(operands)})"
            case op if op in _PREFIXES:
                return _PREFIXES[op] + operands[0]
        name = {"cast": expr.dtype.name, "bits": f"bits_as_{expr.dtype}"}.get(expr.op, expr.op)
        return f"{name}({', '.join(map(_bare, operands))})"


def _bare(text: str) -> str:
    """Only an operation on two operands starts with a bracket, and then that is the outermost."""
    return text[1:-1] if text.startswith("(") else text
