"""Rough costs in microseconds, worked out from shapes. No clock is read, so the same calls always
take the same path to the same bits. A factor of two either way only moves the moment of a switch.
"""

import math
import sys
from collections import defaultdict
from typing import Any, NamedTuple

from .. import primitives as p
from .program import SPARSE_PRODUCT, Loop, Node, Program, every_node
from .sizes import Extent, Polynomial, formula, hint

_SCALAR_OP, _ARRAY_OP, _PER_BYTE, _PER_MULTIPLY = 0.07, 0.75, 6e-5, 2e-5
# In a kernel: reading a byte from memory, and working on one in a fused loop or on its own.
_PER_BYTE_READ, _PER_BYTE_FUSED, _PER_BYTE_APART = 2e-5, 3e-6, 3e-5
# Past its first few hundred nodes, a program mostly repeats loops that it has had already.
_STARTING_LLVM, _A_NEW_NODE, _ANY_NODE, _FEW_NODES = 60_000, 400, 300, 300
# A loop whose iterations only the run can tell may have any number, and cannot switch half way.
_UNKNOWN_ITERATIONS = 100_000
_MOST_WEIGHTS_WITHOUT_BLAS = 2**14 if sys.platform == "darwin" else 2**19  # Macs have matrix units.
_MOST_ROWS_WITHOUT_LAPACK = 128


class Cost(NamedTuple):
    numpy: float
    kernel: float
    saving: float
    """What one run gains by kernels. Products are left out, since BLAS does those as fast."""


class Costs:
    def __init__(self, program: Program) -> None:
        # For each of the three, the microseconds for each unit of each size.
        self._overhead: dict[Extent, Any] = defaultdict(float)
        self._products: dict[Extent, Any] = defaultdict(float)
        self._kernel: dict[Extent, Any] = defaultdict(float)
        for node in program.feeds:
            self._kernel[node.size] += _PER_BYTE_READ * node.dtype.itemsize
        self._add(program, 1)
        parts = (self._overhead, self._products, self._kernel)
        self._at = formula((sum(size * k for size, k in x.items()) for x in parts), program.symbols)
        count = len(every_node(program.nodes))
        self.price = _STARTING_LLVM + _A_NEW_NODE * min(count, _FEW_NODES) + _ANY_NODE * count
        """What compiling the kernels would cost."""

    def at(self, *sizes: int) -> Cost:
        overhead, products, kernel = self._at(*sizes)
        return Cost(overhead + products, kernel + products, overhead)

    def _add(self, program: Program, times: Extent) -> None:
        for node in program.nodes:
            primitive, width = node.primitive, node.dtype.itemsize
            if node.block:
                repeats = _iterations(node.block.limit) if isinstance(node.block, Loop) else 1
                for body in node.block.bodies if node.is_first else ():
                    self._add(body, times * repeats)
            elif not node.shape and not any(x.shape for x in node.inputs):
                self._overhead[times] += _SCALAR_OP
                self._kernel[times] += _SCALAR_OP / 50
            elif primitive.form == "view":
                self._overhead[times] += _ARRAY_OP / 3
            else:
                # A gather reads only what it gives, and a reduction reads more than it gives.
                reduces = primitive.kind in ("reduction", "check")
                worked = node.inputs[0] if reduces or primitive in (p.ARGMAX, p.ARGMIN) else node
                size = worked.size
                if primitive is SPARSE_PRODUCT:
                    size = node.inputs[2].size * node.shape[1]
                self._overhead[times] += primitive.cost * _ARRAY_OP
                self._overhead[times * size] += _PER_BYTE * width * primitive.cost
                rate = _PER_BYTE_FUSED if reduces and not node.shape else _PER_BYTE_APART
                if primitive.form == "inline":
                    rate = max(_PER_BYTE_FUSED, _PER_BYTE_APART * (primitive.cost - 1) / 2)
                self._kernel[times * size] += rate * width
                self._kernel[times] += _SCALAR_OP / 10
                if primitive.kind == "matrix" and primitive is not p.MATMUL:
                    matrices = node.inputs[0]
                    work = self._kernel if is_small_matrix_op(node) else self._products
                    work[times * matrices.size * matrices.shape[-1]] += 4 * _PER_MULTIPLY
                if primitive is p.MATMUL:
                    # A kernel reads a tall factor once for all of its products.
                    self._overhead[times * node.inputs[0].size] += _PER_BYTE_READ / 2 * width
                    self._products[times * node.size * node.inputs[0].shape[-1]] += _PER_MULTIPLY


def _iterations(limit: Node) -> Extent:
    count = _UNKNOWN_ITERATIONS if limit.static_value is None else limit.static_value.item()
    return min(count, _UNKNOWN_ITERATIONS) if isinstance(count, int) else count


def goes_to_blas(m: Extent, k: Extent, n: Extent) -> bool:
    """Whether a kernel hands an (m, k) by (k, n) product to BLAS, whatever the batch size."""
    weights = sorted((m, k, n), key=lambda size: (isinstance(size, Polynomial), hint(size)))[:2]
    return 1 not in (m, n) and hint(math.prod(weights)) > _MOST_WEIGHTS_WITHOUT_BLAS


def is_small_matrix_op(node: Node) -> bool:
    """Whether kernels do it, and not LAPACK. A symbolic size makes that a condition."""
    by_blocks = node.primitive in (p.CHOLESKY, p.TRIANGULAR_SOLVE)
    return node.inputs[0].shape[-1] <= _MOST_ROWS_WITHOUT_LAPACK * (5 if by_blocks else 1)
