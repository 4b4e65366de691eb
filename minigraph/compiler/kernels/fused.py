"""Lowers a group of elementwise nodes, reductions and checks to one loop."""

from typing import Any

import numpy as np

from ... import primitives as p
from ...core.dtypes import int64
from ..program import FLOAT_POWER, SIZE, STAYS_FINITE, Extents, Node
from .functions import OUT_OF_RANGE
from .ir import Buffer, Expr, Map, Store, View, dense, load, walk
from .loop_order import best_order, rereads, work
from .schedule import Group, domain, only_renames
from .writer import Writer

# Their values on arrays are not written in ufuncs, so kernels have their own.
_BY_NAME = {p.ERF: "erf", p.LGAMMA: "lgamma", p.DIGAMMA: "digamma", FLOAT_POWER: "power"}


def lower_group(writer: Writer, group: Group) -> None:
    space, holds = group.space, list[Expr]()
    values: dict[Node, Expr] = {}

    def operand(x: Node, shape: Extents) -> Any:
        source = x.inputs[0] if x.inputs and only_renames(x) else x
        if source in values:
            return values[source]
        value = writer.operand(x, shape)
        return load(value.data.reshaped(space)) if value.op == "load" else value

    reductions = {}
    for node in group.nodes:
        operands: list[Any] = [operand(x, domain(node)) for x in node.inputs]
        match node.primitive.kind:
            case "reduction":
                reductions[node] = operands[0]
            case "check" if node.primitive is STAYS_FINITE:
                # NumPy code takes over a step that fails this, and allows what was not finite.
                holds.append(np.isfinite(operands[0]))
            case "check":
                holds.append(operands[0])
            case _:
                values[node] = _element(node, operands, space, holds)

    computed = values | reductions
    kept = {node: computed[node] for node in group.nodes if node in group.stored}
    every = walk([*kept.values(), *holds])
    fixed = [x.data.strides for x in every if x.op in ("load", "place")]
    fixed += [dense(space) for node in kept if node in writer.destinations and node in values]
    lanes = min(writer.lanes(x.dtype) for x in every)
    order = best_order(space, fixed, group.reduced, work(every) + len(kept), lanes)
    for x in (x for x in every if x.op == "load" and rereads(space, x.data.strides) > 1):
        if x.data.strides[order[-1]] not in (0, 1):  # Its elements are gathered once, beforehand.
            once = tuple(1 if step == 0 else size for size, step in zip(space, x.data.strides))
            writer.assign(copy := writer.scratch(x.dtype, once, order), x.data._replace(shape=once))
            x.data = copy.stretched(space)

    stores = []
    for node, value in kept.items():
        gone = group.reduced if node in reductions else ()
        shape = tuple(1 if axis in gone else size for axis, size in enumerate(space))
        if node in writer.destinations:
            room = writer.reshaped(writer.room_for(node), shape)
        else:
            room = writer.scratch(node.dtype, shape, order)
            writer.views[node] = writer.reshaped(room, node.shape)
        combine = node.primitive.combine if node in reductions else None
        stores.append(Store(room.stretched(space), value, combine))
    writer.add(Map(space, stores, holds, group.reduced, order, group.nodes))


def _element(node: Node, operands: list[Any], space: Extents, holds: list[Expr]) -> Expr:
    primitive, dtype = node.primitive, node.dtype
    if primitive is SIZE:
        return Expr("size", int64, data=node.attrs["size"]).astype(dtype)
    if primitive is p.RANGE:
        return _place(space, int64).astype(dtype)
    if primitive is p.RANDOM:
        distribution = node.attrs["distribution"]
        value = p.draw(_place(space, np.uint32), *operands, distribution=distribution, dtype=dtype)
    elif primitive in _BY_NAME:
        value = Expr(_BY_NAME[primitive], dtype, *operands)
    else:
        value = primitive.value(*operands, **node.attrs)
    if value.op in OUT_OF_RANGE and all(value is not x for x in operands):
        holds.append(~OUT_OF_RANGE[value.op](operands[0]))
    if primitive is p.CAST and dtype.kind in "iu" and operands[0].dtype.kind == "f":
        # What a float out of range becomes depends on the machine, so that is left to NumPy.
        limits = np.iinfo(dtype)
        holds.append((operands[0] > float(limits.min - 1)) & (operands[0] < float(limits.max + 1)))
    result: Expr = value.astype(dtype)
    return result


def _place(space: Extents, dtype: Any) -> Expr:
    """Each element's place in the natural order."""
    return Expr("place", dtype, data=View(Buffer(np.dtype(dtype), 0), space, dense(space)))
