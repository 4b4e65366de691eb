"""Logarithms, angles, and the error and gamma functions, element by element."""

from math import pi

from .. import primitives as p
from ..core import Tensor, TensorLike
from ..core.graph import convert_to_tensor, shared_dtype
from .graphs import apply, name_scope
from .math import ceil, divide, floor, floordiv, mod, negative, unary

__all__ = [
    "acos", "acosh", "asin", "asinh", "atan2", "atanh", "cosh", "digamma", "erf", "erfc", "lgamma",
    "log2", "log10", "log_sigmoid", "pi", "sinh", "truncatediv", "truncatemod",
]  # fmt: skip

log2 = unary("log2", p.LOG2, "The logarithm to base 2.")
log10 = unary("log10", p.LOG10, "The logarithm to base 10.")
asin = unary("asin", p.ASIN, "The arcsine, in radians.")
acos = unary("acos", p.ACOS, "The arccosine, in radians.")
sinh = unary("sinh", p.SINH, "The hyperbolic sine.")
cosh = unary("cosh", p.COSH, "The hyperbolic cosine.")
asinh = unary("asinh", p.ASINH, "The inverse of sinh.")
acosh = unary("acosh", p.ACOSH, "The inverse of cosh, for x of 1 or more.")
atanh = unary("atanh", p.ATANH, "The inverse of tanh.")
erf = unary("erf", p.ERF, "The error function.")
erfc = unary("erfc", p.ERFC, "1 - erf(x), accurate where erf(x) is near 1.")
lgamma = unary("lgamma", p.LGAMMA, "log(|gamma(x)|). That of n + 1 is the log of n factorial.")
digamma = unary("digamma", p.DIGAMMA, "The derivative of lgamma.")


def truncatemod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The remainder of x / y, with the sign of x."""
    return apply(p.FMOD, *mod(x, y).inputs, name=name)  # That checks for a division by 0.


def atan2(y: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The angle of the point (x, y), from -pi to pi."""
    return apply(p.ATAN2, y, x, name=name)


def log_sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    """log(sigmoid(x)), right even where the sigmoid rounds to 0 or 1."""
    with name_scope(name, "LogSigmoid", [x]) as scope:
        x = x if isinstance(x, Tensor) else convert_to_tensor(x, shared_dtype([x], floats=True))
        return negative((-x).apply(p.SOFTPLUS), scope)


def truncatediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """x / y, cut toward zero as in C."""
    with name_scope(name, "TruncateDiv", [x, y]) as scope:
        if shared_dtype([x, y]).kind != "f":
            return floordiv(x - truncatemod(x, y), y, scope)
        ratio = divide(x, y)
        return (ratio < 0).apply(p.WHERE, ceil(ratio), floor(ratio), name=scope)
