import numpy as np
import pytest
from conftest import started

import minigraph as tf

INDICES, VALUES = np.array([[1, 2], [0, 0]]), np.array([2.0, 3.0])
DENSE, B = np.array([[3, 0, 0], [0, 0, 2]]), np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.mark.parametrize("shape", [None, [None, 3], [2, 3], "tensor"])
def test_feeding_and_fetching(shape, path):
    a = tf.sparse_placeholder(tf.float32, tf.constant([2, 3]) if shape == "tensor" else shape)
    assert a.shape == ([2, 3] if shape == "tensor" else shape)
    fetches = [tf.sparse_tensor_dense_matmul(a, B), tf.sparse_tensor_to_dense(a), a]
    session = started(**path)
    for fed in [tf.SparseTensorValue(INDICES, VALUES, (2, 3)), (INDICES, VALUES, (2, 3))]:
        product, dense, same = session.run(fetches, {a: fed})
        assert (product.tolist(), dense.tolist()) == ((DENSE @ B).tolist(), DENSE.tolist())
        assert isinstance(same, tf.SparseTensorValue) and same.values.tolist() == [2, 3]
    assert not session.run(fetches[0], {a: (INDICES[:0], [], (2, 3))}).any()


@pytest.mark.parametrize("shape", [None, [2, 3]])
@pytest.mark.parametrize(
    "fed",
    [
        ([[2, 0]], [1], (2, 3)),
        ([[0, -1]], [1], (2, 3)),
        (INDICES, [1], (2, 3)),
        (INDICES, VALUES, (2, 4)),
        DENSE,
    ],
)
def test_a_feed_that_does_not_fit(fed, shape, path):
    a = tf.sparse_placeholder(tf.float32, shape)
    with pytest.raises(tf.errors.InvalidArgumentError):
        started(**path).run(tf.sparse_tensor_dense_matmul(a, B), {a: fed})


def test_mistakes():
    a = tf.SparseTensor([[0], [0]], [1.0, 2.0], [2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="repeated"):
        tf.Session().run(tf.sparse_tensor_to_dense(a))
    for mistake in (lambda: a + a, lambda: 2 * a):
        with pytest.raises(TypeError):
            mistake()


def test_momentum_moves_rows_that_a_later_matrix_does_not_read():
    a, w = tf.sparse_placeholder(tf.float32), tf.Variable([[0.0], [0.0]])
    train = tf.train.MomentumOptimizer(1, 0.5).minimize(tf.sparse_tensor_dense_matmul(a, w))
    session = started()
    for column in (0, 1):
        session.run(train, {a: ([[0, column]], [1], (1, 2))})
    assert session.run(w).tolist() == [[-1.5], [-1]]
