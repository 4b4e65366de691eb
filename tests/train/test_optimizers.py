import numpy as np
import pytest
from optimizer_table import GRADIENTS, OPTIMIZERS

import minigraph as mg


def started(**options):
    session = mg.Session(**options)
    session.run(mg.global_variables_initializer())
    return session


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_formula(name, path):
    make, expected = OPTIMIZERS[name]
    w, g, rate = mg.Variable(np.float64(1)), mg.placeholder(mg.float64), mg.placeholder(mg.float32)
    train = make(mg, rate).minimize(w * g)
    session = started(**path)
    for gradient in GRADIENTS:
        session.run(train, {g: gradient, rate: 0.1})
    assert session.run(w) == pytest.approx(expected, abs=1e-6)


def test_centred_rmsprop():
    w = mg.Variable(np.float64(1))
    train = mg.train.RMSPropOptimizer(0.1, centered=True).minimize(2 * w)
    assert started().run([train, w])[1] == pytest.approx(1 - 0.2 / np.sqrt(1.3 - 0.04))


def test_var_list_global_step_and_a_decaying_rate():
    a, b, step = mg.Variable(0.0), mg.Variable(0.0), mg.train.get_or_create_global_step()
    rate = mg.train.exponential_decay(1.0, step, 2, 0.5, staircase=True)
    train = mg.train.GradientDescentOptimizer(rate).minimize([1, 1] * (a + b), step, [a])
    session = started()
    for _ in range(5):
        session.run(train)
    assert session.run([a, b, step]) == [-2 * (1 + 1 + 0.5 + 0.5 + 0.25), 0, 5]


def test_clipping_between_compute_and_apply():
    w, unused = mg.Variable([3.0, 0.25]), mg.Variable(1.0)
    optimizer = mg.train.GradientDescentOptimizer(1)
    (gradient, first), second = optimizer.compute_gradients(w * w)
    assert (first, second) == (w, (None, unused))
    train = optimizer.apply_gradients([(mg.clip_by_value(gradient, -1, 1), w), second])
    assert started().run([train, w])[1].tolist() == [2, -0.25]


def test_the_loss_fetched_with_a_step_is_from_before_it(path):
    w = mg.Variable(2.0)
    loss = w * w
    train = mg.train.GradientDescentOptimizer(0.25).minimize(loss)
    assert started(**path).run([train, loss, w]) == [None, 4, 1]


def test_one_optimizer_keeps_one_state_for_each_variable():
    w, optimizer = mg.Variable(0.0, name="w"), mg.train.MomentumOptimizer(1, 0.5)
    steps = [optimizer.minimize(w), optimizer.minimize(2 * w)]
    session = started()
    for step in steps:
        session.run(step)
    assert [v.name for v in optimizer.variables()] == ["w/Momentum:0"]
    assert session.run([optimizer.get_slot(w, "momentum"), w]) == [2.5, -3.5]
