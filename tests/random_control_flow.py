"""Seeded random programs of nested loops and branches.

A program is a function of a module, so that minigraph, TensorFlow and `eager` can each run it.
"""

from types import SimpleNamespace

import numpy as np


def random_program(seed, effects=False):
    """`program(m, table, a, b, tick)` gives a vector, and the inputs are values to try it on.
    With `effects`, it calls `tick()` here and there, for a number that counts the calls."""
    random = np.random.default_rng(seed)

    def expression(depth, names):
        """A function of the context and of `names` vectors. Every part of it is used."""
        if depth == 0:
            # The newest names, which are those of the innermost loop, are the likeliest.
            i, j = names - 1 - random.integers(2), random.integers(names)
            leaves = [
                lambda c, v: v[i],
                lambda c, v: c.m.sin(v[i] * v[j]),
                lambda c, v: c.m.tanh(v[i] + v[j][::-1]),
                lambda c, v: c.m.where(v[i] > 0.1, c.m.sqrt(v[i]), v[j]),
                lambda c, v: c.m.sin(v[i] + v[j] * c.tick() / 50),
            ]
            return leaves[random.integers(4 + effects)]
        a, b = expression(depth - 1, names), expression(random.integers(depth), names)
        f, g = expression(depth - 1, names + 2), expression(0, names + 2)
        reverse = bool(random.integers(2))

        def branch(c, v):
            x = b(c, v)
            return c.m.cond(x[0] > 0.2, lambda: a(c, v) * c.m.sqrt(x[0]), lambda: x * v[0])

        def repeated(c, v):
            x = b(c, v)
            rounds = c.m.cast(c.m.sin(x[0] * 5) * 1.9 + 2, c.m.int32)

            def body(i, h, other):
                return i + 1, c.m.sin(f(c, [*v, other, h]) + h), g(c, [*v, h, other])

            return c.m.while_loop(lambda i, *_: i < rounds, body, [0, x, v[0]])[1]

        def scanned(c, v):
            states = c.m.scan(lambda h, r: f(c, [*v, r, h]), c.table, b(c, v), reverse=reverse)
            return states[0] * states[-1]

        def folded(c, v):
            return c.m.foldl(lambda h, r: f(c, [*v, h, r]) * 0.5 + h * 0.5, c.table, b(c, v))

        def mapped(c, v):
            x = b(c, v)
            return c.m.reduce_sum(c.m.map_fn(lambda r: f(c, [*v, x, r]), c.table), 0) / 2 - x

        return [branch, branch, repeated, repeated, scanned, folded, mapped][random.integers(7)]

    root = expression(random.integers(2, 4), 2)

    def program(m, table, a, b, tick=None):
        return root(SimpleNamespace(m=m, table=table, tick=tick), [a, b])

    return program, [random.uniform(-1.5, 1.5, shape) for shape in [(2, 2), (2,), (2,)]]
