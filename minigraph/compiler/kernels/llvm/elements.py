"""The instructions for one vector of an expression. They follow NumPy at NaN, infinity and
overflow: no fast-math flag is set, and integers wrap."""

from collections.abc import Callable

from ....core.dtypes import bool_
from ..functions import EXPANSIONS
from ..ir import Expr, walk
from .code import Code, Vector

_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "left_shift": "shl"}
_BITWISE |= {"logical_and": "and", "logical_or": "or"}
_COMPARISONS = {"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le"}
_COMPARISONS |= {"greater": "gt", "greater_equal": "ge"}
_INTRINSICS = {"sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "rint": "rint", "fma": "fmuladd"}


class Elements:
    """`leaf` gives the value of a load, a place or a size."""

    def __init__(self, code: Code, lanes: int, leaf: Callable[[Expr, Vector], str]) -> None:
        self.code, self.lanes, self._leaf = code, lanes, leaf
        self._values: dict[int, tuple[Expr, str]] = {}

    def given(self, dtype: object, value: str) -> Expr:
        """An expression that stands for a value that exists already."""
        return self.known(Expr("given", dtype), value)

    def known(self, expr: Expr, value: str) -> Expr:
        self._values[id(expr)] = expr, value
        return expr

    def value(self, root: Expr) -> str:
        for expr in walk([root], self._values):
            self._values[id(expr)] = expr, self._compute(expr)
        return self._values[id(root)][1]

    def _compute(self, expr: Expr) -> str:
        op, code, result = expr.op, self.code, Vector(expr.dtype, self.lanes)
        if op == "constant":
            return result.literal(expr.data)
        if not expr.operands:
            return self._leaf(expr, result)
        if op in EXPANSIONS:
            return self.value(EXPANSIONS[op](*expr.operands))
        values = [self._values[id(x)][1] for x in expr.operands]
        kind, x = Vector(expr.operands[-1].dtype, self.lanes), values[0]
        letter, both = kind.dtype.kind, f"{kind} {', '.join(values)}"
        if op in _ARITHMETIC:
            if letter == "b":
                return code.let(f"{'and' if op == 'multiply' else 'or'} {both}")
            return code.let(f"{'f' * (letter == 'f')}{_ARITHMETIC[op]} {both}")
        if op in _COMPARISONS:
            return code.let(f"{_predicate(_COMPARISONS[op], letter)} {both}")
        if op in _BITWISE:
            return code.let(f"{_BITWISE[op]} {both}")
        if op in _INTRINSICS or (op == "absolute" and letter == "f"):
            name = f"{_INTRINSICS.get(op, 'fabs')}.{kind.suffix}"
            return code.intrinsic(name, kind, *((kind, value) for value in values))
        match op:
            case "where":
                condition = f"{Vector(bool_, self.lanes)} {x}"
                return code.let(f"select {condition}, {kind} {values[1]}, {kind} {values[2]}")
            case "negative":
                zero = kind.literal(0)
                return code.let(f"fneg {both}" if letter == "f" else f"sub {kind} {zero}, {x}")
            case "absolute" if letter == "i":
                return code.intrinsic(f"abs.{kind.suffix}", kind, (kind, x), ("i1", 0))
            case "absolute":
                return x
            case "invert" | "logical_not":
                return code.let(f"xor {both}, {kind.literal(1 if letter == 'b' else -1)}")
            case "right_shift":
                return code.let(f"{'ashr' if letter == 'i' else 'lshr'} {both}")
            case "bits":
                return code.let(f"bitcast {both} to {result}")
            case "cast":
                return cast(code, kind, x, result)
        raise NotImplementedError(f"Kernels have no instruction for {op}.")


def _predicate(relation: str, letter: str) -> str:
    if letter == "f":
        return f"fcmp {'u' if relation == 'ne' else 'o'}{relation}"
    return f"icmp {'' if relation in ('eq', 'ne') else 's' if letter == 'i' else 'u'}{relation}"


def cast(code: Code, source: Vector, value: str, target: Vector) -> str:
    old, new = source.dtype.kind, target.dtype.kind
    if source.element == target.element:
        return value
    if new == "b":
        return code.let(f"{_predicate('ne', old)} {source} {value}, {source.literal(0)}")
    wider = old == "b" or target.dtype.itemsize > source.dtype.itemsize
    if old == "f" and new != "f":
        # Out of range it would be poison, and a check in the same loop is about to fail.
        whole = code.let(f"{'fptosi' if new == 'i' else 'fptoui'} {source} {value} to {target}")
        return code.let(f"freeze {target} {whole}")
    if old == "f":
        how = "fpext" if wider else "fptrunc"
    elif new == "f":
        how = "sitofp" if old == "i" else "uitofp"
    else:
        how = "trunc" if not wider else "sext" if old == "i" else "zext"
    return code.let(f"{how} {source} {value} to {target}")
