"""Calls of Python in a run."""

import pickle

import numpy as np
import pytest
from conftest import started

import minigraph as tf


def test_a_function_is_called_once_in_each_run_that_needs_it(path):
    calls, w = [], tf.Variable(1.0)

    def doubled(x):
        calls.append(float(x))
        return 2 * x

    def step(h, x):
        return h * w * tf.reshape(tf.py_func(doubled, [x], tf.float32), [])

    product = tf.foldl(step, tf.constant([1.0, 2, 3]), 1.0)
    session, (slope,) = started(**path), tf.gradients(product, w)
    for _ in range(3):
        assert session.run([product, slope]) == [48, 144] and session.run(w) == 1
    assert calls == [1, 2, 3] * 3
    calls.clear()
    with pytest.raises(tf.DivergenceError):
        session.run(tf.train.GradientDescentOptimizer(np.inf).minimize(product))
    assert calls == [1, 2, 3]


@pytest.mark.parametrize(
    ("build", "value", "slope"),
    [
        (lambda f, w: tf.cond(w > 0, lambda: w * f(), lambda: w), 2, 2),
        (lambda f, w: tf.foldl(lambda h, _: h * w * f(), tf.zeros(2), 1.0), 6, 12),
        (lambda f, w: tf.reduce_sum(tf.map_fn(lambda _: w * f(), tf.zeros(2))), 5, 5),
    ],
)
def test_a_gradient_does_not_call_a_function_with_no_inputs_again(build, value, slope):
    draws, w = iter([2, 3, 4, 5]), tf.constant(1.0)
    y = build(lambda: tf.reshape(tf.py_func(draws.__next__, [], tf.float32), []), w)
    assert tf.Session().run([y, *tf.gradients(y, w)]) == [value, slope]


@pytest.mark.parametrize("factor", [2, 3])
def test_checking_a_rule_for_a_function_of_float32(factor):
    @tf.custom_gradient
    def square(x):
        return tf.py_func(np.square, [x], tf.float32), lambda g: factor * g * x

    w = tf.Variable([1.1, 2.3])
    assert tf.check_gradients(tf.reduce_sum(square(w) * w), [w]).ok == (factor == 2)


def test_a_graph_that_prints_can_be_pickled(capsys):
    y = pickle.loads(pickle.dumps(tf.Print(tf.constant(1), [2])))
    assert tf.Session(graph=y.graph).run(y) == 1 and capsys.readouterr().err == "[2]\n"


def test_results_are_checked_and_variables_are_safe():
    w = tf.Variable([1.0, 2.0])
    session, sized = started(), tf.py_func(np.negative, [w], tf.float32)
    sized.set_shape([3])
    for wrong in [sized, tf.py_func(sum, [w], [tf.float32] * 2), tf.py_func(np.exp, [w], tf.int32)]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="was built at"):
            session.run(wrong)
    assert session.run([tf.py_func(lambda x: x.fill(0), [w], []), w])[1].tolist() == [1, 2]


def test_print(capsys, path):
    x = tf.range(5)
    y, session = tf.Print(x, [x, "text"], "x: ", first_n=2), tf.Session(**path)
    assert [session.run(y + 1)[0] for _ in range(3)] == [1, 1, 1]
    assert capsys.readouterr().err == "x: [0 1 2...][text]\n" * 2


def test_print_in_a_loop_that_is_differentiated(capsys):
    x = tf.constant([2.0, 3.0])
    product = tf.foldl(lambda h, x: h * tf.Print(x, [x]), x, 1.0)
    assert tf.Session().run(tf.gradients(product, x)[0]).tolist() == [3, 2]
    assert capsys.readouterr().err == "[2.0]\n[3.0]\n"
