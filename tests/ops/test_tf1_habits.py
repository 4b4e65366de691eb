"""What real TensorFlow 1 programs do, and what they expect to see."""

import pickle

import numpy as np
import pytest

import minigraph as tf


def test_default_dtypes():
    values = [1.0, 1, 2**40, [1, 2.5], True, np.ones(2), np.uint8(1), [np.ones(2)]]
    names = ["float32", "int32", "int64", "float32", "bool", "float64", "uint8", "float64"]
    assert [tf.constant(value).dtype for value in values] == names
    assert [tf.placeholder(x).dtype for x in ("float", float, np.float64, "int32")] == [
        "float32",
        "float32",
        "float64",
        "int32",
    ]


def test_operands_take_the_dtype_of_the_tensor():
    x = tf.constant([1.0, 2.0])
    results = tf.Session().run([np.ones(2) + x, [1, 2] * x, np.float64(2) / x, np.eye(2) @ x])
    assert [(r.dtype, *r) for r in results] == [("f", 2, 3), ("f", 1, 4), ("f", 2, 1), ("f", 1, 2)]
    assert tf.Session().run(tf.constant(1.0, tf.float64) * 0.1) == 0.1


def test_whole_floats_fed_to_an_integer_placeholder():
    n = tf.placeholder(tf.int32)
    assert tf.Session().run(n + 1, {n: [1.0, 2.0]}).tolist() == [2, 3]


def test_mean_of_integers():
    assert tf.Session().run(tf.reduce_mean([1, 2])) == 1.5


def test_text():
    hello = tf.constant("Héllo")
    assert tf.Session().run([hello, hello + "!"]) == ["Héllo".encode(), "Héllo!".encode()]


def test_printing_and_static_shapes():
    x = tf.placeholder(tf.float32, [None, 1], name="x")
    assert str(x) == 'Tensor("x:0", shape=(?, 1), dtype=float32)'
    assert (x.get_shape().as_list(), x.shape[1].value, x.op.name) == ([None, 1], 1, "x")
    assert tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], 1]).shape == [None, 1, 1]
    assert tf.zeros(tf.shape(x)).shape == tf.zeros(tf.stack([tf.shape(x)[0], 1])).shape == (None, 1)


def test_names():
    with tf.name_scope("layer"):
        names = [tf.Variable(1.0).name, tf.Variable(1.0).name, tf.get_variable("w", []).name]
    with tf.name_scope("layer"):
        names += [tf.nn.softmax([1.0], name="out").name, tf.add(1, 2, "a").name]
    assert names == [
        "layer/Variable:0",
        "layer/Variable_1:0",
        "w:0",
        "layer_1/out:0",
        "layer_1/a:0",
    ]


@pytest.mark.parametrize(
    "name", ["a b", "import os\n", "x'\"\\", "步", "1", "step", "a/", "{0}", "x:0"]
)
def test_names_are_any_text(name, path):
    x, w = tf.placeholder(tf.float32, name=name), tf.Variable([2.0], name=name)
    y, session = tf.multiply(x, w, name=name), tf.Session(**path)
    session.run(w.initializer)
    assert session.run(y.name, {x.name: 3}) == [6]
    assert session.explain(y, {x: 3}).isascii()


def test_second_argument_of_variable_is_trainable():
    w, frozen = tf.Variable([0.3], tf.float32), tf.Variable(1.0, False)
    assert (tf.trainable_variables(), tf.global_variables()) == ([w], [w, frozen])


def test_eval_and_run_use_the_default_session():
    w = tf.Variable(1.0)
    session = tf.InteractiveSession()
    w.initializer.run()
    w.assign(w + 1).op.run()
    assert (w.eval(), w.eval(session), (w * 2).eval({w: 5})) == (2, 2, 10)
    session.close()
    assert tf.get_default_session() is None


def test_variable_sharing():
    with tf.variable_scope("net", initializer=tf.ones_initializer) as scope:
        w = tf.get_variable("w", [2])
        with pytest.raises(ValueError, match="exists already"):
            tf.get_variable("w", [2])
        scope.reuse_variables()
        assert tf.get_variable("w") is w
        with pytest.raises(ValueError, match="no variable 'net/b'"):
            tf.get_variable("b", [2])
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
        assert tf.get_variable("w", [2]) is w
        b = tf.get_variable("b", initializer=[3, 4])
    assert [x.tolist() for x in tf.Session().run([w.initial_value, b.initial_value])] == [
        [1, 1],
        [3, 4],
    ]


