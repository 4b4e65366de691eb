"""The part of a variable that a step changes: all of it, or only the rows that `gather` read."""

from typing import NamedTuple

from .. import primitives as p
from ..core.graph import Tensor
from ..support import dtypes


class Part(NamedTuple):
    g: Tensor
    """The gradient of that part. A row that is listed twice has its whole gradient both times."""
    rows: Tensor | None = None

    def of(self, variable: Tensor) -> Tensor:
        return variable if self.rows is None else variable.apply(p.GATHER, self.rows, axis=0)

    def update(self, how: p.Primitive, variable: Tensor, value: Tensor) -> Tensor:
        return variable.apply(how, value, *[] if self.rows is None else [self.rows], guarded=True)

    def set(self, variable: Tensor, value: Tensor) -> Tensor:
        """Set this part of `variable`, and return the part's new value."""
        update = self.update(p.ASSIGN, variable, value)
        if self.rows is None:
            return update
        with variable.graph.building.setting(ordering=lambda _, operands: ((update,), operands)):
            return value.apply(p.IDENTITY)


def part_reached(variable: Tensor, g: Tensor) -> Part:
    """Only rows if `g` is a sum of gradients of `gather`, which is when TF1 steps sparsely too."""
    scatters, unvisited = [], [g]
    while unvisited:
        term = unvisited.pop()
        if term.primitive is p.SCATTER and term.attrs["axis"] == 0:
            scatters.append(term.inputs)
        elif term.primitive in _SUMS and all(x.dims in (g.dims, None) for x in term.inputs):
            unvisited += term.inputs
        else:
            return Part(g)
    row_shape = variable.sizes[1:]
    values = [x.apply(p.RESHAPE, shape=(-1, *row_shape)) for x, _ in scatters]
    indices = [
        i.apply(p.CAST, dtype=dtypes.int64).apply(p.RESHAPE, shape=(-1,)) for _, i in scatters
    ]
    rows = indices[0].apply(p.CONCAT, *indices[1:], axis=0)
    first = rows.apply(p.FIRST_PLACES)
    joined = values[0].apply(p.CONCAT, *values[1:], axis=0)
    # Rows on Dask cannot be listed in one place, so a run there builds these two afresh.
    vars(rows)["scatters"] = vars(joined)["scatters"] = (variable.sizes[0], scatters)
    sums = joined.apply(p.SCATTER, first, axis=0, size=rows.size_along(0))
    return Part(sums.apply(p.GATHER, first, axis=0), rows)


_SUMS = (p.ADD, p.ENSURE_SHAPE)
