"""Refusing a tensor that is too large to hold, before anything tries to."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..core import DType, Tensor, shapes
from ..core.errors import ResourceExhaustedError, located
from ..core.shapes import MAX_TENSOR_BYTES
from .program import Node
from .sizes import Extent, Polynomial, Symbol, formula


def check_size(shape: tuple[Any, ...] | None, dtype: DType, tensor: Tensor) -> None:
    try:
        shapes.check_size(shape, dtype.itemsize)
    except ResourceExhaustedError as error:
        raise located(error, tensor) from None


def size_check(nodes: Iterable[Node], symbols: Sequence[Symbol]) -> Callable[..., None]:
    """Checks the fixed shapes now. The function that it returns checks the rest, given sizes."""
    symbolic: dict[Extent, Node] = {}
    for node in nodes:
        if isinstance(node.size, Polynomial):
            symbolic.setdefault(node.nbytes, node)
        elif node.nbytes > MAX_TENSOR_BYTES:
            check_size(node.shape, node.dtype, node.origin)
    every_size = formula(symbolic, symbols)

    def check(*sizes: int) -> None:
        for nbytes, node in zip(every_size(*sizes), symbolic.values()):
            if nbytes > MAX_TENSOR_BYTES:
                check_size(formula(node.shape, symbols)(*sizes), node.dtype, node.origin)

    return check