def test_dense_layers_are_shared_by_their_scope():
    x = tf.placeholder(tf.float32, [None, 300])
    for reuse in (False, True):
        with tf.variable_scope("net", reuse=reuse):
            y = tf.layers.dense(tf.layers.dense(x, 100, tf.nn.relu), 2, use_bias=False)
    names = [v.name for v in tf.global_variables("net")]
    assert names == ["net/dense/kernel:0", "net/dense/bias:0", "net/dense_1/kernel:0"]
    with tf.Session() as session:
        tf.global_variables_initializer().run()
        k1, b1, k2 = session.run(tf.global_variables())
        assert abs(k1).max() == pytest.approx(np.sqrt(6 / 400), rel=0.01) and not b1.any()
        expected = np.maximum(k1.sum(0), 0) @ k2
        assert y.eval({x: np.ones((1, 300))})[0] == pytest.approx(expected, abs=1e-4)


def test_dropout_keeps_the_shape_when_keep_prob_declares_none():
    x, keep = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.float32)
    assert tf.nn.dropout(x, keep).shape == tf.nn.dropout(x, rate=1 - keep).shape == (None, 4)


def test_indexing_matches_numpy():
    values = np.arange(24).reshape(2, 3, 4)
    x, one = tf.constant(values), tf.constant(1)
    pairs = [
        (x[..., [3, -4]], values[..., [3, -4]]),
        (x[one, :, one], values[1, :, 1]),
        (x[None, 0, ..., one, ::-1], values[None, 0, ..., 1, ::-1]),
        (x[:, one:, -one], values[:, 1:, -1]),
        (tf.stack(list(x)), values),
    ]
    for tensor, expected in pairs:
        np.testing.assert_array_equal(tf.Session().run(tensor), expected, strict=True)


def test_a_pickled_graph_trains_and_grows():
    x, w = tf.placeholder(tf.float32, [None], "x"), tf.get_variable("w", initializer=1.0)
    train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(tf.reduce_mean(tf.nn.dropout(w * x, 1.0)))
    graph, train = pickle.loads(pickle.dumps((x.graph, train)))
    with tf.Session(graph=graph) as session:
        tf.global_variables_initializer().run()
        train.run({"x:0": [1, 3]})
        assert session.run(graph.get_tensor_by_name("w:0") * 10) == pytest.approx(8)


def test_sizes_and_axes_that_are_known_when_built():
    k, x = tf.ones([2, 3]), tf.placeholder(tf.float32, [None, 4, 5])
    assert tf.reduce_sum(k, tf.rank(k) - 1).shape == tf.reduce_sum(k, tf.range(1, 2)).shape == [2]
    starts = [tf.zeros(tf.shape(x)[1:]), tf.zeros([tf.size(k)]), tf.range(tf.constant(3))]
    assert [tf.Variable(start).shape for start in starts] == [(4, 5), (6,), (3,)]


def test_a_constant_that_fixed_a_shape_cannot_be_fed():
    n = tf.constant(3)
    with pytest.raises(ValueError, match="placeholder_with_default"):
        tf.Session().run(tf.zeros([n]), {n: 5})


def test_an_index_that_numpy_would_reorder_is_refused():
    with pytest.raises(NotImplementedError, match="two steps"):
        tf.ones([2, 3, 3])[0, :, [0, 1, 2]]


def test_nested_var_list():
    a, b = tf.Variable(1.0), tf.Variable(1.0)
    pairs = tf.train.GradientDescentOptimizer(1).compute_gradients(a * b, [[a], [b, a]])
    assert [variable for _, variable in pairs] == [a, b]


def test_random_bounds_that_are_wide_or_differ_by_element():
    tf.set_random_seed(0)
    wide, each = tf.Session().run(
        [
            tf.random_uniform([9999], -(2**31), 2**31 - 1, tf.int32),
            tf.random_uniform([2], [0, 5], [1, 6]),
        ]
    )
    assert np.percentile(wide / 2**31, [25, 75]) == pytest.approx([-0.5, 0.5], abs=0.05)
    assert np.floor(each).tolist() == [0, 5]


def test_a_large_table_of_mixed_columns():
    x = tf.placeholder(tf.float32)
    table = np.tile(np.array([0.5, True], object), (300_000, 1))
    assert tf.Session().run(tf.reduce_mean(x), {x: table}) == 0.75
