"""Rough costs in microseconds, worked out from shapes. No clock is read, so the same calls always
take the same path to the same bits. A factor of two either way only moves the moment of a switch.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from .. import primitives as p
from .blocks import every_node
from .program import Node, Program
from .sizes import Extent, formula
from .traits import traits

_SCALAR_OP, _ARRAY_OP, _PER_BYTE, _PER_MULTIPLY = 0.07, 0.75, 6e-5, 2e-5
# In a kernel: reading a byte from memory, and working on one in a fused loop or on its own.
_PER_BYTE_READ, _PER_BYTE_FUSED, _PER_BYTE_APART = 2e-5, 3e-6, 3e-5
# Past its first few hundred nodes, a program mostly repeats loops that it has had already.
_STARTING_LLVM, _A_NEW_NODE, _ANY_NODE, _FEW_NODES = 60_000, 400, 300, 300
_LONGEST_INSTALMENT = 400_000
LOWERING_A_NODE, WRITING_A_NODE, COMPILING_A_LINE = 50, 150, 40
# A loop whose rounds only the run can tell may have any number, and cannot switch half way.
_UNKNOWN_ROUNDS = 100_000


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
        self._at = formula((sum(size * k for size, k in x.items()) for x in parts), program.names)
        count = len(every_node(program.nodes))
        self.price = _STARTING_LLVM + _A_NEW_NODE * min(count, _FEW_NODES) + _ANY_NODE * count
        """What compiling the kernels would cost."""
        self.instalment = min(self.price, _LONGEST_INSTALMENT)

    def at(self, *sizes: int) -> Cost:
        overhead, products, kernel = self._at(*sizes)
        return Cost(overhead + products, kernel + products, overhead)

    def _add(self, program: Program, times: Extent) -> None:
        for node in program.nodes:
            form, width = traits(node).form, node.dtype.itemsize
            if form in ("loop", "branch"):
                block = node.attrs["block"]
                for body in block.bodies:
                    self._add(body, times * (_rounds(block.rounds) if form == "loop" else 1))
            elif not node.shape and not any(x.shape for x in node.inputs):
                self._overhead[times] += _SCALAR_OP
                self._kernel[times] += _SCALAR_OP / 50
            elif form in ("view", "item"):
                self._overhead[times] += _ARRAY_OP / 3
            else:
                # A gather reads only what it gives, and a reduction reads more than it gives.
                worked = node.inputs[0] if form in ("reduce", "check", "position") else node
                calls = _CALLS.get(node.primitive, 1 if form in ("map", "ufunc") else 3)
                self._overhead[times] += calls * _ARRAY_OP
                self._overhead[times * worked.size] += _PER_BYTE * width * (1 + calls // 4)
                fused = form in ("map", "reduce", "check") and node.primitive not in _CALLS
                rate = _PER_BYTE_FUSED if fused else _PER_BYTE_APART
                self._kernel[times * worked.size] += rate * width
                self._kernel[times] += _SCALAR_OP / 10
                if form == "product":
                    # A kernel reads a tall factor once for all of its products.
                    self._overhead[times * node.inputs[0].size] += _PER_BYTE_READ / 2 * width
                    self._products[times * node.size * node.inputs[0].shape[-1]] += _PER_MULTIPLY


# How many of NumPy's quickest calls some primitives cost as much as.
_CALLS = {p.RANDOM: 60, p.GATHER: 10, p.SCATTER: 30, p.FIRST_PLACES: 40, p.LOGISTIC_LOSS: 12}
_CALLS |= dict.fromkeys((p.EXP, p.EXPM1, p.LOG, p.LOG1P, p.TANH, p.SIGMOID, p.SOFTPLUS), 4)


def _rounds(node: Node) -> Extent:
    known = node.before_the_run
    rounds = _UNKNOWN_ROUNDS if known is None else known.item()
    return min(rounds, _UNKNOWN_ROUNDS) if isinstance(rounds, int) else rounds
