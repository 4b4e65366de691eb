"""Seeded random training steps: variables, lookups, draws and updates, at awkward sizes."""

import numpy as np
from optimizer_table import OPTIMIZERS

import minigraph as mg

WIDTHS = [1, 2, 3, 5, 8, 9, 16, 17, 20, 33, 70]
ACTIVATIONS = [mg.tanh, mg.nn.relu, mg.sigmoid, mg.nn.softplus, mg.sin, mg.nn.softmax, mg.nn.elu]


def random_step(seed, dtype, across_rows=True):
    """Fetches that include a step, and a function from a number of rows to feeds."""
    random = np.random.default_rng(seed)
    mg.set_random_seed(seed)

    def pick(items):
        return items[random.integers(len(items))]

    def variable(*shape):
        return mg.Variable(random.normal(0, (shape or [1])[0] ** -0.5, shape).astype(dtype))

    features, classes = pick(WIDTHS), pick([2, 3, 10, 40])
    x, ids = (
        mg.placeholder(dtype, [None, features]),
        mg.placeholder(pick(["int32", "int64"]), [None]),
    )
    start, counter = mg.placeholder(mg.int32, []), mg.Variable(0)
    table, fetches = variable(classes, pick(WIDTHS)), [mg.assign_add(counter, 2)]

    def grown(h):
        width = h.shape[1].value
        match random.integers(13):
            case 0:
                return mg.concat([h, mg.gather(table, ids), h[:, :1]], 1)
            case 1:
                return mg.nn.dropout(h, 0.7)
            case 2:
                return h + pick([mg.random_normal, mg.truncated_normal])(mg.shape(h), dtype=dtype)
            case 3:
                return mg.cumsum(h, int(random.integers(2)), *random.random(2) < 0.5) * 0.1
            case 4:
                return h + mg.one_hot(ids, classes, dtype=dtype) @ variable(classes, width)
            case 5:
                return (
                    h * mg.reshape(variable(width + 2)[start : start + width], [width])
                    + mg.gather(variable(classes), ids)[:, None]
                )
            case 6:
                reduce = pick([mg.reduce_mean, mg.reduce_logsumexp, mg.reduce_max])
                return (
                    h
                    - reduce(h, pick([0, 1, None]) if across_rows else 1, keepdims=True)
                    * variable()
                )
            case 7:
                return mg.concat([h[:, ::-2], h[::-1, : width // 2 + 1]], 1)
            case 8:
                return h @ mg.tanh(mg.matmul(h, h, transpose_a=True) * 0.01)
            case 9:
                return mg.gather(mg.unsorted_segment_sum(h, ids, classes), ids) * 0.1 + h
            case 10:
                cube = mg.reshape(mg.concat([h, h * variable(width)], 1), [-1, 2, width])
                return mg.reduce_mean(mg.tanh(cube @ mg.transpose(cube, [0, 2, 1])), 1)
        new = pick(WIDTHS)
        return pick(ACTIVATIONS)(h @ variable(width, new) + variable(new))

    h = x * variable(features)
    for _ in range(random.integers(2, 6)):
        h = grown(h)
    logits = h @ variable(h.shape[1].value, classes)
    losses = mg.nn.sparse_softmax_cross_entropy_with_logits(labels=ids, logits=logits)
    # Adam's first steps are the sign of the gradient, which rounding decides where that is 0.
    optimizer = pick([name for name in OPTIMIZERS if "adam" not in name.lower()])
    fetches += [
        losses,
        mg.transpose(h),
        mg.argmax(x, 1),
        mg.argmin(mg.concat([x, x[:1] * 0 + 1, mg.ones([1, features], dtype)], 0), 0),
    ]
    fetches += [OPTIMIZERS[optimizer][0](mg, 0.01).minimize(mg.reduce_sum(losses) * 0.02)]

    def feeds(rows):
        values = np.random.default_rng([seed, rows])
        return {
            x: values.normal(size=(rows, features)).astype(dtype),
            ids: values.integers(classes, size=rows).astype(ids.dtype),
            start: np.int32(values.integers(3)),
        }

    return fetches, feeds


def outcome(session, fetches, feeds):
    """All that a few steps give and leave behind."""
    session.run(mg.global_variables_initializer())
    results = [x for feed in feeds for x in session.run(fetches, feed) if x is not None]
    return results + session.run(mg.global_variables())


def assert_alike(found, expected, dtype):
    for got, wanted in zip(found, expected, strict=True):
        slack = (1e-9 if dtype == np.float64 else 2e-3) * (1 + abs(wanted).max(initial=0))
        np.testing.assert_allclose(got, wanted, rtol=0, atol=slack, strict=True, equal_nan=False)
