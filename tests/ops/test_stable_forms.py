"""Formulas that people write by hand, where computing them step by step gives NaN or infinity."""

import pickle

import numpy as np
import pytest
from numpy import e, inf, log, nan
from numpy.testing import assert_allclose

import minigraph as mg

SIGMOIDS = {
    "sigmoid": mg.sigmoid,
    "1/(1+exp)": lambda x: 1 / (1 + mg.exp(-x)),
    "1/(exp+1)": lambda x: mg.div(mg.constant(1, x.dtype), mg.add(mg.exp(mg.negative(x)), 1)),
    "reciprocal": lambda x: mg.reciprocal(1 + mg.exp(-x)),
    "power": lambda x: (1 + mg.exp(-1 * x)) ** -1,
    "odds": lambda x: mg.exp(2 * (x / 2)) / (1 + mg.exp(2 * (x / 2))),
    "reshaped": lambda x: mg.squeeze(mg.identity(mg.sigmoid(x[:, None]), "p"), [1]),
}
COMPLEMENTS = [
    lambda p: mg.log(1 - p),
    lambda p: mg.log(-p + 1),
    lambda p: mg.log(mg.ones_like(p) - p),
    lambda p: mg.log1p(-p),
]


def with_gradients(y, x):
    (first,) = mg.gradients(y, x)
    return [y, first, *mg.gradients(first, x, unconnected_gradients="zero")]


@pytest.mark.parametrize("spelling", SIGMOIDS)
def test_cross_entropy_by_hand(spelling, path):
    x, z = mg.placeholder(mg.float32, [None]), np.float32([1, 0, 0, 1])
    p = SIGMOIDS[spelling](x)
    losses = [-(z * mg.log(p) + (1 - z) * complement(p)) for complement in COMPLEMENTS]
    fetches = [with_gradients(loss, x) for loss in losses]
    tiny = np.exp(-18)
    for found in mg.Session(**path).run(fetches, {x: [18, 18, -200, -200]}):
        expected = [[tiny, 18, 0, 200], [-tiny, 1, 0, -1], [tiny, tiny, 0, 0]]
        assert_allclose(found, expected, rtol=1e-5)


def softmax(x):
    return mg.exp(x) / mg.reduce_sum(mg.exp(x), -1, keepdims=True)


def softmax_of_rows(x):
    odds = mg.exp(x)
    return odds / mg.reshape(mg.reduce_sum(odds, 1), [-1, 1])


def shifted_softmax(x):
    odds = mg.exp(x - mg.reduce_max(x))
    return odds / mg.reduce_sum(odds)


def distances(x):
    return mg.sqrt(mg.reduce_sum(mg.square(x[:, None] - x), -1))


