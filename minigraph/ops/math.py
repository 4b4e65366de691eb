"""Arithmetic and logic, element by element."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Protocol

from .. import primitives as p
from ..core.graph import Tensor, TensorLike, apply, graph_of
from ..core.graph import divide as divide
from ..support import dtypes
from ..support.attributes import tensors_in
from ..support.errors import DTypeError, InvalidArgumentError
from ..support.operands import shared_dtype
from .tensors import convert_to_tensor, name_scope

__all__ = [
    "abs", "add", "add_n", "atan", "cast", "ceil", "check_numerics", "clip_by_value", "cos", "div",
    "divide", "equal", "exp", "expm1", "floor", "floor_div", "floordiv", "floormod", "greater",
    "greater_equal", "is_finite", "is_inf", "is_nan", "less", "less_equal", "log", "log1p",
    "logical_and", "logical_not", "logical_or", "maximum", "minimum", "mod", "multiply", "negative",
    "not_equal", "pow", "realdiv", "reciprocal", "round", "rsqrt", "sigmoid", "sign", "sin", "sqrt",
    "square", "squared_difference", "subtract", "tan", "tanh", "to_double", "to_float", "to_int32",
    "to_int64", "truediv", "where",
]  # fmt: skip


class _Unary(Protocol):
    def __call__(self, x: TensorLike, name: str | None = None) -> Tensor: ...


class _Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor: ...


def _published(function: Any, public_name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = public_name
    function.__doc__ = doc
    return function


def unary(public_name: str, primitive: p.Primitive, doc: str) -> _Unary:
    def function(x: TensorLike, name: str | None = None) -> Tensor:
        return apply(primitive, x, name=name)

    published: _Unary = _published(function, public_name, doc)
    return published


def _binary(public_name: str, primitive: p.Primitive, doc: str) -> _Binary:
    def function(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return apply(primitive, x, y, name=name)

    published: _Binary = _published(function, public_name, doc)
    return published


def division(public_name: str, primitive: p.Primitive, doc: str) -> _Binary:
    def function(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        dtype = shared_dtype([x, y], floats=False)
        if dtype.kind in "iu":
            y = y if isinstance(y, Tensor) else graph_of([x]).convert(y, dtype)
            y = y.apply(p.REQUIRE, y.apply(p.NOT_EQUAL, 0), problem="Division by 0.")
        return apply(primitive, x, y, name=name)

    published: _Binary = _published(function, public_name, doc)
    return published


def _rounding(public_name: str, primitive: p.Primitive, doc: str) -> _Unary:
    def function(x: TensorLike, name: str | None = None) -> Tensor:
        tensor = convert_to_tensor(x)
        return tensor.apply(p.IDENTITY if tensor.dtype.kind in "iu" else primitive, name=name)

    published: _Unary = _published(function, public_name, doc)
    return published


add = _binary("add", p.ADD, "x + y.")
subtract = _binary("subtract", p.SUBTRACT, "x - y. Shapes (n, 1) and (n,) are an error.")
multiply = _binary("multiply", p.MULTIPLY, "x * y. Shapes (n, 1) and (n,) are an error.")
truediv = realdiv = divide
floordiv = division("floordiv", p.FLOOR_DIVIDE, "x // y.")
mod = division("mod", p.MOD, "x % y, with the sign of y.")
floor_div, floormod = floordiv, mod
pow = _binary("pow", p.POWER, "x ** y.")
maximum = _binary("maximum", p.MAXIMUM, "The larger of x and y. A tie shares the gradient.")
minimum = _binary("minimum", p.MINIMUM, "The smaller of x and y. A tie shares the gradient.")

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
round = _rounding("round", p.ROUND, "The nearest whole number. Halves go to the even one.")
floor = _rounding("floor", p.FLOOR, "The largest whole number not above x.")
ceil = _rounding("ceil", p.CEIL, "The smallest whole number not below x.")

equal = _binary("equal", p.EQUAL, "Whether x equals y. As in TF1, `==` compares the nodes.")
not_equal = _binary("not_equal", p.NOT_EQUAL, "Whether x differs from y.")
greater = _binary("greater", p.GREATER, "x > y.")
greater_equal = _binary("greater_equal", p.GREATER_EQUAL, "x >= y.")
less = _binary("less", p.LESS, "x < y.")
less_equal = _binary("less_equal", p.LESS_EQUAL, "x <= y.")
logical_and = _binary("logical_and", p.AND, "x & y.")
logical_or = _binary("logical_or", p.OR, "x | y.")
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
    floats = shared_dtype([x, y], floats=False).kind == "f"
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
    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:
        t = convert_to_tensor(t)
        capped = (t > clip_value_max).apply(p.WHERE, clip_value_max, t)
        return apply(p.WHERE, capped < clip_value_min, clip_value_min, capped, name=scope)


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """x where the condition holds, else y. A vector condition chooses rows.

    The branch not taken gets a gradient of exactly zero, even where it is NaN or infinite.
    With the condition alone, the coordinates of its true elements.
    """
    if (x is None) != (y is None):
        raise InvalidArgumentError("where() takes both x and y, or neither.")
    if x is None:
        condition = convert_to_tensor(condition)
        hits = cast(cast(condition, dtypes.bool_), dtypes.int64)
        count = hits.apply(p.SUM, axes=None, keepdims=False)
        return apply(p.ARGWHERE, condition, count=count, name=name)
    graph, dtype = graph_of([condition, x, y]), shared_dtype([x, y], floats=False)
    condition, x, y = (
        value if isinstance(value, Tensor) else graph.convert(value, wanted)
        for value, wanted in [(condition, dtypes.bool_), (x, dtype), (y, dtype)]
    )
    may_be_vector = condition.dims is None or len(condition.dims) == 1
    if may_be_vector and any(z.dims is None or len(z.dims) > 1 for z in (x, y)):
        condition = condition.apply(p.ROW_CONDITION, branches=(x.sizes, y.sizes))
    return apply(p.WHERE, condition, x, y, name=name)


def cast(x: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """x in another dtype. Floats are cut toward zero to make integers."""
    dtype = dtypes.as_dtype(dtype)
    # Reading Python floats as float32 first would lose digits that float64 can hold.
    plain = dtype == dtypes.float64 and next(tensors_in(x), None) is None
    tensor = convert_to_tensor(x, dtype if plain else None)
    if dtypes.string in (dtype, tensor.dtype):
        raise DTypeError(
            f"cast() converts between numbers and booleans, not text.{tensor.built_at}"
        )
    unchanged = tensor.dtype == dtype and name is None
    return tensor if unchanged else tensor.apply(p.CAST, dtype=dtype, name=name)


def widened(x: Tensor) -> Tensor:
    """x in a dtype that can hold its squares and sums: float32 for float16, or else its own."""
    return cast(x, dtypes.working(x.dtype))


def to_float(x: TensorLike, name: str = "ToFloat") -> Tensor:
    """x as float32."""
    return cast(x, dtypes.float32, name)


def to_double(x: TensorLike, name: str = "ToDouble") -> Tensor:
    """x as float64."""
    return cast(x, dtypes.float64, name)


def to_int32(x: TensorLike, name: str = "ToInt32") -> Tensor:
    """x as int32."""
    return cast(x, dtypes.int32, name)


def to_int64(x: TensorLike, name: str = "ToInt64") -> Tensor:
    """x as int64."""
    return cast(x, dtypes.int64, name)
