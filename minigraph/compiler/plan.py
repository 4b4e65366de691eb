"""Runs the compiler's passes on a program, and estimates what running the result costs."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import primitives as p
from .emit import Emitted
from .program import BORROWED, VIEWS, Node, Program, Region

# Rough costs in microseconds. A factor of two either way only moves the moment of compiling.
_SCALAR_OP, _ARRAY_OP, _PER_BYTE, _PER_MULTIPLY = 0.06, 0.6, 4e-5, 2e-5
_STARTING_NUMBA, _COMPILING_A_NODE = 500_000, 8_000

# A pass over tiles has a fixed cost, for waking threads, that less work than this does not repay.
_WORTH_TILING = 220
# In a kernel: reading a byte from memory, and working on one in a fused loop or in a call.
_PER_BYTE_READ, _PER_BYTE_FUSED, _PER_BYTE_CALLED = 2e-5, 3e-7, 1e-4


class Plan:
    """A program, ready to call with its feeds."""

    def __init__(self, program: Program, hot: bool, tiles: bool = True) -> None:
        self.program = program
        self.saving = sum(map(_overhead, program.nodes))
        """What one run would save if kernels did the work."""
        self.cost = self.saving + sum(map(_multiplying, program.nodes))
        self.price = _STARTING_NUMBA + _COMPILING_A_NODE * len(program.nodes)
        """What compiling those kernels would cost."""

        self.kernel: Any = None
        """The kernel that is the whole plan, if one is."""
        steps: Sequence[Node | Region] | None = None
        # These modules load on demand, so that a short script starts quickly.
        if hot:
            from .fuse import fits_one_kernel, fused
            from .kernel import Kernel
        whole = hot and fits_one_kernel(program)
        if tiles and (_kernel_cost(program) if whole else self.cost) > _WORTH_TILING:
            from .tile import tiled

            steps = tiled(program, hot, lambda tile, hot: Plan(tile, hot, tiles=False))
        if steps is None and hot:
            self.kernel = Kernel(program) if whole else None
            steps = [self.kernel.region] if self.kernel else list(fused(program))
        self.regions = [step for step in steps or () if isinstance(step, Region)]
        code = self.kernel or Emitted(program, program.nodes if steps is None else steps)
        self.source: str = code.source
        self.run: Callable[..., Sequence[Any]] = code.run


def _overhead(node: Node) -> float:
    if not node.shape and not any(x.shape for x in node.inputs):
        return _SCALAR_OP
    if node.primitive in VIEWS:
        return _ARRAY_OP / 3
    if node.primitive is p.MATMUL and 1 not in node.shape[-2:]:
        return 2 * _ARRAY_OP + _PER_BYTE * node.nbytes
    calls = 1 if node.primitive.kind == "elementwise" and not node.primitive.requires else 3
    return calls * _ARRAY_OP + _PER_BYTE * max(x.nbytes for x in (node, *node.inputs))


def _kernel_cost(program: Program) -> float:
    cost = _PER_BYTE_READ * sum(x.nbytes for x in (*program.feeds, *program.stored))
    for node in (x for x in program.nodes if x.primitive not in VIEWS):
        called = node.primitive in (*BORROWED, p.MATMUL)
        cost += node.nbytes * (_PER_BYTE_CALLED if called else _PER_BYTE_FUSED) + _multiplying(node)
    return cost


def _multiplying(node: Node) -> float:
    """BLAS does this part as fast as a kernel would."""
    if node.primitive is not p.MATMUL:
        return 0
    return _PER_MULTIPLY * node.size * node.inputs[0].shape[-1]