# The formula, its input, its value, and the gradient of its sum.
# fmt: off
CASES = {
    "sigmoid": (lambda x: 1 / (1 + mg.exp(-x)), [-1000, 40], [0, 1], [0, e**-40]),
    "logistic curve": (lambda x: 5 / (1 + mg.exp(-x)), [-1000, 0], [0, 2.5], [0, 1.25]),
    "swish": (lambda x: x / (1 + mg.exp(-x)), [-1000, 1000], [0, 1000], [0, 1]),
    "odds": (lambda x: mg.exp(x) / (mg.exp(x) + 1), [1000, 0], [1, 0.5], [0, 0.25]),
    "softplus": (lambda x: mg.log(1 + mg.exp(x)), [1000, -50], [1000, e**-50], [1, e**-50]),
    "softplus, turned": (lambda x: mg.log(mg.exp(x) + 1), [1000, inf], [1000, inf], [1, 1]),
    "softplus by log1p": (lambda x: mg.log1p(mg.exp(x)), [1000, -inf], [1000, 0], [1, 0]),
    "log-sum-exp": (lambda x: mg.log(mg.reduce_sum(mg.exp(x))), [1000, 1000], 1000 + log(2), 0.5),
    "of rows": (lambda x: mg.log(mg.reduce_sum(mg.exp(x), 1)), [[-1000, -inf], [0, 900]],
                [-1000, 900], [[1, 0], [0, 1]]),
    "log-mean-exp": (lambda x: mg.log(mg.reduce_mean(mg.exp(x))), [1000, 1000], 1000, 0.5),
    "log-add-exp": (lambda x: mg.log(mg.exp(x[0]) + 1 + mg.exp(x[1])), [1000, 1000],
                    1000 + log(2), 0.5),
    "softmax": (lambda x: softmax(x)[0], [1000, 1000], 0.5, [0.25, -0.25]),
    "softmax of two": (lambda x: mg.exp(x[0]) / (mg.exp(x[0]) + mg.exp(x[1])), [-1000, -1000], 0.5,
                       [0.25, -0.25]),
    "log-softmax": (lambda x: mg.log(mg.nn.softmax(x))[1], [1000, 0], -1000, [-1, 1]),
    "picked first": (lambda x: mg.log(mg.gather(mg.nn.softmax(x), 1)), [1000, 0], -1000, [-1, 1]),
    "by hand": (lambda x: mg.log(softmax(x))[1], [1000, 0], -1000, [-1, 1]),
    "by rows": (lambda x: mg.log(softmax_of_rows(x))[:, 1], [[1000, 0], [0, 0]], [-1000, -log(2)],
                [[-1, 1], [-0.5, 0.5]]),
    "shifted by hand": (lambda x: mg.log(shifted_softmax(x))[1], [1000, 0], -1000, [-1, 1]),
    "cross-entropy": (lambda x: -mg.reduce_sum([1, 0] * mg.log(mg.nn.softmax(x))), [800, 0], 0, 0),
    "entropy": (lambda x: mg.reduce_sum((p := mg.nn.softmax(x)) * mg.log(p)), [800, 0], 0, 0),
    "log-determinant": (lambda x: mg.log(mg.matrix_determinant(x)), np.eye(2) * 1e-200,
                        -400 * log(10), np.eye(2) * 1e200),
    "of its size": (lambda x: mg.log(abs(mg.matrix_determinant(x))), [[0, 1e200], [1e200, 0]],
                    400 * log(10), [[0, 1e-200], [1e-200, 0]]),
    "of a negative one": (lambda x: mg.log(mg.matrix_determinant(x)), [[-2]], nan, [[-0.5]]),
    "of a singular one": (lambda x: mg.where([True, False], mg.log(mg.matrix_determinant(x)), 0),
                          [[[2]], [[0]]], [log(2), 0], [[[0.5]], [[0]]]),
    "root mean square": (lambda x: mg.sqrt(mg.reduce_mean(x * x)), [0, 0], 0, 0),
    "by powers": (lambda x: (mg.reduce_sum((x - 1) * (x - 1)) / 2) ** 0.5, [1], 0, 0),
    "hypotenuse": (lambda x: mg.sqrt(x[0] ** 2 + 4 * x[1] ** 2), [0, 0], 0, 0),
    "dot product": (lambda x: mg.sqrt(x @ x), [0, 0], 0, 0),
    "deviation": (lambda x: mg.sqrt(mg.nn.moments(x, [0])[1]), [3, 3], 0, 0),
    "all distances": (distances, [[0, 0], [3, 4]], [[0, 5], [5, 0]], [[-1.2, -1.6], [1.2, 1.6]]),
    "another root": (lambda x: mg.sqrt(mg.reduce_sum(x)), [0, 0], 0, inf),
    "another log": (lambda x: mg.log(2 + mg.exp(x)), [0], log(3), 1 / 3),
    "a 1 that stretches": (lambda x: mg.log([1, 1] + mg.exp(x)), [0], [log(2)] * 2, 1),
    "its own divisor": (lambda x: (y := 1 + mg.exp(x)) / y, [1], 1, 0),
}
# fmt: on


@pytest.mark.parametrize("case", CASES)
def test_value_and_gradient(case, path):
    build, value, *expected = CASES[case]
    x = mg.placeholder(mg.float64, [None] * np.ndim(value))
    y = build(x)
    for found, right in zip(mg.Session(**path).run([y, *mg.gradients(y, x)], {x: value}), expected):
        assert_allclose(found, right, rtol=1e-13, atol=1e-300)


@pytest.mark.parametrize("case", CASES)
def test_second_derivatives_at_ordinary_values(case):
    build, value, *_ = CASES[case]
    start = np.random.default_rng(0).uniform(0.5, 1, np.shape(value))
    x = mg.constant(start + 2 * np.eye(*start.shape[-2:]) if start.ndim > 1 else start)
    mg.assert_gradients(build(x), x, order=2)


