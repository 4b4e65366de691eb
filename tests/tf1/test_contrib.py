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


def test_a_normalizer_takes_the_place_of_the_bias():
    settings, same = {"axis": 1}, tf.constant_initializer(np.eye(3))
    y = layers.fully_connected(X, 3, None, tf.nn.l2_normalize, settings, same)
    assert names() == ["fully_connected/weights"]
    np.testing.assert_allclose(started().run(y), X / np.linalg.norm(X, axis=1, keepdims=True))


def test_the_global_step():
    assert tf.contrib.framework.get_or_create_global_step() is tf.train.get_global_step()


def test_what_layers_refuse():
    image = tf.ones([1, 4, 4, 1])
    for layer in (tf.layers.conv2d, tf.layers.max_pooling2d):
        with pytest.raises(NotImplementedError, match="data_format"):
            layer(image, 1, 1, data_format="channels_first")
    with pytest.raises(ValueError, match="no initializer called 'lecun'"):
        tf.layers.dense(image, 1, kernel_initializer="lecun")


@pytest.mark.parametrize(("name", "deviation"), [("he_normal", 0.1), ("random_normal", 0.05)])
def test_initializers_by_name(name, deviation):
    w = tf.get_variable("w", [200, 100], initializer=name)
    assert started().run(w).std() == pytest.approx(deviation, 0.05)
