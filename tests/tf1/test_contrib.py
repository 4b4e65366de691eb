"""`contrib`, which TensorFlow no longer has, beside its formulas in NumPy."""

import numpy as np
import pytest
from conftest import started
from tf1_table import numbers

import minigraph as tf
from minigraph.contrib import layers

X = numbers(4, 3)


def names():
    return [x.op.name for x in tf.global_variables()]


def test_convolutions_and_pooling():
    image, ones = numbers(1, 4, 4, 1), tf.ones_initializer()
    y = layers.conv2d(image, 1, 3, weights_initializer=ones)
    spread = layers.conv2d_transpose(image, 1, 2, 2, weights_initializer=ones, activation_fn=None)
    pooled = [layers.max_pool2d(image, 2), layers.avg_pool2d(image, [2, 2], scope="mine")]
    y, spread, pooled = started().run([y, spread, pooled])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image[0, ..., 0], 1), (3, 3))
    np.testing.assert_allclose(y[0, ..., 0], np.maximum(windows.sum((2, 3)), 0))
    np.testing.assert_allclose(spread, image.repeat(2, 1).repeat(2, 2))
    blocks = image.reshape(1, 2, 2, 2, 2, 1)
    np.testing.assert_allclose(pooled, [blocks.max((2, 4)), blocks.mean((2, 4))])
    assert names() == [
        f"{x}/{y}" for x in ("Conv", "Conv2d_transpose") for y in ("weights", "biases")
    ]


@pytest.mark.parametrize("collection", [None, "update_ops", "mine"])
def test_batch_norm_in_place_of_a_bias(collection):
    settings = {"decay": 0.75, "updates_collections": collection}
    y = layers.fully_connected(
        X, 3, None, layers.batch_norm, settings, tf.constant_initializer(np.eye(3))
    )
    own = [f"BatchNorm/{x}" for x in ("beta", "moving_mean", "moving_variance")]
    assert names() == [f"fully_connected/{x}" for x in ("weights", *own)]
    session, mean = started(), tf.global_variables()[2]
    np.testing.assert_allclose(session.run(y), (X - X.mean(0)) / np.sqrt(X.var(0) + 1e-3))
    assert session.run(mean).any() == (collection is None)
    assert len(tf.get_collection("update_ops")) == 2 * (collection == "update_ops")
    session.run(tf.get_collection(collection))
    np.testing.assert_allclose(session.run(mean), X.mean(0) / 4)


def test_layer_norm_bias_add_softmax_and_dropout():
    x = tf.constant(X)
    ys = [layers.layer_norm(x), layers.bias_add(x, tf.tanh, "ones"), layers.softmax(x)]
    found = started().run([*ys, layers.dropout(x, 0.1, is_training=False)])
    standard = (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True)
    chances = np.exp(X) / np.exp(X).sum(1, keepdims=True)
    np.testing.assert_allclose(found, [standard, np.tanh(X + 1), chances, X])
    assert names() == ["LayerNorm/beta", "LayerNorm/gamma", "BiasAdd/biases"]


def test_the_global_step():
    assert tf.contrib.framework.get_or_create_global_step() is tf.train.get_global_step()


def test_what_layers_refuse():
    image = tf.ones([1, 4, 4, 1])
    for layer in (tf.layers.conv2d, tf.layers.max_pooling2d, layers.conv2d):
        with pytest.raises(NotImplementedError, match="data_format"):
            layer(image, 1, 1, data_format="channels_first")
    with pytest.raises(ValueError, match="no initializer called 'lecun'"):
        tf.layers.dense(image, 1, kernel_initializer="lecun")


@pytest.mark.parametrize(("name", "deviation"), [("he_normal", 0.1), ("random_normal", 0.05)])
def test_initializers_by_name(name, deviation):
    w = tf.get_variable("w", [200, 100], initializer=name)
    assert started().run(w).std() == pytest.approx(deviation, 0.05)
