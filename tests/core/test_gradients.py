"""`gradients` and its kin as functions. The rule of each op is in `test_op_table.py`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigraph as mg


def run(fetches, feed=None):
    return mg.Session().run(fetches, feed)


def test_unconnected_inputs_give_none():
    x, other, count = mg.constant(2.0), mg.constant([3.0]), mg.constant(4)
    y = x * mg.cast(count, mg.float32) + mg.stop_gradient(other)
    assert mg.gradients(y, [other, count]) == [None, None]
    assert run(mg.gradients(y, [x, other], unconnected_gradients="zero")) == [4, [0]]


def test_several_ys_with_weights():
    x = mg.constant([1.0, 2.0])
    (gradient,) = mg.gradients([x * x, x], x, grad_ys=[[10, 100], None])
    assert run(gradient).tolist() == [21, 401]


def test_stop_gradients_give_partial_derivatives():
    a = mg.constant(0.0)
    b = 2 * a
    assert run(mg.gradients(a + b, [a, b])) == [3, 1]
    assert run(mg.gradients(a + b, [a, b], stop_gradients=[a, b])) == [1, 1]


def test_gradient_through_a_cast_has_the_dtype_of_its_input():
    x = mg.constant(3.0)
    gradient = run(mg.gradients(mg.cast(x, mg.float64) ** 2, x)[0])
    assert (gradient, gradient.dtype) == (6, np.float32)


def test_fifth_derivative():
    x = y = mg.constant(0.3, mg.float64)
    y = mg.sin(2 * x)
    for _ in range(5):
        (y,) = mg.gradients(y, x)
    assert_allclose(run(y), 32 * np.cos(0.6))


def test_mixed_derivative_of_a_power_at_exponent_0():
    x, p = mg.constant(2.0), mg.constant(0.0)
    assert run(mg.gradients(mg.gradients(x**p, x), p)) == [0.5]


@pytest.mark.parametrize("degree", [1, 3])
def test_regression_gradients_are_the_analytic_ones(degree, path):
    xs, ys, start = (
        np.random.default_rng(seed).normal(size=n) for seed, n in enumerate([99, 99, 4])
    )
    x, y = mg.placeholder(mg.float64), mg.placeholder(mg.float64)
    w = [mg.Variable(value) for value in start[: degree + 1]]
    loss = mg.reduce_mean(mg.square(y - sum(c * x**k for k, c in enumerate(w))))
    session = mg.Session(**path)
    session.run(mg.global_variables_initializer())
    powers = np.vander(xs, degree + 1, increasing=True)
    analytic = 2 * powers.T @ (powers @ start[: degree + 1] - ys) / len(xs)
    assert_allclose(session.run(mg.gradients(loss, w), {x: xs, y: ys}), analytic, rtol=1e-12)


@pytest.mark.parametrize("rows", [2, None])
def test_jacobian_by_rows_and_by_columns(rows):
    t, w = mg.placeholder(mg.float64, [rows]), mg.constant([2, 0.5, 1], mg.float64)
    ts = np.array([1.0, 3.0])
    expected = np.stack([np.exp(ts / 2), 2 * ts * np.exp(ts / 2), [0, 0]], axis=1)
    jacobian = mg.jacobian(w[0] * mg.exp(w[1] * t), w)
    assert jacobian.shape == (rows, 3)
    assert_allclose(run(jacobian, {t: ts}), expected)


def test_an_infinite_slope_stays_in_its_own_entry_of_a_jacobian():
    x = mg.constant([0.0, 4.0])
    assert run(mg.jacobian(mg.sqrt(x), x)).tolist() == [[np.inf, 0], [0, 0.25]]


def test_hessian():
    x = mg.constant([1.0, 2.0])
    assert run(mg.hessians(x[0] ** 2 * x[1], x)[0]).tolist() == [[4, 2], [2, 0]]


def test_custom_gradient_is_used_and_survives_pickling():
    @mg.custom_gradient
    def straight_through(x, scale):
        return mg.round(x) * scale, lambda dy: [dy * scale, None]

    x, scale = mg.constant([0.4, 1.6]), mg.constant(3.0)
    x, scale, y = pickle.loads(pickle.dumps([x, scale, straight_through(x, scale)]))
    by_x, by_scale = mg.gradients(y * y, [x, scale])
    assert by_scale is None
    assert mg.Session(graph=x.graph).run(by_x).tolist() == [0, 36]


def test_custom_gradient_with_variables_and_two_results():
    w = mg.Variable(2.0)

    @mg.custom_gradient
    def f(x):
        return (x * w, x), lambda da, db, variables: (10 * da + db, [100 * da])

    x = mg.constant(1.0)
    a, b = f(x)
    assert run(mg.gradients(a + 3 * b, [x, w])) == [13, 100]
    with pytest.raises(TypeError, match="must take `variables`"):
        mg.custom_gradient(lambda x: (x * w, lambda dy: dy))(x)
