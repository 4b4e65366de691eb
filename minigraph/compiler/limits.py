"""Refusing a tensor that is too large to hold, before anything tries to."""

from collections.abc import Callable, Iterable, Sequence

from ..support.operands import MAX_TENSOR_BYTES, check_size
from .program import Node
from .sizes import Name, Size, formula


def size_check(nodes: Iterable[Node], names: Sequence[Name]) -> Callable[..., None]:
    """Checks the fixed shapes now. The function that it returns checks the rest, given sizes."""
    named: dict[Size, Node] = {}
    for node in nodes:
        if isinstance(node.size, Size):
            named.setdefault(node.nbytes, node)
        elif node.nbytes > MAX_TENSOR_BYTES:
            check_size(node.shape, node.dtype, node.origin)
    every_size = formula(named, names)

    def check(*sizes: int) -> None:
        for nbytes, node in zip(every_size(*sizes), named.values()):
            if nbytes > MAX_TENSOR_BYTES:
                check_size(formula(node.shape, names)(*sizes), node.dtype, node.origin)

    return check
