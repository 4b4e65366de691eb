"""Arithmetic and logic, element by element."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Protocol, TypeVar

from .. import primitives as p
from ..core import DType, DTypeLike, Tensor, TensorLike, dtypes
from ..core.errors import DTypeError, InvalidArgumentError
from ..core.graph import convert_to_tensor, graph_of, shared_dtype
from ..primitives.indexing import argwhere
from ..support.arguments import has_tensors
from .graphs import apply, name_scope, op_scope

__all__ = [
    "abs", "add", "add_n", "atan", "cast", "ceil", "check_numerics", "clip_by_value", "cos", "div",
    "divide", "equal", "exp", "expm1", "floor", "floor_div", "floordiv", "floormod", "greater",
    "greater_equal", "is_finite", "is_inf", "is_nan", "less", "less_equal", "log", "log1p",
    "logical_and", "logical_not", "logical_or", "maximum", "minimum", "mod", "multiply", "negative",
    "not_equal", "pow", "realdiv", "reciprocal", "round", "rsqrt", "sigmoid", "sign", "sin", "sqrt",
    "square", "squared_difference", "subtract", "tan", "tanh", "to_double", "to_float", "to_int32",
    "to_int64", "truediv", "where",
]  # fmt: skip


_Function = TypeVar("_Function", bound=Callable[..., object])


class _Unary(Protocol):
    def __call__(self, x: TensorLike, name: str | None = None) -> Tensor: ...


class _Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor: ...


def published(function: _Function, public_name: str, doc: str) -> _Function:
    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = doc
    return function


def unary(public_name: str, primitive: p.Primitive, doc: str) -> _Unary:
    def function(x: TensorLike, name: str | None = None) -> Tensor:
        rounds = primitive in (p.ROUND, p.FLOOR, p.CEIL)
        whole = rounds and shared_dtype([x]).kind in "iu"
        return apply(p.IDENTITY if whole else primitive, x, name=name)

    return published(function, public_name, doc)


def binary(public_name: str, primitive: p.Primitive, doc: str) -> _Binary:
    def function(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return graph_of([x, y]).arithmetic(primitive, x, y, name)

    return published(function, public_name, doc)


add = binary("add", p.ADD, "x + y.")
subtract = binary("subtract", p.SUBTRACT, "x - y. Shapes (n, 1) and (n,) are an error.")
multiply = binary("multiply", p.MULTIPLY, "x * y. Shapes (n, 1) and (n,) are an error.")
divide = binary("divide", p.DIVIDE, "x / y. As in Python, integers give a float64.")
truediv = realdiv = divide
floordiv = binary("floordiv", p.FLOOR_DIVIDE, "x // y.")
mod = binary("mod", p.MOD, "x % y, with the sign of y.")
floor_div, floormod = floordiv, mod
pow = binary("pow", p.POWER, "x ** y.")
maximum = binary("maximum", p.MAXIMUM, "The larger of x and y. A tie shares the gradient.")
minimum = binary("minimum", p.MINIMUM, "The smaller of x and y. A tie shares the gradient.")

negative = unary("negative", p.NEGATIVE, "-x.")
square = unary("square", p.SQUARE, "x * x.")
sqrt = unary("sqrt", p.SQRT, "The square root.")
exp = unary("exp", p.EXP, "e ** x.")
expm1 = unary("expm1", p.EXPM1, "exp(x) - 1, accurate near 0.")
log = unary("log", p.LOG, "The natural logarithm.")
log1p = unary("log1p", p.LOG1P, "log(1 + x), accurate near 0.")
sin = unary("sin", p.SIN, "The sine of x in radians.")
cos = unary("cos", p.COS, "The cosine of x in radians.")
tan = unary("tan", p.TAN, "The tangent of x in radians.")
atan = unary("atan", p.ATAN, "The arctangent, in radians.")
tanh = unary("tanh", p.TANH, "The hyperbolic tangent.")
sigmoid = unary("sigmoid", p.SIGMOID, "1 / (1 + exp(-x)).")
abs = unary("abs", p.ABS, "|x|. Its gradient at 0 is 0.")
sign = unary("sign", p.SIGN, "-1, 0 or 1.")
round = unary("round", p.ROUND, "The nearest whole number. Halves go to the even one.")
floor = unary("floor", p.FLOOR, "The largest whole number not above x.")
ceil = unary("ceil", p.CEIL, "The smallest whole number not below x.")

equal = binary("equal", p.EQUAL, "Whether x equals y.")
not_equal = binary("not_equal", p.NOT_EQUAL, "Whether x differs from y.")
greater = binary("greater", p.GREATER, "x > y.")
greater_equal = binary("greater_equal", p.GREATER_EQUAL, "x >= y.")
less = binary("less", p.LESS, "x < y.")
less_equal = binary("less_equal", p.LESS_EQUAL, "x <= y.")
logical_and = binary("logical_and", p.AND, "x & y.")
logical_or = binary("logical_or", p.OR, "x | y.")
logical_not = unary("logical_not", p.NOT, "~x.")
is_finite = unary("is_finite", p.IS_FINITE, "Whether x is neither NaN nor infinite.")


def is_nan(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether x is NaN."""
    x = convert_to_tensor(x)
    return not_equal(x, x, name or "IsNan")


