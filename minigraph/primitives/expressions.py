"""From a record's expression to a line of source, or to a value."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..dtypes import IEEE_ARITHMETIC, Array, DType
from .record import NAMESPACE, Term


def scalar_type_name(dtype: DType) -> str:
    return dtype.name + "_" * (dtype.kind in "bO")


def expression(node: Term, operands: Sequence[str], template: str = "") -> str:
    """The expression of the node's primitive, or another template, for these operands."""
    attrs = {key: repr(value) for key, value in node.attrs.items()}
    attrs["dtype"] = scalar_type_name(node.dtype)
    text: str = template or node.primitive.value
    return text.format(*operands, inputs=", ".join(operands), **attrs)


def evaluate(node: Term, values: Sequence[Array]) -> Array:
    """The value of one node, from those of its inputs."""
    names = [f"x{at}" for at in range(len(values))]
    function = _function(", ".join(names), expression(node, names))
    return np.array(IEEE_ARITHMETIC.copy().run(function, *values), node.dtype, order="C")


@lru_cache(maxsize=1024)
def _function(parameters: str, body: str) -> Any:
    return eval(f"lambda {parameters}: {body}", dict(NAMESPACE))
