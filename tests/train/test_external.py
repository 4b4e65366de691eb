"""ScipyOptimizerInterface, against closed forms and against SciPy on its own."""

import numpy as np
import pytest

import minigraph as mg
from minigraph.errors import InvalidArgumentError

optimize = pytest.importorskip("scipy.optimize")
Interface = mg.train.ScipyOptimizerInterface


def started(**options):
    session = mg.Session(**options)
    session.run(mg.global_variables_initializer())
    return session


def rosenbrock():
    a, b = mg.Variable(np.float64(-1.2)), mg.Variable(np.array([[1.0]]))
    return a, b, (1 - a) ** 2 + 100 * (b - a**2) ** 2


def test_it_takes_the_steps_that_scipy_takes(path):
    a, b, loss = rosenbrock()
    session, steps, expected, losses = started(**path), [], [], []
    result = Interface(loss, options={"maxiter": 12}).minimize(
        session,
        fetches=[loss, a],
        step_callback=lambda x: steps.append(x.copy()),
        loss_callback=lambda *values: losses.append(values),
    )
    optimize.minimize(
        *(optimize.rosen, [-1.2, 1], (), "L-BFGS-B", optimize.rosen_der),
        callback=lambda x: expected.append(x.copy()),
        options={"maxiter": 12},
    )
    np.testing.assert_allclose(steps, expected, rtol=1e-6)
    assert [session.run(a), session.run(b).item()] == result.x.tolist()
    assert len(losses) == result.nfev and losses[0] == (pytest.approx(24.2), -1.2)


def test_feeds_float32_and_var_list(path):
    rows = np.random.default_rng(0).normal(size=(40, 3))
    x, y = mg.placeholder(mg.float32, [None, 2]), mg.placeholder(mg.float32, [None], "y")
    w, fixed, unused = mg.Variable(mg.zeros([2])), mg.Variable(0.5), mg.Variable(np.float64(7))
    optimizer = Interface(mg.reduce_mean((x @ w + fixed - y) ** 2), [w, unused])
    with started(**path) as session:
        nodes = len(session.graph.nodes)
        optimizer.minimize(feed_dict={x: rows[:, :2], "y:0": rows[:, 2].tolist()})
        np.testing.assert_allclose(
            w.eval(), np.linalg.lstsq(rows[:, :2], rows[:, 2] - 0.5)[0], 1e-3
        )
        assert session.run([fixed, unused]) == [0.5, 7] and len(session.graph.nodes) == nodes


def test_bounds_and_constraints():
    v, free = mg.Variable(np.array([7.0, 7.0])), mg.Variable(np.float64(3))
    loss, session = mg.reduce_sum(v * v) + free**2, started()
    Interface(loss, var_to_bounds={v: ([1, -1], None)}).minimize(session)
    np.testing.assert_allclose([*session.run(v), session.run(free)], [1, 0, 0], atol=1e-5)
    Interface(loss, equalities=[v[0] + v[1] - 2], inequalities=[v - [1.5, 0]]).minimize(session)
    np.testing.assert_allclose(session.run(v), [1.5, 0.5], atol=1e-5)


def test_a_line_search_retreats_from_nan():
    scale = mg.Variable(np.float64(0.5))
    session = started()
    Interface(100 * scale - mg.log(scale)).minimize(session)
    assert session.run(scale) == pytest.approx(0.01, rel=1e-4)


def test_nan_at_the_start_is_an_error():
    v = mg.Variable(-1.0)
    session = started()
    with pytest.raises(mg.DivergenceError, match="at the start"):
        Interface(mg.log(v)).minimize(session)
    assert session.run(v) == -1


def test_ctrl_c_leaves_the_last_finished_step():
    a, b, loss = rosenbrock()
    session, steps = started(), []

    def interrupt():
        if len(steps) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Interface(loss).minimize(session, None, None, lambda x: steps.append(x.tolist()), interrupt)
    assert [session.run(a), session.run(b).item()] == steps[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda a, b: {"var_list": [a * 2]}, "float Variables"),
        (lambda a, b: {"var_list": [mg.Variable(1.0)]}, "no gradient"),
        (lambda a, b: {"bounds": [(0, 1)]}, "var_to_bounds"),
        (lambda a, b: {"var_to_bounds": {a: (1, 0)}}, "above its high"),
        (lambda a, b: {"var_to_bounds": {a: ([0, 0], 1)}}, "broadcast"),
        (lambda a, b: {"var_to_bounds": {a: (0, 1)}, "var_list": [b]}, "not among"),
        (lambda a, b: {"var_to_bounds": {a: (0, 1)}, "method": "BFGS"}, "would ignore"),
        (lambda a, b: {"equalities": [a], "method": "L-BFGS-B"}, "would ignore"),
    ],
)
def test_mistakes(arguments, message):
    a, b, loss = rosenbrock()
    with pytest.raises(InvalidArgumentError, match=message):
        Interface(loss, **arguments(a, b))