def is_inf(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether x is infinite."""
    return equal(abs(x), float("inf"), name or "IsInf")


def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """The same value, or if it has a NaN or an infinity, an error with this message."""
    x, problem = convert_to_tensor(tensor), f"{message}: the tensor has NaN or infinite values."
    return x.apply(p.REQUIRE, is_finite(x), problem=problem, name=name or "CheckNumerics")


def div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Python 2's division: x // y for integers, x / y for floats."""
    floats = shared_dtype([x, y]).kind == "f"
    return (divide if floats else floordiv)(x, y, name or "div")


def reciprocal(x: TensorLike, name: str | None = None) -> Tensor:
    """1 / x."""
    return divide(1, convert_to_tensor(x), name or "Reciprocal")


def rsqrt(x: TensorLike, name: str | None = None) -> Tensor:
    """1 / sqrt(x)."""
    return divide(1, sqrt(x), name or "Rsqrt")


def squared_difference(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """(x - y) ** 2."""
    return square(subtract(x, y), name or "SquaredDifference")


def add_n(inputs: Sequence[TensorLike], name: str | None = None) -> Tensor:
    """The sum of a list of tensors of one shape."""
    if not len(inputs):
        raise InvalidArgumentError("add_n() needs at least one tensor.")
    with name_scope(name, "AddN", inputs) as scope:
        first, *rest = map(convert_to_tensor, inputs)
        alike = [x.apply(p.ENSURE_SHAPE, shape=first.sizes) for x in rest]
        return apply(p.IDENTITY, reduce(add, alike, first), name=scope)


def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: str | None = None
) -> Tensor:
    """t held between two limits. As in TF1, a value on a limit still gets its whole gradient."""
    with op_scope(name, "clip_by_value", t, clip_value_min, clip_value_max) as (t, scope):
        capped = (t > clip_value_max).apply(p.WHERE, clip_value_max, t)
        return apply(p.WHERE, capped < clip_value_min, clip_value_min, capped, name=scope)


def where(
    condition: TensorLike,
    x: TensorLike | None = None,
    y: TensorLike | None = None,
    name: str | None = None,
) -> Tensor:
    """x where the condition holds, else y. A vector condition chooses rows.

    The branch not taken gets a gradient of exactly zero, even where it is NaN or infinite.
    With the condition alone, the coordinates of its true elements.
    """
    if (x is None) != (y is None):
        raise InvalidArgumentError("where() takes both x and y, or neither.")
    if x is None:
        return argwhere(cast(condition, dtypes.bool_), name)
    graph, dtype = graph_of([condition, x, y]), shared_dtype([x, y])
    condition, x, y = (
        value if isinstance(value, Tensor) else graph.convert(value, wanted)
        for value, wanted in [(condition, dtypes.bool_), (x, dtype), (y, dtype)]
    )
    may_be_vector = condition.dims is None or len(condition.dims) == 1
    if may_be_vector and any(z.dims is None or len(z.dims) > 1 for z in (x, y)):
        condition = condition.apply(p.ROW_CONDITION, branches=(x.sizes, y.sizes))
    return apply(p.WHERE, condition, x, y, name=name)


def cast(x: TensorLike, dtype: DTypeLike, name: str | None = None) -> Tensor:
    """x in another dtype. Floats are cut toward zero to make integers."""
    dtype = dtypes.as_dtype(dtype)
    # Reading Python floats as float32 first would lose digits that float64 can hold.
    plain = dtype == dtypes.float64 and not has_tensors(x)
    tensor = convert_to_tensor(x, dtype if plain else None)
    if dtypes.string in (dtype, tensor.dtype):
        raise DTypeError(
            f"cast() converts between numbers and booleans, not text.{tensor.built_at}"
        )
    unchanged = tensor.dtype == dtype and name is None
    return tensor if unchanged else tensor.apply(p.CAST, dtype=dtype, name=name)


def widened(x: Tensor) -> Tensor:
    """x in a dtype that can hold its squares and sums: float32 for float16, or else its own."""
    return cast(x, p.working(x.dtype))


def narrowed(y: Tensor, x: Tensor, name: str) -> Tensor:
    """y, the last node of an op on `widened(x)`, as that op's result: rounded once, and named."""
    y = cast(y, x.dtype) if x.dtype == dtypes.float16 else y
    del y.graph.by_label[y.label]
    y.graph.register(y, name)
    return y


def _cast_to(dtype: DType, public_name: str, default_name: str) -> _Unary:
    def function(x: TensorLike, name: str | None = default_name) -> Tensor:
        return cast(x, dtype, name)

    return published(function, public_name, f"x as {dtype}.")


to_float = _cast_to(dtypes.float32, "to_float", "ToFloat")
to_double = _cast_to(dtypes.float64, "to_double", "ToDouble")
to_int32 = _cast_to(dtypes.int32, "to_int32", "ToInt32")
to_int64 = _cast_to(dtypes.int64, "to_int64", "ToInt64")
