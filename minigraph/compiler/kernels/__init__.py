from typing import Any

from ..numpy_source import NumPyCode
from ..program import Program, Runner


def fits_one_kernel(program: Program) -> bool:
    return False


def with_kernels(program: Program) -> Runner:
    return NumPyCode(program)


def around_passes(program: Program, steps: Any) -> Any:
    return steps


def works() -> bool:
    return False