def test_float32(path):
    a, x = mg.placeholder(mg.float32, [30, 30]), mg.placeholder(mg.float32, [2])
    size = mg.log(mg.matrix_determinant(a))
    loss = -mg.reduce_sum([1, 0] * mg.log(mg.nn.softmax(x)))
    fetches = [size, *mg.gradients(size, a), loss, *mg.gradients(loss, x)]
    found = mg.Session(**path).run(fetches, {a: 0.01 * np.eye(30), x: [110, 0]})
    for value, expected in zip(found, [30 * log(0.01), 100 * np.eye(30), 0, 0]):
        assert_allclose(value, expected, rtol=1e-6)


@pytest.mark.parametrize("square", [mg.square, lambda y: y**2, lambda y: y * y])
@pytest.mark.parametrize("length", [mg.norm, lambda x: mg.sqrt(mg.reduce_sum(x**2))])
def test_a_squared_length_is_smooth_at_zero(length, square, path):
    x = mg.placeholder(mg.float64, [2])
    (hessian,) = mg.hessians(square(length(x)), x)
    assert_allclose(mg.Session(**path).run(hessian, {x: [0, 0]}), 2 * np.eye(2))


def test_the_inner_tensor_is_open(path):
    x = mg.placeholder(mg.float64, [])
    p = mg.sigmoid(x)
    y, session = mg.log(1 - p) + 3 * p, mg.Session(**path)
    by_p, by_x = mg.gradients(y, [p, x])
    assert session.run([p, y, by_p, by_x], {x: 50}) == [1, -47, -inf, -1]
    assert session.run([y, by_p], {p: 0.5}) == pytest.approx([1.5 - log(2), 1])
    assert session.run(by_x, {x: 50, p: 0.5}) == 0.25
    assert session.run(mg.gradients(by_x, x), {x: 50, p: 0.75}) == [-(3 * 0.5 + 1) * 3 / 16]
    assert mg.gradients(y, x, stop_gradients=p) == [None]


def test_a_fed_one_is_not_one(path):
    x, one = mg.placeholder(mg.float64, []), mg.constant(1, mg.float64)
    y = mg.log(one + mg.exp(x))
    found = mg.Session(**path).run([y, *mg.gradients(y, x)], {x: 0, one: 3})
    assert found == pytest.approx([log(4), 0.25])


def test_the_graph_stays_as_written():
    x = mg.constant(1000.0, name="x")
    total = 1 + mg.exp(x)
    y = mg.log(total)
    names = [z.name for z in (y, mg.nn.softplus(x), -x, mg.constant(2.0))]
    assert names == ["Log:0", "Softplus:0", "Neg:0", "Const_1:0"]
    assert y.inputs == (total,)
    y = pickle.loads(pickle.dumps(y))
    assert mg.Session(graph=y.graph).run(y) == 1000


def test_inside_loops_and_branches(path):
    x = mg.placeholder(mg.float64, [None])

    def step(_, row):
        p = 1 / (1 + mg.exp(-row))
        return p, p * mg.log(p)

    zero = mg.constant(0, mg.float64)
    entropy = mg.scan(step, x, (zero, zero))[1]
    scanned = mg.map_fn(lambda row: mg.log(mg.sigmoid(row)), x)
    branch = mg.cond(x[0] < 0, lambda: mg.log(1 + mg.exp(x)), lambda: x)
    fetches = [with_gradients(y, x) for y in (entropy, scanned, branch)]
    found = mg.Session(**path).run(fetches, {x: [-1000, 1000]})
    flat = [0, 0]
    assert_allclose(found, [[flat] * 3, [[-1000, 0], [1, 0], flat], [[0, 1000], [0, 1], flat]])


def test_training_past_saturation(path, eager_tiles):
    x, z = mg.placeholder(mg.float32, [None, 1]), mg.placeholder(mg.float32, [None, 1])
    w = mg.Variable([[20.0]])
    p = mg.sigmoid(x @ w)
    loss = -mg.reduce_mean(z * mg.log(p) + (1 - z) * mg.log(1 - p))
    train, session = mg.train.GradientDescentOptimizer(1).minimize(loss), mg.Session(**path)
    session.run(w.initializer)
    feed = {x: np.ones((20_000, 1)), z: np.tile([[1], [0]], (10_000, 1))}
    assert session.run([train, loss, w], feed)[1:] == pytest.approx([10, 19.5], rel=1e-5)
