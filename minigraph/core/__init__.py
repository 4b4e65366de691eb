"""The whole idea of minigraph. It imports nothing but NumPy, and reads in this order:

    primitive     what one op is: a NumPy function, and a rule for its gradient
    tensor        a node, which records an op and its inputs and computes nothing
    rules         the ops that a regression needs, one line of calculus each
    graph         the nodes in order, and how one is added
    interpreter   a run: call each node's NumPy function in turn
    gradients     the chain rule, which adds the backward pass to the graph as more nodes
    variable      the nodes whose values last from one run to the next

The other four are for looking things up: `shapes`, `dtypes`, `context` and `errors`.
With them alone, `tests/core/test_alone.py` trains the line and the cubic.
"""

from .dtypes import Array, DType, DTypeLike
from .shapes import Axes, Shape
from .tensor import Operation, Scalar, Size, Tensor, TensorLike
from .variable import Variable

__all__ = [
    "Array", "Axes", "DType", "DTypeLike", "Operation", "Scalar", "Shape", "Size", "Tensor",
    "TensorLike", "Variable",
]  # fmt: skip
