"""Seeded random graphs."""

import numpy as np

import minigraph as mg

UNARY = [
    mg.tanh,
    mg.sin,
    mg.negative,
    mg.square,
    mg.sigmoid,
    mg.atan,
    mg.nn.softplus,
    mg.nn.elu,
    mg.nn.relu,
    mg.abs,
    lambda x: mg.exp(mg.cos(x)),
    lambda x: x**3 * 0.1,
    lambda x: 1 - x * 1,
    lambda x: mg.log1p(x * x),
    lambda x: mg.where(x > 0.1, mg.sqrt(x) + mg.log(x), x),
    lambda x: x + mg.ones_like(x),
]
BINARY = [
    mg.add,
    mg.multiply,
    mg.maximum,
    lambda a, b: a + -b,
    lambda a, b: a / (1 + b * b),
    lambda a, b: (1 + a * a) ** mg.tanh(b),
    lambda a, b: mg.where(a + b > 0, a * b, a + 0 * b),
]
REDUCERS = [mg.reduce_sum, mg.reduce_mean, mg.reduce_max, mg.reduce_logsumexp]


def random_graph(seed, dtype, rows=None):
    """A result and its feeds. Every shape is made of 1, a number of rows, and one width."""
    random = np.random.default_rng(seed)

    def pick(items):
        return items[random.integers(len(items))]

    n, k = rows or pick([2, 3, 5]), pick([2, 4, 17] if rows else [2, 3])
    pool, feed = [], {}
    for shape in [(n, k), *(pick([(n, k), (n, 1), (1, k), (k,), (k, k), (), (1,)]) for _ in "abc")]:
        declared = pick([shape, None, [None] * len(shape), [None, *shape[1:]] if shape else ()])
        x = mg.placeholder(dtype, declared)
        feed[x] = np.random.default_rng([seed, len(feed)]).uniform(-1.5, 1.5, shape).astype(dtype)
        pool.append((x, shape))

    def grown():
        (a, s), (b, t) = pick(pool[-3:]), pick(pool)
        axis, keep = int(random.integers(max(len(s), 1))), bool(random.integers(2))
        reduced = tuple(1 if i == axis else m for i, m in enumerate(s) if keep or i != axis)
        match random.integers(10):
            case 0 | 1:
                return pick(UNARY)(a), s
            case 2 if s:
                return pick(REDUCERS)(a, axis, keep), reduced
            case 3 if s and t and s[-1] == t[0]:
                return mg.tanh(a @ b / s[-1]), s[:-1] + t[1:]
            case 4 if len(s) == len(t) == 2 and s[0] == t[0]:
                return mg.matmul(a, b, transpose_a=True) / s[0], (s[1], t[1])
            case 5 if s:
                return pick(
                    [
                        (mg.transpose(a), s[::-1]),
                        (a[..., ::-1], s),
                        (a[..., -1], s[:-1]),
                        (a[..., :1], (*s[:-1], 1)),
                        (mg.reshape(mg.reshape(a, [-1]), mg.shape(a)), s),
                        (mg.cumsum(a, axis) / s[axis], s),
                        (mg.nn.softmax(a, axis), s),
                        (mg.gather(a, [0, 0], axis=-1)[..., 1], s[:-1]),
                    ]
                )
        shape = (
            np.broadcast_shapes(s, t)
            if all(x == y or 1 in (x, y) for x, y in zip(s[::-1], t[::-1]))
            else None
        )
        # Pairing a column with a vector of its length is an error by design.
        column_and_vector = any(len(x) == 1 < x[0] and y == (*x, 1) for x, y in [(s, t), (t, s)])
        if shape is None or shape.count(rows) > 1 or column_and_vector:
            return a, s
        return pick(BINARY)(a, b), shape

    for _ in range(random.integers(4, 14)):
        pool.append(grown())
    return mg.tanh(pool[-1][0] / (rows or 1)) + mg.reduce_mean(
        mg.sin(pool[-2][0] / (rows or 1))
    ), feed


def interpreted(fetches, feed):
    return [np.asarray(x) for x in mg.Session(compile=False).run(fetches, feed)]
