"""Loops and branches: how a module `m` builds each, and what it is in NumPy."""

import numpy as np

X, W = np.array([[0.3, -0.7], [0.9, 0.2], [-0.4, 0.6]]), np.array([0.8, -0.5])


def python_scan(fn, elems, state):
    return np.array([state := fn(state, x) for x in elems])


def grown(w):
    while (w * w).sum() < 30:
        w = w * 1.5 + np.sin(w)
    return w


def growing(m, w):
    return m.while_loop(lambda v: m.reduce_sum(v * v) < 30, lambda v: v * 1.5 + m.sin(v), [w])


def softplus(m, x):
    def with_its_gradient(x):
        e = m.exp(x)
        return m.log(1 + e), lambda dy: dy * (1 - 1 / (1 + e))

    return m.custom_gradient(with_its_gradient)(x)


def with_a_tuple(m, x, w):
    def step(state, pair):
        return {"b": state["b"] * pair[1] + state["a"], "a": m.sin(state["a"] + pair[0])}

    return m.scan(step, (x, x * x), {"a": w, "b": w * 2})["b"]


def with_a_tuple_in_numpy(x, w):
    return python_scan(lambda s, r: (np.sin(s[0] + r), s[1] * r * r + s[0]), x, (w, w * 2))[:, 1]


def indexed(m, x, w):
    body = lambda i, h: (i + 1, m.tanh(h * x[i] + w))  # noqa: E731
    return m.while_loop(lambda i, h: i < m.shape(x)[0], body, [0, w])[1]


CASES = {
    "scan": (
        lambda m, x, w: m.scan(lambda h, r: m.tanh(h * w + r), x, w),
        lambda x, w: python_scan(lambda h, r: np.tanh(h * w + r), x, w),
    ),
    "scan from the first element": (
        lambda m, x, w: m.scan(lambda h, r: h * r + w, x),
        lambda x, w: np.vstack([x[0], python_scan(lambda h, r: h * r + w, x[1:], x[0])]),
    ),
    "scan in reverse": (
        lambda m, x, w: m.scan(lambda h, r: h * r + w, x, reverse=True),
        lambda x, w: np.vstack([x[2], python_scan(lambda h, r: h * r + w, x[1::-1], x[2])])[::-1],
    ),
    "nested state": (with_a_tuple, with_a_tuple_in_numpy),
    "foldl": (
        lambda m, x, w: m.foldl(lambda h, r: m.sin(h) * r, x, w),
        lambda x, w: np.sin(np.sin(np.sin(w) * x[0]) * x[1]) * x[2],
    ),
    "foldr": (
        lambda m, x, w: m.foldr(lambda h, r: m.sin(h) * r, x, w),
        lambda x, w: np.sin(np.sin(np.sin(w) * x[2]) * x[1]) * x[0],
    ),
    "map_fn": (
        lambda m, x, w: m.map_fn(lambda r: m.exp(m.reduce_sum(r * w)), x),
        lambda x, w: np.exp(x @ w),
    ),
    "while_loop": (lambda m, x, w: growing(m, w * x[0]), lambda x, w: grown(w * x[0])),
    "while_loop over rows": (
        indexed,
        lambda x, w: python_scan(lambda h, r: np.tanh(h * r + w), x, w)[-1],
    ),
    "while_loop cut short": (
        lambda m, x, w: m.while_loop(lambda v: True, lambda v: v * w, [x], maximum_iterations=2),
        lambda x, w: x * w * w,
    ),
    "no rounds": (
        lambda m, x, w: m.while_loop(lambda v: False, lambda v: v * w, [x]),
        lambda x, w: x,
    ),
    "cond": (
        lambda m, x, w: m.cond(w[0] > 0, lambda: m.exp(x * w), lambda: m.sqrt(-x * x)),
        lambda x, w: np.exp(x * w),
    ),
    "case": (
        lambda m, x, w: m.case(
            [(w[1] > 0, lambda: x), (w[0] > 0, lambda: x * w), (w[1] < 0, lambda: -x)], lambda: x
        ),
        lambda x, w: x * w,
    ),
    "cond in scan": (
        lambda m, x, w: m.scan(
            lambda h, r: m.cond(r[0] > 0, lambda: h * m.sqrt(r[0]), lambda: h * w + r), x, w
        ),
        lambda x, w: python_scan(lambda h, r: h * r[0] ** 0.5 if r[0] > 0 else h * w + r, x, w),
    ),
    "while_loop in map_fn": (
        lambda m, x, w: m.map_fn(lambda r: growing(m, r * w), x) / 10,
        lambda x, w: np.array([grown(r * w) for r in x]) / 10,
    ),
    "scan in cond": (
        lambda m, x, w: m.cond(w[0] < 0, lambda: x, lambda: m.scan(lambda h, r: h * r, x, w)),
        lambda x, w: w * np.cumprod(x, 0),
    ),
    "custom gradient": (
        lambda m, x, w: m.foldl(lambda h, r: softplus(m, h * r), x, w),
        lambda x, w: python_scan(lambda h, r: np.logaddexp(0, h * r), x, w)[-1],
    ),
}
