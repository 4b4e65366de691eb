"""Small habits of TF1 that programs rely on."""

import numpy as np
import pytest
from conftest import started

import minigraph as tf


def test_sizes_stay_known_through_constant_paddings_and_joined_shapes():
    x = tf.placeholder(tf.float32, [None, 3])
    padded = tf.pad(x, tf.constant([[0, 0], [1, 2]]))
    reshaped = tf.reshape(x, tf.concat([tf.shape(x)[:1], [3]], 0))
    assert (padded.shape, reshaped.shape) == ([None, 6], [None, 3])
    assert tf.Session().run(reshaped, {x: [[1, 2, 3]]}).tolist() == [[1, 2, 3]]
    assert x.shape.with_rank(2).dims[1].value == 3
    with pytest.raises(tf.errors.ShapeError):
        x.shape.with_rank(3)


def test_sparse_labels_and_weights_in_columns():
    logits = np.log([[0.5, 0.5], [0.2, 0.8]])
    loss = tf.losses.sparse_softmax_cross_entropy([[0], [1]], logits, [[1.0], [3.0]])
    assert tf.Session().run(loss) == pytest.approx(-(np.log(0.5) + 3 * np.log(0.8)) / 2)


def test_float16_layers(path):
    noise = tf.random_uniform([5000, 2], dtype=tf.float16, seed=1)
    y = tf.layers.dense(noise, 3)
    scale = tf.get_variable("scale", [3], tf.float16)
    z = tf.nn.batch_normalization(y, *tf.nn.moments(y, [0]), None, scale, 1e-6)
    noise, z, scale = started(**path).run([noise, z, scale])
    assert noise.dtype == z.dtype == np.float16 and 0 <= noise.min() < noise.max() < 1
    np.testing.assert_allclose(z.astype(float).std(0), abs(scale), 0.02, 1e-3)


def test_names_that_programs_look_up():
    y = tf.layers.dense(tf.ones([1, 2]), 1, name="a")
    train = tf.train.GradientDescentOptimizer(1).minimize(y)
    assert tf.get_default_graph().get_tensor_by_name("a/BiasAdd:0") is y
    assert tf.get_collection(tf.GraphKeys.TRAIN_OP) == [train]
    pytest.importorskip("tensorboardX")
    fetched = tf.Session().run(tf.summary.scalar("Train Loss", 1.0))
    assert tf.Summary.FromString(fetched).value[0].tag == "Train_Loss"


def test_an_optimizer_lists_the_state_of_the_default_graph():
    optimizer = tf.train.MomentumOptimizer(1, 0.5)
    for name in "ab":
        with tf.Graph().as_default():
            optimizer.minimize(tf.Variable(1.0, name=name))
            assert [x.name for x in optimizer.variables()] == [f"{name}/Momentum:0"]


@pytest.mark.filterwarnings("ignore:Method COBYLA does not use gradient")
@pytest.mark.parametrize("method", ["L-BFGS-B", "COBYLA"])
def test_bounds_that_are_open_or_that_fix_a_value(method):
    pytest.importorskip("scipy")
    w, steps = tf.Variable(np.array([3.0, 3, 1])), []
    bounds = {w: ([None, 2.0, 1], [None, None, 1])}
    optimizer = tf.train.ScipyOptimizerInterface((w + 1) ** 2, var_to_bounds=bounds, method=method)
    optimizer.minimize(session := started(), step_callback=steps.append)
    np.testing.assert_allclose(session.run(w), [-1, 2, 1], atol=1e-2)
    assert {len(x) for x in steps} == {3}
