"""Seeded random programs in every dtype, whose values are views, copies and swaps of each other.

Every op gives a result of its first operand's shape, and the floats stay whole numbers, so all
paths have to agree exactly.
"""

import numpy as np

import minigraph as mg
from minigraph import primitives as p

INTEGERS = ["int16", "int32", "int64", "uint16", "uint32", "uint64", "int8", "uint8"]
DTYPES = [*INTEGERS, "bool", "float32", "float64"]


def random_movements(seed):
    """Fetches that include updates, and a function from the rows and the rounds to feeds."""
    random = np.random.default_rng(seed)

    def pick(items):
        return items[random.integers(len(items))]

    dtype, rank = np.dtype(DTYPES[seed % len(DTYPES)]), pick([1, 1, 2, 2, 3, 5])
    widths = [1, 2, 3, 5, 9, 17, 300] if rank == 2 else [1, 2, 3, 5][: 7 - rank]
    row = [pick(widths) for _ in range(rank - 1)]
    fixed_rows, floats = pick([None, None, 1, 3, 17]), dtype.kind == "f"
    x, rounds = mg.placeholder(dtype, [fixed_rows, *row]), mg.placeholder(mg.int32, [])

    def values(*shape):
        small = random.integers(-2, 3, shape)
        return np.asarray(small * (1 if floats else 50)).astype(dtype)

    def stretched(a, like):
        return a.apply(p.BROADCAST, shape=like.sizes)

    def mixed(a, b):
        kinds = 7 if a.shape.ndims == 0 else 17
        result = mg.identity(moved(a, b, random.integers(kinds)))
        result.set_shape(a.shape)
        return result

    def moved(a, b, kind):
        axis, numbers = int(random.integers(a.shape.ndims or 1)), dtype.kind != "b"
        match kind:
            case 0 if numbers:
                return pick([mg.add, mg.subtract, mg.maximum, mg.minimum])(a, b)
            case 1 if numbers:
                return pick([mg.abs, mg.sign, mg.negative, mg.nn.relu])(a)
            case 2 if numbers and not floats:
                divisor = mg.where(mg.equal(b, 0), mg.ones_like(b), b)
                return pick([mg.multiply, mg.floordiv, mg.floormod])(a, divisor)
            case 3:
                return mg.where(mg.cast(a, mg.int32) > 0, a, b)
            case 4 if not floats:
                return mg.cast(mg.cast(a, pick(INTEGERS)), dtype)
            case 5:
                return mg.cond(rounds > pick([0, 2]), lambda: mixed(a, b), lambda: mixed(b, a))
            case 6:
                swapped = mg.while_loop(
                    lambda i, u, v: i < rounds,
                    lambda i, u, v: (i + 1, mixed(v, u), mixed(u, b)),
                    [0, a, b],
                )
                return pick(swapped[1:])
            case 7:
                return a[p.along(axis, slice(None, None, -1))]
            case 8:
                ways = [mg.reduce_max, mg.reduce_min, mg.reduce_sum, mg.reduce_prod][: 4 - floats]
                reduce = pick(ways if numbers else [mg.reduce_any, mg.reduce_all])
                return stretched(bounded(reduce(a, pick([axis, None]), keepdims=True)), a)
            case 9 if numbers:
                return bounded(mg.cumsum(a, axis, pick([True, False]), pick([True, False])))
            case 10:
                parts = a[p.along(axis, slice(1, None))], b[p.along(axis, slice(1))]
                return mg.concat(parts, axis)
            case 11:
                indices = mg.range(mg.shape(a)[axis]) * rounds % mg.shape(a)[axis]
                return mg.gather(a, mg.cast(indices, pick(INTEGERS[:6])), axis=axis)
            case 12 if numbers:
                place = pick([mg.argmax, mg.argmin])(a, axis)
                return stretched(mg.cast(mg.expand_dims(place, axis), dtype), a)
            case 13:
                order = random.permutation(a.shape.ndims).tolist()
                return mg.reshape(mg.transpose(a, order), mg.shape(a))
            case 14:
                return mg.scan(lambda u, v: bounded(mixed(u, v)), a, b[0], reverse=axis > 0)
            case 15 if numbers:
                return mg.unsorted_segment_sum(a, mg.range(mg.shape(a)[0]) // 2, mg.shape(a)[0])
            case 16 if floats and a.shape.ndims == 2:
                return bounded(a @ bounded(mg.transpose(b) @ a))
        return b

    def bounded(a):
        return mg.clip_by_value(a, -9, 9) if floats else a

    variables = [mg.Variable(values(*row)) for _ in range(2)]
    made = [x, *(stretched(variable, x) for variable in variables)]
    for _ in range(random.integers(2, 8)):
        made.append(mixed(pick(made), pick(made)))
    updates = [mg.assign(v, pick([pick(made)[-1], *variables])) for v in variables]

    def feeds(rows, count):
        return {x: values(fixed_rows or rows, *row), rounds: np.int32(count)}

    return [made[-1], pick(made), pick(made), *updates], feeds
