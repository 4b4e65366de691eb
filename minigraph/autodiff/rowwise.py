"""The slopes of a formula that works row by row.

Its gradient by a scalar parameter is a sum over the rows, and the terms of that sum are a column of
its Jacobian. So one backward pass without its sums gives all of the columns.
"""

from collections.abc import Sequence

from ..core import Tensor
from ..core.graph import ancestors
from .stable import StableBackward


class _WithoutSums(StableBackward):
    may_be_fed = False

    def unbroadcast(self, node: Tensor, x: Tensor, gradient: Tensor) -> Tensor:
        return gradient


def row_slopes(y: Tensor, parameters: Sequence[Tensor]) -> list[Tensor] | None:
    """The slope of each element of `y` by each parameter, in shapes that broadcast to its own.
    None unless only elementwise ops on scalars and vectors lie between them."""
    affected = set(parameters)
    for node in ancestors([y]):
        if not affected.isdisjoint(node.needs):
            plain = node.primitive.kind == "elementwise" and not node.size_inputs
            if not plain or node.shape.ndims not in (0, 1):
                return None
            affected.add(node)
    backward = _WithoutSums([y], parameters)
    backward.run([y.graph.convert(1, y.dtype)])
    return [backward.adjoints[x] if x in backward.adjoints else x.filled(0) for x in parameters]
