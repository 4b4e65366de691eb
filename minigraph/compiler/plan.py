"""Chooses how to run a program: whole or by tiles, and as NumPy code or as kernels."""

from typing import Any

from .costs import Costs
from .numpy_source import NumPyCode
from .program import Program, Runner
from .rows import Rows, longest_side
from .sizes import formula

# A pass over tiles has a fixed cost, in Python, that fewer microseconds do not repay.
_WORTH_TILING = 200
_FEWEST_ROWS = 4


class Plan:
    """A program, and the ways of running it that have been needed so far."""

    def __init__(self, program: Program, compiled: bool, threads: int = 0) -> None:
        self.program, self.costs, self.threads = program, Costs(program), threads
        self.compiled = compiled
        """Whether it has moved to kernels."""
        self.missed_savings = 0.0
        """Until then, the microseconds that they would have saved."""
        conditions = {x for symbol in program.symbols for x in symbol.conditions or ()}
        self._margins = formula(conditions, program.symbols)
        self._rows = longest_side(program)
        self._rows_at = formula([self._rows], program.symbols)
        self._whole: dict[bool, Runner] = {}
        self._tiled: dict[bool, tuple[Runner | None, list[Any]]] = {}

    def serves(self, *sizes: int) -> bool:
        return min(self._margins(*sizes), default=0) >= 0

    def runner(self, *sizes: int) -> Runner:
        compiled = self.compiled

        def time(costs: Costs) -> float:
            return costs.at(*sizes).kernel if compiled else costs.at(*sizes).numpy

        if self._rows_at(*sizes)[0] >= _FEWEST_ROWS and time(self.costs) > _WORTH_TILING:
            if compiled not in self._tiled:
                self._tiled[compiled] = self._by_tiles(compiled)
            runner, passes = self._tiled[compiled]
            work = sum(time(part.costs) for part in passes) - _WORTH_TILING
            # Passes split the rest of a step too, so they have to be a fair share of it.
            worth = work > time(self.costs) / 16 and all(x.repays(work, *sizes) for x in passes)
            if runner and worth:
                return runner
        if compiled not in self._whole:
            self._whole[compiled] = whole(self.program, compiled, self.threads)
        return self._whole[compiled]

    def _by_tiles(self, compiled: bool) -> tuple[Runner | None, list[Any]]:
        # These modules load on demand, so that a short script starts quickly.
        from .tile_pass import TilePass
        from .tiles import in_passes

        rows = Rows(self._rows)
        steps: Any = in_passes(self.program, rows)
        if steps is None:
            return None, []
        passes = []
        for at, step in enumerate(steps):
            if isinstance(step, Program):
                steps[at] = TilePass(step, rows, compiled, whole, self.threads)
                passes.append(steps[at])
        if compiled:
            from .kernels import partition

            steps = partition(self.program, steps, self.threads)
        return NumPyCode(self.program, steps), passes


def whole(program: Program, compiled: bool, threads: int) -> Runner:
    if not compiled:
        return NumPyCode(program)
    from .kernels import with_kernels

    return with_kernels(program, threads)
