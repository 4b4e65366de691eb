"""The part of a variable that a step changes: all of it, or only the rows that were read."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice
from typing import NamedTuple

from .. import primitives as p
from ..autodiff.patterns import alike
from ..autodiff.sparse import ROW_SUMS, as_slices
from ..core import Tensor, TensorLike
from ..core.graph import convert_to_tensor
from ..ops.dependencies import control_dependencies
from ..ops.graphs import apply
from ..ops.math import maximum, widened
from ..ops.reductions import reduce_max


class Part(NamedTuple):
    g: Tensor
    """The gradient of that part. A row that is listed twice has its whole gradient both times."""
    rows: Tensor | None = None
    any_read: Tensor | None = None
    """If the rows come from a loop or a branch, whether that read any at all."""

    def of(self, variable: Tensor) -> Tensor:
        if self.rows is None:
            return variable
        return variable.apply(p.READ).apply(p.GATHER, self.rows, axis=0)

    def set(self, variable: Tensor, value: Tensor) -> Tensor:
        """Set this part of `variable`, and return the part's new value."""
        if self.rows is None:
            return variable.apply(p.ASSIGN, value, guarded=True)
        if self.any_read is not None:
            value = self.any_read.apply(p.WHERE, value, self.of(variable))
        with control_dependencies([variable.apply(p.ASSIGN_ROWS, self.rows, value, guarded=True)]):
            return value.apply(p.IDENTITY)

    def subtract(self, variable: Tensor, step: Tensor) -> Tensor:
        if self.rows is None:
            return variable.apply(p.ASSIGN_SUB, step, guarded=True)
        return self.set(variable, self.of(variable) - step)


def parts_reached(pairs: Sequence[tuple[TensorLike, Tensor]], by_rows: bool) -> list[Part]:
    """For each gradient and its variable. A sparse gradient reaches only rows, as in TF1."""
    parts = [
        _part(convert_to_tensor(g, variable.dtype), variable, by_rows) for g, variable in pairs
    ]
    tensors = [x for part in parts for x in part if x is not None]
    writes = tuple(range(len(tensors), len(tensors) + len(pairs)))
    begun = iter(apply(p.BEGIN_STEP, *tensors, *(x for _, x in pairs), writes=writes).outputs)
    parts = [Part(*islice(begun, sum(x is not None for x in part))) for part in parts]
    return [part._replace(g=widened(part.g)) for part in parts]


def _is_clipped(g: Tensor) -> bool:
    """Whether it is `where(x > limit, limit, x)` or its mirror image, as in `clip_by_value`."""
    if g.primitive is not p.WHERE or g.inputs[0].primitive not in (p.GREATER, p.LESS):
        return False
    (tested, bound), limit, x = g.inputs[0].inputs, *g.inputs[1:]
    return tested is x and limit.dims == () and alike(bound, limit)


def _part(g: Tensor, variable: Tensor, by_rows: bool) -> Part:
    if by_rows and _is_clipped(g) and (part := _part(g.inputs[2], variable, True)).rows is not None:
        test, limit, _ = g.inputs
        return part._replace(g=part.g.apply(test.primitive, limit).apply(p.WHERE, limit, part.g))
    terms = as_slices(g, variable) if by_rows else None
    if not terms or any(term.axis != 0 for term in terms):
        return Part(g if g.dims == variable.dims else g.apply(p.ENSURE_SHAPE, shape=variable.dims))
    rows, any_read = [term.indices for term in terms], None
    if any(term.padded for term in terms):
        # Padding adds its zeros to some row that was read.
        read = reduce(maximum, map(reduce_max, rows))
        rows, any_read = [(x < 0).apply(p.WHERE, maximum(read, 0), x) for x in rows], read >= 0
    inputs = [x for term, indices in zip(terms, rows) for x in (term.values, indices)]
    sums, read_rows = apply(ROW_SUMS, *inputs, size=variable.shape[0]).outputs
    return Part(sums, read_rows, any_read)
