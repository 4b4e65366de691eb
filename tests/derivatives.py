"""First and second derivatives along fixed directions, and their check by central differences.

This stands apart from `minigraph.check_gradients`, so that neither vouches for itself.
"""

import numpy as np

import minigraph as mg


def direction(value, seed):
    return np.random.default_rng(seed).uniform(0.5, 1.5, np.shape(value))


def derivatives(y, y_value, feed):
    """For three orders: a scalar, and its gradients by the float feeds. Each scalar is a weighted
    sum of what came before it. Squaring y first makes even a linear op's rules differentiate."""
    xs = [x for x in feed if x.dtype.kind == "f"]
    if y.dtype.kind != "f" or not xs:
        return xs, []
    orders, scalar = [], mg.reduce_sum((y + mg.square(y)) * direction(y_value, 0))
    for order in (1, 2):
        gradients = mg.gradients(scalar, xs, unconnected_gradients="zero")
        orders.append((scalar, gradients))
        terms = [mg.reduce_sum(g * direction(feed[x], order)) for g, x in zip(gradients, xs)]
        scalar = mg.add_n([mg.cast(term, y.dtype) for term in terms])
    return xs, orders


def central_differences(session, scalar, x, feed, step=1e-6):
    result = np.zeros(np.shape(feed[x]))
    for at in np.ndindex(result.shape):
        nudge = np.zeros(result.shape)
        nudge[at] = step
        above, below = (session.run(scalar, {**feed, x: feed[x] + s * nudge}) for s in (1, -1))
        result[at] = (above - below) / (2 * step)
    return result


def assert_derivatives(session, xs, orders, feed, tolerance=1e-6):
    for scalar, gradients in orders:
        value, *found = session.run([scalar, *gradients], feed)
        for x, gradient, got in zip(xs, gradients, found):
            assert np.shape(got) == np.shape(feed[x])
            assert gradient.shape.is_compatible_with(np.shape(got))
            expected = central_differences(session, scalar, x, feed)
            slack = tolerance * (1 + abs(expected).max(initial=0) + abs(value) / 100)
            np.testing.assert_allclose(got, expected, rtol=0, atol=slack, equal_nan=False)
