"""What is left out, by `where`, a slice or a weight of 0, adds exactly nothing to a gradient."""

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose

import minigraph as mg

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(6, 3)), RANDOM.normal(size=(6, 1))
W1, W2 = RANDOM.normal(size=(3, 4)), RANDOM.normal(size=(4, 1))
X[0, 1] = Y[1] = nan


def present(x, y):
    return mg.is_finite(mg.reduce_sum(x, 1) + y[:, 0])


LOSSES = {
    "where": lambda x, y, out: mg.where(present(x, y), mg.square(out - y), 0),
    "test of the error": lambda x, y, out: mg.square(mg.where(mg.is_nan(out - y), 0, out - y)),
    "slice": lambda x, y, out: mg.square(out - y)[2:],
    "gather": lambda x, y, out: mg.gather(mg.square(out - y), mg.where(present(x, y))[:, 0]),
    "boolean_mask": lambda x, y, out: mg.boolean_mask(mg.square(out - y), present(x, y)[:, None]),
    "weights": lambda x, y, out: mg.losses.mean_squared_error(
        y, out, mg.to_float(present(x, y))[:, None], reduction=mg.losses.Reduction.SUM
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("activation", [mg.tanh, mg.nn.relu])
def test_rows_with_missing_values(loss, activation, path):
    x, y = mg.placeholder(mg.float64, [None, 3]), mg.placeholder(mg.float64, [None, 1])
    weights = [mg.Variable(W1), mg.Variable(W2)]
    out = activation(x @ weights[0]) @ weights[1]

    def two_orders(total):
        first = mg.gradients(total, weights)
        return first + mg.gradients([g * g for g in first], weights)

    session = mg.Session(**path)
    session.run(mg.global_variables_initializer())
    found = session.run(two_orders(LOSSES[loss](x, y, out)), {x: X, y: Y})
    complete = session.run(two_orders(mg.square(out - y)), {x: X[2:], y: Y[2:]})
    for masked, expected in zip(found, complete):
        assert_allclose(masked, expected, rtol=1e-10)


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    "product",
    [
        lambda x, w: x @ w,
        lambda x, w: w @ mg.transpose(x),
        lambda x, w: (w[None] @ mg.transpose(x))[0],
        lambda x, w: (x[:, None] @ w[:, None])[:, 0, 0],
    ],
)
def test_every_kind_of_product(product, declared, path):
    x, w = (mg.placeholder(mg.float64, s if declared else None) for s in ([2, 2], [2]))
    y = mg.where([False, True], product(mg.sqrt(x), w), 0)
    by_x, by_w = mg.Session(**path).run(mg.gradients(y, [x, w]), {x: [[-1, 0], [1, 4]], w: [2, 4]})
    assert (by_x.tolist(), by_w.tolist()) == ([[0, 0], [1, 1]], [1, 2])


def test_missing_rows_in_tiles(path, eager_tiles):
    x, w = mg.placeholder(mg.float64, [None, 2]), mg.Variable(np.ones((2, 1)))
    session = mg.Session(**path)
    session.run(w.initializer)
    (gradient,) = mg.gradients(mg.where(mg.is_finite(x @ w), x @ w, 0), w)
    found = session.run(gradient, {x: np.tile([[nan, 1], [2, 3]], (10_000, 1))})
    assert found.tolist() == [[20_000], [30_000]]


@pytest.mark.parametrize(
    "activation",
    [
        mg.nn.relu,
        mg.nn.leaky_relu,
        mg.nn.elu,
        lambda h: mg.nn.dropout(mg.nn.relu6(h), 0.5),
        lambda h: mg.maximum(h, 0.1 * h),
        lambda h: mg.where(h > 0, h, 0),
        lambda h: h * mg.reduce_max(h, 1, keepdims=True),
        lambda h: mg.concat(mg.split(h, 2, 1)[::-1], 1),
        lambda h: mg.nn.softmax(h)[:, ::-1],
        lambda h: mg.gather(mg.reshape(h, [-1]), np.arange(24).reshape(6, 4)),
    ],
)
def test_an_ordinary_network_multiplies_by_its_inputs_as_they_are(activation):
    x, w1, w2 = mg.placeholder(mg.float64, [None, 3]), mg.Variable(W1), mg.Variable(W2)
    loss = mg.losses.huber_loss(Y, activation(x @ w1) @ w2)
    (gradient,) = mg.gradients(loss, w1)
    transposed, _ = gradient.inputs
    assert transposed.inputs == (x,)
